"""Lowered functions as plain data, from which any CPU can build them. Reading it runs nothing that it names.

It is JSON: a table of nodes, children first, and the functions. A row is a class by its stored name, a type, a number,
the payload, and the rows of the children. What no back end reads is left out, since it may be any object.

    i + 1       ["tir.Var", "index:int32", 0, ["i"], []],
                ["tir.IntImm", "index:int32", 1, [], []],
                ["tir.Add", "index:int32", 0, [], [0, 1]]
"""

import json
import re
from collections.abc import Sequence
from typing import Any, cast

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._core.ir import expr, stmt
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.calls import get_op
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.node import Node, Op, children_of, head_of
from tvmlite._core.ir.walk import post_order, rewrite
from tvmlite._core.pickling.node_table import restore_row
from tvmlite._core.stored_names import stored_name
from tvmlite._lower.pipeline import INPUTS, LOWERED

# What each class is made of. In the payload, t is text and n a number. Of the children, e is an expression, v one that
# is a variable, s a statement and b a buffer.
PARTS: dict[type, str] = {
    **dict.fromkeys((expr.IntImm, expr.FloatImm), ""),
    **dict.fromkeys((expr.StringImm, expr.Var, expr.SizeVar), "t"),
    **dict.fromkeys((expr.Not, expr.Cast, expr.Broadcast), "e"),
    **dict.fromkeys((expr.Add, expr.Sub, expr.Mul, expr.Div, expr.Mod, expr.FloorDiv, expr.FloorMod), "ee"),
    **dict.fromkeys((expr.EQ, expr.NE, expr.LT, expr.LE, expr.GT, expr.GE), "ee"),
    **dict.fromkeys((expr.Min, expr.Max, expr.And, expr.Or, expr.Ramp), "ee"),
    expr.Select: "eee",
    expr.Shuffle: "n+e+",
    expr.Let: "vee",
    expr.Call: "te*",
    expr.BufferLoad: "be*",
    stmt.BufferStore: "be+",
    stmt.LetStmt: "ves",
    stmt.For: "vees",
    stmt.While: "es",
    stmt.IfThenElse: "ess?",
    stmt.Evaluate: "e",
    stmt.SeqStmt: "s*",
    stmt.AssertStmt: "ees",
    stmt.AttrStmt: "tes",
    stmt.Allocate: "ttvese*",
    Buffer: "ttntnntve+",
}
_NAMES = {cls: stored_name(cls) for cls in PARTS}
_CLASSES = {name: cls for cls, name in _NAMES.items()}
_PATTERNS = {cls: re.compile(parts.replace("e", "[ev]")) for cls, parts in PARTS.items()}
_LETTERS = {str: "t", int: "n", expr.Var: "v", PrimExpr: "e", stmt.Stmt: "s", Buffer: "b"}


def write_recipe(functions: Sequence[PrimFunc]) -> bytes:
    """Return the functions as JSON."""
    parts = [(*function.arguments, rewrite(function.body, stmt.AttrStmt, _without_node)) for function in functions]
    nodes = post_order([node for own in parts for node in own])
    numbers = {id(node): number for number, node in enumerate(nodes)}
    rows = [(*_head(node), [numbers[id(child)] for child in children_of(node)]) for node in nodes]
    entries = [(_attributes(function), [numbers[id(node)] for node in own]) for function, own in zip(functions, parts)]
    return json.dumps({"nodes": rows, "functions": entries}, separators=(",", ":"), default=int).encode()


def _without_node(note: stmt.AttrStmt) -> stmt.AttrStmt:
    return stmt.AttrStmt(None, note.attr_key, note.value, note.body)


def _attributes(function: PrimFunc) -> dict[str, object]:
    attrs = function.attrs
    name = str(attrs.get("global_symbol", "main"))
    return {"global_symbol": name, LOWERED: bool(attrs.get(LOWERED)), INPUTS: attrs.get(INPUTS)}


def _head(node: Node) -> tuple[object, ...]:
    cls, payload, bits, _ = head_of(node)
    if payload is None or cls is stmt.For:
        payload = ()
    elif cls is stmt.AttrStmt:
        payload = (cast(stmt.AttrStmt, node).attr_key,)
    elif isinstance(payload, Op):
        payload = (payload.name,)
    elif isinstance(payload, str):
        payload = (payload,)
    return _NAMES[type(node)], repr(node.type) if isinstance(node, PrimExpr) else None, bits, payload


def read_recipe(recipe: bytes) -> list[PrimFunc]:
    """Undo `write_recipe`."""
    try:
        data = json.loads(recipe)
        nodes: dict[int, Any] = {}
        for number, (name, dtype, bits, payload, children) in enumerate(data["nodes"]):
            nodes[number] = _node(_CLASSES[name], dtype, bits, payload, [nodes[child] for child in children])
        return [
            PrimFunc([nodes[argument] for argument in arguments], nodes[body], attrs=attrs)
            for attrs, (*arguments, body) in data["functions"]
        ]
    except (TVMError, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise TVMValueError(f"the loop IR is malformed, or from a later version of tvmlite: {error!r}") from None


def _node(cls: type, dtype: str | None, bits: int, payload: list[Any], children: list[Node]) -> object:
    """The core makes a node of any parts, and then trusts them."""
    letters = "".join(map(letter_of, [*payload, *children]))
    if not _PATTERNS[cls].fullmatch(letters) or issubclass(cls, PrimExpr) == (dtype is None):
        raise TVMValueError(f"a {cls.__name__} has the parts {PARTS[cls]!r}, got {letters!r} and the type {dtype}")
    if not _is_valid_number(cls, bits):
        raise TVMValueError(f"a {cls.__name__} cannot hold the number {bits!r}")
    name = dtype and dtype.removeprefix("index:")
    kind = name and restore_row("dtype", (name, name != dtype))
    node = restore_row("node", (cls, tuple(children), _payload(cls, payload), kind, bits))
    # Passes know the empty statement by its identity.
    return stmt.NOTHING if isinstance(node, stmt.Stmt) and stmt.is_nothing(node) else node


def letter_of(part: object) -> str:
    return next((letter for cls, letter in _LETTERS.items() if isinstance(part, cls)), "?")


def _is_valid_number(cls: type, bits: int) -> bool:
    if cls is stmt.For:
        return bits in list(stmt.ForKind) and bits != stmt.ForKind.THREAD_BINDING
    if cls in (expr.BufferLoad, stmt.BufferStore):
        return bits in (False, True)
    return bits == 0 or cls in (expr.IntImm, expr.FloatImm)


def _payload(cls: type, items: list[Any]) -> object:
    if cls is expr.Call:
        return get_op(*items)
    if cls is stmt.AttrStmt:
        return *items, None
    if PARTS[cls] == "t":
        return items[0]
    return tuple(items) or None
