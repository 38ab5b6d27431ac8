"""The statements of a hybrid script, as loop IR.

A scalar is a name for a value for as long as it can be, so that constants stay constants and indices stay provable.
It moves to a cell in memory once a loop or a branch that runs in the kernel assigns to it.
"""

import ast
import inspect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.dtype import DType
from tvmlite._core.ir.expr import BufferLoad, Constant, PrimExpr, Var
from tvmlite._core.ir.iteration import IterVar, Range
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import as_expr, as_index, cast, implicit_cast
from tvmlite._core.ir.stmt import Allocate, AssertStmt, BufferStore, Stmt
from tvmlite._core.ir.walk import uses
from tvmlite._te.hybrid.expressions import LOOPS, Array, Evaluator, Scalar, apply, constant_index, scalar, truth
from tvmlite._te.ir_builder import Block, IRBuilder
from tvmlite._te.operations import HybridOp, PlaceholderOp
from tvmlite._te.tags import current_tag
from tvmlite._te.tensor import Results, Tensor
from tvmlite._te.threads import as_thread

MAX_CALL_DEPTH = 20
MAX_CONST_RANGE = 100_000


class _LocatedError(TVMValueError):
    """An error that already cites the script's line."""


class _Cell(NamedTuple):
    """A scalar in memory. An index is stored in 64 bits."""

    buffer: Buffer
    dtype: DType


@dataclass
class _Frame:
    """The names that end with a function, a loop or a branch."""

    block: Block  # of the builder, in which the frame lies
    branch: Sequence[ast.stmt] | None = None
    names: dict[str, Any] = field(default_factory=dict)
    loop_variable: str | None = None


class _Kernel:
    """What a script and the scripts that it calls write together."""

    def __init__(self) -> None:
        self.builder = IRBuilder()
        self.inputs: dict[Tensor, Buffer] = {}
        self.outputs: list[Buffer] = []
        self.returned: list[Buffer] = []
        self.axes: list[IterVar] = []
        self.variables: set[Var] = set()
        self.top = self.block

    @property
    def block(self) -> Block:
        """The builder's innermost open block."""
        return self.builder._blocks[-1]

    def hold(self, name: str, value: Any) -> Any:
        """Return `value` as it is now, whatever is stored later."""
        if isinstance(value, list):
            return [self.hold(name, item) for item in value]
        if isinstance(value, Array):
            return Array(value.buffer, tuple(self.hold(name, index) for index in value.indices))
        if not isinstance(value, PrimExpr) or is_pure(value):
            return value
        variable = self.builder.let(name, value)
        self.variables.add(variable)
        return variable

    def allocation(self, buffer: Buffer, body: Stmt) -> Stmt:
        if buffer in self.returned:
            return body
        return Allocate(buffer.data, buffer.dtype, buffer.shape, True, body, scope=buffer.scope())


def _definition(function: FunctionType) -> ast.FunctionDef:
    try:
        lines, first_line = inspect.getsourcelines(function)
    except OSError:
        raise TVMValueError(f"hybrid script {function.__name__!r} must be in a file: its source is needed") from None
    # Dedenting would fail on a string or a comment that starts further left.
    if lines[0][0].isspace():
        lines, first_line = ["if 1:\n", *lines], first_line - 1
    outermost = ast.parse("".join(lines)).body[0]
    definition = outermost.body[0] if isinstance(outermost, ast.If) else outermost
    if not isinstance(definition, ast.FunctionDef):
        raise TVMValueError(f"hybrid script {function.__name__!r} must be written with def")
    return ast.increment_lineno(definition, first_line - 1)


def _names_in(statements: Sequence[ast.stmt]) -> list[ast.Name]:
    return [node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name)]


def _converted(name: str, value: Scalar, dtype: DType) -> PrimExpr:
    if as_expr(value).type.is_float and not dtype.is_float:
        raise TVMValueError(
            f"{name!r} is {dtype.name}, from its first assignment, got {as_expr(value).dtype}; start it from a float"
        )
    return implicit_cast(value, dtype)


