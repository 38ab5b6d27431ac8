"""The walk over an expression that all back ends share.

The method for a node is a generator that asks for an operand with `value = yield node`. So it chooses the order of
its operands, as a lazy branch must, and depth costs no stack.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Generic, TypeVar

from tvmlite._codegen.queries import DIVISIONS, REDUCTIONS
from tvmlite._codegen.ranges import Ranges
from tvmlite._core.emit.evaluation import drive
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir import expr
from tvmlite._core.ir.calls import LANEWISE, get_op
from tvmlite._core.ir.expr import Call, Constant, Let, PrimExpr, Var
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.node import Node, NodeMap, children_of, has_effects, is_pure
from tvmlite._core.ir.stmt import BufferStore
from tvmlite._core.ir.walk import post_order

V = TypeVar("V")  # A back end's value: of one lane, or of several.
R = TypeVar("R")
Walk = Generator[PrimExpr, list[V], R]

_NODE_METHODS: dict[type, str] = {
    **dict.fromkeys((expr.Add, expr.Sub, expr.Mul, expr.Min, expr.Max, expr.And, expr.Or, *DIVISIONS), "_binary"),
    **dict.fromkeys((expr.EQ, expr.NE, expr.LT, expr.LE, expr.GT, expr.GE), "_compare"),
    expr.StringImm: "_string",
    expr.Not: "_not",
    expr.Cast: "_cast",
    expr.Broadcast: "_broadcast",
    expr.Ramp: "_ramp",
    expr.Select: "_select",
    expr.Shuffle: "_shuffle",
    expr.Let: "_let",
    expr.BufferLoad: "_load",
}
_CALL_METHODS = {
    **dict.fromkeys(LANEWISE, "_lanewise"),
    **dict.fromkeys(("likely", "padding_guard"), "_hint"),
    **dict.fromkeys(REDUCTIONS, "_reduce"),
    **dict.fromkeys(("call_extern", "call_pure_extern"), "_extern"),
    **dict.fromkeys(("call_llvm_intrin", "call_llvm_pure_intrin"), "_intrinsic"),
    "reinterpret": "_reinterpret",
    "if_then_else": "_if_then_else",
    "checked": "_checked",
    "tvm_access_ptr": "_pointer",
    "prefetch": "_prefetch",
    "tvm_call_packed": "_call_packed",
}
# The method of a back end for each class of node, and for each callee.
_METHOD_NAMES = _NODE_METHODS | {get_op(f"tir.{name}"): method for name, method in _CALL_METHODS.items()}


class Evaluator(ABC, Generic[V]):
    """Turns each node into a list of a back end's values."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.variables: dict[Var, list[V]] = {}
        self._ever_bound: set[Var] = set()

    def bind(self, var: Var, value: list[V]) -> list[V] | None:
        """Give `var` a value, and return the one that it hides."""
        if var in self._ever_bound:
            self._forget()
        self._ever_bound.add(var)
        hidden, self.variables[var] = self.variables.get(var), value
        return hidden

    def unbind(self, var: Var, hidden: list[V] | None) -> None:
        if hidden is None:
            del self.variables[var]
        else:
            self.bind(var, hidden)
            self.ranges.forget(var)

    def scalar(self, node: PrimExpr) -> V:
        if node.type.lanes > 1:
            raise TVMTypeError(f"expected a scalar, got an expression of {node.dtype}")
        return self.evaluate(node)[0]

    @abstractmethod
    def evaluate(self, node: PrimExpr) -> list[V]: ...

    @abstractmethod
    def named(self, hint: str, value: list[V], /) -> list[V]:
        """Return `value` as it is now, whatever is written later."""

    @abstractmethod
    def store(self, store: BufferStore) -> None: ...

    @abstractmethod
    def check(self, condition: V, message: PrimExpr) -> None:
        """Stop the kernel with `message` unless `condition` holds."""

    @abstractmethod
    def _constant(self, node: Constant) -> list[V]: ...

    @abstractmethod
    def _remember(self, node: PrimExpr, value: list[V], /) -> list[V]:
        """Note the value of `node`, and return what its user gets."""

    @abstractmethod
    def _remembered(self, node: Node) -> list[V] | None:
        """Return the value of `node`, if it has one that is good here."""

    @abstractmethod
    def _forget(self) -> None:
        """Drop all that was remembered."""

    def _drive(self, steps: Walk[V, R]) -> R:
        return drive(self, steps, _METHOD_NAMES)

    def _operands(self, nodes: Sequence[PrimExpr]) -> Walk[V, list[list[V]]]:
        """Evaluate each node, and give the list of their values."""
        values = []
        for node in nodes:
            values.append((yield node))
        return values

    def _let(self, node: Let) -> Walk[V, list[V]]:
        hidden = self.bind(node.var, self.named(node.var.name, (yield node.value)))
        self.ranges.bind(node.var, node.value)
        result = yield node.body
        self.unbind(node.var, hidden)
        return result

    def _hint(self, node: Call) -> Walk[V, list[V]]:
        return (yield node.args[0])

    def _needed_by_both(self, first: PrimExpr, second: PrimExpr) -> list[PrimExpr]:
        """Return what each branch of an `if_then_else` is certain to evaluate.

        Evaluating that before the branch keeps a chain of branches that share an operand from doubling at each link.
        """
        if not children_of(first) or not children_of(second) or has_effects(first) or has_effects(second):
            return []
        in_first: NodeMap[bool] = NodeMap()
        for node in post_order(first, self._is_boundary):
            in_first[node] = True
        return [
            node
            for node in post_order(second, lambda node: node in in_first or self._is_boundary(node))
            if node in in_first and isinstance(node, PrimExpr) and not node.type.is_handle and not _is_trivial(node)
        ]

    def _is_boundary(self, node: Node) -> bool:
        is_lazy = type(node) is Let or is_call(node, "tir.if_then_else")
        return is_lazy or not isinstance(node, PrimExpr) or self._remembered(node) is not None


def _is_trivial(node: PrimExpr) -> bool:
    return not children_of(node) or (node.type.is_index and is_pure(node) and not is_call(node, "tir.if_then_else"))
