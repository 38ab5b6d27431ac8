"""Operators that work element by element, with broadcasting."""

from collections.abc import Callable, Sequence
from operator import add as _add
from operator import and_, eq, ge, gt, invert, le, lshift, lt, ne, or_, rshift, sub, xor
from operator import mul as _mul
from typing import Any

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir import intrinsics, operators
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import FloatImm, PrimExpr
from tvmlite._core.ir.intrinsics import named, select
from tvmlite._core.ir.operators import as_data, as_expr, as_index, const, promote
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import fits
from tvmlite._ops.base.registry import Arguments, Operand, Scalar, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.scalars import filler
from tvmlite._ops.base.shapes import Index, stage
from tvmlite._ops.tensor.scalar_functions import signed_maximum, signed_minimum
from tvmlite._te.tensor import Tensor


def _register(name: str, function: Callable[..., Tensor], doc: str, **properties: Any) -> Callable[..., Tensor]:
    return operator(name, is_elementwise=True, **properties)(named(function, name, doc))


def _unary(
    name: str, scalar: Callable[[PrimExpr], PrimExpr] | None = None, result: str = "", is_view: bool = False
) -> Callable[..., Tensor]:
    element = scalar or getattr(intrinsics, name)

    def apply(x: Operand) -> Tensor:
        return map_elements(lambda value: element(as_expr(value)), x, name=f"T_{name}")

    return _register(name, apply, f"Return {result or f'{name}(x)'} for each element.", is_view=is_view)


def _binary(
    name: str, scalar: Callable[[PrimExpr, PrimExpr], PrimExpr], result: str, commutes: bool = False
) -> Callable[..., Tensor]:
    def apply(lhs: Operand, rhs: Operand) -> Tensor:
        return map_elements(lambda a, b: scalar(*promote(a, b)), lhs, rhs, name=f"T_{name}")

    doc = f"Return {result} for each pair of elements, with broadcasting."
    return _register(name, apply, doc, one_dtype=("lhs", "rhs"), commutes=commutes)


def truth(value: Scalar) -> PrimExpr:
    """Return whether a value of any dtype is other than zero."""
    expr = as_expr(value)
    return expr if expr.type.is_bool else expr != const(0, expr.dtype)


def _negative(x: PrimExpr) -> PrimExpr:
    if x.type.is_bool:
        raise TVMTypeError("a bool has no negative; use logical_not")
    return -x


def _sign(x: PrimExpr) -> PrimExpr:
    zero = const(0, x.dtype)
    return select(x > zero, const(1, x.dtype), select(x < zero, operators.cast(-1, x.dtype), x))


