"""Converters of the operations that work element by element."""

from collections.abc import Callable, Sequence
from functools import partial

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._frontends.common.axes import reshape
from tvmlite._frontends.common.building import Rule, apply_rule, cast, is_same, rank
from tvmlite._frontends.stablehlo.regions import Body
from tvmlite._frontends.stablehlo.types import of_one_shape, require_one_dtype
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Call, Expr, is_operator_call
from tvmlite._ops.tensor import scalar_functions as scalars
from tvmlite._ops.tensor import special_functions

_TESTS = {"EQ": "equal", "NE": "not_equal", "LT": "less", "LE": "less_equal", "GT": "greater", "GE": "greater_equal"}


def _unbroadcast(x: Expr) -> Expr:
    """Return what `x` broadcasts, if the library's own broadcasting gives the same."""
    if not isinstance(x, Call) or not is_operator_call(x, "broadcast_to"):
        return x
    pairs = zip(reversed(shape(x.args[0])), reversed(shape(x)))
    return x.args[0] if all(is_same(a, 1) or is_same(a, b) for a, b in pairs) else x


def aligned(operands: Sequence[Expr]) -> list[Expr]:
    """Return operands of one shape, without their broadcasts if one has none: passes then see a bias as a bias."""
    whole = of_one_shape(operands)
    bare = list(map(_unbroadcast, whole))
    return bare if any(a is b for a, b in zip(whole, bare)) else [whole[0], *bare[1:]]


def rules(floats: Rule | None = None, integers: Rule | None = None, bools: Rule | None = None) -> Callable[..., Expr]:
    """Return the function that applies the rule for the element type of its operands."""

    def apply(*operands: Expr) -> Expr:
        require_one_dtype(*operands)
        element = get_dtype(dtype(operands[0]))
        exact = bools if element.is_bool else integers
        rule = floats if element.is_float else exact
        if rule is None:
            raise TVMTypeError(f"it is not defined on {element.name}")
        return apply_rule(rule, *operands)

    return apply


_UNARY = {
    **{name: rules(name) for name in ("ceil", "floor", "log", "rsqrt", "sqrt", "tan", "tanh")},
    **{f"chlo.{name}": rules(name) for name in ("acos", "acosh", "asin", "asinh", "atan", "atanh")},
    **{f"chlo.{name}": rules(name) for name in ("cosh", "erf", "sinh", "tan")},
    "abs": rules("abs", "abs"),
    "cbrt": rules(scalars.cube_root),
    "cosine": rules("cos"),
    "count_leading_zeros": rules(integers=scalars.leading_zeros),
    "erf": rules("erf"),
    "exponential": rules("exp"),
    "exponential_minus_one": rules("expm1"),
    "is_finite": rules("isfinite"),
    "log_plus_one": rules("log1p"),
    "logistic": rules("sigmoid"),
    "negate": rules("negative", "negative"),
    "not": rules(None, "bitwise_not", "logical_not"),
    "popcnt": rules(integers="popcount"),
    "round_nearest_afz": rules("round"),
    "round_nearest_even": rules("nearbyint"),
    "sign": rules("sign", "sign"),
    "sine": rules("sin"),
    "chlo.digamma": rules(special_functions.digamma),
    "chlo.erf_inv": rules(special_functions.erf_inv),
    "chlo.erfc": rules(special_functions.erfc),
    "chlo.is_inf": rules("isinf"),
    "chlo.is_neg_inf": rules(lambda x: intrinsics.isinf(x) & (x < 0)),
    "chlo.is_pos_inf": rules(lambda x: intrinsics.isinf(x) & (x > 0)),
    "chlo.lgamma": rules(special_functions.log_gamma),
    "chlo.square": rules(lambda x: x * x, lambda x: x * x),
}
_BINARY = {
    "add": rules("add", "add", "bitwise_or"),
    "and": rules(None, "bitwise_and", "bitwise_and"),
    "atan2": rules("atan2"),
    "divide": rules("divide", scalars.divide_integers),
    "maximum": rules("hlo.maximum", "maximum", "bitwise_or"),
    "minimum": rules("hlo.minimum", "minimum", "bitwise_and"),
    "multiply": rules("multiply", "multiply", "bitwise_and"),
    "or": rules(None, "bitwise_or", "bitwise_or"),
    "power": rules("power", "power"),
    "remainder": rules("mod", scalars.remainder_of_integers),
    "shift_left": rules(integers="left_shift"),
    "shift_right_arithmetic": rules(integers=scalars.shift_right("int")),
    "shift_right_logical": rules(integers=scalars.shift_right("uint")),
    "subtract": rules("subtract", "subtract"),
    "xor": rules(None, "bitwise_xor", "bitwise_xor"),
    "chlo.next_after": rules(intrinsics.nextafter),
}
_BROADCASTING = {f"chlo.broadcast_{name.removeprefix('chlo.')}": apply for name, apply in _BINARY.items()}


