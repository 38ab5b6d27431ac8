"""The base of every error that tvmlite raises."""

from tvmlite._core.errors import TVMError

__all__ = ["TVMError"]
