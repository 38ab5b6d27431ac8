"""Functions of scalars that mind every bit: signed zeros, the order of NaNs, and division by zero."""

from collections.abc import Callable
from operator import and_, or_

from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import isnan, max_value, reinterpret, select
from tvmlite._core.ir.operators import cast, const, maximum, minimum, truncdiv, truncmod

_MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


def _extreme(a: PrimExpr, b: PrimExpr, choose: Callable[..., PrimExpr], merge: Callable[..., PrimExpr]) -> PrimExpr:
    # Equal floats have equal bits, but for the sign of a zero.
    bits = merge(*(reinterpret(f"uint{a.type.bits}", x) for x in (a, b)))
    return select(a == b, reinterpret(a.dtype, bits), choose(a, b))


def signed_maximum(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    return _extreme(a, b, maximum, and_)


def signed_minimum(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    return _extreme(a, b, minimum, or_)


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
