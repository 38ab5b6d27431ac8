"""The types of graph expressions. A dimension is an index expression over size symbols."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import prod
from typing import Any as Anything

import numpy

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import IntImm, PrimExpr, SizeVar, Var
from tvmlite._core.ir.node import Node, Record, children_of
from tvmlite._core.ir.operators import as_index
from tvmlite._core.ir.protocols import DTypeLike
from tvmlite._core.ir.walk import collect, contains
from tvmlite._ops.base.registry import Size

MAX_TUPLE_DEPTH = 100
ANONYMOUS = "?"
# In an annotation this stands for another size each time it appears. No inferred tensor type holds it.
ANY = SizeVar(ANONYMOUS, "int32")


class _AnyClass(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, PrimExpr) and not isinstance(instance, IntImm)


class Any(metaclass=_AnyClass):
    """A dimension that is known only at run time, and is unrelated to any other."""

    def __new__(cls, span: None = None) -> Anything:
        return ANY


def fresh_symbol() -> Var:
    return SizeVar(ANONYMOUS, "int32")


def is_anonymous(symbol: Var) -> bool:
    return symbol.name == ANONYMOUS


def symbols_in(nodes: Node | Iterable[Node]) -> list[Var]:
    """Return the size symbols of a type, an expression or a list of them, in order of first appearance."""
    return collect(nodes, Var)


def is_unknown(size: PrimExpr) -> bool:
    """Return whether `size` depends on a symbol that has no name."""
    return any(map(is_anonymous, symbols_in(size)))


def _any_if_unknown(size: PrimExpr) -> PrimExpr:
    return ANY if is_unknown(size) else size


def plain(size: PrimExpr) -> Size:
    return size.value if isinstance(size, IntImm) else size


def size_text(size: PrimExpr) -> str:
    return ANONYMOUS if is_unknown(size) else str(plain(size))


def _dimension(size: object) -> PrimExpr:
    if isinstance(size, bool) or not isinstance(size, int | numpy.integer | PrimExpr):
        raise TVMTypeError(f"a dimension is an integer, Any() or a size variable, got {size!r}")
    index = as_index(int(size) if isinstance(size, IntImm | numpy.integer) else size)
    if isinstance(index, IntImm) and index.value < 0:
        if index.value != -1:
            raise TVMValueError(f"a dimension is at least 0, or -1 for Any(), got {index.value}")
        return ANY
    return index


class Type(Record):
    """The type of a graph expression."""

    __slots__ = ()

    def tensors(self) -> list["TensorType"]:
        """Return the tensor types that a value of this type holds, from left to right."""
        return []

    def map_sizes(self, change: Callable[[PrimExpr], Size]) -> "Type":
        """Return this type with each dimension passed through `change`. A function's stay as they are."""
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and type(self) is type(other) and self._children == other._children

    def __hash__(self) -> int:
        return hash(self._children)


class TensorType(Type):
    """A tensor of known rank and dtype. Types compare as in TVM: any unknown dimension equals any other."""

    __slots__ = ()

    def __init__(self, shape: Iterable[Size], dtype: DTypeLike = "float32", span: None = None) -> None:
        element = get_dtype(dtype)
        if element.lanes > 1 or element.is_handle:
            raise TVMTypeError(f"the elements of a graph's tensors are numbers, got the dtype {element.name}")
        dimensions = shape if isinstance(shape, Iterable) else [shape]
        self._assemble(tuple(map(_dimension, dimensions)), element.name)

    @property
    def shape(self) -> tuple[PrimExpr, ...]:
        return self._children

    @property
    def dtype(self) -> str:
        return self._payload

    @property
    def sizes(self) -> tuple[Anything, ...]:
        """The shape, with a Python integer for each dimension that is known."""
        return tuple(map(plain, self._children))

    @property
    def concrete_shape(self) -> tuple[int, ...]:
        """The shape as Python integers."""
        if is_dynamic(self):
            raise TVMTypeError(f"{self} has no concrete shape")
        return self.sizes

    @property
    def nbytes(self) -> int:
        """The size in memory, if the shape is static."""
        return prod(self.sizes) * get_dtype(self.dtype).itemsize

    def tensors(self) -> list["TensorType"]:
        return [self]

    def map_sizes(self, change: Callable[[PrimExpr], Size]) -> "TensorType":
        return TensorType(map(change, self._children), self._payload)

    def _restore(self, children: tuple[PrimExpr, ...], payload: str) -> None:
        # A pickle holds a copy of ANY, which would be one size wherever it stands.
        self._assemble(tuple(map(_any_if_unknown, children)), payload)

    def _compared(self) -> tuple[PrimExpr, ...]:
        return tuple(map(_any_if_unknown, self.shape))

    def _known(self) -> tuple[object, ...]:
        return (self.dtype, *(size.value if isinstance(size, IntImm) else None for size in self.shape))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TensorType) or self._known() != other._known():
            return False
        return all(a is b or Analyzer().can_prove_equal(a, b) for a, b in zip(self._compared(), other._compared()))

    def __hash__(self) -> int:
        return hash(self._known())

    def __repr__(self) -> str:
        return f"Tensor[({', '.join(map(size_text, self.shape))}), {self.dtype}]" if self.shape else self.dtype


