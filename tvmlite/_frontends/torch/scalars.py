"""Python's arithmetic on the numbers of a graph that only a run decides.

An integer or a bool that follows from shapes is a formula. Any other such number is a tensor of rank 0.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import select
from tvmlite._core.ir.operators import as_index, logical_not, maximum, minimum
from tvmlite._frontends.common.axes import flat
from tvmlite._frontends.common.building import apply, cast, constant, is_float, run_time_sizes, size, where
from tvmlite._frontends.torch.view import Unsupported
from tvmlite._graph.ir.build import call, dtype, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size

Number = Size | float | Expr
# The dtypes that hold Python's numbers, in the order of promotion.
DTYPES = {torch.SymBool: "bool", torch.SymInt: "int64", torch.SymFloat: "float64"}


def as_tensor(number: Number) -> Expr:
    """Return a number as a tensor of rank 0."""
    if isinstance(number, Expr):
        return number
    if not isinstance(number, PrimExpr):
        return constant(number)
    if number.type.is_bool:
        return cast(as_tensor(select(number, as_index(1), as_index(0))), "bool")
    return size_tensor([number], shape=())


def _promoted(name: str, least: str = "int64") -> Callable[..., Expr]:
    def convert(*operands: Expr) -> Expr:
        common = max(least, *map(dtype, operands), key=list(DTYPES.values()).index)
        return call(name, *(cast(operand, common) for operand in operands))

    return convert


def _rounded(name: str) -> Callable[[Expr], Expr]:
    return lambda x: cast(call(name, x) if is_float(x) else x, "int64")


def _power(base: Size, exponent: Size) -> Size | None:
    return math.prod([base] * exponent) if isinstance(exponent, int) and 0 <= exponent < 64 else None


_COMPARISONS = {"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"}
_COMPARISONS["ge"] = "greater_equal"
_FUNCTIONS = ("sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "log2")
# By the name of the Python function: what it does to formulas, if they can say it, and what to tensors.
_RULES: dict[str, tuple[Callable[..., Any] | None, Callable[..., Expr]]] = {
    **{name: (getattr(operator, name), _promoted(ours)) for name, ours in _COMPARISONS.items()},
    **{name: (None, _promoted(name, "float64")) for name in _FUNCTIONS},
    **{name: (operator.pos, _rounded(name)) for name in ("ceil", "floor", "trunc")},
    "abs": (lambda x: maximum(x, -x), _promoted("abs")),
    "add": (operator.add, _promoted("add")),
    "and_": (operator.and_, _promoted("bitwise_and", "bool")),
    "float": (None, lambda x: cast(x, "float64")),
    "floordiv": (operator.floordiv, _promoted("floor_divide")),
    "int": (None, lambda x: cast(x, "int64")),
    "ite": (select, where),
    "lshift": (None, _promoted("left_shift")),
    "max": (maximum, _promoted("maximum")),
    "min": (minimum, _promoted("minimum")),
    "mod": (operator.mod, _promoted("floor_mod")),
    "mul": (operator.mul, _promoted("multiply")),
    "neg": (operator.neg, _promoted("negative")),
    "not": (logical_not, partial(call, "logical_not")),
    "or_": (operator.or_, _promoted("bitwise_or", "bool")),
    "pos": (operator.pos, lambda x: x),
    "pow": (_power, _promoted("power")),
    "round": (operator.pos, _rounded("nearbyint")),
    "rshift": (None, _promoted("right_shift")),
    "sub": (operator.sub, _promoted("subtract")),
    "truediv": (None, _promoted("divide", "float64")),
}
# The rule for each class of sympy's, or of torch's for sympy, that shapes are written in.
_CLASSES = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), "floordiv"),
    **dict.fromkeys(("Mod", "PythonMod"), "mod"),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), "pow"),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), "truediv"),
    **{"Add": "add", "Mul": "mul", "Max": "max", "Min": "min", "Abs": "abs", "Identity": "pos", "ToFloat": "float"},
    **{"CeilToInt": "ceil", "FloorToInt": "floor", "TruncToInt": "trunc", "RoundToInt": "round"},
}


def compute(function: str, *operands: Any) -> Number:
    """Return the result of the function of that name in `operator`, `math` or `torch`."""
    name = function.removeprefix("_").removeprefix("sym_")
    if name == "sum":
        return reduce(partial(compute, "add"), operands[0] if isinstance(operands[0], list) else operands)
    if name not in _RULES or (name == "round" and len(operands) > 1):
        raise Unsupported
    on_sizes, on_tensors = _RULES[name]
    if on_sizes and all(isinstance(operand, Size) for operand in operands):
        result = on_sizes(*operands)
        if result is not None:
            return result if isinstance(result, PrimExpr) and result.type.is_bool else size(result)
    return on_tensors(*map(as_tensor, operands))


class Symbols:
    """Our value for each formula of torch's that a graph has given one."""

    def __init__(self, outer: "Symbols | None" = None) -> None:
        self.values: dict[Any, Number] = dict(outer.values) if outer else {}
        self._sizes: dict[Expr, Size] = dict(outer._sizes) if outer else {}
        self._givers: list[Expr] = outer._givers if outer else []

    def learn(self, fake: object, value: Number) -> None:
        """Note the value of a fake number, if it is the first."""
        if type(fake) in DTYPES:
            self.values.setdefault(fake.node.expr, value)  # type: ignore[attr-defined]

    def number(self, formula: Any) -> Number | None:
        """Return the value of a formula of sympy's, or None if a part of it has none yet."""
        if formula.is_Number:
            return int(formula) if formula.is_Integer else float(formula)
        rule = _CLASSES.get(type(formula).__name__)
        operands = list(map(self.number, formula.args)) if rule else []
        if rule is None or any(operand is None for operand in operands):
            return self.values.get(formula)
        if isinstance(self.values.get(formula), Size) and not all(isinstance(operand, Size) for operand in operands):
            return self.values[formula]
        value = compute(rule, *operands[:2])
        for operand in operands[2:]:
            value = compute(rule, value, operand)
        return value if isinstance(value, Size) else self.values.setdefault(formula, value)

    def size(self, fake: Any) -> Size | None:
        """Return a size of a fake tensor, or None if only making that tensor decides it."""
        value = fake if isinstance(fake, int) else self.number(sympy.sympify(fake.node.expr))
        return None if value is None else self.as_size(value, is_natural=True)

    def integer(self, value: Number, fake: Any) -> Size:
        """Return a formula for an integer, such as an index."""
        if not isinstance(value, Expr):
            return self.as_size(value, is_natural=False)
        self.learn(fake, value)
        known = self.number(fake.node.expr) if isinstance(fake, torch.SymInt) else fake
        return self.as_size(value if known is None else known, statically_known_true(fake >= 0))

    def as_size(self, value: Any, is_natural: bool) -> Size:
        if not isinstance(value, Expr):
            return value
        if value not in self._sizes:
            whole = flat(cast(value, "int64"))
            # A symbol is never negative.
            parts = [whole] if is_natural else [apply("maximum", x, 0) for x in (whole, call("negative", whole))]
            symbols = [symbol for part in parts for symbol in run_time_sizes(part, self._givers)]
            self._sizes[value] = reduce(operator.sub, symbols)
        return self._sizes[value]
