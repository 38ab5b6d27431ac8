"""The nodes of loop IR, and the walks, the printer and the comparisons that serve every node."""

# Any module here may make a node, so every node class must be registered first.
from tvmlite._core.ir import expr, stmt  # noqa: F401
