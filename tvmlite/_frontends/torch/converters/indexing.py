"""Operators that read or write at places that tensors give. An index out of range is an error, as in eager mode."""

import math
from collections.abc import Sequence
from functools import partial

from tvmlite._frontends.common.axes import (
    axis_of,
    flat,
    from_start,
    has_no_elements,
    has_one_element,
    move_axis,
    pick,
    positions,
    reshape,
    reverse,
    scalar,
    section,
)
from tvmlite._frontends.common.building import apply, cast, full, is_float, is_same, rank, size, where
from tvmlite._frontends.torch.converters.shapes import broadcast, with_an_axis
from tvmlite._frontends.torch.promotion import Operand, as_tensor, widened
from tvmlite._frontends.torch.view import NodeView, Table, Unsupported
from tvmlite._graph.ir.build import dtype, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size

# What stands between the brackets of x[i, :, j], with None for a whole axis.
Subscript = Sequence[Expr | None]

_MODES = {
    "update": "update", "add": "add", "sum": "add", "mean": "add", "multiply": "mul", "prod": "mul", "amin": "min",
    "amax": "max",
}  # fmt: skip
_BOOL_MODES = {"add": "max", "mul": "min"}
_BAG_REDUCTIONS = ("sum", "mean", "amax")


def _is_mask(index: Expr) -> bool:
    return dtype(index) in ("bool", "uint8")


def _nonzero(x: Expr) -> Expr:
    return cast(apply("argwhere", x), "int64")


def _without_masks(subscript: Subscript) -> list[Expr | None]:
    """Return `subscript` with the coordinates of a mask's true elements in its place, and no whole axes at the end."""
    indices: list[Expr | None] = []
    for index in subscript:
        if index is None or not _is_mask(index):
            indices.append(index)
        elif not rank(index):
            raise Unsupported("with a mask of rank 0")
        else:
            found = _nonzero(index)
            indices += [pick(found, axis, 1) for axis in range(rank(index))]
    while indices and indices[-1] is None:
        indices.pop()
    return indices


def _first_indexed_axis(indices: Subscript) -> int:
    """Return where x[indices] has the axes of the index tensors: in their place if those are neighbours, else first."""
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    return axes[0] if axes[-1] - axes[0] < len(axes) else 0


def _for_every_axis(x: Expr, indices: Subscript) -> list[Expr]:
    """Return an equal subscript without whole axes: x[:, i] is x[arange(n)[:, None], i]."""
    given = [index for index in indices if index is not None]
    first, depth = _first_indexed_axis(indices), max(map(rank, given))
    count = len(indices) - len(given) + depth
    free = (place for place in range(count) if not first <= place < first + depth)
    later = [1] * (count - first - depth)
    return [
        positions(length, next(free), count) if index is None else reshape(index, (*shape(index), *later))
        for index, length in zip(indices, shape(x))
    ]


def _index(node: NodeView, x: Expr, subscript: Subscript) -> Expr:
    *earlier, last = indices = _without_masks(subscript)
    if last is not None and all(index is None for index in earlier):
        return pick(x, from_start(last, shape(x)[len(earlier)]), len(earlier))
    return apply("adv_index", [x, *_for_every_axis(x, indices)])


def _write(x: Expr, coordinates: Sequence[Expr], values: Expr, mode: str) -> Expr:
    """Return `x` with `values` written or combined, in order, at the `coordinates` of its first axes. All broadcast."""
    sizes: Sequence[Size] = ()
    for plane in coordinates:
        sizes = shape(apply("broadcast.expand", plane, shape=tuple(sizes)))
    places = apply("stack", [broadcast(cast(plane, "int64"), sizes) for plane in coordinates], axis=0)
    updates = broadcast(cast(values, dtype(x)), (*sizes, *shape(x)[len(coordinates) :]))
    return apply("scatter_nd", x, places, updates, mode=_BOOL_MODES.get(mode, mode) if dtype(x) == "bool" else mode)


