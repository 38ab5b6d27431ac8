"""Puts each row of some tensors in order, wholly or just far enough to find its first k elements."""

from collections.abc import Sequence
from functools import partial

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.intrinsics import clz
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.arguments import normalize_axis, require_shape
from tvmlite._ops.base.dtypes import position_dtype, require_holds
from tvmlite._ops.base.loops import Cell, Rows, Write, loop_stage, share_of
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import proves, replaced, same_size, simplify
from tvmlite._ops.sorting.merge_sort import Records
from tvmlite._ops.sorting.order import Order, Values
from tvmlite._ops.sorting.plain_keys import MOST_POSITIONS, PositionKeys, ValueKeys
from tvmlite._ops.sorting.vector_sort import sort_keys
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# A selection tests this many elements at once, and gets a word with one bit for each.
BLOCK = 32
# Roughly the simple steps that sorting spends on one record.
SORT_WORK = 32
# A tensor with fewer elements, as firmware has them, is not worth the code and the memory of the vector sort.
FEW_VALUES, FEW_POSITIONS = 256, 2048


class Row:
    """Reads the records of one row."""

    def __init__(self, operands: Sequence[BufferVar], order: Order, start: PrimExpr, stride: PrimExpr) -> None:
        self._operands, self._order, self._start, self._stride = operands, order, start, stride

    def values(self, position: PrimExpr) -> list[PrimExpr]:
        return [operand[self._start + as_index(position) * self._stride] for operand in self._operands]

    def keys(self, position: PrimExpr) -> list[PrimExpr]:
        return self._order.keys(self.values(position))

    def record(self, position: PrimExpr) -> list[PrimExpr]:
        return [*self.keys(position), position]

    def precedes(self, position: PrimExpr, keys: Values) -> PrimExpr:
        return self._order.before(self.keys(position), keys)


def _collect_block(ib: IRBuilder, row: Row, records: Records, first: PrimExpr, bar: Values, count: Cell) -> None:
    """Append the records of the block at `first` that come before `bar`. Most blocks have none."""
    hits, top = Cell(ib, "hits", 0, "uint32"), const(1 << BLOCK - 1, "uint32")
    with ib.for_range(0, BLOCK, name="lane", kind="vectorize") as lane:
        hits.set(hits.value | cast(row.precedes(first + lane, bar), "uint32") * (top >> cast(lane, "uint32")))
    with ib.while_loop(hits.value != 0):
        skipped = ib.let("skipped", clz(hits.value))
        records.put(count.value, row.record(first + as_index(skipped)))
        count.add(1)
        hits.set(hits.value ^ top >> cast(skipped, "uint32"))


class _Selection:
    """Goes once through a row, to leave its first k records in order. `seen` of them are in `records` already.

    Only an element that comes before the k-th so far can matter. Those are collected behind the best k, and sorted in
    when there are `batch` in all. They arrive in the row's order and the sort is stable, so ties go to the earlier.
    """

    def __init__(
        self, ib: IRBuilder, row: Row, records: Records, length: PrimExpr, batch: PrimExpr, seen: Size
    ) -> None:
        self._ib, self._row, self._records, self._length, self._batch = ib, row, records, length, batch
        self.count, self._seen = Cell(ib, "count", seen), Cell(ib, "seen", seen)

    def collect(self, bar: Values) -> None:
        """Append the next records that come before `bar`, until there is a batch or the row ends."""
        ib, row, records, count, seen = self._ib, self._row, self._records, self.count, self._seen
        with ib.while_loop((count.value < self._batch) & (seen.value + BLOCK <= self._length)):
            _collect_block(ib, row, records, ib.let("first", as_index(seen.value)), bar, count)
            seen.add(BLOCK)
        with ib.while_loop((count.value < self._batch) & (seen.value < self._length)):
            records.put(count.value, row.record(seen.value))
            count.add(row.precedes(seen.value, bar))
            seen.add(1)

    def finish(self, k: PrimExpr) -> None:
        """There must be at least k records so far."""
        is_sorted = Cell(self._ib, "is_sorted", k == 0, "bool")
        with self._ib.while_loop(~is_sorted.value):
            self._records.sort(self.count.value)
            self.count.set(k)
            self.collect(self._records.get(k - 1)[:-1])
            is_sorted.set(self.count.value == k)


def select_before(ib: IRBuilder, row: Row, records: Records, length: PrimExpr, k: PrimExpr, bar: Values) -> PrimExpr:
    """Leave in order the first k of those records of a row that come before `bar`, and return how many that is.

    `records` must have room for the row.
    """
    selection = _Selection(ib, row, records, length, 2 * k, 0)
    selection.collect(bar)
    found = ib.let("found", minimum(as_index(selection.count.value), k))
    selection.finish(found)
    return found


