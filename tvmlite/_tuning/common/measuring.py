"""The options and the error numbers of both tuners, and costs in seconds from duels with the default schedule."""

import math
import statistics
from concurrent.futures import Executor
from functools import cached_property
from numbers import Integral, Real
from typing import NamedTuple, TypeVar

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._runtime.measuring.timing import check_counts
from tvmlite._schedule.auto import Choices
from tvmlite._targets.target import Target
from tvmlite._tuning.bench import Bench
from tvmlite._tuning.budget import FINAL_SECONDS
from tvmlite._tuning.kernel_tuner import DUEL_SECONDS, MARGIN
from tvmlite._tuning.request import tuning_request
from tvmlite._tuning.space import Space
from tvmlite._tuning.trials import Duel, Fault, Outcome, Trial

T = TypeVar("T")

# A candidate that does not beat the default by the margin loses to it, if only just.
_JUST_SLOWER = 1.001
_LONGEST_TIMEOUT = 1e8


class MeasureErrorNo:
    """The values of a result's `error_no`."""

    NO_ERROR = int(Fault.NONE)
    INSTANTIATION_ERROR = int(Fault.SCHEDULE)
    COMPILE_HOST = int(Fault.BUILD)
    COMPILE_DEVICE = 3
    RUNTIME_DEVICE = int(Fault.RUN)
    WRONG_ANSWER = int(Fault.WRONG_ANSWER)
    BUILD_TIMEOUT = int(Fault.BUILD_TIMEOUT)
    RUN_TIMEOUT = int(Fault.RUN_TIMEOUT)
    UNKNOWN_ERROR = int(Fault.OTHER)


class RPCRunner:
    """Refused, since tvmlite has no RPC. Use a `LocalRunner`, and `tune(..., executor=)` for other machines."""

    def __init__(self, *args: object, **options: object) -> None:
        raise TVMError(
            "RPCRunner needs TVM's RPC, which tvmlite lacks. Use LocalRunner, and to time on other machines pass an "
            "Executor of concurrent.futures as tune(..., executor=)"
        )


def checked_timeout(seconds: object) -> float:
    if not isinstance(seconds, Real) or not float(seconds) > 0:
        raise TVMValueError(f"expected timeout to be a number of seconds above 0, got {seconds!r}")
    return min(float(seconds), _LONGEST_TIMEOUT)


def checked_count(name: str, value: object, least: int = 0) -> int:
    if not isinstance(value, Real) or not least <= float(value) < math.inf or float(value) % 1:
        raise TVMValueError(f"expected {name} to be a whole number of {least} or more, got {value!r}")
    return int(value if isinstance(value, Integral) else float(value))


def patience_of(early_stopping: object) -> float:
    """Return the trials without a gain after which a search ends. TVM's scripts spell "never" in several ways."""
    if not isinstance(early_stopping, Real | None):
        raise TVMTypeError(f"early_stopping must be a number of trials or None, got {early_stopping!r}")
    return math.inf if early_stopping is None or early_stopping <= 0 else float(early_stopping)


def check_timing(number: int, repeat: int, min_repeat_ms: float, cooldown_interval: float) -> None:
    check_counts(number, repeat, min_repeat_ms)
    if not isinstance(cooldown_interval, Real) or not 0 <= cooldown_interval < math.inf:
        raise TVMValueError(f"expected cooldown_interval to be a finite number of 0 or more, got {cooldown_interval!r}")


def check_build_func(build_func: object) -> None:
    """A function only packs a kernel for its way to a runner, so it has no use here. A name asks for a compiler."""
    if build_func != "default" and not callable(build_func):
        raise TVMValueError(
            f'expected build_func to be "default", got {build_func!r}. For another CPU, name it in the target and '
            "give tune an executor"
        )


def local_or(given: object, role: str, local: type[T], accepted: type[T]) -> T:
    """Return a builder or a runner. "local" stands for `local()`."""
    if given == "local":
        return local()
    if not isinstance(given, accepted):
        kind = f"{local.__module__.split('.')[2]}.{local.__name__}"
        raise TVMValueError(f'expected the {role} "local" or an {kind}, got {given!r}')
    return given


def bench_for(target: Target, executor: Executor | None) -> Bench:
    request = tuning_request(0, None, executor)
    return Bench(target, request.executor if request else None)


def refusal(error: Exception) -> Outcome:
    """Return the outcome of a trial whose schedule could not be made."""
    return Outcome(fault=Fault.SCHEDULE, message=f"{type(error).__name__}: {error}")


def run_again(bench: Bench, trial: Trial, earlier: Outcome) -> Outcome:
    """Return the outcome of a second attempt, whose seconds cover both."""
    ((_, outcome),) = bench.run(iter([(None, trial)]))
    return outcome._replace(seconds=earlier.seconds + outcome.seconds)


class Timeouts(NamedTuple):
    build: float
    run: float


class Duels:
    """Times choices in turns with a kernel's default schedule. A cost is their ratio, times one steady time of that.

    So costs can be compared though the machine's speed drifts. `default_costs` keeps that time for each kind of CPU.
    """

    def __init__(self, space: Space, default_costs: dict[str, float], timeouts: Timeouts) -> None:
        self._space, self._default_costs, self._timeouts = space, default_costs, timeouts
        self._to_beat = MARGIN

    @cached_property
    def _setting(self) -> bytes:
        return self._space.setting()

    def trial(self, choices: Choices) -> Trial:
        return Trial(self._setting, self._space.program(choices), Duel(DUEL_SECONDS), *self._timeouts)

    def settle(self, bench: Bench, trial: Trial, outcome: Outcome) -> Outcome:
        """Return the outcome to record. A new leader's is that of a longer duel, since its first was likely lucky."""
        if not outcome.fault and (outcome.cpu not in self._default_costs or _ratio(outcome) < self._to_beat):
            outcome = run_again(bench, trial._replace(timing=Duel(FINAL_SECONDS)), outcome)
        if outcome.fault:
            return outcome
        self._to_beat = min(self._to_beat, _ratio(outcome))
        default = self._default_costs.setdefault(outcome.cpu, statistics.median(outcome.reference_costs))
        return outcome._replace(costs=(_ratio(outcome) * default,), reference_costs=(default,))


def _ratio(outcome: Outcome) -> float:
    if not outcome.code:
        return 1.0
    return outcome.ratio if outcome.ratio < MARGIN else max(outcome.ratio, _JUST_SLOWER)
