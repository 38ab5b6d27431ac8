"""Sequences whose length only a run decides: all elements in one vector, and a table of where each tensor lies.

A row of the table holds the first position of a tensor in the vector, and then its shape.
"""

from collections.abc import Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import as_index, cast
from tvmlite._ops.base.arguments import require_shape
from tvmlite._ops.base.loops import Cell, loop_nest, loop_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import check
from tvmlite._ops.base.shapes import stage
from tvmlite._ops.tensor.indexing import from_start
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor


@operator("sequence.position")
def position_in(position: Tensor, length: Tensor, may_be_end: bool = False) -> Tensor:
    """Return a scalar position in a sequence of `length` tensors, which may count from the end, from the start."""
    given, count = as_index(position()), as_index(length())
    place = from_start(given, count)
    is_inside = (place >= 0) & (place < count + int(may_be_end))
    template = "the position {0} is out of range for a sequence of {1}"
    return stage([], lambda _: cast(check(place, is_inside, template, given, count), "int64"), "T_position")


@operator("sequence.concatenate")
def concatenate(data: Tensor, table: Tensor, shape: Sequence[Size], axis: int) -> Tensor:
    """Return the tensors that `table` lists, joined along `axis` into one of `shape`."""
    count, width = table.shape[0], 1 + len(shape)
    require_shape(table, [count, width], "the table")
    outer, inner = product(shape[:axis]), product(shape[axis + 1 :])
    template = "the tensors of a sequence must agree on the axes that are not joined, got the sizes {0} and {1}"

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (source, rows), (result,), filled = inputs, outputs, Cell(ib, "filled", 0)
        with ib.for_range(0, count) as item:
            start, *sizes = (as_index(rows[item * width + column]) for column in range(width))
            length: PrimExpr = sizes[axis]
            for other in (other for other in range(len(shape)) if other != axis):
                length = check(length, sizes[other] == shape[other], template, shape[other], sizes[other])
            first, block, place = ib.let("first", start), ib.let("block", length * inner), as_index(filled.snapshot())
            with loop_nest(ib, [outer, block]) as (row, i):
                result[row * shape[axis] * inner + place + i] = source[first + row * block + i]
            filled.add(block)

    return loop_stage([data, table], [(shape, data.dtype)], write, "T_join_sequence", in_bounds=False)[0]
