"""Every place where a lower layer needs a higher one. The import waits until the first use."""

from functools import cache
from importlib import import_module
from typing import Any

HOOKS: dict[str, tuple[str, str]] = {
    # Operators on whole tensors broadcast: f(operator_name, a, b).
    "tensor_operator": ("tvmlite._ops.elementwise", "tensor_operator"),
    "tensor_cast": ("tvmlite._ops.elementwise", "cast"),
    # The printer and the pickler know every node class, and so come after them.
    "print": ("tvmlite._core.printer", "to_text"),
    "pickle_node": ("tvmlite._core.node_table", "reduce_node"),
    "copy_portable": ("tvmlite._core.node_table", "copy_portable"),
}


@cache
def hook(name: str) -> Any:
    """Return the function that `HOOKS` lists under `name`."""
    module, attribute = HOOKS[name]
    return getattr(import_module(module), attribute)
