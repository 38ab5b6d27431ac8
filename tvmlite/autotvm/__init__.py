"""TVM's AutoTVM: tune the knobs of a schedule that you wrote, or the layers of a graph."""

from tvmlite._tuning.autotvm.dispatch import GLOBAL_SCOPE, DispatchContext, FallbackContext, get_config
from tvmlite._tuning.autotvm.options import LocalBuilder, LocalRunner, MeasureInput, MeasureResult, measure_option
from tvmlite._tuning.autotvm.records import ApplyGraphBest as apply_graph_best
from tvmlite._tuning.autotvm.records import ApplyHistoryBest as apply_history_best
from tvmlite._tuning.autotvm.space import ConfigEntity, ConfigSpace
from tvmlite._tuning.autotvm.task import create, template
from tvmlite._tuning.common.measuring import MeasureErrorNo, RPCRunner
from tvmlite.autotvm import callback, graph_tuner, measure, record, task, tophub, tuner

__all__ = [
    "ConfigEntity", "ConfigSpace", "DispatchContext", "FallbackContext", "GLOBAL_SCOPE", "LocalBuilder", "LocalRunner",
    "MeasureErrorNo", "MeasureInput", "MeasureResult", "RPCRunner", "apply_graph_best", "apply_history_best",
    "callback", "create", "get_config", "graph_tuner", "measure", "measure_option", "record", "task", "template",
    "tophub", "tuner",
]  # fmt: skip
