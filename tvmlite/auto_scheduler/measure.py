"""How trials are built and timed."""

from tvmlite._tuning.auto_scheduler.options import LocalBuilder, LocalRPCMeasureContext, LocalRunner
from tvmlite._tuning.auto_scheduler.records import MeasureInput, MeasureResult, PythonBasedMeasureCallback
from tvmlite._tuning.common.measuring import MeasureErrorNo, RPCRunner

__all__ = [
    "LocalBuilder", "LocalRPCMeasureContext", "LocalRunner", "MeasureErrorNo", "MeasureInput", "MeasureResult",
    "PythonBasedMeasureCallback", "RPCRunner",
]  # fmt: skip
