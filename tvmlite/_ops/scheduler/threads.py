"""Sharing loops among threads, where the work pays for it."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.expr import IntImm
from tvmlite._core.iteration import IterVar
from tvmlite._core.operators import as_index, maximum
from tvmlite._te.stage import Stage

# A task shorter than this many cycles costs more to hand to another core, with its data, than it saves.
GRAIN = 12_000


def share(stage: Stage, loops: Sequence[IterVar], count: Any, cycles: Any) -> IterVar:
    """Run the outermost `loops` on threads: `count` iterations in all, each of about `cycles`. Either may be symbolic.

    Return the loop that is now the innermost of them.
    """
    each, total = as_index(cycles), as_index(count) * cycles
    if isinstance(total, IntImm) and (total.value < 2 * GRAIN or as_index(count) == 1):
        return loops[-1]
    fused = stage.fuse(*loops)
    if isinstance(total, IntImm) or (isinstance(each, IntImm) and each.value >= GRAIN):
        stage.parallel(fused)
        return fused
    # Small sizes then make one task, which the caller runs itself.
    tasks, inner = stage.split(fused, maximum(GRAIN // maximum(each, 1), 1))
    stage.parallel(tasks)
    return inner
