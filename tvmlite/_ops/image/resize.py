"""Resampling of images and other tensors, with ONNX's modes. Each axis is resampled in a stage of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, any_of, ceil, floor, select
from tvmlite._core.ir.operators import cast, const, maximum, minimum
from tvmlite._ops.base.arguments import as_list, as_sizes
from tvmlite._ops.base.dtypes import accumulator_dtype, position_dtype
from tvmlite._ops.base.dynamic_forms import register_dynamic_form
from tvmlite._ops.base.registry import Scalar, Size, operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.shapes import Index, replaced, same_size, stage
from tvmlite._ops.nn.layouts import axes_of, permute_layout, spatial_letters
from tvmlite._ops.tensor.elementwise import converted, identity
from tvmlite._te.tensor import Tensor

CROP = "tf_crop_and_resize"


class Stretch(NamedTuple):
    """How an axis of `old` elements becomes one of `new`, or of `exact` before rounding. All are float64."""

    old: PrimExpr
    new: PrimExpr
    exact: PrimExpr
    start: PrimExpr
    end: PrimExpr
    # Whether the scale or the region may be a fraction that lost digits, as 1/3 does in float32.
    is_rounded: PrimExpr

    @classmethod
    def of(cls, old: Size, new: Size, scale: Scalar | None = None, roi: Sequence[Scalar] = (0, 1)) -> "Stretch":
        before, after, start, end = (cast(value, "float64") for value in (old, new, *roi))
        factor = cast(1 if scale is None else scale, "float64")
        is_rounded = any_of(*(floor(number * 1024) != number * 1024 for number in (factor, start, end)))
        return cls(before, after, after if scale is None else before * factor, start, end, is_rounded)

    def coordinate(self, position: PrimExpr, mode: str) -> PrimExpr:
        """Return where the output at `position` lies in the input."""
        return _COORDINATES[mode](cast(position, "float64"), self)

    def snapped(self, x: PrimExpr) -> PrimExpr:
        """Return the whole or half position that `x` is in float32, if it is one and lost digits explain the gap."""
        narrow = cast(cast(x, "float32"), "float64")
        return select(self.is_rounded & (floor(2 * narrow) == 2 * narrow), narrow, x)

    def near_half(self, x: PrimExpr) -> PrimExpr:
        """Return the half that `x` is next to in float32, if lost digits explain that: a tie to ONNX Runtime."""
        half = floor(x) + 0.5
        gap = intrinsics.abs(cast(cast(x, "float32"), "float64") - half)
        return select(self.is_rounded & (gap <= 1e-6), half, x)

    def unscaled(self, x: PrimExpr) -> PrimExpr:
        """Return a distance in the output as one in the input."""
        return self.snapped(x * self.old / self.exact)


def _half_pixel(x: PrimExpr, s: Stretch) -> PrimExpr:
    return s.unscaled(x + 0.5) - 0.5


def _crop(x: PrimExpr, s: Stretch) -> PrimExpr:
    spread = s.start * (s.old - 1) + x * (s.end - s.start) * (s.old - 1) / (s.new - 1)
    return s.snapped(select(s.new > 1, spread, 0.5 * (s.start + s.end) * (s.old - 1)))


# Each divides last, so that a whole or a half position comes out exactly.
_COORDINATES: dict[str, Callable[[PrimExpr, Stretch], PrimExpr]] = {
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda x, s: s.old / 2 + s.unscaled(x + 0.5 - s.new / 2) - 0.5,
    "pytorch_half_pixel": lambda x, s: select(s.new > 1, _half_pixel(x, s), 0.0),
    # ONNX Runtime and PyTorch align the corners of the rounded size, whatever the factor was.
    "align_corners": lambda x, s: select(s.new > 1, x * (s.old - 1) / (s.new - 1), 0.0),
    "asymmetric": lambda x, s: s.unscaled(x),
    "tf_half_pixel_for_nn": lambda x, s: s.unscaled(x + 0.5),
    "tf_half_pixel_if_scaled": lambda x, s: select(s.exact == s.old, x, s.unscaled(x + 0.5)),
    CROP: _crop,
}
_ROUNDINGS: dict[str, Callable[[PrimExpr, Stretch], PrimExpr]] = {
    "floor": lambda x, s: floor(x),
    "ceil": lambda x, s: ceil(x),
    "round": lambda x, s: intrinsics.round(x),
    "round_prefer_floor": lambda x, s: ceil(s.near_half(x) - 0.5),
    "round_prefer_ceil": lambda x, s: floor(s.near_half(x) + 0.5),
    "ceil_if_shrunk": lambda x, s: select(s.exact < s.old, ceil(x), floor(x)),
}
# The inputs that each method reads, counted from the one at or before the coordinate.
_NEIGHBOURS = {"nearest_neighbor": (0,), "linear": (0, 1), "cubic": (0, -1, 1, 2)}


def cubic_weight(alpha: float, d: PrimExpr) -> PrimExpr:
    """Return Keys' kernel at the distance `d`. As a product, it is exactly 0 at 1 and at 2."""
    near, far = (d - 1) * (((alpha + 2) * d - 1) * d - 1), (d - 1) * (d - 2) * (d - 2) * alpha
    return select(d >= 2, 0, select(d <= 1, near, far))


