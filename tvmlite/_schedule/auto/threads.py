"""Sharing loops among threads, where the work pays for it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import const, is_const
from tvmlite._lower.passes.small_parallel import PARALLEL_IF
from tvmlite._schedule.auto.analysis import Context, size_of
from tvmlite._te.stage import Stage

# Less work than this many cycles costs more to hand to another core, with its data, than it saves.
GRAIN = 12_000
# With this many tasks or more, a few threads stay evenly loaded.
ENOUGH_TASKS = 8
# The estimate of the work may be off by this factor.
_DOUBT = 16
# The topics that matter only with several threads have this word.
THREADS = "threads"


class SizedLoop(NamedTuple):
    """A loop and its number of iterations."""

    axis: IterVar
    extent: PrimExpr


def sized(axes: Sequence[IterVar]) -> list[SizedLoop]:
    return [SizedLoop(axis, axis.dom.extent) for axis in axes]


def iterations(loops: Sequence[SizedLoop]) -> int:
    """Return the iterations of nested loops, with a guess at each unknown size."""
    return math.prod(size_of(loop.extent) for loop in loops)


def share_among_threads(context: Context, stage: Stage, loops: Sequence[SizedLoop], cycles: PrimExpr | int) -> IterVar:
    """Run the outermost `loops` on threads, given the `cycles` of each innermost iteration, which may be symbolic.

    Return the loop that is now the innermost of them. A stage inside another's loops is left to that one's threads.
    """
    if stage.attach_stage is not None:
        return loops[-1].axis
    depth = _depth_to_fuse(loops)
    if all(is_const(loop.extent, 1) for loop in loops[:depth]):
        return loops[-1].axis
    work = product(loop.extent for loop in loops) * cycles
    is_worth_it = work >= 2 * GRAIN
    if isinstance(work, IntImm) and 2 * GRAIN // _DOUBT < work.value < 2 * GRAIN * _DOUBT:
        is_worth_it = const(context.pick(stage, THREADS, (work.value >= 2 * GRAIN, work.value < 2 * GRAIN)))
    if is_const(is_worth_it, 0):
        return loops[-1].axis
    fewer = [count for count in range(depth - 1, 0, -1) if iterations(loops[:count]) >= ENOUGH_TASKS]
    depth = context.pick(stage, f"loops on {THREADS}", (depth, *fewer[:2]))
    shared = stage.fuse(*(loop.axis for loop in loops[:depth]))
    stage.parallel(shared)
    if not is_const(is_worth_it, 1):
        stage.pragma(shared, PARALLEL_IF, is_worth_it)
    return shared if depth == len(loops) else loops[-1].axis


def _depth_to_fuse(loops: Sequence[SizedLoop]) -> int:
    """Each unknown size in a fused loop puts a division into every index and hides its range, so take few."""
    unknown, sure = 0, 1
    for depth, loop in enumerate(loops):
        if not isinstance(loop.extent, IntImm):
            unknown += 1
            if unknown > (2 if sure < ENOUGH_TASKS else 1):
                return depth
        sure *= constant(loop.extent) or 1
    return len(loops)
