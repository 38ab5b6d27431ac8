"""Passes over modules, and their context."""

from tvmlite._core.transform.passes import (
    ModulePass,
    Pass,
    PassContext,
    PassInfo,
    Sequential,
    module_pass,
    pass_instrument,
)

__all__ = ["ModulePass", "Pass", "PassContext", "PassInfo", "Sequential", "module_pass", "pass_instrument"]
