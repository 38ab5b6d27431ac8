"""Shorthands for the graphs that importers build."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import as_index, maximum
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Constant, Expr, TupleGetItem
from tvmlite._graph.ir.types import plain
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.shapes import simplify


def constant(value: Any, element: str | None = None) -> Constant:
    """Return a constant. A float too large for `element` becomes infinite."""
    with np.errstate(over="ignore", invalid="ignore"):
        return Constant(np.asarray(value).astype(element) if element else np.asarray(value))


def apply(operator: str, *operands: Any, **attributes: Any) -> Expr:
    """Return a call in which Python numbers have become constants, with the dtype of the last tensor."""
    tensors = [operand for operand in operands if isinstance(operand, Expr)]
    arguments = [constant(item, dtype(tensors[-1])) if isinstance(item, int | float) else item for item in operands]
    return call(operator, *arguments, **attributes)


def fields(expr: Expr) -> tuple[Expr, ...]:
    """Return the fields of an expression of tuple type."""
    return tuple(TupleGetItem(expr, index) for index in range(len(expr.checked_type.fields)))


def rank(x: Expr) -> int:
    return len(shape(x))


def is_float(x: Expr) -> bool:
    return dtype(x).startswith("float")


def axis_of(axis: int, count: int) -> int:
    """Return `axis`, which may count from the end, as one of `count` axes."""
    if not -count <= axis < count:
        raise TVMValueError(f"the axis must be from {-count} to {count - 1}, got {axis}")
    return axis % count


def size(value: Size) -> Size:
    """Return a size in its simplest form, which is an int if it is known."""
    return plain(simplify(value)) if isinstance(value, PrimExpr) else value


def at_least(least: int, value: Size) -> Size:
    return size(maximum(as_index(value), least))


def numbers(x: Expr) -> list[Any] | None:
    """Return the elements of a small tensor if they are all known now."""
    values = known_values(x)
    return None if values is None or any(isinstance(value, PrimExpr) for value in values) else values


def is_empty(x: Expr | None) -> bool:
    """Return whether an optional input is left out. Some exporters pass a tensor of no elements for that."""
    return x is None or 0 in shape(x)


def cast(x: Expr, element: str) -> Expr:
    return x if dtype(x) == element else call("cast", x, dtype=element)


def reshape(x: Expr, sizes: Sequence[Size]) -> Expr:
    """Return `x` with the shape `sizes`, in which 0 is a size like any other."""
    return x if tuple(sizes) == shape(x) else call("reshape", x, newshape=tuple(sizes), allowzero=True)


def scalar(x: Expr) -> Expr:
    """Return a tensor of one element with rank 0."""
    return reshape(x, ())


def flat(x: Expr) -> Expr:
    return x if rank(x) == 1 else call("reshape", x, newshape=(-1,))


def along(vector: Expr, axis: int, count: int) -> Expr:
    """Return `vector` shaped to broadcast along `axis` of `count` axes. A scalar stays as it is."""
    return reshape(vector, (*shape(vector), *[1] * (count - axis_of(axis, count) - 1))) if rank(vector) else vector


def positions(length: Size, axis: int = 0, count: int = 1) -> Expr:
    """Return 0, 1, 2 and so on, in int64, shaped to broadcast along `axis` of `count` axes."""
    return along(call("arange", start=0, stop=length, step=1, dtype="int64"), axis, count)


def full(sizes: Sequence[Size], value: float, element: str) -> Expr:
    return call("full", constant(value, element), shape=tuple(sizes), dtype=element)


def transpose(x: Expr, *axes: int) -> Expr:
    return x if axes == tuple(range(rank(x))) else call("transpose", x, axes=axes)


def move_axis(x: Expr, source: int, destination: int) -> Expr:
    others = [axis for axis in range(rank(x)) if axis != axis_of(source, rank(x))]
    others.insert(axis_of(destination, rank(x)), source % rank(x))
    return transpose(x, *others)


def section(x: Expr, axis: int, begin: Size, end: Size) -> Expr:
    """Return the part of `x` from `begin` up to `end` along `axis`."""
    return call("strided_slice", x, begin=(begin,), end=(end,), strides=(1,), axes=(axis,))


def pick(x: Expr, index: Expr | int, axis: int = 0) -> Expr:
    """Return the elements of `x` at `index` along `axis`. An index out of range is an error."""
    return call("take", x, constant(index, "int64") if isinstance(index, int) else index, axis=axis, mode="fast")


def where(condition: Expr, a: Expr | float, b: Expr | float) -> Expr:
    return apply("where", condition, a, b)
