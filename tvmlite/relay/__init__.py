"""Graphs of operators, whose shapes may be known only at run time."""

from typing import TYPE_CHECKING

from tvmlite._core.ir.ir_module import GlobalVar as GlobalVar
from tvmlite._core.lazy import lazy_names
from tvmlite._exports import export_all
from tvmlite._graph.ir.loops import ScopeBuilder as ScopeBuilder
from tvmlite._graph.ir.nodes import Call as Call
from tvmlite._graph.ir.nodes import Constant as Constant
from tvmlite._graph.ir.nodes import Expr as Expr
from tvmlite._graph.ir.nodes import Function as Function
from tvmlite._graph.ir.nodes import If as If
from tvmlite._graph.ir.nodes import Let as Let
from tvmlite._graph.ir.nodes import Tuple as Tuple
from tvmlite._graph.ir.nodes import TupleGetItem as TupleGetItem
from tvmlite._graph.ir.nodes import TupleWrapper as TupleWrapper
from tvmlite._graph.ir.nodes import Var as Var
from tvmlite._graph.ir.nodes import const as const
from tvmlite._graph.ir.nodes import var as var
from tvmlite._graph.ir.types import Any as Any
from tvmlite._graph.ir.types import FuncType as FuncType
from tvmlite._graph.ir.types import TensorType as TensorType
from tvmlite._graph.ir.types import TupleType as TupleType
from tvmlite._graph.ir.types import Type as Type
from tvmlite._graph.ir.types import scalar_type as scalar_type
from tvmlite._graph.relay.functors import ExprFunctor as ExprFunctor
from tvmlite._graph.relay.functors import ExprMutator as ExprMutator
from tvmlite._graph.relay.functors import ExprVisitor as ExprVisitor
from tvmlite.relay._operators import *

if TYPE_CHECKING:
    from tvmlite._deploy.executors.create import build as build
    from tvmlite._deploy.executors.create import create_executor as create_executor
    from tvmlite._graph.passes.pipeline import bind as bind
    from tvmlite._graph.relay.optional_passes import optimize as optimize
    from tvmlite.relay import analysis as analysis
    from tvmlite.relay import annotation as annotation
    from tvmlite.relay import build_module as build_module
    from tvmlite.relay import dataflow_pattern as dataflow_pattern
    from tvmlite.relay import expr as expr
    from tvmlite.relay import expr_functor as expr_functor
    from tvmlite.relay import frontend as frontend
    from tvmlite.relay import image as image
    from tvmlite.relay import loops as loops
    from tvmlite.relay import nn as nn
    from tvmlite.relay import op as op
    from tvmlite.relay import qnn as qnn
    from tvmlite.relay import scope_builder as scope_builder
    from tvmlite.relay import transform as transform
    from tvmlite.relay import ty as ty
    from tvmlite.relay import vision as vision
    from tvmlite.relay import vm as vm
    from tvmlite.runtime import load_param_dict as load_param_dict
    from tvmlite.runtime import save_param_dict as save_param_dict
else:
    _HOMES = {
        "bind": "tvmlite._graph.passes.pipeline",
        "build": "tvmlite._deploy.executors.create",
        "create_executor": "tvmlite._deploy.executors.create",
        "optimize": "tvmlite._graph.relay.optional_passes",
        **dict.fromkeys(["load_param_dict", "save_param_dict"], "tvmlite.runtime"),
    }
    _MODULES = (
        *("analysis", "build_module", "dataflow_pattern", "expr", "expr_functor", "frontend", "image", "loops", "nn"),
        *("annotation", "op", "qnn", "scope_builder", "transform", "ty", "vision", "vm"),
    )
    export_all(__name__, *_HOMES, *_MODULES)
    __getattr__, __dir__ = lazy_names(__name__, _HOMES)
