"""The compiled core: IR nodes, arithmetic, traversal, the argument binder and the thread pool."""

import sys

# Any module here may make a node, so every node class must be registered first.
from tvmlite._core import expr, stmt  # noqa: F401
from tvmlite._core.moved_modules import MovedModules

sys.meta_path.append(MovedModules())
