"""Walks over graphs. None recurses, and each visits a shared node once."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._core.ir.node import Record, children_of, with_children
from tvmlite._core.ir.walk import collect, rewrite
from tvmlite._graph.ir.attributes import SourcedSize
from tvmlite._graph.ir.nodes import Call, Expr, Function, Let, Op, Var, as_expr

NODE = (Expr, GlobalVar)


def operands(node: Any) -> list[Any]:
    """Return the expressions that `node` is made of, without the variables that it binds."""
    if isinstance(node, Call):
        callee, attrs, *args = children_of(node)
        if isinstance(callee, Op) and not children_of(attrs):
            return args
        return [*([] if isinstance(callee, Op) else [callee]), *attrs.size_sources, *args]
    if isinstance(node, Function):
        return [node.body]
    if isinstance(node, Let):
        return [node.value, node.body]
    return [] if isinstance(node, Var | GlobalVar) else list(children_of(node))


def with_operands(node: Any, replaced: Mapping[Any, Any]) -> Any:
    """Return `node` with the replacements for its own children, and for the sources of its attributes."""

    def renew(child: Record) -> Record:
        if isinstance(child, NODE):
            return replaced.get(child, child)
        return with_operands(child, replaced) if isinstance(child, SourcedSize) or child is attrs else child

    attrs = node.attrs if isinstance(node, Call) and children_of(node.attrs) else None
    return with_children(node, tuple(map(renew, children_of(node))))


def graph_nodes(root: Any) -> list[Any]:
    """Return the expressions in a graph or a list of graphs, each after its operands."""
    return collect(root, NODE)


def rewrite_graph(root: Any, change: Callable[[Any], Any]) -> Any:
    """Rebuild a graph from its inputs on. `change` gets each node with its new operands; None keeps it."""
    return rewrite(root, NODE, change)


def replace_nodes(root: Any, replacements: Mapping[Any, Any]) -> Any:
    """Replace nodes, all at once. The replacements are not searched."""
    return rewrite(root, NODE, None, replacements.get) if replacements else root


def use_counts(root: Any) -> Counter[Any]:
    """Return how many times each node is an operand."""
    return Counter(operand for node in graph_nodes(root) for operand in operands(node))


def _binders(nodes: Iterable[Any]) -> list[Var]:
    return [variable for node in nodes if isinstance(node, Function | Let) for variable in node._declared()]


def bound_vars(expr: Expr) -> list[Var]:
    """Return the variables that the functions and lets in `expr` bind."""
    return _binders(graph_nodes(as_expr(expr)))


def all_vars(expr: Expr) -> list[Var]:
    """Return the variables in `expr`, in order of first appearance."""
    return collect(as_expr(expr), Var)


def free_vars(expr: Expr) -> list[Var]:
    """Return the variables that `expr` uses and does not bind, in order of first use."""
    bound = set(bound_vars(expr))
    return [variable for variable in all_vars(expr) if variable not in bound]


def post_order_visit(expr: Expr, fvisit: Callable[[Any], Any]) -> None:
    """Call `fvisit` once on each expression and operator in `expr`, after its operands."""
    for node in collect(as_expr(expr), (*NODE, Op)):
        fvisit(node)


def as_function(expr: Any) -> Function:
    """Return `expr` if it is a function, and otherwise the function of its free variables."""
    if isinstance(expr, Function):
        return expr
    body = Function([], expr).body
    return Function(free_vars(body), body)
