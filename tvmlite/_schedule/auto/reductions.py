"""Loops for a reduction: register tiles inside the loops of the stage that stores them, and packed operands."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.ir.expr import IntImm, PrimExpr, ProducerLoad
from tvmlite._core.ir.intrinsics import ceildiv
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index, maximum
from tvmlite._core.ir.walk import collect, uses
from tvmlite._schedule.auto.analysis import (
    FEW_ROWS,
    SHORT_LOOP,
    Context,
    Read,
    bytes_of,
    count_of,
    extent_of,
    loads_of,
    size_of,
    varying,
)
from tvmlite._schedule.auto.candidates import may_reorder
from tvmlite._schedule.auto.decisions import Tiling
from tvmlite._schedule.auto.elementwise import lanes_for, pick_lanes, schedule_elementwise
from tvmlite._schedule.auto.readers import HostAxes
from tvmlite._schedule.auto.threads import ENOUGH_TASKS, GRAIN, SizedLoop, iterations, share_among_threads
from tvmlite._schedule.auto.tile_model import holds_a_window
from tvmlite._te.operations import PlaceholderOp
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import as_list

# Short loops of a reduction are written out, up to so many accumulator updates.
_MOST_UPDATES = 100
_FIELDS_OF_A_WORD, _STREAMS = 8, 4
# A weight of so many second-level caches is worth the code of a second way, for few rows.
_HUGE = 8
_WINDOW_VECTORS, _SMALL_WINDOW, _LARGE_WINDOW = 4, 9, 49


class Band(NamedTuple):
    """Where a stage runs in bands along its axis `rows`. What all bands read is packed at `around`, or at the root."""

    rows: int
    host: Stage
    around: IterVar | None


class TiledReduction:
    """Applies a tiling: `stage` is computed a register tile at a time inside `host`, whose axes are `host_axes`."""

    def __init__(self, context: Context, stage: Stage, tiling: Tiling, host: Stage, host_axes: HostAxes) -> None:
        self.context, self.stage, self.tiling, self.host = context, stage, tiling, host
        self.host_axes = {own: host.merge(*theirs) if theirs[1:] else theirs[0] for own, theirs in host_axes.items()}
        self.row, self.column = (None if n is None else stage.op.axis[n] for n in (tiling.row_axis, tiling.column_axis))
        inputs = [read for read in context.summary(stage).reads if isinstance(read.tensor.op, PlaceholderOp)]
        self.panels = [read for read in inputs if self.column is not None and read.period(self.column).in_panels]

    def apply(self, own_operands: dict[Stage, int], band: Band | None) -> list[Stage]:
        """`own_operands` are the stages that only this one reads, with the leading axes that each has in common.

        Return those of them that are now computed inside the host too.
        """
        host, stage, tiling = self.host, self.stage, self.tiling
        batch, outer, inner, in_block = self._split_host()
        cycles = extent_of(stage.op.reduce_axis) * tiling.pace[0] // tiling.pace[1] + 1
        if any(map(self._is_large, self.panels)):
            # However few the rows, fetching the weight is worth sharing among threads.
            cycles = maximum(cycles, -(-2 * GRAIN // max(iterations(outer), 1)))
        shared = min(own_operands.values(), default=0)
        own_leading = varying(stage.op.axis[:shared])
        leading = [self.host_axes[axis] for axis in own_leading]
        is_batch = leading == [axis for axis in batch if axis in self.host_axes.values()][: len(leading)]
        # Threads share the blocks, each packing its own, or else all the tiles, after packing everything.
        sliced, depth = [], None
        may_slice = not tiling.packed and count_of(own_leading) >= ENOUGH_TASKS and is_batch
        if may_slice and self.context.pick(stage, "operands in slices", (True, False)):
            # Each slice of such an operand, say one padded channel, is used up while it is still in the cache.
            sliced, depth = list(own_operands), batch.index(leading[-1]) + 1
        elif tiling.packed:
            has_blocks = iterations(outer) >= ENOUGH_TASKS or iterations(inner) < ENOUGH_TASKS
            depth = len(outer) if self.context.pick(stage, "packs in blocks", (has_blocks, not has_blocks)) else None
        loops = [*outer, *inner]
        tasks = loops[:depth]
        in_task = loops[len(tasks) :]
        task = share_among_threads(self.context, host, tasks, product(loop.extent for loop in in_task) * cycles)
        for operand in sliced:
            operand.compute_at(host, task)
            schedule_elementwise(self.context, operand, shared)
        innermost = in_task[-1].axis if in_task else task
        tile = innermost if in_block is None else in_block
        stage.compute_at(host, tile)
        if tiling.along or self.column is None:
            self._along_reduction(tile)
        else:
            loads = loads_of(stage.op)
            for position in tiling.packed:
                # Each band widens a narrow weight anew, a block at a time, since the whole would be far larger.
                is_widened = bool(self.panels) and depth is not None
                if band is None or is_widened or uses(loads[position], stage.op.axis[band.rows].var):
                    self._pack(loads[position], self.column, host, task if depth is not None or band else None)
                else:
                    self._pack(loads[position], self.column, band.host, band.around)
            self._along_columns(self.column)
        return sliced

    def _is_large(self, weight: Read) -> bool:
        """Return whether a weight is unlikely to be in the cache when its layer starts."""
        return bytes_of(weight.tensor) > self.context.machine.l2_bytes // 4

    def _split_host(self) -> tuple[list[IterVar], list[SizedLoop], list[SizedLoop], IterVar | None]:
        """Give the host these loops, and return them but for the tile's own.

        batch axes, blocks of panels | axes that reuse a block, bands of rows | panels of the block | the tile
        """
        host, tiling = self.host, self.tiling
        row, column = (None if axis is None else self.host_axes[axis] for axis in (self.row, self.column))
        reads = self.context.summary(self.stage).reads
        panel_reads = [] if self.column is None else [read for read in reads if read.uses(self.column)]
        reusing = [
            theirs
            for own, theirs in self.host_axes.items()
            if theirs not in (row, column) and not all(read.uses(own) for read in panel_reads)
        ]
        batch = [axis for axis in host.leaf_iter_vars if axis not in (row, column, *reusing)]
        extents = {theirs: own.dom.extent for own, theirs in self.host_axes.items()}
        outer, inner = ([SizedLoop(axis, extents.get(axis, as_index(1))) for axis in axes] for axes in (batch, reusing))
        in_block, in_tile = None, []
        if row is not None:
            bands, in_band = host.split(row, tiling.rows)
            inner.append(SizedLoop(bands, ceildiv(extents[row], tiling.rows)))
            in_tile.append(in_band)
        if column is not None:
            panels, in_panel = host.split(column, tiling.width)
            blocks, in_block = host.split(panels, tiling.panels_per_block)
            outer.append(SizedLoop(blocks, ceildiv(extents[column], tiling.width * tiling.panels_per_block)))
            in_tile += [in_panel] if tiling.along else host.split(in_panel, tiling.lanes)
        outer = outer or [SizedLoop(host.fuse(), as_index(1))]
        order = [*(loop.axis for loop in (*outer, *inner)), in_block, *in_tile]
        host.reorder(*(axis for axis in order if axis is not None))
        for loop in in_tile:
            host.unroll(loop)
        if column is not None:
            host.vectorize(in_tile[-1])
        return batch, outer, inner, in_block

    def _pack(self, load: ProducerLoad, column: IterVar, host: Stage, loop: IterVar | None) -> None:
        """Copy an operand into panels that the tile reads from start to end: inside `loop`, or else once for all."""
        schedule, width = self.context.schedule, self.tiling.width
        inside = {axis.var for axis in (*self.stage.op.reduce_axis, self.row) if axis is not None}
        (cut,) = (n for n, index in enumerate(load.indices) if index is column.var)
        before = [n for n, index in enumerate(load.indices) if n != cut and not uses(index, inside)]
        after = [n for n, index in enumerate(load.indices) if uses(index, inside)]

        def in_panels(*index: PrimExpr) -> list[PrimExpr]:
            return [*(index[n] for n in before), index[cut] // width, *(index[n] for n in after), index[cut] % width]

        position = next(n for n, other in enumerate(collect(self.stage.op.body, ProducerLoad)) if other is load)
        copy = schedule[schedule.cache_load(self.stage, position, "packed")]
        copy.transform_layout(in_panels)
        if loop is None:
            schedule_elementwise(self.context, copy)
        else:
            copy.compute_at(host, loop)
            schedule_elementwise(self.context, copy, len(before) + 1)

    def _along_columns(self, column: IterVar) -> None:
        stage, op = self.stage, self.stage.op
        rows, reduced = [] if self.row is None else [self.row], self._reduction_order()
        periods = self._periods(reduced)
        if streams := [] if periods else self._streams(reduced):
            reduced = streams
        vector, lane = stage.split(column, self.tiling.lanes)
        stage.reorder(*(axis for axis in op.axis if axis not in (*rows, column)), *reduced, *rows, vector, lane)
        for loop in (*rows, vector):
            stage.unroll(loop)
        stage.vectorize(lane)
        if periods:
            self._prefetch_panels(self._split_at(reduced[-1], periods))
        elif not streams:
            self._unroll_short_loops(reduced)
            if rolled := [axis for axis in varying(reduced) if axis not in stage.iter_var_attrs]:
                self._prefetch_panels(self._unrolled_in_part(rolled[-1]))

    def _streams(self, reduced: list[IterVar]) -> list[IterVar]:
        """Return loops that take the parts of a sum in turn, if it has so few rows that it waits for its weight.

        One core gets up to a third more from memory in several streams than in one.
        """
        context, stage = self.context, self.stage
        weight = max(self.panels, key=lambda read: bytes_of(read.tensor), default=None)
        if weight is None or self.tiling.packed or len(reduced) > 1 or not may_reorder(stage):
            return []
        if not self._is_large(weight) or count_of(reduced) % _STREAMS:
            return []
        rows = [axis for axis in stage.op.axis if not weight.uses(axis)]
        count = constant(extent_of(rows))
        if not context.expects_small and bytes_of(weight.tensor) > _HUGE * context.machine.l2_bytes:
            context.note_rows(rows)
        are_few = context.expects_small if count is None else count <= FEW_ROWS
        if not context.pick(stage, "streams", (are_few, not are_few)):
            return []
        return list(reversed(stage.split(reduced[0], nparts=_STREAMS)))

    def _periods(self, reduced: list[IterVar]) -> list[int]:
        """Return for how many steps of the innermost loop some reads stay the same, longest first."""
        lengths = {read.period(axis).length for read in self.panels for axis in reduced[-1:] if not self.tiling.packed}
        return sorted(lengths - {0, 1}, reverse=True)

    def _split_at(self, axis: IterVar, periods: list[int]) -> IterVar:
        """Give each period a loop, out of which its read is hoisted. Return the innermost that is not written out."""
        rolled = axis
        for period in periods:
            rolled, axis = self.stage.split(axis, period)
        if periods[-1] > _FIELDS_OF_A_WORD:
            return axis
        self.stage.unroll(axis)
        return rolled

    def _reduction_order(self) -> list[IterVar]:
        axes = list(self.stage.op.reduce_axis)
        others = varying(axes)[1:] if may_reorder(self.stage) else []
        if others and (window := self.context.sliding_window(self.stage, self.row)):
            axes.sort(key=lambda axis: axis in window)
            others = varying(axes)[1:]
        first = self.context.pick(self.stage, "first reduction", (0, *map(axes.index, others)))
        return [*axes[first:], *axes[:first]]

    def _unrolled_in_part(self, axis: IterVar) -> IterVar:
        """Write out a few steps of a reduction's loop, if that is chosen. Return the loop that is left."""
        length = constant(axis.dom.extent) or 0
        steps = self.context.pick(self.stage, "unroll", (n for n in (1, 2, 4) if n == 1 or length and not length % n))
        if steps == 1:
            return axis
        outer, inner = self.stage.split(axis, steps)
        self.stage.unroll(inner)
        return outer

    def _unroll_short_loops(self, reduced: list[IterVar]) -> None:
        stage, row = self.stage, self.row
        indices = [index for read in self.context.summary(stage).reads for index in read.indices]
        updates = self.tiling.rows * self.tiling.vectors
        is_crowded = not holds_a_window(updates, self.context.machine)
        most = _MOST_UPDATES
        if not all(isinstance(axis.dom.extent, IntImm) for axis in stage.op.axis[1:]):
            # With unknown sizes, each copy has addresses and masks of its own, and takes LLVM much longer.
            most = updates * 3 if updates < 8 else 0
        if any(count_of([axis]) <= SHORT_LOOP for axis in varying(reduced)[-1:]):
            most = self.context.pick(stage, "short loops", (most, 0, 3 * _MOST_UPDATES))
        for axis in reversed(reduced):
            updates *= count_of([axis])
            # The steps of a window that slides along the rows share loads, which would wait in registers between them.
            slides = row is not None and any(uses(index, axis.var) and uses(index, row.var) for index in indices)
            if count_of([axis]) > SHORT_LOOP or updates > most or (slides and is_crowded):
                break
            stage.unroll(axis)

    def _prefetch_panels(self, loop: IterVar) -> None:
        """Fetch the next block of an input that is stored in panels, which the tiles read in order, during this one."""
        stage, tiling = self.stage, self.tiling
        for read in self.panels:
            is_large = self._is_large(read)
            if self.context.pick(stage, "prefetch", (is_large, not is_large)):
                pairs = zip(read.indices, read.tensor.shape)
                depth = math.prod(
                    size_of(size) for index, size in pairs if uses(index, {k.var for k in stage.op.reduce_axis})
                )
                stage.stream(read.tensor, loop, depth * tiling.width * tiling.panels_per_block)

    def _along_reduction(self, loop: IterVar) -> None:
        stage, tiling = self.stage, self.tiling
        along = [stage.op.reduce_axis[position] for position in tiling.along]
        # A tile of one result has only its own vectors to hide the latency of its additions.
        spread = 4 // min(tiling.rows * tiling.vectors, 4) if count_of(along) >= 16 * tiling.lanes else 1
        lanes = across_lanes(self.context, stage, along, pick_lanes(self.context, stage, tiling.lanes * spread, along))
        for member in stage, lanes:
            for position in {tiling.row_axis, tiling.column_axis} - {None}:
                member.unroll(member.op.axis[position])
        lanes.compute_at(self.host, loop)


