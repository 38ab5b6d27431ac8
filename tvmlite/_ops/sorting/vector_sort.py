"""Sorts rows of integer keys with vectors, in O(n log n) steps whatever the data.

A network sorts several runs of keys at once, each in a lane of its own. A short row is one run. A long row is cut into
a power of two of them, which are then merged in pairs, level by level.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr, Ramp
from tvmlite._core.ir.intrinsics import ceildiv, max_value, select
from tvmlite._core.ir.operators import as_index, cast, maximum, minimum
from tvmlite._ops.base.loops import Cell, share_of
from tvmlite._ops.base.registry import Size
from tvmlite._ops.sorting.integers import ceil_log2, first_failing, held, power_of_two, round_up
from tvmlite._ops.sorting.networks import LINES, sort_bitonic, sort_columns
from tvmlite._te.ir_builder import BufferVar, IRBuilder

_VECTOR_BYTES = 32
# A tile of runs this long fills a first-level cache.
_LONGEST_RUN = 1024
# Short rows are taken in batches of about this many keys.
_BATCH_KEYS = 1024
# Threads share a long row in up to 2 ** this many chunks.
_CHUNK_BITS = 4
# Roughly the simple steps that one key takes.
_KEY_WORK = 8


class KeyedRows(Protocol):
    """Where the keys come from, and what becomes of them. Equal keys must stand for the same thing."""

    @property
    def dtype(self) -> str:
        """That of the keys: int32 or int64."""

    def key(self, row: PrimExpr, position: PrimExpr) -> PrimExpr: ...

    def put(self, row: PrimExpr, rank: PrimExpr, key: PrimExpr) -> None: ...

    def finish(self, row: PrimExpr, sorted_key: Callable[[PrimExpr], PrimExpr]) -> None:
        """Called after the last `put` of a row."""


def sort_keys(ib: IRBuilder, rows: KeyedRows, count: PrimExpr, length: PrimExpr, kept: PrimExpr) -> None:
    """Sort `count` rows of `length` keys, and put the first `kept` of each."""
    plan = _Plan(ib, rows.dtype, count, length)
    with share_of(ib, held(ib, "batches", ceildiv(count, plan.rows)), plan.rows * length * _KEY_WORK) as share:
        keys = ib.allocate(rows.dtype, (plan.size * minimum(plan.levels + 1, 2),), name="keys")
        with ib.for_range(*share, name="batch") as number:
            batch = _Batch(ib, plan, rows, keys, number * plan.rows)
            batch.sort_runs()
            batch.merge_runs()
            batch.put_results(kept)


class _Plan:
    """How a batch of rows lies in scratch memory: as runs of `run` keys, `pitch` apart, padded with the greatest key.

    A batch is either several rows of one run each, or one row of 2 ** levels runs. That needs the memory twice, since
    each level merges from one half into the other.
    """

    def __init__(self, ib: IRBuilder, dtype: str, count: PrimExpr, length: PrimExpr) -> None:
        self.count, self.length = count, length
        self.lanes = lanes = _VECTOR_BYTES // get_dtype(dtype).itemsize
        # A merge takes this many keys at a time, and reads as many past the end of a run.
        self.step = step = LINES * lanes
        lane_bits, nonempty = lanes.bit_length() - 1, maximum(length, 1)
        is_cut = (length > _LONGEST_RUN) | ((count < lanes // 2) & (length > 2 * step))
        fewest_levels = maximum(ceil_log2(ceildiv(nonempty, _LONGEST_RUN)), lane_bits)
        self.levels = held(ib, "levels", select(is_cut, fewest_levels, 0))
        self.run = held(ib, "run", round_up(ceildiv(nonempty, power_of_two(self.levels)), LINES))
        self.pitch = held(ib, "pitch", select(is_cut, round_up(self.run, step) + step, self.run))
        tiles = maximum(minimum(_BATCH_KEYS // lanes // self.run, count // lanes), 1)
        self.rows = held(ib, "rows", select(is_cut, 1, tiles * lanes))
        self.chunk_bits = held(ib, "chunk_bits", minimum(maximum(self.levels - lane_bits, 0), _CHUNK_BITS))
        self.chunk_runs = held(ib, "chunk_runs", self.rows * power_of_two(self.levels - self.chunk_bits))
        self.size = held(ib, "size", self.rows * power_of_two(self.levels) * self.pitch)

    def half(self, level: PrimExpr) -> PrimExpr:
        """Return where the keys lie after `level` merges."""
        return level % 2 * self.size


class _Batch:
    """Emits the steps for the rows from `first_row` on."""

    def __init__(self, ib: IRBuilder, plan: _Plan, rows: KeyedRows, keys: BufferVar, first_row: PrimExpr) -> None:
        self._ib, self._plan, self._rows, self._keys, self._first_row = ib, plan, rows, keys, first_row

    @contextmanager
    def _each_chunk(self) -> Iterator[PrimExpr]:
        """Run the body on threads, with the number of the first run of each chunk."""
        with self._ib.for_range(0, power_of_two(self._plan.chunk_bits), name="chunk", kind="parallel") as chunk:
            yield chunk * self._plan.chunk_runs

    def _locate(self, run: PrimExpr, length: PrimExpr) -> tuple[PrimExpr, PrimExpr, PrimExpr]:
        """Return the row of a run, its position there, and how many of the row's first `length` keys it has."""
        ib, plan = self._ib, self._plan
        row = held(ib, "row", self._first_row + (run >> plan.levels))
        position = held(ib, "position", (run & power_of_two(plan.levels) - 1) * plan.run)
        count = select(row < plan.count, minimum(maximum(length - position, 0), plan.run), 0)
        return row, position, held(ib, "count", count)

    def sort_runs(self) -> None:
        ib, plan, keys, lanes = self._ib, self._plan, self._keys, self._plan.lanes
        with self._each_chunk() as chunk_start:
            tile_size = minimum(power_of_two(ceil_log2(plan.run)), _LONGEST_RUN) * lanes
            tile = ib.allocate(keys.dtype, (tile_size,), name="tile")
            self._pad(tile, plan.run * lanes, tile_size)
            with ib.for_range(0, plan.chunk_runs // lanes, name="tile") as number:
                first_run = chunk_start + number * lanes
                with ib.for_range(first_run, first_run + lanes, name="run") as run:
                    self._read_run(run)
                start = held(ib, "start", first_run * plan.pitch)
                with self._transposing() as (line, lane):
                    tile[line * lanes + lane] = keys[start + lane * plan.pitch + line]
                sort_columns(ib, tile, plan.run, lanes)
                with self._transposing(back=True) as (line, lane):
                    keys[start + lane * plan.pitch + line] = tile[line * lanes + lane]

    def _read_run(self, run: PrimExpr) -> None:
        row, position, count = self._locate(run, self._plan.length)
        start = run * self._plan.pitch
        with self._ib.for_range(0, count) as i:
            self._keys[start + i] = self._rows.key(row, position + i)
        self._pad(self._keys, start + count, start + self._plan.pitch)

    def _pad(self, keys: BufferVar, begin: PrimExpr, end: PrimExpr) -> None:
        with self._ib.for_range(begin, end) as i:
            keys[i] = max_value(keys.dtype)

    @contextmanager
    def _transposing(self, back: bool = False) -> Iterator[tuple[PrimExpr, PrimExpr]]:
        """Run the body for each line and lane of a tile, in squares, which lowering transposes in registers."""
        ib, lanes = self._ib, self._plan.lanes
        with (
            ib.for_range(0, self._plan.run // lanes, name="square") as square,
            ib.for_range(0, lanes, name="outer", kind="unroll") as outer,
            ib.for_range(0, lanes, name="inner", kind="vectorize") as inner,
        ):
            yield (square * lanes + inner, outer) if back else (square * lanes + outer, inner)

    def merge_runs(self) -> None:
        """In the first round each chunk becomes one run, while it is in the cache. Each later round is one level."""
        ib, plan = self._ib, self._plan
        rounds = select(plan.levels > 0, plan.chunk_bits + 1, 0)
        with ib.for_range(0, rounds, name="round") as number, self._each_chunk() as chunk_start:
            last_level = plan.levels - plan.chunk_bits + number
            with ib.for_range(select(number == 0, 0, last_level - 1), last_level, name="level") as level:
                runs = held(ib, "runs", minimum(plan.chunk_runs, power_of_two(level + 1)))
                with ib.for_range(0, plan.chunk_runs // runs, name="piece") as piece:
                    self._merge(level, chunk_start + piece * runs, runs)

    def _merge(self, level: PrimExpr, first_run: PrimExpr, runs: PrimExpr) -> None:
        """Write that part of a merge of two sorted stretches which takes the place of `runs` runs from `first_run`."""
        ib, plan, keys, step = self._ib, self._plan, self._keys, self._plan.step
        width = held(ib, "width", power_of_two(level))
        length, pair = width * plan.run, first_run & -2 * width
        left = held(ib, "left", plan.half(level) + pair * plan.pitch)
        right = held(ib, "right", left + width * plan.pitch)
        target = held(ib, "target", plan.half(level + 1) + first_run * plan.pitch)
        skipped = held(ib, "skipped", (first_run - pair) * plan.pitch)
        # Find how many of the keys before this part come from each side.
        before = held(ib, "before", minimum(skipped, 2 * length))
        fewest, most = maximum(before - length, 0), minimum(before, length)
        from_left = first_failing(ib, fewest, most, lambda i: keys[left + i] <= keys[right + before - 1 - i])
        a, b = Cell(ib, "a", left + from_left), Cell(ib, "b", right + before - from_left)
        # One step more than the keys need writes the padding.
        steps = ceildiv(minimum(runs * plan.pitch, 2 * length + step - skipped), step)
        with ib.for_range(0, steps, name="step") as number:
            taken = self._merge_step(as_index(a.snapshot()), as_index(b.snapshot()), target + number * step)
            a.set(minimum(a.value + taken, left + length))
            b.set(minimum(b.value + step - taken, right + length))

    def _merge_step(self, a: PrimExpr, b: PrimExpr, target: PrimExpr) -> PrimExpr:
        """Write the least `step` of the keys from `a` and from `b` on, in order. Return how many came from `a`."""
        ib, keys, lanes, step = self._ib, self._keys, self._plan.lanes, self._plan.step

        def crossing(place: Size) -> tuple[PrimExpr, PrimExpr]:
            """Pair keys that rise with keys that fall. The lesser of each pair are the least of them all."""
            return keys[a + place], keys[b + step - 1 - place]

        def count_taken(places: Iterable[Size]) -> PrimExpr:
            return as_index(sum(cast(rising <= falling, "int64") for rising, falling in map(crossing, places)))

        taken = Cell(ib, "taken", step * count_taken([step - 1]))
        # That one side gives all is common among keys that repeat, or are nearly in order.
        with ib.if_scope((taken.value == step) | (count_taken([0]) == 0)):
            source = ib.let("source", select(taken.value == step, a, b))
            with ib.for_range(0, LINES, name="line") as line:
                keys[Ramp(target + line * lanes, 1, lanes)] = keys[Ramp(source + line * lanes, 1, lanes)]
        with ib.else_scope():
            # The next step waits for this count. Two rounds of scalar comparisons give it sooner than vectors do.
            whole = ib.let("whole", lanes * count_taken(range(lanes - 1, step - 1, lanes)))
            taken.set(whole + count_taken(whole + lane for lane in range(lanes - 1)))
            sort_bitonic(ib, lambda line, lane: minimum(*crossing(line * lanes + lane)), lanes, keys, target)
        return taken.snapshot()

    def put_results(self, kept: PrimExpr) -> None:
        ib, plan, keys = self._ib, self._plan, self._keys
        start = held(ib, "start", plan.half(plan.levels))
        with self._each_chunk() as first_run, ib.for_range(first_run, first_run + plan.chunk_runs, name="run") as run:
            row, rank, count = self._locate(run, kept)
            with ib.for_range(0, count) as i:
                self._rows.put(row, rank + i, keys[start + run * plan.run + i])
        with ib.for_range(0, minimum(plan.rows, plan.count - self._first_row), name="row") as row:
            self._rows.finish(self._first_row + row, lambda rank: keys[start + row * plan.run + rank])
