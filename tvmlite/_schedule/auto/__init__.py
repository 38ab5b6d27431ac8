"""Fast schedules for a processor with vectors, caches and threads."""

from tvmlite._schedule.auto.scheduler import auto_schedule

__all__ = ["auto_schedule"]
