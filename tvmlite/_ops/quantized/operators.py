"""TFLite's quantized operators without weights. Their scales and zero points are attributes."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import clz, select
from tvmlite._core.ir.operators import as_data, as_index, cast, const, maximum, minimum, truncdiv
from tvmlite._ops.base.arguments import normalize_axes
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, stage
from tvmlite._ops.quantized import fixed_point
from tvmlite._ops.quantized.fixed_point import clamp, rescale, shift_right, split_factor
from tvmlite._ops.quantized.layers import NhwcWindows, Pair, requantized
from tvmlite._ops.quantized.scheme import ROUNDINGS, centered, dequantized, limits_of, saturated
from tvmlite._ops.tensor import reduce
from tvmlite._te.tensor import Tensor

# Sums are taken at a scale that is finer by this many bits.
_SUM_HEADROOM = 20
# The integer bits of softmax's differences and of its sums, and of the argument of sigmoid and tanh.
_DIFFERENCE_BITS, _SUM_BITS, _CURVE_BITS = 5, 12, 4


def _require_int8(*tensors: Tensor) -> None:
    for tensor in tensors:
        require(tensor.dtype == "int8", "the data must be int8, got {0}", tensor.dtype)


def _require_limits(limits: Pair, dtype: str) -> None:
    least, greatest = limits_of(dtype)
    require(least <= min(limits) and max(limits) <= greatest, "the limits {0} do not fit {1}", limits, dtype)


def _radius(integer_bits: int, shift: int) -> int:
    """Return the greatest magnitude that still fits in `integer_bits` after a left shift."""
    return math.floor((2**integer_bits - 1) * 2.0 ** (31 - integer_bits - shift))


def _nearest(steps: PrimExpr, zero_point: int, dtype: str) -> PrimExpr:
    return saturated(cast(ROUNDINGS["away"](steps), "int32"), zero_point, dtype)


@operator("qnn.quantize")
def quantize(data: Tensor, output_scale: float, output_zero_point: int, out_dtype: str = "int8") -> Tensor:
    """Round floats to the nearest quantized values. Halves go away from zero."""
    scale = const(output_scale, data.dtype)
    return map_elements(lambda x: _nearest(x / scale, output_zero_point, out_dtype), data, name="quantize")


@operator("qnn.dequantize")
def dequantize(data: Tensor, input_scale: float, input_zero_point: int) -> Tensor:
    """Return the float32 numbers that quantized values stand for."""
    scale = const(input_scale, "float32")
    return map_elements(lambda q: dequantized(q, scale, input_zero_point), data, name="dequantize")


@operator("qnn.requantize")
def requantize(
    data: Tensor, input_scale: float, input_zero_point: int, output_scale: float, output_zero_point: int,
    limits: Pair = (-128, 127), out_dtype: str = "int8",
) -> Tensor:  # fmt: skip
    """Move quantized values to another scale and zero point, and keep them within `limits`."""
    _require_limits(limits, out_dtype)
    factor = split_factor(input_scale / output_scale)

    def element(q: PrimExpr) -> PrimExpr:
        return cast(requantized(centered(q, input_zero_point), *factor, output_zero_point, limits), out_dtype)

    return map_elements(element, data, name="requantize")


@operator("qnn.requantize_in_floats")
def requantize_in_floats(
    data: Tensor, input_scale: float, input_zero_point: int, output_scale: float, output_zero_point: int
) -> Tensor:
    """Move quantized values to another scale and zero point, rounding as LiteRT's concatenation does."""
    with np.errstate(over="ignore"):
        factor = np.float32(input_scale) * (np.float32(1) / np.float32(output_scale))
        offset = np.float32(-input_zero_point) * factor

    def element(q: PrimExpr) -> PrimExpr:
        return _nearest(cast(q, "float32") * float(factor) + float(offset), output_zero_point, data.dtype)

    return map_elements(element, data, name="requantize")


def _binary(
    name: str, combine: Callable[[PrimExpr, PrimExpr, float, float], tuple[PrimExpr, float]]
) -> Callable[..., Tensor]:
    """Register an operator. `combine(a, b, a's scale, b's scale)` gives the result as an int32, and its scale."""

    @operator(f"qnn.{name}", one_dtype=("lhs", "rhs"))
    def define(
        lhs: Tensor, rhs: Tensor, lhs_scale: float, lhs_zero_point: int, rhs_scale: float, rhs_zero_point: int,
        output_scale: float, output_zero_point: int, limits: Pair = (-128, 127),
    ) -> Tensor:  # fmt: skip
        _require_int8(lhs, rhs)

        def element(a: PrimExpr, b: PrimExpr) -> PrimExpr:
            value, scale = combine(centered(a, lhs_zero_point), centered(b, rhs_zero_point), lhs_scale, rhs_scale)
            return cast(requantized(value, *split_factor(scale / output_scale), output_zero_point, limits), "int8")

        return map_elements(element, lhs, rhs, name=name)

    return define


def _sum(a: PrimExpr, b: PrimExpr, a_scale: float, b_scale: float, negate: bool = False) -> tuple[PrimExpr, float]:
    common = 2 * max(a_scale, b_scale)
    x, y = (rescale(q << _SUM_HEADROOM, *split_factor(scale / common)) for q, scale in ((a, a_scale), (b, b_scale)))
    return x - y if negate else x + y, common / 2**_SUM_HEADROOM


add = _binary("add", _sum)
subtract = _binary("subtract", partial(_sum, negate=True))
mul = _binary("mul", lambda a, b, a_scale, b_scale: (a * b, a_scale * b_scale))