class _Function(Evaluator):
    """Runs through one script's statements, emitting those that the kernel must run."""

    def __init__(
        self, kernel: _Kernel, function: FunctionType, arguments: Mapping[str, object], depth: int = 0
    ) -> None:
        self.kernel, self.builder, self.function, self.depth = kernel, kernel.builder, function, depth
        self.definition = _definition(function)
        self.mentions = Counter(name.id for name in _names_in(self.definition.body))
        self.frames = [_Frame(kernel.block)]
        for name, value in arguments.items():
            self.frames[0].names[name] = kernel.hold(name, self.adopt(value))
        self.target = "buffer"  # what the present assignment assigns to, which names a new tensor
        self.has_returned, self.result = False, None

    def run(self) -> Any:
        self.run_all(self.definition.body)
        return self.result

    def run_all(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if self.has_returned:
                return
            try:
                self.visit(statement)
            except _LocatedError:
                raise
            except (TVMError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                place = f"{self.function.__code__.co_filename}:{statement.lineno}"
                text = ast.unparse(statement).splitlines()[0]
                raise _LocatedError(
                    f"hybrid script {self.function.__name__!r}: {error}\n  at {place}: {text}"
                ) from None

    @contextmanager
    def frame(self, branch: Sequence[ast.stmt] | None = None) -> Iterator[_Frame]:
        self.frames.append(_Frame(self.kernel.block, branch))
        yield self.frames[-1]
        self.frames.pop()

    def owner(self, name: str) -> _Frame | None:
        return next((frame for frame in reversed(self.frames) if name in frame.names), None)

    def adopt(self, value: object) -> Any:
        if isinstance(value, Tensor):
            if value not in self.kernel.inputs:
                self.kernel.inputs[value] = decl_buffer(value.shape, value.dtype, value.name)
            return Array(self.kernel.inputs[value])
        return value if isinstance(value, Array) else super().adopt(value)

    def lookup(self, name: str) -> Any:
        owner, code = self.owner(name), self.function.__code__
        if owner is not None:
            value = owner.names[name]
            return cast(BufferLoad(value.buffer, [0]), value.dtype) if isinstance(value, _Cell) else value
        if name in code.co_varnames:
            raise TVMValueError(
                f"{name!r} has no value here: a name lasts until the end of the loop that first assigns it"
            )
        if name in code.co_freevars:
            return self.adopt((self.function.__closure__ or ())[code.co_freevars.index(name)].cell_contents)
        if name not in self.function.__globals__:
            raise TVMValueError(f"{name!r} is not defined, and is not one of the functions that a script may call")
        return self.adopt(self.function.__globals__[name])

    def call(self, callee: ast.expr, args: list[Any], keywords: dict[str, Any]) -> Any:
        name = ast.unparse(callee)
        if name in ("output_tensor", "allocate"):
            return self.new_tensor(name == "output_tensor", *args, **keywords)
        source = getattr(self.visit(callee), "_hybrid_source", None)
        if source is None:
            raise TVMValueError(f"a script calls only its built-in functions and other hybrid scripts, got {name!r}")
        if self.depth == MAX_CALL_DEPTH:
            raise TVMValueError(f"calls of scripts nest more than {MAX_CALL_DEPTH} deep")
        bound = inspect.signature(source).bind(*args, **keywords)
        bound.apply_defaults()
        return _Function(self.kernel, source, bound.arguments, self.depth + 1).run()

    def new_tensor(self, is_output: bool, shape: Any, dtype: str = "float32", scope: str = "global") -> Array:
        sizes = self.kernel.hold("size", shape)
        buffer = decl_buffer(sizes, dtype, self.target, scope=scope)
        reads_data = any(uses(size, self.kernel.variables) for size in buffer.shape)
        if is_output and self.kernel.block is self.kernel.top and not reads_data:
            self.kernel.outputs.append(buffer)
        elif is_output and not self.depth:
            raise TVMValueError(
                "an output_tensor must stand outside loops and branches, and its shape cannot read data"
            )
        self.builder.emit(partial(self.kernel.allocation, buffer))
        return Array(buffer)

    def new_cell(self, name: str, value: Scalar, block: Block) -> _Cell:
        first = as_expr(value)
        dtype = first.type.as_data() if isinstance(first, Constant) else first.type
        buffer = decl_buffer([1], "int64" if dtype.is_index else dtype, name, scope="local")
        block.append(partial(self.kernel.allocation, buffer))
        self.builder.emit(BufferStore(buffer, cast(value, buffer.dtype), [0]))
        return _Cell(buffer, dtype)

    def move_to_cells(self, statement: ast.stmt) -> None:
        """Prepare the scalars that a loop or a branch of the kernel assigns to."""
        for name in _names_in([statement]):
            owner = self.owner(name.id) if isinstance(name.ctx, ast.Store) else None
            if owner is not None and isinstance(owner.names[name.id], Scalar) and name.id != owner.loop_variable:
                owner.names[name.id] = self.new_cell(name.id, owner.names[name.id], self.kernel.block)

    def declare(self, name: str, value: object) -> None:
        frame = self.frames[-1]
        inside = self.mentions[name] if frame.branch is None else sum(n.id == name for n in _names_in(frame.branch))
        if isinstance(value, Scalar) and inside < self.mentions[name]:
            frame = next(frame for frame in reversed(self.frames) if frame.branch is None)
            frame.names[name] = self.new_cell(name, value, frame.block)
        else:
            frame.names[name] = self.kernel.hold(name, value)

    def assign_name(self, name: str, value: object) -> None:
        owner = self.owner(name)
        if owner is None:
            return self.declare(name, value)
        old = owner.names[name]
        if name == owner.loop_variable:
            raise TVMValueError(f"cannot assign to the loop variable {name!r}")
        if isinstance(old, _Cell):
            stored = cast(_converted(name, scalar(value), old.dtype), old.buffer.dtype)
            self.builder.emit(BufferStore(old.buffer, stored, [0]))
        elif isinstance(old, Scalar):
            is_literal = type(value) is type(old) and not isinstance(old, PrimExpr)
            stays_index = isinstance(value, PrimExpr) and value.type.is_index and as_expr(old).dtype == value.dtype
            kept = value if is_literal or stays_index else _converted(name, scalar(value), as_expr(old).type)
            owner.names[name] = self.kernel.hold(name, kept)
        elif owner.block is self.kernel.block:
            owner.names[name] = self.kernel.hold(name, value)
        else:
            raise TVMValueError(f"only a scalar can change inside a loop or a branch, and {name!r} is not one")

    def assign(self, target: ast.expr, value: object) -> None:
        if isinstance(target, ast.Name):
            self.assign_name(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            if not isinstance(value, list) or len(value) != len(target.elts):
                raise TVMValueError(f"expected {len(target.elts)} values to unpack, got {value!r}")
            for part, item in zip(target.elts, self.kernel.hold("item", value)):
                self.assign(part, item)
        elif isinstance(target, ast.Subscript) and isinstance(array := self.visit(target.value), Array):
            self.store(array.at(self.visit(target.slice)), scalar(value))
        else:
            raise TVMValueError(f"a script assigns to names and to elements of tensors, got {ast.unparse(target)!r}")

    def store(self, element: Array, value: Scalar) -> None:
        for tensor, buffer in self.kernel.inputs.items():
            if buffer is element.buffer and not isinstance(tensor.op, PlaceholderOp):
                raise TVMValueError(f"cannot write to {tensor.name!r}, which another operation computes")
        self.builder.emit(BufferStore(element.buffer, implicit_cast(value, element.dtype), element.indices))

    def visit_Assign(self, node: ast.Assign) -> None:
        self.target = ast.unparse(node.targets[0])
        value = self.visit(node.value)
        if len(node.targets) > 1:
            value = self.kernel.hold(self.target, value)
        for target in node.targets:
            self.assign(target, value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.assign(node.target, apply(node.op, self.visit(node.target), self.visit(node.value)))

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Assert(self, node: ast.Assert) -> None:
        test = truth(self.visit(node.test))
        if test is not True:
            text = f"assert {ast.unparse(node.test)} failed" if node.msg is None else str(self.visit(node.msg))
            self.builder.emit(partial(AssertStmt, test, text))

    def visit_Return(self, node: ast.Return) -> None:
        if self.kernel.block is not self.frames[0].block:
            raise TVMValueError("return must stand outside the loops and branches that the kernel runs")
        self.has_returned, self.result = True, None if node.value is None else self.visit(node.value)

    def visit_If(self, node: ast.If) -> None:
        test = truth(self.visit(node.test))
        if isinstance(test, bool):
            return self.run_all(node.body if test else node.orelse)
        self.move_to_cells(node)
        with self.builder.if_scope(test), self.frame(node.body):
            self.run_all(node.body)
        if node.orelse:
            with self.builder.else_scope(), self.frame(node.orelse):
                self.run_all(node.orelse)

    def visit_For(self, node: ast.For) -> None:
        loop = node.iter
        kind = ast.unparse(loop.func) if isinstance(loop, ast.Call) else ""
        if not isinstance(loop, ast.Call) or kind not in LOOPS or len(loop.args) not in (1, 2) or loop.keywords:
            raise TVMValueError(f"a loop runs over one of {', '.join(LOOPS)}, with one or two arguments")
        if not isinstance(node.target, ast.Name) or self.owner(node.target.id) or node.orelse:
            raise TVMValueError("a loop needs one variable that is not in use, and has no else")
        name = node.target.id
        if kind == "bind":
            return self.bound_loop(name, node, *map(self.visit, loop.args))
        bounds = [scalar(self.visit(bound)) for bound in loop.args]
        begin, end = bounds if len(bounds) == 2 else (0, bounds[0])
        if kind == "const_range":
            values = range(
                constant_index(begin, "the start of const_range"), constant_index(end, "the end of const_range")
            )
            if len(values) > MAX_CONST_RANGE:
                raise TVMValueError(f"const_range unrolls at most {MAX_CONST_RANGE} iterations, got {len(values)}")
            for value in values:
                self.iteration(name, value, node.body)
            return
        # Holding a bound that is read from memory keeps it fixed however a schedule cuts the loop.
        begin, end = self.kernel.hold("begin", as_index(begin)), self.kernel.hold("end", as_index(end))
        self.move_to_cells(node)
        self.builder._loops_named = 0  # The builder would rename a second i.
        with self.builder.for_range(begin, end, name, kind="serial" if kind == "range" else kind) as variable:
            self.kernel.axes.append(IterVar(Range(begin, end), variable, IterVar.DataPar))
            self.iteration(name, variable, node.body)

    def bound_loop(self, name: str, node: ast.For, tag: str, extent: object = None) -> None:
        count = self.kernel.hold("end", as_index(scalar(extent)))
        thread = as_thread(IterVar(Range(count), name, IterVar.DataPar, tag))
        self.move_to_cells(node)
        with self.builder.new_scope():
            self.builder.scope_attr(thread, "thread_extent", count)
            self.kernel.axes.append(thread)
            self.iteration(name, thread.var, node.body)

    def iteration(self, name: str, value: Scalar, body: Sequence[ast.stmt]) -> None:
        with self.frame() as frame:
            frame.loop_variable, frame.names[name] = name, value
            self.run_all(body)


def declare_operation(function: FunctionType, arguments: Mapping[str, object]) -> Results:
    """Return the tensor, or the list of tensors, that a script computes from these arguments."""
    kernel, name = _Kernel(), function.__name__
    result = _Function(kernel, function, arguments).run()
    for array in result if isinstance(result, list) and result else [result]:
        if not isinstance(array, Array) or array.indices or array.buffer not in kernel.outputs:
            got = repr(array.buffer.name) if isinstance(array, Array) else array
            raise TVMValueError(f"hybrid script {name!r} must return tensors from output_tensor, got {got}")
        if array.buffer in kernel.returned:
            raise TVMValueError(f"hybrid script {name!r} returns {array.buffer.name!r} twice")
        kernel.returned.append(array.buffer)
    inputs, buffers = list(kernel.inputs), list(kernel.inputs.values())
    op = HybridOp(name, current_tag("") or "HybridOp", None, inputs, buffers, kernel.returned, kernel.builder.get())
    op.axis = kernel.axes
    return op._results()
