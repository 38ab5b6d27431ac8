"""Spends trials on some kernels, each in proportion to its time, and keeps what it learns."""

import hashlib
import json
import math
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy

from tvmlite._core.errors import TVMError
from tvmlite._core.run.thread_pool import num_threads
from tvmlite._deploy.store import Store
from tvmlite._ops.nn.packed import PanelLayout
from tvmlite._runtime.measuring.progress import is_watched, progress
from tvmlite._runtime.measuring.tuning_report import KernelGain, TuningReport
from tvmlite._schedule.auto import THREADS, Choices, Chooser, Interviewer, Questions
from tvmlite._targets.target import Target
from tvmlite._te.schedule import Schedule
from tvmlite._tuning.bench import Bench
from tvmlite._tuning.search import Point, Search
from tvmlite._tuning.trials import Argument, Duel, Fault, Outcome, Setting, Trial, program
from tvmlite._tuning.worker import kind_of

# A kernel's best few meet the default again at the end, for longer. The winner must beat it by this margin.
_DUEL_SECONDS, _FINAL_SECONDS, _FINALISTS, _MARGIN = 0.012, 0.08, 3, 0.975
# A worker prepares the arrays of each kernel anew, so it gets several trials of one in a row.
_TRIALS_IN_A_ROW = 8
_RECORD_FORMAT, _MOST_POINTS_TO_KEEP = "tuning 1", 32

Made = tuple[Schedule, Sequence[Any]]


class Space(NamedTuple):
    """A kernel to tune. `key` names its computation, and `make` returns its schedule and its args for some choices."""

    name: str
    key: str
    make: Callable[[Chooser], Made]
    arguments: Sequence[Argument]
    target: Target
    panels: PanelLayout | None = None

    def questions(self, choices: Choices) -> Questions:
        """Return the questions that arise under `choices`, of those that trials here can answer."""
        return self.interview(choices)[0]

    def interview(self, choices: Choices) -> tuple[Questions, Made]:
        """Return those questions, and what `make` gives."""
        made, is_serial = self.make(interviewer := Interviewer(choices)), num_threads() == 1
        return {text: own for text, own in interviewer.questions.items() if not (is_serial and THREADS in text)}, made

    def program(self, choices: Choices) -> bytes:
        return program(*self.make(Chooser(choices)))

    def setting(self) -> bytes:
        return Setting(self.program({}), str(self.target), num_threads(), self.arguments, self.panels).packed()


