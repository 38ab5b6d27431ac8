"""Operators and conversions on scalars and vectors, defined for every operand. LLVM's own may trap or give poison."""

import math
from collections.abc import Callable

from tvmlite._codegen.llvm.function import FunctionText
from tvmlite._codegen.llvm.values import BFLOAT16, Value, constant, like, mangle, sign_letter
from tvmlite._core.ir.dtype import DType
from tvmlite._core.ir.expr import EQ, GE, GT, LE, LT, NE, Add, And, Div, FloorDiv, FloorMod, Max, Min, Mod, Mul, Or, Sub
from tvmlite._targets.machine import Machine

COMPARISONS: dict[type, str] = {EQ: "eq", NE: "ne", LT: "lt", LE: "le", GT: "gt", GE: "ge"}
_INTEGER_OPCODES: dict[type, str] = {Add: "add", Sub: "sub", Mul: "mul", And: "and", Or: "or"}
_FLOAT_OPCODES: dict[type, str] = {Add: "fadd", Sub: "fsub", Mul: "fmul", Div: "fdiv", Mod: "frem"}
# Not nnan or ninf: they would make poison of the infinity that starts a max.
_FAST_MATH_FLAGS = " reassoc contract arcp nsz afn"


class Arithmetic:
    """Emits the operators of the IR."""

    def __init__(self, function: FunctionText, machine: Machine, fast_math: bool) -> None:
        self.function, self.machine = function, machine
        self._flags = _FAST_MATH_FLAGS if fast_math else ""

    def apply(self, kind: type, a: Value, b: Value, natural: bool = False) -> Value:
        """Return `a` and `b` combined as the node class `kind` says. `natural`: neither is negative."""
        if kind in COMPARISONS:
            return self.compare(COMPARISONS[kind], a, b)
        if a.type.is_float:
            if a.type.bits == 16:
                return self.in_float32(lambda x, y: self.apply(kind, x, y), a, b)
            if kind is Min or kind is Max:
                return self._float_extreme(kind, a, b)
            if kind is Mul and b.constant == -1:
                return self.function.pure(a.type, f"fneg {a.typed}", a)
            return self.function.binary(_FLOAT_OPCODES[kind] + self._flags, a, b)
        if kind in _INTEGER_OPCODES:
            if kind is And and (a.constant is not None or b.constant is not None):
                return self.function.select(a, b, a) if a.constant is not None else self.function.select(b, a, b)
            if kind is And and a.type.is_bool and a.type.lanes == 8 and self._lacks_mask_registers:
                return self._both_masks(a, b)
            return self.function.binary(_INTEGER_OPCODES[kind], a, b)
        if kind is Min or kind is Max:
            return self.function.intrinsic(sign_letter(a.type) + kind.__name__.lower(), a, b)
        return self._divide(kind, a, b, natural or not a.type.is_signed)

    @property
    def _lacks_mask_registers(self) -> bool:
        return self.machine.has("avx2") and not self.machine.has("avx512f")

    def _both_masks(self, a: Value, b: Value) -> Value:
        """LLVM holds 8 flags in 16-bit lanes, and may abort on its own blend of those with a constant."""
        if not any(mask.name.startswith("<") for mask in (a, b)):
            return self.function.binary("and", a, b)
        wide = (self.function.convert("sext", mask, like("int32", mask.type)) for mask in (a, b))
        return self.compare("lt", self.function.binary("and", *wide), 0)

    def compare(self, relation: str, a: Value, b: Value | float) -> Value:
        """Compare by "eq", "lt" and so on. With a NaN, only "ne" holds."""
        b = b if isinstance(b, Value) else constant(a.type, b)
        if a.type.is_float:
            a, b = self.widen(a), self.widen(b)
            opcode = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        elif relation in ("eq", "ne"):
            opcode = f"icmp {relation}"
        else:
            opcode = f"icmp {sign_letter(a.type)}{relation}"
        return self.function.pure(like("bool", a.type), f"{opcode} {a.typed}, {b.name}", a, b)

    def is_below(self, value: Value, limit: Value | int) -> Value:
        """Return whether `0 <= value < limit`. The limit is not negative."""
        return self.compare("lt", self.reinterpret(value, like(f"uint{value.type.bits}", value.type)), limit)

    def with_constant(self, opcode: str, a: Value, number: float) -> Value:
        return self.function.binary(opcode, a, constant(a.type, number))

    def shift(self, a: Value, count: Value, left: bool) -> Value:
        """Shift. A count that is negative or too large gives 0, or the sign."""
        function, bits = self.function, a.type.bits
        rightwards = "ashr" if a.type.is_signed else "lshr"
        opcode = "shl" if left else rightwards
        if count.constant is not None and 0 <= count.constant < bits:
            return function.binary(opcode, a, count)
        if opcode == "ashr":
            return function.binary(opcode, a, function.intrinsic("umin", count, constant(a.type, bits - 1)))
        fits = self.is_below(count, bits)
        return function.select(fits, function.binary(opcode, a, count), constant(a.type, 0))

    def reduce(self, kind: type, vector: Value) -> Value:
        """Combine the lanes of a vector, of which there are a power of two."""
        function, dtype = self.function, vector.type
        if not dtype.is_float and dtype.lanes > 1:
            name = kind.__name__.lower()
            sign = sign_letter(dtype) if kind in (Min, Max) else ""
            return function.intrinsic(f"vector.reduce.{sign}{name}", vector, result=dtype.element)
        while (half := vector.type.lanes // 2) > 0:
            low, high = (function.shuffle(vector, range(start, start + half)) for start in (0, half))
            vector = self.apply(kind, low, high)
        return vector

    def reinterpret(self, value: Value, dtype: DType) -> Value:
        if value.type.is_handle:
            return self.function.convert("ptrtoint", value, dtype)
        return self.function.convert("inttoptr" if dtype.is_handle else "bitcast", value, dtype)

    def cast(self, value: Value, dtype: DType) -> Value:
        function, source = self.function, value.type
        if source is dtype:
            return value
        if dtype.is_bool:
            return self.compare("ne", value, 0)
        if source.is_float and source.bits == 16:
            return self.cast(self.widen(value), dtype)
        if dtype.is_float and dtype.bits == 16:
            return self._narrow(value, dtype)
        if source.is_float:
            if dtype.is_float:
                return function.convert("fpext" if dtype.bits > source.bits else "fptrunc", value, dtype)
            return self._saturate(value, dtype)
        if dtype.is_float:
            return function.convert("sitofp" if source.is_signed else "uitofp", value, dtype)
        if value.constant is not None and dtype.min_value <= value.constant <= dtype.max_value:
            return constant(dtype, int(value.constant))
        if dtype.bits < source.bits:
            return function.convert("trunc", value, dtype)
        return function.convert("sext" if source.is_signed else "zext", value, dtype)

    def widen(self, value: Value) -> Value:
        """Return a 16-bit float as a float32, and a wider one as it is."""
        if value.type.bits > 16:
            return value
        single = like("float32", value.type)
        if value.constant is not None:
            return constant(single, value.constant)
        if value.type.element is not BFLOAT16:
            return self.function.convert("fpext", value, single)
        bits = self.function.convert("zext", value, like("uint32", single))
        return self.reinterpret(self.with_constant("shl", bits, 16), single)

    def in_float32(self, operation: Callable[..., Value], *operands: Value) -> Value:
        """Compute on 16-bit floats as NumPy does: in float32, rounding after each operation."""
        return self._narrow(operation(*map(self.widen, operands)), operands[0].type)

    def _narrow(self, value: Value, dtype: DType) -> Value:
        function, single = self.function, like("float32", dtype)
        is_brain = dtype.element is BFLOAT16
        if value.type.bits > 16 and not value.type.is_float and is_brain:
            value = self.cast(value, like("float64", dtype))
        value = self._round_to_odd(value) if value.type is like("float64", dtype) else self.cast(value, single)
        if not is_brain:
            return function.convert("fptrunc", value, dtype)
        bits = self.reinterpret(value, like("uint32", dtype))
        is_odd = self.with_constant("and", self.with_constant("lshr", bits, 16), 1)
        nearest = function.binary("add", self.with_constant("add", bits, 0x7FFF), is_odd)
        nearest = function.select(self.compare("ne", value, value), constant(bits.type, 0x7FC00000), nearest)
        return function.convert("trunc", self.with_constant("lshr", nearest, 16), dtype)

    def _round_to_odd(self, double: Value) -> Value:
        """Return the float32 from which a second rounding gives what a single one from `double` would."""
        function, word = self.function, like("uint32", double.type)
        nearest = self.cast(double, like("float32", word))
        back = self.cast(nearest, double.type)
        went_up = self.compare("gt", function.intrinsic("fabs", back), function.intrinsic("fabs", double))
        truncated = function.binary("sub", self.reinterpret(nearest, word), self.cast(went_up, word))
        inexact = self.cast(self.compare("ne", back, double), word)
        return self.reinterpret(function.binary("or", truncated, inexact), nearest.type)

    def _saturate(self, value: Value, dtype: DType) -> Value:
        function, least = self.function, constant(value.type, dtype.min_value)
        # This is how Arm converts. On x86 it would take vectors apart.
        if self.machine.is_arm:
            name = f"fpto{sign_letter(dtype)}i.sat.{mangle(dtype)}"
            return function.intrinsic(name, value, result=dtype)
        bounded = function.select(self.compare("gt", value, least), value, least)
        if dtype.bits <= 16:
            greatest = constant(value.type, dtype.max_value)
            bounded = function.select(self.compare("lt", bounded, greatest), bounded, greatest)
            result = self.cast(function.convert("fptosi", bounded, like("int32", dtype)), dtype)
        else:
            result = function.convert("fptosi" if dtype.is_signed else "fptoui", bounded, dtype)
            too_large = self.compare("ge", value, dtype.max_value + 1)
            result = function.select(too_large, constant(dtype, dtype.max_value), result)
        if not dtype.is_signed:
            return result
        return function.select(self.compare("ne", value, value), constant(dtype, 0), result)

    def _float_extreme(self, kind: type, a: Value, b: Value) -> Value:
        """Return `b` if it beats `a` or is NaN, and else `a`. The first select is x86's max or min instruction."""
        if a.constant and not math.isnan(a.constant):
            a, b = b, a
        if self.machine.is_arm and b.constant != 0:
            result = self.function.intrinsic("minimum" if kind is Min else "maximum", a, b)
            # Arm's instruction keeps a NaN, but takes -0.0 for less than 0.0.
            return result if self._flags or b.constant else self.function.select(self.compare("eq", a, b), a, result)
        result = self.function.select(self.compare("lt" if kind is Min else "gt", b, a), b, a)
        if self._flags or (b.constant is not None and not math.isnan(b.constant)):
            return result
        return self.function.select(self.compare("ne", b, b), b, result)

    def _divide(self, kind: type, a: Value, b: Value, unsigned: bool) -> Value:
        function, dtype = self.function, a.type
        wants_quotient = kind in (Div, FloorDiv)
        floors = kind in (FloorDiv, FloorMod) and not unsigned
        opcode = ("u" if unsigned else "s") + ("div" if wants_quotient else "rem")
        if b.constant is not None and b.constant > 0:
            divisor = int(b.constant)
            if divisor.bit_count() == 1 and (floors or unsigned):
                if not wants_quotient:
                    return self.with_constant("and", a, divisor - 1)
                return self.with_constant("ashr" if floors else "lshr", a, divisor.bit_length() - 1)
            if not floors:
                return function.binary(opcode, a, b)
            # For a negative a, floor(a / b) is ~(~a / b).
            sign = self.with_constant("ashr", a, dtype.bits - 1)
            quotient = function.binary("xor", function.binary("udiv", function.binary("xor", a, sign), b), sign)
            return quotient if wants_quotient else function.binary("sub", a, function.binary("mul", quotient, b))
        # 0 traps, and so does -1 under the least integer. Both give the quotient a * b and no remainder.
        traps = self.compare("eq", b, 0) if unsigned else self.is_below(self.with_constant("add", b, 1), 2)
        safe = function.select(traps, constant(dtype, 1), b)
        result = function.binary(opcode, a, safe)
        if floors:
            remainder = function.binary("srem", a, safe)
            signs_differ = self.compare("lt", function.binary("xor", remainder, safe), 0)
            adjust = function.binary("and", self.compare("ne", remainder, 0), signs_differ)
            step = constant(dtype, -1) if wants_quotient else safe
            result = function.select(adjust, function.binary("add", result, step), result)
        return function.select(traps, function.binary("mul", a, b), result) if wants_quotient else result
