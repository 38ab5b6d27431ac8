"""The walk over statements that all back ends share. Its methods run under `trampoline`, so nesting costs no stack."""

from abc import ABC, abstractmethod
from typing import Generic

from tvmlite._codegen.expression_walk import Evaluator, V
from tvmlite._core.ir import stmt
from tvmlite._core.ir.expr import Var
from tvmlite._core.ir.stmt import Stmt
from tvmlite._core.trampoline import Steps

_METHOD_NAMES: dict[type, str] = {
    stmt.SeqStmt: "visit",
    stmt.LetStmt: "_let",
    stmt.AttrStmt: "_attribute",
    stmt.AssertStmt: "_assert",
    stmt.IfThenElse: "_if",
    stmt.While: "_while",
    stmt.For: "_for",
    stmt.Allocate: "_allocate",
}


class StatementEmitter(ABC, Generic[V]):
    """Emits the statements of one function."""

    values: Evaluator[V]

    def visit(self, node: Stmt) -> Steps[None]:
        items = node.seq if type(node) is stmt.SeqStmt else (node,)
        for item in items:
            if type(item) is stmt.BufferStore:
                self.values.store(item)
            elif type(item) is stmt.Evaluate:
                self._evaluate(item)
            else:
                yield getattr(self, _METHOD_NAMES[type(item)])(item)

    def _visit_with(self, var: Var, value: list[V], body: Stmt) -> Steps[None]:
        hidden = self.values.bind(var, value)
        yield self.visit(body)
        self.values.unbind(var, hidden)

    def _evaluate(self, node: stmt.Evaluate) -> None:
        self.values.evaluate(node.value)

    def _let(self, node: stmt.LetStmt) -> Steps[None]:
        value = self.values.named(node.var.name, self.values.evaluate(node.value))
        self.values.ranges.bind(node.var, node.value)
        yield self._visit_with(node.var, value, node.body)

    def _attribute(self, node: stmt.AttrStmt) -> Steps[None]:
        yield self.visit(node.body)

    def _assert(self, node: stmt.AssertStmt) -> Steps[None]:
        self.values.check(self.values.scalar(node.condition), node.message)
        yield self.visit(node.body)

    @abstractmethod
    def _if(self, node: stmt.IfThenElse) -> Steps[None]: ...

    @abstractmethod
    def _while(self, node: stmt.While) -> Steps[None]: ...

    @abstractmethod
    def _for(self, node: stmt.For) -> Steps[None]: ...

    @abstractmethod
    def _allocate(self, node: stmt.Allocate) -> Steps[None]: ...
