"""Which nodes run in torch, and why."""

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from tvmlite._core.errors import TVMError
from tvmlite._frontends.common.imported import UnsupportedOperators
from tvmlite._frontends.torch.backend.strides import is_packed, memory_order
from tvmlite._frontends.torch.tensors import dtype_of
from tvmlite._frontends.torch.view import Unsupported

# By the name of a node: what to tell the user, or "" if no arithmetic is left to torch.
Reasons = dict[str, str]


def known_reasons(graph: Graph) -> Reasons:
    """Return the nodes that torch must run, whatever the converters can do."""
    reasons = {node.name: _reason(node) for node in graph.nodes if node.op == "call_function"}
    return {name: reason for name, reason in reasons.items() if reason is not None}


def _reason(node: Node) -> str | None:
    for value in tree_leaves([source.meta.get("val") for source in (*node.all_input_nodes, node)]):
        if isinstance(value, torch.Tensor):
            try:
                dtype_of(value)
            except Unsupported as reason:
                return f"{node.target} {reason}" if hasattr(node.target, "_schema") else ""
    if _draws(node):
        return f"{node.target}, which draws from torch's generator"
    if not isinstance(node.target, torch._ops.OpOverload):
        return None
    if _reads_storage(node) and not _is_plain(node.args[0]):
        return "" if node.target.is_view else f"{node.target} on a view or an input"
    if any(_reads_storage(user) for user in node.users) and not (node.target.is_view or _is_dense(node)):
        return f"{node.target} with gaps in its result"
    return None


def _draws(node: Node) -> bool:
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        parts = [getattr(node.graph.owning_module, x.target) for x in node.all_input_nodes if x.op == "get_attr"]
        return any(_draws(inner) for part in parts if isinstance(part, GraphModule) for inner in part.graph.nodes)
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    parameters = node.target._schema.arguments
    defaults = {parameter.name: parameter.default_value for parameter in parameters}
    given = defaults | dict(zip(defaults, node.args)) | node.kwargs
    # Attention and recurrent layers have the tag for the sake of their dropout.
    return not any(given.get(name) == 0 for name in ("dropout_p", "dropout", "train"))


def _reads_storage(node: Node) -> bool:
    return str(node.target).startswith("aten.as_strided")


def _is_dense(node: Node) -> bool:
    fake = node.meta["val"]
    return is_packed(fake, memory_order(fake))


def _is_plain(node: Node) -> bool:
    """Tell whether the storage of a tensor holds just its elements, in their order."""
    fake = node.meta["val"]
    is_new = isinstance(node.target, torch._ops.OpOverload) and not node.target.is_view
    return is_new and is_packed(fake, tuple(range(fake.ndim)))


def reasons_in(error: TVMError, graph: Graph) -> Reasons:
    """Return the nodes of `graph` to blame for the importer's `error`. There is at least one."""
    nodes = {node.name: node for node in graph.nodes if node.op == "call_function"}
    if isinstance(error, UnsupportedOperators):
        reasons = {name: reason for reason, names in error.operators.items() for name in names}
    else:
        reasons = {str(error).partition(" ")[0]: str(error)}
    if own := {name: reason for name, reason in reasons.items() if name in nodes}:
        return own
    # It arose in a branch or in the body of a loop.
    inner = [name for name, node in nodes.items() if isinstance(node.target, torch._ops.HigherOrderOperator)]
    return dict.fromkeys(inner or nodes, f"the code around {next(iter(reasons.values()))}")
