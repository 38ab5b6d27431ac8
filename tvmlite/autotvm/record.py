"""Logs of trials, in TVM's format."""

from tvmlite._tuning.autotvm.options import MeasureInput, MeasureResult
from tvmlite._tuning.autotvm.records import ApplyHistoryBest, decode, encode, load_from_file, measure_str_key, pick_best

__all__ = [
    "ApplyHistoryBest", "MeasureInput", "MeasureResult", "decode", "encode", "load_from_file", "measure_str_key",
    "pick_best",
]  # fmt: skip
