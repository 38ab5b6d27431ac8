"""TVM's graph tuners, which pick the best record of each kernel."""

from tvmlite._tuning.autotvm.records import GraphTuner as DPTuner
from tvmlite._tuning.autotvm.records import GraphTuner as PBQPTuner

__all__ = ["DPTuner", "PBQPTuner"]
