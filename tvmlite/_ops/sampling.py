"""Reading images between their elements: ONNX's Resize, which may filter, and GridSample."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tvmlite._core import intrinsics
from tvmlite._core.expr import PrimExpr
from tvmlite._core.intrinsics import all_of, floor, nearbyint, select
from tvmlite._core.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.elementwise import converted
from tvmlite._ops.registry import Size, choose, operator, require
from tvmlite._ops.resize import CROP, Stretch, extrapolate, resize_axes
from tvmlite._ops.shapes import (
    Index,
    agree,
    as_sizes,
    constant,
    read,
    reduce_axes,
    replaced,
    require_shape,
    simplify,
    stage,
)  # fmt: skip
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor

# The weight of an element, by its distance.
Filter = Callable[[PrimExpr], PrimExpr]
_RADII = {"linear": 1, "cubic": 2}


def _triangle(distance: PrimExpr) -> PrimExpr:
    return maximum(1 - distance, 0)


def _cubic(alpha: float, d: PrimExpr) -> PrimExpr:
    near, far = ((alpha + 2) * d - (alpha + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * alpha
    return select(d <= 1, near, select(d < 2, far, 0))


def _clamped(place: PrimExpr, extent: PrimExpr) -> PrimExpr:
    return maximum(minimum(place, extent - 1), 0)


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
    if roi is not None:
        require_shape(roi, [2 * len(axes)], "roi")
        regions = {axis: (roi(number), roi(len(axes) + number)) for number, axis in enumerate(axes)}
    if not antialias or method not in _RADII:
        options = (method, mode, rounding, cubic_alpha, exclude_outside, extrapolation)
        return resize_axes(data, sizes, *options, scales=factors, rois=regions)
    weight = _triangle if method == "linear" else partial(_cubic, cubic_alpha)
    result, stretches = converted(data, "float64" if data.dtype == "float64" else "float32"), {}
    for axis, new in sizes.items():
        stretch = stretches[axis] = Stretch.of(data.shape[axis], new, factors.get(axis), regions.get(axis, (0, 1)))
        result = _filtered(result, axis, new, stretch, mode, weight, _RADII[method], exclude_outside)
    return converted(extrapolate(result, stretches, extrapolation) if mode == CROP else result, data.dtype)


def _filtered(
    data: Tensor, axis: int, new: PrimExpr, stretch: Stretch, mode: str, weight: Filter, radius: int, exclude: bool
) -> Tensor:
    """Resample one axis with a filter that widens as the axis shrinks, so that every element counts."""
    old = data.shape[axis]
    require((old > 0) | (new == 0), "axis {0} is empty, so it cannot grow", axis)
    # The new size was rounded, so the true factor may be as small as (new - 1/2) / old.
    reach = simplify(radius * (2 * old // maximum(2 * new - 1, 1) + 1))

    def place(position: PrimExpr, tap: Any) -> PrimExpr:
        return floor(stretch.coordinate(position, mode)) + cast(tap + 1 - reach, "float64")

    def raw_weight(index: Index) -> PrimExpr:
        x = place(*index)
        value = weight(intrinsics.abs(x - stretch.coordinate(index[0], mode)) * minimum(stretch.exact / stretch.old, 1))
        return cast(select((x >= 0) & (x < stretch.old), value, 0) if exclude else value, data.dtype)

    table = [new, 2 * reach]
    places = stage(table, lambda index: _clamped(cast(place(*index), "int64"), old), "resize_place")
    weights = stage(table, raw_weight, "resize_weight")
    (every,), (tap,) = reduce_axes([2 * reach]), reduce_axes([2 * reach])
    totals = stage([new], lambda index: reducers.sum(weights(*index, every), every), "resize_total")
    shares = stage(table, lambda index: weights(*index) / totals(index[0]), "resize_share")

    def element(index: Index) -> PrimExpr:
        return reducers.sum(
            read(data, replaced(index, {axis: places(index[axis], tap)})) * shares(index[axis], tap), tap
        )

    return stage(replaced(data.shape, {axis: new}), element, "resize")


def _reflected(place: PrimExpr, extent: PrimExpr, align_corners: bool) -> PrimExpr:
    """Mirror a position at the centres of the outer elements, or else at their edges."""
    period = maximum(2 * extent - (2 if align_corners else 0), 1)
    return minimum(place % period, period - (0 if align_corners else 1) - place % period)


@operator("onnx.grid_sample")
def grid_sample(data: Tensor, grid: Tensor, method: str, padding_mode: str, align_corners: bool) -> Tensor:
    """Return `data` read at the points of `grid`, whose coordinates go from -1 to 1 and list the last axis first."""
    space = data.shape[2:]
    choose("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    fits = grid.ndim == data.ndim and constant(grid.shape[-1]) == len(space)
    require(fits, "the grid must have the data's rank, and {0} coordinates in its last axis", len(space))
    require(all_of(*(extent > 0 for extent in space)), "the image must not be empty")
    real = "float64" if data.dtype == "float64" else "float32"

    def taps(point: PrimExpr, extent: PrimExpr) -> list[tuple[PrimExpr, PrimExpr]]:
        """Return the positions that one coordinate reads, each with its weight."""
        n = cast(extent, real)
        x = (cast(point, real) + 1) / 2 * (n - 1) if align_corners else ((cast(point, real) + 1) * n - 1) / 2
        if method == "nearest":
            return [(as_index(cast(nearbyint(x), "int32")), const(1, real))]
        weight, radius = _triangle if method == "linear" else partial(_cubic, -0.75), _RADII[method]
        base = as_index(cast(floor(x), "int32"))
        return [(base + n, weight(intrinsics.abs(x - floor(x) - n))) for n in range(1 - radius, radius + 1)]

    def value(row: Index, places: Sequence[PrimExpr]) -> PrimExpr:
        if padding_mode == "reflection":
            places = [_reflected(place, extent, align_corners) for place, extent in zip(places, space)]
        found = cast(data(*row, *map(_clamped, places, space)), real)
        inside = all_of(*((place >= 0) & (place < extent) for place, extent in zip(places, space)))
        return select(inside, found, 0) if padding_mode == "zeros" else found

    def element(index: Index) -> PrimExpr:
        points = [grid(index[0], *index[2:], number) for number in reversed(range(len(space)))]
        total = const(0, real)
        for corner in itertools.product(*map(taps, points, space)):
            places, weights = zip(*corner)
            total += math.prod(weights, start=value(index[:2], places))
        return cast(total, data.dtype)

    batch = agree(data.shape[0], grid.shape[0], "the batch sizes of the data and the grid")
    return stage([batch, data.shape[1], *grid.shape[1:-1]], element, "T_grid_sample")
