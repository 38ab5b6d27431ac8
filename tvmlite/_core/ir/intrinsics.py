"""Functions on expressions: conditions, math, limits of types, and calls to other code."""

import builtins
import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir import operators
from tvmlite._core.ir.calls import LANEWISE, MATH, get_op
from tvmlite._core.ir.dtype import BOOL, FLOAT32, HANDLE, get_dtype
from tvmlite._core.ir.expr import Call, FloatImm, IntImm, Let, PrimExpr, Select, Var
from tvmlite._core.ir.node import has_effects
from tvmlite._core.ir.operators import as_condition, as_data, as_expr, as_index, cast, const, implicit_cast, promote
from tvmlite._core.ir.protocols import DTypeLike, ExprLike

_Function = TypeVar("_Function", bound=Callable[..., object])
# How many values a kernel can report with a failed check.
MAX_MESSAGE_VALUES = 16

_GREATEST_FLOAT = {
    "float16": 65504.0,
    "bfloat16": 255 * 2.0**120,
    "float32": (2 - 2.0**-23) * 2.0**127,
    "float64": (2 - 2.0**-52) * 2.0**1023,
}


def all_of(*args: ExprLike, span: None = None) -> PrimExpr:
    """Return the condition that every argument holds."""
    if not args:
        raise TVMValueError("all needs at least one condition")
    return reduce(operators.logical_and, args[1:], as_condition(args[0]))


def any_of(*args: ExprLike, span: None = None) -> PrimExpr:
    """Return the condition that some argument holds."""
    if not args:
        raise TVMValueError("any needs at least one condition")
    return reduce(operators.logical_or, args[1:], as_condition(args[0]))


def if_then_else(cond: ExprLike, t: ExprLike, f: ExprLike, span: None = None) -> PrimExpr:
    """Return `t` if `cond` holds and `f` otherwise. Only that one is evaluated, so `cond` can guard a read."""
    condition, (a, b) = as_condition(cond), promote(t, f)
    if isinstance(condition, IntImm):
        return a if condition.value else b
    if condition.type.lanes > 1:
        dtype = a.type.with_lanes(condition.type.lanes)
        return Select(condition, cast(a, dtype), cast(b, dtype))
    return Call(a.type if a.type.bits >= b.type.bits else b.type, "tir.if_then_else", [condition, a, b])


def select(condition: ExprLike, t: ExprLike, f: ExprLike) -> PrimExpr:
    """Return a Select, with promotion, and with a constant condition folded."""
    test, (a, b) = as_condition(condition), promote(t, f)
    if isinstance(test, IntImm):
        return a if test.value else b
    return Select(test, a, b)


def likely(cond: ExprLike, span: None = None) -> PrimExpr:
    """Return `cond`, marked as true in most iterations, so that those run without the test."""
    condition = as_condition(cond)
    return condition if isinstance(condition, IntImm) else Call(condition.type, "tir.likely", [condition])


def message(template: str, *values: ExprLike) -> PrimExpr:
    """Return the message of a check. `template` has {0}, {1} and so on for the integer `values`.

    The values beyond those that a kernel can report show as "?".
    """
    if len(values) > MAX_MESSAGE_VALUES:
        template = re.sub(r"\{\{|\{(\d+)\}", _reported_field, template)
    return Call(HANDLE, "tir.format", [template, *map(as_index, values[:MAX_MESSAGE_VALUES])])


def _reported_field(field: re.Match[str]) -> str:
    return "?" if field[1] and int(field[1]) >= MAX_MESSAGE_VALUES else field[0]


def quoted(name: str) -> str:
    """Return a user's name as it must stand in the template of a `message`."""
    return repr(name).replace("{", "{{").replace("}", "}}")


def checked(condition: ExprLike, text: PrimExpr, value: ExprLike) -> PrimExpr:
    """Return `value`, after stopping the kernel with the message `text` unless `condition` holds."""
    test, result = as_condition(condition), as_expr(value)
    if isinstance(test, IntImm) and test.value:
        return result
    return Call(result.type, "tir.checked", [test, text, result])


def is_call(node: object, name: str) -> bool:
    """Return whether `node` calls the intrinsic `name`."""
    return type(node) is Call and node._payload.name == name


def _float_call(name: str, *operands: ExprLike) -> PrimExpr:
    values = promote(*operands) if len(operands) == 2 else [as_expr(operands[0])]
    if not values[0].type.is_float:
        if not all(isinstance(operand, int) for operand in operands):
            raise TVMTypeError(f'{name} needs a float, got {values[0].dtype}; convert it with astype("float32")')
        values = [cast(value, FLOAT32) for value in values]
    return Call(values[0].type, f"tir.{name}", values)