def weighted(value: PrimExpr, weight: PrimExpr) -> PrimExpr:
    """Return the share of `value` in a blend. With no weight it has none, even if it is infinite or NaN."""
    return select(weight == 0, const(0, value.dtype), value * weight)


def blend(values: Sequence[PrimExpr], weights: Sequence[PrimExpr], are_integers: bool) -> PrimExpr:
    """Return the mean of `values` by `weights`, whose sum is 1. A flat region stays exactly flat."""
    base, *others = values
    if are_integers:
        # Differences are the more exact, which matters once the result is cut. Those of floats may not be finite.
        return sum(((value - base) * weight for value, weight in zip(others, weights[1:])), start=base)
    total = sum(map(weighted, others, weights[1:]), start=weighted(base, weights[0]))
    return select(all_of(True, *(value == base for value in others)), base, total)


def blending_dtype(dtype: str) -> str:
    """Return the float type in which to blend values of `dtype`. float32 holds integers of up to 24 bits."""
    kind = get_dtype(dtype)
    if kind.is_float:
        return accumulator_dtype(dtype)
    return "float32" if kind.bits <= 16 else "float64"


@dataclass(frozen=True)
class _Sampler:
    """How values between the elements of an axis are found."""

    method: str
    mode: str
    rounding: str
    cubic_alpha: float
    cubic_exclude: bool
    are_integers: bool

    def cubic_weight(self, x: PrimExpr, neighbour: int, old: PrimExpr) -> PrimExpr:
        place = floor(x) + neighbour
        weight = cubic_weight(self.cubic_alpha, intrinsics.abs(x - place))
        return select((place >= 0) & (place < old), weight, 0.0) if self.cubic_exclude else weight

    def weight(self, x: PrimExpr, neighbour: int, old: PrimExpr) -> PrimExpr:
        if self.method == "linear":
            return x - floor(x) if neighbour else 1 - (x - floor(x))
        weights = {n: self.cubic_weight(x, n, old) for n in _NEIGHBOURS["cubic"]}
        return weights[neighbour] / sum(weights.values()) if self.cubic_exclude else weights[neighbour]

    def resample(self, data: Tensor, axis: int, size: PrimExpr, stretch: Stretch) -> Tensor:
        """Return `data` with `size` elements along `axis`. Places and weights are worked out once, in tables."""
        require((data.shape[axis] > 0) | (size == 0), "axis {0} is empty, so it cannot grow", axis)
        neighbours, is_nearest = _NEIGHBOURS[self.method], self.method == "nearest_neighbor"
        rounded = _ROUNDINGS[self.rounding if is_nearest else "floor"]

        def table(entry: Callable[[PrimExpr], PrimExpr], dtype: str, name: str) -> Tensor:
            return stage([size], lambda index: cast(entry(stretch.coordinate(index[0], self.mode)), dtype), name)

        def places(neighbour: int) -> Tensor:
            def clamped(x: PrimExpr) -> PrimExpr:
                return maximum(minimum(rounded(x, stretch) + neighbour, stretch.old - 1), 0)

            return table(clamped, position_dtype(data.shape[axis]), "resize_place")

        def weights(neighbour: int) -> Tensor:
            return table(lambda x: self.weight(x, neighbour, stretch.old), data.dtype, "resize_weight")

        def element(index: Index) -> PrimExpr:
            values = [data(*replaced(index, {axis: places(n)(index[axis])})) for n in neighbours]
            if is_nearest:
                return values[0]
            return blend(values, [weights(n)(index[axis]) for n in neighbours], self.are_integers)

        return stage(replaced(data.shape, {axis: size}), element, "resize")


