"""Buffers: typed views of storage, with a shape and perhaps strides and an offset."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.dtype import HANDLE, get_dtype
from tvmlite._core.ir.expr import BufferLoad, Call, IntImm, PrimExpr, Ramp, Var
from tvmlite._core.ir.node import Child, PayloadItem, Record
from tvmlite._core.ir.operators import as_data, as_expr, as_index, const
from tvmlite._core.ir.protocols import DTypeLike, ExprLike, IndicesLike
from tvmlite._core.ir.stmt import BufferStore, Stmt


def as_shape(shape: Any, owner: str) -> list[PrimExpr]:
    """Return a sequence of sizes, or one bare size, as a list of indices. `owner` is for messages."""
    sizes = shape if hasattr(shape, "__len__") and getattr(shape, "ndim", 1) != 0 else [shape]
    try:
        extents = [as_index(size) for size in sizes]
    except TVMTypeError as error:
        raise TVMTypeError(f"the shape of {owner!r} is wrong: {error}") from None
    if any(isinstance(extent, IntImm) and extent.value < 0 for extent in extents):
        raise TVMValueError(f"the sizes of {owner!r} must be at least 0, got {extents}")
    return extents


def pointer_to(dtype: str, data: PrimExpr, offset: ExprLike) -> PrimExpr:
    """Return the address `offset` elements of `dtype` past `data`."""
    return Call(HANDLE, "tir.tvm_access_ptr", [dtype, data, as_index(offset)])


class Buffer(Record):
    """A view of the storage that `data` points to. Make one with `decl_buffer`."""

    # The children are data, elem_offset, *shape and *strides. `decl_buffer` shows the payload.
    __slots__ = ()
    READ, WRITE = 1, 2

    data = Child[Var](0)
    elem_offset = Child[PrimExpr](1)
    name = PayloadItem[str](0)
    dtype = PayloadItem[str](1)
    data_alignment = PayloadItem[int](4)
    offset_factor = PayloadItem[int](5)
    buffer_type = PayloadItem[str](6)

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TVMTypeError("a Buffer is made by decl_buffer")

    @property
    def shape(self) -> list[PrimExpr]:
        return list(self._children[2 : 2 + self._payload[2]])

    @property
    def strides(self) -> list[PrimExpr]:
        """The declared strides in elements; empty if the buffer is compact."""
        return list(self._children[2 + self._payload[2] :])

    def scope(self) -> str:
        """Return the storage scope, such as "global" or "local"."""
        return self._payload[3]

    def _declared(self) -> tuple[PrimExpr, ...]:
        return self._children

    def _structure(self) -> object:
        return self._payload[1:]  # without the name

    def all_strides(self) -> list[PrimExpr]:
        """Return the strides in elements, whether they are declared or compact."""
        strides = self.strides
        if strides or not self.shape:
            return strides
        strides = [as_index(1)]
        for extent in self.shape[:0:-1]:
            strides.append(strides[-1] * extent)
        return strides[::-1]

    def flat_offset(self, indices: Sequence[PrimExpr]) -> PrimExpr:
        """Return how many elements past `data` the one at `indices` lies."""
        offset = self.elem_offset
        for index, stride in zip(indices, self.all_strides()):
            offset = offset + index * stride
        return offset

    def view(
        self, shape: Sequence[ExprLike], strides: Sequence[ExprLike], elem_offset: ExprLike, dtype: str | None = None
    ) -> "Buffer":
        """Return another view of the same storage."""
        return decl_buffer(shape, dtype or self.dtype, self.name, self.data, strides, elem_offset, self.scope())

    def access_ptr(
        self,
        access_mask: int | str,
        ptr_type: str = "handle",
        content_lanes: int = 1,
        offset: ExprLike = 0,
        extent: ExprLike | None = None,
    ) -> PrimExpr:
        """Return the address of the buffer's first element, or of the one `offset` elements later."""
        if isinstance(access_mask, str) and not set(access_mask) <= {"r", "w"}:
            raise TVMValueError(f'an access mask is "r", "w" or "rw", got {access_mask!r}')
        return pointer_to(self.dtype, self.data, self.elem_offset + as_index(offset))

    def _span(self, begin: IndicesLike, dtype: str) -> tuple["Buffer", list[PrimExpr]]:
        """Return the buffer and the indices of the consecutive elements that make one value of `dtype`."""
        indices = [as_index(index) for index in (begin if isinstance(begin, list | tuple) else [begin])]
        own, wanted = get_dtype(self.dtype), get_dtype(dtype)
        if wanted.element is not own.element or wanted.lanes % own.lanes:
            raise TVMTypeError(f"buffer {self.name!r} holds {own.name}, got an access of {wanted.name}")
        count = wanted.lanes // own.lanes
        if count == 1 or len(indices) != len(self.shape) or any(index.type.lanes > 1 for index in indices):
            return self, indices
        stride, extent = self.all_strides()[-1], self.shape[-1]
        if stride == 1 and not (isinstance(extent, IntImm) and extent.value < count):
            return self, [*indices[:-1], Ramp(indices[-1], 1, count)]
        # The vector runs on past the end of a row, so address the storage as one row.
        size = self.flat_offset([size - 1 for size in self.shape]) - self.elem_offset + 1
        return self.view([size], [], self.elem_offset), [Ramp(self.flat_offset(indices) - self.elem_offset, 1, count)]

    def vload(self, begin: IndicesLike, dtype: str | None = None) -> PrimExpr:
        """Return the element at `begin`. A vector `dtype` spans consecutive elements."""
        return BufferLoad(*self._span(begin, dtype or self.dtype))

    def vstore(self, begin: IndicesLike, value: ExprLike) -> Stmt:
        """Return a statement that writes `value` at `begin`. A vector spans consecutive elements."""
        is_literal = isinstance(value, int) or (isinstance(value, float) and get_dtype(self.dtype).is_float)
        stored = const(value, self.dtype) if is_literal else as_data(value)
        buffer, indices = self._span(begin, stored.dtype)
        return BufferStore(buffer, stored, indices)

    def __getitem__(self, indices: IndicesLike) -> PrimExpr:
        return self.vload(indices)


