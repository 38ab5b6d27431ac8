"""Values whose Python operators emit instructions, so that a formula reads as one."""

import math
from collections.abc import Sequence

from tvmlite._codegen.llvm.arithmetic import Arithmetic
from tvmlite._codegen.llvm.function import FunctionText
from tvmlite._codegen.llvm.values import Value, constant, like, spell
from tvmlite._codegen.llvm.vector_math.constants import FORMATS, Format, Real
from tvmlite._core.ir.expr import Add, Div, Max, Min, Mul, Sub

_MAX_HORNER_TERMS = 8
_MULTIPLIER_BITS = 13


class Number:
    """A scalar or a vector: of floats, of their bits, or of conditions."""

    __slots__ = ("arithmetic", "machine", "value")

    def __init__(self, arithmetic: Arithmetic, value: Value) -> None:
        self.arithmetic, self.machine, self.value = arithmetic, arithmetic.machine, value

    @property
    def format(self) -> Format:
        return FORMATS[self.value.type.bits]

    def new(self, value: Value) -> "Number":
        return Number(self.arithmetic, value)

    def of(self, other: "Operand") -> "Number":
        """Return a Number, or a Python number, as one of this type."""
        return other if isinstance(other, Number) else self.new(constant(self.value.type, other))

    def apply(self, kind: type, other: "Operand") -> "Number":
        return self.new(self.arithmetic.apply(kind, self.value, self.of(other).value))

    def on_bits(self, opcode: str, other: "Operand") -> "Number":
        return self.new(self.arithmetic.function.binary(opcode, self.value, self.of(other).value))

    def compare(self, relation: str, other: "Operand") -> "Number":
        return self.new(self.arithmetic.compare(relation, self.value, self.of(other).value))

    def intrinsic(self, name: str, *others: "Operand") -> "Number":
        operands = [self.of(other).value for other in others]
        return self.new(self.arithmetic.function.intrinsic(name, self.value, *operands))

    def unless(self, condition: "Number", other: "Operand") -> "Number":
        """Return this number, but `other` in the lanes where `condition` holds."""
        return self.new(self.arithmetic.function.select(condition.value, self.of(other).value, self.value))

    def as_bits(self) -> "Number":
        return self.new(self.arithmetic.reinterpret(self.value, like(f"int{self.format.bits}", self.value.type)))

    def as_float(self) -> "Number":
        return self.new(self.arithmetic.reinterpret(self.value, like(f"float{self.format.bits}", self.value.type)))

    def at_most(self, limit: float) -> "Number":
        return self.apply(Min, limit) if self.machine.is_arm else self.unless(self > limit, limit)

    def at_least(self, limit: float) -> "Number":
        return self.apply(Max, limit) if self.machine.is_arm else self.unless(self < limit, limit)

    def with_sign_of(self, other: "Number") -> "Number":
        return self.intrinsic("copysign", other)

    def sqrt(self) -> "Number":
        return self.intrinsic("sqrt")

    def trunc(self) -> "Number":
        return self.intrinsic("trunc")

    def equals(self, other: "Operand") -> "Number":
        return self.compare("eq", other)

    def differs_from(self, other: "Operand") -> "Number":
        return self.compare("ne", other)

    def __lt__(self, other: "Operand") -> "Number":
        return self.compare("lt", other)

    def __gt__(self, other: "Operand") -> "Number":
        return self.compare("gt", other)

    def __abs__(self) -> "Number":
        return self.intrinsic("fabs")

    def __neg__(self) -> "Number":
        return self * -1

    def __add__(self, other: "Operand") -> "Number":
        return self.apply(Add, other)

    def __sub__(self, other: "Operand") -> "Number":
        return self.apply(Sub, other)

    def __rsub__(self, other: float) -> "Number":
        return self.of(other) - self

    def __mul__(self, other: "Operand") -> "Number":
        return self.apply(Mul, other)

    def __truediv__(self, other: "Operand") -> "Number":
        return self.apply(Div, other)

    def __rtruediv__(self, other: float) -> "Number":
        return self.of(other) / self

    def __and__(self, other: "Operand") -> "Number":
        return self.on_bits("and", other)

    def __or__(self, other: "Operand") -> "Number":
        return self.on_bits("or", other)

    def __xor__(self, other: "Operand") -> "Number":
        return self.on_bits("xor", other)

    def __lshift__(self, other: "Operand") -> "Number":
        return self.on_bits("shl", other)

    def __rshift__(self, other: "Operand") -> "Number":
        """Shift zeros in. AVX2 has no other shift of 64 bits."""
        return self.on_bits("lshr", other)