def named(function: _Function, name: str, doc: str) -> _Function:
    """Return a function that another has made, with the name and the docstring that `help` shows."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(name: str) -> Callable[..., PrimExpr]:
    def function(x: ExprLike, span: None = None) -> PrimExpr:
        return _float_call(name, x)

    return named(function, name, f"Return {name}(x) of a float expression.")


def _binary(name: str) -> Callable[..., PrimExpr]:
    def function(x: ExprLike, y: ExprLike, span: None = None) -> PrimExpr:
        return _float_call(name, x, y)

    return named(function, name, f"Return {name}(x, y) of two float expressions, as C defines it.")


def _rounding(name: str, fold: Callable[[float], int], doc: str) -> Callable[..., PrimExpr]:
    def function(x: ExprLike, span: None = None) -> PrimExpr:
        value = as_expr(x)
        if not value.type.is_float:
            return value
        if isinstance(value, FloatImm) and math.isfinite(value.value):
            return const(math.copysign(fold(value.value), value.value), value.type)
        return _float_call(name, value)

    return named(function, name, doc)


def _round_away(x: float) -> int:
    whole = math.trunc(x)
    return whole if math.fabs(x - whole) < 0.5 else whole + int(math.copysign(1, x))


exp, exp2, exp10, expm1 = map(_unary, ("exp", "exp2", "exp10", "expm1"))
log, log2, log10, log1p = map(_unary, ("log", "log2", "log10", "log1p"))
sqrt, rsqrt, erf, sigmoid = map(_unary, ("sqrt", "rsqrt", "erf", "sigmoid"))
sin, cos, tan, asin, acos, atan = map(_unary, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_unary, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
fmod, atan2, hypot, copysign, nextafter = map(_binary, ("fmod", "atan2", "hypot", "copysign", "nextafter"))
floor = _rounding("floor", math.floor, "Return x rounded down.")
ceil = _rounding("ceil", math.ceil, "Return x rounded up.")
trunc = _rounding("trunc", math.trunc, "Return x rounded towards zero.")
round = _rounding("round", _round_away, "Return the nearest whole number to x; halves go away from zero.")
nearbyint = _rounding("nearbyint", builtins.round, "Return the nearest whole number to x; halves go to the even one.")


def power(x: ExprLike, y: ExprLike, span: None = None) -> PrimExpr:
    """Return x to the power y, as a float."""
    return _float_call("pow", x, y)


def _evaluated_once(formula: Callable[..., PrimExpr], *operands: PrimExpr) -> PrimExpr:
    """Return `formula(*operands)`, with each effect of an operand happening once, however often that names it."""
    names = [Var("operand", operand.type) if has_effects(operand) else operand for operand in operands]
    result = formula(*names)
    for name, operand in zip(reversed(names), reversed(operands)):
        if isinstance(name, Var) and name is not operand:
            result = Let(name, operand, result)
    return result


def abs(x: ExprLike, span: None = None) -> PrimExpr:
    """Return the magnitude of x. That of the least signed integer wraps to itself."""
    value = as_expr(x)
    if isinstance(value, FloatImm):
        return const(math.fabs(value.value), value.type)
    if value.type.is_float:
        return _float_call("fabs", value)
    return _evaluated_once(lambda v: select(v >= 0, v, -v), value) if value.type.is_signed else value


def isnan(x: ExprLike, span: None = None) -> PrimExpr:
    """Return whether x is NaN."""
    value = as_expr(x)
    never = const(False, BOOL.with_lanes(value.type.lanes))
    return _evaluated_once(lambda v: v != v if v.type.is_float else never, value)


def isinf(x: ExprLike, span: None = None) -> PrimExpr:
    """Return whether x is infinite."""
    value = as_expr(x)
    return abs(value).equal(infinity(value.dtype)) if value.type.is_float else isnan(value)


def isfinite(x: ExprLike, span: None = None) -> PrimExpr:
    """Return whether x is neither infinite nor NaN."""
    value = as_expr(x)
    return abs(value) < infinity(value.dtype) if value.type.is_float else ~isnan(value)


def _count_bits(name: str, x: ExprLike, fold: Callable[[int, int], int]) -> PrimExpr:
    value = as_data(x)
    if not value.type.is_integer:
        raise TVMTypeError(f"{name} needs an integer, got {value.dtype}")
    if isinstance(value, IntImm):
        return const(fold(value.value % 2**value.type.bits, value.type.bits), value.type)
    return Call(value.type, f"tir.{name}", [value])


def popcount(x: ExprLike, span: None = None) -> PrimExpr:
    """Return the number of one bits of x, in x's type."""
    return _count_bits("popcount", x, lambda value, bits: value.bit_count())


