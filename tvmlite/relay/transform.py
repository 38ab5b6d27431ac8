"""Passes over graphs."""

from tvmlite._core.transform.instruments import PrintIR
from tvmlite._core.transform.passes import PassContext, Sequential, module_pass
from tvmlite._exports import export_only
from tvmlite._graph.passes.pipeline import *
from tvmlite._graph.relay.optional_passes import *  # type: ignore[assignment]

__all__ = [
    "AlterOpLayout", "BackwardFoldScaleAxis", "CanonicalizeOps", "CombineParallelBatchMatmul", "CombineParallelConv2D",
    "CombineParallelDense", "ConvertLayout", "DeadCodeElimination", "DynamicToStatic", "EliminateCommonSubexpr",
    "FastMath", "FoldConstant", "FoldScaleAxis", "ForwardFoldScaleAxis", "FuseOps", "InferType", "Legalize",
    "PassContext", "PrintIR", "RemoveUnusedFunctions", "Sequential", "SimplifyExpr", "SimplifyInference",
    "ToMixedPrecision", "function_pass", "module_pass",
]  # fmt: skip
export_only(__name__)
