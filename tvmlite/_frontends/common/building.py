"""Shorthands for the graphs that importers build."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import as_index, maximum
from tvmlite._graph.ir.attributes import ScalarFunction
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Constant, Expr, Tuple
from tvmlite._graph.ir.types import plain
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.shapes import simplify

# The name of an operator of the library, or a function on scalars.
Rule = str | Callable[..., PrimExpr]


def constant(value: ArrayLike, element: str | None = None) -> Constant:
    """Return a constant. A float too large for `element` becomes infinite."""
    with np.errstate(over="ignore", invalid="ignore"):
        return Constant(np.asarray(value).astype(element) if element else np.asarray(value))


def apply(operator: str, *operands: Expr | Sequence[Expr] | float | None, **attributes: object) -> Expr:
    """Return a call in which Python numbers have become constants, with the dtype of the last tensor."""
    tensors = [operand for operand in operands if isinstance(operand, Expr)]
    arguments = [constant(item, dtype(tensors[-1])) if isinstance(item, int | float) else item for item in operands]
    return call(operator, *arguments, **attributes)


def apply_rule(rule: Rule, *operands: Expr) -> Expr:
    if isinstance(rule, str):
        return call(rule, *operands)
    return call("elementwise.map", operands, function=ScalarFunction.trace(rule, *map(dtype, operands)))


def as_result(values: Sequence[Expr]) -> Expr:
    """Return one value as it is, and any other number as a tuple."""
    return values[0] if len(values) == 1 else Tuple(values)


def rank(x: Expr) -> int:
    return len(shape(x))


def is_float(x: Expr) -> bool:
    return "float" in dtype(x)


def size(value: Size) -> Size:
    """Return a size in its simplest form, which is an int if it is known."""
    return plain(simplify(value)) if isinstance(value, PrimExpr) else value


def at_least(least: int, value: Size) -> Size:
    return size(maximum(as_index(value), least))


def is_same(a: Size, b: Size) -> bool:
    """Return whether two sizes of a graph are equal in every run."""
    return a == b if isinstance(a, int) and isinstance(b, int) else a is b


def numbers(x: Expr) -> list[Any] | None:
    """Return the elements of a small tensor if they are all known now."""
    values = known_values(x)
    return None if values is None or any(isinstance(value, PrimExpr) for value in values) else values


def run_time_sizes(vector: Expr, givers: list[Expr]) -> list[Size]:
    """Return a symbol for each element of `vector`. It lasts only as long as its node, which `givers` gets to hold."""
    givers.append(call("sizes.from_values", vector))
    return [empty.sizes[1] for empty in type_of(givers[-1]).fields]


def cast(x: Expr, element: str) -> Expr:
    return x if dtype(x) == element else call("cast", x, dtype=element)


def full(sizes: Sequence[Size], value: float, element: str) -> Expr:
    return call("full", constant(value, element), shape=tuple(sizes), dtype=element)


def where(condition: Expr, a: Expr | float, b: Expr | float) -> Expr:
    return apply("where", condition, a, b)
