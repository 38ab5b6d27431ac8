"""Choosing how a reduction runs: its vectors lie either along a data axis, or along the reduction itself."""

import math
from typing import Any, NamedTuple

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Add, And, Call, FloorDiv, FloorMod, IntImm, Max, Min, Mul, Or, PrimExpr, ProducerLoad
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import children_of
from tvmlite._core.ir.walk import collect, rewrite, uses
from tvmlite._lower.definitions.bodies import is_known_in_bounds
from tvmlite._lower.loops import constant
from tvmlite._schedule.auto.analysis import TYPICAL_SIZE, Context, Read, bytes_of, count_of, terms_of, varying
from tvmlite._schedule.auto.elementwise import NEAR_STRIDE, extent_of, fitted
from tvmlite._schedule.auto.tile_model import LANE_SUM_CYCLES, Loads, Problem, best_tile
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor

# The cycles to move one element: by a copy, by a transposing copy, and by a gather.
_COPY, _TRANSPOSE, _GATHER = 0.12, 0.35, 2.0
# Up to this many rows, packing an operand costs about as much as it saves.
FEW_ROWS, _TYPICAL_FEW_ROWS = 12, 3
_BITWISE = ("tir.bitwise_and", "tir.bitwise_or", "tir.bitwise_xor")


class Pack(NamedTuple):
    """An operand to copy into panels, by cutting its dimension `dimension` into pieces of one tile's width."""

    tensor: Tensor
    dimension: int
    # How many rows of results read each panel.
    rows: PrimExpr


class Plan(NamedTuple):
    """A register tile of `rows` along `row_axis`, by `vectors` along `column_axis`.

    With `along` empty, each vector holds `lanes` columns. Otherwise each holds partial results of one column, for
    `lanes` steps along those reduction axes.
    """

    cycles: float
    # Either axis is None if the results have too few dimensions.
    row_axis: Any
    column_axis: Any
    rows: int
    vectors: int
    lanes: int
    along: tuple[IterVar, ...] = ()
    packs: tuple[Pack, ...] = ()

    @property
    def width(self) -> int:
        return self.vectors if self.along else self.vectors * self.lanes


def may_reorder(op: Any) -> bool:
    """Return whether a reduction's order is free. A user's reducer of tuples may settle ties by order."""
    combiner = op.body[0].combiner
    result = combiner.result[0]
    is_plain = isinstance(result, Add | Mul | Min | Max | And | Or) or (
        isinstance(result, Call) and result.op.name in _BITWISE
    )
    operands = {id(operand) for operand in (*combiner.lhs, *combiner.rhs)}
    return is_known_in_bounds(op) or (is_plain and {id(child) for child in children_of(result)} == operands)


def period_of(read: Read, axis: IterVar) -> tuple[int, bool]:
    """Return c if `read` depends on `axis` only through `axis // c`, and perhaps `axis % c` as its last index; else 0.

    The second result says whether it has that last index: whether it is stored in panels.
    """
    cuts = [
        cut for cut in collect(read.indices, (FloorDiv, FloorMod)) if cut.a is axis.var and isinstance(cut.b, IntImm)
    ]
    if len({cut.b.value for cut in cuts}) != 1:
        return 0, False
    is_panel = isinstance(read.indices[-1], FloorMod) and read.indices[-1].a is axis.var
    for index in read.indices[: -1 if is_panel else None]:
        if uses(rewrite(index, FloorDiv, lambda cut: cut.b if cut.a is axis.var else None), axis.var):
            return 0, False
    return cuts[0].b.value, is_panel


