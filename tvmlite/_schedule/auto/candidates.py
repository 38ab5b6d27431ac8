"""Ranking the ways to run a reduction: its vectors lie either along a data axis, or along the reduction itself."""

import math
from collections.abc import Iterator
from heapq import merge
from itertools import islice
from typing import NamedTuple

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Add, And, Call, IntImm, Max, Min, Mul, Or, PrimExpr, ProducerLoad, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import children_of
from tvmlite._core.ir.operators import as_index
from tvmlite._core.ir.walk import collect, substitute, uses
from tvmlite._lower.definitions.parts import is_known_in_bounds
from tvmlite._schedule.auto.analysis import (
    FEW_CHANNELS,
    FEW_ROWS,
    TYPICAL_SIZE,
    Context,
    Period,
    Read,
    axes_reusing,
    bytes_of,
    count_of,
    extent_of,
    loads_of,
    varying,
)
from tvmlite._schedule.auto.decisions import Decision, Merging, Pieces, PlainLoops, Sweep, Tiling, Transposition
from tvmlite._schedule.auto.elementwise import NEAR_STRIDE, lanes_for
from tvmlite._schedule.auto.streaming import needs_pieces, scatter_for, sweep_for, variants_of
from tvmlite._schedule.auto.threads import ENOUGH_TASKS, GRAIN
from tvmlite._schedule.auto.tile_model import LANE_SUM_CYCLES, Loads, Problem, ranked_tiles
from tvmlite._targets.dot_products import is_dot, ways_to_dot
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor

# The cycles to move one element: by a copy, by a transposing copy, and by a gather.
_COPY, _TRANSPOSE, _GATHER = 0.12, 0.35, 2.0
_TYPICAL_FEW_ROWS, _FEWEST_BLOCKS = 3, 6
# A long reduction with fewer results than this is cut into as many pieces, so that threads can share it.
_PIECES = 16
# In a term of so few instructions, nothing that matters is computed once for several results. But a dot product's
# operand is widened once.
_FEW_OPERATIONS = 4
# An axis of so many rows wastes little in its last tile.
_MANY_ROWS = 24
_BITWISE = ("tir.bitwise_and", "tir.bitwise_or", "tir.bitwise_xor")


class _Estimate(NamedTuple):
    """A tiling, before its blocks are chosen, and the cycles that the whole stage would take."""

    cycles: float
    tiling: Tiling


class _Operand(NamedTuple):
    """A read in the loop of a tile, the loads that one use of it takes, and whether it varies with the column."""

    read: Read
    loads: float
    by_column: bool


def may_reorder(stage: Stage) -> bool:
    """Return whether a reduction's order is free. A user's reducer of tuples may settle ties by order."""
    combiner = stage.op.body[0].combiner
    result = combiner.result[0]
    is_bitwise = isinstance(result, Call) and result.op.name in _BITWISE
    is_plain = is_bitwise or isinstance(result, Add | Mul | Min | Max | And | Or)
    operands = {id(operand) for operand in (*combiner.lhs, *combiner.rhs)}
    # Only the operator library is known to be in bounds, and its reducers take any order.
    return is_known_in_bounds(stage.op) or (is_plain and {id(child) for child in children_of(result)} == operands)


