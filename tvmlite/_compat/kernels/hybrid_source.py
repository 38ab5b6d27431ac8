"""Writes the loops of a schedule as a hybrid script."""

import keyword
import math
import re
from collections.abc import Iterator, Sequence

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.simplify_stmt import simplify_stmt
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir import expr, stmt
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.expr import BufferLoad, PrimExpr, Var
from tvmlite._core.ir.node import Node, NodeMap, children_of
from tvmlite._core.ir.stmt import BufferStore, ForKind, Stmt
from tvmlite._core.ir.walk import collect, post_order, rewrite, substitute
from tvmlite._lower.loops import BufferAccess, declared_in
from tvmlite._lower.nests.arguments import Arguments
from tvmlite._lower.nests.placement import loop_nests
from tvmlite._lower.passes.partition import unmark_guards
from tvmlite._te.hybrid.script import PYTHON_NAMES
from tvmlite._te.schedule import Schedule

# The text of an expression repeats what its nodes share, so it may be far larger than they are.
_LONGEST_LINE = 100_000
_LOOPS = {
    ForKind.SERIAL: "range",
    ForKind.PARALLEL: "parallel",
    ForKind.VECTORIZED: "vectorize",
    ForKind.UNROLLED: "unroll",
}
_INFIX = {
    "Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "FloorDiv": "//", "FloorMod": "%", "And": "and", "Or": "or",
    "EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">=",
    "shift_left": "<<", "shift_right": ">>", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
}  # fmt: skip
_TRUNCATED = "(-(-{0} // {1}) if ({0} < 0) != ({1} < 0) else {0} // {1})"
# By the class of a node, or the name of the intrinsic that it calls. The fields are its operands.
_FORMS = {
    **{name: f"({{0}} {symbol} {{1}})" for name, symbol in _INFIX.items()},
    **{name: f"{name}({{0}})" for name in ("sqrt", "rsqrt", "log", "exp", "tanh", "sigmoid", "popcount", "round")},
    **dict.fromkeys(("Select", "if_then_else"), "({1} if {0} else {2})"),
    "Min": "min({0}, {1})",
    "Max": "max({0}, {1})",
    "Not": "(not {0})",
    "bitwise_not": "(~{0})",
    "fabs": "abs({0})",
    "pow": "power({0}, {1})",
    "fma": "({0} * {1} + {2})",
    # A script's own accesses are checked.
    "checked": "{2}",
}
_INTEGER_FORMS = _FORMS | {"Div": _TRUNCATED, "Mod": f"({{0}} - {_TRUNCATED} * {{1}})"}


def script_text(schedule: Schedule, inputs: Sequence[object], outputs: Sequence[object], name: str) -> str:
    """Return a function of `inputs` that returns `outputs`."""
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise TVMValueError(f"the name of a hybrid script must be an identifier, got {name!r}")
    arguments = Arguments(schedule, [*inputs, *outputs], None)
    body = loop_nests(schedule, arguments, Analyzer(), simple_mode=True)
    if arguments.unwritten:
        raise TVMValueError(arguments.unwritten[0])
    given, results = arguments.params[: len(inputs)], arguments.params[len(inputs) :]
    body = simplify_stmt(unmark_guards(_on_whole_arrays(body, arguments.params)), Analyzer())
    writer = _Writer()
    header = f"def {name}({', '.join(map(writer.name, given))}):"
    lines = [*writer.prologue(given, results, body), *writer.block(body)]
    return "\n    ".join([header, *lines, f"return {', '.join(map(writer.name, results))}\n"])


def _on_whole_arrays(body: Stmt, params: Sequence[Var | Buffer]) -> Stmt:
    """Index each argument and allocation in its own shape, since a script has no views. Nor has it a `Let`."""
    arrays = {param.data: param for param in params if isinstance(param, Buffer)}
    for block in collect(body, stmt.Allocate):
        arrays[block.buffer_var] = decl_buffer(block.extents, block.dtype, block.buffer_var.name, block.buffer_var)

    def replace(node: BufferAccess | expr.Let) -> Node:
        if isinstance(node, expr.Let):
            return substitute(node.body, {node.var: node.value})
        view = node.buffer
        array, offset, indices = arrays[view.data], view.flat_offset(node.indices), node.indices
        if view.dtype != array.dtype or node.predicate is not None or offset.type.lanes > 1:
            raise _inexpressible(f"a vector, a mask or a change of type in {view.name!r}")
        if len(view.shape) != len(array.shape) or offset is not array.flat_offset(indices):
            steps = zip(array.all_strides(), array.shape)
            indices = [
                offset // stride % size if axis else offset // stride for axis, (stride, size) in enumerate(steps)
            ]
        return BufferLoad(array, indices) if isinstance(node, BufferLoad) else BufferStore(array, node.value, indices)

    return rewrite(body, (BufferLoad, BufferStore, expr.Let), replace)


def _inexpressible(what: str) -> TVMValueError:
    return TVMValueError(f"a hybrid script cannot express {what}; use build to run this schedule")


def _literal(node: expr.IntImm | expr.FloatImm) -> str:
    if node.type.is_index or node.type.is_bool:
        return str(bool(node.value) if node.type.is_bool else node.value)
    text = "1e999 - 1e999" if math.isnan(node.value) else repr(node.value).replace("inf", "1e999")
    return f"{node.dtype}({text})"


