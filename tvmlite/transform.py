"""Passes over modules, and their context."""

from tvmlite._core.transform.instruments import PrintIR
from tvmlite._core.transform.passes import *
from tvmlite._exports import export_only

__all__ = ["ModulePass", "Pass", "PassContext", "PassInfo", "PrintIR", "Sequential", "module_pass", "pass_instrument"]
export_only(__name__)
