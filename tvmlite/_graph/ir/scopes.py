"""Where the nodes of a graph run: each in the innermost branch or function that holds all its uses."""

from dataclasses import dataclass, field
from typing import Any

from tvmlite._graph.ir.nodes import Expr, Function, If, Let
from tvmlite._graph.ir.traverse import graph_nodes, operands


@dataclass(eq=False)
class Scope:
    """A branch or the body of a function. Its `nodes` run one after another."""

    result: Expr
    parent: "Scope | None" = None
    # The innermost function around the scope.
    function: Function | None = None
    depth: int = 0
    nodes: list[Expr] = field(default_factory=list)
    # An ancestor, chosen so that any ancestor is a logarithmic number of steps away.
    jump: Any = None

    def __post_init__(self) -> None:
        parent = self.parent
        if parent is not None:
            self.depth, far = parent.depth + 1, parent.jump
            is_even = far is not None and far.jump is not None and parent.depth + far.jump.depth == 2 * far.depth
            self.jump = far.jump if is_even else parent

    def last(self) -> Expr | None:
        """Return the node that gives the result, if nothing is left to do after it."""
        wanted = self.result
        for node in reversed(self.nodes):
            if node is not wanted:
                break
            if not isinstance(node, Let):
                return node
            wanted = node.body
        return None


def _common_scope(a: Any, b: Any) -> Scope:
    while a is not b:
        if a.depth < b.depth:
            a, b = b, a
        if a.depth > b.depth:
            a = a.jump if a.jump.depth >= b.depth else a.parent
        else:
            a, b = (a.parent, b.parent) if a.jump is b.jump else (a.jump, b.jump)
    return a


class Scopes:
    """The scope of each node, and the `inner` scopes of each If and Function."""

    def __init__(self, root: Expr) -> None:
        self.outermost = Scope(root)
        self.of: dict[Expr, Scope] = {root: self.outermost}
        self.inner: dict[Expr, list[Scope]] = {}
        self.lets_of: dict[Expr, list[Let]] = {}
        nodes = graph_nodes(root)
        for node in reversed(nodes):
            if node in self.of:
                self._place_operands(node, self.of[node])
        # A variable that is bound and never used has no scope.
        self.order = [node for node in nodes if node in self.of]
        for node in self.order:
            self.of[node].nodes.append(node)

    def _place_operands(self, node: Expr, scope: Scope) -> None:
        used = operands(node)
        places = [scope] * len(used)
        if isinstance(node, If | Function):
            results, function = (used[1:], scope.function) if isinstance(node, If) else (used, node)
            self.inner[node] = [Scope(result, scope, function) for result in results]
            places[-len(self.inner[node]) :] = self.inner[node]
        elif isinstance(node, Let):
            self.lets_of.setdefault(node.value, []).insert(0, node)
        for operand, place in zip(used, places):
            self.of[operand] = _common_scope(self.of.get(operand, place), place)
