"""Schedules, their stages, and the relations between a stage's axes."""

from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.iteration import IterVar
from tvmlite._te.relations import Fuse, Singleton, Split
from tvmlite._te.schedule import AutoInlineInjective, Schedule, create_schedule
from tvmlite._te.stage import IterVarAttr, Stage

__all__ = [
    "AutoInlineInjective", "Buffer", "Fuse", "IterVar", "IterVarAttr", "Schedule", "Singleton", "Split", "Stage",
    "create_schedule",
]  # fmt: skip