class Planner:
    """Weighs the ways to run one reduction."""

    def __init__(self, context: Context, stage: Stage) -> None:
        self.context, self.op, self.summary = context, stage.op, context.summary(stage)
        self.axes, self.steps = varying(self.op.axis), count_of(self.op.reduce_axis)
        self.results = max(count_of(self.axes), 1)
        self.lanes = context.lanes(*self.op.dtypes)
        self.loads = collect(terms_of(self.op), ProducerLoad)
        reduction = self.op.body[0]
        is_fused = isinstance(reduction.source[0], Mul) and isinstance(reduction.combiner.result[0], Add)
        combining = len(collect(reduction.combiner.result, PrimExpr)) - 2 * self.op.num_outputs
        self.operations = max(1, self.summary.cost + combining - (is_fused and reduction.type.is_float))

    def best(self, may_transpose: bool) -> Plan | None:
        if any(period_of(read, axis)[1] for read in self.summary.reads for axis in self.axes[-1:]):
            # An operand is stored in panels for exactly this.
            return self.along_data(self.axes[-1])
        # An axis of unknown length may turn out too short to fill a vector, which is no reason to transpose for.
        others = [axis for axis in self.axes[-3:-1] if may_transpose and constant(axis.dom.extent) is not None]
        candidates = [*others, *self.axes[-1:]]
        plans = [self._along_reduction(), *map(self.along_data, reversed(candidates))]
        return min(filter(None, plans), key=lambda plan: plan.cycles, default=None)

    def _row_axis(self, column: IterVar | None, reads: list[Read]) -> IterVar | None:
        """Return the axis along which the most of `reads` can be shared, preferring long and inner ones."""

        def merit(axis: IterVar) -> tuple[int, int, int]:
            shared = sum(not read.uses(axis) or period_of(read, axis)[0] > 1 for read in reads)
            return shared, min(count_of([axis]), 7), self.axes.index(axis)

        return max((axis for axis in self.axes if axis is not column), key=merit, default=None)

    def _problem(
        self, row: IterVar | None, column: IterVar | None, costs: list[tuple[Read, float, bool]], **more: Any
    ) -> Problem:
        """Describe the tile. `costs` has each read, its loads for each use, and whether it varies with the column."""
        totals, rows_divide, stride = [0.0, 0.0, 0.0], 0, None
        for read, cost, by_column in costs:
            period, _ = period_of(read, row) if row is not None and by_column else (0, False)
            by_row = row is not None and read.uses(row) and period <= 1
            rows_divide = math.gcd(rows_divide, period if period > 1 else 0)
            if by_row or by_column:
                totals[2 if by_row and by_column else int(by_column)] += cost
            if by_row and row is not None:
                step = self.context.constant_stride(read, row)
                stride = step and step * get_dtype(read.tensor.dtype).itemsize
        rows, columns = (1 if axis is None else constant(axis.dom.extent) for axis in (row, column))
        if rows is None and self.context.has_few_rows:
            rows = _TYPICAL_FEW_ROWS
        return Problem(
            rows, columns, loads=Loads(*totals), operations=self.operations, values=self.op.num_outputs,
            row_stride_bytes=stride, rows_divide=rows_divide, **more,
        )  # fmt: skip

    def along_data(self, column: IterVar, packed: Tensor | None = None) -> Plan | None:
        """Return the best plan with vectors along `column`, were the operand `packed` stored in panels already."""
        lanes = fitted(self.lanes, count_of([column]))
        exact_width = width_divides = 0
        costs, packs, moving = [], [], 0.0
        row = self._row_axis(
            column, [read for read in self.summary.reads if read.uses(column) and not self._is_grouped(read, column)]
        )
        for load in self.loads:
            reads = self.context.expand(load).reads
            if any(read.tensor is packed for read in reads):
                costs.append((reads[0], 1.0, True))
                continue
            pack = self._pack(load, reads, column)
            if pack is not None:
                packs.append(pack[0])
                moving += pack[1] * (TYPICAL_SIZE / _TYPICAL_FEW_ROWS if self.context.has_few_rows else 1)
                costs.append((Read(load.producer, tuple(load.indices)), 1.0, True))
                continue
            for read in reads:
                period, is_panel = period_of(read, column)
                if is_panel and period % lanes == 0:
                    exact_width = period
                elif self._is_grouped(read, column):
                    width_divides, lanes = math.gcd(width_divides, period), math.gcd(lanes, period)
                by_column = read.uses(column) and not self._is_grouped(read, column)
                costs.append(
                    (read, 1.0 if is_panel or not by_column else self._load_cost(read, column, lanes), by_column)
                )
        problem = self._problem(
            row, column, costs, steps=self.steps, lanes=lanes, exact_width=exact_width, width_divides=width_divides
        )
        tile = best_tile(problem, self.context.machine) or best_tile(
            problem._replace(exact_width=0), self.context.machine
        )
        if tile is None:
            return None
        per_result = tile.cycles + (0 if column is self.axes[-1] else _TRANSPOSE + _COPY)
        return Plan(per_result * self.results + moving, row, column, tile.rows, tile.vectors, lanes, packs=tuple(packs))

    def _is_grouped(self, read: Read, column: IterVar) -> bool:
        """Return whether `read` stays the same across a whole vector of columns, as a group's input does."""
        period, is_panel = period_of(read, column)
        return not is_panel and period > 0 and period % min(self.lanes, 8) == 0

    def _load_cost(self, read: Read, axis: IterVar, lanes: int) -> float:
        stride = self.context.constant_stride(read, axis)
        if stride is None or abs(stride) > NEAR_STRIDE:
            return 2 * _GATHER * lanes
        # A sliding window is rarely aligned, and so loads two cache lines.
        slides = (
            any(uses(last, other.var) for last in read.indices[-1:] for other in self.op.reduce_axis)
            and axis.iter_type == IterVar.DataPar
        )
        return abs(stride) * (2.0 if slides or abs(stride) > 1 else 1.0)

    def _pack(self, load: ProducerLoad, reads: list[Read], column: IterVar) -> tuple[Pack, float] | None:
        """Return the copy that makes `load` contiguous panels and its cycles, if that pays."""
        dimensions = [dimension for dimension, index in enumerate(load.indices) if uses(index, column.var)]
        if len(dimensions) != 1 or load.indices[dimensions[0]] is not column.var:
            return None
        if all(period_of(read, column)[1] for read in reads):
            return None
        elements = max(bytes_of(load.producer) // get_dtype(load.dtype).itemsize, 1)
        uses_of_each = self.results * self.steps / elements
        strides = [self.context.constant_stride(read, column) for read in reads]
        sharing = [axis for axis in self.axes if not uses(load, axis.var)]
        pack = Pack(load.producer, dimensions[0], extent_of(sharing))
        if any(stride is None or abs(stride) > NEAR_STRIDE for stride in strides):
            return (pack, elements * _TRANSPOSE) if uses_of_each >= 1 else None
        # Contiguous already: panels only help the caches, once rows of the operand are far apart and read many times.
        is_large = bytes_of(load.producer) > self.context.machine.l1_bytes and count_of([column]) > 4 * self.lanes
        is_reread = sharing and uses_of_each > 2 * FEW_ROWS and not self.context.has_few_rows
        return (pack, elements * _COPY) if is_large and is_reread else None

    def _slides(self, axis: IterVar) -> bool:
        indices = (index for read in self.summary.reads for index in read.indices)
        return any(uses(index, axis.var) and uses(index, {data.var for data in self.axes}) for index in indices)

    def _along_reduction(self) -> Plan | None:
        reduced = varying(self.op.reduce_axis)
        if not reduced or not may_reorder(self.op):
            return None

        def gathers(axis: IterVar) -> float:
            return sum(self._load_cost(read, axis, self.lanes) for read in self.summary.reads) / min(
                count_of([axis]) or 1, self.lanes
            )

        along = self.context.run_ending_at(self.summary, reduced, min(reversed(reduced), key=gathers))
        length = count_of(along)
        if len(along) < len(reduced) and constant(along[-1].dom.extent) is None and self._slides(along[-1]):
            # A window of unknown size is most likely too short to fill a vector.
            return None
        lanes = fitted(self.lanes, length)
        steps = -(-length // lanes) * (self.steps // max(length, 1))
        column = self.axes[-1] if self.axes else None
        by_column = [read for read in self.summary.reads if column is not None and read.uses(column)]
        row = self._row_axis(column, by_column)
        if row is not None and all(read.uses(row) for read in by_column):
            row = None
        costs = [
            (read, self._load_cost(read, along[-1], lanes) or 1.0, column is None or read.uses(column))
            for read in self.summary.reads
        ]
        edge = LANE_SUM_CYCLES if self.op.num_outputs == 1 else 2 * lanes * self.operations
        tile = best_tile(
            self._problem(row, column, costs, steps=steps, lanes=1, edge_cycles=edge), self.context.machine
        )
        if tile is None or lanes < 2:
            return None
        return Plan(tile.cycles * self.results, row, column, tile.rows, tile.vectors, lanes, tuple(along))
