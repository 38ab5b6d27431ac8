"""TVM's three walks over loop IR. They see statements and expressions, and do not look inside buffers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir import expr, stmt, walk
from tvmlite._core.ir.expr import Let, PrimExpr, Reduce, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import Node, NodeMap, with_children
from tvmlite._core.ir.operators import as_expr, cast
from tvmlite._core.ir.protocols import ExprLike, StmtLike
from tvmlite._core.ir.stmt import Allocate, AttrStmt, For, LetStmt, SeqStmt, Stmt, as_stmt
from tvmlite._core.trampoline import Steps, run

# Users test the class of the node, in ways that a type checker does not follow.
Callback = Callable[[Any], object]


def _as_node(value: object) -> Node:
    return value if isinstance(value, Node) else as_expr(value)


def _visited_positions(node: Node) -> list[int]:
    """Return which children a walk enters. A variable is visited where it is used, not where it is declared."""
    children = node._children
    first = 1 if isinstance(node, For | Let | LetStmt | Allocate) else 0
    stop = 2 if isinstance(node, AttrStmt) else len(children)
    return [n for n in range(first, stop) if isinstance(children[n], PrimExpr | Stmt)]


def _visited_children(node: Node) -> list[Node]:
    children = node._children
    visited = [children[position] for position in _visited_positions(node)]
    if isinstance(node, Reduce):
        return [bound for axis in node.axis for bound in axis.dom._children] + visited
    return visited


def post_order_visit(stmt: Stmt | ExprLike, fvisit: Callback) -> None:
    """Call `fvisit` once on each statement and expression of `stmt`, children first."""
    seen: NodeMap[bool] = NodeMap()
    stack = [(_as_node(stmt), False)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            fvisit(node)
        elif node not in seen:
            seen[node] = True
            stack.append((node, True))
            stack.extend((child, False) for child in reversed(_visited_children(node)))


def substitute(node: Stmt | ExprLike, vmap: Mapping[Any, ExprLike]) -> Any:
    """Return `node` with each variable of `vmap` replaced by its value, all at once."""
    values = {}
    for key, value in vmap.items():
        variable = key.var if isinstance(key, IterVar) else key
        if not isinstance(variable, Var):
            raise TVMTypeError(f"substitute replaces variables, got a key of type {type(key).__name__}")
        values[variable] = cast(value, variable.type) if _fits_as_literal(value, variable) else as_expr(value)
    return walk.substitute(_as_node(node), values)


def _fits_as_literal(value: object, like: PrimExpr) -> bool:
    return type(value) is int or (type(value) is float and like.type.is_float)


def _class_named(name: str) -> type:
    short = str(name).removeprefix("tir.")
    found = getattr(stmt, short, None) or getattr(expr, short, None)
    if not (isinstance(found, type) and issubclass(found, Node)):
        raise TVMValueError(f'only_enable lists node classes, such as "tir.For", got {name!r}')
    return found


def _in_place_of(old: Stmt | PrimExpr, new: Any) -> Node:
    """Return a callback's result in a form that can stand where `old` did."""
    if isinstance(old, Stmt):
        return as_stmt(new)
    value = cast(new, old.type) if _fits_as_literal(new, old) else as_expr(new)
    involves_index = (old.type.is_index or value.type.is_index) and old.type.is_integer and value.type.is_integer
    if value.dtype != old.dtype and not (involves_index and old.type.lanes == value.type.lanes):
        raise TVMTypeError(f"ir_transform must replace {old}, which is {old.dtype}, with the same; got {value.dtype}")
    return cast(value, old.type)


def ir_transform(
    stmt: Stmt | ExprLike,
    preorder: Callback | None,
    postorder: Callback | None,
    only_enable: Iterable[str] | None = None,
) -> Any:
    """Return `stmt` with nodes replaced by what the callbacks return for them. None keeps a node.

    `preorder` sees a node first, and a result from it stops the descent. `postorder` sees it with its new children.
    `only_enable` limits both to some classes, as in ["tir.For"].
    """
    classes = tuple(map(_class_named, only_enable or ())) or (PrimExpr, Stmt)
    done: NodeMap[Node] = NodeMap()

    def transform(node: Any) -> Steps[Node]:
        if node in done or not walk.contains(node, classes):
            return done.get(node, node)
        is_enabled = isinstance(node, classes)
        result = preorder(node) if preorder and is_enabled else None
        if result is None:
            children = list(node._children)
            for position in _visited_positions(node):
                children[position] = yield transform(children[position])
            rebuilt = with_children(node, tuple(children))
            result = postorder(rebuilt) if postorder and is_enabled else None
            result = rebuilt if result is None else result
        done[node] = _in_place_of(node, result)
        return done[node]

    return run(transform(_as_node(stmt)))


def stmt_seq(*args: StmtLike) -> Stmt:
    """Return one statement that runs the given statements, or evaluates the given calls, in order."""
    return stmt.sequence(args)


def stmt_list(stmt: Stmt) -> list[Stmt]:
    """Return the statements that `stmt` runs in order, with nested sequences opened."""
    found, stack = [], [stmt]
    while stack:
        item = stack.pop()
        if isinstance(item, SeqStmt):
            stack.extend(reversed(item.seq))
        else:
            found.append(item)
    return found
