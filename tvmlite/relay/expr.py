"""The nodes of a graph."""

from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._exports import export_only
from tvmlite._graph.ir.nodes import *
from tvmlite._graph.passes.pipeline import bind

__all__ = [
    "Call", "Constant", "Expr", "Function", "GlobalVar", "If", "Let", "Tuple", "TupleGetItem", "TupleWrapper", "Var",
    "bind", "const", "var",
]  # fmt: skip
export_only(__name__)