def decl_buffer(
    shape: IndicesLike,
    dtype: DTypeLike | None = None,
    name: str = "buffer",
    data: Var | None = None,
    strides: Sequence[ExprLike] | None = None,
    elem_offset: ExprLike | None = None,
    scope: str = "",
    data_alignment: int = -1,
    offset_factor: int = 0,
    buffer_type: str = "",
    axis_separators: None = None,
    span: None = None,
) -> Buffer:
    """Declare a buffer.

    Without `strides` it is compact. A non-zero `offset_factor` makes `elem_offset` a variable that is a multiple
    of it. With `buffer_type="auto_broadcast"`, an argument may have length 1 on any axis.
    """
    extents = as_shape(shape, name)
    if buffer_type not in ("", "auto_broadcast"):
        raise TVMValueError(f'the buffer_type of {name!r} must be "" or "auto_broadcast", got {buffer_type!r}')
    if buffer_type and not strides:
        strides = [Var(f"{name}.stride{axis}", "int32") for axis in range(len(extents))]
    if strides and len(strides) != len(extents):
        raise TVMValueError(f"buffer {name!r} has {len(extents)} dimensions, got {len(strides)} strides")
    if data is not None and not (isinstance(data, Var) and data.type.is_handle):
        raise TVMTypeError(f'the data of buffer {name!r} must be a Var of dtype "handle", got {data!r}')
    if elem_offset is None:
        elem_offset = Var(f"{name}_elem_offset", "int32") if offset_factor else 0
    element = get_dtype("float32" if dtype is None else dtype).name
    buffer = Buffer.__new__(Buffer)
    buffer._assemble(
        (Var(name, HANDLE) if data is None else data, as_index(elem_offset), *extents, *map(as_index, strides or ())),
        (str(name), element, len(extents), scope or "global", data_alignment, offset_factor, buffer_type),
    )
    return buffer


def call_packed(name: str, *args: ExprLike | str | Buffer, span: None = None) -> PrimExpr:
    """Call the Python function that `register_func` registered as `name`. Buffers arrive as NDArrays."""

    def argument(value: object) -> PrimExpr:
        if not isinstance(value, Buffer):
            return as_expr(value)
        if value.strides:
            raise TVMValueError(f"call_packed needs compact buffers, but {value.name!r} declares strides")
        return Call(HANDLE, "tir.tvm_stack_make_array", [value.dtype, value.access_ptr("rw"), *value.shape])

    return Call("int32", "tir.tvm_call_packed", [name, *map(argument, args)])
