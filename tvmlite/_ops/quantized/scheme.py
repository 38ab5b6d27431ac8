"""The one quantization scheme: an integer q stands for (q - zero_point) * scale.

A quantized layer is an ordinary contraction between the operators here, which fuse into it:

    %0 = quantized.center(%x, %zero)
    %1 = nn.dense(%0, %w, out_dtype="int32")
    quantized.requantize(%1, quantized.factor(%sum_scale, %scale), %zero)
"""

from collections.abc import Callable
from typing import NamedTuple

from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import any_of, ceildiv, floor, isnan, reinterpret, select
from tvmlite._core.ir.operators import as_expr, as_index, cast, const, is_const
from tvmlite._ops.base.arguments import as_int, normalize_axis, permute_axis, require_shape
from tvmlite._ops.base.broadcast import map_elements, read_broadcast, require_broadcasts_to
from tvmlite._ops.base.dtypes import require_floats, require_integers
from tvmlite._ops.base.registry import Arguments, Size, operator
from tvmlite._ops.base.requirements import check, choose, require
from tvmlite._ops.base.shapes import Index, replaced, same_size, simplify, stage
from tvmlite._ops.base.tags import BROADCAST
from tvmlite._ops.quantized.fixed_point import clamp, rescale_once
from tvmlite._te.tensor import Tensor

# Where a half goes, and the function that rounds a float so.
ROUNDINGS: dict[str, Callable[[PrimExpr], PrimExpr]] = {
    "even": intrinsics.nearbyint,
    "away": intrinsics.round,
    "up": lambda x: floor(x) + cast(x - floor(x) >= 0.5, x.dtype),
}
# The bits that a float64's significand has beyond those of a fixed-point multiplier.
_SPARE_BITS = 53 - 31


