"""Loops for the groups that `locality.py` finds."""

import math
from collections.abc import Iterable

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import ceildiv
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index, maximum
from tvmlite._lower.nests.rolling import ROLLING
from tvmlite._schedule.auto.analysis import Context, count_of, extent_of, varying
from tvmlite._schedule.auto.elementwise import lanes_for, pick_lanes, schedule_elementwise, vector_cycles
from tvmlite._schedule.auto.locality import Group
from tvmlite._schedule.auto.reductions import Band, schedule_window
from tvmlite._schedule.auto.threads import ENOUGH_TASKS, SizedLoop, share_among_threads, sized
from tvmlite._te.stage import Stage

# Each strip of a pipeline computes the rows that it shares with the one before again, so it is this many times taller.
_STRIP_PER_OVERLAP, _SHORTEST_STRIP = 12, 32
# The elements of one axis that run together, if there are no rows.
_STRETCH = 2048
# A band has a whole number of every register tile if it can, and about the first of these numbers of rows.
_BANDS, _TALLEST_BAND = (48, 24, 96, 12, 192), 96
_BANDS_IN_A_TASK = 8


def _cycles(context: Context, stages: Iterable[Stage]) -> PrimExpr:
    """Return about how long some stages take in all."""
    total = as_index(0)
    for stage in stages:
        axes = stage.op.root_axes()
        total += extent_of(axes) * vector_cycles(context.summary(stage)) // context.lanes(*stage.op.dtypes)
    return total


def schedule_pipeline(context: Context, host: Stage, group: Group) -> None:
    """Give `host` these loops, with the members computed at the last but one.

    outer axes, strips | the rows of a strip | the rest
    """
    outer, axis, members, overlap = group
    fixed, is_last = host.op.axis.index(axis) + 1, axis is varying(host.op.axis)[-1]
    length = _STRETCH if is_last else max(_SHORTEST_STRIP, _STRIP_PER_OVERLAP * overlap) if overlap else 1
    length = context.pick(host, "strip", (length, 2 * length, 4 * length, length // 2) if length > 1 else (1,))
    strips, row = host.split(axis, length)
    tasks = [*sized(host.op.axis[: fixed - 1]), SizedLoop(strips, ceildiv(axis.dom.extent, length))]
    each = _cycles(context, [host, *members]) * length // extent_of([*outer, axis])
    strip = share_among_threads(context, host, tasks, each)
    if is_last:
        _schedule_row(context, host, [row])
    else:
        _schedule_rows(context, host, fixed)
        host.pragma(row, ROLLING)
    for stage, position in members.items():
        stage.compute_at(host, strip if is_last else row)
        if not is_last:
            # A vector that lies across two cache lines costs twice.
            stage.storage_align(stage.op.axis[position], context.lanes(*stage.op.dtypes), 0)
        _schedule_rows(context, stage, 0 if is_last else position + 1)


def _schedule_rows(context: Context, stage: Stage, fixed: int) -> None:
    if stage.op.is_reduction:
        schedule_window(context, stage, context.columns(stage, stage.op.axis[fixed:]))
    else:
        schedule_elementwise(context, stage, fixed)


def _schedule_row(context: Context, stage: Stage, columns: list[IterVar]) -> None:
    if stage.op.is_reduction:
        schedule_window(context, stage, columns)
    else:
        stage.vectorize(stage.split(columns[0], pick_lanes(context, stage, context.lanes_of(stage), columns))[1])


def schedule_bands(context: Context, host: Stage, group: Group, tiles: Iterable[int]) -> dict[Stage, Band]:
    """Let `host` copy a band at a time, and compute the members there. `tiles` has the heights of theirs."""
    outer, axis, members, _ = group
    unit = math.lcm(*tiles)
    heights = (rows if unit > _TALLEST_BAND else -(-rows // unit) * unit for rows in _BANDS)
    height = context.pick(host, "band", heights)
    bands, row = host.split(axis, height)
    rest = [row if other is axis else other for other in host.op.axis if other not in outer]
    host.reorder(*outer, bands, *rest)
    lanes = lanes_for(context.lanes(*host.op.dtypes), count_of(host.op.axis[-1:]))
    host.vectorize(host.split(rest[-1], lanes)[1])
    each_slice, count = _cycles(context, members) // extent_of(outer), ceildiv(axis.dom.extent, height)
    around = outer[-1] if outer else None
    # Threads that share the bands of one slice also share what is packed for it.
    if count_of(outer) < ENOUGH_TASKS or count_of([axis]) >= 4 * ENOUGH_TASKS * height:
        share_among_threads(context, host, [SizedLoop(bands, count)], each_slice // count)
    elif math.prod(constant(other.dom.extent) or 1 for other in outer) >= ENOUGH_TASKS:
        around = share_among_threads(context, host, sized(outer), each_slice)
    else:
        # The slices may turn out few, so each is cut into tasks that pack for themselves.
        tasks, bands = host.split(bands, _BANDS_IN_A_TASK)
        loops = [*sized(outer), SizedLoop(tasks, ceildiv(count, _BANDS_IN_A_TASK))]
        around = share_among_threads(context, host, loops, each_slice // maximum(loops[-1].extent, 1))
    for stage in members:
        stage.compute_at(host, bands)
    return {stage: Band(position, host, around) for stage, position in members.items()}


def align_rows(context: Context, stage: Stage, band: Band) -> None:
    """Start each long row of a band's member at a whole vector. One that lies across two cache lines costs twice."""
    lanes = context.lanes(*stage.op.dtypes)
    if not stage.layouts and count_of(stage.op.axis[band.rows + 1 :]) > 4 * lanes:
        stage.storage_align(stage.op.axis[band.rows], lanes, 0)
