"""The orders in which to try configurations."""

from tvmlite._tuning.autotvm.tuners import GATuner, GridSearchTuner, RandomTuner, Tuner, XGBTuner
from tvmlite.autotvm import callback

__all__ = ["GATuner", "GridSearchTuner", "RandomTuner", "Tuner", "XGBTuner", "callback"]
