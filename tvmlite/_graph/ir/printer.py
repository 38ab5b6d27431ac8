"""The text of a graph: one numbered line for each call, inside the branch or function where it runs."""

import re
from collections import defaultdict
from itertools import chain
from typing import Any

import numpy

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.float_text import float32_text
from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._core.ir.node import children_of
from tvmlite._core.trampoline import Steps, run
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, If, Let, Op, Tuple, TupleGetItem, Var, known_type
from tvmlite._graph.ir.scopes import Scope, Scopes
from tvmlite._graph.ir.traverse import free_vars, graph_nodes
from tvmlite._graph.ir.types import ANONYMOUS, ANY, TensorType, is_unknown
from tvmlite._ops.base.registry import Arguments, find_operator

# Deeper nesting is not indented further, so that the text stays linear in the graph.
MAX_INDENT = 40
MAX_SHOWN_ELEMENTS = 8
# A reader would not guess the default of these.
_ALWAYS_SHOWN = ("pool_size",)


def _identifier(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w.]*", name) else repr(name)


def _attribute(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, PrimExpr) and is_unknown(value):
        return ANONYMOUS
    if isinstance(value, numpy.ndarray):
        return _constant(value)
    return f'"{value}"' if isinstance(value, str) else repr(value)


def _constant(array: numpy.ndarray) -> str:
    if array.ndim == 0 and array.dtype.name in ("bool", "int32", "float32"):
        return f"{float32_text(array.item())}f" if array.dtype.kind == "f" else str(array.item())
    values = array.tolist() if array.size <= MAX_SHOWN_ELEMENTS and max(array.shape, default=0) <= array.size else "..."
    return f"const({values}, {TensorType(array.shape, array.dtype)})"


class _Printer:
    def __init__(self, root: Expr) -> None:
        self.scopes = Scopes(root)
        self.names: dict[Expr, str] = {}
        self.lines: list[str] = []
        self.line_of: dict[Expr, int] = {}
        self._taken: dict[str, int] = {}
        self._count = 0

    def name(self, node: Expr) -> str:
        if isinstance(node, GlobalVar):
            return f"@{_identifier(node.name_hint)}"
        if isinstance(node, Constant):
            return _constant(node.array)
        if isinstance(node, Var) and node not in self.names:
            text = _identifier(node.name_hint)
            repeats = self._taken[text] = self._taken.get(text, -1) + 1
            self.names[node] = f"%{text}#{repeats}" if repeats else f"%{text}"
        return self.names[node]

    def declaration(self, variable: Var) -> str:
        annotation = variable.type_annotation
        return self.name(variable) + ("" if annotation is None else f": {annotation}")

    def write(self, depth: int, text: str) -> None:
        self.lines.append("  " * min(depth, MAX_INDENT) + text)

    def block(self, scope: Scope, depth: int) -> Steps[None]:
        for node in scope.nodes:
            if isinstance(node, Let):
                self.names[node] = self.name(node.body)
            elif not isinstance(node, Constant | GlobalVar | Var):
                self.names[node] = f"%{self._count}"
                if node is scope.result and node is scope.nodes[-1]:
                    yield self.statement(node, "", depth)
                    return
                self._count += 1
                yield self.statement(node, f"{self.names[node]} = ", depth)
                self.lines[-1] = re.sub(r"( /\* .* \*/)?$", r";\1", self.lines[-1], count=1)
            for let in self.scopes.lets_of.get(node, ()):
                self.write(depth, f"let {self.declaration(let.var)} = {self.name(let.value)};")
        self.write(depth, self.name(scope.result))

    def statement(self, node: Expr, prefix: str, depth: int, keyword: str = "fn ") -> Steps[None]:
        self.line_of[node] = len(self.lines)
        kind = known_type(node)
        if isinstance(node, Function):
            result = node.ret_type
            header = ", ".join([*map(self.declaration, node.params), *self.attributes(node, {})])
            self.write(depth, f"{prefix}{keyword}({header}){f' -> {result}' if result else ''} {{")
            yield self.block(self.scopes.inner[node][0], depth + 1)
            self.write(depth, "}")
        elif isinstance(node, If):
            for scope, opening in zip(self.scopes.inner[node], (f"{prefix}if ({self.name(node.cond)}) {{", "} else {")):
                self.write(depth, opening)
                yield self.block(scope, depth + 1)
            self.write(depth, "}")
        else:
            self.write(depth, prefix + self.expression(node) + ("" if kind is None else f" /* {kind} */"))

    def attributes(self, node: Call | Function, defaults: Arguments) -> list[str]:
        # Printing must not need types, so the dimensions of other nodes count as unknown.
        values = node.attrs.as_dict(lambda source: defaultdict(lambda: ANY))
        texts = {name: _attribute(value) for name, value in values.items()}
        usual = {name for name in texts.keys() & defaults.keys() if texts[name] == _attribute(defaults[name])}
        return [f"{name}={text}" for name, text in texts.items() if name not in usual or name in _ALWAYS_SHOWN]

    def expression(self, node: Any) -> str:
        if isinstance(node, Tuple):
            return f"({', '.join(map(self.name, node.fields))}{',' if len(node) == 1 else ''})"
        if isinstance(node, TupleGetItem):
            return f"{self.name(node.tuple_value)}.{node.index}"
        callee = node.op.name if isinstance(node.op, Op) else self.name(node.op)
        operator = find_operator(callee, len(node.args))
        defaults = {} if operator is None else operator.attributes
        return f"{callee}({', '.join([*map(self.name, node.args), *self.attributes(node, defaults)])})"


def _print(root: Expr, name: str | None) -> _Printer:
    printer = _Printer(root)
    for variable in free_vars(root):
        printer.line_of[variable] = len(printer.lines)
        printer.write(0, f"free_var {printer.declaration(variable)};")
    if name is None:
        run(printer.block(printer.scopes.outermost, 0))
    else:
        run(printer.statement(root, "", 0, f"def @{_identifier(name)}"))
    return printer


def to_text(root: Expr, name: str | None = None) -> str:
    """Return the text of an expression, or of the function that a module holds under `name`."""
    return "\n".join(_print(root, name).lines)


def describe_place(root: Expr, node: Expr, name: str | None) -> str:
    """Return the line of `root`'s text where `node` is computed or first used, after the two lines before it."""
    printer = _print(root, name)
    users = (user for user in graph_nodes(root) if any(child is node for child in children_of(user)))
    line = next((printer.line_of[place] for place in chain([node], users, [root]) if place in printer.line_of), 0)
    shown = [f"    {text.strip()[:160]}" for text in printer.lines[max(line - 2, 0) : line + 1]]
    return "\n".join([f"  in {f'@{name}' if name else 'the graph'}, at line {line + 1}:", *shown]) + "  <-- here"