class _Ranking:
    """The ways to write the first `kept` elements of each row. Each is the `write` of a loop stage."""

    def __init__(self, order: Order, rows: Rows, length: PrimExpr, kept: PrimExpr, with_values: bool) -> None:
        self._order, self._rows, self._length, self._kept, self._with_values = order, rows, length, kept, with_values
        self._batch = length if kept is length else simplify(minimum(length, maximum(2 * kept, 8)))
        self._is_selection = not proves(self._batch >= length)

    def choose(self, operands: Sequence[Tensor], with_positions: bool) -> Write:
        if self._is_selection or not self._order.is_by_key:
            return self._by_records
        total = self._rows.total * self._length
        is_values_alone = len(operands) == 1 and not with_positions and same_size(self._kept, self._length)
        if is_values_alone and self._order.ascending is not None:
            return self._by_records if proves(total < FEW_VALUES) else self._by_values
        (key,) = self._order.keys([Var("value", get_dtype(operand.dtype)) for operand in operands])
        if key.type.bits > 32 or proves(total < FEW_POSITIONS) or proves(self._length > MOST_POSITIONS):
            return self._by_records
        require(self._length <= MOST_POSITIONS, "a symbolic axis may have up to 2**32 elements, got {0}", self._length)
        return self._by_positions

    def _row(self, inputs: list[BufferVar], number: PrimExpr) -> Row:
        return Row(inputs, self._order, self._rows.start(number, self._length), self._rows.stride)

    def _put(
        self, inputs: list[BufferVar], outputs: list[BufferVar], number: PrimExpr, rank: PrimExpr, position: PrimExpr
    ) -> None:
        values = self._row(inputs, number).values(position) if self._with_values else []
        for output, value in zip(outputs, [*values, position]):
            output[self._rows.start(number, self._kept) + rank * self._rows.stride] = cast(value, output.dtype)

    def _by_values(self, ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        keys = ValueKeys(ib, inputs[0], outputs[0], self._rows, self._length, bool(self._order.ascending))
        sort_keys(ib, keys, self._rows.total, self._length, self._length)

    def _by_positions(self, ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        def integer_at(number: PrimExpr, position: PrimExpr) -> PrimExpr:
            return self._row(inputs, number).keys(position)[0]

        keys = PositionKeys(integer_at, partial(self._put, inputs, outputs))
        sort_keys(ib, keys, self._rows.total, self._length, self._kept)

    def _by_records(self, ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        length, batch = self._length, self._batch
        capacity = simplify(minimum(length, batch + BLOCK)) if self._is_selection else length
        keys = self._order.keys([Var("value", get_dtype(operand.dtype)) for operand in inputs])
        with share_of(ib, self._rows.total, length // 4 + batch * SORT_WORK) as share:
            records = Records(ib, self._order, [*(key.dtype for key in keys), position_dtype(length)], capacity)
            with ib.for_range(*share, name="row") as number:
                row = self._row(inputs, number)
                with ib.for_range(0, batch, name="position") as position:
                    records.put(position, row.record(position))
                if self._is_selection:
                    _Selection(ib, row, records, length, batch, batch).finish(self._kept)
                else:
                    records.sort(length)
                with ib.for_range(0, self._kept, name="rank") as rank:
                    self._put(inputs, outputs, number, rank, records.get(rank)[-1])


def ranked(
    operands: Sequence[Tensor],
    order: Order,
    axis: int,
    k: PrimExpr | None = None,
    with_values: bool = True,
    positions_dtype: str | None = None,
) -> list[Tensor]:
    """Return the first k elements along `axis`, or all, in `order`: of each operand, and then their positions.

    Elements of which neither comes before the other stay in their order. The caller requires that 0 <= k <= length.
    """
    shape = operands[0].shape
    for operand in operands[1:]:
        require_shape(operand, shape, "every operand")
    along = normalize_axis(axis, len(shape))
    rows, length = Rows.along(shape, along), shape[along]
    if positions_dtype:
        require_holds(positions_dtype, length - 1)
    kept = length if k is None else k
    write = _Ranking(order, rows, length, kept, with_values).choose(operands, bool(positions_dtype))
    dtypes = [operand.dtype for operand in operands] if with_values else []
    if positions_dtype:
        dtypes.append(positions_dtype)
    results = [(replaced(shape, {along: kept}), dtype) for dtype in dtypes]
    return loop_stage(operands, results, write, "T_sort" if k is None else "T_topk", in_bounds=not order.reads_tensors)
