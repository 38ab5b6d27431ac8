"""Stores a weight once, however many names and readers it has."""

from collections import defaultdict
from hashlib import sha256

import numpy

from tvmlite._graph.ir.build import call
from tvmlite._graph.ir.nodes import Constant, Expr, Function, is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes, replace_nodes, rewrite_graph
from tvmlite._ops.nn.packed import holds_rows

_SAMPLES = 256


def _bytes_of(constant: Constant) -> numpy.ndarray:
    return constant.array.reshape(-1).view("uint8")


def equal_constants(root: Expr) -> dict[Expr, Expr]:
    """Return, for each constant that has the bits of an earlier one, that one."""
    alike = defaultdict(list)
    for node in graph_nodes(root):
        if isinstance(node, Constant):
            data = _bytes_of(node)
            # A few bytes tell most weights apart, so few are read whole.
            alike[node.array.dtype, node.array.shape, data[:: len(data) // _SAMPLES | 1].tobytes()].append(node)
    earlier: dict[Expr, Expr] = {}
    for constants in (group for group in alike.values() if len(group) > 1):
        first: dict[bytes, Constant] = {}
        for constant in constants:
            if (original := first.setdefault(sha256(_bytes_of(constant).data).digest(), constant)) is not constant:
                earlier[constant] = original
    return earlier


def share_weights(function: Function) -> Function:
    """Merge the equal constants that other passes have made, and look up tied embeddings in a layer's panels.

    take(const(64 × 10), %ids, axis=0)                  take_packed(%panels, %ids, channels=64)
    nn.dense_packed(%x, %panels, channels=64)           nn.dense_packed(%x, %panels, channels=64)
    """
    merged = replace_nodes(function, equal_constants(function))
    all_panels = [node for node in graph_nodes(merged) if isinstance(node, Constant) and node.array.ndim == 3]

    def look_up_in_panels(node: Expr) -> Expr | None:
        if not is_operator_call(node, "take") or node.attrs.get("axis") != 0 or node.attrs.get("batch_dims"):
            return None
        table, indices = node.args
        if not isinstance(table, Constant) or table.array.ndim != 2 or not table.array.size:
            return None
        for panels in all_panels:
            if holds_rows(panels.array, table.array):
                return call("take_packed", panels, indices, channels=len(table.array), options=node.attrs.items())
        return None

    return rewrite_graph(merged, look_up_in_panels)
