"""How many trials a search gets, and how long each may take."""

from collections.abc import Callable, Iterable

from tvmlite._core.errors import TVMTypeError
from tvmlite._tuning.auto_scheduler.records import PythonBasedMeasureCallback
from tvmlite._tuning.common.measuring import (
    check_build_func,
    check_timing,
    checked_count,
    checked_timeout,
    local_or,
    patience_of,
)


class LocalBuilder:
    """Gives a build `timeout` seconds. Each is made by the process that then times it, so the rest changes nothing."""

    def __init__(
        self, timeout: float = 15, n_parallel: int | None = None, build_func: str | Callable[..., object] = "default"
    ) -> None:
        check_build_func(build_func)
        self.timeout, self.n_parallel = checked_timeout(timeout), n_parallel


class LocalRunner:
    """Gives a run `timeout` seconds, and rests for `cooldown_interval` after it.

    A candidate is timed in turns with the default schedule, for as long as that needs, so the rest changes nothing.
    """

    def __init__(
        self, timeout: float = 10, number: int = 3, repeat: int = 1, min_repeat_ms: float = 100,
        cooldown_interval: float = 0.0, enable_cpu_cache_flush: bool = False, device: int = 0,
    ) -> None:  # fmt: skip
        check_timing(number, repeat, min_repeat_ms, cooldown_interval)
        self.timeout, self.cooldown_interval = checked_timeout(timeout), cooldown_interval
        self.number, self.repeat, self.min_repeat_ms = number, repeat, min_repeat_ms
        self.enable_cpu_cache_flush = enable_cpu_cache_flush


class LocalRPCMeasureContext:
    """Has a `runner` with these settings. Trials run in a process apart anyway, so no server is started."""

    def __init__(
        self, priority: int = 1, n_parallel: int = 1, timeout: float = 10, number: int = 3, repeat: int = 1,
        min_repeat_ms: float = 0, cooldown_interval: float = 0.0, enable_cpu_cache_flush: bool = False, device: int = 0,
    ) -> None:  # fmt: skip
        self.runner = LocalRunner(timeout, number, repeat, min_repeat_ms, cooldown_interval, enable_cpu_cache_flush)


class TuningOptions:
    """Run `num_measure_trials` in all, or until `early_stopping` in a row gain nothing.

    Tasks take turns in rounds of `num_measures_per_round`. With `verbose`, a table shows the gains at the end.
    """

    def __init__(
        self, num_measure_trials: int = 0, early_stopping: int | None = None, num_measures_per_round: int = 64,
        verbose: int = 1, builder: LocalBuilder | str = "local", runner: LocalRunner | str = "local",
        measure_callbacks: Iterable[PythonBasedMeasureCallback] | None = None,
    ) -> None:  # fmt: skip
        self.num_measure_trials = checked_count("num_measure_trials", num_measure_trials)
        self.num_measures_per_round = checked_count("num_measures_per_round", num_measures_per_round, 1)
        self.early_stopping, self.verbose = patience_of(early_stopping), verbose
        self.builder = local_or(builder, "builder", LocalBuilder, LocalBuilder)
        self.runner = local_or(runner, "runner", LocalRunner, LocalRunner)
        self.measure_callbacks = list(measure_callbacks or ())
        for callback in self.measure_callbacks:
            if not callable(getattr(callback, "callback", None)):
                raise TVMTypeError(f"expected a measure callback such as RecordToFile(path), got {callback!r}")
