"""Axes, and the calls that rearrange or select elements along them."""

from collections.abc import Iterable, Sequence

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._frontends.common.building import apply, cast, constant, is_same, numbers, rank, where
from tvmlite._frontends.common.imported import shape_text
from tvmlite._graph.ir.build import call, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size


def axis_of(axis: Size, count: int, subject: str = "the axis") -> int:
    """Return `axis`, which may count from the end, as one of `count` axes."""
    if not isinstance(axis, int) or not -count <= axis < count:
        raise TVMValueError(f"{subject} must be from {-count} to {count - 1}, got {axis}")
    return axis % count


def distinct_axes(axes: Iterable[Size], x: Expr) -> list[int]:
    """Return axes of `x` in order, counted from the front and without repeats."""
    return sorted({axis_of(axis, rank(x)) for axis in axes})


def reshape(x: Expr, sizes: Sequence[Size]) -> Expr:
    """Return `x` with the shape `sizes`, in which 0 is a size like any other."""
    return x if tuple(sizes) == shape(x) else call("reshape", x, newshape=tuple(sizes), allowzero=True)


def has_shape(x: Expr, sizes: Sequence[Size]) -> bool:
    return rank(x) == len(sizes) and all(map(is_same, shape(x), sizes))


def has_no_elements(sizes: Sequence[Size]) -> bool:
    """Return whether a size is known to be 0."""
    return any(is_same(length, 0) for length in sizes)


def has_one_element(x: Expr) -> bool:
    """Return whether all sizes are known to be 1."""
    return all(is_same(length, 1) for length in shape(x))


def broadcast_to(x: Expr, sizes: Sequence[Size]) -> Expr:
    return x if has_shape(x, sizes) else call("broadcast_to", x, shape=tuple(sizes))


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


def transpose(x: Expr, *axes: int) -> Expr:
    return x if axes == tuple(range(rank(x))) else call("transpose", x, axes=axes)


def move_axis(x: Expr, source: int, destination: int) -> Expr:
    others = [axis for axis in range(rank(x)) if axis != axis_of(source, rank(x))]
    others.insert(axis_of(destination, rank(x)), source % rank(x))
    return transpose(x, *others)


def reverse(x: Expr, axes: Sequence[int]) -> Expr:
    return call("reverse", x, axis=axes) if axes else x


def section(x: Expr, axis: int, begin: Size, end: Size) -> Expr:
    """Return the part of `x` from `begin` up to `end` along `axis`."""
    return call("strided_slice", x, begin=(begin,), end=(end,), strides=(1,), axes=(axis,))


def pick(x: Expr, index: Expr | int, axis: int = 0) -> Expr:
    """Return the elements of `x` at `index` along `axis`. An index out of range is an error."""
    return call("take", x, constant(index, "int64") if isinstance(index, int) else index, axis=axis, mode="fast")


def from_start(indices: Expr, *lengths: Size) -> Expr:
    """Return `indices`, with the negative ones counted from the end. Several `lengths` apply along the last axis."""
    known = numbers(indices)
    if known is not None and min(known, default=0) >= 0:
        return indices
    indices, ends = cast(indices, "int64"), size_tensor(lengths, shape=() if len(lengths) == 1 else None)
    # An index below the axis stays as it is, for the error to show.
    return where(apply("logical_and", apply("less", indices, 0), indices >= -ends), indices + ends, indices)


def with_shape(x: Expr, sizes: Sequence[Size | None], subject: str) -> Expr:
    """Return `x`, which must have `sizes`: now if that can be told, or else when it runs. None is any size."""
    given = shape(x)
    wanted = [old if new is None else new for old, new in zip(given, sizes)]
    differs = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(given, wanted))
    if differs or len(given) != len(sizes):
        raise TVMTypeError(f"{subject} must have the shape {shape_text(sizes)}, got {shape_text(given)}")
    if all(map(is_same, given, wanted)):
        return x
    return call("check_shape", x, shape=wanted, subject=subject)
