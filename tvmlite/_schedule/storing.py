"""Which stages a schedule must store, whatever it aims at."""

from tvmlite._core.ir.node import has_effects
from tvmlite._te.operations import ComputeOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage


def may_inline(stage: Stage) -> bool:
    """Return whether the definition of `stage` can be evaluated wherever an element is read."""
    op = stage.op
    return type(op) is ComputeOp and not (stage.is_output or op.is_reduction or any(map(has_effects, op.body)))


def read_whole(schedule: Schedule) -> set[Stage]:
    """Return the stages that are read through a buffer: by a scan, an extern operation or an intrinsic."""
    readers = (stage for stage in schedule.stages if type(stage.op) is not ComputeOp)
    return {producer for reader in readers for producer in schedule.producers(reader)}
