"""A graph as a table of plain values, which is the same in every process."""

from collections.abc import Sequence

from tvmlite._core.ir import node as core
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.walk import post_order
from tvmlite._graph.ir.nodes import Op


def outline(roots: Sequence[core.Node]) -> list[tuple[object, ...]]:
    """Return a row for each node, which ends in the numbers of its children's rows, and then those of `roots`.

    Graphs with equal tables mean the same, names included. What a user's code decides stays in its row as an object.
    """
    nodes = post_order(roots)
    numbers = {id(node): number for number, node in enumerate(nodes)}
    rows = [(*_head(node), *(numbers[id(child)] for child in core.children_of(node))) for node in nodes]
    return [*rows, tuple(numbers[id(root)] for root in roots)]


def _head(node: core.Node) -> tuple[object, ...]:
    _, payload, bits, _ = core.head_of(node)
    if isinstance(node, Op) and (type(node) is not Op or node._unlisted):
        payload = node.operator(0)
    elif isinstance(payload, core.Op):
        payload = payload.name
    dtype = (node.type.name, node.type.is_index) if isinstance(node, PrimExpr) else None
    return type(node).__module__, type(node).__qualname__, dtype, payload, bits
