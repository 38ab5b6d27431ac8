"""How trials are built and timed."""

from tvmlite._tuning.autotvm.measuring import create_measure_batch
from tvmlite._tuning.autotvm.options import (
    BuildResult,
    LocalBuilder,
    LocalRunner,
    MeasureInput,
    MeasureResult,
    Runner,
    measure_option,
)
from tvmlite._tuning.common.measuring import MeasureErrorNo, RPCRunner

__all__ = [
    "BuildResult", "LocalBuilder", "LocalRunner", "MeasureErrorNo", "MeasureInput", "MeasureResult", "RPCRunner",
    "Runner", "create_measure_batch", "measure_option",
]  # fmt: skip