def _trunc_mod(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    return intrinsics.fmod(a, b) if a.type.is_float else operators.truncmod(a, b)


def _float_divmod(a: PrimExpr, b: PrimExpr) -> tuple[PrimExpr, PrimExpr]:
    """Return the floored quotient and the remainder. Both come from fmod, which is exact, and so they agree."""
    zero, remainder = const(0, a.dtype), intrinsics.fmod(a, b)
    wraps = (remainder != zero) & ((remainder < zero) != (b < zero))
    quotient = intrinsics.nearbyint((a - remainder) / b) - wraps.astype(a.dtype)
    return select(b == zero, a / b, quotient), intrinsics.copysign(select(wraps, remainder + b, remainder), b)


def _floor_divide(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    return _float_divmod(a, b)[0] if a.type.is_float else a // b


def _floor_mod(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    return _float_divmod(a, b)[1] if a.type.is_float else a % b


def _power(base: PrimExpr, exponent: PrimExpr) -> PrimExpr:
    if base.type.is_float:
        is_square = isinstance(exponent, FloatImm) and exponent.value == 2
        return base * base if is_square else intrinsics.power(base, exponent)
    base, exponent = as_data(base), as_data(exponent)
    dtype = base.type
    one = const(1, dtype)
    result, square = one, base
    for bit in range(dtype.bits - dtype.is_signed):
        result = select(truth(exponent & const(1 << bit, dtype)), result * square, result)
        square *= square
    if not dtype.is_signed:
        return result
    # A negative exponent gives a fraction, which is cut to 0, unless the base is 1 or -1.
    return select((exponent < 0) & (intrinsics.abs(base) != one), const(0, dtype), result)


identity = _unary("copy", lambda x: x, "x", is_view=True)
negative = _unary("negative", _negative, "-x")
sign = _unary("sign", _sign, "-1, 0, 1 or NaN")
logical_not = _unary("logical_not", lambda x: ~truth(x), "whether x is zero")
bitwise_not = _unary("bitwise_not", invert, "~x")
abs, sqrt, rsqrt, erf, sigmoid = map(_unary, ("abs", "sqrt", "rsqrt", "erf", "sigmoid"))
exp, exp2, expm1, log, log2, log10, log1p = map(_unary, ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"))
sin, cos, tan, asin, acos, atan = map(_unary, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_unary, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
floor, ceil, trunc, round, nearbyint = map(_unary, ("floor", "ceil", "trunc", "round", "nearbyint"))
isnan, isinf, isfinite, popcount = map(_unary, ("isnan", "isinf", "isfinite", "popcount"))

add = _binary("add", _add, "lhs + rhs", commutes=True)
subtract = _binary("subtract", sub, "lhs - rhs")
multiply = _binary("multiply", _mul, "lhs * rhs", commutes=True)
divide = _binary("divide", operators.truncdiv, "lhs / rhs, which rounds integers towards zero,")
floor_divide = _binary("floor_divide", _floor_divide, "lhs / rhs rounded down")
trunc_divide = _binary("trunc_divide", lambda a, b: intrinsics.trunc(operators.truncdiv(a, b)), "trunc(lhs / rhs)")
mod = _binary("mod", _trunc_mod, "the remainder that has the sign of lhs")
trunc_mod = _binary("trunc_mod", _trunc_mod, "the remainder that has the sign of lhs")
floor_mod = _binary("floor_mod", _floor_mod, "the remainder that has the sign of rhs")
power = _binary("power", _power, "lhs to the power rhs")
atan2 = _binary("atan2", intrinsics.atan2, "the angle of the point (rhs, lhs)")
maximum = _binary("maximum", operators.maximum, "the greater value, or NaN if either is,")
minimum = _binary("minimum", operators.minimum, "the lesser value, or NaN if either is,")
hlo_maximum = _binary("hlo.maximum", signed_maximum, "the greater float, where 0.0 is above -0.0,")
hlo_minimum = _binary("hlo.minimum", signed_minimum, "the lesser float, where -0.0 is below 0.0,")
left_shift = _binary("left_shift", lshift, "lhs << rhs")
right_shift = _binary("right_shift", rshift, "lhs >> rhs")
equal = _binary("equal", eq, "lhs == rhs")
not_equal = _binary("not_equal", ne, "lhs != rhs")
less = _binary("less", lt, "lhs < rhs")
less_equal = _binary("less_equal", le, "lhs <= rhs")
greater = _binary("greater", gt, "lhs > rhs")
greater_equal = _binary("greater_equal", ge, "lhs >= rhs")
bitwise_and = _binary("bitwise_and", and_, "lhs & rhs")
bitwise_or = _binary("bitwise_or", or_, "lhs | rhs")
bitwise_xor = _binary("bitwise_xor", xor, "lhs ^ rhs")
logical_and = _binary("logical_and", lambda a, b: truth(a) & truth(b), "whether both are true")
logical_or = _binary("logical_or", lambda a, b: truth(a) | truth(b), "whether either is true")
logical_xor = _binary("logical_xor", lambda a, b: truth(a) ^ truth(b), "whether exactly one is true")


def _keeps_dtype(arguments: Arguments) -> bool:
    return arguments["x"].dtype == get_dtype(arguments["dtype"]).name


@operator("cast", is_elementwise=True, is_view=_keeps_dtype)
def cast(x: Operand, dtype: str) -> Tensor:
    """Return x converted to `dtype`. Integers wrap; a float saturates on its way to an integer, and NaN gives 0."""
    return map_elements(lambda value: operators.cast(value, dtype), x, name="T_cast")


def converted(x: Tensor, dtype: str) -> Tensor:
    """Return x in `dtype`, with no new stage if it has it."""
    return x if x.dtype == get_dtype(dtype).name else cast(x, dtype)


@operator("cast_like")
def cast_like(data: Tensor, dtype_like: Tensor) -> Tensor:
    """Return `data` converted to the dtype of `dtype_like`."""
    return cast(data, dtype_like.dtype)


@operator("reinterpret", is_elementwise=True)
def reinterpret(x: Operand, dtype: str) -> Tensor:
    """Return the bits of each element as a value of `dtype`, which must be as wide."""
    return map_elements(lambda value: intrinsics.reinterpret(dtype, value), x, name="T_reinterpret")


@operator("clip", is_elementwise=True)
def clip(x: Tensor, a_min: Scalar | None, a_max: Scalar | None) -> Tensor:
    """Return x limited to the range from `a_min` to `a_max`. Either may be None."""
    low, high = _clip_limit(a_min, x.dtype, is_upper=False), _clip_limit(a_max, x.dtype, is_upper=True)

    def element(value: PrimExpr) -> PrimExpr:
        value = value if low is None else operators.maximum(value, low)
        return value if high is None else operators.minimum(value, high)

    return map_elements(element, x, name="T_clip")


def _clip_limit(bound: Scalar | None, dtype: str, is_upper: bool) -> PrimExpr | None:
    """Return a limit in `dtype`. It may lie beyond an integer type only on the side where it changes nothing."""
    if bound is None:
        return None
    kind = get_dtype(dtype)
    if not kind.is_integer:
        return operators.cast(bound, dtype)
    name, end = ("a_max", kind.max_value) if is_upper else ("a_min", kind.min_value)
    if isinstance(bound, int | float):
        return filler(min(bound, end) if is_upper else max(bound, end), dtype, name)
    number = as_expr(bound)
    is_idle = ~fits(number, dtype) & (number > 0 if is_upper else number < 0)
    limit = filler(select(is_idle, const(0, number.type), number), dtype, name)
    return select(is_idle, const(end, dtype), limit)


@operator("where", is_elementwise=True, one_dtype=("x", "y"))
def where(condition: Operand, x: Operand, y: Operand) -> Tensor:
    """Return x where `condition` is not zero and y elsewhere, with broadcasting."""
    return map_elements(lambda test, a, b: select(truth(test), a, b), condition, x, y, name="T_where")


@operator("elementwise.map")
def map_function(operands: Sequence[Tensor], function: Callable[..., PrimExpr]) -> Tensor:
    """Return `function` of the elements of `operands`, which broadcast."""
    return map_elements(function, *operands, name="T_map")


@operator("elementwise.bitcast")
def bitcast(data: Tensor, dtype: str) -> Tensor:
    """Return the bits of `data` as `dtype`. The narrower type has a last axis more, with the lowest part first."""
    if "bool" in (data.dtype, dtype):
        raise TVMTypeError("a bool has no bits to convert")
    old, new = get_dtype(data.dtype).bits, get_dtype(dtype).bits
    wide = f"uint{max(old, new)}"

    def bits_at(index: Index) -> PrimExpr:
        return operators.cast(intrinsics.reinterpret(f"uint{old}", data(*index)), wide)

    def split(index: Index) -> PrimExpr:
        return intrinsics.reinterpret(
            dtype, operators.cast(bits_at(index[:-1]) >> operators.cast(index[-1] * new, wide), f"uint{new}")
        )

    def joined(index: Index) -> PrimExpr:
        parts = [bits_at([*index, as_index(n)]) << const(n * old, wide) for n in range(new // old)]
        return intrinsics.reinterpret(dtype, sum(parts[1:], parts[0]))

    if old > new:
        return stage([*data.shape, old // new], split, "T_bitcast")
    require(data.ndim > 0 and data.shape[-1] == new // old, "the last axis must have the size {0}", new // old)
    return stage(data.shape[:-1], joined, "T_bitcast")
