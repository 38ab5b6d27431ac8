"""exp and what is made of it. All take exp(x) as 2**n * exp(r), where n is whole and |r| <= log(2) / 2.

n is passed around as `rounded`: with the format's rounder added, so that its bits hold it too.
"""

import math

from tvmlite._codegen.llvm.values import constant, spell
from tvmlite._codegen.llvm.vector_math.constants import LOG_2, LOG_10
from tvmlite._codegen.llvm.vector_math.number import (
    Number,
    Operand,
    Pair,
    exact_sum,
    fma,
    polynomial,
    split,
    split_short,
)
from tvmlite._core.ir.dtype import INT32, get_dtype

# Beside 1, 2**-120 is as good as any lesser power, and both widths can hold it.
_NEGLIGIBLE_EXPONENT = 120
_EXPM1_IS_MINUS_ONE = -40
_MINUS_LOG_2 = (-LOG_2[0], -LOG_2[1])


def exp(x: Number) -> Number:
    # An underflow takes x86 as long as twenty exps, and the masked half of a softmax would have nothing else.
    is_zero = x < x.format.exp_is_zero
    return _bounded_exp(x.unless(is_zero, 0).at_most(x.format.exp_is_infinite)).unless(is_zero, 0)


def exp2(x: Number) -> Number:
    x = _bounded(x, math.log(2))
    rounded = x + x.format.rounder
    return _scale(_exp_near_zero((x - _whole(rounded)) * math.log(2)), rounded)


def exp10(x: Number) -> Number:
    return exp_of_pair(split(LOG_10, x) * x)


def exp_of_pair(x: Pair) -> Number:
    """Return exp(x), exactly if a float can hold it. The low part may be NaN where the high one decides alone."""
    high = _bounded(x.high)
    rounded = _octaves(high)
    r = _reduce(high, rounded, x.low.unless(high.differs_from(x.high), 0))
    return _scale(_precise_exp_near_zero(r).rounded(), rounded)


def expm1(x: Number) -> Number:
    bounded = x.at_least(_EXPM1_IS_MINUS_ONE).at_most(x.format.exp_is_infinite)
    rounded = _octaves(bounded)
    fraction = _precise_exp_near_zero(_reduce(bounded, rounded))
    return _scale(fraction.high - _power_of_half(_whole(rounded)) + fraction.low, rounded).with_sign_of(x)


def sigmoid(x: Number) -> Number:
    small = _bounded_exp((-abs(x)).at_least(x.format.exp_is_zero))
    return small.unless(x > 0, 1) / (small + 1)


def sinh(x: Number) -> Number:
    return _hyperbolic(x, is_odd=True).with_sign_of(x)


def cosh(x: Number) -> Number:
    return _hyperbolic(x, is_odd=False)


def tanh(x: Number) -> Number:
    grown = _quick_expm1(abs(x).at_most(x.format.tanh_is_one) * 2)
    return (grown / (grown + 2)).with_sign_of(x)


def erf(x: Number) -> Number:
    size = abs(x).at_most(x.format.erf_is_one)
    slope = polynomial(size, x.format.erf)
    # In float64 the polynomial leaves out a term of -1, which would cost it three bits near 0.
    log_of_complement = size * slope if x.format.bits == 32 else fma(size, slope, -size)
    return _quick_expm1(log_of_complement).with_sign_of(x)


def _hyperbolic(x: Number, is_odd: bool) -> Number:
    """Return sinh(|x|) or cosh(x), as 2**(n - 1) * (a * cosh(r) + b * sinh(r)). a and b are 1 - 4**-n and 1 + 4**-n."""
    size = abs(x).at_most(x.format.exp_is_infinite + 1)
    rounded = _octaves(size)
    r, small = _reduce(size, rounded), _power_of_half(_whole(rounded) * 2)
    a, b = (1 - small, small + 1) if is_odd else (small + 1, 1 - small)
    square = r.rounded() * r.rounded()
    even = square * polynomial(square, x.format.exp[::2])
    odd = fma(square * r.rounded(), polynomial(square, x.format.exp[1::2]), r.low)
    return _scale(fma(b, r.high, a) + fma(a, even, b * odd), rounded - 1)


def _bounded(x: Number, log_of_base: float = 1) -> Number:
    return x.at_least(x.format.exp_is_zero / log_of_base).at_most(x.format.exp_is_infinite / log_of_base)


def _bounded_exp(x: Number) -> Number:
    rounded, step = _octaves(x), split_short(_MINUS_LOG_2, x)
    n = _whole(rounded)
    return _scale(_exp_near_zero(fma(n, step.low, fma(n, step.high, x))), rounded)


def _quick_expm1(x: Number) -> Number:
    """Return exp(x) - 1 for |x| <= 40. It is most exact near 0, where tanh and erf depend on it most."""
    rounded = _octaves(x)
    r = fma(_whole(rounded), -math.log(2), x)
    scale = _power_of_two(rounded.as_bits())
    return fma(scale, fma(r * r, polynomial(r, x.format.exp), r), scale - 1)


def _exp_near_zero(r: Number) -> Number:
    return fma(r, fma(r, polynomial(r, r.format.exp), 1), 1)


def _precise_exp_near_zero(r: Pair) -> Pair:
    near, head = r.rounded(), exact_sum(r.high.of(1), r.high)
    return Pair(head.high, fma(near * near, polynomial(near, near.format.exp), head.low + r.low))


def _octaves(x: Number) -> Number:
    return fma(x, 1 / math.log(2), x.format.rounder)


def _whole(rounded: Number) -> Number:
    return rounded - rounded.format.rounder


def _reduce(x: Number, rounded: Number, tail: Operand = 0) -> Pair:
    """Return x + tail - n * log(2)."""
    n, step = _whole(rounded), split_short(_MINUS_LOG_2, x)
    return Pair(fma(n, step.high, x), fma(n, step.low, tail))


def _scale(fraction: Number, rounded: Number) -> Number:
    """Return fraction * 2**n."""
    dtype = fraction.value.type
    if fraction.machine.has("avx512f") and dtype.lanes * dtype.bits % 512 == 0:
        return _scale_by_instruction(fraction, _whole(rounded))
    # 2**n may be out of range when the result is not. The first product is exact, so this rounds as scalef does.
    n = rounded.as_bits()
    half = n >> 1
    return fraction * _power_of_two(half) * _power_of_two(n - half)


def _scale_by_instruction(fraction: Number, n: Number) -> Number:
    function, dtype, pieces = fraction.arithmetic.function, fraction.value.type, []
    lanes, name = (16, "scalef.ps") if dtype.bits == 32 else (8, "scalef.pd")
    all_lanes, default_rounding = constant(get_dtype(f"int{lanes}"), -1), constant(INT32, 4)
    for start in range(0, dtype.lanes, lanes):
        a, b = (function.shuffle(number.value, range(start, start + lanes)) for number in (fraction, n))
        operands = [a, b, a, all_lanes, default_rounding]
        text = function.call_text(spell(a.type), f"llvm.x86.avx512.mask.{name}.512", operands)
        pieces.append(function.pure(a.type, text, a, b))
    return fraction.new(function.concatenate(pieces))


def _power_of_two(exponent: Number) -> Number:
    """Return 2**exponent. Only as many low bits of that integer count as a float's sign and exponent have."""
    shift = exponent.format.fraction_bits
    return ((exponent << shift) + (exponent.format.exponent_bias << shift)).as_float()


def _power_of_half(n: Number) -> Number:
    return _power_of_two((n.format.rounder - n.at_most(_NEGLIGIBLE_EXPONENT)).as_bits())
