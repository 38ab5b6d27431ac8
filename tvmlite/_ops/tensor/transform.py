"""Operators that move, repeat, join and cut elements, at places that depend on sizes alone."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import if_then_else, select
from tvmlite._core.ir.operators import as_index, is_const, maximum, minimum
from tvmlite._ops.base.broadcast import read_broadcast, require_broadcasts_to
from tvmlite._ops.base.registry import Size, choose, operator, require
from tvmlite._ops.base.shapes import (
    Index,
    agree,
    agree_all,
    as_int,
    as_list,
    as_sizes,
    constant,
    normalize_axes,
    normalize_axis,
    read,
    replaced,
    require_shape,
    simplify,
    stage,
)
from tvmlite._ops.base.tags import BROADCAST
from tvmlite._ops.tensor import pieces
from tvmlite._ops.tensor.create import HUGE, count_steps
from tvmlite._ops.tensor.reshape import flattened
from tvmlite._te.tensor import Tensor

STRIDE_RULE = "the stride of axis {0} must not be 0"


@operator("transpose")
def transpose(a: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Return `a` with its axes in the order `axes`, or reversed."""
    order = list(range(a.ndim))[::-1] if axes is None or not as_list(axes) else normalize_axes(axes, a.ndim)
    require(len(order) == a.ndim, "the axes {0} must name all {1} axes", order, a.ndim)
    source = [order.index(axis) for axis in range(a.ndim)]
    return stage([a.shape[axis] for axis in order], lambda index: read(a, [index[i] for i in source]), "T_transpose")


@operator("reverse")
def flip(a: Tensor, axis: int | Sequence[int] | None = 0) -> Tensor:
    """Return `a` with the elements along one axis, several or all in reverse order."""
    axes = range(a.ndim) if axis is None else normalize_axes(axis, a.ndim)

    def element(index: Index) -> PrimExpr:
        return read(a, replaced(index, {axis: a.shape[axis] - 1 - index[axis] for axis in axes}))

    return stage(a.shape, element, "T_reverse")


@operator("broadcast_to")
def broadcast_to(data: Tensor, shape: Sequence[Size]) -> Tensor:
    """Return `data` broadcast to `shape`."""
    target = as_sizes(shape)
    require_broadcasts_to(data.shape, target)
    return stage(target, lambda index: read_broadcast(data, index, target), "T_broadcast_to", BROADCAST)


@operator("broadcast_to_like")
def broadcast_to_like(data: Tensor, broadcast_type: Tensor) -> Tensor:
    """Return `data` broadcast to the shape of `broadcast_type`."""
    return broadcast_to(data, broadcast_type.shape)


def tiled_shape(shape: Sequence[PrimExpr], counts: Sequence[PrimExpr]) -> list[PrimExpr]:
    rank = max(len(shape), len(counts))
    extents, factors = ([as_index(1)] * (rank - len(sizes)) + list(sizes) for sizes in (shape, counts))
    return [extent * factor for extent, factor in zip(extents, factors)]


def tile_to(a: Tensor, shape: Sequence[PrimExpr]) -> Tensor:
    """Return `a` repeated to fill `shape`, whose last sizes are multiples of its own."""
    skipped = len(shape) - a.ndim

    def element(index: Index) -> PrimExpr:
        aligned = zip(index[skipped:], a.shape, shape[skipped:])
        return read(a, [position if extent is whole else position % extent for position, extent, whole in aligned])

    return stage(shape, element, "T_tile")


@operator("tile")
def tile(a: Tensor, reps: Sequence[Size]) -> Tensor:
    """Return the whole of `a` repeated `reps` times along each axis, as NumPy does."""
    return tile_to(a, [simplify(size) for size in tiled_shape(a.shape, as_sizes(reps, "reps"))])


