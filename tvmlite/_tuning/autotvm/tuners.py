"""The orders in which to try a task's configurations."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._schedule.auto import Choices
from tvmlite._tuning.autotvm.dispatch import GLOBAL_SCOPE, logger
from tvmlite._tuning.autotvm.graphs import GraphTask
from tvmlite._tuning.autotvm.knobs import Entity
from tvmlite._tuning.autotvm.measuring import measure
from tvmlite._tuning.autotvm.options import MeasureInput, MeasureOption, MeasureResult, Record
from tvmlite._tuning.autotvm.space import ConfigEntity, ConfigSpace, shuffled
from tvmlite._tuning.autotvm.task import Task
from tvmlite._tuning.common.logs import comparable, cost_of
from tvmlite._tuning.common.measuring import checked_count, patience_of
from tvmlite._tuning.search import Point, Search
from tvmlite._tuning.trials import Fault

Callback = Callable[["Tuner", list[MeasureInput], list[MeasureResult]], object]

_PREFIXES = "yzafpnum kMGTPEZY"


def format_si_prefix(x: float, si_prefix: str) -> float:
    """Return `x` in the unit of a prefix such as "G"."""
    if len(si_prefix) > 1 or si_prefix not in _PREFIXES:
        raise TVMValueError(f'expected an SI prefix such as "G", got {si_prefix!r}')
    return x / 1000.0 ** (_PREFIXES.index(si_prefix or " ") - _PREFIXES.index(" "))


def flops_of(inp: MeasureInput, result: MeasureResult) -> float:
    """Return the arithmetic of a trial in each second, which is 0 if it failed."""
    return inp.task.flop / max(cost_of(result), 1e-12)


class Tuner:
    """Tries configurations of `task`, and keeps the `best_config`. A subclass defines `has_next` and `next_batch`."""

    def __init__(self, task: Task, **kwargs: object) -> None:
        if not isinstance(task, Task):
            raise TVMTypeError(f"a tuner needs what autotvm.task.create returns, got {type(task).__name__}")
        self.task, self.space, self.param = task, task.config_space, kwargs
        self.reset()

    def reset(self) -> None:
        """Forget the best configuration."""
        self.best_config: ConfigEntity | None = None
        self.best_measure_pair: Record | None = None
        self.best_flops, self.best_iter = 0.0, 0

    def has_next(self) -> bool:
        """Return whether a configuration is left."""
        raise TVMTypeError(f"{type(self).__name__} must define has_next()")

    def next_batch(self, batch_size: int) -> list[ConfigEntity]:
        """Return the next configurations, at most `batch_size`."""
        raise TVMTypeError(f"{type(self).__name__} must define next_batch(batch_size)")

    def update(self, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        """Learn from trials."""

    def load_history(self, data_set: Iterable[Record], min_seed_records: int = 500) -> None:
        """Learn from the records of earlier trials."""

    def tune(
        self, n_trial: int, measure_option: MeasureOption, early_stopping: int | None = None,
        callbacks: Iterable[Callback] = (), si_prefix: str = "G", *, executor: Executor | None = None,
    ) -> None:  # fmt: skip
        """Run `n_trial` trials, or until the space ends, or `early_stopping` in a row gain nothing.

        Each callback gets `(tuner, inputs, results)` after each trial. An `executor` may share them among machines.
        """
        n_trial, patience, callbacks = checked_count("n_trial", n_trial), patience_of(early_stopping), list(callbacks)
        unit, results, last_gain = format_si_prefix(1, si_prefix), list[MeasureResult](), 0

        def configs() -> Iterator[ConfigEntity]:
            for _ in range(n_trial):
                if len(results) - last_gain >= patience or not self.has_next():
                    return
                yield from self.next_batch(1)

        def report(inp: MeasureInput, result: MeasureResult) -> None:
            nonlocal last_gain
            results.append(result)
            done = len(results)
            if cost_of(result) < (cost_of(self.best_measure_pair[1]) if self.best_measure_pair else math.inf):
                self.best_config, self.best_measure_pair = inp.config, (inp, result)
                self.best_flops, self.best_iter, last_gain = flops_of(inp, result), done - 1, done
            speeds = flops_of(inp, result) * unit, self.best_flops * unit
            logger.debug("No: %d\t%sFLOPS: %.2f/%.2f\tresult: %s\t%s", done, si_prefix, *speeds, result, inp.config)
            for callback in callbacks:
                callback(self, [inp], [result])
            self.update([inp], [result])

        was_tuning, GLOBAL_SCOPE.in_tuning = GLOBAL_SCOPE.in_tuning, True
        try:
            measure(self.task, measure_option, configs(), report, executor)
        finally:
            GLOBAL_SCOPE.in_tuning = was_tuning
        if wrong := sum(result.error_no == Fault.WRONG_ANSWER for result in results):
            message = "%d of %d configurations of %s compute other results than its first choices do. Check both."
            logger.warning(message, wrong, len(results), self.task)
        if results and self.best_config is None:
            logger.warning("Every trial of %s failed. The first gave %s", self.task, results[0])


class _IndexTuner(Tuner):
    """Takes each valid one of `indices` once."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.visited: list[int] = []
        self._stream, self._ahead = filter(self.space.is_index_valid, self._indices()), list[int]()

    def _indices(self) -> Iterator[int]:
        raise NotImplementedError

    def has_next(self) -> bool:
        if not self._ahead and (index := next(self._stream, None)) is not None:
            self._ahead.append(index)
        return bool(self._ahead)

    def next_batch(self, batch_size: int) -> list[ConfigEntity]:
        batch: list[ConfigEntity] = []
        while len(batch) < batch_size and self.has_next():
            self.visited.append(self._ahead.pop())
            batch.append(self.space.get(self.visited[-1]))
        return batch


