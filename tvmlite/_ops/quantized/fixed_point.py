"""Fixed-point arithmetic on int32 expressions. But for `rescale_once`, it rounds exactly as TFLite Micro does.

Qn is the format with n integer bits and 31 - n fraction bits.
"""

import math

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import select
from tvmlite._core.ir.operators import cast, maximum, minimum
from tvmlite._ops.base.registry import Scalar, Size

# The greatest Q0 number stands for 1.
ONE = 2**31 - 1


def _fixed(value: float, integer_bits: int = 0) -> int:
    return round(value * 2 ** (31 - integer_bits))


def clamp(value: PrimExpr, low: Scalar, high: Scalar) -> PrimExpr:
    return minimum(maximum(value, low), high)


def split_factor(factor: float) -> tuple[int, int]:
    """Return the Q0 multiplier and the shift for which `factor` is multiplier * 2**shift."""
    fraction, shift = math.frexp(factor)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, shift = 2**30, shift + 1
    return (multiplier, shift) if shift >= -31 else (0, 0)


def multiply(a: Size, b: Size) -> PrimExpr:
    """Return the Q(m + n) product of a Qm and a Qn number, which are not both -2**31. Halves round up."""
    return cast((cast(a, "int64") * cast(b, "int64") + 2**30) >> 31, "int32")


def shift_right(x: PrimExpr, count: Size) -> PrimExpr:
    """Return x / 2**count, for a count from 1 to 31. Halves round away from zero.

    x is above -2**31, and with a count of 1 it is below ONE.
    """
    # The mask changes no valid count, and spares the code for oversized shifts.
    return (((x + (x >> 31)) >> ((count - 1) & 31)) + 1) >> 1


def _saturating_shift_left(x: PrimExpr, count: int) -> PrimExpr:
    limit = ONE >> count
    return select(x > limit, ONE, maximum(x, -limit - 1) << count)


def rescale(x: PrimExpr, multiplier: Size, shift: Size) -> PrimExpr:
    """Return x times a factor from `split_factor`. It rounds twice: after the product, and after the shift."""
    product = multiply(x << (maximum(shift, 0) & 31), multiplier)
    return select(shift < 0, shift_right(product, -shift), product)


def rescale_once(x: PrimExpr, multiplier: Size, shift: Size, halves_away: bool = False) -> PrimExpr:
    """Return the same product as an int64, rounded once. Halves go up, or away from zero.

    x has a magnitude below 2**32, and the shift is at most 30.
    """
    product = cast(x, "int64") * cast(multiplier, "int64")
    if halves_away:
        product += product >> 63
    # Adding the half before the shift could overflow.
    return ((product >> (cast(minimum(30 - shift, 63), "int64") & 63)) + 1) >> 1


def exp(x: PrimExpr, integer_bits: int) -> PrimExpr:
    """Return exp(x) in Q0, for an x of at most 0 with at most 5 integer bits."""
    point = 31 - integer_bits
    quarter = 1 << (point - 2)
    fraction = (x & (quarter - 1)) - quarter
    result = _exp_of_last_quarter(fraction << integer_bits)
    # What is left is a sum of powers of two, and each has its own factor.
    quarters = fraction - x
    for power in range(-2, integer_bits):
        scaled = multiply(result, _fixed(math.exp(-(2.0**power))))
        result = select((quarters & (1 << (point + power))) != 0, scaled, result)
    return select(x.equal(0), ONE, result)


def _exp_of_last_quarter(x: PrimExpr) -> PrimExpr:
    """Return exp(x) for a Q0 number in [-1/4, 0), from the Taylor series around -1/8."""
    t = x + _fixed(1 / 8)
    square = multiply(t, t)
    cube, fourth = multiply(square, t), multiply(square, square)
    tail = shift_right(multiply(shift_right(fourth, 2) + cube, _fixed(1 / 3)) + square, 1)
    middle = _fixed(math.exp(-1 / 8))
    return multiply(t + tail, middle) + middle


def _two_over_one_plus(x: PrimExpr) -> PrimExpr:
    """Return 2 / (1 + x) in Q2, for a Q0 number in [0, 1], by three steps of Newton's method."""
    divisor = (x >> 1) + 2**30
    estimate = multiply(divisor, _fixed(-32 / 17, 2)) + _fixed(48 / 17, 2)
    for _ in range(3):
        error = _fixed(1, 2) - multiply(divisor, estimate)
        estimate = estimate + _saturating_shift_left(multiply(estimate, error), 2)
    return estimate


def one_over_one_plus(x: PrimExpr) -> PrimExpr:
    """Return 1 / (1 + x) in Q0, for a Q0 number in [0, 1]."""
    return _saturating_shift_left(_two_over_one_plus(x), 1)


def sigmoid(x: PrimExpr) -> PrimExpr:
    """Return the logistic function of a Q4 number, in Q0."""
    upper = one_over_one_plus(exp(minimum(x, -x), 4))
    return select(x > 0, upper, select(x < 0, ONE - upper, _fixed(1 / 2)))


def tanh(x: PrimExpr) -> PrimExpr:
    """Return the hyperbolic tangent of a Q4 number, in Q0."""
    # Read as Q5, the same bits are twice the number.
    magnitude = _saturating_shift_left(_two_over_one_plus(exp(minimum(x, -x), 5)) - _fixed(1, 2), 2)
    return select(x > 0, magnitude, select(x < 0, -magnitude, 0))
