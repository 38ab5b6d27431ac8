"""Joining or cutting many tensors by one loop over a table of them, so that each costs an entry and not a loop nest."""

from collections.abc import Callable, Sequence
from functools import partial

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import ceildiv
from tvmlite._core.ir.operators import as_index, cast, minimum
from tvmlite._core.ir.stmt import LetStmt
from tvmlite._ops.base.loops import loop_stage, share_of
from tvmlite._ops.base.shapes import replaced
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# Up to this many pieces are written as expressions, which fuse with their neighbours.
FEW_PIECES = 16
# Each piece gives this many rows at a time, so that the cache lines which narrow pieces share are fetched once.
_BAND = 16


def joined(pieces: Sequence[Tensor], lengths: Sequence[PrimExpr], shape: Sequence[PrimExpr], axis: int) -> Tensor:
    """Return the tensor of `shape` in which `pieces` follow one another, each for its length along `axis`."""

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (whole,), table = outputs, _Table(ib, inputs, lengths)
        table.starts[0] = 0
        with ib.for_range(1, len(pieces)) as n:
            table.starts[n] = table.starts[n - 1] + table.lengths[n - 1]

        def copy(piece: BufferVar, in_piece: PrimExpr, in_whole: PrimExpr) -> None:
            whole[in_whole] = piece[in_piece]

        table.for_each_element(shape, axis, copy)

    return loop_stage(pieces, [(shape, pieces[0].dtype)], write, "T_join")[0]


def cut(source: Tensor, starts: Sequence[PrimExpr], lengths: Sequence[PrimExpr], axis: int) -> list[Tensor]:
    """Return the pieces of `source` that have these starts and lengths along `axis`."""

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (whole,), table = inputs, _Table(ib, outputs, lengths)
        for n, start in enumerate(starts):
            table.starts[n] = cast(start, "int64")

        def copy(piece: BufferVar, in_piece: PrimExpr, in_whole: PrimExpr) -> None:
            piece[in_piece] = whole[in_whole]

        table.for_each_element(source.shape, axis, copy)

    pieces = [(replaced(source.shape, {axis: length}), source.dtype) for length in lengths]
    return loop_stage([source], pieces, write, "T_split")


class _Table:
    """The address and the length of each piece, and room for where it starts."""

    def __init__(self, ib: IRBuilder, pieces: Sequence[BufferVar], lengths: Sequence[PrimExpr]) -> None:
        self.ib, self.count, self.dtype = ib, len(pieces), pieces[0].dtype
        self.addresses = ib.allocate("handle", self.count, "addresses")
        self.starts = ib.allocate("int64", self.count, "starts")
        self.lengths = ib.allocate("int64", self.count, "lengths")
        for n, (piece, length) in enumerate(zip(pieces, lengths)):
            self.addresses[n], self.lengths[n] = piece, cast(length, "int64")

    def for_each_element(
        self, shape: Sequence[PrimExpr], axis: int, visit: Callable[[BufferVar, PrimExpr, PrimExpr], None]
    ) -> None:
        """Call `visit` with a piece, a flat index into it, and that element's flat index in the whole of `shape`."""
        ib, rows, inner = self.ib, product(shape[:axis]), product(shape[axis + 1 :])
        work = minimum(rows, _BAND) * shape[axis] * inner // self.count
        with share_of(ib, ceildiv(rows, _BAND) * self.count, work) as share, ib.for_range(*share) as item:
            n, top = item % self.count, item // self.count * _BAND
            piece = ib.pointer(self.dtype, "piece")
            ib.emit(partial(LetStmt, piece.asobject().data, self.addresses[n]))
            start = ib.let("start", as_index(self.starts[n]) * inner)
            width = ib.let("width", as_index(self.lengths[n]) * inner)
            with ib.for_range(top, minimum(top + _BAND, rows)) as row, ib.for_range(0, width, kind="vectorize") as i:
                visit(piece, row * width + i, row * shape[axis] * inner + start + i)
