"""Arithmetic, comparisons, logic, casts and activations."""

import math
from collections.abc import Callable
from functools import partial

from tvmlite._core.ir import intrinsics, operators
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._frontends.common.axes import has_one_element
from tvmlite._frontends.common.building import Rule, apply, apply_rule, cast, is_float, numbers, where
from tvmlite._frontends.torch.promotion import Operand, as_tensor, common_dtype, computing_dtype, widened
from tvmlite._frontends.torch.view import Converter, NodeView, Table, Unsupported
from tvmlite._graph.ir.build import dtype
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.requirements import check
from tvmlite._ops.tensor import special_functions


def promoted(rule: Rule) -> Converter:
    """Return the converter that applies `rule` to operands that all take the dtype of the result."""
    return lambda node, *operands: apply_rule(rule, *(widened(x, node.dtype) for x in operands))


def formula(function: Callable[..., Expr]) -> Converter:
    """Return the converter of a function of one tensor and some parameters, which are not rounded to 16 bits."""

    def convert(node: NodeView, x: Expr, *parameters: Operand) -> Expr:
        return function(widened(x, node.dtype), *(as_tensor(p, computing_dtype(node.dtype)) for p in parameters))

    return convert


def compare(operator: str, node: NodeView, a: Operand, b: Operand) -> Expr:
    element = common_dtype(a, b)
    return apply(operator, widened(a, element), widened(b, element))


def on_bits(rule: Rule, node: NodeView, *operands: Operand) -> Expr:
    return apply_rule(rule, *(as_tensor(x, node.dtype) for x in operands))


def _times(x: Expr, factor: Expr) -> Expr:
    return x if numbers(factor) == [1] else x * factor


def add(operator: str, node: NodeView, a: Operand, b: Operand, alpha: Operand = 1) -> Expr:
    return apply(operator, widened(a, node.dtype), _times(widened(b, node.dtype), widened(alpha, node.dtype)))


def _is_scalar(value: Operand) -> bool:
    return not isinstance(value, Expr) or has_one_element(value)


def _factor(value: Operand, element: str) -> Expr:
    """Return a second operand of a product or a quotient. Torch does not round a scalar one to 16 bits."""
    stays_wide = _is_scalar(value) and "float" in element
    return as_tensor(value, computing_dtype(element)) if stays_wide else widened(value, element)


def multiply(node: NodeView, a: Operand, b: Operand) -> Expr:
    return widened(a, node.dtype) * _factor(b, node.dtype)


def _nonzero(divisor: PrimExpr) -> PrimExpr:
    return check(divisor, divisor != operators.const(0, divisor.dtype), "ZeroDivisionError: an integer is divided by 0")


def _divided(operator: str, a: Expr, b: Expr) -> Expr:
    is_safe = is_float(b) or 0 not in (numbers(b) or [0])
    return apply(operator, a, b if is_safe else apply_rule(_nonzero, b))


def divide(node: NodeView, a: Operand, b: Operand, rounding: str | None = None) -> Expr:
    operator = "floor_divide" if rounding == "floor" else "divide"
    quotient = _divided(operator, widened(a, node.dtype), _factor(b, node.dtype))
    if rounding != "trunc":
        return quotient
    return apply("trunc", quotient if _is_scalar(b) else widened(quotient, node.dtype))


def remainder(operator: str, node: NodeView, a: Operand, b: Operand) -> Expr:
    return _divided(operator, widened(a, node.dtype), widened(b, node.dtype))


def reciprocal(x: Expr) -> Expr:
    return apply("divide", 1, x)


# Torch takes these short cuts too, which differ from pow at -inf.
_POWERS: dict[float, Callable[[Expr], Expr]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: partial(apply, "sqrt"),
    -0.5: partial(apply, "rsqrt"),
    -1: reciprocal,
    -2: lambda x: reciprocal(x * x),
}


def power(node: NodeView, base: Operand, exponent: Operand) -> Expr:
    x = widened(base, node.dtype)
    if isinstance(exponent, int | float):
        if exponent < 0 and not is_float(x):
            raise Unsupported("of integers to a negative power")
        if exponent in _POWERS:
            return _POWERS[exponent](x)
    return apply("power", x, widened(exponent, node.dtype))


def clamp(node: NodeView, x: Expr, least: Operand | None = None, most: Operand | None = None) -> Expr:
    x = widened(x, node.dtype)
    for operator, bound in ("maximum", least), ("minimum", most):
        x = x if bound is None else apply(operator, x, widened(bound, node.dtype))
    return x


def choose(node: NodeView, condition: Expr, a: Operand, b: Operand) -> Expr:
    return where(condition, as_tensor(a, node.dtype), as_tensor(b, node.dtype))


def unless_nan(operator: str, node: NodeView, *operands: Expr) -> Expr:
    a, b = (widened(x, node.dtype) for x in operands)
    return where(apply("isnan", a), b, where(apply("isnan", b), a, apply(operator, a, b)))