@operator("qnn.avg_pool2d")
def avg_pool2d(
    data: Tensor, pool_size: Pair, strides: Pair = (1, 1), padding: Pair = (0, 0, 0, 0), limits: Pair = (-128, 127)
) -> Tensor:
    """Average the windows of NHWC data, without their padding. Halves go away from zero."""
    _require_int8(data)
    windows = NhwcWindows(data, pool_size, strides, padding)
    shape = windows.shape(data.shape[3])

    def total(index: Index) -> PrimExpr:
        return windows.sum(index, lambda pixel, _: cast(data(*pixel, index[3]), "int32"))

    def cells(axis: int, position: PrimExpr) -> PrimExpr:
        window = windows.axes[axis]
        start = window.position(position, 0)
        return minimum(start + window.size, data.shape[axis + 1]) - maximum(start, 0)

    def element(index: Index) -> PrimExpr:
        value, count = sums(*index), as_data(cells(0, index[1]) * cells(1, index[2]))
        half = count >> 1
        return cast(clamp(truncdiv(select(value > 0, value + half, value - half), count), *limits), data.dtype)

    sums = stage(shape, total, "pool_sum", tag="pool_sum")
    return stage(shape, element, "pool_avg")


@operator("qnn.mean")
def mean(
    data: Tensor, axis: Sequence[int], input_scale: float, input_zero_point: int, output_scale: float,
    output_zero_point: int, keepdims: bool = False,
) -> Tensor:  # fmt: skip
    """Average over at least one axis."""
    count = constant(product(data.shape[n] for n in normalize_axes(axis, data.ndim))) or 0
    require(count > 0, "the axes {0} must have fixed sizes above 0", axis)
    # The division is part of the multiplier, which is first shifted up to keep its precision.
    multiplier, shift = split_factor(input_scale / output_scale)
    spare = min(count.bit_length() - 1, 31 + shift)
    factor = (multiplier << spare) // count, shift - spare

    def element(total: PrimExpr) -> PrimExpr:
        value = total - input_zero_point * count
        return cast(requantized(value, *factor, output_zero_point, limits_of(data.dtype)), data.dtype)

    wide = map_elements(lambda q: cast(q, "int32"), data, name="widen")
    return map_elements(element, reduce.sum(wide, axis, keepdims), name="mean")


@operator("qnn.softmax")
def softmax(data: Tensor, input_scale: float, beta: float = 1.0) -> Tensor:
    """Return softmax(beta * data) along the last axis, as int8 with scale 1/256 and zero point -128."""
    _require_int8(data)
    require(data.ndim > 0 and beta > 0, "it needs at least one axis and a positive beta, got beta = {0}", beta)
    multiplier, shift = split_factor(min(beta * input_scale * 2 ** (31 - _DIFFERENCE_BITS), fixed_point.ONE))
    radius = _radius(_DIFFERENCE_BITS, shift)

    def weight(q: PrimExpr, top: PrimExpr) -> PrimExpr:
        difference = cast(q, "int32") - cast(top, "int32")
        return select(
            difference >= -radius, fixed_point.exp(rescale(difference, multiplier, shift), _DIFFERENCE_BITS), 0
        )

    def reciprocal(total: PrimExpr) -> PrimExpr:
        # Shifted until its top bit is set, the sum is 1 + x for a Q0 number x.
        return fixed_point.one_over_one_plus((total << clz(total)) & fixed_point.ONE)

    def element(value: PrimExpr, total: PrimExpr, inverse: PrimExpr) -> PrimExpr:
        count = (_SUM_BITS + 31 - 8) - clz(total)
        share = select(count > 31, 0, shift_right(fixed_point.multiply(value, inverse), minimum(count, 31)))
        return cast(minimum(share - 128, 127), "int8")

    weights = map_elements(weight, data, reduce.max(data, -1, keepdims=True), name="exp")
    # A row of thousands would overflow 32 bits. All its shares round to 0 long before that.
    terms = map_elements(lambda value: cast(shift_right(value, _SUM_BITS), "int64"), weights, name="term")
    wide_sums = reduce.sum(terms, -1, keepdims=True)
    sums = map_elements(lambda total: cast(minimum(total, fixed_point.ONE), "int32"), wide_sums, name="total")
    return map_elements(element, weights, sums, map_elements(reciprocal, sums, name="reciprocal"), name="softmax")


def _curve(
    name: str, function: Callable[[PrimExpr], PrimExpr], fraction_bits: int, zero_point: int
) -> Callable[..., Tensor]:
    """Register an operator whose int8 result has the scale 2**-fraction_bits."""

    @operator(f"qnn.{name}")
    def define(data: Tensor, input_scale: float, input_zero_point: int) -> Tensor:
        _require_int8(data)
        multiplier, shift = split_factor(input_scale * 2 ** (31 - _CURVE_BITS))
        radius = min(_radius(_CURVE_BITS, shift), 256)

        def element(q: PrimExpr) -> PrimExpr:
            x = centered(q, input_zero_point)
            inside = shift_right(function(rescale(x, multiplier, shift)), 31 - fraction_bits) + zero_point
            return cast(select(x <= -radius, -128, select(x >= radius, 127, clamp(inside, -128, 127))), "int8")

        return map_elements(element, data, name=name)

    return define


sigmoid = _curve("sigmoid", fixed_point.sigmoid, 8, -128)
tanh = _curve("tanh", fixed_point.tanh, 7, 0)


@operator("qnn.lookup")
def lookup(data: Tensor, table: Tensor) -> Tensor:
    """Map int8 data through a table of the results for -128 to 127."""
    is_complete = [constant(size) for size in table.shape] == [256]
    require(data.dtype == "int8" and is_complete, "it needs int8 data and a table of 256 entries")
    return stage(data.shape, lambda index: table(as_index(data(*index)) + 128), "lookup")