Operand = Number | float


class Pair:
    """The sum of two numbers, which has up to twice the precision of one. Its products and quotients need FMA."""

    __slots__ = ("high", "low")

    def __init__(self, high: Number, low: Number) -> None:
        self.high, self.low = high, low

    def rounded(self) -> Number:
        return self.high + self.low

    def unless(self, condition: Number, other: "Pair") -> "Pair":
        return Pair(self.high.unless(condition, other.high), self.low.unless(condition, other.low))

    def __add__(self, smaller: "Pair | Number") -> "Pair":
        if isinstance(smaller, Number):
            total = exact_sum(self.high, smaller)
            return Pair(total.high, total.low + self.low)
        return Pair(self.high, self.low + smaller.low) + smaller.high

    def __mul__(self, other: "Pair | Number") -> "Pair":
        if isinstance(other, Number):
            product = exact_product(self.high, other)
            return Pair(product.high, fma(self.low, other, product.low))
        product = self * other.high
        return Pair(product.high, fma(self.high, other.low, product.low))

    def __truediv__(self, other: "Pair") -> Number:
        inverse = 1 / other.rounded()
        guess = self.rounded() * inverse
        remainder = fma(-guess, other.low, fma(-guess, other.high, self.high) + self.low)
        return fma(remainder, inverse, guess)


def exact_sum(a: Number, smaller: Number) -> Pair:
    """Return the sum and its rounding error. `a` may also be zero, or any multiple of the last place of `smaller`."""
    total = a + smaller
    return Pair(total, a - total + smaller)


def exact_product(a: Number, b: Operand) -> Pair:
    product = a * b
    return Pair(product, fma(a, b, -product))


def split(real: Real, model: Number, spare_bits: int = 0) -> Pair:
    """Return a constant in the type of `model`. The last `spare_bits` of the high part are zeros."""
    last_place = 2.0 ** (math.frexp(real[0])[1] - 1 - model.format.fraction_bits + spare_bits)
    high = round(real[0] / last_place) * last_place
    return Pair(model.of(high), model.of(real[0] - high + real[1]))


def split_short(real: Real, model: Number) -> Pair:
    """Return a constant whose high part is short enough that its product with any exponent is exact."""
    return split(real, model, _MULTIPLIER_BITS)


def fma(a: Number, b: Operand, c: Operand) -> Number:
    """Return a * b + c, with one rounding if the machine can."""
    return a.intrinsic("fma", b, c) if a.machine.has_fma else a * b + c


def polynomial(x: Number, coefficients: Sequence[float]) -> Number:
    """Return the polynomial whose constant term comes first."""
    if len(coefficients) > _MAX_HORNER_TERMS:
        # The first term, whose rounding matters most, is still added last.
        return fma(x, _estrin(x, coefficients[1:]), coefficients[0])
    total = x.of(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def _estrin(x: Number, coefficients: Sequence[float]) -> Number:
    """Sum the terms as a tree. A CPU would mostly wait on a long chain."""
    terms = [x.of(coefficient) for coefficient in coefficients]
    while True:
        pairs = [fma(odd, x, even) for even, odd in zip(terms[::2], terms[1::2])]
        terms = pairs + terms[2 * len(pairs) :]
        if len(terms) == 1:
            return terms[0]
        x = x * x


def library_call(function: FunctionText, name: str, *operands: Value) -> Value:
    """Call libm for each lane."""
    element = operands[0].type.element
    symbol = f"{name}f" if element.bits == 32 else name

    def call(*scalars: Value) -> Value:
        text = function.call_text(spell(element), symbol, scalars, " nounwind willreturn memory(none)")
        return function.guarded(element, text, scalars)

    return function.each_lane(call, *operands)