def extrapolate(data: Tensor, stretches: dict[int, Stretch], value: float) -> Tensor:
    """Return a resized crop with `value` wherever its region lies outside the input."""

    def element(index: Index) -> PrimExpr:
        places = [(stretch.coordinate(index[axis], CROP), stretch.old) for axis, stretch in stretches.items()]
        inside = all_of(True, *((x >= 0) & (x <= old - 1) for x, old in places))
        return select(inside, data(*index), cast(value, data.dtype))

    return stage(data.shape, element, "resize_extrapolate")


def resize_axes(
    data: Tensor,
    sizes: dict[int, PrimExpr],
    method: str = "linear",
    coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "",
    cubic_alpha: float = -0.5,
    cubic_exclude: bool = False,
    extrapolation_value: float = 0.0,
    out_dtype: str | None = None,
    scales: Mapping[int, Scalar] | None = None,
    rois: Mapping[int, Sequence[Scalar]] | None = None,
) -> Tensor:
    """Return `data` resampled to a new size on each of some axes.

    An axis in `scales` takes its coordinates from that factor, not from the rounded size. `rois` holds the start and
    the end of the region that the mode "tf_crop_and_resize" reads, as fractions of the axis.
    """
    mode = coordinate_transformation_mode
    rounding = rounding_method or ("round" if mode == "align_corners" else "floor")
    choose("method", method, _NEIGHBOURS)
    choose("coordinate_transformation_mode", mode, _COORDINATES)
    choose("rounding_method", rounding, _ROUNDINGS)
    sampler = _Sampler(method, mode, rounding, cubic_alpha, bool(cubic_exclude), not get_dtype(data.dtype).is_float)
    stretches = {
        axis: Stretch.of(data.shape[axis], size, (scales or {}).get(axis), (rois or {}).get(axis, (0, 1)))
        for axis, size in sizes.items()
    }
    result = data if method == "nearest_neighbor" else converted(data, blending_dtype(data.dtype))
    # The last axis needs gathers, so it goes first, while an enlargement has the fewest elements.
    for axis in sorted(sizes, reverse=True):
        stretch = stretches[axis]
        is_shifted = mode in (CROP, "tf_half_pixel_for_nn") or stretch.exact is not stretch.new
        if is_shifted or not same_size(data.shape[axis], sizes[axis]):
            result = sampler.resample(result, axis, sizes[axis], stretch)
    if mode == CROP:
        result = extrapolate(result, stretches, extrapolation_value)
    return converted(identity(data) if result is data else result, out_dtype or data.dtype)


def _resize(rank: int) -> Callable[..., Tensor]:
    letters = spatial_letters(rank)

    @operator(f"image.resize{rank}d", permute=permute_layout)
    def resize(
        data: Tensor,
        size: Sequence[Size],
        roi: Sequence[float] | None = None,
        layout: str = "NC" + letters,
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = "",
        cubic_alpha: float = -0.5,
        cubic_exclude: bool = False,
        extrapolation_value: float = 0.0,
        out_dtype: str | None = None,
    ) -> Tensor:
        """Return `data` with its spatial axes resampled to `size`. `roi` holds the region's starts, then its ends."""
        axes, sizes = axes_of(letters, layout, data, "data"), as_sizes(size, "size")
        require(len(sizes) == rank, "size must hold {0} numbers, got {1}", rank, sizes)
        edges = as_list(roi) if roi is not None and coordinate_transformation_mode == CROP else [0] * rank + [1] * rank
        require(len(edges) == 2 * rank, "roi must hold {0} numbers, got {1}", 2 * rank, len(edges))
        options = (method, coordinate_transformation_mode, rounding_method, cubic_alpha, cubic_exclude)
        rois = dict(zip(axes, zip(edges[:rank], edges[rank:])))
        return resize_axes(data, dict(zip(axes, sizes)), *options, extrapolation_value, out_dtype, rois=rois)

    return resize


resize1d, resize2d, resize3d = map(_resize, (1, 2, 3))


register_dynamic_form("image.resize2d", "size")
