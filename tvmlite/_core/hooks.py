"""Every place where a lower layer needs a higher one. The import waits until the first use."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

HOOKS: dict[str, tuple[str, str]] = {
    # Python's operators on whole tensors are the library's.
    "get_operator": ("tvmlite._ops.base.registry", "get_operator"),
    # The printer and the pickler know every node class, and so come after them.
    "print": ("tvmlite._core.ir.printer", "to_text"),
    "pickle_node": ("tvmlite._core.pickling.pickles", "reduce_node"),
    "pickle_value": ("tvmlite._core.pickling.pickles", "reduce_value"),
    "deep_copy": ("tvmlite._core.pickling.node_table", "deep_copy"),
    # A loop gives its GPU thread as an axis.
    "IterVar": ("tvmlite._core.ir.iteration", "IterVar"),
    # A saved module is compiled again for another CPU, and its assembly is made on demand.
    "backend_of": ("tvmlite._codegen.backends", "backend_of"),
    # A module holds graph functions too, and calling one of its names makes a graph call.
    "as_function": ("tvmlite._graph.ir.traverse", "as_function"),
    "call_global": ("tvmlite._graph.ir.nodes", "Call"),
    # A graph node infers its type when first asked for it, and prints with all that it is made from.
    "type_of": ("tvmlite._graph.ir.infer_types", "type_of"),
    "print_graph": ("tvmlite._graph.ir.printer", "to_text"),
    # TVM's scripts load kernels and graphs with one function, and get a module from an executable.
    "load_graph": ("tvmlite._deploy.executors.graph_factory", "load_graph"),
    "graph_factory": ("tvmlite._deploy.executors.graph_factory", "GraphFactory"),
    # Their kernels call BLAS by names that TVM had registered from the start.
    "cblas_function": ("tvmlite._compat.contrib.cblas", "packed_function"),
}


@cache
def hook(name: str) -> Callable[..., Any]:
    """Return the function that `HOOKS` lists under `name`."""
    module, attribute = HOOKS[name]
    return getattr(import_module(module), attribute)