class TupleType(Type):
    """A tuple of values."""

    __slots__ = ("_flat",)
    _flat: tuple[list[TensorType], list[int]]

    def __init__(self, fields: Iterable[Type], span: None = None) -> None:
        parts = tuple(map(as_type, fields))
        depth = 1 + max((part._payload for part in parts if isinstance(part, TupleType)), default=0)
        if depth > MAX_TUPLE_DEPTH:
            raise TVMValueError(f"tuples nest at most {MAX_TUPLE_DEPTH} deep, got {depth}")
        self._assemble(parts, depth)

    def __getstate__(self) -> None:
        return None

    def _flattened(self) -> tuple[list[TensorType], list[int]]:
        if not hasattr(self, "_flat"):
            parts = [field.tensors() for field in self._children]
            self._flat = [tensor for part in parts for tensor in part], [0, *accumulate(map(len, parts))]
        return self._flat

    def tensors(self) -> list[TensorType]:
        return self._flattened()[0]

    def field_slice(self, index: int) -> slice:
        """Return where the tensors of one field lie among `tensors`."""
        return slice(*self._flattened()[1][index : index + 2])

    @property
    def fields(self) -> list[Type]:
        return list(self._children)

    def map_sizes(self, change: Callable[[PrimExpr], Size]) -> "TupleType":
        return TupleType([field.map_sizes(change) for field in self._children])

    def __repr__(self) -> str:
        return f"({', '.join(map(repr, self._children))}{',' if len(self._children) == 1 else ''})"


class FuncType(Type):
    """A function. Each call gives values to the symbols of `arg_types`."""

    __slots__ = ()

    def __init__(self, arg_types: Sequence[Type], ret_type: Type, span: None = None) -> None:
        self._assemble((*map(as_type, arg_types), as_type(ret_type)))

    @property
    def arg_types(self) -> list[Type]:
        return list(self._children[:-1])

    @property
    def ret_type(self) -> Type:
        return self._children[-1]

    def __repr__(self) -> str:
        return f"fn ({', '.join(map(repr, self.arg_types))}) -> {self.ret_type}"


def as_type(annotation: object) -> Type:
    """Return a type, or the scalar type that a dtype names."""
    if isinstance(annotation, str):
        return TensorType((), annotation)
    if not isinstance(annotation, Type):
        raise TVMTypeError(f"expected a TensorType, a TupleType or a dtype, got {annotation!r}")
    return annotation


def as_annotation(annotation: object) -> Type:
    """Return a type to declare. An unknown dimension that was inferred for some other node becomes Any()."""
    return as_type(annotation).map_sizes(_any_if_unknown)


def scalar_type(dtype: str) -> TensorType:
    """Return the type of a tensor of rank 0."""
    return TensorType((), dtype)


def is_dynamic(tensor_type: Type) -> bool:
    """Return whether some dimension is known only at run time."""
    return contains(tensor_type, Var)


def erased(kind: Type) -> Type:
    """Return a type as an annotation that says nothing of its dynamic dimensions."""
    return kind.map_sizes(lambda size: size if isinstance(size, IntImm) else ANY)


def same_structure(a: Type, b: Type) -> bool:
    """Return whether two types have the same tuples, ranks and dtypes."""
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        return a.dtype == b.dtype and len(a.shape) == len(b.shape)
    parts, others = children_of(a), children_of(b)
    return type(a) is type(b) and len(parts) == len(others) and all(map(same_structure, parts, others))


def dimensions(kind: Type) -> list[PrimExpr]:
    """Return all the dimensions of a type, from left to right."""
    return [size for tensor in kind.tensors() for size in tensor.shape]


def may_fit(given: Type, wanted: Type) -> bool:
    """Return whether a value of type `given` can have type `wanted` at run time."""
    return same_structure(given, wanted) and not any(
        isinstance(a, IntImm) and isinstance(b, IntImm) and a.value != b.value
        for a, b in zip(dimensions(given), dimensions(wanted))
    )
