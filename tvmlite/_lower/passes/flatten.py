"""From buffers of any rank, strides and offset to one index, in scalar elements, from the start of storage."""

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import BufferLoad, PrimExpr, Ramp
from tvmlite._core.ir.node import Node
from tvmlite._core.ir.operators import as_index, is_const, maximum
from tvmlite._core.ir.stmt import Allocate, BufferStore, Stmt
from tvmlite._core.ir.walk import rewrite
from tvmlite._lower.loops import BufferAccess


class _Flat:
    """The flat buffer over the storage of `buffer`, and the way from one's indices to the other's."""

    def __init__(self, buffer: Buffer) -> None:
        dtype = get_dtype(buffer.dtype)
        self.source, self.strides, self.lanes = buffer, buffer.all_strides(), dtype.lanes
        size = buffer.shape[0] * self.strides[0] if self.strides else as_index(1)
        if buffer.strides:
            size = buffer.flat_offset([extent - 1 for extent in buffer.shape]) + 1
        self.buffer = buffer.view([maximum(size, 0) * self.lanes], [], 0, dtype.element.name)

    def index(self, indices: list[PrimExpr]) -> PrimExpr:
        offset = self.source.elem_offset
        for index, stride in zip(indices, self.strides):
            offset = offset + index * stride
        if self.lanes == 1:
            return offset
        if offset.type.lanes > 1:
            raise TVMTypeError(f"buffer {self.source.name!r} holds vectors, so its indices must be scalars")
        return Ramp(offset * self.lanes, 1, self.lanes)


def is_flat(buffer: Buffer) -> bool:
    return len(buffer.shape) == 1 and not buffer.strides and is_const(buffer.elem_offset, 0) and "x" not in buffer.dtype


def flatten_buffers(body: Stmt) -> Stmt:
    """Give every access one index.

    for i in 0..4:                  for i in 0..4:
        for j in 0..8:                  for j in 0..8:
            B[i, j] = A[j, i]               B[i * 8 + j] = A[j * 4 + i]
    """
    known: dict[Buffer, _Flat] = {}

    def flatten(node: BufferAccess | Allocate) -> Node | None:
        if isinstance(node, Allocate):
            dtype = get_dtype(node.dtype)
            if dtype.lanes == 1:
                return None
            extents = [*node.extents, as_index(dtype.lanes)]
            return Allocate(node.buffer_var, dtype.element, extents, node.condition, node.body, scope=node.scope)
        buffer = node.buffer
        if buffer not in known:
            if is_flat(buffer):
                return None
            known[buffer] = _Flat(buffer)
        flat = known[buffer]
        if isinstance(node, BufferLoad):
            return BufferLoad(flat.buffer, [flat.index(node.indices)], node.predicate)
        return BufferStore(flat.buffer, node.value, [flat.index(node.indices)], node.predicate)

    return rewrite(body, (BufferLoad, BufferStore, Allocate), flatten)
