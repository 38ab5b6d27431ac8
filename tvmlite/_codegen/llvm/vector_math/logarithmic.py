"""log and what is made of it. All take x as 2**n * (1 + f), where n is whole and sqrt(1/2) <= 1 + f <= sqrt(2)."""

import math

from tvmlite._codegen.llvm.vector_math.constants import LOG2_E, LOG10_2, LOG10_E, LOG_2, TWELFTH, Real
from tvmlite._codegen.llvm.vector_math.exponential import exp_of_pair
from tvmlite._codegen.llvm.vector_math.number import Number, Operand, Pair, fma, polynomial, split, split_short

# Beside this 1 is nothing, and both widths can hold its square.
_HUGE = 2.0**60


def log(x: Number) -> Number:
    if x.format.bits == 64:
        return _log_plus(x, 0)
    n, f = _decompose(x)
    return _at_the_ends(x, fma(n, math.log(2), fma(f * f, polynomial(f, x.format.log), f)))


def log2(x: Number) -> Number:
    return _log_in_base(x, (1, 0), LOG2_E)


def log10(x: Number) -> Number:
    return _log_in_base(x, LOG10_2, LOG10_E)


def log1p(x: Number) -> Number:
    return _log1p(x).with_sign_of(x)


def asinh(x: Number) -> Number:
    size, square = abs(x), x * x
    return _log1p_or_log_of_twice(size + square / ((square + 1).sqrt() + 1), size).with_sign_of(x)


def acosh(x: Number) -> Number:
    excess = x.at_least(0) - 1
    return _log1p_or_log_of_twice(excess + fma(excess, excess, excess * 2).sqrt(), x)


def atanh(x: Number) -> Number:
    size = abs(x).at_most(2)
    return (_log1p(fma(size, size / (1 - size), size) * 2) * 0.5).with_sign_of(x)


def power(x: Number, y: Number) -> Number:
    size = abs(x)
    result = exp_of_pair(_precise_log(size) * y).unless(y.equals(0) | size.equals(1), 1)
    half = y * 0.5
    is_odd = y.trunc().equals(y) & half.trunc().differs_from(half)
    has_no_root = y.trunc().differs_from(y) & (x < 0) & (size < math.inf)
    return result.unless(is_odd, result.with_sign_of(x)).unless(has_no_root, math.nan)


def _log1p_or_log_of_twice(argument: Number, x: Number) -> Number:
    """Return log1p(argument), which tends to log(2 * x). The argument may have overflowed where x is huge."""
    is_huge = x > _HUGE
    return _log1p(argument.unless(is_huge, x)) + x.of(0).unless(is_huge, math.log(2))


def _log1p(x: Number) -> Number:
    total = x + 1
    return _log_plus(total, (x - (total - 1)) / total)


def _log_plus(x: Number, small: Operand) -> Number:
    """Return log(x) + small."""
    (n, f), log_2 = _decompose(x), split_short(LOG_2, x)
    rest = fma(f * f, polynomial(f, x.format.log), fma(n, log_2.low, small))
    return _at_the_ends(x, fma(n, log_2.high, f + rest))


def _log_in_base(x: Number, log_of_2: Real, log_of_e: Real) -> Number:
    (n, f), octave, slope = _decompose(x), split_short(log_of_2, x), split(log_of_e, x)
    rest = fma(f * f * polynomial(f, x.format.log), slope.high, fma(f, slope.low, n * octave.low))
    return _at_the_ends(x, fma(n, octave.high, fma(f, slope.high, rest)))


def _precise_log(x: Number) -> Pair:
    """Return log(x) with a dozen more bits, for x >= 0. log(1 + f) is 2 * atanh(t / 2), with t = f / (1 + f / 2)."""
    n, f = _decompose(x)
    minus_half = f * -0.5
    inverse = 1 / (1 - minus_half)
    guess = f * inverse
    t = Pair(guess, fma(guess, minus_half, f - guess) * inverse)
    square = t * t
    series = split(TWELFTH, x) + square.high * polynomial(square.high, x.format.precise_log)
    total = split(LOG_2, x) * n + (t + t * square * series)
    return Pair(x.unless(x < math.inf, total.high).unless(x.equals(0), -math.inf), total.low)


def _decompose(x: Number) -> tuple[Number, Number]:
    """Return n and f."""
    shift, bias = x.format.fraction_bits, x.format.exponent_bias
    fraction_of_root = int((math.sqrt(2) - 1) * 2**shift)
    is_subnormal = x < 2.0 ** (1 - bias)
    # This borrows from the exponent exactly when the significand is below sqrt(2).
    bits = x.unless(is_subnormal, x * 2.0**shift).as_bits() - fraction_of_root
    significand = (bits & (2**shift - 1)) + ((bias - 1 << shift) + fraction_of_root)
    # AVX2 converts no integer of 64 bits, so the exponent becomes the low bits of the float 2**shift.
    exponent, offset = (bits >> shift) | (bias + shift << shift), 2**shift + bias - 1
    return exponent.as_float() - x.of(offset).unless(is_subnormal, offset + shift), significand.as_float() - 1


def _at_the_ends(x: Number, logarithm: Number) -> Number:
    """Return `logarithm` where x is finite and positive, and elsewhere what every logarithm gives."""
    return x.unless(x < math.inf, logarithm).unless(x < 0, math.nan).unless(x.equals(0), -math.inf)