@operator("repeat")
def repeat(a: Tensor, repeats: Size, axis: int | None) -> Tensor:
    """Return `a` with each element repeated `repeats` times along `axis`. None flattens first."""
    source = flattened(a) if axis is None or a.ndim == 0 else a
    along, (count,) = normalize_axis(axis or 0, source.ndim), as_sizes([repeats], "repeats")
    shape = replaced(source.shape, {along: simplify(source.shape[along] * count)})
    return stage(shape, lambda index: read(source, replaced(index, {along: index[along] // count})), "T_repeat")


def _require_one_dtype(tensors: Sequence[Tensor]) -> None:
    if len({tensor.dtype for tensor in tensors}) > 1:
        raise TVMTypeError("the tensors must have one dtype")


def _require_one_rank(tensors: Sequence[Tensor]) -> None:
    require(len({tensor.ndim for tensor in tensors}) == 1, "the tensors must have one rank")


def _common_size(tensors: Sequence[Tensor], axis: int) -> PrimExpr:
    return agree_all((tensor.shape[axis] for tensor in tensors), f"the sizes of axis {axis}")


def _piecewise(position: PrimExpr, starts: Sequence[Size], piece: Callable[[int], PrimExpr]) -> PrimExpr:
    """Return `piece(n)` for the last n whose start is not above `position`, by bisection."""

    def among(first: int, stop: int) -> PrimExpr:
        if stop - first == 1:
            return piece(first)
        middle = (first + stop) // 2
        return if_then_else(position < starts[middle], among(first, middle), among(middle, stop))

    return among(0, len(starts))


@operator("concatenate")
def concatenate(a_tuple: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Return the tensors joined along an axis that they have."""
    _require_one_dtype(a_tuple)
    _require_one_rank(a_tuple)
    shape = list(a_tuple[0].shape)
    along = normalize_axis(axis, len(shape))
    for other in range(len(shape)):
        if other != along:
            shape[other] = _common_size(a_tuple, other)
    parts = [tensor for tensor in a_tuple if not is_const(tensor.shape[along], 0)] or a_tuple[:1]
    lengths = [tensor.shape[along] for tensor in parts]
    if len(parts) > pieces.FEW_PIECES:
        return pieces.joined(parts, lengths, replaced(shape, {along: simplify(sum(lengths))}), along)
    *starts, shape[along] = accumulate(lengths, lambda a, b: simplify(a + b), initial=as_index(0))

    def element(index: Index) -> PrimExpr:
        position = index[along]
        return _piecewise(position, starts, lambda n: read(parts[n], replaced(index, {along: position - starts[n]})))

    return stage(shape, element, "T_concat")


@operator("stack")
def stack(a: Sequence[Tensor], axis: int) -> Tensor:
    """Return tensors of one shape joined along a new axis."""
    _require_one_dtype(a)
    new = normalize_axis(axis, a[0].ndim + 1)
    if len(a) > pieces.FEW_PIECES:
        _require_one_rank(a)
        shape = [_common_size(a, old) for old in range(a[0].ndim)]
        return pieces.joined(a, [as_index(1)] * len(a), [*shape[:new], as_index(len(a)), *shape[new:]], new)
    shape = list(a[0].shape)
    for tensor in a[1:]:
        require_shape(tensor, shape, "every tensor")

    def element(index: Index) -> PrimExpr:
        return _piecewise(index[new], range(len(a)), lambda n: read(a[n], index[:new] + index[new + 1 :]))

    return stage([*shape[:new], len(a), *shape[new:]], element, "T_stack")


class Cut(NamedTuple):
    """The elements that a slice takes from one axis."""

    first: PrimExpr
    step: PrimExpr
    length: PrimExpr


def _bound(value: Any, extent: PrimExpr, forwards: PrimExpr, is_begin: bool) -> PrimExpr:
    """Return a slice's bound counted from the front and clamped, as in Python."""
    low, high = select(forwards, 0, as_index(-1)), select(forwards, extent, extent - 1)
    if value is None:
        return select(forwards, low, high) if is_begin else select(forwards, high, low)
    number = constant(value)
    # Exporters write the limits of int64 for "to the end".
    if number is not None and abs(number) >= HUGE:
        return high if number > 0 else low
    position = as_index(value)
    return select(position < 0, maximum(position + extent, low), minimum(position, high))


def cut_axis(extent: PrimExpr, begin: Any, end: Any, stride: Any = None, slice_mode: str = "end") -> Cut:
    """Return what `begin:end:stride` takes from an axis. In the mode "size", `end` is a length, or -1 for the rest."""
    step = as_index(1 if stride is None or slice_mode == "size" else stride)
    step = maximum(minimum(step, HUGE), -HUGE)
    first = _bound(begin, extent, step > 0, is_begin=True)
    if slice_mode == "size" and end is not None:
        size = as_index(end)
        return Cut(first, step, select(size < 0, extent - first, minimum(size, extent - first)))
    return Cut(first, step, count_steps(first, _bound(end, extent, step > 0, is_begin=False), step))


def cut_axes(a: Tensor, begin: Any, end: Any, strides: Any, axes: Any, slice_mode: str) -> dict[int, Cut]:
    """Return the cut of each axis that the arguments of `strided_slice` name."""
    choose("slice_mode", slice_mode, ("end", "size"))
    columns = [[] if values is None else as_list(values) for values in (begin, end, strides)]
    count = max(map(len, columns))
    named = list(range(min(count, a.ndim))) if axes is None else normalize_axes(axes, a.ndim)
    require(count <= len(named), "there are bounds for {0} axes, but only {1} axes to slice", count, len(named))
    rows = zip(*(column + [None] * (count - len(column)) for column in columns))
    return {axis: cut_axis(a.shape[axis], row[0], row[1], row[2], slice_mode) for axis, row in zip(named, rows)}


def take_cuts(a: Tensor, cuts: dict[int, Cut], name: str = "T_strided_slice") -> Tensor:
    """Return the part of `a` that `cuts` describes, which must lie inside it."""

    def element(index: Index) -> PrimExpr:
        return read(a, replaced(index, {axis: cut.first + index[axis] * cut.step for axis, cut in cuts.items()}))

    return stage(replaced(a.shape, {axis: cut.length for axis, cut in cuts.items()}), element, name)


def _simplified(cut: Cut) -> Cut:
    return Cut(*map(simplify, cut))


@operator("strided_slice")
def strided_slice(
    a: Tensor,
    begin: Sequence[Size | None],
    end: Sequence[Size | None],
    strides: Sequence[Size] | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
) -> Tensor:
    """Return a[begin:end:strides] on the first axes, or on `axes`, clamped as in Python.

    With `slice_mode="size"`, `end` holds lengths, -1 meaning the rest, and `strides` is ignored.
    """
    cuts = cut_axes(a, begin, end, strides, axes, slice_mode)
    for axis, cut in cuts.items():
        require(cut.step != 0, STRIDE_RULE, axis)
    return take_cuts(a, {axis: _simplified(cut) for axis, cut in cuts.items()})


@operator("split")
def split(ary: Tensor, indices_or_sections: int | Sequence[Size], axis: int = 0) -> list[Tensor]:
    """Return `ary` cut along `axis` into a number of equal parts, or at a list of positions."""
    along = normalize_axis(axis, ary.ndim)
    extent = ary.shape[along]
    if isinstance(indices_or_sections, Sequence) or getattr(indices_or_sections, "ndim", 0) > 0:
        cuts = [cut_axis(extent, *bounds) for bounds in pairwise([0, *as_list(indices_or_sections), None])]
    else:
        count = as_int(indices_or_sections, "the number of sections")
        require((extent % count == 0) & (count > 0), "the size {0} does not split into {1} equal parts", extent, count)
        cuts = [Cut(extent // count * part, as_index(1), extent // count) for part in range(count)]
    return _parts(ary, [_simplified(cut) for cut in cuts], along)


@operator("split_by_lengths")
def split_by_lengths(data: Tensor, lengths: Sequence[Size], axis: int) -> list[Tensor]:
    """Return `data` cut along `axis` into parts of the given lengths."""
    sizes, along = as_sizes(lengths, "the lengths"), normalize_axis(axis, data.ndim)
    *starts, total = accumulate(sizes, initial=as_index(0))
    agree(total, data.shape[along], "the sum of the lengths and the size of the axis")
    return _parts(data, [Cut(start, as_index(1), size) for start, size in zip(starts, sizes)], along)


def _parts(a: Tensor, cuts: Sequence[Cut], axis: int) -> list[Tensor]:
    if len(cuts) > pieces.FEW_PIECES:
        return pieces.cut(a, [cut.first for cut in cuts], [cut.length for cut in cuts], axis)
    return [take_cuts(a, {axis: cut}, "T_split") for cut in cuts]
