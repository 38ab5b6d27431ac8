"""Passes over graphs."""

from tvmlite._core.ir.passes import PassContext, Sequential, module_pass
from tvmlite._graph.passes.pipeline import (
    DeadCodeElimination,
    DynamicToStatic,
    EliminateCommonSubexpr,
    FoldConstant,
    FoldScaleAxis,
    FuseOps,
    InferType,
    SimplifyInference,
    function_pass,
)

__all__ = [
    "DeadCodeElimination",
    "DynamicToStatic",
    "EliminateCommonSubexpr",
    "FoldConstant",
    "FoldScaleAxis",
    "FuseOps",
    "InferType",
    "PassContext",
    "Sequential",
    "SimplifyInference",
    "function_pass",
    "module_pass",
]
