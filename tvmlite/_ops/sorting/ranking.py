"""Puts each row of some tensors in order, wholly or just far enough to find its first k elements."""

from collections.abc import Sequence

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.intrinsics import clz
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.arguments import normalize_axis, require_shape
from tvmlite._ops.base.dtypes import position_dtype, require_holds
from tvmlite._ops.base.loops import Cell, Rows, loop_stage, share_of
from tvmlite._ops.base.shapes import proves, replaced, simplify
from tvmlite._ops.sorting.merge_sort import Records
from tvmlite._ops.sorting.order import Order, Values
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# A selection tests this many elements at once, and gets a word with one bit for each.
BLOCK = 32
# Roughly the simple steps that sorting spends on one record.
SORT_WORK = 32


class _Row:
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


def _collect_block(ib: IRBuilder, row: _Row, records: Records, first: PrimExpr, bar: Values, count: Cell) -> None:
    """Append the records of the block at `first` that come before `bar`. Most blocks have none."""
    hits, top = Cell(ib, "hits", 0, "uint32"), const(1 << BLOCK - 1, "uint32")
    with ib.for_range(0, BLOCK, name="lane", kind="vectorize") as lane:
        hits.set(hits.value | cast(row.precedes(first + lane, bar), "uint32") * (top >> cast(lane, "uint32")))
    with ib.while_loop(hits.value != 0):
        skipped = ib.let("skipped", clz(hits.value))
        records.put(count.value, row.record(first + as_index(skipped)))
        count.add(1)
        hits.set(hits.value ^ top >> cast(skipped, "uint32"))


def _select(ib: IRBuilder, row: _Row, records: Records, length: PrimExpr, k: PrimExpr, batch: PrimExpr) -> None:
    """Leave the first k records of the row in order, given its first `batch` records, which are at least k.

    Only an element that comes before the k-th so far can matter. Those are collected behind the best k, and sorted in
    when there are enough of them. They arrive in the row's order and the sort is stable, so ties go to the earlier.
    """
    count, seen, is_sorted = Cell(ib, "count", batch), Cell(ib, "seen", batch), Cell(ib, "is_sorted", k == 0, "bool")
    with ib.while_loop(~is_sorted.value):
        records.sort(count.value)
        count.set(k)
        bar = records.get(k - 1)[:-1]
        with ib.while_loop((count.value < batch) & (seen.value + BLOCK <= length)):
            _collect_block(ib, row, records, ib.let("first", as_index(seen.value)), bar, count)
            seen.add(BLOCK)
        with ib.while_loop((count.value < batch) & (seen.value < length)):
            records.put(count.value, row.record(seen.value))
            count.add(row.precedes(seen.value, bar))
            seen.add(1)
        is_sorted.set(count.value == k)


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
    batch = simplify(minimum(length, maximum(2 * kept, 8))) if k is not None else length
    is_selection = k is not None and not proves(batch >= length)
    capacity = simplify(minimum(length, batch + BLOCK)) if is_selection else length
    keys = order.keys([Var("value", get_dtype(operand.dtype)) for operand in operands])
    fields = [*(key.dtype for key in keys), position_dtype(length)]

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        with share_of(ib, rows.total, length // 4 + batch * SORT_WORK) as share:
            records = Records(ib, order, fields, capacity)
            with ib.for_range(*share, name="row") as number:
                row = _Row(inputs, order, ib.let("row_start", rows.start(number, length)), rows.stride)
                with ib.for_range(0, batch, name="position") as position:
                    records.put(position, row.record(position))
                if is_selection:
                    _select(ib, row, records, length, kept, batch)
                else:
                    records.sort(length)
                start = ib.let("result_start", rows.start(number, kept))
                with ib.for_range(0, kept, name="rank") as rank:
                    source = records.get(rank)[-1]
                    values = row.values(source) if with_values else []
                    for output, value in zip(outputs, [*values, source]):
                        output[start + rank * rows.stride] = cast(value, output.dtype)

    dtypes = [operand.dtype for operand in operands] if with_values else []
    if positions_dtype:
        dtypes.append(positions_dtype)
    results = [(replaced(shape, {along: kept}), dtype) for dtype in dtypes]
    return loop_stage(operands, results, write, "T_sort" if k is None else "T_topk", in_bounds=not order.reads_tensors)
