"""Operators, conversions and math on C scalars. C's own operator is used wherever bounds show it to be defined."""

import operator
from collections.abc import Callable

from tvmlite._codegen.c.helpers import Helpers
from tvmlite._codegen.c.syntax import Binding, Code, call, converted, infix, is_short_float, literal
from tvmlite._codegen.queries import DIVISIONS
from tvmlite._core.ir.dtype import BOOL, FLOAT32, INT32, INT64, DType, get_dtype
from tvmlite._core.ir.expr import EQ, GE, GT, LE, LT, NE, Add, And, Div, FloorDiv, FloorMod, Max, Min, Mod, Mul, Or, Sub

Bounds = tuple[int, int]

SYMBOLS: dict[type, str] = {
    **{Add: "+", Sub: "-", Mul: "*", Div: "/", FloorDiv: "/", Mod: "%", FloorMod: "%", And: "&&", Or: "||"},
    **{EQ: "==", NE: "!=", LT: "<", LE: "<=", GT: ">", GE: ">="},
}
_RING: dict[type, Callable[[int, int], int]] = {Add: operator.add, Sub: operator.sub, Mul: operator.mul}
_ORDERS: dict[type, Callable[[int, int], bool]] = {LT: operator.lt, LE: operator.le, GT: operator.gt, GE: operator.ge}
_BITWISE = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}


