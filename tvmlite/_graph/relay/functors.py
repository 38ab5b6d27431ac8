"""Base classes for passes that users write as one method for each kind of node."""

import sys
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._core.ir.node import children_of
from tvmlite._core.workers import Workers
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, If, Let, Op, Tuple, TupleGetItem, Var, unwrapped
from tvmlite._graph.ir.traverse import with_operands

_METHODS = {
    Call: "visit_call",
    Var: "visit_var",
    Constant: "visit_constant",
    Function: "visit_function",
    Let: "visit_let",
    If: "visit_if",
    Tuple: "visit_tuple",
    TupleGetItem: "visit_tuple_getitem",
    GlobalVar: "visit_global_var",
    Op: "visit_op",
}
_KINDS = tuple(_METHODS)
# A generous count of the Python frames that one level of a graph takes, with a user's overrides.
_FRAMES_PER_LEVEL = 12


def _on_new_stack(method: Callable[[Expr], object], node: Expr) -> object:
    results, context = [], copy_context()
    with Workers[None](1) as thread:
        thread.submit(None, lambda: results.append(context.run(insulated(method), node)))
        thread.next_done()
    return results[0]


class ExprFunctor:
    """Calls the method for the kind of each node, once for each node.

    Users' methods recurse. So that a graph of any depth works, a deep visit goes on in another thread's stack.
    """

    _depth = 0

    def __init__(self) -> None:
        self.memo_map: dict[Any, Any] = {}

    def visit(self, expr: Any) -> Any:
        """Return the result of the method for `expr`, which is remembered."""
        node = unwrapped(expr)
        if not isinstance(node, _KINDS):
            raise TVMTypeError(f"visit takes a graph expression, got {type(node).__name__}")
        if node not in self.memo_map:
            method = getattr(self, _METHODS.get(type(node), "visit_op"))
            self._depth += 1
            try:
                is_deep = self._depth % max(sys.getrecursionlimit() // _FRAMES_PER_LEVEL, 1) == 0
                self.memo_map[node] = _on_new_stack(method, node) if is_deep else method(node)
            finally:
                self._depth -= 1
        return self.memo_map[node]


def _parts(node: Expr) -> list[Any]:
    own = [child for child in children_of(node) if isinstance(child, _KINDS)]
    return [*own, *node.attrs.size_sources] if isinstance(node, Call) else own


class ExprVisitor(ExprFunctor):
    """Visits every node. Override the `visit_` method of the kinds that matter."""

    def _visit_parts(self, node: Expr) -> None:
        for part in _parts(node):
            self.visit(part)

    visit_call = visit_var = visit_constant = visit_function = visit_let = visit_if = _visit_parts
    visit_tuple = visit_tuple_getitem = visit_global_var = visit_op = _visit_parts


class ExprMutator(ExprFunctor):
    """Rebuilds a graph from what the `visit_` methods return. A node whose parts are unchanged stays as it is."""

    def _rebuild(self, node: Expr) -> Expr:
        parts = {part: self.visit(part) for part in _parts(node)}
        rebuilt = with_operands(node, parts)
        if isinstance(node, Call) and parts[node.op] != rebuilt.op:
            return Call(parts[node.op], rebuilt.args, rebuilt.attrs)
        return rebuilt

    visit_call = visit_var = visit_constant = visit_function = visit_let = visit_if = _rebuild
    visit_tuple = visit_tuple_getitem = visit_global_var = visit_op = _rebuild
