"""What a name in a graph stands for, and how it passes through a branch or a loop, which take only tensors.

A sequence is a Python list for as long as its length is known, and `Packed` from then on.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from tvmlite._core.arith.indices import product
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.operators import as_index
from tvmlite._frontends.common.axes import flat
from tvmlite._frontends.common.building import apply, constant, full, is_same, rank, size
from tvmlite._frontends.onnx.reading import Unsupported, type_name
from tvmlite._graph.ir.build import call, dtype, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr, If
from tvmlite._graph.ir.types import is_unknown
from tvmlite._ops.base.registry import Size

# Along each axis, the size that all tensors of a sequence have, or None.
SharedSizes = tuple[Size | None, ...]


class Unavailable(NamedTuple):
    """Stands for a value that we cannot make. With a `reason`, each node that reads it is reported for that.

    Integers of less than a byte have no dtype, but the operators that need none read them `unpacked`.
    """

    reason: str | None = None
    unpacked: Expr | None = None
    # The number that ONNX gives the type of those.
    code: int = 0


def packed_integers(unpacked: Expr, code: int) -> Unavailable:
    return Unavailable(f"on {type_name(code)}", unpacked, code)


@dataclass(frozen=True)
class Packed:
    """A sequence in the form that `_ops/selection/sequences.py` describes. Both its parts have room to grow."""

    data: Expr
    elements_used: Expr
    table: Expr
    length: Expr
    sizes: SharedSizes


Items = list[Expr] | Packed
SEQUENCE = list | Packed
# None is an optional that is empty.
Value = Expr | Items | Unavailable | None


def tensors_of(values: Iterable[Value]) -> list[Expr]:
    """Return the tensors that `values` are made of."""

    def parts(value: Value) -> list[Expr]:
        if isinstance(value, Packed):
            return [value.data, value.elements_used, value.table, value.length]
        if isinstance(value, Expr):
            return [value]
        return value if isinstance(value, list) else []

    return [part for value in values for part in parts(value)]


def with_tensors(values: Iterable[Value], tensors: Iterator[Expr]) -> list[Value]:
    """Undo `tensors_of`: return values of the same forms, made of the next `tensors`."""

    def remade(value: Value) -> Value:
        parts = [next(tensors) for _ in tensors_of([value])]
        if isinstance(value, Packed):
            return Packed(parts[0], parts[1], parts[2], parts[3], value.sizes)
        if isinstance(value, Expr):
            return parts[0]
        return parts if isinstance(value, list) else value

    return list(map(remade, values))


def form_of(value: Value) -> list[bool] | None:
    """Return which sizes vary in a packed sequence. It changes whenever `in_one_form` has changed a value."""
    return [size is None for size in value.sizes] if isinstance(value, Packed) else None


def in_one_form(a: Value, b: Value) -> tuple[Value, Value]:
    """Return two values, with sequences packed if that is what it takes for one to stand in the place of the other."""
    if not (isinstance(a, SEQUENCE) and isinstance(b, SEQUENCE)):
        if a is not b and not (isinstance(a, Expr) and isinstance(b, Expr)):
            raise Unsupported("on a value whose kind only a run decides, such as an optional that may be empty")
        return a, b
    if isinstance(a, list) and isinstance(b, list) and list(map(rank, a)) == list(map(rank, b)):
        return a, b
    return packed(a, b), packed(b, a)


def _shared_sizes(*sequences: Items) -> SharedSizes:
    shapes = [s for items in sequences for s in ([items.sizes] if isinstance(items, Packed) else map(shape, items))]
    if len(set(map(len, shapes))) > 1:
        raise Unsupported("on a sequence of several ranks, whose length or positions only a run decides")

    def shared(first: Size | None, *others: Size | None) -> Size | None:
        # A size without a name may be another on each trip of a loop.
        if first is None or is_unknown(as_index(first)):
            return None
        return first if all(other is not None and is_same(first, other) for other in others) else None

    return tuple(shared(*sizes) for sizes in zip(*shapes))


def packed(items: Items, *others: Items) -> Packed:
    """Return `items` in a form that could also hold `others`."""
    if not any((items, *others)):
        raise TVMValueError("the sequence is empty")
    sizes = _shared_sizes(items, *others)
    if isinstance(items, Packed):
        return replace(items, sizes=sizes)
    *starts, used = map(size, accumulate((product(shape(x)) for x in items), initial=as_index(0)))
    rows = [number for start, x in zip(starts, items) for number in (start, *shape(x))]
    table = size_tensor(rows, shape=(len(items), 1 + len(sizes)))
    data = apply("concatenate", list(map(flat, items))) if items else full([0], 0, dtype(tensors_of(others)[0]))
    return Packed(data, size_tensor([used], shape=()), table, constant(len(items), "int64"), sizes)


def _with_room(rows: Expr, row: Expr, used: Expr, more: Size) -> tuple[Expr, Expr]:
    """Return `rows` with room for `more` after those `used`, and where these end. It doubles when it is full."""
    held, end = shape(rows)[0], used + size_tensor([more], shape=())
    larger = call("loop.make_room", rows, row, count=size(2 * held + more))
    return If(end <= size_tensor([held], shape=()), rows, larger), end


def appended(items: Packed, item: Expr) -> Packed:
    """Return `items` and then `item`. Unless something else needs the old sequence, that copies only `item`."""
    sizes, start, elements = _shared_sizes(items, [item]), items.elements_used, flat(item)
    row = apply("concatenate", [flat(start), size_tensor(shape(item))])
    data, used = _with_room(items.data, constant(0, dtype(item)), start, shape(elements)[0])
    table, length = _with_room(items.table, row, items.length, 1)
    data = call("hlo.dynamic_update_slice", data, elements, [start])
    return Packed(data, used, call("loop.set_row", table, row, items.length), length, sizes)
