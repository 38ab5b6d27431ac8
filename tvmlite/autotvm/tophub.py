"""In TVM, logs to download. The default schedules need none."""

from tvmlite._tuning.autotvm.records import tophub_context as context

__all__ = ["context"]
