"""How a trial is built and timed, and what it gives."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypedDict

from tvmlite._core.errors import TVMTypeError
from tvmlite._targets.target import Target
from tvmlite._tuning.autotvm.space import ConfigEntity
from tvmlite._tuning.autotvm.task import Task
from tvmlite._tuning.common.logs import Notes
from tvmlite._tuning.common.measuring import check_build_func, check_timing, checked_timeout, local_or


class MeasureInput(NamedTuple):
    """What a trial tried. In a record, a `target` that tvmlite lacks is text."""

    target: Target | str
    task: Task
    config: ConfigEntity


class _Result(NamedTuple):
    costs: Sequence[Any]
    error_no: int
    all_cost: float
    timestamp: float


class MeasureResult(_Result):
    """The seconds of a call in each repeat, or else an `error_no` and its message; and the seconds of the trial."""

    notes = Notes()


Record = tuple[MeasureInput, MeasureResult]


class BuildResult(NamedTuple):
    """For a `Runner` of one's own: the library of a kernel, and the shape and the dtype of each argument."""

    filename: str
    arg_info: tuple[tuple[tuple[int, ...], str], ...]
    error: None
    time_cost: float


class LocalBuilder:
    """Gives a build `timeout` seconds. Each is made by the process that then times it, so the rest changes nothing."""

    def __init__(
        self, timeout: float = 10, n_parallel: int | None = None, build_kwargs: object = None,
        build_func: str | Callable[..., object] = "default", do_fork: bool = False, runtime: object = None,
    ) -> None:  # fmt: skip
        check_build_func(build_func)
        self.timeout, self.n_parallel = checked_timeout(timeout), n_parallel


class Runner:
    """The base of a way of one's own to time kernels. Their results are then not checked."""

    def __init__(self, timeout: float = 5, n_parallel: int | None = None) -> None:
        self.timeout, self.n_parallel = checked_timeout(timeout), n_parallel

    def set_task(self, task: Task) -> None:
        """Hear of the task that is about to be tuned."""
        self.task = task

    def run(self, measure_inputs: list[MeasureInput], build_results: list[BuildResult]) -> list[MeasureResult]:
        """Return a result for each input."""
        raise TVMTypeError(f"{type(self).__name__} must define run(measure_inputs, build_results)")


class LocalRunner(Runner):
    """Times `repeat` rounds of `number` calls, or of as many as fill `min_repeat_ms`, within `timeout` seconds.

    It rests for `cooldown_interval` seconds after each trial. `ref_input` may be set to an array for each argument.
    """

    def __init__(
        self, timeout: float = 10, number: int = 4, repeat: int = 3, min_repeat_ms: float = 0,
        cooldown_interval: float = 0.1, enable_cpu_cache_flush: bool = False, module_loader: object = None,
        check_correctness: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(timeout)
        check_timing(number, repeat, min_repeat_ms, cooldown_interval)
        self.number, self.repeat, self.min_repeat_ms = number, repeat, min_repeat_ms
        self.cooldown_interval, self.enable_cpu_cache_flush = cooldown_interval, enable_cpu_cache_flush
        self.ref_input: Sequence[object] | None = None


class MeasureOption(TypedDict):
    builder: LocalBuilder
    runner: Runner


def measure_option(builder: LocalBuilder | str = "local", runner: Runner | str = "local") -> MeasureOption:
    """Return the option that a tuner's `tune` takes."""
    return {
        "builder": local_or(builder, "builder", LocalBuilder, LocalBuilder),
        "runner": local_or(runner, "runner", LocalRunner, Runner),
    }
