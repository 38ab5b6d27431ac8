"""Arithmetic, logic and casts."""

from functools import partial, reduce

from tvmlite._frontends.common.building import apply, cast, full, is_float, numbers, rank, where
from tvmlite._frontends.onnx.reading import Unsupported, element_type
from tvmlite._frontends.onnx.view import Converter, NodeView, Table, attributes_as_inputs, direct, in_float32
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


def folded(operator: str) -> Converter:
    return lambda node, *inputs: reduce(partial(apply, operator), inputs)


def mean(node: NodeView, *inputs: Expr) -> Expr:
    return apply("divide", folded("add")(node, *inputs), len(inputs))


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


def erf(node: NodeView, x: Expr) -> Expr:
    return apply("erf", x) if is_float(x) else cast(apply("erf", cast(x, "float64")), dtype(x))


def modulo(node: NodeView, a: Expr, b: Expr) -> Expr:
    if node["fmod"] or not is_float(a):
        return apply("mod" if node["fmod"] else "floor_mod", a, b)
    # The exact remainder, moved to the divisor's side of zero; a zero takes the divisor's sign too.
    rest, is_negative = apply("mod", a, b), apply("less", b, 0)
    moved = where(apply("logical_xor", apply("less", rest, 0), is_negative), rest + b, rest)
    magnitude = apply("abs", rest)
    return where(apply("equal", rest, 0), where(is_negative, -magnitude, magnitude), moved)


def bit_shift(node: NodeView, x: Expr, count: Expr) -> Expr:
    return apply(node.choice("direction", {"LEFT": "left_shift", "RIGHT": "right_shift"}), x, count)


def is_infinite(node: NodeView, x: Expr) -> Expr:
    wanted = [
        apply("equal", x, float(end))
        for end, side in (("inf", "positive"), ("-inf", "negative"))
        if node[f"detect_{side}"]
    ]
    return reduce(partial(apply, "logical_or"), wanted) if wanted else full(shape(x), False, "bool")


def clip(node: NodeView, x: Expr, least: Expr | None = None, most: Expr | None = None) -> Expr:
    for operator, bound in ("maximum", least), ("minimum", most):
        x = x if bound is None else apply(operator, x, cast(bound, dtype(x)))
    return x


def bit_cast(node: NodeView, x: Expr) -> Expr:
    target = element_type(node["to"])
    if dtype(x) == "bool" or target == "bool":
        return cast(x, target)
    return apply("reinterpret", x, dtype=target)


def dropout(mask_is_bool: bool) -> Converter:
    def convert(node: NodeView, x: Expr, ratio: Expr | None = None, training: Expr | None = None) -> tuple[Expr, Expr]:
        if training is not None and numbers(training) != [False] and (ratio is None or numbers(ratio) != [0]):
            raise Unsupported("in training mode")
        return x, full(shape(x), 1, "bool" if mask_is_bool else dtype(x))

    return convert


CONVERTERS: Table = {
    **{name: in_float32(direct(operator)) for name, operator in _ARITHMETIC.items()},
    **{name: direct(operator) for name, operator in _LOGIC.items()},
    "BitCast": bit_cast,
    "BitShift": bit_shift,
    "Cast": lambda node, x: cast(x, element_type(node["to"])),
    "CastLike": lambda node, x, like: cast(x, dtype(like)),
    "Clip": {1: attributes_as_inputs(clip, "min", "max"), 11: clip},
    "Dropout": {1: dropout(mask_is_bool=False), 10: dropout(mask_is_bool=True)},
    "Erf": in_float32(erf),
    "IsInf": is_infinite,
    "Max": folded("maximum"),
    "Mean": in_float32(mean),
    "Min": folded("minimum"),
    "Mod": modulo,
    "Pow": in_float32(power),
    "Reciprocal": in_float32(lambda node, x: apply("divide", 1, x)),
    "Sum": in_float32(folded("add")),
}
LIMITS = {"Dropout": "Not in training mode."}
