"""Passes over graphs."""

from tvmlite._core.transform.passes import PassContext, Sequential, module_pass
from tvmlite._exports import export_only
from tvmlite._graph.passes.pipeline import *

__all__ = [
    "DeadCodeElimination", "DynamicToStatic", "EliminateCommonSubexpr", "FoldConstant", "FoldScaleAxis", "FuseOps",
    "InferType", "PassContext", "Sequential", "SimplifyInference", "function_pass", "module_pass",
]  # fmt: skip
export_only(__name__)
