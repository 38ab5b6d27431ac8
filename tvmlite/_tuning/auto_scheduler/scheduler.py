"""Shares trials among tasks, a round at a time."""

import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack

import numpy

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._runtime.disk import AnyPath
from tvmlite._runtime.measuring.progress import progress
from tvmlite._runtime.measuring.tuning_report import TuningReport
from tvmlite._targets.target import as_target
from tvmlite._tuning.auto_scheduler.options import TuningOptions
from tvmlite._tuning.auto_scheduler.policy import SketchPolicy
from tvmlite._tuning.auto_scheduler.records import RecordToFile, load_records
from tvmlite._tuning.auto_scheduler.workloads import Workload
from tvmlite._tuning.common.logs import NO_COST, Log, append_lines
from tvmlite._tuning.common.measuring import bench_for, patience_of

_STRATEGIES, _POLICIES = ("gradient", "round-robin"), ("default", "sketch.xgb", "sketch.random")
# The gradient is the change in the objective if a task gains this share.
_GAIN = 0.1


def _subject(policy: object) -> object:
    return policy.search_task._identity if isinstance(policy, SketchPolicy) else None


class TaskSchedulerCallback:
    """The base of what a `TaskScheduler` takes as `callbacks`."""

    def pre_tune(self, task_scheduler: "TaskScheduler", task_id: int) -> None:
        """Hear that a task is about to get a round."""

    def post_tune(self, task_scheduler: "TaskScheduler", task_id: int) -> None:
        """Hear that a task has had a round."""


