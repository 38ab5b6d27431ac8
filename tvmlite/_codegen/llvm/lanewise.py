"""The functions that work lane by lane: each is an instruction, a formula of ours, or a call to libm."""

from collections.abc import Callable, Sequence

from tvmlite._codegen.llvm.arithmetic import Arithmetic
from tvmlite._codegen.llvm.values import Value, constant, like
from tvmlite._codegen.llvm.vector_math import circular, exponential, logarithmic
from tvmlite._codegen.llvm.vector_math.number import Number, library_call
from tvmlite._core.ir.calls import MATH
from tvmlite._core.ir.dtype import BOOL
from tvmlite._core.ir.expr import Add, Call, Div, FloatImm, Mul
from tvmlite._targets.machine import Machine

_INTRINSICS = ("sqrt", "floor", "ceil", "trunc", "round", "nearbyint", "fabs", "copysign")
_FORMULAS: dict[str, Callable[..., Number]] = {
    **{name: getattr(exponential, name) for name in ("exp", "exp2", "exp10", "expm1", "sigmoid", "erf")},
    **{name: getattr(exponential, name) for name in ("sinh", "cosh", "tanh")},
    **{name: getattr(logarithmic, name) for name in ("log", "log2", "log10", "log1p", "asinh", "acosh", "atanh")},
    **{name: getattr(circular, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "hypot")},
    "pow": logarithmic.power,
}
_NEEDS_FMA = ("sin", "cos", "tan", "pow", "exp10")
_MULTIPLIED_POWERS = (2, 3)
_OPCODES = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}


def calls_library(call: Call, machine: Machine) -> bool:
    """Return whether `call` is math that may go to libm, one lane at a time."""
    name = call.op.name.removeprefix("tir.")
    if name == "pow" and isinstance(call.args[1], FloatImm) and call.args[1].value in _MULTIPLIED_POWERS:
        return False
    return name in MATH and name not in (*_INTRINSICS, "fma", "rsqrt") and not _has_formula(name, machine)


def _has_formula(name: str, machine: Machine) -> bool:
    return name in _FORMULAS and (machine.has_fma or name not in _NEEDS_FMA)


class Lanewise:
    """Emits the calls that `calls.LANEWISE` lists."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic, self._function, self._machine = arithmetic, arithmetic.function, arithmetic.machine

    def apply(self, name: str, *operands: Value) -> Value:
        arithmetic, function, x = self._arithmetic, self._function, operands[0]
        if x.type.is_float:
            if x.type.bits > 16:
                return self._float_function(name, operands)
            if name == "nextafter":
                return self._next_16_bits(*operands)
            return arithmetic.in_float32(lambda *wide: self._float_function(name, wide), *operands)
        if name in _OPCODES:
            return function.binary(_OPCODES[name], *operands)
        if name == "bitwise_not":
            return arithmetic.with_constant("xor", x, -1)
        if name == "clz":
            return function.intrinsic("ctlz", x, constant(BOOL, False))
        if name == "popcount":
            return function.intrinsic("ctpop", x)
        return arithmetic.shift(x, operands[1], left=name == "shift_left")

    def _float_function(self, name: str, operands: Sequence[Value]) -> Value:
        apply, x = self._arithmetic.apply, operands[0]
        if name == "fma":
            if self._machine.has_fma:
                return self._function.intrinsic("fma", *operands)
            return apply(Add, apply(Mul, x, operands[1]), operands[2])
        if name in _INTRINSICS:
            return self._function.intrinsic(name, *operands)
        if name == "rsqrt":
            return apply(Div, constant(x.type, 1), self.apply("sqrt", x))
        if name == "pow" and operands[1].constant in _MULTIPLIED_POWERS:
            square = apply(Mul, x, x)
            return square if operands[1].constant == 2 else apply(Mul, square, x)
        if _has_formula(name, self._machine):
            # Fast math would cancel the very roundings that the formulas depend on.
            strict = Arithmetic(self._function, self._machine, fast_math=False)
            return _FORMULAS[name](*[Number(strict, operand) for operand in operands]).value
        if name == "exp10":
            return library_call(self._function, "pow", constant(x.type, 10), x)
        return library_call(self._function, name, *operands)

    def _next_16_bits(self, x: Value, towards: Value) -> Value:
        arithmetic, select = self._arithmetic, self._function.select
        bits, goal = (arithmetic.reinterpret(value, like("int16", x.type)) for value in (x, towards))
        goes_up = arithmetic.compare("lt", x, towards)
        grows = self._function.binary("xor", goes_up, arithmetic.compare("lt", bits, 0))
        step = arithmetic.apply(Add, bits, select(grows, constant(bits.type, 1), constant(bits.type, -1)))
        least = arithmetic.with_constant("or", arithmetic.with_constant("and", goal, -0x8000), 1)
        moved = arithmetic.reinterpret(select(arithmetic.compare("eq", x, 0), least, step), x.type)
        differs = self._function.binary("or", goes_up, arithmetic.compare("gt", x, towards))
        return select(differs, moved, select(arithmetic.compare("ne", x, x), x, towards))
