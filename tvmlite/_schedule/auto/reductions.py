"""Loops for a reduction: register tiles inside the loops of the stage that stores them, and packed operands."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import IntImm, PrimExpr, ProducerLoad
from tvmlite._core.ir.intrinsics import ceildiv
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index
from tvmlite._core.ir.walk import collect, uses
from tvmlite._lower.loops import product
from tvmlite._schedule.auto.analysis import Context, bytes_of, count_of, terms_of, varying
from tvmlite._schedule.auto.candidates import Pack, Plan, period_of
from tvmlite._schedule.auto.elementwise import extent_of, fitted, schedule_elementwise
from tvmlite._schedule.auto.threads import ENOUGH_TASKS, Counted, counted, iterations, share
from tvmlite._te.operations import PlaceholderOp
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import as_list

# A reduction loop this short is written out, up to so many accumulator updates.
_SHORT_LOOP, _MOST_UPDATES = 7, 100


def schedule_tiles(
    context: Context,
    host: Stage,
    reduction: Stage,
    partner: dict[IterVar, IterVar],
    plan: Plan,
    private: dict[Stage, int],
) -> list[Stage]:
    """Compute `reduction` a register tile at a time inside `host`, whose axis for each of its own is in `partner`.

    `private` has the stages that only `reduction` reads, and how many leading axes each has in common with it. Return
    those that are now computed inside `host` too.
    """
    row, column = partner.get(plan.row_axis), partner.get(plan.column_axis)
    reads = context.summary(reduction).reads
    panel_reads = [read for read in reads if plan.column_axis is not None and read.uses(plan.column_axis)]
    # A panel is reused along the axes that it does not depend on, so those loops go inside.
    reusing = [
        partner[axis] for axis in partner
        if axis not in (plan.row_axis, plan.column_axis) and not all(read.uses(axis) for read in panel_reads)
    ]  # fmt: skip
    batch = [axis for axis in host.op.axis if axis not in (row, column, *reusing)]
    outer, inner, panels, in_tile = counted(batch), counted(reusing), [], []
    per_block = _panels_per_block(context, reduction, plan)
    if row is not None:
        bands, in_band = host.split(row, plan.rows)
        inner.append(Counted(bands, ceildiv(row.dom.extent, plan.rows)))
        in_tile.append(in_band)
    if column is not None:
        every_panel, in_panel = host.split(column, plan.width)
        blocks, in_block = host.split(every_panel, per_block)
        outer.append(Counted(blocks, ceildiv(column.dom.extent, plan.width * per_block)))
        panels.append(in_block)
        in_tile += [in_panel] if plan.along else host.split(in_panel, plan.lanes)
    outer = outer or [Counted(host.fuse(), as_index(1))]
    host.reorder(*(loop.axis for loop in (*outer, *inner)), *panels, *in_tile)
    for loop in in_tile:
        host.unroll(loop)
    if column is not None:
        host.vectorize(in_tile[-1])

    cycles = _block_cycles(reduction, plan, per_block)
    # Threads share the blocks, each packing its own, or else all the tiles, after packing everything.
    block, sliced = None, []
    leading = [partner[axis] for axis in reduction.op.axis[: min(private.values(), default=0)] if axis in partner]
    if not plan.packs and count_of(leading) >= ENOUGH_TASKS and leading == varying(batch)[: len(leading)]:
        # Each slice of such an operand, say one padded channel, is used up while it is still in the cache.
        sliced, depth = list(private), batch.index(leading[-1]) + 1
        rest = [*outer[depth:], *inner]
        block = share(host, outer[:depth], product(loop.extent for loop in rest) * cycles)
        innermost = rest[-1].axis if rest else block
        for operand in sliced:
            operand.compute_at(host, block)
            schedule_elementwise(context, operand, min(private.values()), is_root=False)
    elif plan.packs and (iterations(outer) >= ENOUGH_TASKS or iterations(inner) < ENOUGH_TASKS):
        block = share(host, outer, product(loop.extent for loop in inner) * cycles)
        innermost = inner[-1].axis if inner else block
    else:
        innermost = share(host, [*outer, *inner], cycles)
    tile = panels[0] if panels else innermost
    for pack in plan.packs:
        _pack(context, reduction, pack, plan, host, block)
    reduction.compute_at(host, tile)
    if plan.along:
        _dot_tile(context, reduction, plan, host, tile)
    else:
        _outer_tile(context, reduction, plan)
        _stream_panels(context, reduction, plan, per_block)
    return sliced


def _block_cycles(stage: Stage, plan: Plan, per_block: int) -> PrimExpr:
    """Return about how long one band of rows takes over one block, in terms of the reduction's real length."""
    steps = extent_of(stage.op.reduce_axis)
    each_step = plan.cycles / max(count_of(stage.op.root_axes()), 1) * plan.rows * plan.width * per_block
    return steps * round(each_step) + 1 if each_step >= 1 else steps // round(1 / max(each_step, 1e-3)) + 1