def _reduce(x: Expr, coordinates: Sequence[Expr], values: Expr, reduction: str, include_self: bool = True) -> Expr:
    """Return what `_write` does for one of torch's reductions. Where nothing is written, `x` stays in any case."""
    mode = _MODES[reduction]
    if is_float(x) and mode in ("add", "mul"):
        x, values = widened(x, dtype(x)), widened(values, dtype(x))
    if not include_self:
        # Any of the values will do as the start of a minimum or a maximum.
        start = values if mode in ("min", "max") else as_tensor(int(mode == "mul"), dtype(x))
        x = _write(x, coordinates, start, "update")
    result = _write(x, coordinates, values, mode)
    if reduction != "mean":
        return result
    counts = _write(full(shape(x), include_self, "int64"), coordinates, as_tensor(1, "int64"), "add")
    divisors = apply("maximum", counts, 1)
    if is_float(x):
        return apply("divide", result, cast(divisors, dtype(x)))
    return apply("floor_divide", cast(result, "int64"), divisors)


def _index_put(node: NodeView, x: Expr, subscript: Subscript, values: Expr, accumulate: bool) -> Expr:
    given = [(axis, index) for axis, index in enumerate(subscript) if index is not None]
    (axis, mask), values = given[0], as_tensor(values, dtype(x))
    if len(given) == 1 and _is_mask(mask) and not accumulate and has_one_element(values):
        # Nothing then depends on how many elements the mask selects.
        chosen = reshape(cast(mask, "bool"), (*shape(mask), *[1] * (rank(x) - axis - rank(mask))))
        return where(chosen, scalar(values), x)
    if not rank(x):
        raise Unsupported("on a tensor of rank 0")
    indices = _without_masks(subscript)
    indices = [None if index is None else from_start(index, length) for index, length in zip(indices, shape(x))]
    return _write(x, _for_every_axis(x, indices), values, "add" if accumulate else "update")


def _index_select(node: NodeView, x: Expr, axis: int, index: Expr) -> Expr:
    return pick(with_an_axis(x), flat(index) if rank(x) else scalar(index), axis)


def _index_reduce(
    node: NodeView, x: Expr, axis: int, index: Expr, source: Expr, reduction: str, include_self: bool = True
) -> Expr:
    data = with_an_axis(x)
    coordinates = _for_every_axis(data, [*[None] * axis_of(axis, rank(data)), flat(index)])
    return reshape(_reduce(data, coordinates, source, reduction, include_self), shape(x))


def _index_add(node: NodeView, x: Expr, axis: int, index: Expr, source: Expr, alpha: Operand) -> Expr:
    if not (isinstance(alpha, int | float) and alpha == 1):
        source = apply("logical_and" if dtype(x) == "bool" else "multiply", source, as_tensor(alpha, dtype(x)))
    return _index_reduce(node, x, axis, index, source, "add")


def _gather(node: NodeView, x: Expr, axis: int, index: Expr, sparse_grad: bool) -> Expr:
    if has_no_elements(shape(index)):
        return full(node.shape, 0, node.dtype)
    return reshape(apply("gather", with_an_axis(x), with_an_axis(index), axis=axis), shape(index))


def _scatter(
    node: NodeView, x: Expr, axis: int, index: Expr, source: Operand, reduction: str = "update",
    include_self: bool = True,
) -> Expr:  # fmt: skip
    if has_no_elements(shape(index)):
        return x
    data, index, values = with_an_axis(x), with_an_axis(index), as_tensor(source, dtype(x))
    if not all(map(is_same, shape(values), shape(index))):
        values = apply("slice_like", values, index)
    coordinates = [positions(length, own, rank(index)) for own, length in enumerate(shape(index))]
    coordinates[axis] = index
    return reshape(_reduce(data, coordinates, values, reduction, include_self), shape(x))


def _put(node: NodeView, x: Expr, index: Expr, source: Expr, accumulate: bool) -> Expr:
    return reshape(_index_put(node, flat(x), [flat(index)], flat(source), accumulate), shape(x))


def _masked_scatter(node: NodeView, x: Expr, mask: Expr, source: Expr) -> Expr:
    chosen, values = broadcast(cast(mask, "bool"), node.shape), flat(source)
    counts = reshape(apply("cumsum", cast(flat(chosen), "int64"), axis=0), node.shape)
    counts = apply("indexing.within", counts, most=shape(values)[0], what="the number of true elements of the mask")
    # One more in front makes a count the position, also where nothing has been taken yet.
    return where(
        chosen, pick(apply("nn.pad", values, pad_value=as_tensor(0, dtype(x)), pad_width=((1, 0),)), counts), x
    )


def _masked_select(node: NodeView, x: Expr, mask: Expr) -> Expr:
    x = apply("broadcast.expand", x, shape=shape(mask))
    return _index(node, flat(x), [flat(broadcast(mask, shape(x)))])


