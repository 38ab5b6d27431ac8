"""Passes over graphs."""

from tvmlite._core.transform.passes import PassContext as PassContext
from tvmlite._core.transform.passes import Sequential as Sequential
from tvmlite._core.transform.passes import module_pass as module_pass
from tvmlite._exports import export_all
from tvmlite._graph.passes.pipeline import DeadCodeElimination as DeadCodeElimination
from tvmlite._graph.passes.pipeline import DynamicToStatic as DynamicToStatic
from tvmlite._graph.passes.pipeline import EliminateCommonSubexpr as EliminateCommonSubexpr
from tvmlite._graph.passes.pipeline import FoldConstant as FoldConstant
from tvmlite._graph.passes.pipeline import FoldScaleAxis as FoldScaleAxis
from tvmlite._graph.passes.pipeline import FuseOps as FuseOps
from tvmlite._graph.passes.pipeline import InferType as InferType
from tvmlite._graph.passes.pipeline import SimplifyInference as SimplifyInference
from tvmlite._graph.passes.pipeline import function_pass as function_pass

export_all(__name__)