class KernelTuner:
    """The search for one kernel, whose costs are times over the default schedule's. `time` is that, if it is known."""

    def __init__(self, space: Space, time: float | None = None) -> None:
        self.space, self._time = space, time
        self.search = Search(self._questions, is_ranked=True)
        self.trials = self.failed = self.trials_running = 0
        self.seconds, self.is_done = 0.0, False
        self.failure: str | None = None
        # What the last finals have confirmed.
        self.choices: Choices = {}
        self.ratio = 1.0
        self._reference_costs: list[float] = []
        self._codes: dict[Point, str] = {}
        self._repeated: set[Point] = set()
        self._last_made: tuple[Choices, Made] | None = None

    def _questions(self, choices: Choices) -> Questions:
        try:
            questions, made = self.space.interview(choices)
            self._last_made = choices, made
            return questions
        except TVMError:
            # Choices that are refused become those of the default, which has been tried.
            return {}

    @cached_property
    def _setting(self) -> bytes:
        return self.space.setting()

    @property
    def time(self) -> float:
        return self._time if self._time is not None else statistics.median(self._reference_costs or [0.0])

    @property
    def best_ratio(self) -> float:
        """That of the best point that has been timed twice."""
        return min([1.0, *(point.cost for point in self.search.best(_FINALISTS) if len(point.costs) > 1)])

    def trial(self, point: Point, seconds: float = _DUEL_SECONDS) -> Trial:
        choices, made = self._last_made or (None, None)
        candidate = program(*made) if made and choices == point.choices else self.space.program(point.choices)
        return Trial(self._setting, candidate, Duel(seconds))

    def next_point(self) -> Point | None:
        """A new leader is timed once more first, so that the search does not follow a lucky time."""
        for leader in self.search.best(1):
            if len(leader.costs) == 1 and leader.choices and leader not in self._repeated:
                self._repeated.add(leader)
                return leader
        point = self.search.propose()
        self.is_done = self.is_done or point is None
        return point

    def learn(self, point: Point, outcome: Outcome) -> None:
        self.trials, self.seconds = self.trials + 1, self.seconds + outcome.seconds
        if outcome.is_reference:
            self.failure, self.is_done = outcome.message, True
        self.failed += outcome.fault != Fault.NONE
        self._reference_costs += outcome.reference_costs
        self._codes[point] = outcome.code
        self.search.learn(point, math.inf if outcome.fault else outcome.ratio if outcome.code else 1.0)

    def finalists(self) -> list[Point]:
        """Return the best few points that differ in their code."""
        by_code: dict[object, Point] = {}
        for point in self.search.best(4 * _FINALISTS):
            if point.cost < _MARGIN:
                by_code.setdefault(self._codes.get(point, point), point)
        return list(by_code.values())[:_FINALISTS]

    def crown(self, outcomes: dict[Point, list[Outcome]]) -> None:
        """Choose by the finals alone, since the times that made a point a finalist were likely lucky."""
        sound = {point: own for point, own in outcomes.items() if not any(outcome.fault for outcome in own)}
        ratios = {point: statistics.fmean(outcome.ratio for outcome in own) for point, own in sound.items()}
        winner = min(ratios, key=ratios.__getitem__, default=None)
        self.choices, self.ratio = (winner.choices, ratios[winner]) if winner and ratios[winner] < _MARGIN else ({}, 1)

    def crown_the_leader(self) -> None:
        """Choose without finals, among the points that have been timed twice."""
        for point in self.finalists():
            if len(point.costs) > 1 and point.cost < self.ratio:
                self.choices, self.ratio = point.choices, point.cost

    def gain(self) -> KernelGain:
        return KernelGain(self.space.name, self.trials, self.failed, self.time, self.time * self.ratio)

    def record_key(self) -> str:
        """Return the key of the store for this computation, on these arguments and this kind of machine."""
        space = self.space
        digest = hashlib.sha256(json.dumps([_RECORD_FORMAT, space.key, str(space.target), num_threads()]).encode())
        digest.update(kind_of(space.target.machine.cpu).encode())
        for argument in space.arguments:
            digest.update(repr(argument.shape if isinstance(argument, numpy.ndarray) else argument).encode())
        return digest.hexdigest()

    def to_json(self) -> dict[str, Any]:
        points = [[point.choices, point.costs] for point in self.search.best(_MOST_POINTS_TO_KEEP)]
        return {"choices": self.choices, "ratio": self.ratio, "time": self.time, "points": points}

    def resume(self, record: dict[str, Any], searches_on: bool) -> None:
        self.choices, self.ratio, self._reference_costs = record["choices"], record["ratio"], [record["time"]]
        for choices, costs in [({}, [1.0]), *record["points"]] if searches_on else ():
            if point := self.search.add(choices):
                point.costs += costs[1:]
                self.search.learn(point, costs[0])


