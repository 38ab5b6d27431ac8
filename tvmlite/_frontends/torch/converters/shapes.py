"""Operators that lay out the same elements in another way, or cut, join and pad them at places that sizes give."""

from collections.abc import Sequence
from functools import partial

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.operators import as_index
from tvmlite._frontends.common.axes import axis_of, broadcast_to, move_axis, pick, reshape, reverse, transpose
from tvmlite._frontends.common.building import apply, cast, constant, is_same, rank, size
from tvmlite._frontends.torch.promotion import Operand, as_tensor
from tvmlite._frontends.torch.view import NodeView, Table, Unsupported
from tvmlite._graph.ir.build import dtype, fields_of, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size
from tvmlite._ops.tensor.indexing import from_start
from tvmlite._ops.tensor.slicing import cut_axis


def with_an_axis(x: Expr) -> Expr:
    """Return a scalar as a vector of one element, which is how torch takes it where an axis is named."""
    return x if rank(x) else reshape(x, (1,))


def broadcast(x: Expr, sizes: Sequence[Size]) -> Expr:
    """Return `x` broadcast to `sizes`. As in an assignment, it may have further leading axes of length 1."""
    return broadcast_to(reshape(x, shape(x)[max(rank(x) - len(sizes), 0) :]), sizes)


def _reshaped(node: NodeView, x: Expr, *arguments: object) -> Expr:
    return reshape(x, node.shape)