class TaskScheduler:
    """Tunes tasks for the least `objective_func(costs)`, which is by default their sum by `task_weights`.

    Each task gets one round first. Then "round-robin" takes them in turn, and "gradient" the one with the most to gain
    for its rounds so far. With `load_log_file`, the searches go on from that log.
    """

    def __init__(
        self, tasks: Sequence[Workload], task_weights: Sequence[float] | None = None,
        objective_func: Callable[[Sequence[float]], float] | None = None, strategy: str = "gradient",
        load_model_file: AnyPath | None = None, load_log_file: Log | None = None, alpha: float = 0.2, beta: float = 2,
        gamma: float = 0.5, backward_window_size: int = 3, callbacks: Iterable[TaskSchedulerCallback] | None = None,
    ) -> None:  # fmt: skip
        self.tasks = list(tasks)
        self.task_weights = [1.0] * len(self.tasks) if task_weights is None else list(map(float, task_weights))
        if len(self.task_weights) != len(self.tasks):
            raise TVMValueError(f"expected a weight for each of {len(self.tasks)} tasks, got {len(self.task_weights)}")
        if strategy not in _STRATEGIES:
            raise TVMValueError(f'expected the strategy "gradient" or "round-robin", got {strategy!r}')
        self.objective_func = objective_func or self._weighted_sum
        self.strategy, self.callbacks = strategy, list(callbacks or ())
        self._logs = [log for log in (load_model_file, load_log_file) if log is not None]
        self.search_policies: list[SketchPolicy] = []
        # The seconds and the rounds of each task, and the trials of all.
        self.best_costs, self.task_cts, self.ct = numpy.full(len(self.tasks), NO_COST), [0] * len(self.tasks), 0
        self.tic = time.time()

    def _weighted_sum(self, costs: Sequence[float]) -> float:
        pairs = zip(self.tasks, self.task_weights, costs)
        return sum(weight * cost for task, weight, cost in pairs if not task._is_standby)

    def _score(self, faster: int | None = None) -> float:
        costs = [cost if cost < NO_COST else 0.0 for cost in map(float, self.best_costs)]
        return self.objective_func([cost * (1 - _GAIN * (number == faster)) for number, cost in enumerate(costs)])

    @property
    def cur_score(self) -> float:
        """The objective, for the tasks that have a cost so far."""
        return self._score()

    def _next_task(self) -> int | None:
        rounds, score = self.task_cts, self._score()
        numbers = [number for number, policy in enumerate(self.search_policies) if not policy._is_done]
        if self.strategy == "round-robin" or not all(rounds[number] for number in numbers):
            return min(numbers, key=rounds.__getitem__, default=None)
        return max(numbers, key=lambda number: (score - self._score(number)) / rounds[number], default=None)

    def _policies(self, given: str | Sequence[SketchPolicy], options: TuningOptions) -> list[SketchPolicy]:
        if given in _POLICIES:
            policies = self.search_policies or list(map(SketchPolicy, self.tasks))
        elif isinstance(given, Sequence) and list(map(_subject, given)) == [task._identity for task in self.tasks]:
            policies = [policy for policy in given if isinstance(policy, SketchPolicy)]
        else:
            raise TVMValueError(f'expected the search policy "default", or a SketchPolicy of each task, got {given!r}')
        earlier = [record for log in self._logs for record in load_records(log)]
        files = [one.filename for one in options.measure_callbacks if isinstance(one, RecordToFile)]
        beside = [record for file in files if os.path.isfile(file) for record in load_records(file)]
        for number, policy in enumerate(policies):
            policy._start(earlier, beside)
            self.best_costs[number] = min(policy.best_cost, NO_COST)
            self.task_cts[number] = self.task_cts[number] or int(policy.best_cost < math.inf)
        return policies

    def tune(
        self, tune_option: TuningOptions, search_policy: str | Sequence[SketchPolicy] = "default",
        search_policy_params: object = None, adaptive_training: bool = False,
        per_task_early_stopping: float | None = None, *, executor: Executor | None = None,
    ) -> None:  # fmt: skip
        """Run the trials of `tune_option`, or as many as the tasks have. An `executor` may share them."""
        if not isinstance(tune_option, TuningOptions):
            raise TVMTypeError(f"expected TuningOptions, got {type(tune_option).__name__}")
        total, patience = tune_option.num_measure_trials, patience_of(per_task_early_stopping)
        if 0 < total < len(self.tasks):
            raise TVMValueError(f"num_measure_trials is too small: {len(self.tasks)} tasks need one each, got {total}")
        self.search_policies = self._policies(search_policy, tune_option)
        self.num_measures_per_round = min(tune_option.num_measures_per_round, total // max(len(self.tasks), 1))
        self.ct, self.tic, last_gain = 0, time.time(), 0
        with ExitStack() as stack:
            targets = [as_target(task.target) for task in self.tasks]
            benches = {target: stack.enter_context(bench_for(target, executor)) for target in set(targets)}
            report = stack.enter_context(progress("tuning")) if tune_option.verbose else None

            def after_trial() -> None:
                nonlocal last_gain
                self.ct += 1
                if policy.best_cost < self.best_costs[number]:
                    self.best_costs[number], last_gain = policy.best_cost, self.ct
                if report:
                    report(self.ct, total, f"{self.ct}/{total} trials, best {self.cur_score * 1e3:.4g} ms")

            while self.ct < total and (number := self._next_task()) is not None:
                if self.task_cts[number] and self.ct - last_gain >= tune_option.early_stopping:
                    break
                for callback in self.callbacks:
                    callback.pre_tune(self, number)
                policy, count = self.search_policies[number], min(self.num_measures_per_round, total - self.ct)
                policy._run(benches[targets[number]], count, patience, tune_option, after_trial)
                self.task_cts[number] += 1
                for callback in self.callbacks:
                    callback.post_tune(self, number)
        if tune_option.verbose and self.ct:
            print(self._report())

    def _report(self) -> TuningReport:
        trios = zip(self.tasks, self.search_policies, self.task_weights)
        gains = [policy._gain(0 if task._is_standby else weight) for task, policy, weight in trios]
        return TuningReport(tuple(gains), time.time() - self.tic, ())


class PrintTableInfo(TaskSchedulerCallback):
    """Prints the gain of each task so far, before each round."""

    def pre_tune(self, task_scheduler: TaskScheduler, task_id: int) -> None:
        print(task_scheduler._report())


class LogEstimatedLatency(TaskSchedulerCallback):
    """Adds a line to a file after each round, with the seconds so far, the objective and the trials."""

    def __init__(self, log_file: AnyPath) -> None:
        self.log_file = log_file

    def post_tune(self, task_scheduler: TaskScheduler, task_id: int) -> None:
        seconds, latency = time.time() - task_scheduler.tic, task_scheduler.cur_score * 1e3
        line = f"ElapsedTime(s)\t{seconds:.0f}\tEstimatedLatency(ms)\t{latency:.3f}\tTrials\t{task_scheduler.ct}"
        append_lines(self.log_file, [line])
