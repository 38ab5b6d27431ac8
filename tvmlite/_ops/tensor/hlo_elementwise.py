"""StableHLO's functions of scalars, where the library has none or another rule, and the operator that maps them."""

from collections.abc import Callable, Sequence
from operator import and_, or_
from typing import Any

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir import intrinsics, operators
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import isnan, max_value, reinterpret, select
from tvmlite._core.ir.operators import cast, const, truncdiv, truncmod
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.registry import Operand, operator, require
from tvmlite._ops.base.shapes import Index, stage
from tvmlite._te.tensor import Tensor

_MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


@operator("hlo.map")
def map_function(operands: Sequence[Tensor], function: Any) -> Tensor:
    """Return `function` of the elements of `operands`, which broadcast."""
    return map_elements(function, *operands, name="T_map")


def _extreme(a: PrimExpr, b: PrimExpr, choose: Callable[..., PrimExpr], merge: Callable[..., PrimExpr]) -> PrimExpr:
    # Equal floats have equal bits, but for the sign of a zero.
    bits = merge(*(reinterpret(f"uint{a.type.bits}", x) for x in (a, b)))
    return select(a == b, reinterpret(a.dtype, bits), choose(a, b))


@operator("hlo.maximum")
def maximum(lhs: Operand, rhs: Operand) -> Tensor:
    """Return the greater float, or NaN if either is. 0.0 is greater than -0.0."""
    return map_elements(lambda a, b: _extreme(a, b, operators.maximum, and_), lhs, rhs, name="T_maximum")


@operator("hlo.minimum")
def minimum(lhs: Operand, rhs: Operand) -> Tensor:
    """Return the lesser float, or NaN if either is. -0.0 is less than 0.0."""
    return map_elements(lambda a, b: _extreme(a, b, operators.minimum, or_), lhs, rhs, name="T_minimum")


def divide_integers(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    """Return a / b rounded towards zero. Division by zero sets every bit."""
    zero = const(0, a.dtype)
    return select(b == zero, ~zero, truncdiv(a, b))


def remainder_of_integers(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    """Return what `divide_integers` leaves, which is all of a if b is zero."""
    return select(b == const(0, a.dtype), a, truncmod(a, b))


def shift_right(sign: str) -> Callable[[PrimExpr, PrimExpr], PrimExpr]:
    """Return the shift that takes the bits of any integer as those of an "int" or a "uint"."""

    def shift(a: PrimExpr, b: PrimExpr) -> PrimExpr:
        dtype = f"{sign}{a.type.bits}"
        return cast(cast(a, dtype) >> cast(b, dtype), a.dtype)

    return shift


def leading_zeros(x: PrimExpr) -> PrimExpr:
    return cast(intrinsics.clz(x), x.dtype)


def cube_root(x: PrimExpr) -> PrimExpr:
    size = intrinsics.abs(cast(x, "float64"))
    return intrinsics.copysign(cast(intrinsics.power(size, const(1 / 3, "float64")), x.dtype), x)


def total_order_key(x: PrimExpr) -> PrimExpr:
    """Return an integer that orders floats as IEEE's totalOrder: -NaN < -inf < -0.0 < 0.0 < inf < NaN."""
    if not x.type.is_float:
        return x
    return _negatives_reversed(reinterpret(f"int{x.type.bits}", x))


def _negatives_reversed(bits: PrimExpr) -> PrimExpr:
    return select(bits < 0, bits ^ max_value(bits.dtype), bits)


def _nan_count(dtype: str) -> PrimExpr:
    return const(2 ** _MANTISSA_BITS[dtype] - 1, f"int{get_dtype(dtype).bits}")


def extreme_key(x: PrimExpr, is_maximum: bool) -> PrimExpr:
    """Return an integer whose maximum, or minimum, is that of the floats: the total order, turned so that NaNs win."""
    key = total_order_key(x)
    return key - _nan_count(x.dtype) if is_maximum else key + _nan_count(x.dtype)


def from_extreme_key(key: PrimExpr, is_maximum: bool, dtype: str) -> PrimExpr:
    """Undo `extreme_key`. The identity of the integers' reduction gives the infinity that is that of the floats'."""
    ordered = key + _nan_count(dtype) if is_maximum else key - _nan_count(dtype)
    return reinterpret(dtype, _negatives_reversed(ordered))


def reduce_precision(x: PrimExpr, exponent_bits: int, mantissa_bits: int) -> PrimExpr:
    """Return x rounded to a narrower format that has no subnormals, with ties to even."""
    width, own = x.type.bits, _MANTISSA_BITS[x.dtype]

    def word(value: int) -> PrimExpr:
        return const(value % 2**width, f"uint{width}")

    bits = reinterpret(f"uint{width}", x)
    if (dropped := own - mantissa_bits) > 0:
        bits = (bits + word(2 ** (dropped - 1) - 1) + ((bits >> word(dropped)) & word(1))) & word(-(2**dropped))
    if exponent_bits < width - 1 - own:
        bias, reach = 2 ** (width - 2 - own) - 1, 2 ** (exponent_bits - 1) - 1
        sign, every_exponent = bits & word(2 ** (width - 1)), word((2 * bias + 1) << own)
        exponent = bits & every_exponent
        bits = select(exponent > word((bias + reach) << own), sign | every_exponent, bits)
        bits = select(exponent <= word((bias - reach) << own), sign, bits)
    return select(isnan(x), x, reinterpret(x.dtype, bits))


@operator("hlo.bitcast")
def bitcast(data: Tensor, dtype: str) -> Tensor:
    """Return the bits of `data` as `dtype`. The narrower type has a last axis more, with the lowest part first."""
    if "bool" in (data.dtype, dtype):
        raise TVMTypeError("a bool has no bits to convert")
    old, new = get_dtype(data.dtype).bits, get_dtype(dtype).bits
    wide = f"uint{max(old, new)}"

    def bits_at(index: Index) -> PrimExpr:
        return cast(reinterpret(f"uint{old}", data(*index)), wide)

    def split(index: Index) -> PrimExpr:
        return reinterpret(dtype, cast(bits_at(index[:-1]) >> cast(index[-1] * new, wide), f"uint{new}"))

    def joined(index: Index) -> PrimExpr:
        parts = [bits_at([*index, n]) << const(n * old, wide) for n in range(new // old)]
        return reinterpret(dtype, sum(parts[1:], parts[0]))

    if old > new:
        return stage([*data.shape, old // new], split, "T_bitcast")
    require(data.ndim > 0 and data.shape[-1] == new // old, "the last axis must have the size {0}", new // old)
    return stage(data.shape[:-1], joined, "T_bitcast")
