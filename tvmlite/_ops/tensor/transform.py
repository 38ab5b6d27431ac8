"""Operators that reorder and repeat elements."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._ops.base.arguments import as_list, as_sizes, normalize_axes, normalize_axis
from tvmlite._ops.base.broadcast import broadcast_shapes, read_broadcast, require_broadcasts_to
from tvmlite._ops.base.dynamic_forms import entries, not_huge, register_dynamic_form, size_vector
from tvmlite._ops.base.registry import Arguments, Size, operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.shapes import Index, replaced, simplify, stage
from tvmlite._ops.base.tags import BROADCAST
from tvmlite._ops.tensor.reshape import flattened
from tvmlite._te.tensor import Tensor


def _axis_order(a: Tensor, axes: Sequence[int] | None) -> list[int]:
    return list(range(a.ndim))[::-1] if axes is None or not as_list(axes) else normalize_axes(axes, a.ndim)


def _moves_only_unit_axes(arguments: Arguments) -> bool:
    a = arguments["a"]
    moved = [axis for axis in _axis_order(a, arguments.get("axes")) if not is_const(a.shape[axis], 1)]
    return moved == sorted(moved)


@operator("transpose", is_view=_moves_only_unit_axes)
def transpose(a: Tensor, axes: Sequence[int] | None = ()) -> Tensor:
    """Return `a` with its axes in the order `axes`, or reversed."""
    order = _axis_order(a, axes)
    require(len(order) == a.ndim, "the axes {0} must name all {1} axes", order, a.ndim)
    source = [order.index(axis) for axis in range(a.ndim)]
    return stage([a.shape[axis] for axis in order], lambda index: a(*[index[i] for i in source]), "T_transpose")


@operator("reverse")
def flip(a: Tensor, axis: int | Sequence[int] | None = 0) -> Tensor:
    """Return `a` with the elements along one axis, several or all in reverse order."""
    axes = range(a.ndim) if axis is None else normalize_axes(axis, a.ndim)

    def element(index: Index) -> PrimExpr:
        return a(*replaced(index, {axis: a.shape[axis] - 1 - index[axis] for axis in axes}))

    return stage(a.shape, element, "T_reverse")


@operator("broadcast_to")
def broadcast_to(data: Tensor, shape: Sequence[Size]) -> Tensor:
    """Return `data` broadcast to `shape`."""
    target = as_sizes(shape)
    require_broadcasts_to(data.shape, target)
    return stage(target, lambda index: read_broadcast(data, index, target), "T_broadcast_to", BROADCAST)


register_dynamic_form("broadcast_to", "shape")


@operator("broadcast.expand")
def expand(data: Tensor, shape: Sequence[Size]) -> Tensor:
    """Return `data` broadcast with `shape`, in which a 1 keeps the size that the data has."""
    whole = broadcast_shapes(data.shape, as_sizes(shape))
    return stage(whole, lambda index: read_broadcast(data, index, whole), "T_expand", BROADCAST)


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
        return a(*[position if extent is whole else position % extent for position, extent, whole in aligned])

    return stage(shape, element, "T_tile")


@operator("tile")
def tile(a: Tensor, reps: Sequence[Size]) -> Tensor:
    """Return the whole of `a` repeated `reps` times along each axis, as NumPy does."""
    return tile_to(a, [simplify(size) for size in tiled_shape(a.shape, as_sizes(reps, "reps"))])


def _tile_sizes(a: Tensor, reps: Tensor) -> Tensor:
    counts = entries(reps, "reps")
    positive = (all_of(True, *(count >= 0 for count in counts)), "reps must not be negative, got {0}", counts)
    sizes = tiled_shape(a.shape, counts)
    return size_vector(sizes[len(sizes) - len(counts) :], positive, not_huge([*a.shape, *counts]))


@operator("dyn.tile", sizes=_tile_sizes, static_form="tile")
def dyn_tile(a: Tensor, reps: Tensor, *, sizes: Sequence[Size]) -> Tensor:
    """Return `tile` for counts that are a tensor."""
    return tile_to(a, [*a.shape[: max(a.ndim - len(sizes), 0)], *map(as_index, sizes)])


@operator("repeat")
def repeat(a: Tensor, repeats: Size, axis: int | None) -> Tensor:
    """Return `a` with each element repeated `repeats` times along `axis`. None flattens first."""
    source = flattened(a) if axis is None or a.ndim == 0 else a
    along, (count,) = normalize_axis(axis or 0, source.ndim), as_sizes([repeats], "repeats")
    shape = replaced(source.shape, {along: simplify(source.shape[along] * count)})
    return stage(shape, lambda index: source(*replaced(index, {along: index[along] // count})), "T_repeat")


@operator("meshgrid", count_results=lambda arguments: len(arguments["a_tuple"]))
def meshgrid(a_tuple: Sequence[Tensor], indexing: str = "ij") -> list[Tensor]:
    """Return each vector or scalar repeated over a grid that has an axis for each. "xy" swaps the first two axes."""
    choose("indexing", indexing, ("ij", "xy"))
    require(all(tensor.ndim <= 1 for tensor in a_tuple), "the inputs must be vectors or scalars")
    axes = list(range(len(a_tuple)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    vectors = [flattened(tensor) for tensor in a_tuple]
    shape = [vectors[axis].shape[0] for axis in axes]

    def grid(vector: Tensor, axis: int) -> Tensor:
        return stage(shape, lambda index: vector(index[axis]), "T_meshgrid", BROADCAST)

    return list(map(grid, vectors, axes))


@operator("sliding_window")
def sliding_window(data: Tensor, axis: int, window_shape: Sequence[Size], strides: Sequence[Size]) -> Tensor:
    """Return each place of a window that slides over the axes from `axis` on. The window's own axes come last."""
    first, spans, steps = normalize_axis(axis, data.ndim), as_sizes(window_shape), as_sizes(strides, "strides")
    extents = data.shape[first:]
    require(len(spans) == len(steps) == len(extents), "there must be a size and a stride for {0} axes", len(extents))
    for extent, span, step in zip(extents, spans, steps):
        require(step > 0, "strides must be positive, got {0}", steps)
        require(span <= extent, "a window of {0} does not fit in {1}", spans, extents)
    counts = [simplify((extent - span) // step + 1) for extent, span, step in zip(extents, spans, steps)]

    def element(index: Index) -> PrimExpr:
        moving = zip(index[first : data.ndim], steps, index[data.ndim :])
        return data(*index[:first], *[place * step + offset for place, step, offset in moving])

    return stage([*data.shape[:first], *counts, *spans], element, "T_sliding_window")
