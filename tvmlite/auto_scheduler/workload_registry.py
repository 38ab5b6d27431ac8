"""The functions that define workloads, and their keys."""

from tvmlite._tuning.auto_scheduler.workloads import make_workload_key, register_workload, workload_key_to_tensors

__all__ = ["make_workload_key", "register_workload", "workload_key_to_tensors"]
