"""Operators that see the memory which eager mode would keep a tensor in, and not only its elements."""

from collections.abc import Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import flat, positions, reshape
from tvmlite._frontends.common.building import apply, cast, is_same, size
from tvmlite._frontends.torch.converters.shapes import broadcast
from tvmlite._frontends.torch.promotion import as_tensor
from tvmlite._frontends.torch.view import NodeView, Storage, Table, Unsupported
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size


def _read(storage: Storage, sizes: Sequence[Size], strides: Sequence[Size], offset: Size | None) -> Expr:
    """Return what lies at `strides` from `offset` on, or from where the operand begins."""
    first = size((storage.offset if offset is None else offset) - storage.start)
    try:
        return apply("slicing.strided", flat(storage.base), shape=tuple(sizes), strides=tuple(strides), offset=first)
    except TVMValueError:
        raise Unsupported("that reaches beyond the tensor which it views") from None


def _as_strided(node: NodeView, x: Expr, sizes: Sequence[Size], strides: Sequence[Size], offset: Size | None) -> Expr:
    return _read(node.storage(), sizes, strides, offset)


def _as_strided_scatter(
    node: NodeView, x: Expr, source: Expr, sizes: Sequence[Size], strides: Sequence[Size], offset: Size | None
) -> Expr:
    storage = node.storage()
    if any(is_same(stride, 0) for stride in storage.strides):
        raise Unsupported("on an expanded tensor")
    memory = flat(storage.base)
    places = _read(storage._replace(base=positions(shape(memory)[0])), sizes, strides, offset)
    updates = broadcast(cast(source, dtype(x)), shape(places))
    written = apply("scatter_nd", memory, reshape(places, (1, *shape(places))), updates)
    return _read(storage._replace(base=written), shape(x), storage.strides, None)


def _resize(node: NodeView, x: Expr, sizes: Sequence[Size]) -> Expr:
    """Return the first elements in memory. Where eager mode leaves new ones undefined, they are zeros."""
    if node.storage().base is not x:
        raise Unsupported("on a view, or a tensor that is not contiguous")
    growth = size(product(sizes) - product(shape(x)))
    return reshape(apply("nn.pad", flat(x), pad_value=as_tensor(0, dtype(x)), pad_width=((0, growth),)), sizes)


CONVERTERS: Table = {
    "as_strided": _as_strided,
    "as_strided_copy": _as_strided,
    "as_strided_scatter": _as_strided_scatter,
    "resize": _resize,
}