def round_to(node: NodeView, x: Expr, decimals: int = 0) -> Expr:
    x = widened(x, node.dtype)
    if not decimals:
        return apply("nearbyint", x)
    if not is_float(x):
        raise Unsupported("of integers to some decimals")
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    scale = 10.0 ** abs(decimals)
    return apply(back, apply("nearbyint", apply(there, x, scale)), scale)


def sign(x: Expr) -> Expr:
    return where(apply("isnan", x), 0, apply("sign", x))


def has_sign_bit(node: NodeView, x: Expr) -> Expr:
    wide = widened(x, dtype(x))
    return apply("less", apply_rule(partial(intrinsics.copysign, 1), wide) if is_float(x) else wide, 0)


def _digamma(x: PrimExpr) -> PrimExpr:
    return intrinsics.select(x == 0, -1 / x, special_functions.digamma(x))


def gelu(node: NodeView, x: Expr, approximate: str) -> Expr:
    return apply("nn.gelu", widened(x, node.dtype), approximate=approximate == "tanh")


def leaky_relu(x: Expr, slope: Expr) -> Expr:
    return where(apply("greater", x, 0), x, x * slope)


def elu(x: Expr, alpha: Expr, scale: Expr, input_scale: Expr) -> Expr:
    below = _times(apply("expm1", _times(x, input_scale)), alpha)
    return _times(where(apply("greater", x, 0), x, below), scale)


def softplus(x: Expr, beta: Expr, threshold: Expr) -> Expr:
    scaled = _times(x, beta)
    return where(scaled > threshold, x, apply("nn.softplus", scaled) / beta)


def shrink_backward(gradient: Expr, x: Expr, limit: Expr) -> Expr:
    return where(apply("abs", x) <= limit, 0, gradient)


def _ramp(x: Expr) -> Expr:
    return apply("clip", apply("add", x, 3), a_min=0, a_max=6)


_SAME_NAME = (
    *("abs", "ceil", "floor", "trunc", "sqrt", "rsqrt", "erf", "sigmoid", "maximum", "minimum", "atan2"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_RULES: dict[str, Rule] = {
    **{name: name for name in _SAME_NAME},
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), "left_shift"),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__"), "right_shift"),
    "copysign": intrinsics.copysign,
    "digamma": _digamma,
    "erfc": special_functions.erfc,
    "erfinv": special_functions.erf_inv,
    "hypot": intrinsics.hypot,
    "lgamma": special_functions.log_gamma,
    "neg": "negative",
    "relu": "nn.relu",
    "silu": "nn.silu",
}
_FORMULAS: dict[str, Callable[..., Expr]] = {
    **dict.fromkeys(("hardshrink_backward", "softshrink_backward"), shrink_backward),
    "angle": lambda x: where(apply("isnan", x), x, apply("multiply", cast(apply("less", x, 0), dtype(x)), math.pi)),
    "elu": elu,
    "hardsigmoid": lambda x: apply("divide", _ramp(x), 6),
    "hardswish": lambda x: apply("divide", x * _ramp(x), 6),
    "leaky_relu": leaky_relu,
    "reciprocal": reciprocal,
    "sign": sign,
    "softplus": softplus,
}
_TESTS = {"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
_LOGIC = (
    *("logical_and", "logical_or", "logical_xor", "logical_not"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"),
)

CONVERTERS: Table = {
    **{name: promoted(rule) for name, rule in _RULES.items()},
    **{name: formula(function) for name, function in _FORMULAS.items()},
    **{name: partial(compare, operator) for name, operator in _TESTS.items()},
    **{name: partial(on_bits, name) for name in _LOGIC},
    **dict.fromkeys(("_to_copy", "prims.convert_element_type"), lambda node, x, element: as_tensor(x, node.dtype)),
    **dict.fromkeys(("clamp", "clamp_min", "hardtanh"), clamp),
    "add": partial(add, "add"),
    "clamp_max": lambda node, x, most: clamp(node, x, None, most),
    "div": divide,
    "floor_divide": partial(divide, rounding="floor"),
    "fmax": partial(unless_nan, "maximum"),
    "fmin": partial(unless_nan, "minimum"),
    "fmod": partial(remainder, "mod"),
    "gelu": gelu,
    "isinf": lambda node, x: apply("isinf", x),
    "isnan": lambda node, x: apply("isnan", x),
    "masked_fill": lambda node, x, mask, value: choose(node, mask, value, x),
    "mul": multiply,
    "nextafter": partial(on_bits, intrinsics.nextafter),
    "pow": power,
    "remainder": partial(remainder, "floor_mod"),
    "round": round_to,
    "rsub": lambda node, a, b, alpha: add("subtract", node, b, a, alpha),
    "signbit": has_sign_bit,
    "sub": partial(add, "subtract"),
    "where.self": choose,
}
