"""Lets a compilation free the weights of a graph that nobody else has seen, as soon as it has replaced them.

The graphs of earlier passes are still referred to, but never read again. So a released constant stays a node, without
its array. Memory that another array views lives on, as usual.
"""

from collections.abc import Callable, Container, Iterable
from typing import Any
from weakref import WeakSet

from tvmlite._core.ir.walk import collect
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function
from tvmlite._graph.ir.traverse import operands, rewrite_graph, use_counts

_SMALLEST_BYTES = 1 << 16
_DONATED: WeakSet[Constant] = WeakSet()


def donate(function: Function, but: Container[Expr]) -> None:
    """Promise that one compilation is all that will ever read the weights of `function`."""
    _take(constant for constant in collect(function, Constant) if constant not in but)


def keep_for_good(functions: Iterable[Function]) -> None:
    """End that promise for what the compilation has arrived at."""
    _DONATED.difference_update(collect(functions, Constant))


def _take(constants: Iterable[Constant]) -> None:
    _DONATED.update(constant for constant in constants if constant.array.nbytes >= _SMALLEST_BYTES)


def _release(constant: Any) -> None:
    """Drop the array of a constant that has just lost its last reader, if it was donated."""
    if constant in _DONATED:
        constant._assemble((), None)


def hand_over(before: Iterable[Function], after: Iterable[Function]) -> None:
    """After a pass over donated weights, release those that it has left behind, and take those that it has made."""
    old = set(collect(before, Constant))
    if any(constant in _DONATED for constant in old):
        new = set(collect(after, Constant))
        _take(new - old)
        for constant in old - new:
            _release(constant)


def rewrite_layers(function: Function, change: Callable[[Any], Expr | None]) -> Function:
    """Do what `rewrite_graph` does, and release at once a weight that only the call which is replaced has read."""
    uses, needed = use_counts(function), set[Expr]()

    def change_and_release(node: Expr) -> Expr | None:
        result = change(node)
        if result is not None and isinstance(node, Call):
            needed.update(collect(result, Expr, needed.__contains__))
            unread = node.args[1:]
            for part in unread:
                if uses[part] == 1 and part not in needed:
                    unread.extend(operands(part))
                    _release(part)
        return result

    return rewrite_graph(function, change_and_release)