def _panels_per_block(context: Context, reduction: Stage, plan: Plan) -> int:
    """Return how many panels each band of rows meets in turn, so that the other operand is read fewer times."""
    if plan.column_axis is None:
        return 1
    machine, panels = context.machine, -(-count_of([plan.column_axis]) // plan.width)
    reads = context.summary(reduction).reads
    streamed = sum(bytes_of(read.tensor) for read in reads if not read.uses(plan.column_axis))
    if not streamed and not plan.packs and count_of(reduction.op.axis) > count_of([plan.column_axis]):
        # Nothing is reused between panels, so go along the rows as they lie in memory.
        return max(panels, 1) if isinstance(plan.column_axis.dom.extent, IntImm) else 16
    if streamed <= machine.l2_bytes // 2:
        return 1
    panel_bytes = count_of(reduction.op.reduce_axis) * plan.width * get_dtype(reads[0].tensor.dtype).itemsize
    most = max(1, min(machine.l2_bytes // 2 // max(panel_bytes, 1), panels))
    if plan.packs and most < panels:
        most = min(most, max(1, panels // ENOUGH_TASKS))
    return next(count for count in range(most, 0, -1) if panels % count == 0 or panels >= 4 * ENOUGH_TASKS * count)


def _pack(context: Context, reduction: Stage, pack: Pack, plan: Plan, host: Stage, loop: IterVar | None) -> None:
    """Copy an operand into panels that the tile reads from start to end: inside `loop`, or else once for all."""
    schedule, op = context.schedule, reduction.op
    load = next(
        load for load in collect(terms_of(op), ProducerLoad)
        if load.producer is pack.tensor and load.indices[pack.dimension] is plan.column_axis.var
    )  # fmt: skip
    inside = {axis.var for axis in (*op.reduce_axis, plan.row_axis) if axis is not None}
    others = [dimension for dimension in range(pack.tensor.ndim) if dimension != pack.dimension]
    before = [dimension for dimension in others if not uses(load.indices[dimension], inside)]
    after = [dimension for dimension in others if dimension not in before]

    def in_panels(*index: Any) -> list[Any]:
        column = index[pack.dimension]
        return [*(index[d] for d in before), column // plan.width, *(index[d] for d in after), column % plan.width]

    copy = schedule[schedule.cache_load(reduction, load, "packed")]
    copy.transform_layout(in_panels)
    if loop is not None:
        copy.compute_at(host, loop)
    schedule_elementwise(context, copy, 0 if loop is None else len(before) + 1, is_root=loop is None)


def _outer_tile(context: Context, stage: Stage, plan: Plan) -> None:
    op = stage.op
    tile = [] if plan.row_axis is None else [plan.row_axis]
    vector, lane = stage.split(plan.column_axis, plan.lanes)
    stage.reorder(
        *(axis for axis in op.axis if axis not in (*tile, plan.column_axis)), *op.reduce_axis, *tile, vector, lane
    )
    for loop in (*tile, vector):
        stage.unroll(loop)
    stage.vectorize(lane)
    _unroll_short_loops(context, stage, plan)


def _stream_panels(context: Context, stage: Stage, plan: Plan, per_block: int) -> None:
    """Fetch the next block of an input that is stored in panels, which the tiles read in order, during this one."""
    rolled = [axis for axis in varying(stage.op.reduce_axis) if axis not in stage.iter_var_attrs]
    for read in context.summary(stage).reads if rolled and not plan.packs else ():
        is_large = bytes_of(read.tensor) > context.machine.l2_bytes // 4
        if is_large and isinstance(read.tensor.op, PlaceholderOp) and period_of(read, plan.column_axis)[1]:
            stage.stream(read.tensor, rolled[-1], count_of(stage.op.reduce_axis) * plan.width * per_block)


def _unroll_short_loops(context: Context, stage: Stage, plan: Plan) -> None:
    indices = [index for read in context.summary(stage).reads for index in read.indices]
    updates = plan.rows * plan.vectors
    is_crowded = 2 * updates > context.machine.vector_registers
    # With unknown sizes, each copy has addresses and masks of its own, and takes LLVM much longer.
    is_static = all(isinstance(axis.dom.extent, IntImm) for axis in stage.op.axis[1:])
    most = _MOST_UPDATES if is_static else updates * 3 if updates < 8 else 0
    for axis in reversed(stage.op.reduce_axis):
        updates *= count_of([axis])
        # The steps of a window that slides along the rows share loads, which would wait in registers between them.
        slides = plan.row_axis is not None and any(uses(i, axis.var) and uses(i, plan.row_axis.var) for i in indices)
        if count_of([axis]) > _SHORT_LOOP or updates > most or (slides and is_crowded):
            break
        stage.unroll(axis)


def _dot_tile(context: Context, stage: Stage, plan: Plan, host: Stage, loop: IterVar) -> None:
    # A tile of one result has only its own vectors to hide the latency of its additions.
    spread = 4 // min(plan.rows * plan.vectors, 4) if count_of(plan.along) >= 16 * plan.lanes else 1
    tile = [position for position, axis in enumerate(stage.op.axis) if axis in (plan.row_axis, plan.column_axis)]
    partial = across_lanes(context, stage, plan.along, plan.lanes * spread)
    for member in stage, partial:
        for position in tile:
            member.unroll(member.op.axis[position])
    partial.compute_at(host, loop)


def across_lanes(context: Context, stage: Stage, along: Sequence[IterVar], lanes: int) -> Stage:
    """Accumulate the reduction axes `along` in the lanes of a vector. Return the stage of those partial results."""
    stage.reorder(*(axis for axis in stage.op.reduce_axis if axis not in along), *along)
    _, lane = stage.split(stage.fuse(*along), lanes)
    partial = context.schedule[as_list(context.schedule.rfactor(stage.op.output(0), lane, -1))[0]]
    partial.reorder(*partial.op.reduce_axis, *partial.op.axis)
    partial.vectorize(partial.op.axis[-1])
    stage.vectorize_reduction(stage.op.reduce_axis[0])
    return partial


def schedule_in_place(context: Context, stage: Stage, fixed: int = 0) -> None:
    """Vectorize the last data axis of a reduction, and keep its order. This suits any reduction."""
    op = stage.op
    axes = varying(op.axis[fixed:])
    if axes and not any(uses(axis.dom, axes[-1].var) for axis in op.reduce_axis):
        _, lane = stage.split(axes[-1], fitted(2 * context.lanes(*op.dtypes), count_of(axes[-1:])))
        # A range may depend on an axis of length 1 too.
        stage.reorder(*op.axis[op.axis.index(axes[-1]) + 1 :], *op.reduce_axis, lane)
        stage.vectorize(lane)
