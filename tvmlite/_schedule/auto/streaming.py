"""Reductions that read their input once, in the order in which it lies, while the results wait in the cache."""

import math
from collections.abc import Iterator
from itertools import product

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import EQ, NE, Add, IntImm, PrimExpr
from tvmlite._core.ir.intrinsics import ceildiv
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.walk import contains, uses
from tvmlite._lower.guards import conjuncts
from tvmlite._lower.passes.equalities import conditions_for_nonzero, pinned_to
from tvmlite._schedule.auto.analysis import Context, count_of, extent_of, varying
from tvmlite._schedule.auto.decisions import Scatter, Sweep
from tvmlite._schedule.auto.elementwise import vector_cycles
from tvmlite._schedule.auto.locality import large_size
from tvmlite._schedule.auto.threads import ENOUGH_TASKS, SizedLoop, share_among_threads, sized
from tvmlite._te.stage import Stage

_CYCLES_PER_SCATTER = 2
# With fewer bins, comparing a term with all of them in vectors is as quick.
_FEWEST_BINS = 24
# A sweep reads so many rows at once, which hardware still prefetches, for this many vectors of results.
_ROWS, _VECTORS = 8, 4
_FEWEST_ROWS, _WIDEST_TILE = 32, 8
# Pieces pay if each sums at least so many terms for each of its partial results.
_TERMS_PER_PIECE = 32