def _diagonal_subscript(x: Expr, length: Size, offset: int, first: int, second: int) -> Subscript:
    subscript: list[Expr | None] = [None] * rank(x)
    for axis, start in (first, max(-offset, 0)), (second, max(offset, 0)):
        subscript[axis] = apply("add", positions(length), start)
    return subscript


def _diagonal(node: NodeView, x: Expr, offset: int, first: int, second: int) -> Expr:
    subscript = _diagonal_subscript(x, node.shape[-1], offset, first, second)
    return move_axis(_index(node, x, subscript), _first_indexed_axis(subscript), -1)


def _diagonal_scatter(node: NodeView, x: Expr, source: Expr, offset: int, first: int, second: int) -> Expr:
    subscript = _diagonal_subscript(x, shape(source)[-1], offset, first, second)
    return _index_put(node, x, subscript, move_axis(source, -1, _first_indexed_axis(subscript)), False)


def _pad_backward(mode: str, node: NodeView, gradient: Expr, x: Expr, widths: Sequence[Size]) -> Expr:
    """Add each element of `gradient` to the one that the padding copied it from, one axis at a time."""
    for axis, pair in zip(reversed(range(rank(x))), zip(widths[::2], widths[1::2])):
        length, zero = shape(x)[axis], as_tensor(0, "int64")
        origins = apply("nn.pad", positions(length), pad_value=zero, pad_width=(pair,), pad_mode=mode)
        zeros = full((*shape(gradient)[:axis], *shape(x)[axis:]), 0, node.dtype)
        gradient = _index_reduce(node, zeros, axis, origins, gradient, "add")
    return gradient


def _embedding_bag(
    node: NodeView, table: Expr, indices: Expr, offsets: Expr, scale_grad_by_freq: bool, mode: int, sparse: bool,
    weights: Expr | None, include_last_offset: bool, padding_index: int,
) -> list[Expr | None]:  # fmt: skip
    if any(map(node.wants, (1, 2, 3))):
        raise Unsupported("with the results that only its gradient needs")
    (count, width), (length,) = node.shape, shape(indices)
    rows = widened(pick(table, indices), node.dtype)
    if weights is not None:
        rows = rows * reshape(cast(weights, dtype(rows)), (length, 1))
    starts = apply("indexing.within", cast(offsets, "int64"), most=length, what="each offset")
    bags = apply("subtract", apply("searchsorted", starts, positions(length), right=True), 1)
    # A further bag takes the padding, and what follows the last offset.
    bags = where(apply("equal", indices, padding_index), size_tensor([count], shape=()), bags)
    zeros, reduction = full((size(count + 1), width), 0, dtype(rows)), _BAG_REDUCTIONS[mode]
    if reduction == "amax":
        # Eager mode keeps a NaN only if it comes first in its bag.
        firsts = _write(zeros, [reverse(bags, (0,))], reverse(rows, (0,)), "update")
        reduced = _write(firsts, [bags], where(apply("isnan", rows), -math.inf, rows), "max")
    else:
        reduced = _reduce(zeros, [bags], rows, reduction, include_self=False)
    return [section(reduced, 0, 0, count), None, None, None]


CONVERTERS: Table = {
    **dict.fromkeys(("_embedding_bag", "_embedding_bag_forward_only"), _embedding_bag),
    **dict.fromkeys(("index.Tensor", "_unsafe_index.Tensor"), _index),
    **dict.fromkeys(("index_put", "_unsafe_index_put"), _index_put),
    **dict.fromkeys(("diagonal", "diagonal_copy"), _diagonal),
    **dict.fromkeys(("scatter", "scatter_reduce"), _scatter),
    **{f"reflection_pad{count}d_backward": partial(_pad_backward, "reflect") for count in (1, 2, 3)},
    **{f"replication_pad{count}d_backward": partial(_pad_backward, "edge") for count in (1, 2, 3)},
    "diagonal_scatter": _diagonal_scatter,
    "embedding": lambda node, table, indices, *for_the_gradient: pick(table, indices),
    "gather": _gather,
    "index_add": _index_add,
    "index_copy": partial(_index_reduce, reduction="update"),
    "index_reduce": _index_reduce,
    "index_select": _index_select,
    "masked_scatter": _masked_scatter,
    "masked_select": _masked_select,
    "nonzero": lambda node, x: _nonzero(x),
    "put": _put,
    "scatter_add": partial(_scatter, reduction="add"),
}