def _view_as_dtype(node: NodeView, x: Expr, element: str) -> Expr:
    if element == "bool" and dtype(x) != "bool":
        raise Unsupported("to bool")
    x = cast(x, "uint8") if dtype(x) == "bool" else x
    old, new = get_dtype(dtype(x)).bits, get_dtype(element).bits
    if old == new:
        return apply("reinterpret", x, dtype=element)
    parts = reshape(x, (*node.shape, new // old)) if old < new else x
    return reshape(apply("elementwise.bitcast", parts, dtype=element), node.shape)


def _swap_axes(node: NodeView, x: Expr, first: int = 0, second: int = -1) -> Expr:
    order = list(range(rank(x)))
    if order:
        order[first], order[second] = order[second], order[first]
    return transpose(x, *order)


def _slice(node: NodeView, x: Expr, axis: int, start: Size | None, end: Size | None, step: Size) -> Expr:
    axis = axis_of(axis, rank(x))
    if is_same(node.shape[axis], shape(x)[axis]):
        return x
    return apply("strided_slice", x, begin=(start,), end=(end,), strides=(step,), axes=(axis,))


def _narrow(node: NodeView, x: Expr, axis: int, start: Size, length: Size) -> Expr:
    return apply("strided_slice", x, begin=(start,), end=(length,), axes=(axis,), slice_mode="size")


def _position(index: Size, length: Size) -> Expr:
    """Return an index that may count from the end as a scalar that counts from the start."""
    return size_tensor([size(from_start(as_index(index), as_index(length)))], shape=())


def _with_block(x: Expr, block: Expr, axis: int, start: Expr) -> Expr:
    starts: list[Expr] = [constant(0, "int64")] * rank(x)
    starts[axis] = start
    return apply("hlo.dynamic_update_slice", x, cast(block, dtype(x)), starts)


def _slice_scatter(
    node: NodeView, x: Expr, block: Expr, axis: int, start: Size | None, end: Size | None, step: Size
) -> Expr:
    length = shape(x)[axis]
    if is_same(shape(block)[axis], length):
        return block
    first = size(cut_axis(as_index(length), start, end).first)
    if is_same(step, 1):
        return _with_block(x, block, axis, size_tensor([first], shape=()))
    earlier = axis_of(axis, rank(x))
    bounds = [*[0] * earlier, first], [*shape(x)[:earlier], length if end is None else end], [*[1] * earlier, step]
    return apply("strided_set", x, cast(block, dtype(x)), *map(size_tensor, bounds))


def _select_scatter(node: NodeView, x: Expr, row: Expr, axis: int, index: Size) -> Expr:
    length = shape(x)[axis]
    start = apply("indexing.within", _position(index, length), most=size(length - 1), what="the index")
    return _with_block(x, apply("expand_dims", row, axis=axis), axis, start)


def _cat(node: NodeView, parts: Sequence[Expr], axis: int) -> Expr:
    # An empty vector may be joined to a tensor of any rank.
    filled = [cast(part, node.dtype) for part in parts if rank(part) == len(node.shape)]
    return filled[0] if len(filled) == 1 else apply("concatenate", filled, axis=axis if len(node.shape) > 1 else 0)


def _split(node: NodeView, x: Expr, lengths: object, axis: int) -> list[Expr]:
    if not node.shapes:
        return []
    return fields_of(apply("split_by_lengths", x, lengths=tuple(sizes[axis] for sizes in node.shapes), axis=axis))


def _unbind(node: NodeView, x: Expr, axis: int) -> list[Expr]:
    if not node.shapes:
        return []
    parts = fields_of(apply("split_by_lengths", x, lengths=(1,) * len(node.shapes), axis=axis))
    return [reshape(part, node.shape) for part in parts]


def _unfold(node: NodeView, x: Expr, axis: int, span: int, step: int) -> Expr:
    if not rank(x):
        return broadcast(x, node.shape)
    windows = apply("sliding_window", move_axis(x, axis, -1), axis=-1, window_shape=(span,), strides=(step,))
    return move_axis(windows, -2, axis_of(axis, rank(x)))


def _pad(mode: str, node: NodeView, x: Expr, widths: Sequence[Size], value: Operand = 0) -> Expr:
    """Pad `x` by pairs of `widths`, of which the first is for the last axis."""
    pairs = [*zip(widths[::2], widths[1::2]), *[(0, 0)] * (rank(x) - len(widths) // 2)]
    return apply("nn.pad", x, pad_value=as_tensor(value, dtype(x)), pad_width=tuple(pairs[::-1]), pad_mode=mode)


def _triangle(upper: bool, node: NodeView, x: Expr, diagonal: Size) -> Expr:
    return apply("trilu", x, as_tensor(diagonal, "int64"), upper=upper)


_VIEWS: Table = {
    **dict.fromkeys(("alias", "detach", "lift_fresh"), lambda node, x: x),
    **dict.fromkeys(("squeeze", "unsqueeze", "view"), _reshaped),
    "expand": lambda node, x, sizes, implicit: broadcast(x, node.shape),
    "permute": lambda node, x, axes: transpose(x, *(axis_of(axis, rank(x)) for axis in axes)),
    "select": lambda node, x, axis, index: pick(x, _position(index, shape(x)[axis]), axis),
    "slice": _slice,
    "split": _split,
    "split_with_sizes": _split,
    "t": _swap_axes,
    "transpose": _swap_axes,
    "unbind": _unbind,
    "unfold": _unfold,
}
CONVERTERS: Table = {
    **_VIEWS,
    # A graph has only values, so it cannot tell a view from a copy.
    **{f"{name}_copy": convert for name, convert in _VIEWS.items()},
    **dict.fromkeys(("view.dtype", "view_copy.dtype"), _view_as_dtype),
    **{f"reflection_pad{count}d": partial(_pad, "reflect") for count in (1, 2, 3)},
    **{f"replication_pad{count}d": partial(_pad, "edge") for count in (1, 2, 3)},
    "_unsafe_view": _reshaped,
    "cat": _cat,
    "clone": lambda node, x: x,
    "constant_pad_nd": partial(_pad, "constant"),
    "copy": lambda node, x, source: broadcast(as_tensor(source, node.dtype), node.shape),
    "flip": lambda node, x, axes: reverse(x, tuple(axes) if rank(x) else ()),
    "narrow_copy": _narrow,
    "repeat": lambda node, x, counts: apply("tile", x, reps=tuple(counts)) if counts else x,
    "select_scatter": _select_scatter,
    "slice_scatter": _slice_scatter,
    "stack": lambda node, parts, axis: apply("stack", [cast(part, node.dtype) for part in parts], axis=axis),
    "tril": partial(_triangle, False),
    "triu": partial(_triangle, True),
}
