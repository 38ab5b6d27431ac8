"""Writes loop IR with `with` blocks, in the order in which it runs."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import BufferLoad, IntImm, PrimExpr, SizeVar, Var
from tvmlite._core.ir.intrinsics import likely
from tvmlite._core.ir.operators import as_expr, as_index, const, implicit_cast, is_const
from tvmlite._core.ir.stmt import (
    Allocate,
    AttrStmt,
    BufferStore,
    For,
    ForKind,
    IfThenElse,
    LetStmt,
    Stmt,
    While,
    as_stmt,
    sequence,
)
from tvmlite._core.ir.walk import rewrite

LOOP_KINDS = {
    "serial": ForKind.SERIAL,
    "parallel": ForKind.PARALLEL,
    "vectorize": ForKind.VECTORIZED,
    "unroll": ForKind.UNROLLED,
}
# What a bare pointer is taken to span: nothing is known of its storage.
_UNKNOWN_SIZE = 2**62 - 1

Wrapper = Callable[[Stmt], Stmt]


def view_of_pointer(data: Var, dtype: str, scope: str = "") -> Buffer:
    """Return a flat buffer over whatever `data` points to."""
    return decl_buffer([_UNKNOWN_SIZE], dtype, data.name, data, scope=scope)


class BufferVar:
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
        """Return the buffer to take as a parameter, and `body` on it. A bare pointer takes an array of any length."""
        bare = self._buffer
        if len(bare.shape) != 1 or not is_const(bare.shape[0], _UNKNOWN_SIZE):
            return bare, body
        sized = bare.view([SizeVar(f"{bare.name}.size", "int32")], [], 0)
        return sized, rewrite(body, Buffer, lambda buffer: sized if buffer is bare else None)

    def _locate(self, index: Any) -> tuple[Buffer, list[PrimExpr]]:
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

    def __getitem__(self, index: Any) -> PrimExpr:
        return BufferLoad(*self._locate(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        buffer, indices = self._locate(index)
        element = get_dtype(buffer.dtype).element
        is_literal = isinstance(value, int) or (type(value) is float and element.is_float)
        stored = const(value, element) if is_literal else as_expr(value)
        if stored.type.element is not element and not (stored.type.is_index and element.is_integer):
            raise TVMValueError(f"buffer {buffer.name!r} holds {buffer.dtype}, got a value of {stored.dtype}")
        if stored.type.lanes == 1:
            stored = implicit_cast(stored, BufferLoad(buffer, indices).type)
        self._builder.emit(BufferStore(buffer, stored, indices))

    def __iter__(self) -> Iterator[PrimExpr]:
        # Python would otherwise call __getitem__ for ever.
        raise TVMTypeError(f"cannot iterate over the pointer {self._buffer.name!r}: use for_range")


@dataclass
class _Scope:
    """The statements of one block, among which a wrapper encloses all that follow it."""

    items: list[Stmt | Wrapper] = field(default_factory=list)

    def close(self) -> Stmt:
        backwards: list[Stmt] = []
        for item in reversed(self.items):
            if isinstance(item, Stmt):
                backwards.append(item)
            else:
                backwards = [item(sequence(reversed(backwards)))]
        return sequence(reversed(backwards))


class IRBuilder:
    """Collects statements. `get` returns them."""

    def __init__(self) -> None:
        self._scopes = [_Scope()]
        self._loops_named = 0

    def emit(self, stmt: Any) -> None:
        """Add a statement, a call, or a function that wraps the rest of the block."""
        self._scopes[-1].items.append(stmt if callable(stmt) else as_stmt(stmt))

    def get(self) -> Stmt:
        """Return all that was emitted."""
        if len(self._scopes) > 1:
            raise TVMError("the builder's get() must come after its `with` blocks, but one is still open")
        return self._scopes[0].close()

    @contextmanager
    def _block(self, wrap: Wrapper, value: Any = None) -> Iterator[Any]:
        self._scopes.append(_Scope())
        try:
            yield value
        finally:
            scope = self._scopes.pop()
        self.emit(wrap(scope.close()))

    def for_range(
        self, begin: Any, end: Any, name: str = "i", dtype: str | None = None, kind: str = "serial"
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
        return self._block(partial(For, variable, first, extent, LOOP_KINDS[kind]), variable)

    def while_loop(self, condition: Any) -> AbstractContextManager[None]:
        """Open a loop that evaluates `condition` before each iteration."""
        return self._block(partial(While, _truth(condition)))

    def if_scope(self, cond: Any) -> AbstractContextManager[None]:
        """Open a block that runs if `cond` holds."""
        return self._block(partial(IfThenElse, _truth(cond)))

    def else_scope(self) -> AbstractContextManager[None]:
        """Open the other branch of the `if_scope` that has just ended."""
        items = self._scopes[-1].items
        branch = items[-1] if items else None
        if not isinstance(branch, IfThenElse) or branch.else_case is not None:
            raise TVMError("else_scope must come straight after an if_scope")
        items.pop()
        return self._block(partial(IfThenElse, branch.condition, branch.then_case))

    def new_scope(self) -> AbstractContextManager[None]:
        """Open a block at whose end its allocations, variables and attributes end."""
        return self._block(as_stmt)

    def let(self, var_name: str, value: Any) -> Var:
        """Return a variable that holds, for the rest of the block, what `value` is now."""
        held = as_index(value) if type(value) is int else as_expr(value)
        variable = Var(var_name, held.type)
        self.emit(partial(LetStmt, variable, held))
        return variable

    def scope_attr(self, node: Any, attr_key: str, value: Any) -> None:
        """Put an attribute, such as a pragma, on the rest of the block."""
        if attr_key in ("thread_extent", "virtual_thread"):
            raise TVMError(f'{attr_key!r} binds a GPU thread, and tvmlite compiles for CPUs: use kind="parallel"')
        self.emit(partial(AttrStmt, node.asobject() if isinstance(node, BufferVar) else node, attr_key, as_expr(value)))

    def allocate(
        self, dtype: str, shape: Any, name: str = "buf", axis_separators: None = None, scope: str = ""
    ) -> BufferVar:
        """Return storage that lives for the rest of the block. Its first contents are unspecified."""
        buffer = decl_buffer(shape, dtype, name, scope=scope)
        self.emit(partial(Allocate, buffer.data, buffer.dtype, buffer.shape, True, scope=buffer.scope()))
        return BufferVar(self, buffer)

    def pointer(self, content_type: str, name: str = "ptr", scope: str = "") -> BufferVar:
        """Return a new pointer to elements of `content_type`, of which there may be any number."""
        return BufferVar(self, view_of_pointer(Var(name, "handle"), content_type, scope))

    def buffer_ptr(self, buf: Buffer) -> BufferVar:
        """Return a pointer that reads and writes `buf`."""
        if not isinstance(buf, Buffer):
            raise TVMTypeError(f"buffer_ptr takes a Buffer, got {type(buf).__name__}")
        return BufferVar(self, buf)

    def likely(self, expr: Any) -> PrimExpr:
        """Return the condition `expr`, marked as true in most iterations."""
        return likely(expr)


def _truth(condition: Any) -> PrimExpr:
    """Return a condition as a bool. Scripts also test integers, as C does."""
    test = as_expr(condition)
    if isinstance(test, IntImm):
        return const(bool(test))
    return test != 0 if test.type.is_integer else test


def create() -> IRBuilder:
    """Return a new builder."""
    return IRBuilder()
