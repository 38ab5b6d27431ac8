"""Names that TVM has for x86. Every `schedule_*` is `te.auto_schedule`."""

from tvmlite._ops.topi import helpers as _helpers
from tvmlite._ops.topi.convolutions import conv2d_nchw as conv2d_nchw

__all__ = sorted(["conv2d_nchw", *_helpers.SCHEDULE_NAMES])
__getattr__ = _helpers.schedule_named
