"""Templates and their tasks, and the contexts that configure them."""

from tvmlite._tuning.autotvm.dispatch import ApplyConfig, DispatchContext, FallbackContext, get_config
from tvmlite._tuning.autotvm.graphs import extract_from_multiple_program, extract_from_program
from tvmlite._tuning.autotvm.records import ApplyGraphBest, ApplyHistoryBest
from tvmlite._tuning.autotvm.space import ConfigEntity, ConfigSpace
from tvmlite._tuning.autotvm.task import Task, args_to_workload, create, deserialize_args, serialize_args, template
from tvmlite.autotvm.task import space, task

__all__ = [
    "ApplyConfig", "ApplyGraphBest", "ApplyHistoryBest", "ConfigEntity", "ConfigSpace", "DispatchContext",
    "FallbackContext", "Task", "args_to_workload", "create", "deserialize_args", "extract_from_multiple_program",
    "extract_from_program", "get_config", "serialize_args", "space", "task", "template",
]  # fmt: skip
