"""Schedules by the names that TVM has for x86. Every `schedule_*` is `te.auto_schedule`."""

from tvmlite._ops.topi import helpers as _helpers

__all__ = sorted(_helpers.SCHEDULE_NAMES)
__getattr__ = _helpers.schedule_named
