"""Holds graphs to the types that the text declares, and to StableHLO's rule that nothing broadcasts by itself."""

from collections.abc import Iterator, Sequence

from tvmlite._core.errors import TVMTypeError
from tvmlite._frontends.common.axes import with_shape
from tvmlite._frontends.mlir.syntax import DTYPES, Opaque, Ranked, Tupled, Type
from tvmlite._graph.ir.build import dtype, fields_of, shape
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Expr, Tuple
from tvmlite._graph.ir.types import TensorType, TupleType

# IREE passes tensors to a function in these, and casts them inside it.
_WRAPPERS = (Opaque("!iree_input.buffer_view"), Opaque("!hal.buffer_view"))


def unsupported_parts(kind: Type, wrappers: Sequence[Type] = _WRAPPERS) -> Iterator[str]:
    """Yield what a graph cannot hold of a type."""
    if isinstance(kind, Tupled):
        for field in kind.fields:
            yield from unsupported_parts(field, wrappers)
    elif isinstance(kind, Ranked) and kind.element not in DTYPES:
        yield kind.element
    elif isinstance(kind, Opaque) and kind not in wrappers:
        yield kind.text


def items_of(value: Expr) -> Sequence[Expr]:
    """Return the fields of `value`, which must be a tuple."""
    if not isinstance(type_of(value), TupleType):
        raise TVMTypeError(f"expected a tuple, got {type_of(value)}")
    return fields_of(value)


def conformed(value: Expr, declared: Type, subject: str) -> Expr:
    """Return `value`, which must have the type `declared`."""
    kind = type_of(value)
    if isinstance(declared, Tupled) and isinstance(kind, TupleType) and len(kind.fields) == len(declared.fields):
        return Tuple([conformed(item, field, subject) for item, field in zip(items_of(value), declared.fields)])
    if isinstance(declared, Ranked) and isinstance(kind, TensorType) and kind.dtype == DTYPES.get(declared.element):
        return with_shape(value, declared.shape, subject)
    if declared not in _WRAPPERS:
        raise TVMTypeError(f"{subject} is declared as {declared}, but is {kind}")
    return value


def of_one_shape(operands: Sequence[Expr]) -> list[Expr]:
    """Return tensors that must have one shape, with the same names for their sizes."""
    best = list(shape(operands[0]))
    for operand in operands[1:]:
        for axis, (old, new) in enumerate(zip(best, shape(operand))):
            if isinstance(new, int) and not isinstance(old, int):
                best[axis] = new
    return [with_shape(operand, best, "each operand") for operand in operands]


def require_one_dtype(*operands: Expr) -> None:
    dtypes = list(dict.fromkeys(map(dtype, operands)))
    if len(dtypes) > 1:
        raise TVMTypeError(f"the operands must have one element type, got {' and '.join(dtypes)}")


def require_scalar(value: Expr, element: str, subject: str) -> Expr:
    if type_of(value) != TensorType((), element):
        raise TVMTypeError(f"{subject} must be a scalar of {element}, got {type_of(value)}")
    return value


def require_indices(operands: Sequence[Expr], count: int) -> None:
    if len(operands) != count:
        raise TVMTypeError(f"the number of index operands must be {count}, got {len(operands)}")
    for operand in operands:
        require_scalar(operand, "int64", "an index")