class Ranking:
    """Weighs the ways to run one reduction. Each is worked out when it is asked for, so the stage must not change."""

    def __init__(self, context: Context, stage: Stage) -> None:
        self.context, self.stage, self.op = context, stage, stage.op
        self.summary = context.summary(stage)
        self.axes = varying(self.op.axis)
        self.steps = count_of(self.op.reduce_axis)
        self.results = max(count_of(self.axes), 1)
        self.lanes = context.lanes(*self.op.dtypes)
        reduction = self.op.body[0]
        combining = len(collect(reduction.combiner.result, PrimExpr)) - 2 * self.op.num_outputs
        is_sum_of_products = isinstance(reduction.source[0], Mul) and isinstance(reduction.combiner.result[0], Add)
        if is_sum_of_products and reduction.type.is_float:
            # One instruction multiplies and adds.
            combining -= 1
        elif is_dot(term := reduction.source[0]) and (ways := ways_to_dot(term.op.name, context.machine)):
            # The call and the addition have each been counted as one.
            combining += ways[0].cost - 2
        self.operations = max(1, self.summary.cost + combining)

    def candidates(self) -> Iterator[Decision]:
        """Yield each decision that suits the stage, likeliest first. There is at least one."""
        if short := self._short_columns() or self._short_rows():
            yield Merging(tuple(map(self.op.axis.index, short)))
        if streamed := scatter_for(self.context, self.stage) or sweep_for(self.context, self.stage):
            if needs_pieces(self.stage, streamed) and not self.stage.is_added and may_reorder(self.stage):
                yield self._pieces()
            yield from variants_of(streamed) if isinstance(streamed, Sweep) else [streamed]
        for rank, estimate in enumerate(merge(*self._ways(), key=lambda estimate: estimate.cycles)):
            if rank == 0 and self._is_lopsided(estimate.cycles):
                yield self._pieces()
            column = estimate.tiling.column_axis
            if column is None or self.op.axis[column] is self.axes[-1]:
                yield self._in_blocks(estimate)
            else:
                yield Transposition(column)
        yield PlainLoops()

    def with_panels(self, weight: Tensor) -> Iterator[Tiling]:
        """Yield the tilings along the last axis, likeliest first, if `weight` is to be stored in panels for them."""
        return map(self._in_blocks, self._along_data(self.axes[-1], in_panels=weight))

    def _ways(self) -> list[Iterator[_Estimate]]:
        """Return the tilings for each axis that vectors could lie along, each in the order of their merit."""
        if not self.axes:
            return [self._along_reduction()]
        last = self.axes[-1]
        if any(read.period(last).in_panels for read in self.summary.reads):
            # An operand is stored in panels for exactly this.
            return [self._along_data(last)]
        ways = [self._along_reduction(), self._along_data(last)]
        if not self.stage.layouts:
            # An axis of unknown length may turn out too short to fill a vector, which is no reason to transpose for.
            others = [axis for axis in reversed(self.axes[-3:-1]) if isinstance(axis.dom.extent, IntImm)]
            ways += [islice(self._along_data(axis), 1) for axis in others]
        return ways

    def _pieces(self) -> Pieces:
        long_axis = max(self.op.reduce_axis, key=lambda axis: count_of([axis]) >= _PIECES)
        return Pieces(self.op.reduce_axis.index(long_axis), _PIECES)

    def _short_columns(self) -> list[IterVar]:
        """Return axes that every read takes as one, if the last is too short for a vector."""
        if self.stage.layouts or count_of(self.axes[-1:]) > FEW_CHANNELS:
            return []
        columns = self.context.columns(self.stage, self.axes)
        return columns if len(columns) > 1 and count_of(columns) >= self.lanes else []

    def _short_rows(self) -> list[IterVar]:
        """Return axes that share an operand and that every read takes as one, if the last may be short."""
        if len(self.axes) < 3 or self.stage.layouts or (constant(self.axes[-2].dom.extent) or 0) >= _MANY_ROWS:
            return []
        *_, row, column = self.axes
        reads = self.summary.reads
        if not any(read.uses(column) and not read.uses(row) for read in reads):
            return []
        rows = self.context.contiguous_axes(self.summary, self.axes, row)
        return rows if len(rows) > 1 else []

    def _is_lopsided(self, cycles: float) -> bool:
        """Return whether the results are too few for threads to share, while the reduction is worth sharing."""
        if count_of(self.axes) >= _PIECES or not self.op.reduce_axis or self.stage.is_added:
            return False
        may_be_long = cycles > 8 * GRAIN or (not self.axes and not isinstance(extent_of(self.op.reduce_axis), IntImm))
        return may_be_long and may_reorder(self.stage)

    def _along_data(
        self, column: IterVar, in_panels: Tensor | None = None, may_pack: bool = True
    ) -> Iterator[_Estimate]:
        lanes = lanes_for(self.lanes, count_of([column]))
        exact_width = width_divides = widening = 0
        operands: list[_Operand] = []
        packing: dict[int, float] = {}
        for position, load in enumerate(loads_of(self.op)):
            reads = self.context.expand(load).reads
            if any(read.tensor is in_panels for read in reads):
                operands.append(_Operand(reads[0], 1.0, True))
            elif may_pack and (cycles := self._packing_cycles(load, reads, column)) is not None:
                packing[position] = cycles * (TYPICAL_SIZE / _TYPICAL_FEW_ROWS if self.context.expects_small else 1)
                operands.append(_Operand(Read(load.producer, tuple(load.indices)), 1.0, True))
                if (period := reads[0].period(column)).in_panels:
                    exact_width, widening = period.length, self.context.expand(load).cost
            else:
                for read in reads:
                    period = read.period(column)
                    if period.in_panels and period.length % lanes == 0:
                        exact_width = period.length
                    elif self._is_grouped(period):
                        width_divides, lanes = math.gcd(width_divides, period.length), math.gcd(lanes, period.length)
                    by_column = read.uses(column) and not self._is_grouped(period)
                    loads = self._load_cost(read, column, lanes) if by_column and not period.in_panels else 1.0
                    operands.append(_Operand(read, loads, by_column))
        varied = [
            read for read in self.summary.reads if read.uses(column) and not self._is_grouped(read.period(column))
        ]
        row, machine = self._row_axis(column, varied), self.context.machine
        problem = self._problem(row, column, operands, self.steps, lanes)._replace(width_divides=width_divides)
        if widening:
            problem = problem._replace(operations=max(1, self.operations - widening), shared_operations=(0, 0))
        places = self._position(row), self._position(column)
        storing = 0 if column is self.axes[-1] else _TRANSPOSE + _COPY
        if storing and all(read.uses(column) for read in self.summary.reads):
            # Along a batch, each operand is taken apart too, in pieces that are too small to transpose well.
            storing = _GATHER * (1 + len(packing)) / 2
        for tile in ranked_tiles(problem._replace(exact_width=exact_width), machine) or ranked_tiles(problem, machine):
            tiling = Tiling(*places, tile.rows, tile.vectors, lanes, packed=tuple(packing))
            yield _Estimate((tile.cycles + storing) * self.results + sum(packing.values()), tiling)
        if packing:
            yield from self._along_data(column, in_panels, may_pack=False)

    def _along_reduction(self) -> Iterator[_Estimate]:
        reduced, reads = varying(self.op.reduce_axis), self.summary.reads
        if not reduced or not may_reorder(self.stage):
            return

        def gathers(axis: IterVar) -> float:
            loads = sum(self._load_cost(read, axis, self.lanes) for read in reads)
            return loads / min(count_of([axis]) or 1, self.lanes)

        along = self.context.contiguous_axes(self.summary, reduced, min(reversed(reduced), key=gathers))
        length = count_of(along)
        lanes = lanes_for(self.lanes, length)
        # A window of unknown size is most likely too short to fill a vector.
        if lanes < 2 or (len(along) < len(reduced) and self._is_unknown_window(along[-1])):
            return
        column = self.axes[-1] if self.axes else None
        varied = [read for read in reads if column is None or read.uses(column)]
        row = self._row_axis(column, varied)
        if row is not None and all(read.uses(row) for read in varied):
            row = None
        operands = [
            _Operand(read, self._load_cost(read, along[-1], lanes) or 1.0, column is None or read.uses(column))
            for read in reads
        ]
        steps = -(-length // lanes) * (self.steps // max(length, 1))
        edge = LANE_SUM_CYCLES if self.op.num_outputs == 1 else 2 * lanes * self.operations
        problem = self._problem(row, column, operands, steps, lanes=1)._replace(edge_cycles=edge)
        places = self._position(row), self._position(column)
        positions = tuple(map(self.op.reduce_axis.index, along))
        for tile in ranked_tiles(problem, self.context.machine):
            tiling = Tiling(*places, tile.rows, tile.vectors, lanes, positions)
            yield _Estimate(tile.cycles * self.results, tiling)

    def _position(self, axis: IterVar | None) -> int | None:
        return None if axis is None else self.op.axis.index(axis)

    def _row_axis(self, column: IterVar | None, reads: list[Read]) -> IterVar | None:
        """Return the axis along which the most of `reads` can be shared, preferring long and inner ones."""

        def merit(axis: IterVar) -> tuple[int, int, int]:
            shared = sum(not read.uses(axis) or read.period(axis).length > 1 for read in reads)
            return shared, min(count_of([axis]), 7), self.axes.index(axis)

        return max((axis for axis in self.axes if axis is not column), key=merit, default=None)

    def _problem(
        self, row: IterVar | None, column: IterVar | None, operands: list[_Operand], steps: int, lanes: int
    ) -> Problem:
        per_row = per_vector = per_both = 0.0
        rows_divide, stride = 0, None
        for read, loads, by_column in operands:
            period = read.period(row).length if row is not None and by_column else 0
            if period > 1:
                rows_divide = math.gcd(rows_divide, period)
            if row is not None and period <= 1 and read.uses(row):
                step = self.context.constant_stride(read, row)
                stride = None if step is None else step * get_dtype(read.tensor.dtype).itemsize
                if by_column:
                    per_both += loads
                else:
                    per_row += loads
            elif by_column:
                per_vector += loads
        rows, columns = (1 if axis is None else constant(axis.dom.extent) for axis in (row, column))
        # Each band of rows would read, and perhaps widen, a whole weight again, so a tile on panels stays tall.
        has_panels = column is not None and any(read.period(column).in_panels for read in self.summary.reads)
        if row is not None and rows is None and self.context.expects_small and not has_panels:
            # The rows may come in multiples, as those of a group of heads do.
            ones = dict.fromkeys(collect(row.dom.extent, Var), as_index(1))
            fewest = constant(self.context.analyzer.simplify(substitute(row.dom.extent, ones))) or 0
            rows = max(_TYPICAL_FEW_ROWS, min(fewest, FEW_ROWS))
        totals, values = Loads(per_row, per_vector, per_both), self.op.num_outputs
        problem = Problem(rows, columns, steps, lanes, totals, self.operations, values, stride, rows_divide=rows_divide)
        if per_both and may_reorder(self.stage):
            problem = problem._replace(window=count_of(self.context.sliding_window(self.stage, row)))
        if self.operations <= _FEW_OPERATIONS and not is_dot(self.op.body[0].source[0]):
            return problem
        shared = (0 if axis is None else self.context.cost_without(self.op, axis) for axis in (column, row))
        return problem._replace(shared_operations=tuple(shared))

    def _is_grouped(self, period: Period) -> bool:
        """Return whether a read stays the same across a whole vector of columns, as a group's input does."""
        return not period.in_panels and period.length > 0 and period.length % min(self.lanes, 8) == 0

    def _is_unknown_window(self, axis: IterVar) -> bool:
        if isinstance(axis.dom.extent, IntImm):
            return False
        indices = (index for read in self.summary.reads for index in read.indices)
        return any(uses(index, axis.var) and uses(index, {data.var for data in self.axes}) for index in indices)

    def _load_cost(self, read: Read, axis: IterVar, lanes: int) -> float:
        stride = self.context.constant_stride(read, axis)
        if stride is None or abs(stride) > NEAR_STRIDE:
            return 2 * _GATHER * lanes
        # A sliding window is rarely aligned, and so loads two cache lines.
        is_data_axis = axis.iter_type == IterVar.DataPar
        slides = is_data_axis and any(uses(last, k.var) for last in read.indices[-1:] for k in self.op.reduce_axis)
        return abs(stride) * (2.0 if slides or abs(stride) > 1 else 1.0)

    def _packing_cycles(self, load: ProducerLoad, reads: list[Read], column: IterVar) -> float | None:
        """Return the cycles of the copy that makes `load` contiguous panels, if that pays."""
        indices = [index for index in load.indices if uses(index, column.var)]
        if len(indices) != 1 or indices[0] is not column.var:
            return None
        elements = max(bytes_of(load.producer) // get_dtype(load.dtype).itemsize, 1)
        uses_of_each = self.results * self.steps / elements
        if all(read.period(column).in_panels for read in reads):
            # The copy would widen each element once, which the tile otherwise does for each band of rows.
            is_worth_it = self.context.expand(load).cost > 0 and uses_of_each > FEW_ROWS
            return elements * _COPY if is_worth_it and not self.context.expects_small else None
        strides = [self.context.constant_stride(read, column) for read in reads]
        if any(stride is None or abs(stride) > NEAR_STRIDE for stride in strides):
            return elements * _TRANSPOSE if uses_of_each >= 1 else None
        # Contiguous already: panels only help the caches, once rows of the operand are far apart and read many times.
        is_wide = count_of([column]) > 4 * self.lanes or any(self._skips_columns(read, column) for read in reads)
        is_large = bytes_of(load.producer) > self.context.machine.l1_bytes and is_wide
        is_reread = uses_of_each > 2 * FEW_ROWS and not self.context.expects_small
        return elements * _COPY if is_large and is_reread and axes_reusing(load, self.op) else None

    def _skips_columns(self, read: Read, column: IterVar) -> bool:
        """Return whether a matrix is a few columns of a wider one, as a head's values are."""
        steps = [self.context.constant_stride(read, axis) for axis in self.op.reduce_axis]
        return len(steps) == 1 and (steps[0] or 0) > 2 * count_of([column])

    def _in_blocks(self, estimate: _Estimate) -> Tiling:
        tiling = estimate.tiling
        panels = 1 if tiling.column_axis is None else self._panels_per_block(tiling, self.op.axis[tiling.column_axis])
        each_step = estimate.cycles / max(count_of(self.op.root_axes()), 1) * tiling.rows * tiling.width * panels
        pace = (round(each_step), 1) if each_step >= 1 else (1, round(1 / max(each_step, 1e-3)))
        return tiling._replace(panels_per_block=panels, pace=pace)

    def _panels_per_block(self, tiling: Tiling, column: IterVar) -> int:
        reads, room = self.summary.reads, self.context.machine.l2_bytes // 2
        panels = -(-count_of([column]) // tiling.width)
        streamed = sum(bytes_of(read.tensor) for read in reads if not read.uses(column))
        shares_panels = any(read.uses(column) and not all(map(read.uses, self.axes)) for read in reads)
        is_reused = streamed and (shares_panels or streamed > self.context.machine.l1_bytes)
        if not is_reused and not tiling.packed and count_of(self.op.axis) > count_of([column]):
            # Nothing is reused between panels, so go along the rows as they lie in memory.
            return max(panels, 1) if isinstance(column.dom.extent, IntImm) else 16
        if streamed <= room:
            return 1
        panel_bytes = self.steps * tiling.width * get_dtype(reads[0].tensor.dtype).itemsize
        most = max(1, min(room // max(panel_bytes, 1), panels))
        if (weight := self._weight_under_unknown_rows(column)) is not None:
            # The rows may be few. Large blocks would then crowd out the one being prefetched, and leave threads idle.
            most = max(1, min(room // 4 * panels // bytes_of(weight), panels // _FEWEST_BLOCKS))
        elif tiling.packed and most < panels:
            most = min(most, max(1, panels // ENOUGH_TASKS))
        return next(count for count in range(most, 0, -1) if panels % count == 0 or panels >= 4 * ENOUGH_TASKS * count)

    def _weight_under_unknown_rows(self, column: IterVar) -> Tensor | None:
        """Return the weight in panels of a matrix product whose rows are not counted yet, as those of tokens are."""
        if len(self.op.reduce_axis) > 1 or isinstance(extent_of(self.axes[-2:-1]), IntImm):
            return None
        in_panels = (read.tensor for read in self.summary.reads if read.period(column).in_panels)
        return max(in_panels, key=bytes_of, default=None)
