"""Arithmetic, logic, casts and activations."""

import math
from functools import partial, reduce

from tvmlite._frontends.common.building import apply, cast, constant, full, is_float, numbers, rank, where
from tvmlite._frontends.onnx.reading import element_type
from tvmlite._frontends.onnx.view import Converter, Maybe, NodeView, Table, direct, from_attributes, in_float32
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr

_MATH = (
    *("Abs", "Ceil", "Exp", "Expm1", "Floor", "Log", "Log1p", "Sigmoid", "Sign", "Sqrt"),
    *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh"),
)
_ARITHMETIC = {
    **{name: name.lower() for name in _MATH},
    **{"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "Neg": "negative", "Round": "nearbyint"},
    "Where": "where",
}
_LOGIC = {
    "Equal": "equal", "Less": "less", "LessOrEqual": "less_equal", "Greater": "greater",
    "GreaterOrEqual": "greater_equal", "And": "logical_and", "Or": "logical_or", "Xor": "logical_xor",
    "Not": "logical_not", "BitwiseAnd": "bitwise_and", "BitwiseOr": "bitwise_or", "BitwiseXor": "bitwise_xor",
    "BitwiseNot": "bitwise_not", "IsNaN": "isnan",
}  # fmt: skip
_SHIFTS = {"LEFT": "left_shift", "RIGHT": "right_shift"}


def folded(operator: str, node: NodeView, *inputs: Expr) -> Expr:
    return reduce(partial(apply, operator), inputs)


def power(node: NodeView, base: Expr, exponent: Expr) -> Expr:
    known = numbers(exponent) if rank(exponent) <= rank(base) else None
    # Exporters write the square in a variance and the cube in GELU as powers.
    if known in ([1], [2], [3]):
        return reduce(partial(apply, "multiply"), [base] * int(known[0]))
    return _float_power(base, exponent) if is_float(base) else _integer_power(base, exponent)


def _power_in(element: str, base: Expr, exponent: Expr) -> Expr:
    return cast(apply("power", cast(base, element), cast(exponent, element)), dtype(base))


def _float_power(base: Expr, exponent: Expr) -> Expr:
    known = numbers(exponent)
    if dtype(exponent) == dtype(base) or (known and all(map(_is_short, known))):
        return _power_in(dtype(base), base, exponent)
    result = _power_in("float64", base, exponent)
    if is_float(exponent):
        return result
    # An odd exponent above 2 ** 53 is even as a float.
    is_odd = cast(apply("bitwise_and", exponent, 1), "bool")
    return where(apply("logical_and", is_odd, apply("less", base, 0)), -apply("abs", result), result)


def _integer_power(base: Expr, exponent: Expr) -> Expr:
    exact = _power_in("int64", base, exponent)
    if not is_float(exponent):
        return exact
    # float64 has too few digits for a large power, and serves only where the exponent is a fraction.
    is_whole = apply("equal", cast(cast(exponent, "int64"), dtype(exponent)), exponent)
    return where(is_whole, exact, _power_in("float64", base, exponent))


def _is_short(number: float) -> bool:
    """Return whether float32 surely holds `number`."""
    return abs(number) < 2**20 and number % 0.25 == 0


def modulo(node: NodeView, a: Expr, b: Expr) -> Expr:
    if node["fmod"] or not is_float(a):
        return apply("mod" if node["fmod"] else "floor_mod", a, b)
    # The exact remainder, moved to the divisor's side of zero; a zero takes the divisor's sign too.
    rest, is_negative = apply("mod", a, b), apply("less", b, 0)
    moved = where(apply("logical_xor", apply("less", rest, 0), is_negative), rest + b, rest)
    magnitude = apply("abs", rest)
    return where(apply("equal", rest, 0), where(is_negative, -magnitude, magnitude), moved)


def is_infinite(node: NodeView, x: Expr) -> Expr:
    ends = {"detect_positive": math.inf, "detect_negative": -math.inf}
    wanted = [apply("equal", x, end) for name, end in ends.items() if node[name]]
    return folded("logical_or", node, *wanted) if wanted else full(shape(x), False, "bool")


def clip(node: NodeView, x: Expr, least: Maybe = None, most: Maybe = None) -> Expr:
    for operator, bound in ("maximum", least), ("minimum", most):
        x = x if bound is None else apply(operator, x, cast(bound, dtype(x)))
    return x


def bit_cast(node: NodeView, x: Expr) -> Expr:
    target = element_type(node["to"])
    return cast(x, target) if "bool" in (dtype(x), target) else apply("reinterpret", x, dtype=target)


# These activations take their parameters and then the tensor, so that recurrent layers can use them too.
def affine(alpha: float, beta: float, x: Expr) -> Expr:
    return apply("add", apply("multiply", x, alpha), beta)


def elu(alpha: float, x: Expr) -> Expr:
    return where(apply("less", x, 0), apply("multiply", apply("expm1", x), alpha), x)


def hard_sigmoid(alpha: float, beta: float, x: Expr) -> Expr:
    return apply("clip", affine(alpha, beta, x), a_min=0, a_max=1)


def softsign(x: Expr) -> Expr:
    return x / apply("add", apply("abs", x), 1)


def thresholded_relu(alpha: float, x: Expr) -> Expr:
    return where(apply("greater", x, alpha), x, 0)


def celu(node: NodeView, x: Expr) -> Expr:
    alpha = node["alpha"]
    return where(apply("less", x, 0), apply("multiply", apply("expm1", apply("divide", x, alpha)), alpha), x)


def shrink(node: NodeView, x: Expr) -> Expr:
    real = x if is_float(x) else cast(x, "float64")
    lambd, bias = node["lambd"], node["bias"]

    def moved(amount: float) -> Expr:
        if is_float(x):
            return apply("add", x, amount)
        # float64 does not hold every integer, so it only decides the way to round.
        floored = x + cast(constant(math.floor(amount), "int64"), dtype(x))
        return floored if amount.is_integer() else floored + cast(apply("less", real, -amount), dtype(x))

    return where(apply("less", real, -lambd), moved(bias), where(apply("greater", real, lambd), moved(-bias), 0))


_ACTIVATIONS: dict[str, Converter] = {
    "Celu": celu,
    "Elu": lambda node, x: elu(node["alpha"], x),
    "Gelu": lambda node, x: apply("nn.gelu", x, approximate=node.choice("approximate", {"none": False, "tanh": True})),
    "HardSigmoid": lambda node, x: hard_sigmoid(node["alpha"], node["beta"], x),
    "HardSwish": lambda node, x: x * hard_sigmoid(1 / 6, 0.5, x),
    "LeakyRelu": direct("nn.leaky_relu", "alpha"),
    "Mish": lambda node, x: x * apply("tanh", apply("nn.softplus", x)),
    "Relu": direct("nn.relu"),
    "Selu": lambda node, x: apply("multiply", elu(node["alpha"], x), node["gamma"]),
    "Shrink": shrink,
    "Softplus": direct("nn.softplus"),
    "Softsign": lambda node, x: softsign(x),
    "Swish": lambda node, x: x * apply("sigmoid", x if node["alpha"] == 1 else apply("multiply", x, node["alpha"])),
    "ThresholdedRelu": lambda node, x: thresholded_relu(node["alpha"], x),
}

CONVERTERS: Table = {
    **{name: in_float32(direct(operator)) for name, operator in _ARITHMETIC.items()},
    **{name: in_float32(convert) for name, convert in _ACTIVATIONS.items()},
    **{name: direct(operator) for name, operator in _LOGIC.items()},
    "BitCast": bit_cast,
    "BitShift": lambda node, x, count: apply(node.choice("direction", _SHIFTS), x, count),
    "Cast": lambda node, x: cast(x, element_type(node["to"])),
    "CastLike": lambda node, x, like: cast(x, dtype(like)),
    "Clip": {1: in_float32(from_attributes(clip, "min", "max")), 11: in_float32(clip)},
    "Erf": in_float32(lambda node, x: cast(apply("erf", x if is_float(x) else cast(x, "float64")), dtype(x))),
    "IsInf": is_infinite,
    "Max": partial(folded, "maximum"),
    "Mean": in_float32(lambda node, *inputs: apply("divide", folded("add", node, *inputs), len(inputs))),
    "Min": partial(folded, "minimum"),
    "Mod": modulo,
    "Pow": in_float32(power),
    "PRelu": lambda node, x, slope: where(apply("less", x, 0), x * slope, x),
    "Reciprocal": in_float32(lambda node, x: apply("divide", 1, x)),
    "Sum": in_float32(partial(folded, "add")),
}