class Session:
    """Tunes for `seconds` from `start`, less those that earlier sessions on these kernels have left in the store."""

    def __init__(self, tuners: Sequence[KernelTuner], seconds: float, start: float) -> None:
        self._tuners, self._start, self._store = tuners, start, Store.from_environment()
        self._history: list[tuple[float, float]] = []
        entries = {tuner: self._store and self._store.get(tuner.record_key()) for tuner in tuners}
        records = {tuner: entry[0] for tuner, entry in entries.items() if entry}
        self._earlier = {tuner: records[tuner]["seconds"] if tuner in records else 0.0 for tuner in tuners}
        left = seconds - sum(self._earlier.values())
        self.seconds = left if left > seconds / 10 else 0.0
        for tuner, record in records.items():
            tuner.resume(record, searches_on=self.seconds > 0)

    @property
    def _elapsed(self) -> float:
        return perf_counter() - self._start

    def run(self, bench: Bench, reserve: float = 0.0) -> None:
        """Search, and hold the finals. The last `reserve` seconds are the caller's."""
        if not self.seconds:
            return
        with self._keeping_records(), progress("tuning") as report:
            end = self._start + self.seconds - reserve
            finals = min(0.12 * self.seconds, 2 * _FINALISTS * 1.5 * _FINAL_SECONDS * len(self._tuners))
            for (tuner, point), outcome in bench.run(self._trials(), end - finals):
                tuner.trials_running -= 1
                tuner.learn(point, outcome)
                report(self._elapsed, self.seconds, self._note_best())
            self._hold_finals(bench, end)

    def _trials(self) -> Iterator[tuple[tuple[KernelTuner, Point], Trial]]:
        while open_ := [tuner for tuner in self._tuners if not tuner.is_done]:
            tuner = min(open_, key=self._share_so_far)
            for _ in range(_TRIALS_IN_A_ROW):
                if tuner.is_done or (point := tuner.next_point()) is None:
                    break
                tuner.trials_running += 1
                yield (tuner, point), tuner.trial(point)

    def _share_so_far(self, tuner: KernelTuner) -> float:
        spent = self._earlier[tuner] + tuner.seconds + 0.05 * (tuner.trials_running + _TRIALS_IN_A_ROW)
        return spent / max(tuner.time * tuner.best_ratio, 1e-9)

    def _note_best(self) -> str:
        before = sum(tuner.time for tuner in self._tuners)
        best, trials = sum(tuner.time * tuner.best_ratio for tuner in self._tuners), sum(t.trials for t in self._tuners)
        share = best / before if before else 1.0
        if not self._history or share != self._history[-1][1]:
            self._history.append((self._elapsed, share))
        return f"{self._elapsed:.0f} s, {trials} trials, best {best * 1e3:.4g} ms ({1 / share:.2f}x)"

    def _hold_finals(self, bench: Bench, end: float) -> None:
        """Time the finalists again, one at a time, and twice over if there is time."""
        tuners = sorted(self._tuners, key=lambda tuner: tuner.time * (tuner.best_ratio - 1))
        finalists = {tuner: tuner.finalists() for tuner in tuners}
        count = sum(map(len, finalists.values()))
        seconds = min(max((end - perf_counter()) / (3 * count or 1), _DUEL_SECONDS), _FINAL_SECONDS)
        outcomes: dict[KernelTuner, dict[Point, list[Outcome]]] = {tuner: {} for tuner in tuners}
        order = [(tuner, point) for _ in range(2) for tuner in tuners for point in finalists[tuner]]
        trials = (((tuner, point), tuner.trial(point, seconds)) for tuner, point in order)
        for (tuner, point), outcome in bench.run(trials, end, most_at_once=1):
            outcomes[tuner].setdefault(point, []).append(outcome)
        for tuner in tuners:
            if outcomes[tuner]:
                tuner.crown(outcomes[tuner])
            else:
                tuner.crown_the_leader()

    @contextmanager
    def _keeping_records(self) -> Iterator[None]:
        """After Ctrl-C the points are kept too, and the seconds count as spent only if the finals were held."""
        is_finished = False
        try:
            yield
            is_finished = True
        finally:
            total = sum(tuner.seconds for tuner in self._tuners)
            for tuner in self._tuners:
                if not is_finished:
                    tuner.crown_the_leader()
                if self._store and tuner.trials and tuner.failure is None:
                    seconds = self._earlier[tuner] + is_finished * self.seconds * tuner.seconds / total
                    self._store.put(tuner.record_key(), tuner.to_json() | {"seconds": seconds})

    def report(self, gains: Sequence[KernelGain]) -> TuningReport:
        """Return the report, and show it on a terminal."""
        before, slowest_first = sum(gain.before for gain in gains), sorted(gains, key=lambda gain: -gain.before)
        untuned = before - sum(tuner.time for tuner in self._tuners)
        history = tuple((seconds, untuned + share * (before - untuned)) for seconds, share in self._history)
        report = TuningReport(tuple(slowest_first), self._elapsed, history)
        if is_watched():
            print(report, file=sys.stderr)
        return report
