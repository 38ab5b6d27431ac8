"""Converters of arith, math and affine. Their integers have no sign: each operation says how it reads the bits."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import isnan, select
from tvmlite._core.ir.operators import cast, const, maximum, minimum, truncdiv, truncmod
from tvmlite._frontends.common.building import apply_rule, constant
from tvmlite._frontends.mlir.syntax import AffineMap
from tvmlite._frontends.stablehlo.elementwise import aligned, choose, rules
from tvmlite._frontends.stablehlo.types import of_one_shape, require_indices
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.build import call, dtype
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.lowered.nests import evaluate
from tvmlite._ops.tensor import scalar_functions as scalars
from tvmlite._ops.tensor import special_functions

_Function = Callable[..., PrimExpr]


def _signed(x: PrimExpr) -> PrimExpr:
    return -cast(x, "int8") if x.type.is_bool else cast(x, f"int{x.type.bits}")


def _unsigned(x: PrimExpr) -> PrimExpr:
    return cast(x, f"uint{max(x.type.bits, 8)}")


def _low_bits(x: PrimExpr, element: str) -> PrimExpr:
    return (x & const(1, x.dtype)) != 0 if element == "bool" else cast(x, element)


def _on_bits(reading: _Function, function: _Function) -> Callable[..., Expr]:
    """Return the rules that apply `function` to integers in one reading of their bits."""

    def apply(*operands: PrimExpr) -> PrimExpr:
        return _low_bits(function(*map(reading, operands)), operands[0].dtype)

    return rules(None, apply, apply)


def _divide_up(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    return a // b + cast(a % b != 0, a.dtype)


def _ignoring_nan(extreme: _Function) -> Callable[..., Expr]:
    return rules(lambda a, b: select(isnan(a), b, select(isnan(b), a, extreme(a, b))))


def _trailing_zeros(x: PrimExpr) -> PrimExpr:
    return cast(intrinsics.popcount(~x & (x - const(1, x.dtype))), x.dtype)


def _is_normal(x: PrimExpr) -> PrimExpr:
    least = {"float16": 2.0**-14, "float64": 2.0**-1022}.get(x.dtype, 2.0**-126)
    return intrinsics.isfinite(x) & (intrinsics.abs(x) >= const(least, x.dtype))


def _high_product(reading: _Function, a: PrimExpr, b: PrimExpr) -> PrimExpr:
    """Return the upper half of a product that is twice as wide."""
    x, y = reading(a), reading(b)
    wide = "int64" if x.type.is_signed else "uint64"
    x, y = cast(x, wide), cast(y, wide)
    if a.type.bits < 64:
        return _low_bits((x * y) >> const(a.type.bits, wide), a.dtype)
    half, mask = const(32, wide), const(2**32 - 1, wide)
    lowest = cast(_unsigned((x & mask) * (y & mask)) >> _unsigned(half), wide)
    middle = (x >> half) * (y & mask) + lowest
    carried = (x & mask) * (y >> half) + (middle & mask)
    return cast((x >> half) * (y >> half) + (middle >> half) + (carried >> half), a.dtype)


_SAME_NAMES = (
    *("acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh", "erf", "exp", "exp2", "expm1", "floor"),
    *("isfinite", "isinf", "isnan", "log", "log10", "log1p", "log2", "round", "rsqrt", "sin", "sinh", "sqrt", "tan"),
    *("tanh", "trunc"),
)
_UNARY = {
    **{f"math.{name}": rules(name) for name in _SAME_NAMES},
    **dict.fromkeys(("math.abs", "math.absf"), rules("abs")),
    "arith.negf": rules("negative"),
    "math.absi": _on_bits(_signed, intrinsics.abs),
    "math.cbrt": rules(scalars.cube_root),
    "math.ctlz": rules(None, scalars.leading_zeros, "logical_not"),
    "math.ctpop": _on_bits(_unsigned, intrinsics.popcount),
    "math.cttz": rules(None, _trailing_zeros, "logical_not"),
    "math.erfc": rules(special_functions.erfc),
    "math.isnormal": rules(_is_normal),
    "math.roundeven": rules("nearbyint"),
}
_BINARY = {
    **dict.fromkeys(("arith.maxf", "arith.maximumf"), rules("hlo.maximum")),
    **dict.fromkeys(("arith.minf", "arith.minimumf"), rules("hlo.minimum")),
    "arith.addf": rules("add"),
    "arith.addi": rules(None, "add", "bitwise_xor"),
    "arith.andi": rules(None, "bitwise_and", "bitwise_and"),
    "arith.ceildivsi": _on_bits(_signed, _divide_up),
    "arith.ceildivui": _on_bits(_unsigned, _divide_up),
    "arith.divf": rules("divide"),
    "arith.divsi": _on_bits(_signed, truncdiv),
    "arith.divui": _on_bits(_unsigned, truncdiv),
    "arith.floordivsi": _on_bits(_signed, operator.floordiv),
    "arith.maxnumf": _ignoring_nan(scalars.signed_maximum),
    "arith.maxsi": rules(None, "maximum", "bitwise_and"),
    "arith.maxui": _on_bits(_unsigned, maximum),
    "arith.minnumf": _ignoring_nan(scalars.signed_minimum),
    "arith.minsi": rules(None, "minimum", "bitwise_or"),
    "arith.minui": _on_bits(_unsigned, minimum),
    "arith.mulf": rules("multiply"),
    "arith.muli": rules(None, "multiply", "bitwise_and"),
    "arith.ori": rules(None, "bitwise_or", "bitwise_or"),
    "arith.remf": rules("mod"),
    "arith.remsi": _on_bits(_signed, truncmod),
    "arith.remui": _on_bits(_unsigned, truncmod),
    "arith.shli": _on_bits(_signed, operator.lshift),
    "arith.shrsi": _on_bits(_signed, operator.rshift),
    "arith.shrui": _on_bits(_unsigned, operator.rshift),
    "arith.subf": rules("subtract"),
    "arith.subi": rules(None, "subtract", "bitwise_xor"),
    "arith.xori": rules(None, "bitwise_xor", "bitwise_xor"),
    "math.atan2": rules("atan2"),
    "math.copysign": rules(intrinsics.copysign),
    "math.ipowi": rules(integers="power"),
    "math.powf": rules("power"),
}
_TERNARY = {
    "math.clampf": rules(lambda x, low, high: scalars.signed_minimum(scalars.signed_maximum(x, low), high)),
    "math.fma": rules(lambda *terms: intrinsics.call_intrin(terms[0].dtype, "tir.fma", *terms)),
}

# The generic form numbers the predicates in these orders.
_ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_INTEGER_TESTS: dict[str, _Function] = {
    "eq": operator.eq,
    "ne": operator.ne,
    **{
        sign + name: lambda a, b, test=test, reading=reading: test(reading(a), reading(b))
        for sign, reading in (("s", _signed), ("u", _unsigned))
        for name, test in _ORDERS.items()
    },
}
_ORDERED_TESTS: dict[str, _Function] = {
    "false": lambda a, b: const(False),
    "oeq": operator.eq,
    **{f"o{name}": _ORDERS[name] for name in ("gt", "ge", "lt", "le")},
    "one": lambda a, b: (a < b) | (a > b),
    "ord": lambda a, b: ~(isnan(a) | isnan(b)),
}
# Each of the others is the negation of an ordered one.
_OPPOSITES = {"ueq": "one", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt", "une": "oeq", "uno": "ord"}
_FLOAT_TESTS: dict[str, _Function] = {
    **_ORDERED_TESTS,
    **{name: lambda a, b, test=_ORDERED_TESTS[opposite]: ~test(a, b) for name, opposite in _OPPOSITES.items()},
    "true": lambda a, b: const(True),
}


def _predicate(op: OpView, tests: dict[str, _Function]) -> _Function:
    given = op.attributes.get("predicate")
    name = dict(enumerate(tests)).get(given) if isinstance(given, int) else given
    if not isinstance(name, str) or name not in tests:
        raise TVMValueError(f"the predicate must be one of {', '.join(tests)}, got {given}")
    return tests[name]


def _compare_integers(op: OpView, a: Expr, b: Expr) -> Expr:
    test = _predicate(op, _INTEGER_TESTS)
    return rules(None, test, test)(*aligned([a, b]))


def _to_integer(sign: str, x: PrimExpr, element: str) -> PrimExpr:
    return _low_bits(cast(x, f"{sign}{max(get_dtype(element).bits, 8)}"), element)


# For each cast: whether it takes floats, whether it gives floats, and the function of a value and the new dtype.
_CASTS: dict[str, tuple[bool, bool, _Function]] = {
    **dict.fromkeys(("extf", "truncf"), (True, True, cast)),
    **dict.fromkeys(("extsi", "index_cast", "trunci"), (False, False, lambda x, to: _low_bits(_signed(x), to))),
    **dict.fromkeys(("extui", "index_castui"), (False, False, lambda x, to: _low_bits(_unsigned(x), to))),
    "fptosi": (True, False, partial(_to_integer, "int")),
    "fptoui": (True, False, partial(_to_integer, "uint")),
    "sitofp": (False, True, lambda x, to: cast(_signed(x), to)),
    "uitofp": (False, True, lambda x, to: cast(_unsigned(x), to)),
}


def _cast(op: OpView, x: Expr) -> Expr:
    *kinds, function = _CASTS[op.operation.name.removeprefix("arith.")]
    if kinds != ["float" in dtype(x), "float" in op.dtype]:
        raise TVMTypeError(f"it cannot convert {dtype(x)} to {op.dtype}")
    if op.attributes.get("roundingmode", 0) not in (0, "to_nearest_even"):
        raise TVMValueError("the only rounding mode is to_nearest_even")
    return x if dtype(x) == op.dtype else apply_rule(lambda value: function(value, op.dtype), x)


def _with_other_sign(op: OpView, x: Expr) -> Expr:
    """This is how a lowering passes unsigned tensors to arith, and back."""
    if dtype(x).removeprefix("u") != op.dtype.removeprefix("u"):
        raise TVMTypeError(f"it may only change the sign of integers, got {dtype(x)} and {op.dtype}")
    return call("cast", x, dtype=op.dtype)


def _add_with_carry(op: OpView, a: Expr, b: Expr) -> Sequence[Expr]:
    total = _BINARY["arith.addi"](*of_one_shape([a, b]))
    return total, apply_rule(_INTEGER_TESTS["ult"], total, a)


def _multiply_in_full(reading: _Function, a: Expr, b: Expr) -> Sequence[Expr]:
    operands = of_one_shape([a, b])
    return _BINARY["arith.muli"](*operands), apply_rule(partial(_high_product, reading), *operands)


def _whole_power(base: PrimExpr, exponent: PrimExpr) -> PrimExpr:
    """A large exponent is rounded on its way to a float, so the sign comes from the integer."""
    size = cast(intrinsics.power(cast(intrinsics.abs(base), "float64"), cast(_signed(exponent), "float64")), base.dtype)
    return select(_low_bits(exponent, "bool"), intrinsics.copysign(size, base), size)


def _affine(op: OpView, operands: Sequence[Expr], pick: _Function | None = None) -> Expr:
    layout = op.get("map", AffineMap, "an affine map")
    require_indices(operands, layout.dimensions + layout.symbols)
    if not layout.results or (pick is None and len(layout.results) > 1):
        raise TVMValueError(f"the map cannot have {len(layout.results)} results")

    def value(_: PrimExpr, *point: PrimExpr) -> PrimExpr:
        return reduce(pick or minimum, (cast(evaluate(formula, point), "int64") for formula in layout.results))

    # The constant is for a map that has no operands.
    return apply_rule(value, constant(0, "int64"), *operands)


CONVERTERS: Table = {
    **{name: lambda op, x, *, apply=apply: apply(x) for name, apply in _UNARY.items()},
    **{name: lambda op, a, b, *, apply=apply: apply(*aligned([a, b])) for name, apply in _BINARY.items()},
    **{name: lambda op, a, b, c, *, apply=apply: apply(*aligned([a, b, c])) for name, apply in _TERNARY.items()},
    **{f"arith.{name}": _cast for name in _CASTS},
    **dict.fromkeys(("arith.bitcast", "tensor.bitcast"), lambda op, x: call("reinterpret", x, dtype=op.dtype)),
    "affine.apply": lambda op, *operands: _affine(op, operands),
    "affine.max": lambda op, *operands: _affine(op, operands, maximum),
    "affine.min": lambda op, *operands: _affine(op, operands, minimum),
    "arith.addui_extended": _add_with_carry,
    "arith.cmpf": lambda op, a, b: rules(_predicate(op, _FLOAT_TESTS))(*aligned([a, b])),
    "arith.cmpi": _compare_integers,
    "arith.mulsi_extended": lambda op, a, b: _multiply_in_full(_signed, a, b),
    "arith.mului_extended": lambda op, a, b: _multiply_in_full(_unsigned, a, b),
    "arith.select": choose,
    "builtin.unrealized_conversion_cast": _with_other_sign,
    "math.fpowi": lambda op, base, exponent: apply_rule(_whole_power, *aligned([base, exponent])),
}