class GridSearchTuner(_IndexTuner):
    """Tries the configurations in order. `range_idx` has the first and the last index to try."""

    def __init__(self, task: Task, range_idx: tuple[int, int] | None = None) -> None:
        super().__init__(task)
        count = self.space.range_length
        first, last = (0, count - 1) if range_idx is None else range_idx
        if not 0 <= first <= last or first >= count:
            raise TVMValueError(
                f"expected range_idx to be two indices in order, from 0 to {count - 1}, got {range_idx}"
            )
        self.begin_idx, self.end_idx = first, min(last + 1, count)
        self.range_length = self.end_idx - self.begin_idx

    def _indices(self) -> Iterator[int]:
        yield from range(self.begin_idx, self.end_idx)


class RandomTuner(GridSearchTuner):
    """Tries the configurations at random, and none twice. `range_idx` has the first and the last index to try."""

    def _indices(self) -> Iterator[int]:
        yield from shuffled(self.begin_idx, self.end_idx)


def _words(position: int, entity: Entity) -> str:
    """Return a choice as an answer of the search, which learns from each word: here, from each part of a list."""
    parts = entity.to_json()
    words = [f"{place}={part}" for place, part in enumerate(parts)] if isinstance(parts, list) else [str(parts)]
    return " ".join([f"#{position}", *words])


class _GuidedTuner(_IndexTuner):
    """Tries what the guided search proposes. Each knob with several choices is one of its questions."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        knobs = self.space.space_map.values()
        self._answers = [{_words(n, entity): n for n, entity in enumerate(knob)} for knob in knobs]
        self._questions = {str(n): list(answers) for n, answers in enumerate(self._answers) if len(answers) > 1}
        self._search = Search(lambda choices: self._questions, is_ranked=isinstance(task, GraphTask))
        self._running: dict[int, Point] = {}
        self._history: list[Point] = []

    def _index_of(self, choices: Choices) -> int:
        positions = [answers.get(choices.get(str(n), ""), 0) for n, answers in enumerate(self._answers)]
        return self.space.knob2point(positions)

    def _points(self) -> Iterator[Point]:
        yield from iter(self._search.propose, None)
        # When nothing new is left, the history is timed again.
        yield from sorted(self._history, key=lambda point: point.cost)

    def _indices(self) -> Iterator[int]:
        for point in self._points():
            self._running[index := self._index_of(point.choices)] = point
            yield index

    def update(self, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        for inp, result in zip(inputs, results):
            if point := self._running.pop(inp.config.index, None):
                self._search.learn(point, cost_of(result))

    def load_history(self, data_set: Iterable[Record], min_seed_records: int = 500) -> None:
        """Learn from the records of this workload on this kind of CPU. Their configurations are then tried last."""
        records = [record for record in data_set if record[0].task.workload == self.task.workload]
        # A record's index may be that of an earlier version of the template, so its values count.
        answers = {
            name: dict(zip((json.dumps(entity.to_json()) for entity in knob), own))
            for (name, knob), own in zip(self.space.space_map.items(), self._answers)
        }
        for inp, result in comparable(records, self.task.target):
            if (choices := _choices_of(inp.config, answers)) is not None and (point := self._search.add(choices)):
                self._search.learn(point, cost_of(result))
                self._history.append(point)
            if isinstance(self.task, GraphTask) and result.notes.default_cost:
                self.task.default_costs.setdefault(*result.notes)


def _choices_of(config: ConfigSpace, answers: dict[str, dict[str, str]]) -> Choices | None:
    texts = {name: json.dumps(config[name].to_json()) if name in config else "" for name in answers}
    if any(text not in answers[name] for name, text in texts.items()):
        return None
    return {str(number): answers[name][text] for number, (name, text) in enumerate(texts.items())}


class GATuner(_GuidedTuner):
    """The guided search, which changes and crosses the best configurations so far. The settings change nothing."""

    def __init__(self, task: Task, pop_size: int = 100, elite_num: int = 3, mutation_prob: float = 0.1) -> None:
        super().__init__(task)


class XGBTuner(_GuidedTuner):
    """The guided search, which learns what each choice costs. It needs no xgboost, whose settings change nothing."""

    def __init__(
        self, task: Task, plan_size: int = 64, feature_type: str = "itervar", loss_type: str = "rank",
        num_threads: int | None = None, optimizer: object = "sa", diversity_filter_ratio: float | None = None,
        log_interval: int = 50,
    ) -> None:  # fmt: skip
        super().__init__(task)
