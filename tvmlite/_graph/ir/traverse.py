"""Walks over graphs. None recurses, and each visits a shared node once."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._core.ir.node import Record, children_of, with_children
from tvmlite._core.ir.walk import collect, rewrite
from tvmlite._graph.ir.attributes import SourcedSize
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Let, Op, Var, as_expr, unwrapped

NODE = (Expr, GlobalVar)
# What each node of a graph has become.
Rebuilt = dict[Expr | GlobalVar, Any]
T = TypeVar("T")


def operands(node: Expr) -> list[Expr]:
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


def place_of(node: Expr) -> str | None:
    """Return the node of a model's file that `node` comes from, in words. The rewrites of this module hand that on."""
    return getattr(node, "_place", None)


def mark_place(result: object, place: str | None) -> None:
    """Give `place` to `result`, and to all that it is made of that has none yet."""
    pending = [result] if place else []
    for node in pending:
        if isinstance(node, Expr) and not isinstance(node, Var | Constant) and place_of(node) is None:
            node._place = cast(str, place)
            pending.extend(operands(node))


def _in_place_of(old: Any, new: T) -> T:
    if new is not old and new is not None:
        mark_place(new, place_of(old))
    return new


def with_operands(node: Any, replaced: Mapping[Any, Any]) -> Any:
    """Return `node` with the replacements for its own children, and for the sources of its attributes."""

    def renew(child: Record) -> Record:
        if isinstance(child, NODE):
            return replaced.get(child, child)
        return with_operands(child, replaced) if isinstance(child, SourcedSize) or child is attrs else child

    attrs = node.attrs if isinstance(node, Call) and children_of(node.attrs) else None
    return _in_place_of(node, with_children(node, tuple(map(renew, children_of(node)))))


def graph_nodes(root: Expr | Iterable[Expr]) -> list[Any]:
    """Return the expressions and global names in a graph or a list of graphs, each after its operands."""
    return collect(root, NODE)


def rewrite_graph(root: Expr, change: Callable[[Any], Record | None]) -> Any:
    """Rebuild a graph from its inputs on. `change` gets each node with its new operands; None keeps it."""
    return _rewrite(root, change, {})


def replace_nodes(root: Expr, replacements: Mapping[Any, Expr]) -> Expr:
    """Replace nodes, all at once. The replacements are not searched."""
    return _rewrite(root, lambda node: None, replacements) if replacements else root


def _rewrite(root: Expr, change: Callable[[Any], Record | None], replacements: Mapping[Any, Expr]) -> Any:
    entered: list[Expr] = []

    def enter(node: Expr) -> Expr | None:
        if node in replacements:
            return _in_place_of(node, replacements[node])
        entered.append(node)
        return None

    def leave(node: Expr) -> Record | None:
        old = entered.pop()
        return _in_place_of(old, change(_in_place_of(old, node)))

    return rewrite(root, NODE, leave, enter)


def replace_parts(root: Expr, parts: Mapping[Any, T], replace: Callable[[T, Rebuilt], Expr]) -> Any:
    """Replace each of `parts`, which are given by their last nodes. `replace` is told what the nodes so far became."""
    done: Rebuilt = {}
    for node in graph_nodes(root):
        done[node] = with_operands(node, done)
        if node in parts:
            done[node] = _in_place_of(node, replace(parts[node], done))
    return done[root]


def use_counts(root: Expr) -> Counter[Expr]:
    """Return how many times each node is an operand."""
    return Counter(operand for node in graph_nodes(root) for operand in operands(node))


def declared_by(node: Expr) -> Sequence[Var]:
    """Return the variables that `node` itself binds."""
    return node._declared() if isinstance(node, Function | Let) else ()


def bound_vars(expr: Expr) -> list[Var]:
    """Return the variables that the functions and lets in `expr` bind."""
    return [variable for binder in collect(as_expr(expr), (Function, Let)) for variable in declared_by(binder)]


def all_vars(expr: Expr) -> list[Var]:
    """Return the variables in `expr`, in order of first appearance."""
    return collect(as_expr(expr), Var)


def free_vars(expr: Expr) -> list[Var]:
    """Return the variables that `expr` uses and does not bind, in order of first use."""
    bound = set(bound_vars(expr))
    return [variable for variable in all_vars(expr) if variable not in bound]


def post_order_visit(expr: Expr, fvisit: Callable[[Any], object]) -> None:
    """Call `fvisit` once on each expression and operator in `expr`, after its operands."""
    for node in collect(as_expr(expr), (*NODE, Op)):
        fvisit(node)


def as_function(expr: Expr) -> Function:
    """Return `expr` if it is a function, and otherwise the function of its free variables."""
    if isinstance(expr, Function):
        return expr
    body = unwrapped(expr)
    return Function(free_vars(body), body)
