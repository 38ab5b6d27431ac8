"""What a tuner calls after each trial."""

from tvmlite._tuning.autotvm.callbacks import Monitor, log_to_file, progress_bar

__all__ = ["Monitor", "log_to_file", "progress_bar"]
