"""Operators with which a loop goes through rows, and stacks what its trips give in a tensor with room for more."""

from collections.abc import Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import if_then_else
from tvmlite._core.ir.operators import cast, const
from tvmlite._ops.base.arguments import require_rank
from tvmlite._ops.base.loops import update_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import stage
from tvmlite._ops.tensor.indexing import checked_position
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor


def _require_alike(rows: Tensor, row: Tensor, unless: PrimExpr | bool = False) -> None:
    require_rank(rows, row.ndim + 1, "the stack")
    template = "the outputs that a loop stacks must have one shape on all trips, got {0} and then {1}"
    for old, new in zip(rows.shape[1:], row.shape):
        require((old == new) | unless, template, rows.shape[1:], row.shape)


@operator("loop.count_rows")
def count_rows(tensors: Sequence[Tensor]) -> Tensor:
    """Return the length of the first axis, which `tensors` must share, as an int64 scalar."""
    require(all(tensor.ndim for tensor in tensors), "a scalar has no rows")
    count = tensors[0].shape[0]
    for other in (tensor.shape[0] for tensor in tensors[1:]):
        require(other == count, "the scanned inputs must have one length, got {0} and {1}", count, other)
    return stage([], lambda _: cast(count, "int64"), "T_count")


@operator("loop.make_room")
def make_room(rows: Tensor, row: Tensor, count: Size) -> Tensor:
    """Return `rows`, followed by zeros up to `count` rows. If there are none yet, `row` decides their shape."""
    _require_alike(rows, row, unless=rows.shape[0] == 0)
    zero = const(0, rows.dtype)
    return stage([count, *row.shape], lambda i: if_then_else(i[0] < rows.shape[0], rows(*i), zero), "T_room")


@operator("loop.set_row", updates="rows")
def set_row(rows: Tensor, row: Tensor, position: Tensor) -> Tensor:
    """Return `rows` with `row` at the scalar `position`."""
    _require_alike(rows, row)
    width = product(row.shape)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (new, place), (result,) = inputs, outputs
        first = ib.let("first", checked_position(place[0], rows.shape[0], 0) * width)
        with ib.for_range(0, width) as i:
            result[first + i] = new[i]

    return update_stage([rows], [row, position], write, "T_set_row")[0]


@operator("loop.first_rows")
def first_rows(rows: Tensor, count: Size) -> Tensor:
    """Return the first `count` of `rows`."""
    require(count <= rows.shape[0], "there are fewer than {0} rows", count)
    return stage([count, *rows.shape[1:]], lambda index: rows(*index), "T_first_rows")