def clz(x: ExprLike, span: None = None) -> PrimExpr:
    """Return the number of leading zero bits of x, as int32."""
    count = _count_bits("clz", x, lambda value, bits: bits - value.bit_length())
    return cast(count, get_dtype("int32").with_lanes(count.type.lanes))


def ceildiv(lhs: ExprLike, rhs: ExprLike, span: None = None) -> PrimExpr:
    """Divide by a positive integer, rounding up."""
    return _evaluated_once(_ceiling_quotient, *promote(lhs, rhs))


def _ceiling_quotient(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    # The shorter form could wrap on data.
    return (a + (b - 1)) // b if a.type.is_index else a // b + cast(a % b != 0, a.type)


def reinterpret(dtype: DTypeLike, value: ExprLike, span: None = None) -> PrimExpr:
    """Return the bits of `value` as a value of `dtype`, which must be as wide."""
    wanted, source = get_dtype(dtype), as_data(value)
    if wanted is source.type:
        return source
    if wanted.bits * wanted.lanes != source.type.bits * source.type.lanes:
        raise TVMTypeError(f"reinterpret needs types of one width, got {source.dtype} and {wanted.name}")
    return Call(wanted, "tir.reinterpret", [source])


def min_value(dtype: DTypeLike, span: None = None) -> PrimExpr:
    """Return the least finite value of `dtype`."""
    kind = get_dtype(dtype)
    return const(-_GREATEST_FLOAT[kind.element.name] if kind.is_float else kind.min_value, kind)


def max_value(dtype: DTypeLike, span: None = None) -> PrimExpr:
    """Return the greatest finite value of `dtype`."""
    kind = get_dtype(dtype)
    return const(_GREATEST_FLOAT[kind.element.name] if kind.is_float else kind.max_value, kind)


def infinity(dtype: DTypeLike, span: None = None) -> PrimExpr:
    """Return positive infinity in the float type `dtype`."""
    if not get_dtype(dtype).is_float:
        raise TVMTypeError(f"only a float type has an infinity, got {dtype}")
    return const(math.inf, dtype)


def call_intrin(dtype: DTypeLike, func_name: str, *args: Any, span: None = None) -> PrimExpr:
    """Call an intrinsic by a name such as "tir.exp"."""
    name = get_op(func_name).name.removeprefix("tir.")
    if name == "if_then_else":
        return implicit_cast(if_then_else(*args), dtype)
    if name in LANEWISE and name != "reinterpret":
        if get_dtype(dtype).is_float != (name in MATH):
            raise TVMTypeError(f"{func_name} cannot give {dtype}")
        args = tuple(implicit_cast(argument, dtype) for argument in args)
    return Call(dtype, func_name, args)


def _foreign_call(op: str, dtype: DTypeLike, name: str, args: tuple[object, ...]) -> PrimExpr:
    if not isinstance(name, str):
        raise TVMTypeError(f"a function's name must be a string, got {type(name).__name__}")
    # "void" and "" are how scripts say that they ignore the result.
    return Call("int32" if dtype in ("", "void") else dtype, op, [name, *map(as_data, args)])


def call_extern(dtype: DTypeLike, func_name: str, *args: ExprLike | str, span: None = None) -> PrimExpr:
    """Call a C function that may have effects."""
    return _foreign_call("tir.call_extern", dtype, func_name, args)


def call_pure_extern(dtype: DTypeLike, func_name: str, *args: ExprLike | str, span: None = None) -> PrimExpr:
    """Call a C function that has no effects."""
    return _foreign_call("tir.call_pure_extern", dtype, func_name, args)


def call_llvm_intrin(dtype: DTypeLike, name: str, *args: ExprLike | str, span: None = None) -> PrimExpr:
    """Call an LLVM intrinsic that may have effects. The first argument counts the operands that pick its overload."""
    return _foreign_call("tir.call_llvm_intrin", dtype, name, args)


def call_llvm_pure_intrin(dtype: DTypeLike, name: str, *args: ExprLike | str, span: None = None) -> PrimExpr:
    """Call an LLVM intrinsic that has no effects. The first argument counts the operands that pick its overload."""
    return _foreign_call("tir.call_llvm_pure_intrin", dtype, name, args)
