"""Passes over loop IR."""

from tvmlite._core.transform.passes import FunctionPass as PrimFuncPass
from tvmlite._core.transform.passes import prim_func_pass

__all__ = ["PrimFuncPass", "prim_func_pass"]
