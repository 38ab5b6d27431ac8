"""TVM's auto_scheduler: search for the schedule of a computation, or of each kernel of a graph."""

from tvmlite._schedule.auto import use_dot_products
from tvmlite._tuning.auto_scheduler.options import LocalBuilder, LocalRPCMeasureContext, LocalRunner, TuningOptions
from tvmlite._tuning.auto_scheduler.policy import PreloadMeasuredStates, RandomModel, SketchPolicy, XGBModel
from tvmlite._tuning.auto_scheduler.records import (
    ApplyHistoryBest,
    MeasureInput,
    MeasureResult,
    RecordReader,
    RecordToFile,
    load_best_record,
    load_records,
    save_records,
)
from tvmlite._tuning.auto_scheduler.scheduler import TaskScheduler
from tvmlite._tuning.auto_scheduler.tasks import SearchTask, extract_tasks
from tvmlite._tuning.auto_scheduler.workloads import (
    ComputeDAG,
    HardwareParams,
    LayoutRewriteOption,
    make_workload_key,
    register_workload,
)
from tvmlite._tuning.common.measuring import RPCRunner
from tvmlite.auto_scheduler import measure, measure_record, task_scheduler, workload_registry

__all__ = [
    "ApplyHistoryBest", "ComputeDAG", "HardwareParams", "LayoutRewriteOption", "LocalBuilder", "LocalRPCMeasureContext",
    "LocalRunner", "MeasureInput", "MeasureResult", "PreloadMeasuredStates", "RPCRunner", "RandomModel", "RecordReader",
    "RecordToFile", "SearchTask", "SketchPolicy", "TaskScheduler", "TuningOptions", "XGBModel", "extract_tasks",
    "load_best_record", "load_records", "make_workload_key", "measure", "measure_record", "register_workload",
    "save_records", "task_scheduler", "use_dot_products", "workload_registry",
]  # fmt: skip
