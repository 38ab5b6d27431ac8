"""Reading images between their elements: ONNX's Resize, which may filter, and sampling at a grid of points."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import mul

from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, any_of, floor, isnan, nearbyint, select
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.arguments import agree, as_sizes, require_rank, require_shape
from tvmlite._ops.base.dtypes import accumulator_dtype, require_floats
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.shapes import Index, clamp_position, reduce_axes, replaced, simplify, stage
from tvmlite._ops.image import resize as resizing
from tvmlite._ops.image.resize import CROP, Stretch
from tvmlite._ops.tensor import elementwise
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.transform import transpose
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor

# The weight of an element, by its distance.
Filter = Callable[[PrimExpr], PrimExpr]
_RADII = {"linear": 1, "cubic": 2}
GRID_METHODS = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic", "bicubic": "cubic"}


def _triangle(distance: PrimExpr) -> PrimExpr:
    return maximum(1 - distance, 0)


@operator("onnx.resize")
def resize(
    data: Tensor,
    scales: Tensor | None = None,
    roi: Tensor | None = None,
    *,
    axes: Sequence[int],
    size: Sequence[Size],
    method: str,
    mode: str,
    rounding: str,
    cubic_alpha: float,
    exclude_outside: bool,
    extrapolation: float,
    antialias: bool,
) -> Tensor:
    """Return `data` with `size` along `axes`. `scales` has a factor for each of them, and `roi` a start and an end."""
    sizes, factors, regions = dict(zip(axes, as_sizes(size))), {}, {}
    if scales is not None:
        require_shape(scales, [len(axes)], "scales")
        factors = {axis: scales(number) for number, axis in enumerate(axes)}
    if mode != CROP and (antialias or method != "cubic"):
        # PyTorch and ONNX Runtime copy an image whose size stays, whatever the scales. Their filters copy such an axis.
        stays = {axis: new == data.shape[axis] for axis, new in sizes.items()}
        all_stay = all_of(True, *stays.values())
        factors = {axis: select(stays[axis] if antialias else all_stay, 1, f) for axis, f in factors.items()}
    if roi is not None:
        require_shape(roi, [2 * len(axes)], "roi")
        regions = {axis: (roi(number), roi(len(axes) + number)) for number, axis in enumerate(axes)}
    if not antialias or method not in _RADII:
        options = (method, mode, rounding, cubic_alpha, exclude_outside, extrapolation)
        return resizing.resize_axes(data, sizes, *options, scales=factors, rois=regions)
    weight = _triangle if method == "linear" else partial(resizing.cubic_weight, cubic_alpha)
    result, stretches = converted(data, resizing.blending_dtype(data.dtype)), {}
    for axis, new in sizes.items():
        stretch = stretches[axis] = Stretch.of(data.shape[axis], new, factors.get(axis), regions.get(axis, (0, 1)))
        result = _filtered(result, axis, new, stretch, mode, weight, _RADII[method], exclude_outside)
    if not get_dtype(data.dtype).is_float:
        result = elementwise.round(result)
    return converted(resizing.extrapolate(result, stretches, extrapolation) if mode == CROP else result, data.dtype)


def _filtered(
    data: Tensor, axis: int, new: PrimExpr, stretch: Stretch, mode: str, weight: Filter, radius: int, exclude: bool
) -> Tensor:
    """Resample one axis with a filter that widens as the axis shrinks, so that every element counts."""
    old = data.shape[axis]
    require((old > 0) | (new == 0), "axis {0} is empty, so it cannot grow", axis)
    # The new size was rounded, so the true factor may be as small as (new - 1/2) / old.
    reach = simplify(radius * (2 * old // maximum(2 * new - 1, 1) + 1))

    def place(position: PrimExpr, tap: PrimExpr) -> PrimExpr:
        return floor(stretch.coordinate(position, mode)) + cast(tap + 1 - reach, "float64")

    def raw_weight(index: Index) -> PrimExpr:
        x = place(*index)
        value = weight(intrinsics.abs(x - stretch.coordinate(index[0], mode)) * minimum(stretch.exact / stretch.old, 1))
        return cast(select((x >= 0) & (x < stretch.old), value, 0) if exclude else value, data.dtype)

    table = [new, 2 * reach]
    places = stage(table, lambda index: clamp_position(cast(place(*index), "int64"), old), "resize_place")
    weights = stage(table, raw_weight, "resize_weight")
    (every,), (tap,) = reduce_axes([2 * reach]), reduce_axes([2 * reach])
    totals = stage([new], lambda index: reducers.sum(weights(*index, every), every), "resize_total")
    shares = stage(table, lambda index: weights(*index) / totals(index[0]), "resize_share")

    def element(index: Index) -> PrimExpr:
        value = data(*replaced(index, {axis: places(index[axis], tap)}))
        return reducers.sum(resizing.weighted(value, shares(index[axis], tap)), tap)

    return stage(replaced(data.shape, {axis: new}), element, "resize")


def _reflected(place: PrimExpr, extent: PrimExpr, align_corners: bool) -> PrimExpr:
    """Mirror a position at the centres of the outer elements, or else at their edges."""
    period = maximum(2 * extent - (2 if align_corners else 0), 1)
    return minimum(place % period, period - (0 if align_corners else 1) - place % period)


def interpolate(
    read: Callable[..., PrimExpr],
    space: Sequence[PrimExpr],
    point: Sequence[PrimExpr],
    method: str,
    padding_mode: str,
    align_corners: bool = True,
) -> PrimExpr:
    """Return the value at `point`, which counts in pixels, of an image of the sizes `space` that `read` gives."""
    real, dtype = point[0].dtype, read(*[0] * len(space)).dtype
    require(all_of(*(extent > 0 for extent in space)), "the image must not be empty")

    def bounded(x: PrimExpr, extent: PrimExpr) -> PrimExpr:
        # Points far outside all read the same, and an infinite one has no fraction to weigh by.
        far = const(2**40, real) if padding_mode == "reflection" else cast(extent, real) + 4
        return maximum(minimum(x, far), -far)

    def taps(x: PrimExpr) -> list[tuple[PrimExpr, PrimExpr]]:
        """Return the positions that one coordinate reads, each with its weight."""
        weight, radius = _triangle if method == "linear" else partial(resizing.cubic_weight, -0.75), _RADII[method]
        base = as_index(cast(floor(x), "int64"))
        return [(base + n, weight(intrinsics.abs(x - floor(x) - n))) for n in range(1 - radius, radius + 1)]

    def value(places: Sequence[PrimExpr]) -> PrimExpr:
        if padding_mode == "reflection":
            places = [_reflected(place, extent, align_corners) for place, extent in zip(places, space)]
        found = read(*map(clamp_position, places, space))
        inside = all_of(*((place >= 0) & (place < extent) for place, extent in zip(places, space)))
        return select(inside, found, const(0, dtype)) if padding_mode == "zeros" else found

    def sample(point: Sequence[PrimExpr]) -> PrimExpr:
        if method == "nearest":
            return value([as_index(cast(nearbyint(x), "int64")) for x in point])
        places, weights = zip(*(zip(*corner) for corner in itertools.product(*map(taps, point))))
        values = [cast(value(corner), real) for corner in places]
        shares = [reduce(mul, corner) for corner in weights]
        return cast(resizing.blend(values, shares, not get_dtype(dtype).is_float), dtype)

    near = list(map(bounded, point, space))
    return select(any_of(*map(isnan, near)), cast(math.nan, dtype), sample(near))


@operator("sampling.grid")
def sample_grid(data: Tensor, grid: Tensor, method: str, padding_mode: str, align_corners: bool) -> Tensor:
    """Return `data` read at the points of `grid`, whose coordinates go from -1 to 1 and list the last axis first."""
    space = data.shape[2:]
    choose("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    fits = grid.ndim == data.ndim > 2 and grid.shape[-1] == len(space)
    require(fits, "the grid must have the data's rank, and {0} coordinates in its last axis", len(space))
    real = "float64" if grid.dtype == "float64" else resizing.blending_dtype(data.dtype)

    def unnormalized(point: PrimExpr, extent: PrimExpr) -> PrimExpr:
        n = cast(extent, real)
        return (cast(point, real) + 1) / 2 * (n - 1) if align_corners else ((cast(point, real) + 1) * n - 1) / 2

    def element(index: Index) -> PrimExpr:
        given = [grid(index[0], *index[2:], number) for number in reversed(range(len(space)))]
        point = list(map(unnormalized, given, space))
        return interpolate(partial(data, *index[:2]), space, point, method, padding_mode, align_corners)

    batch = agree(data.shape[0], grid.shape[0], "the batch sizes of the data and the grid")
    return stage([batch, data.shape[1], *grid.shape[1:-1]], element, "T_grid_sample")


@operator("image.grid_sample")
def grid_sample(
    data: Tensor,
    grid: Tensor,
    method: str = "bilinear",
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Tensor:
    """Return `data` read at the points of `grid`, whose second axis holds x, y and for a volume z, from -1 to 1."""
    choose("method", method, GRID_METHODS)
    choose("layout", layout, ("NCHW", "NCDHW"))
    require_rank(data, len(layout), "data")
    require_rank(grid, len(layout), "grid")
    require(grid.shape[1] == grid.ndim - 2, "the grid must have {0} coordinates in its second axis", grid.ndim - 2)
    points = transpose(grid, [0, *range(2, grid.ndim), 1])
    return sample_grid(data, points, GRID_METHODS[method], padding_mode, align_corners)


@operator("image.affine_grid")
def affine_grid(data: Tensor, target_shape: Sequence[Size], align_corners: bool = True) -> Tensor:
    """Return the grid for `grid_sample` to which each 2 by 3 matrix of `data` maps an image of `target_shape`."""
    space, wide = as_sizes(target_shape, "target_shape"), accumulator_dtype(data.dtype)
    require_floats(data)
    require_rank(data, 3, "the matrices")
    require_shape(data, [data.shape[0], len(space), len(space) + 1], "the matrices")

    def centre(position: PrimExpr, extent: PrimExpr) -> PrimExpr:
        """Return the coordinate of a pixel. As in PyTorch, a single one lies in the middle."""
        return cast(2 * position - extent + 1, wide) / cast(maximum(extent - 1, 1) if align_corners else extent, wide)

    def element(index: Index) -> PrimExpr:
        *factors, shift = (cast(data(*index[:2], column), wide) for column in range(len(space) + 1))
        point = list(map(centre, index[2:], space))
        return cast(sum(map(mul, factors, reversed(point)), start=shift), data.dtype)

    return stage([data.shape[0], len(space), *space], element, "T_affine_grid")
