"""exp, log, tanh, sigmoid, erf, sin and cos of float32, as straight-line code. LLVM would call libm for each lane.

A scalar takes the same steps as a vector, so a schedule cannot change a result. Each polynomial is a minimax fit,
weighted by its effect on the relative error of the result, and lists its constant term first.
"""

import math
from collections.abc import Callable, Sequence

from tvmlite._codegen.llvm.arithmetic import Arithmetic
from tvmlite._codegen.llvm.values import RegionKind, Value, constant, like
from tvmlite._core.ir.dtype import INT32, get_dtype
from tvmlite._core.ir.expr import Add, Div, Mul, Or, Sub
from tvmlite._targets.machine import Machine

POLYNOMIALS = ("exp", "log", "tanh", "sigmoid", "erf", "sin", "cos")

# (exp(r) - 1 - r) / r**2, for |r| <= log(2) / 2
_EXP = (0.49999997, 0.16666546, 0.041667435, 0.008366273, 0.0013870704)
# (log(1 + f) - f) / f**2, for sqrt(1/2) <= 1 + f <= sqrt(2)
_LOG = (-0.4999999, 0.33333948, -0.25001785, 0.19962156, -0.16570027, 0.14916782, -0.14309911, 0.08740536)
# log(1 - erf(x)) / x, for 0 <= x <= 4
_ERF = (-1.1283792, -0.63661516, -0.10282924, 0.01937993, -0.00030921286, -0.0011614645, 0.00034351958, -3.482074e-05)
# (sin(r) - r) / r**3 and (cos(r) - 1) / r**2, in r**2, for |r| <= pi / 4
_SIN = (-0.16666654, 0.008332093, -0.00019505147)
_COS = (-0.5, 0.04166664, -0.001388713, 2.441208e-05)

# The first part is short enough that its multiples are exact without FMA.
_LOG_2_PARTS = (0.693359375, -0.00021219444)
_HALF_PI_PARTS = (1.5707964, -4.371139e-08, -1.7151245e-15)
_MAX_REDUCED_ANGLE = 2.0**16
# Adding this rounds to a whole number, and leaves that number in the low bits.
_ROUNDER = 1.5 * 2**23
_FRACTION_BITS, _EXPONENT_BIAS, _SIGN_BIT, _BITS_OF_SQRT_HALF = 23, 127, -(2**31), 0x3F3504F3


class Number:
    """A value whose Python operators emit instructions."""

    def __init__(self, arithmetic: Arithmetic, value: Value) -> None:
        self.arithmetic, self.value = arithmetic, value

    def of(self, other: "Operand") -> Value:
        """Return a Number, or a Python number, as a value of this one's type."""
        return other.value if isinstance(other, Number) else constant(self.value.type, other)

    def new(self, value: Value) -> "Number":
        return Number(self.arithmetic, value)

    def apply(self, kind: type, other: "Operand") -> "Number":
        return self.new(self.arithmetic.apply(kind, self.value, self.of(other)))

    def on_bits(self, opcode: str, other: "Operand") -> "Number":
        return self.new(self.arithmetic.function.binary(opcode, self.value, self.of(other)))

    def compare(self, relation: str, other: "Operand") -> Value:
        return self.arithmetic.compare(relation, self.value, self.of(other))

    def unless(self, condition: Value, other: "Operand") -> "Number":
        """Return this number, but `other` in the lanes where `condition` holds."""
        return self.new(self.arithmetic.function.select(condition, self.of(other), self.value))

    def view(self, dtype: str) -> "Number":
        return self.new(self.arithmetic.reinterpret(self.value, like(dtype, self.value.type)))

    def at_most(self, limit: float) -> "Number":
        return self.unless(self.compare("gt", limit), limit)

    def at_least(self, limit: float) -> "Number":
        return self.unless(self.compare("lt", limit), limit)

    def with_sign_of(self, other: "Number") -> "Number":
        return self.new(self.arithmetic.function.intrinsic("copysign", self.value, other.value))

    def __abs__(self) -> "Number":
        return self.new(self.arithmetic.function.intrinsic("fabs", self.value))

    def __add__(self, other: "Operand") -> "Number":
        return self.apply(Add, other)

    def __sub__(self, other: "Operand") -> "Number":
        return self.apply(Sub, other)

    def __mul__(self, other: "Operand") -> "Number":
        return self.apply(Mul, other)

    def __truediv__(self, other: "Operand") -> "Number":
        return self.apply(Div, other)

    def __and__(self, other: "Operand") -> "Number":
        return self.on_bits("and", other)

    def __xor__(self, other: "Operand") -> "Number":
        return self.on_bits("xor", other)

    def __lshift__(self, other: "Operand") -> "Number":
        return self.on_bits("shl", other)

    def __rshift__(self, other: "Operand") -> "Number":
        return self.on_bits("ashr", other)


Operand = Number | float


