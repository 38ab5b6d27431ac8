"""`autotvm` and `auto_scheduler`."""

from tvmlite._compat.names.sources import Source, parts_of

ALIASES = {
    **dict.fromkeys(("tvm.autotvm.util", "tvm.autotvm.utils", "tvm.auto_scheduler.utils"), "tvm.topi.utils"),
    **parts_of("tvm.autotvm", "env"),
    **parts_of("tvm.autotvm.measure", "measure measure_methods"),
    **parts_of("tvm.autotvm.task", "dispatcher relay_integration"),
    **parts_of("tvm.autotvm.tuner", "tuner ga_tuner index_based_tuner xgboost_tuner"),
    **parts_of("tvm.auto_scheduler", "compute_dag cost_model dispatcher relay_integration search_policy search_task"),
    **parts_of("tvm.auto_scheduler", "xgb_model"),
}

ADDITIONS: dict[str, list[Source]] = {"tvm.testing.autotvm": ["tvmlite._compat.autotvm_testing"]}
