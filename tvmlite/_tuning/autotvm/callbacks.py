"""What a tuner calls after each trial."""

import time
import weakref
from collections.abc import Sequence

import numpy

from tvmlite._tuning.autotvm.options import MeasureInput, MeasureResult
from tvmlite._tuning.autotvm.records import encode
from tvmlite._tuning.autotvm.tuners import Callback, Tuner, flops_of, format_si_prefix
from tvmlite._tuning.common.logs import Log, append_lines


def log_to_file(file_out: Log, protocol: str = "json") -> Callback:
    """Return a callback that adds each record to a log at once. That is a path or an open file."""

    def write(tuner: Tuner, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        append_lines(file_out, [encode(inp, result, protocol) for inp, result in zip(inputs, results)])

    return write


def progress_bar(total: int, prefix: str = "", si_prefix: str = "G") -> Callback:
    """Return a callback that shows the speed of the last trial and of the best, and how many of `total` are done."""
    unit, start, done = format_si_prefix(1, si_prefix), time.perf_counter(), 0

    def show(tuner: Tuner, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        nonlocal done
        done += len(inputs)
        speeds = f"{flops_of(inputs[-1], results[-1]) * unit:7.2f}/{tuner.best_flops * unit:7.2f} {si_prefix}FLOPS"
        seconds = time.perf_counter() - start
        print(f"\r{prefix} Current/Best: {speeds} | Progress: ({done}/{total}) | {seconds:.2f} s", end="", flush=True)
        if done >= total:
            end_line()

    # A tuner may stop short of the total.
    end_line = weakref.finalize(show, print, " Done.")
    return show


class Monitor:
    """A callback that keeps the speed of each trial, in operations a second, and when it ended."""

    def __init__(self) -> None:
        self.reset()

    def __call__(self, tuner: Tuner, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        self.scores += map(flops_of, inputs, results)
        self.timestamps += [result.timestamp for result in results]

    def reset(self) -> None:
        """Forget the trials so far."""
        self.scores, self.timestamps = list[float](), list[float]()

    def trial_scores(self) -> numpy.ndarray:
        """Return the speeds, with 0 for a failure."""
        return numpy.array(self.scores)

    def trial_timestamps(self) -> numpy.ndarray:
        """Return the times at which the trials ended."""
        return numpy.array(self.timestamps)
