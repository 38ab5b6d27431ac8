"""Turning the gathers of an unrolled loop into plain loads and shuffles, when together they read a square tile.

unrolled for i in 0..4:                             tile[0:4] = A[0:4]
    B[4 * i : 4 * i + 4] = A[i : i + 4 * n : n]     ...
                                                    tile[12:16] = A[3 * n : 3 * n + 4]
                                                    for round in 0..2:
                                                        interleave the two halves of the rows of tile
                                                    B[0:4] = tile[0:4]
                                                    ...
                                                    B[12:16] = tile[12:16]
"""

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.buffer import decl_buffer
from tvmlite._core.ir.expr import Broadcast, BufferLoad, PrimExpr, Ramp, Shuffle, Var
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.node import children_of, is_pure
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._core.ir.stmt import Allocate, BufferStore, For, ForKind, LetStmt, Stmt, sequence
from tvmlite._core.ir.walk import collect, substitute, uses


class TransposedTile:
    """What `load` gathers in all iterations of `loop`, held in a local buffer that will become registers."""

    def __init__(self, load: BufferLoad, loop: For) -> None:
        self.load, self.loop, self.count = load, loop, load.type.lanes
        self.buffer = decl_buffer([self.count**2], load.buffer.dtype, f"{load.buffer.name}.tile", scope="local")

    def _lanes(self, row: int) -> list[PrimExpr]:
        return [Ramp(as_index(row * self.count), 1, self.count)]

    def column(self, step: int) -> PrimExpr:
        """Return the value of the load in iteration `step`."""
        return BufferLoad(self.buffer, self._lanes(step))

    def around(self, body: Stmt) -> Stmt:
        """Return `body` after the statements that fill the tile."""
        base, stride = children_of(self.load.indices[0])
        mask, count = self.load.predicate, self.count
        corner = substitute(base, {self.loop.loop_var: self.loop.min})
        fills = []
        for row in range(count):
            is_on = None if mask is None else Broadcast(Shuffle([mask], [row]), count)
            value = BufferLoad(self.load.buffer, [Ramp(corner + stride * row, 1, count)], is_on)
            fills.append(BufferStore(self.buffer, value, self._lanes(row)))
        body = sequence([*fills, self._transposition(), body])
        return Allocate(self.buffer.data, self.buffer.dtype, self.buffer.shape, True, body, scope="local")

    def _transposition(self) -> Stmt:
        """Interleave the two halves of the rows, log2(count) times.

        Every round is the same, so this stays a loop: LLVM takes far longer over the same shuffles written out.
        """
        count, half = self.count, self.count // 2
        rows = [Var("row", self.load.type) for _ in range(count)]
        stores = []
        for row in range(count):
            picks = [row % 2 * half + lane // 2 + lane % 2 * count for lane in range(count)]
            mixed = Shuffle([rows[row // 2], rows[row // 2 + half]], picks)
            stores.append(BufferStore(self.buffer, mixed, self._lanes(row)))
        one_round = sequence(stores)
        for row in reversed(range(count)):
            one_round = LetStmt(rows[row], self.column(row), one_round)
        return For(Var("round", "int32"), 0, count.bit_length() - 1, ForKind.SERIAL, one_round)


def transposed_tiles(loop: For, count: int) -> list[TransposedTile]:
    """Return a tile for each load of `loop`, which has `count` iterations, that reads the columns of one."""
    store = loop.body
    if not isinstance(store, BufferStore) or store.value.type.lanes != count or count < 4 or count & (count - 1):
        return []
    certain = collect(store.value, BufferLoad, lambda node: is_call(node, "tir.if_then_else"))
    others = [load for load in certain if load.buffer.data is not store.buffer.data]
    return [TransposedTile(load, loop) for load in others if _reads_columns(load, loop.loop_var, count)]


def _reads_columns(load: BufferLoad, variable: Var, count: int) -> bool:
    index, mask = load.indices[0], load.predicate
    if not isinstance(index, Ramp) or index.lanes != count or constant(index.stride) in (-1, 0, 1):
        return False
    if not is_pure(index) or uses(index.stride, variable):
        return False
    if mask is not None and (uses(mask, variable) or not is_pure(mask)):
        return False
    analyzer = Analyzer()
    line = analyzer.as_linear(analyzer.simplify(index.base), variable)
    return line is not None and is_const(line[0], 1)
