"""Graphs of operators, whose shapes may be known only at run time."""

from typing import TYPE_CHECKING

from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._core.lazy import lazy_names
from tvmlite._graph.ir.loops import ScopeBuilder
from tvmlite._graph.ir.nodes import (
    Call,
    Constant,
    Expr,
    Function,
    If,
    Let,
    Tuple,
    TupleGetItem,
    TupleWrapper,
    Var,
    const,
    var,
)
from tvmlite._graph.ir.types import Any, FuncType, TensorType, TupleType, Type, scalar_type
from tvmlite._graph.relay import operators as _operators
from tvmlite._graph.relay.functors import ExprFunctor, ExprMutator, ExprVisitor
from tvmlite._graph.relay.operators import *  # noqa: F403

__all__ = [
    "Any", "Call", "Constant", "Expr", "ExprFunctor", "ExprMutator", "ExprVisitor", "FuncType", "Function", "GlobalVar",
    "If", "Let", "ScopeBuilder", "TensorType", "Tuple", "TupleGetItem", "TupleType", "TupleWrapper", "Type", "Var",
    "analysis", "bind", "build", "build_module", "const", "create_executor", "dataflow_pattern", "expr", "expr_functor",
    "frontend", "image", "loops", "nn", "op", "scalar_type", "scope_builder", "transform", "ty", "var", "vm",
]  # fmt: skip
__all__ += _operators.__all__

if TYPE_CHECKING:
    from tvmlite._deploy.executors.create import build, create_executor
    from tvmlite._graph.passes.pipeline import bind
    from tvmlite.relay import (
        analysis,
        build_module,
        dataflow_pattern,
        expr,
        expr_functor,
        frontend,
        image,
        loops,
        nn,
        op,
        scope_builder,
        transform,
        ty,
        vm,
    )
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            **dict.fromkeys(["build", "create_executor"], "tvmlite._deploy.executors.create"),
            "bind": "tvmlite._graph.passes.pipeline",
        },
    )
