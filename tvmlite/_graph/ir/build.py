"""Builds graphs for code that needs each type as it goes, such as a frontend or a pass."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.array_types import exact_array
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Op, Tuple, TupleGetItem, unwrapped
from tvmlite._graph.ir.types import TensorType
from tvmlite._ops.base.registry import REQUIRED, Operator


def untyped_call(op: str | Op | Operator, *args: object, **keywords: object) -> Call:
    """Return a call with all its attributes. A list stands for a tuple, and None for an input that is left out."""
    if isinstance(op, Operator):
        op = Op(op.name, op)
    callee = Op.get(op) if isinstance(op, str) else op
    operator = callee.operator(len(args))
    given = [*args, *(keywords.pop(parameter.name, None) for parameter in operator.inputs[len(args) :])]
    while given and given[-1] is None:
        given.pop()
    attributes = {name: value for name, value in (operator.attributes | keywords).items() if value is not REQUIRED}
    arguments = [Tuple(item or ()) if isinstance(item, list | tuple | None) else item for item in given]
    return Call(callee, arguments, attributes)


def call(op: str | Op | Operator, *args: object, **keywords: object) -> Call:
    """Return a call of an operator, typed at once."""
    node = untyped_call(op, *args, **keywords)
    type_of(node)
    return node


def _tensor_type(expr: Expr) -> TensorType:
    kind = type_of(unwrapped(expr))
    if not isinstance(kind, TensorType):
        raise TVMTypeError(f"expected a tensor, got {kind}")
    return kind


def shape(expr: Expr) -> tuple[Any, ...]:
    """Return the shape of a tensor, as integers and size expressions."""
    return _tensor_type(expr).sizes


def dtype(expr: Expr) -> str:
    return _tensor_type(expr).dtype


def fields_of(expr: Expr) -> list[Expr]:
    """Return the fields of a tuple, as they were given if it is written out."""
    if isinstance(expr, Tuple):
        return expr.fields
    return [TupleGetItem(expr, position) for position in range(len(type_of(expr).fields))]


def size_tensor(values: Sequence[Any], dtype: str = "int64", shape: Sequence[int] | None = None) -> Expr:
    """Return a tensor that holds `values`, which are numbers and size expressions. By default it is a vector."""
    extents = (len(values),) if shape is None else tuple(shape)
    if any(isinstance(value, PrimExpr) and not isinstance(value, IntImm) for value in values):
        return call("size_tensor", values=values, shape=extents, dtype=dtype)
    numbers = [value.value if isinstance(value, IntImm) else value for value in values]
    return Constant(exact_array(numbers, dtype, "a tensor of sizes").reshape(extents))
