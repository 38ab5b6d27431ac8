"""The functions of an angle, their inverses, and hypot."""

import math

from tvmlite._codegen.llvm.values import RegionKind
from tvmlite._codegen.llvm.vector_math.constants import QUARTER_PI
from tvmlite._codegen.llvm.vector_math.number import (
    Number,
    Pair,
    exact_product,
    exact_sum,
    fma,
    library_call,
    polynomial,
    split_short,
)
from tvmlite._core.ir.expr import Or


def sin(x: Number) -> Number:
    quadrant = _quarter_turns(x).as_bits()
    sign = (quadrant << x.format.bits - 2) ^ x.as_bits()
    return _unless_huge("sin", x, _negated_by(sign, _sine_or_cosine(x, _is_odd(quadrant))))


def cos(x: Number) -> Number:
    quadrant = _quarter_turns(x).as_bits() + 1
    sign = quadrant << x.format.bits - 2
    return _unless_huge("cos", x, _negated_by(sign, _sine_or_cosine(x, _is_odd(quadrant))))


def tan(x: Number) -> Number:
    quadrant = _quarter_turns(x).as_bits()
    (sine, cosine), is_odd = _sine_and_cosine(x), _is_odd(quadrant)
    sign = (quadrant << x.format.bits - 1) ^ x.as_bits()
    return _unless_huge("tan", x, _negated_by(sign, sine.unless(is_odd, cosine) / cosine.unless(is_odd, sine)))


def asin(x: Number) -> Number:
    return _angle(*_reduce_sine(abs(x)), x.format.asin).with_sign_of(x)


def acos(x: Number) -> Number:
    eighths, t, square = _reduce_sine(abs(x))
    direction = x.of(1).with_sign_of(-x)
    return _angle(fma(eighths, direction, 2), t * direction, square, x.format.asin)


def atan(x: Number) -> Number:
    eighths, t = _reduce_slope(abs(x), x.of(1))
    return _angle(eighths, t, t * t, x.format.atan).with_sign_of(x)


def atan2(y: Number, x: Number) -> Number:
    rise, run = abs(y), abs(x)
    # Their sum must not overflow, and a subnormal must keep its last bit.
    scale = x.of(1).unless((rise > 1) & (run > 1), 0.5)
    eighths, t = _reduce_slope(rise * scale, run * scale)
    eighths, t = eighths.unless(rise.equals(0), 0), t.unless(rise.equals(run), 0)  # For 0 / 0 and inf / inf.
    direction = x.of(1).with_sign_of(x)
    return _angle(fma(eighths - 2, direction, 2), t * direction, t * t, x.format.atan).with_sign_of(y)


def hypot(x: Number, y: Number) -> Number:
    # The square of the greater must neither overflow nor be subnormal.
    size, limit = abs(x) + abs(y), 2.0 ** (x.format.exponent_bias * 2 // 5)
    scale = x.of(1).unless(size > limit, limit**-2).unless(size < 1 / limit, limit**2)
    a, b = x * scale, y * scale
    return (fma(a, a, b * b).sqrt() / scale).unless(abs(x).equals(math.inf) | abs(y).equals(math.inf), math.inf)


def _quarter_turns(x: Number) -> Number:
    """Return the whole number nearest to |x| / (pi / 2), with the format's rounder added."""
    return fma(abs(x), 2 / math.pi, x.format.rounder)


def _sine_or_cosine(x: Number, wants_cosine: Number) -> Number:
    """Return one of `_sine_and_cosine`. float32 drops the rounding errors, which is faster and costs 0.8 ulp."""
    if x.format.bits == 64:
        sine, cosine = _sine_and_cosine(x)
        return sine.rounded().unless(wants_cosine, cosine.rounded())
    r, n = abs(x), _quarter_turns(x) - x.format.rounder
    for part in x.format.half_pi_parts:
        r = fma(n, -part, r)
    square = r * r
    quick_sine = fma(square * r, polynomial(square, x.format.sin), r)
    return quick_sine.unless(wants_cosine, fma(square, polynomial(square, x.format.cos), 1))


def _sine_and_cosine(x: Number) -> tuple[Pair, Pair]:
    """Return the sine and the cosine of what is left of |x| after its quarter turns."""
    n, (first, second, third) = _quarter_turns(x) - x.format.rounder, x.format.half_pi_parts
    product = exact_product(n, -second)
    head = exact_sum(fma(n, -first, abs(x)), product.high)
    r, tail = head.high, head.low + fma(n, -third, product.low)
    square = exact_product(r, r)
    z = square.high
    parabola = exact_sum(x.of(1), z * -0.5)
    errors = fma(square.low, -0.5, fma(-r, tail, parabola.low))
    cosine = Pair(parabola.high, fma(z * z, polynomial(z, x.format.cos[1:]), errors))
    return Pair(r, fma(z * r, polynomial(z, x.format.sin), tail * parabola.high)), cosine


def _is_odd(integer: Number) -> Number:
    return (integer & 1).differs_from(0)


def _negated_by(sign: Number, x: Number) -> Number:
    """Return x, negated where the top bit of the integer `sign` is set."""
    return (x.as_bits() ^ (sign & -(2 ** (x.format.bits - 1)))).as_float()


def _unless_huge(name: str, x: Number, result: Number) -> Number:
    """Return `result`, but libm's for a huge angle, which takes hundreds of bits of pi to reduce."""
    function, is_huge = x.arithmetic.function, abs(x) > x.format.max_angle
    any_is_huge = x.arithmetic.reduce(Or, is_huge.value)
    function.open(RegionKind.BRANCH)
    mended = result.unless(is_huge, x.new(library_call(function, name, function.here(x.value))))
    (merged,) = function.branch(any_is_huge, function.close(), None, [(mended.value, result.value)])
    return x.new(merged)


def _reduce_slope(rise: Number, run: Number) -> tuple[Number, Number]:
    """Return k and t such that atan(rise / run) = k * pi / 4 + atan(t) and |t| <= 1/2. Neither is negative."""
    excess = rise - run
    is_steep, is_flat = excess > run, -excess > rise
    numerator = excess.unless(is_steep, -run).unless(is_flat, rise)
    denominator = (rise + run).unless(is_steep, rise).unless(is_flat, run)
    return rise.of(1).unless(is_steep, 2).unless(is_flat, 0), numerator / denominator


def _reduce_sine(size: Number) -> tuple[Number, Number, Number]:
    """Return k, t and z such that asin(size) = k * pi / 4 + t + t * z * P(z), where P is the format's polynomial.

    Above 1/2, asin(size) is pi / 2 - 2 * asin(sqrt(z)), with z = (1 - size) / 2.
    """
    is_steep, z = size > 0.5, fma(size, -0.5, 0.5)
    return size.of(0).unless(is_steep, 2), size.unless(is_steep, z.sqrt() * -2), (size * size).unless(is_steep, z)


def _angle(eighths: Number, t: Number, z: Number, coefficients: tuple[float, ...]) -> Number:
    """Return eighths * pi / 4 + t + t * z * P(z)."""
    eighth = split_short(QUARTER_PI, t)
    head = exact_sum(eighths * eighth.high, t)
    return head.high + fma(t * z, polynomial(z, coefficients), fma(eighths, eighth.low, head.low))