class VectorMath:
    """Emits the functions in `POLYNOMIALS`. `library_call(name, value)` is the way to libm."""

    def __init__(self, arithmetic: Arithmetic, machine: Machine, library_call: Callable[[str, Value], Value]) -> None:
        # Fast math would cancel the very roundings that these functions depend on.
        self._arithmetic = Arithmetic(arithmetic.function, fast_math=False)
        self._function, self._machine, self._library_call = arithmetic.function, machine, library_call

    def evaluate(self, name: str, x: Value) -> Value:
        return getattr(self, name)(Number(self._arithmetic, x)).value

    def exp(self, x: Number) -> Number:
        return self._bounded_exp(x.at_least(-104).at_most(89))

    def sigmoid(self, x: Number) -> Number:
        small = self._bounded_exp((abs(x) * -1).at_least(-104))
        return small.unless(x.compare("gt", 0), 1) / (small + 1)

    def tanh(self, x: Number) -> Number:
        grown = self._expm1(abs(x).at_most(10) * 2)
        return (grown / (grown + 2)).with_sign_of(x)

    def erf(self, x: Number) -> Number:
        size = abs(x).at_most(4)
        return self._expm1(size * self._polynomial(size, _ERF)).with_sign_of(x)

    def log(self, x: Number) -> Number:
        is_subnormal = x.compare("lt", 2.0**-126)
        bits = x.unless(is_subnormal, x * 2.0**_FRACTION_BITS).view("int32")
        exponent = (bits - _BITS_OF_SQRT_HALF) >> _FRACTION_BITS
        f = (bits - (exponent << _FRACTION_BITS)).view("float32") - 1
        exponent = exponent.unless(is_subnormal, exponent - _FRACTION_BITS)
        octaves = x.new(self._arithmetic.cast(exponent.value, x.value.type))
        result = self._fma(octaves, math.log(2), self._fma(f * f, self._polynomial(f, _LOG), f))
        result = x.unless(x.compare("lt", math.inf), result)
        return result.unless(x.compare("lt", 0), math.nan).unless(x.compare("eq", 0), -math.inf)

    def sin(self, x: Number) -> Number:
        return self._circular("sin", x)

    def cos(self, x: Number) -> Number:
        return self._circular("cos", x)

    def _circular(self, name: str, x: Number) -> Number:
        if not self._machine.has_fma:
            return x.new(self._library_call(name, x.value))
        rounded = self._fma(abs(x), 2 / math.pi, _ROUNDER)
        r = self._reduce(abs(x), rounded - _ROUNDER, _HALF_PI_PARTS)
        sine = self._fma(r * r * r, self._polynomial(r * r, _SIN), r)
        cosine = self._fma(r * r, self._polynomial(r * r, _COS), 1)
        quadrant = rounded.view("int32") + 1 if name == "cos" else rounded.view("int32")
        sign = quadrant << 30 if name == "cos" else (quadrant << 30) ^ x.view("int32")
        result = sine.unless((quadrant & 1).compare("ne", 0), cosine).view("int32") ^ (sign & _SIGN_BIT)
        result = result.view("float32")
        # Reducing a huge angle takes hundreds of bits of pi.
        is_huge = abs(x).compare("gt", _MAX_REDUCED_ANGLE)
        any_is_huge = self._arithmetic.reduce(Or, is_huge)
        self._function.open(RegionKind.BRANCH)
        mended = result.unless(is_huge, x.new(self._library_call(name, self._function.here(x.value))))
        (merged,) = self._function.branch(any_is_huge, self._function.close(), None, [(mended.value, result.value)])
        return x.new(merged)

    def _bounded_exp(self, x: Number) -> Number:
        rounded = self._fma(x, 1 / math.log(2), _ROUNDER)
        n = rounded - _ROUNDER
        r = self._reduce(x, n, _LOG_2_PARTS)
        fraction = self._polynomial(r, (1, 1, *_EXP))
        if self._machine.has("avx512f") and x.value.type.lanes % 16 == 0:
            return x.new(self._scale(fraction.value, n.value))
        # 2**n may be out of range when the result is not. The first product is exact, so this rounds as scalef does.
        whole = rounded.view("int32")
        return fraction * _power_of_two(whole >> 1) * _power_of_two(whole - (whole >> 1))

    def _scale(self, fraction: Value, exponent: Value) -> Value:
        function, pieces = self._function, []
        for start in range(0, fraction.type.lanes, 16):
            a, b = (function.shuffle(value, range(start, start + 16)) for value in (fraction, exponent))
            operands = [a, b, a, constant(get_dtype("int16"), -1), constant(INT32, 4)]  # All lanes; default rounding.
            text = function.call_text("<16 x float>", "llvm.x86.avx512.mask.scalef.ps.512", operands)
            pieces.append(function.pure(a.type, text, a, b))
        return function.concatenate(pieces)

    def _expm1(self, x: Number) -> Number:
        """Return exp(x) - 1 for |x| <= 20. It is most exact near 0, where tanh and erf depend on it most."""
        rounded = self._fma(x, 1 / math.log(2), _ROUNDER)
        r = self._reduce(x, rounded - _ROUNDER, [math.log(2)])
        scale = _power_of_two(rounded.view("int32"))
        return self._fma(scale, self._fma(r * r, self._polynomial(r, _EXP), r), scale - 1)

    def _reduce(self, x: Number, count: Number, period_parts: Sequence[float]) -> Number:
        for part in period_parts:
            x = self._fma(count, -part, x)
        return x

    def _polynomial(self, x: Number, coefficients: Sequence[float]) -> Number:
        total = self._fma(x, coefficients[-1], coefficients[-2])
        for coefficient in coefficients[-3::-1]:
            total = self._fma(total, x, coefficient)
        return total

    def _fma(self, a: Number, b: Operand, c: Operand) -> Number:
        if not self._machine.has_fma:
            return a * b + c
        return a.new(self._function.intrinsic("fma", a.value, a.of(b), a.of(c)))


def _power_of_two(exponent: Number) -> Number:
    """Return 2**exponent. Only the low nine bits of `exponent` count."""
    return ((exponent << _FRACTION_BITS) + (_EXPONENT_BIAS << _FRACTION_BITS)).view("float32")
