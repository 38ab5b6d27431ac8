"""Where eager mode would keep the elements of a tensor, as the fake values of a graph tell."""

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tvmlite._frontends.common.axes import transpose
from tvmlite._frontends.torch.scalars import Symbols
from tvmlite._frontends.torch.view import Storage, Unsupported
from tvmlite._graph.ir.nodes import Expr


def storage_of(node: Node, values: Mapping[Node, Any], symbols: Symbols) -> Storage:
    """Return the storage of the first operand of `node`."""
    if node.kwargs.get("memory_format") not in (None, torch.contiguous_format):
        raise Unsupported("with a memory format")
    operand = base = node.all_input_nodes[0]
    while (viewed := _viewed(base)) is not None:
        base = viewed
    own, whole = operand.meta["val"], base.meta["val"]
    numbers = [symbols.size(number) for number in (whole.storage_offset(), own.storage_offset(), *own.stride())]
    known = [number for number in numbers if number is not None]
    if len(known) < len(numbers) or not isinstance(values[base], Expr):
        raise Unsupported("on a tensor whose strides do not follow from the shapes")
    start, offset, *strides = known
    return Storage(transpose(values[base], *_order_in_memory(whole)), start, offset, tuple(strides))


def _viewed(node: Node) -> Node | None:
    """Return the node whose elements `node` gives a view of, if any."""
    maker = node.all_input_nodes[0] if node.target is operator.getitem else node
    if not getattr(maker.target, "is_view", False):
        return None
    source = maker.all_input_nodes[0]
    return source if source.meta["val"].dtype == node.meta["val"].dtype else None


def _order_in_memory(fake: torch.Tensor) -> list[int]:
    """Return the axes by falling stride. The tensor must fill its memory without gaps or overlaps."""
    order: list[int] = []
    rest, span = list(range(fake.ndim)), 1
    while rest:
        fitting = [axis for axis in rest if statically_known_true((fake.stride(axis) == span) | (fake.shape[axis] < 2))]
        if not fitting:
            raise Unsupported("on a tensor with gaps or overlaps in memory")
        order.insert(0, fitting[-1])
        rest.remove(order[0])
        span *= torch.sym_max(fake.shape[order[0]], 1)
    return order
