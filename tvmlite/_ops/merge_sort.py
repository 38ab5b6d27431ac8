"""The one sort: a stable bottom-up merge sort in loop IR, whose inner loops have no branch that depends on data.

Whatever the comparator answers, it ends, stays in bounds, and leaves a permutation of the records.
"""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.expr import PrimExpr
from tvmlite._core.intrinsics import select
from tvmlite._core.operators import as_index, cast, minimum
from tvmlite._ops.loops import Cell
from tvmlite._ops.order import Order, Values
from tvmlite._te.ir_builder import IRBuilder


class Records:
    """Room to sort records, each of which holds the keys of an element and, last, its position in the row.

    There are two halves. The records lie in one, from `start` on, and each pass merges them into the other.
    """

    def __init__(self, ib: IRBuilder, order: Order, dtypes: Sequence[str], capacity: PrimExpr) -> None:
        self._ib, self._order, self._half = ib, order, capacity
        self._fields = [ib.allocate(dtype, (2 * capacity,), name="records") for dtype in dtypes]
        self._start = Cell(ib, "start", 0)

    def put(self, slot: Any, record: Values) -> None:
        self._store(self._start.value + slot, record)

    def get(self, slot: Any) -> list[PrimExpr]:
        return self._load(self._start.value + slot)

    def sort(self, count: Any) -> None:
        """Sort the first `count` records."""
        ib = self._ib
        total, width = ib.let("count", as_index(count)), Cell(ib, "width", 1)
        with ib.while_loop(width.value < total):
            source, run = self._start.snapshot(), width.snapshot()
            shift, end = ib.let("shift", self._half - 2 * source), source + total
            pair = Cell(ib, "pair", source)
            with ib.while_loop(pair.value < end):
                begin = pair.snapshot()
                middle, stop = (
                    ib.let("middle", minimum(begin + run, end)),
                    ib.let("stop", minimum(begin + 2 * run, end)),
                )
                self._merge(begin, middle, stop, shift)
                pair.set(stop)
            self._start.add(shift)
            width.set(2 * run)

    def _load(self, place: Any) -> list[PrimExpr]:
        return [self._ib.let("field", field[place]) for field in self._fields]

    def _store(self, place: Any, record: Values) -> None:
        for field, value in zip(self._fields, record):
            field[place] = cast(value, field.dtype)

    def _step(self, left: Cell, right: Cell, place: PrimExpr, direction: int) -> None:
        """Move the next record of two runs to `place`: the lesser going forwards, and the greater going backwards."""
        a, b = self._load(left.value), self._load(right.value)
        inverted = self._ib.let("inverted", self._order.before(b[:-1], a[:-1]))
        # A tie goes to the left run at the front and to the right run at the back, which keeps the sort stable.
        takes_right = inverted if direction > 0 else ~inverted
        self._store(place, [select(takes_right, y, x) for x, y in zip(a, b)])
        moved = cast(takes_right, "int64")
        right.add(direction * moved)
        left.add(direction * (1 - moved))

    def _merge(self, begin: PrimExpr, middle: PrimExpr, stop: PrimExpr, shift: PrimExpr) -> None:
        """Merge the run from `begin` and the one from `middle`, which is no longer, into the other half."""
        ib = self._ib
        left, right = Cell(ib, "left", begin), Cell(ib, "right", middle)
        left_last, right_last = Cell(ib, "left_last", middle - 1), Cell(ib, "right_last", stop - 1)
        # Working from both ends gives the processor two independent chains of loads and comparisons. No cursor can
        # leave its run in as many steps as the shorter run is long, so none is tested.
        with ib.for_range(0, stop - middle, name="step") as step:
            self._step(left, right, begin + shift + step, 1)
            self._step(left_last, right_last, stop + shift - 1 - step, -1)
        # Under a comparator that is no order, both ends may have taken one record. Then start again from the front.
        with ib.if_scope((left.value > left_last.value + 1) | (right.value > right_last.value + 1)):
            for cursor, first in (left, begin), (right, middle), (left_last, middle - 1), (right_last, stop - 1):
                cursor.set(first)
        place = left.value + right.value - middle + shift
        with ib.while_loop((left.value <= left_last.value) & (right.value <= right_last.value)):
            self._step(left, right, place, 1)
        for cursor, last in (left, left_last), (right, right_last):
            with ib.while_loop(cursor.value <= last.value):
                self._store(ib.let("place", place), self._load(cursor.value))
                cursor.add(1)
