"""The search for one kernel: its trials, its finals, and the record that is kept of it."""

import hashlib
import json
import math
import statistics
from functools import cached_property
from typing import Any

import numpy

from tvmlite._core.errors import TVMError
from tvmlite._core.run.thread_pool import num_threads
from tvmlite._runtime.measuring.tuning_report import KernelGain
from tvmlite._schedule.auto import Choices, Questions
from tvmlite._tuning.search import Point, Search
from tvmlite._tuning.space import Made, Space
from tvmlite._tuning.trials import Duel, Fault, Outcome, Trial, program
from tvmlite._tuning.worker import kind_of

DUEL_SECONDS = 0.012
# The best few meet the default again at the end. The winner must beat it by this margin.
FINALISTS, MARGIN = 3, 0.975
_RECORD_FORMAT, _MOST_POINTS_TO_KEEP = "tuning 1", 32


def _outline(sample: numpy.ndarray) -> object:
    """Return what like samples share: the shape, and for integers, which may decide the work, their magnitude."""
    return sample.shape, int(sample.max(initial=0)).bit_length() if sample.dtype.kind in "iu" else None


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
        return min([1.0, *(point.cost for point in self.search.best(FINALISTS) if len(point.costs) > 1)])

    def trial(self, point: Point, seconds: float = DUEL_SECONDS) -> Trial:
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
        for point in self.search.best(4 * FINALISTS):
            if point.cost < MARGIN:
                by_code.setdefault(self._codes.get(point, point), point)
        return list(by_code.values())[:FINALISTS]

    def crown(self, outcomes: dict[Point, list[Outcome]]) -> None:
        """Choose by the finals alone, since the times that made a point a finalist were likely lucky."""
        sound = {point: own for point, own in outcomes.items() if not any(outcome.fault for outcome in own)}
        ratios = {point: statistics.fmean(outcome.ratio for outcome in own) for point, own in sound.items()}
        winner = min(ratios, key=ratios.__getitem__, default=None)
        self.choices, self.ratio = (winner.choices, ratios[winner]) if winner and ratios[winner] < MARGIN else ({}, 1)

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
            digest.update(repr(_outline(argument) if isinstance(argument, numpy.ndarray) else argument).encode())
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