class Quantization(NamedTuple):
    """The scales and zero points of a tensor. One that is None is left out of the arithmetic.

    Each has one element for the whole tensor, or one for each position along `axis`. With a `block_size` it has the
    tensor's shape, but one position along `axis` for each block. Without an axis it broadcasts.
    """

    scale: Tensor | None
    zero_point: Tensor | None
    axis: int | None = None
    block_size: int = 0

    def reader(self, parameter: Tensor | None, data: Tensor, what: str) -> Callable[[Index], PrimExpr]:
        """Return the function that gives the value of `parameter` for an element of `data`: 0 if there is none."""
        if parameter is None:
            return lambda index: const(0)
        if all(is_const(size, 1) for size in parameter.shape):
            return lambda index: parameter(*[0] * parameter.ndim)
        if self.axis is None:
            require_broadcasts_to(parameter.shape, data.shape)
            return lambda index: read_broadcast(parameter, index, data.shape)
        axis, block = normalize_axis(self.axis, data.ndim), as_int(self.block_size, "block_size")
        extent = data.shape[axis]
        require(block >= 0, "block_size must not be negative, got {0}", block)
        if block:
            require_shape(parameter, replaced(data.shape, {axis: simplify(ceildiv(extent, block))}), what)
            return lambda index: parameter(*replaced(index, {axis: index[axis] // block}))
        fits = parameter.ndim == 1 and any_of(parameter.shape[0] == extent, parameter.shape[0] == 1)
        require(fits, "{0} must be one number, or a vector of {1} for axis {2}", what, extent, axis)
        return lambda index: read_broadcast(parameter, [index[axis]], [extent])

    def map(self, function: Callable[..., PrimExpr], data: Tensor, name: str) -> Tensor:
        """Return `function(value, scale, zero_point)` for each element of `data`."""
        if self.scale is not None:
            require(get_dtype(self.scale.dtype).is_float, "the scale must be floats, got {0}", self.scale.dtype)
        if self.zero_point is not None:
            require_integers(self.zero_point, "the zero point")
        scale = self.reader(self.scale, data, "the scale")
        zero_point = self.reader(self.zero_point, data, "the zero point")
        return stage(data.shape, lambda index: function(data(*index), scale(index), zero_point(index)), name, BROADCAST)


def limits_of(dtype: str) -> tuple[int, int]:
    """Return the least and the greatest value of an integer type."""
    kind = get_dtype(dtype)
    require(kind.is_integer, "expected an integer type, got {0}", dtype)
    return kind.min_value, kind.max_value


def centered(value: PrimExpr, zero_point: Size, dtype: str | None = None) -> PrimExpr:
    """Return a quantized value as a multiple of its scale: by default an int32, or an int64 for wide values."""
    is_unchanged = value.dtype == "int32" and is_const(as_expr(zero_point), 0)
    dtype = dtype or ("int32" if value.type.bits < 32 or is_unchanged else "int64")
    return cast(value, dtype) - cast(zero_point, dtype)


def dequantized(value: PrimExpr, scale: PrimExpr, zero_point: Size) -> PrimExpr:
    """Return the float32 that a quantized value stands for."""
    return cast(centered(value, zero_point), "float32") * cast(scale, "float32")


def saturated(steps: PrimExpr, zero_point: Size, dtype: str) -> PrimExpr:
    """Return the value of `dtype` that is nearest to a whole number of `steps` from the zero point."""
    least, greatest = limits_of(dtype)
    if steps.type.is_float:
        exact = "float32" if greatest < 2**24 else "float64"
        # The outer cast saturates.
        return cast(cast(steps, exact) + cast(zero_point, exact), dtype)
    zero = cast(zero_point, steps.dtype)
    if dtype == steps.dtype:
        return steps + zero
    return cast(clamp(steps, least - zero, greatest - zero) + zero, dtype)


def nearest(x: PrimExpr, zero_point: Size, dtype: str, rounding: str = "even") -> PrimExpr:
    """Return the value of `dtype` that is nearest to `x` steps from the zero point. `rounding` places a half."""
    zero, (least, greatest) = as_expr(zero_point), limits_of(dtype)
    is_narrow = greatest < 2**16 and (zero.type.bits <= 16 or is_const(zero, 0))
    if not is_narrow or rounding != "even" or x.dtype != "float32":
        return saturated(ROUNDINGS[rounding](x), zero, dtype)
    low, high = (float(limit) - cast(zero, "float32") for limit in (least, greatest))
    # Each of these is one instruction, which `maximum` and `minimum` are not. NaN becomes `low`.
    x = select(x > low, x, low)
    x = select(x < high, x, high)
    # The addition rounds, and leaves the integer in the low bits.
    return cast(reinterpret("int32", x + 1.5 * 2**23) + cast(zero, "int32"), dtype)


def _permute(attributes: Arguments, order: list[int]) -> Arguments | None:
    return None if attributes["axis"] is None or attributes.get("block_size") else permute_axis(attributes, order)


@operator("quantized.quantize", permute=_permute)
def quantize(
    data: Tensor, scale: Tensor, zero_point: Tensor | None = None, axis: int | None = None, block_size: int = 0,
    rounding: str = "even", out_dtype: str = "int8",
) -> Tensor:  # fmt: skip
    """Return the quantized values that are nearest to floats. `rounding` says where a half goes."""
    require_floats(data)
    choose("rounding", rounding, ROUNDINGS)

    def element(x: PrimExpr, step: PrimExpr, zero: PrimExpr) -> PrimExpr:
        result = nearest(x / step, zero, out_dtype, rounding)
        return select(isnan(x / step), const(0, out_dtype), result) if limits_of(out_dtype)[0] else result

    return Quantization(scale, zero_point, axis, block_size).map(element, data, "quantize")


@operator("quantized.dequantize", permute=_permute)
def dequantize(
    data: Tensor, scale: Tensor, zero_point: Tensor | None = None, axis: int | None = None, block_size: int = 0
) -> Tensor:
    """Return the float32 numbers that quantized values stand for."""
    require_integers(data, "the data")
    return Quantization(scale, zero_point, axis, block_size).map(dequantized, data, "dequantize")


@operator("quantized.center", permute=_permute)
def center(data: Tensor, zero_point: Tensor | None = None, axis: int | None = None, dtype: str = "int32") -> Tensor:
    """Return quantized values less their zero points."""
    require_integers(data, "the data")
    return Quantization(None, zero_point, axis).map(lambda q, _, zero: centered(q, zero, dtype), data, "center")


@operator("quantized.factor", is_elementwise=True)
def factor(input_scale: Tensor, output_scale: Tensor) -> Tensor:
    """Return the float64 ratio of two scales, for `requantize`."""

    def element(old: PrimExpr, new: PrimExpr) -> PrimExpr:
        ratio = cast(old, "float64") / cast(new, "float64")
        return check(ratio, (ratio >= 0) & (ratio <= 2**29), "the ratio of the scales must be from 0 to 2**29")

    return map_elements(element, input_scale, output_scale, name="factor")


def _fixed_point_product(q: PrimExpr, ratio: PrimExpr, zero_point: Size, rounding: str) -> PrimExpr:
    """Return a whole number of steps, from a ratio that is first rounded to 31 bits."""
    # The carry of that rounding goes into the exponent by itself.
    bits = (reinterpret("int64", cast(ratio, "float64")) + 2 ** (_SPARE_BITS - 1)) >> _SPARE_BITS
    steps = centered(q, zero_point)
    if q.type.bits > 32:
        # No integer type holds this product.
        return ROUNDINGS[rounding](cast(steps, "float64") * reinterpret("float64", bits << _SPARE_BITS))
    multiplier, exponent = (cast(bits, "int32") & (2**30 - 1)) | 2**30, cast(bits >> 30, "int32") & 0x7FF
    return rescale_once(steps, multiplier, exponent - 1022, halves_away=rounding == "away")


@operator("quantized.requantize", permute=_permute)
def requantize(
    data: Tensor, factor: Tensor | None = None, output_zero_point: Tensor | None = None,
    input_zero_point: Tensor | None = None, axis: int | None = None, rounding: str = "even",
    compute_dtype: str = "float32", out_dtype: str = "int8",
) -> Tensor:  # fmt: skip
    """Move quantized values to a scale that is `factor` times finer, and to another zero point.

    The product is taken in `compute_dtype`. "int64" is fixed point, with a multiplier of 31 bits.
    """
    require_integers(data, "the data")
    choose("compute_dtype", compute_dtype, ("int64", "float32", "float64"))
    choose("rounding", rounding, ("up", "away") if compute_dtype == "int64" else ROUNDINGS)

    def rescaled(q: PrimExpr, ratio: PrimExpr, zero: PrimExpr) -> PrimExpr:
        if factor is None:
            return centered(q, zero, "int64")
        if compute_dtype == "int64":
            return _fixed_point_product(q, ratio, zero, rounding)
        return cast(centered(q, zero), compute_dtype) * cast(ratio, compute_dtype)

    def element(step: PrimExpr, _: PrimExpr, zero: PrimExpr) -> PrimExpr:
        is_whole = factor is None or compute_dtype == "int64"
        return saturated(step, zero, out_dtype) if is_whole else nearest(step, zero, out_dtype, rounding)

    steps = Quantization(factor, input_zero_point, axis).map(rescaled, data, "rescale")
    return Quantization(None, output_zero_point, axis).map(element, steps, "requantize")


@operator("quantized.center_sums")
def center_sums(sums: Tensor, totals: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    """Return the sums that a layer would give if its weight were centered, which would widen that.

        sum(x * (w - zero_point)) = sum(x * w) - zero_point * sum(x)

    `totals` has sum(x) for each group of the channels along `axis`. Zero points are for channels or for groups.
    """
    along = normalize_axis(axis, sums.ndim)
    channels, groups = sums.shape[along], totals.shape[along]
    is_by_group = zero_point.ndim == 1 and same_size(zero_point.shape[0], groups)
    require_integers(zero_point, "the zero point")
    zero_at = Quantization(None, zero_point, axis).reader(zero_point, totals if is_by_group else sums, "the zero point")

    def element(index: Index) -> PrimExpr:
        number = as_index(0) if is_const(groups, 1) else simplify(index[along] // (channels // groups))
        group = replaced(index, {along: number})
        return sums(*index) - cast(zero_at(group if is_by_group else index), sums.dtype) * totals(*group)

    return stage(sums.shape, element, "center_sums", BROADCAST)


@operator("quantized.check_terms", is_view=True)
def check_terms(data: Tensor, terms: Size, most: int) -> Tensor:
    """Return the operand of a layer whose int32 sums have so many `terms`, and refuse more than they surely hold."""
    require(as_index(terms) <= most, "a sum of {0} products could overflow int32, which holds {1}", terms, most)
    return map_elements(lambda q: q, data, name="checked")


@operator("quantized.add", is_elementwise=True)
def add(
    a: Tensor, a_scale: Tensor, a_zero_point: Tensor, b: Tensor, b_scale: Tensor, b_zero_point: Tensor,
    scale: Tensor, zero_point: Tensor,
) -> Tensor:  # fmt: skip
    """Return the sum of quantized values in the type of `zero_point`. It needs no division for each element."""

    def element(*operands: PrimExpr) -> PrimExpr:
        x, x_step, x_zero, y, y_step, y_zero, step, zero = (cast(operand, "float32") for operand in operands)
        x_ratio, y_ratio = x_step / step, y_step / step
        offset = zero - _fma(x_ratio, x_zero, y_ratio * y_zero)
        return nearest(_fma(x, x_ratio, _fma(y, y_ratio, offset)), 0, zero_point.dtype)

    return map_elements(element, a, a_scale, a_zero_point, b, b_scale, b_zero_point, scale, zero_point, name="add")


def _fma(a: PrimExpr, b: PrimExpr, c: PrimExpr) -> PrimExpr:
    return intrinsics.call_intrin(a.dtype, "tir.fma", a, b, c)


@operator("fixed_point_multiply", is_elementwise=True)
def fixed_point_multiply(x: Tensor, multiplier: int, shift: int) -> Tensor:
    """Return x * multiplier * 2**(shift - 31) for int32 data, rounded once with halves going up, and saturated."""
    multiplier, shift = as_int(multiplier, "the multiplier"), as_int(shift, "the shift")
    require(x.dtype == "int32", "the data must be int32, got {0}", x.dtype)
    require(-(2**31) <= multiplier < 2**31, "the multiplier must fit in int32, got {0}", multiplier)
    require(shift <= 30, "the shift must be at most 30, got {0}", shift)
    return map_elements(lambda q: saturated(rescale_once(q, multiplier, shift), 0, "int32"), x, name="rescale")
