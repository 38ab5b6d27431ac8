"""Writes loop IR with `with` blocks, in the order in which it runs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TypeVar

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir import stmt as tir
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import BufferLoad, IntImm, PrimExpr, SizeVar, Var
from tvmlite._core.ir.function import SupportsParameter
from tvmlite._core.ir.intrinsics import likely
from tvmlite._core.ir.operators import as_expr, as_index, const, implicit_cast, is_const
from tvmlite._core.ir.protocols import ExprLike, IndicesLike, StmtLike, SupportsExpr
from tvmlite._core.ir.stmt import ForKind, Stmt, as_stmt, sequence
from tvmlite._core.ir.walk import rewrite
from tvmlite._te.threads import as_thread

LOOP_KINDS = {
    "serial": ForKind.SERIAL,
    "parallel": ForKind.PARALLEL,
    "vectorize": ForKind.VECTORIZED,
    "unroll": ForKind.UNROLLED,
}
# What a bare pointer is taken to span: nothing is known of its storage.
_UNKNOWN_SIZE = 2**62 - 1

T = TypeVar("T")
Wrapper = Callable[[Stmt], Stmt]
# The statements of one block, among which a wrapper encloses all that follow it.
Block = list[Stmt | Wrapper]


def view_of_pointer(data: Var, dtype: str, scope: str = "") -> Buffer:
    """Return a flat buffer over whatever `data` points to."""
    return decl_buffer([_UNKNOWN_SIZE], dtype, data.name, data, scope=scope)


class BufferVar(SupportsExpr, SupportsParameter):
    """Reads a buffer with `p[i]`, and writes it with `p[i] = v`. One index is flat at any rank."""

    def __init__(self, builder: "IRBuilder", buffer: Buffer) -> None:
        self._builder, self._buffer = builder, buffer

    @property
    def dtype(self) -> str:
        return self._buffer.dtype

    def asobject(self) -> Buffer:
        """Return the buffer."""
        return self._buffer

    def _as_expr(self) -> PrimExpr:
        return self._buffer.access_ptr("rw")

    def _as_parameter(self, body: Stmt) -> tuple[Buffer, Stmt]:
        """A bare pointer takes an array of any length."""
        bare = self._buffer
        if len(bare.shape) != 1 or not is_const(bare.shape[0], _UNKNOWN_SIZE):
            return bare, body
        sized = bare.view([SizeVar(f"{bare.name}.size", "int32")], [], 0)
        return sized, rewrite(body, Buffer, lambda buffer: sized if buffer is bare else None)

    def _locate(self, index: IndicesLike) -> tuple[Buffer, list[PrimExpr]]:
        buffer, shape = self._buffer, self._buffer.shape
        indices = [as_index(item) for item in (index if isinstance(index, tuple | list) else [index])]
        if len(indices) != 1 or len(shape) == 1:
            return buffer, indices
        size = as_index(1)
        if buffer.strides:
            size += buffer.flat_offset([extent - 1 for extent in shape]) - buffer.elem_offset
        else:
            for extent in shape:
                size *= extent
        return buffer.view([size], [], buffer.elem_offset), indices

    def __getitem__(self, index: IndicesLike) -> PrimExpr:
        return BufferLoad(*self._locate(index))

    def __setitem__(self, index: IndicesLike, value: ExprLike) -> None:
        buffer, indices = self._locate(index)
        element = get_dtype(buffer.dtype).element
        is_literal = isinstance(value, int) or (type(value) is float and element.is_float)
        stored = const(value, element) if is_literal else as_expr(value)
        if stored.type.element is not element and not (stored.type.is_index and element.is_integer):
            raise TVMValueError(f"buffer {buffer.name!r} holds {buffer.dtype}, got a value of {stored.dtype}")
        if stored.type.lanes == 1:
            stored = implicit_cast(stored, BufferLoad(buffer, indices).type)
        self._builder.emit(tir.BufferStore(buffer, stored, indices))

    def __iter__(self) -> Iterator[PrimExpr]:
        # Python would otherwise call __getitem__ for ever.
        raise TVMTypeError(f"cannot iterate over the pointer {self._buffer.name!r}: use for_range")


def _closed(block: Block) -> Stmt:
    backwards: list[Stmt] = []
    for item in reversed(block):
        if isinstance(item, Stmt):
            backwards.append(item)
        else:
            backwards = [item(sequence(reversed(backwards)))]
    return sequence(reversed(backwards))


class IRBuilder:
    """Collects statements. `get` returns them."""

    def __init__(self) -> None:
        self._blocks: list[Block] = [[]]
        self._loops_named = 0

    def emit(self, stmt: StmtLike | Wrapper) -> None:
        """Add a statement, a call, or a function that wraps the rest of the block."""
        self._blocks[-1].append(stmt if callable(stmt) else as_stmt(stmt))

    def get(self) -> Stmt:
        """Return all that was emitted."""
        if len(self._blocks) > 1:
            raise TVMError("the builder's get() must come after its `with` blocks, but one is still open")
        return _closed(self._blocks[0])

    @contextmanager
    def _open(self, wrap: Wrapper, value: T) -> Iterator[T]:
        self._blocks.append([])
        try:
            yield value
        finally:
            block = self._blocks.pop()
        self.emit(wrap(_closed(block)))

    def for_range(
        self, begin: ExprLike, end: ExprLike, name: str = "i", dtype: str | None = None, kind: str = "serial"
    ) -> AbstractContextManager[Var]:
        """Open a loop from `begin` up to `end`. `kind` may also be "parallel", "vectorize" or "unroll"."""
        if kind not in LOOP_KINDS:
            raise TVMValueError(f"a loop's kind is one of {list(LOOP_KINDS)}, got {kind!r}")
        if name == "i":
            count, self._loops_named = self._loops_named, self._loops_named + 1
            name = "ijk"[count] if count < 3 else f"i_{count - 3}"
        first = as_index(begin)
        extent = as_index(end) - first
        is_wide = get_dtype(dtype or extent.dtype).bits == 64
        variable = Var(name, "int64" if is_wide else "int32")
        return self._open(partial(tir.For, variable, first, extent, LOOP_KINDS[kind]), variable)

    def while_loop(self, condition: ExprLike) -> AbstractContextManager[None]:
        """Open a loop that evaluates `condition` before each iteration."""
        return self._open(partial(tir.While, _truth(condition)), None)

    def if_scope(self, cond: ExprLike) -> AbstractContextManager[None]:
        """Open a block that runs if `cond` holds."""
        return self._open(partial(tir.IfThenElse, _truth(cond)), None)

    def else_scope(self) -> AbstractContextManager[None]:
        """Open the other branch of the `if_scope` that has just ended."""
        items = self._blocks[-1]
        branch = items[-1] if items else None
        if not isinstance(branch, tir.IfThenElse) or branch.else_case is not None:
            raise TVMError("else_scope must come straight after an if_scope")
        items.pop()
        return self._open(partial(tir.IfThenElse, branch.condition, branch.then_case), None)

    def new_scope(self) -> AbstractContextManager[None]:
        """Open a block at whose end its allocations, variables and attributes end."""
        return self._open(as_stmt, None)

    def let(self, var_name: str, value: ExprLike) -> Var:
        """Return a variable that holds, for the rest of the block, what `value` is now."""
        held = as_index(value) if type(value) is int else as_expr(value)
        variable = Var(var_name, held.type)
        self.emit(partial(tir.LetStmt, variable, held))
        return variable

    def scope_attr(self, node: object, attr_key: str, value: ExprLike | str) -> None:
        """Put an attribute, such as a pragma, on the rest of the block. "thread_extent" makes that a GPU's thread."""
        if attr_key in ("thread_extent", "virtual_thread"):
            thread = as_thread(node)
            kind = ForKind.THREAD_BINDING
            return self.emit(partial(tir.For, thread.var, 0, as_index(value), kind, thread_binding=thread))
        subject = node.asobject() if isinstance(node, BufferVar) else node
        self.emit(partial(tir.AttrStmt, subject, attr_key, as_expr(value)))

    def allocate(
        self, dtype: str, shape: IndicesLike, name: str = "buf", axis_separators: None = None, scope: str = ""
    ) -> BufferVar:
        """Return storage that lives for the rest of the block. Its first contents are unspecified."""
        buffer = decl_buffer(shape, dtype, name, scope=scope)
        self.emit(partial(tir.Allocate, buffer.data, buffer.dtype, buffer.shape, True, scope=buffer.scope()))
        return BufferVar(self, buffer)

    def pointer(self, content_type: str, name: str = "ptr", scope: str = "") -> BufferVar:
        """Return a new pointer to elements of `content_type`, of which there may be any number."""
        return BufferVar(self, view_of_pointer(Var(name, "handle"), content_type, scope))

    def buffer_ptr(self, buf: Buffer) -> BufferVar:
        """Return a pointer that reads and writes `buf`."""
        if not isinstance(buf, Buffer):
            raise TVMTypeError(f"buffer_ptr takes a Buffer, got {type(buf).__name__}")
        return BufferVar(self, buf)

    def likely(self, expr: ExprLike) -> PrimExpr:
        """Return the condition `expr`, marked as true in most iterations."""
        return likely(expr)


def _truth(condition: ExprLike) -> PrimExpr:
    """Return a condition as a bool. Scripts also test integers, as C does."""
    test = as_expr(condition)
    if isinstance(test, IntImm):
        return const(bool(test))
    return test != 0 if test.type.is_integer else test


def create() -> IRBuilder:
    """Return a new builder."""
    return IRBuilder()
