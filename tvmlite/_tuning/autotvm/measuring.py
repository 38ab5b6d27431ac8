"""From configurations to results. A template runs in this process, and its schedule is built and timed in another."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from tvmlite._codegen.build import build
from tvmlite._core.errors import TVMError, TVMTypeError
from tvmlite._core.run.thread_pool import num_threads
from tvmlite._deploy.vm.variants import computation_key
from tvmlite._schedule.auto import auto_schedule
from tvmlite._te.operations import PlaceholderOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.tensor import Tensor
from tvmlite._tuning.autotvm.graphs import GraphTask, choices_in
from tvmlite._tuning.autotvm.knobs import InstantiationError
from tvmlite._tuning.autotvm.options import (
    BuildResult,
    LocalRunner,
    MeasureInput,
    MeasureOption,
    MeasureResult,
    Runner,
    measure_option,
)
from tvmlite._tuning.autotvm.space import ConfigEntity, ConfigSpace, FallbackConfigEntity
from tvmlite._tuning.autotvm.task import Instance, Task
from tvmlite._tuning.bench import Bench
from tvmlite._tuning.common.logs import Notes
from tvmlite._tuning.common.measuring import Duels, Timeouts, bench_for, refusal, run_again
from tvmlite._tuning.common.workloads import Plain, plain, trial_arguments
from tvmlite._tuning.samples import evaluated
from tvmlite._tuning.trials import Fault, Outcome, Repeats, Setting, Trial, program

Report = Callable[[MeasureInput, MeasureResult], object]


def _instantiate(task: Task, config: ConfigSpace) -> Instance:
    schedule, tensors = task.instantiate(config)
    if not config.valid():
        raise InstantiationError("; ".join(config.errors))
    if not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise TVMTypeError(f"the arguments of a kernel to tune must all be tensors, got {tensors}")
    return schedule, tensors


class _Attempt(NamedTuple):
    """A trial, and the function that turns its outcome into the one to record."""

    trial: Trial
    settle: Callable[[Outcome], Outcome]


_Attempts = Callable[[ConfigEntity], _Attempt]


class _TemplateAttempts:
    """A template's candidates are compared with the automatic schedule of what its fallback computes.

    One with other arguments, or whose oracle fails, is compared with that of its own tensors; and last with itself.
    """

    def __init__(self, task: Task, runner: LocalRunner, timeouts: Timeouts, bench: Bench) -> None:
        self._task, self._runner, self._timeouts, self._bench = task, runner, timeouts, bench
        self._timing = Repeats(runner.number, runner.repeat, runner.min_repeat_ms)
        # The settings of automatic schedules, by the key of the computation, and those that have failed.
        self._settings: dict[str, bytes] = {}
        self._failed: set[bytes] = set()

    @cached_property
    def _oracles(self) -> dict[Plain, bytes]:
        """The settings, by the shapes and the dtypes of their arguments."""
        with suppress(Exception):
            _, tensors = _instantiate(self._task, FallbackConfigEntity())
            return {plain(tensors): self._automatic(tensors)}
        return {}

    def _setting(self, schedule: Schedule, tensors: Sequence[Tensor]) -> bytes:
        stages = {stage.origin_op: stage for stage in schedule.stages if stage.layouts}
        stored = [stages[one.op].op.output(one.value_index) if one.op in stages else one for one in tensors]
        given = self._runner.ref_input
        arguments = trial_arguments(stored, {} if given is None else dict(zip(stored, given)))
        target = str(self._task.target)
        return Setting(program(schedule, tensors), target, num_threads(), arguments, is_by_hand=True).packed()

    def _automatic(self, tensors: Sequence[Tensor]) -> bytes:
        key = computation_key(tensors)
        if key not in self._settings:
            outputs = [tensor for tensor in tensors if not isinstance(tensor.op, PlaceholderOp)]
            self._settings[key] = self._setting(auto_schedule(outputs, self._task.target), tensors)
        return self._settings[key]

    def _settings_for(self, schedule: Schedule, tensors: Sequence[Tensor]) -> Iterator[bytes]:
        laid_out = {stage.origin_op for stage in schedule.stages if stage.layouts}
        if not any(tensor.op in laid_out for tensor in tensors):
            oracle = self._oracles.get(signature := plain(tensors))
            if oracle is not None and oracle not in self._failed:
                yield oracle
            with suppress(TVMError):
                own = self._oracles[signature] = self._automatic(tensors)
                yield own
        yield self._setting(schedule, tensors)

    def __call__(self, config: ConfigEntity) -> _Attempt:
        schedule, tensors = _instantiate(self._task, config)
        settings = (setting for setting in self._settings_for(schedule, tensors) if setting not in self._failed)
        first = Trial(next(settings), program(schedule, tensors), self._timing, *self._timeouts)

        def settle(outcome: Outcome) -> Outcome:
            trial = first
            while outcome.is_reference:
                self._failed.add(trial.setting)
                is_own = trial.setting is self._settings.get(computation_key(tensors))
                # What hangs under one schedule would hang under the next.
                if (is_own and outcome.fault == Fault.RUN_TIMEOUT) or (setting := next(settings, None)) is None:
                    break
                trial = trial._replace(setting=setting)
                outcome = run_again(self._bench, trial, outcome)
            time.sleep(self._runner.cooldown_interval)
            return outcome

        return _Attempt(first, settle)


def _graph_attempts(task: GraphTask, timeouts: Timeouts, bench: Bench) -> _Attempts:
    duels = Duels(task.space, task.default_costs, timeouts)

    def attempt(config: ConfigEntity) -> _Attempt:
        trial = duels.trial(choices_in(config))
        return _Attempt(trial, lambda outcome: duels.settle(bench, trial, outcome))

    return attempt


def _result_of(outcome: Outcome) -> MeasureResult:
    costs = (outcome.message,) if outcome.fault else outcome.costs
    result = MeasureResult(costs, int(outcome.fault), outcome.seconds, time.time())
    result.notes = Notes.of(outcome)
    return result


def _by_own_runner(runner: Runner, inp: MeasureInput) -> MeasureResult:
    start = time.perf_counter()
    try:
        schedule, tensors = _instantiate(inp.task, inp.config)
    except Exception as error:
        return _result_of(refusal(error))
    with tempfile.TemporaryDirectory() as folder:
        try:
            build(schedule, tensors, inp.target).export_library(path := os.path.join(folder, "kernel.so"))
        except TVMError as error:
            return _result_of(Outcome(fault=Fault.BUILD, message=str(error)))
        arguments = tuple((evaluated(tensor.shape, {}) or (), tensor.dtype) for tensor in tensors)
        return runner.run([inp], [BuildResult(path, arguments, None, time.perf_counter() - start)])[0]


def measure(
    task: Task, option: MeasureOption, configs: Iterable[ConfigEntity], report: Report, executor: Executor | None
) -> None:
    """Report one result for each of `configs`, as soon as it is known. The next is asked for only when it can start."""
    if not isinstance(option, dict) or option.keys() != {"builder", "runner"}:
        raise TVMTypeError(f"expected what autotvm.measure_option returns, got {option!r}")
    option = measure_option(**option)
    runner, inputs = option["runner"], (MeasureInput(task.target, task, config) for config in configs)
    runner.set_task(task)
    if not isinstance(runner, LocalRunner):
        for inp in inputs:
            report(inp, _by_own_runner(runner, inp))
        return

    def trials(attempts: _Attempts) -> Iterator[tuple[tuple[MeasureInput, _Attempt], Trial]]:
        for inp in inputs:
            try:
                attempt = attempts(inp.config)
            except Exception as error:
                report(inp, _result_of(refusal(error)))
            else:
                yield (inp, attempt), attempt.trial

    timeouts = Timeouts(option["builder"].timeout, runner.timeout)
    with bench_for(task.target, executor) as bench:
        if isinstance(task, GraphTask):
            attempts = _graph_attempts(task, timeouts, bench)
        else:
            attempts = _TemplateAttempts(task, runner, timeouts, bench)
        for (inp, attempt), outcome in bench.run(trials(attempts)):
            report(inp, _result_of(attempt.settle(outcome)))


def create_measure_batch(task: Task, option: MeasureOption) -> Callable[[Sequence[MeasureInput]], list[MeasureResult]]:
    """Return a function that gives the result of each of some inputs, for a search of one's own."""

    def measure_batch(inputs: Sequence[MeasureInput]) -> list[MeasureResult]:
        results: list[MeasureResult] = []
        measure(task, option, [inp.config for inp in inputs], lambda _, result: results.append(result), None)
        return results

    return measure_batch
