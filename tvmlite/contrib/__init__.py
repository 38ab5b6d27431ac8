"""Bridges to other frameworks, and the tools that TVM scripts use."""

from typing import TYPE_CHECKING

from tvmlite._core.lazy import lazy_names

__all__ = ["cc", "clang", "dlpack", "graph_executor", "mxnet", "pickle_memoize", "utils"]

if TYPE_CHECKING:
    from tvmlite.contrib import cc, clang, dlpack, graph_executor, mxnet, pickle_memoize, utils
else:
    __getattr__, __dir__ = lazy_names(__name__, {})