class _Writer:
    def __init__(self) -> None:
        self._names: dict[Var, str] = {}
        self._taken = {*PYTHON_NAMES, *keyword.kwlist}

    def name(self, thing: Var | Buffer) -> str:
        variable = thing.data if isinstance(thing, Buffer) else thing
        if variable not in self._names:
            name = re.sub(r"\W|^(?=\d)|^$", "_", variable.name, flags=re.ASCII)
            while name in self._taken:
                name += f"_{len(self._names)}"
            self._taken.add(name)
            self._names[variable] = name
        return self._names[variable]

    def prologue(self, given: Sequence[Var | Buffer], results: Sequence[Var | Buffer], body: Stmt) -> Iterator[str]:
        """Yield the lines that take the sizes from the inputs, and make the outputs."""
        known = declared_in(body).union(one.data if isinstance(one, Buffer) else one for one in (*given, *results))
        for array in (one for one in given if isinstance(one, Buffer)):
            for axis, size in enumerate(array.shape):
                if isinstance(size, Var) and size not in known:
                    known.add(size)
                    yield f"{self.name(size)} = {self.name(array)}.shape[{axis}]"
        if missing := [variable.name for variable in collect([body, *results], Var) if variable not in known]:
            raise TVMValueError(f"the variables {missing} must be among the inputs, or be sizes of them")
        for result in results:
            if not isinstance(result, Buffer):
                raise TVMValueError(f"the outputs of a hybrid script must be tensors, got the variable {result.name!r}")
            yield f"{self.name(result)} = output_tensor({self._tuple(result.shape)}, {result.dtype!r})"

    def block(self, root: Stmt) -> Iterator[str]:
        pending: list[tuple[Stmt | str, int]] = [(root, 0)]
        while pending:
            item, depth = pending.pop()
            if isinstance(item, str):
                yield "    " * depth + item
            else:
                pending += [(part, depth + deeper) for part, deeper in reversed(self._parts(item))]

    def _parts(self, node: Stmt) -> list[tuple[Stmt | str, int]]:
        """Return the lines and the statements that make up a statement, each with its indentation."""
        text = self._text
        if isinstance(node, stmt.SeqStmt):
            return [(part, 0) for part in node.seq]
        if isinstance(node, stmt.For):
            return [(f"for {self.name(node.loop_var)} in {self._range(node)}:", 0), (node.body, 1)]
        if isinstance(node, stmt.IfThenElse):
            otherwise: list[tuple[Stmt | str, int]] = [("else:", 0), (node.else_case, 1)] if node.else_case else []
            return [(f"if {text(node.condition)}:", 0), (node.then_case, 1), *otherwise]
        if isinstance(node, BufferStore):
            return [(f"{text(BufferLoad(node.buffer, node.indices))} = {text(node.value)}", 0)]
        if isinstance(node, stmt.Evaluate):
            return [("pass" if stmt.is_nothing(node) else text(node.value), 0)]
        if isinstance(node, stmt.AttrStmt):
            return [(node.body, 0)]
        if isinstance(node, stmt.LetStmt):
            line = f"{self.name(node.var)} = {text(node.value)}"
        elif isinstance(node, stmt.AssertStmt):
            line = f"assert {text(node.condition)}, {_message(node.message)!r}"
        elif isinstance(node, stmt.Allocate):
            line = (
                f"{self.name(node.buffer_var)} = allocate({self._tuple(node.extents)}, {node.dtype!r}, {node.scope!r})"
            )
        else:
            raise _inexpressible(f"a {type(node).__name__}")
        return [(line, 0)] if stmt.is_nothing(node.body) else [(line, 0), (node.body, 0)]

    def _range(self, loop: stmt.For) -> str:
        if loop.thread_binding is not None:
            return f"bind({loop.thread_binding.thread_tag!r}, {self._text(loop.extent)})"
        return f"{_LOOPS[loop.kind]}({self._text(loop.min)}, {self._text(loop.min + loop.extent)})"

    def _tuple(self, sizes: Sequence[PrimExpr]) -> str:
        return f"({', '.join(map(self._text, sizes))}{',' * (len(sizes) == 1)})"

    def _text(self, root: PrimExpr) -> str:
        texts: NodeMap[str] = NodeMap()
        for node in post_order(root):
            texts[node] = self._spelling(node, [texts[child] for child in children_of(node)])
            if len(texts[node]) > _LONGEST_LINE:
                raise _inexpressible(f"an expression of more than {_LONGEST_LINE} characters")
        return texts[root]

    def _spelling(self, node: Node, operands: list[str]) -> str:
        if isinstance(node, Var | Buffer):
            return self.name(node)
        if isinstance(node, expr.IntImm | expr.FloatImm):
            return _literal(node)
        if isinstance(node, BufferLoad):
            return f"{operands[0]}[{', '.join(operands[1:]) or '()'}]"
        assert isinstance(node, PrimExpr)
        if isinstance(node, expr.Cast) and node.dtype in PYTHON_NAMES:
            return f"{'int64' if node.type.is_index else node.dtype}({operands[0]})"
        kind = node.op.name.removeprefix("tir.") if isinstance(node, expr.Call) else type(node).__name__
        if kind in ("StringImm", "format"):
            return ""  # Only what is left out has these.
        forms = _FORMS if node.type.is_float else _INTEGER_FORMS
        if kind not in forms or node.type.lanes > 1:
            raise _inexpressible(f"{kind} of {node.dtype}")
        return forms[kind].format(*operands)


def _message(text: PrimExpr) -> str:
    if isinstance(text, expr.StringImm):
        return text.value
    template, *values = children_of(text)
    return template.value.format(*values)
