"""The compiled core: IR nodes, arithmetic, traversal, the argument binder and the thread pool."""

# Any module here may make a node, so every node class must be registered first.
from tvmlite._core import expr, stmt  # noqa: F401
