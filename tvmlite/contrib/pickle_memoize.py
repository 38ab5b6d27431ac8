"""A cache of reference results, for tests."""

from tvmlite._runtime.contrib.memoize import memoize

__all__ = ["memoize"]