def variants_of(sweep: Sweep) -> Iterator[Sweep]:
    """Yield a sweep, and others with blocks and bands of other sizes."""
    for factor, rows in product((1, 2, 4), (sweep.rows, sweep.rows // 2, sweep.rows * 2)):
        yield sweep._replace(columns=sweep.columns * factor, rows=rows)


def sweep_for(context: Context, stage: Stage) -> Sweep | None:
    """Return a sweep, if a register tile would walk down the columns of a large input, a cache line at a time."""
    op, machine = stage.op, context.machine
    axes, reduced = varying(op.axis), varying(op.reduce_axis)
    if not axes or not reduced or op.num_outputs > 1 or large_size(reduced[-1].dom.extent) < _FEWEST_ROWS:
        return None
    column, lanes = axes[-1], context.lanes(*op.dtypes)
    columns, itemsize = large_size(column.dom.extent), get_dtype(op.dtypes[0]).itemsize
    # A tile would take the rows of several pieces of a reduction at once.
    rows = math.prod(large_size(axis.dom.extent) for axis in (*reduced, *(axes[:-1] if stage.is_added else ())))
    if columns <= lanes or rows * columns * itemsize <= machine.l2_bytes // 2:
        return None
    if context.expects_small and not isinstance(column.dom.extent, IntImm):
        return None
    streamed = [read for read in context.summary(stage).reads if read.uses(column) and read.uses(reduced[-1])]
    for read in streamed:
        is_down_columns = context.constant_stride(read, column) == 1 and context.constant_stride(read, reduced[-1]) != 1
        if not is_down_columns or not all(map(read.uses, axes)):
            return None
    if not streamed:
        return None
    if not isinstance(column.dom.extent, IntImm):
        all_rows = extent_of(axis for axis in (stage.defined_by or op).root_axes() if axis.iter_type == axis.CommReduce)
        context.small_if.append((column.dom.extent <= _WIDEST_TILE * lanes) | (all_rows < _FEWEST_ROWS * _ROWS))
    # A narrow row is one vector, which needs no mask.
    is_narrow = isinstance(column.dom.extent, IntImm) and columns <= (machine.vector_registers - 2) * lanes
    width = columns if is_narrow else _VECTORS * lanes
    return Sweep(min(machine.l1_bytes // 4 // itemsize, -(-columns // width) * width), _ROWS, width)


def scatter_for(context: Context, stage: Stage) -> Scatter | None:
    """Return a scatter, if each term counts only for the result whose position equals some datum."""
    op = stage.op
    reduction = op.body[0]
    if op.num_outputs > 1 or not contains(context.written_out(reduction, lambda other: other.is_inlined), (EQ, NE)):
        return None
    conditions = conjuncts(reduction.condition)
    if isinstance(reduction.combiner.result[0], Add):
        conditions += conditions_for_nonzero(context.written_out(reduction.source[0], lambda other: other.is_inlined))
    data: dict[int, PrimExpr] = {}
    for condition, (position, axis) in product(conditions, enumerate(op.axis)):
        datum = pinned_to(condition, axis.var, axis.dom.extent)
        if datum is not None and not any(uses(datum, op.axis[bins].var) for bins in data):
            data.setdefault(position, datum)
    outer = tuple(n for n, axis in enumerate(op.axis) if any(uses(datum, axis.var) for datum in data.values()))
    bins = tuple(position for position in data if position not in outer)
    return Scatter(bins, outer) if count_of(op.axis[position] for position in bins) >= _FEWEST_BINS else None


def needs_pieces(stage: Stage, decision: Sweep | Scatter) -> bool:
    """Return whether threads can share the work only by each taking a piece of the reduction, and gain by that."""
    op = stage.op
    terms = math.prod(large_size(axis.dom.extent) for axis in op.reduce_axis) // (2 * ENOUGH_TASKS)
    if isinstance(decision, Scatter):
        tasks = count_of(op.axis[position] for position in decision.outer)
        if isinstance(extent_of(op.reduce_axis), IntImm):
            terms //= count_of(op.axis[position] for position in decision.bins) // 4
    else:
        tasks = -(-count_of(op.axis) // decision.columns)
    return tasks < ENOUGH_TASKS and terms >= _TERMS_PER_PIECE


def schedule_streamed(context: Context, stage: Stage, decision: Sweep | Scatter) -> None:
    if isinstance(decision, Sweep):
        _schedule_sweep(context, stage, decision)
    else:
        _schedule_scatter(context, stage, decision)


def _schedule_sweep(context: Context, stage: Stage, sweep: Sweep) -> None:
    """other data axes, blocks of columns | bands of rows | a few vectors of columns | the rows of a band | lanes"""
    op, lanes = stage.op, context.lanes(*stage.op.dtypes)
    column, row = varying(op.axis)[-1], varying(op.reduce_axis)[-1]
    others = [axis for axis in op.axis if axis is not column]
    blocks, in_block = stage.split(column, sweep.columns)
    pieces, lane = stage.split(in_block, sweep.width)
    bands, in_band = stage.split(row, sweep.rows)
    reduced = [bands if axis is row else axis for axis in op.reduce_axis]
    stage.reorder(*others, blocks, *reduced, pieces, in_band, lane)
    stage.vectorize(lane)
    vectors = min(sweep.columns, constant(column.dom.extent) or sweep.columns) // lanes + 1
    cycles = extent_of(op.reduce_axis) * vectors * vector_cycles(context.summary(stage))
    loops = [*sized(others), SizedLoop(blocks, ceildiv(column.dom.extent, sweep.columns))]
    share_among_threads(context, stage, loops, cycles)


def _schedule_scatter(context: Context, stage: Stage, scatter: Scatter) -> None:
    """The axes of the bins go inside the reduction, where lowering finds the one iteration that counts."""
    op = stage.op
    bins, outer = ([op.axis[position] for position in positions] for positions in scatter)
    inner: list[IterVar] = [axis for axis in op.axis if axis not in (*bins, *outer)]
    stage.reorder(*outer, *op.reduce_axis, *bins, *inner)
    if columns := varying(inner)[-1:]:
        stage.vectorize(stage.split(columns[0], context.lanes(*op.dtypes))[1])
    if outer:
        per_term = _CYCLES_PER_SCATTER + count_of(inner) // context.lanes(*op.dtypes)
        share_among_threads(context, stage, sized(outer), extent_of(op.reduce_axis) * per_term)
