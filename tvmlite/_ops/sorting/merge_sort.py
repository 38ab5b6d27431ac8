"""The sort for any order: a stable bottom-up merge sort, whose inner loops have no branch that depends on data.

Whatever the comparator answers, it ends, stays in bounds, and leaves a permutation of the records.
"""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import any_of, select
from tvmlite._core.ir.operators import as_index, cast, minimum
from tvmlite._ops.base.loops import Cell
from tvmlite._ops.base.registry import Size
from tvmlite._ops.sorting.order import Order, Values
from tvmlite._te.ir_builder import IRBuilder


class Records:
    """Room to sort records, each of which holds the keys of an element and, last, its position in the row.

    There are two halves. The records lie in one, from `start` on, and each pass merges them into the other.
    """

    def __init__(self, ib: IRBuilder, order: Order, dtypes: Sequence[str], capacity: PrimExpr) -> None:
        self._ib, self._order, self._half = ib, order, capacity
        self._fields = [ib.allocate(dtype, (2 * capacity,), name="records") for dtype in dtypes]
        self._start = Cell(ib, "start", 0)

    def put(self, slot: Size, record: Values) -> None:
        self._store(self._start.value + slot, record)

    def get(self, slot: Size) -> list[PrimExpr]:
        return self._load(self._start.value + slot)

    def sort(self, count: Size) -> None:
        """Sort the first `count` records."""
        ib = self._ib
        total, width = ib.let("count", as_index(count)), Cell(ib, "width", 1)
        with ib.while_loop(width.value < total):
            source, run = self._start.snapshot(), width.snapshot()
            shift, end = ib.let("shift", self._half - 2 * source), source + total
            pair = Cell(ib, "pair", source)
            with ib.while_loop(pair.value < end):
                begin = pair.snapshot()
                middle = ib.let("middle", minimum(begin + run, end))
                stop = ib.let("stop", minimum(begin + 2 * run, end))
                self._merge(begin, middle, stop, shift)
                pair.set(stop)
            self._start.add(shift)
            width.set(2 * run)

    def _load(self, place: Size) -> list[PrimExpr]:
        return [self._ib.let("field", field[place]) for field in self._fields]

    def _store(self, place: Size, record: Values) -> None:
        for field, value in zip(self._fields, record):
            field[place] = cast(value, field.dtype)

    def _move(self, cursors: Sequence[Cell], records: Sequence[Values], right: PrimExpr, to: PrimExpr, by: int) -> None:
        """Store the `right` record or else the left one, and move its cursor on, without a branch."""
        takes_right = self._ib.let("takes_right", right)
        self._store(to, [select(takes_right, b, a) for a, b in zip(*records)])
        cursors[0].add(by * cast(~takes_right, "int64"))
        cursors[1].add(by * cast(takes_right, "int64"))

    def _is_inverted(self, left: Values, right: Values) -> PrimExpr:
        return self._order.before(right[:-1], left[:-1])

    def _merge(self, begin: PrimExpr, middle: PrimExpr, stop: PrimExpr, shift: PrimExpr) -> None:
        """Merge the run from `begin` and the one from `middle`, which is no longer, into the other half."""
        ib, firsts, lasts = self._ib, (begin, middle), (middle - 1, stop - 1)
        fronts, backs = [Cell(ib, "front", first) for first in firsts], [Cell(ib, "back", last) for last in lasts]
        # Working from both ends gives the processor two independent chains of loads and comparisons. No cursor can
        # leave its run in as many steps as the shorter run is long, so none is tested. A tie goes to the left run at
        # the front and to the right run at the back, which keeps the sort stable.
        with ib.for_range(0, stop - middle, name="step") as step:
            least, greatest = ([self._load(cursor.value) for cursor in cursors] for cursors in (fronts, backs))
            self._move(fronts, least, self._is_inverted(*least), begin + shift + step, 1)
            self._move(backs, greatest, ~self._is_inverted(*greatest), stop + shift - 1 - step, -1)
        # Under a comparator that is no order, both ends may have taken one record. Then start again from the front.
        with ib.if_scope(any_of(*(front.value > back.value + 1 for front, back in zip(fronts, backs)))):
            for cursor, start in zip((*fronts, *backs), (*firsts, *lasts)):
                cursor.set(start)
        has_left, has_right = (front.value <= back.value for front, back in zip(fronts, backs))
        with ib.while_loop(has_left | has_right):
            least = [self._load(minimum(front.value, last)) for front, last in zip(fronts, lasts)]
            to = fronts[0].value + fronts[1].value - middle + shift
            self._move(fronts, least, ~has_left | (has_right & self._is_inverted(*least)), to, 1)
