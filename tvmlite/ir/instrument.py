"""Watching passes, as the `instruments` of a `PassContext`."""

from tvmlite._core.transform.instruments import PassTimingInstrument
from tvmlite._core.transform.passes import pass_instrument

__all__ = ["PassTimingInstrument", "pass_instrument"]
