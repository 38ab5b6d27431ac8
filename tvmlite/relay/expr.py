"""The nodes of a graph."""

from tvmlite._core.ir.ir_module import GlobalVar as GlobalVar
from tvmlite._exports import export_all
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
from tvmlite._graph.passes.pipeline import bind as bind

export_all(__name__)