def across_lanes(context: Context, stage: Stage, along: Sequence[IterVar], lanes: int) -> Stage:
    """Accumulate the reduction axes `along` in the lanes of a vector. Return the stage of those partial results."""
    stage.reorder(*(axis for axis in stage.op.reduce_axis if axis not in along), *along)
    _, lane = stage.split(stage.fuse(*along), lanes)
    partial = context.schedule[as_list(context.schedule.rfactor(stage.op.output(0), lane, -1))[0]]
    partial.reorder(*partial.op.reduce_axis, *partial.op.axis)
    partial.vectorize(partial.op.axis[-1])
    stage.vectorize_reduction(stage.op.reduce_axis[0])
    return partial


def schedule_in_order(context: Context, stage: Stage, fixed: int = 0, vectors: int = 2) -> None:
    """Vectorize the last data axis of a reduction, and keep its order. This suits any reduction."""
    op = stage.op
    axes = varying(op.axis[fixed:])
    if axes and not any(uses(axis.dom, axes[-1].var) for axis in op.reduce_axis):
        lanes = lanes_for(vectors * context.lanes(*op.dtypes), count_of(axes[-1:]))
        _, lane = stage.split(axes[-1], pick_lanes(context, stage, lanes, axes[-1:]))
        # A range may depend on an axis of length 1 too.
        stage.reorder(*op.axis[op.axis.index(axes[-1]) + 1 :], *op.reduce_axis, lane)
        stage.vectorize(lane)


def schedule_window(context: Context, stage: Stage, columns: Sequence[IterVar]) -> None:
    """Sum a window in its own order, written out if it is small, for a few vectors along the loops `columns`."""
    op = stage.op
    if not columns:
        return
    lanes = pick_lanes(context, stage, _WINDOW_VECTORS * context.lanes(*op.dtypes), columns)
    steps, lane = stage.split(stage.fuse(*columns), lanes)
    leaves = stage.leaf_iter_vars
    stage.reorder(*(leaf for leaf in leaves[leaves.index(steps) :] if leaf is not lane), lane)
    stage.vectorize(lane)
    if isinstance(extent_of(op.reduce_axis), IntImm):
        is_large = count_of(op.reduce_axis) > _SMALL_WINDOW
        most = context.pick(stage, "window", (_SMALL_WINDOW, _LARGE_WINDOW) if is_large else (_SMALL_WINDOW,))
        for position, axis in enumerate(op.reduce_axis):
            if count_of(op.reduce_axis[position:]) <= most:
                stage.unroll(axis)
