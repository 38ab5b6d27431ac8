"""Tasks, and the arithmetic that they do."""

from tvmlite._tuning.autotvm.dispatch import get_config
from tvmlite._tuning.autotvm.task import (
    FlopCalculationError,
    Task,
    args_to_workload,
    compute_flop,
    create,
    deserialize_args,
    serialize_args,
    template,
)

__all__ = [
    "FlopCalculationError", "Task", "args_to_workload", "compute_flop", "create", "deserialize_args", "get_config",
    "serialize_args", "template",
]  # fmt: skip
