"""Passes over loop IR."""

from tvmlite._core.ir.passes import FunctionPass as PrimFuncPass
from tvmlite._core.ir.passes import prim_func_pass

__all__ = ["PrimFuncPass", "prim_func_pass"]