class Arithmetic:
    """Spells the operators of the IR."""

    def __init__(self, helpers: Helpers) -> None:
        self._helpers = helpers

    def helper(self, operation: str, dtype: DType, *arguments: Code, result: DType | None = None) -> Code:
        return call(self._helpers.name(operation, dtype), list(arguments), result or dtype)

    def apply(
        self, kind: type, a: Code, b: Code, bounds: tuple[Bounds, Bounds] | None = None, exact: bool = False
    ) -> Code:
        """Combine `a` and `b`, which lie within `bounds`. With `exact` they are indices, and widen rather than wrap."""
        dtype = widest(a, b)
        if kind in (And, Or):
            return infix(a, SYMBOLS[kind], b, BOOL)
        if dtype.is_float:
            return self._on_floats(kind, a, b)
        left, right = bounds or (_limits(a.type), _limits(b.type))
        if kind in (EQ, NE, *_ORDERS):
            # Compilers warn of a comparison that types alone decide.
            known = _decide(kind, (0, 0), (0, 0)) if a == b else _decide(kind, left, right)
            return infix(a, SYMBOLS[kind], b, BOOL) if known is None else literal(known, BOOL)
        if kind in _RING:
            results = [_RING[kind](x, y) for x in left for y in right]
            fits = dtype.min_value < min(results) and max(results) < dtype.max_value
            if exact and not fits:
                return infix(a if dtype is INT64 else self.cast(a, INT64), SYMBOLS[kind], b, INT64)
            if fits or (not dtype.is_signed and dtype.bits >= 32):
                return infix(a, SYMBOLS[kind], b, dtype)
        elif kind in DIVISIONS and right[0] > 0 and (left[0] >= 0 or kind in (Div, Mod)):
            return infix(a, SYMBOLS[kind], b, dtype)
        elif kind in DIVISIONS and exact and left[0] <= dtype.min_value:
            dtype = INT64
        return self.helper(kind.__name__.lower(), dtype, a, b)

    def cast(self, code: Code, dtype: DType) -> Code:
        source = code.type
        if source is dtype:
            return code
        if dtype.is_bool:
            return infix(code, "!=", literal(0, source), BOOL)
        if is_short_float(dtype):
            return self.helper("round", dtype, code if source.is_float else converted(code, get_dtype("float64")))
        if source.is_float and not dtype.is_float:
            return self.helper("from_double" if source.bits == 64 else "from_float", dtype, code)
        if code.constant is not None and dtype.is_integer and dtype.min_value <= code.constant <= dtype.max_value:
            return literal(code.constant, dtype)
        return converted(code, dtype)

    def to_bits(self, code: Code) -> Code:
        """Return the bits of a value, as an unsigned integer."""
        word = get_dtype(f"uint{max(code.type.bits, 8)}")
        if code.type.is_handle:
            return converted(Code(f"(uintptr_t){code.within(Binding.PREFIX)}", word, Binding.PREFIX), word)
        return self.helper("to_bits", code.type, code, result=word) if code.type.is_float else self.cast(code, word)

    def from_bits(self, code: Code, dtype: DType) -> Code:
        if dtype.is_handle:
            return Code(f"(void *)(uintptr_t){code.within(Binding.PREFIX)}", dtype, Binding.PREFIX)
        return self.helper("from_bits", dtype, code) if dtype.is_float else self.cast(code, dtype)

    def function(self, name: str, *operands: Code) -> Code:
        """Apply one of `calls.LANEWISE`."""
        x, dtype = operands[0], widest(*operands)
        if dtype.is_float:
            if is_short_float(dtype) and name == "nextafter":
                return self.helper(name, dtype, *operands)
            return self._rounded(self._math(name, FLOAT32 if dtype.bits == 16 else dtype, list(operands)), dtype)
        if name in _BITWISE:
            return infix(x, _BITWISE[name], operands[1], dtype)
        if name == "bitwise_not":
            return infix(x, "^", literal(-1 if dtype.is_signed else dtype.max_value, dtype), dtype)
        count = operands[-1].constant
        if name == "shift_right" and count is not None and 0 <= count < x.type.bits:
            return infix(x, ">>", literal(count, INT32), x.type)
        return self.helper(name, dtype, *operands)

    def _math(self, name: str, dtype: DType, operands: list[Code]) -> Code:
        x = operands[0]
        suffix = "f" if dtype.bits == 32 else ""
        if name == "fma":
            return infix(infix(x, "*", operands[1], dtype), "+", operands[2], dtype)
        if name == "rsqrt":
            return infix(literal(1, dtype), "/", call(f"sqrt{suffix}", operands, dtype), dtype)
        if name == "exp10":
            return call(f"pow{suffix}", [literal(10, dtype), x], dtype)
        return self.helper(name, dtype, x) if name == "sigmoid" else call(name + suffix, operands, dtype)

    def _on_floats(self, kind: type, a: Code, b: Code) -> Code:
        dtype = a.type
        if kind in (Min, Max):
            return self.helper(kind.__name__.lower(), FLOAT32 if dtype.bits == 16 else dtype, a, b, result=dtype)
        if kind is Mod:
            return self.function("fmod", a, b)
        if kind is Mul and b.constant == -1:
            return Code(f"-{a.within(Binding.POSTFIX)}", dtype, Binding.PREFIX)
        if kind in (Add, Sub, Mul, Div):
            return self._rounded(infix(a, SYMBOLS[kind], b, dtype), dtype)
        return infix(a, SYMBOLS[kind], b, BOOL)

    def _rounded(self, code: Code, dtype: DType) -> Code:
        return self.helper("round", dtype, code) if is_short_float(dtype) else code


def widest(first: Code, *others: Code) -> DType:
    """Return the type of the first of the operands that have the most bits."""
    dtype = first.type
    for other in others:
        if other.type.bits > dtype.bits:
            dtype = other.type
    return dtype


def _limits(dtype: DType) -> Bounds:
    return dtype.min_value, dtype.max_value


def _decide(kind: type, left: Bounds, right: Bounds) -> bool | None:
    """Return the result of a comparison, if it is the same for all values within the bounds."""
    if kind in _ORDERS:
        results = {_ORDERS[kind](x, y) for x in left for y in right}
        return results.pop() if len(results) == 1 else None
    if left[1] < right[0] or right[1] < left[0]:
        return kind is NE
    return kind is EQ if left[0] == left[1] == right[0] == right[1] else None
