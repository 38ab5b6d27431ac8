"""The search of one task, and what it is told of earlier trials."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from tvmlite._core.errors import TVMError, TVMTypeError
from tvmlite._runtime.disk import AnyPath, write_atomically
from tvmlite._runtime.measuring.tuning_report import KernelGain
from tvmlite._tuning.auto_scheduler.options import TuningOptions
from tvmlite._tuning.auto_scheduler.records import (
    MeasureInput,
    MeasureResult,
    Record,
    dump_record_to_string,
    load_records,
    records_of,
)
from tvmlite._tuning.auto_scheduler.steps import CHOICES, State
from tvmlite._tuning.auto_scheduler.workloads import Workload, logger
from tvmlite._tuning.bench import Bench
from tvmlite._tuning.common.logs import NO_COST, Log, Notes, comparable, cost_of
from tvmlite._tuning.common.measuring import Duels, Timeouts, refusal
from tvmlite._tuning.kernel_tuner import KernelTuner
from tvmlite._tuning.search import Point
from tvmlite._tuning.trials import Outcome, Trial


class XGBModel:
    """Holds the records from which a policy's guided search starts. It needs no xgboost, whose settings it ignores."""

    def __init__(self, *settings: object, **options: object) -> None:
        self._records: list[Record] = []

    def update(self, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        """Take records."""
        self._records += zip(inputs, results)

    def update_from_file(self, file_name: Log, n_lines: int | None = None) -> None:
        """Take the records of a log, or the first `n_lines` of them."""
        self._records += list(load_records(file_name))[:n_lines]

    def save(self, file_name: AnyPath) -> None:
        """Write the records as a log."""
        write_atomically(file_name, "".join(f"{dump_record_to_string(*one)}\n" for one in self._records).encode())

    def load(self, file_name: AnyPath) -> None:
        """Undo `save`."""
        self._records = list(load_records(file_name))


class RandomModel(XGBModel):
    """The same: the search always learns from its trials."""


class PreloadMeasuredStates:
    """Has a policy go on from the records of a log, and try none of them again."""

    def __init__(self, filename: Log) -> None:
        self.filename = filename


class SketchPolicy:
    """The guided search over the scheduler's choices for `task`. It goes on from one `tune` to the next."""

    def __init__(
        self, task: Workload, program_cost_model: XGBModel | None = None, params: object = None,
        seed: int | None = None, verbose: int = 1, init_search_callbacks: Iterable[PreloadMeasuredStates] | None = None,
    ) -> None:  # fmt: skip
        if not isinstance(task, Workload):
            raise TVMTypeError(f"a policy needs a SearchTask, got {type(task).__name__}")
        self.search_task, self._space = task, task._space()
        self._model = program_cost_model if isinstance(program_cost_model, XGBModel) else XGBModel()
        self._search = KernelTuner(self._space).search
        self._duels: Duels | None = None
        self.best_cost, self._is_done = math.inf, False
        self._trials = self._failed = self._last_gain = 0
        for callback in init_search_callbacks or ():
            if not isinstance(callback, PreloadMeasuredStates):
                raise TVMTypeError(f"expected PreloadMeasuredStates, got {type(callback).__name__}")
            self._resume(load_records(callback.filename))

    def _adopt_default_cost(self, records: Iterable[Record]) -> list[Record]:
        """Keep the costs of new trials on the scale of earlier ones. Return those that are this task's."""
        own = comparable(records_of(self.search_task, records), self._space.target)
        for _, result in own:
            if result.notes.default_cost:
                self.search_task._default_costs.setdefault(*result.notes)
        return own

    def _start(self, earlier: Iterable[Record], beside: Iterable[Record]) -> None:
        """Begin a `tune` that goes on from `earlier` records, and whose own will lie `beside` others in a log."""
        self._resume([*self._model._records, *earlier])
        self._adopt_default_cost(beside)
        self._duels, self._is_done, self._last_gain = None, False, self._trials

    def _resume(self, records: Iterable[Record]) -> None:
        for inp, result in self._adopt_default_cost(records):
            choices = inp.state.choices
            if choices is not None and (point := self._search.add(choices)):
                self._learn(point, result)

    def _learn(self, point: Point, result: MeasureResult) -> None:
        self._search.learn(point, cost_of(result))
        if cost_of(result) < self.best_cost:
            self.best_cost, self._last_gain = cost_of(result), self._trials

    def _run(
        self, bench: Bench, count: int, patience: float, options: TuningOptions, after_each: Callable[[], object]
    ) -> None:
        """Run up to `count` trials."""
        timeouts = Timeouts(options.builder.timeout, options.runner.timeout)
        duels = self._duels = self._duels or Duels(self._space, self.search_task._default_costs, timeouts)

        def finish(point: Point, outcome: Outcome) -> None:
            self._record(point, outcome, options)
            after_each()

        def trials() -> Iterator[tuple[tuple[Point, Trial], Trial]]:
            for _ in range(count):
                if self._is_done or self._trials - self._last_gain >= patience or not (point := self._search.propose()):
                    self._is_done = True
                    return
                try:
                    trial = duels.trial(point.choices)
                except TVMError as error:
                    finish(point, refusal(error))
                else:
                    yield (point, trial), trial

        for (point, trial), outcome in bench.run(trials()):
            finish(point, duels.settle(bench, trial, outcome))
            time.sleep(options.runner.cooldown_interval)

    def _record(self, point: Point, outcome: Outcome, options: TuningOptions) -> None:
        inp = MeasureInput(self.search_task, State([[CHOICES, dict(point.choices)]], self._space.target))
        costs, error_no = outcome.costs or [NO_COST], int(outcome.fault)
        result = MeasureResult(costs, error_no, outcome.message, outcome.seconds, time.time(), Notes.of(outcome))
        for callback in options.measure_callbacks:
            callback.callback(self, [inp], [result])
        self._trials, self._failed = self._trials + 1, self._failed + bool(error_no)
        self._learn(point, result)
        self._model.update([inp], [result])
        if outcome.is_reference:
            self._is_done = True
            logger.warning("Cannot tune %s, whose default schedule fails: %s", self._space.name, outcome.message)

    def _gain(self, weight: float) -> KernelGain:
        after = self.best_cost if self.best_cost < math.inf else 0.0
        before = next(iter(self.search_task._default_costs.values()), after)
        return KernelGain(self._space.name, self._trials, self._failed, weight * before, weight * after)