def _spread(op: OpView, a: Expr, b: Expr) -> list[Expr]:
    """Return the operands of a chlo.broadcast operation in shapes that broadcast as NumPy's do."""
    low, high = sorted((a, b), key=rank)
    if rank(low) == rank(high) or "broadcast_dimensions" not in op.attributes:
        return [a, b]
    sizes = dict(zip(sorted(op.axes("broadcast_dimensions", rank(high), rank(low))), shape(low)))
    return [reshape(x, [sizes.get(axis, 1) for axis in range(rank(high))]) if x is low else x for x in (a, b)]


def _compare(op: OpView, *operands: Expr) -> Expr:
    require_one_dtype(*operands)
    direction, order = op.text("comparison_direction"), op.text("compare_type", "NOTYPE")
    if direction not in _TESTS or order not in ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"):
        raise TVMValueError(f"expected a direction such as LT and a type such as FLOAT, got {direction} and {order}")
    if order == "TOTALORDER":
        operands = tuple(apply_rule(scalars.total_order_key, x) for x in operands)
    return call(_TESTS[direction], *(cast(x, "uint8") if dtype(x) == "bool" else x for x in operands))


def _with_scalars(operands: Sequence[Expr], optional: Sequence[int]) -> list[Expr]:
    """Return operands of one shape, of which those at the positions `optional` may be scalars instead."""
    whole = [position for position, x in enumerate(operands) if position not in optional or rank(x)]
    matched = dict(zip(whole, aligned([operands[position] for position in whole])))
    return [matched.get(position, x) for position, x in enumerate(operands)]


def _select(condition: Expr, a: Expr, b: Expr) -> Expr:
    if dtype(condition) != "bool":
        raise TVMTypeError(f"the condition must be of i1, got {dtype(condition)}")
    return call("where", condition, a, b)


def choose(op: OpView, condition: Expr, a: Expr, b: Expr) -> Expr:
    return _select(*_with_scalars([condition, a, b], [0]))


def _clamp(op: OpView, low: Expr, x: Expr, high: Expr) -> Expr:
    low, x, high = _with_scalars([low, x, high], [0, 2])
    return _BINARY["minimum"](_BINARY["maximum"](x, low), high)


def _bitcast(op: OpView, x: Expr) -> Expr:
    is_as_wide = get_dtype(dtype(x)).bits == get_dtype(op.dtype).bits
    return call("reinterpret" if is_as_wide else "elementwise.bitcast", x, dtype=op.dtype)


def _reduce_precision(op: OpView, x: Expr) -> Expr:
    exponent, mantissa = op.integer("exponent_bits"), op.integer("mantissa_bits")
    if exponent < 1 or mantissa < 0:
        raise TVMValueError(f"a format needs at least 1 bit of exponent, got e{exponent}m{mantissa}")
    return rules(partial(scalars.reduce_precision, exponent_bits=exponent, mantissa_bits=mantissa))(x)


def _map(op: OpView, first: Expr, *others: Expr) -> Expr:
    operands = of_one_shape([first, *others])
    body = Body(op, op.body()).expect(list(map(dtype, operands)), [op.dtype])
    function = body.function([*body.params, *body.captured], single=True)
    return call("elementwise.map", [*operands, *body.captured], function=function)


CONVERTERS: Table = {
    **{name: lambda op, x, *, apply=apply: apply(x) for name, apply in _UNARY.items()},
    **{name: lambda op, a, b, *, apply=apply: apply(*aligned([a, b])) for name, apply in _BINARY.items()},
    **{name: lambda op, a, b, *, apply=apply: apply(*_spread(op, a, b)) for name, apply in _BROADCASTING.items()},
    "bitcast_convert": _bitcast,
    "chlo.broadcast_compare": lambda op, a, b: _compare(op, *_spread(op, a, b)),
    "chlo.broadcast_select": lambda op, condition, a, b: _select(condition, a, b),
    "clamp": _clamp,
    "compare": lambda op, a, b: _compare(op, *aligned([a, b])),
    "convert": lambda op, x: cast(x, op.dtype),
    "map": _map,
    "reduce_precision": _reduce_precision,
    "select": choose,
}
