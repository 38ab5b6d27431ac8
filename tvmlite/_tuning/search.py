"""The guided search. It changes an answer or two of the best choices so far, and learns which changes pay.

The model of the cost is additive. Each answer has a weight in the logarithm of the time, and so has each of its words,
such as "rows=6", which carries what one trial shows over to answers like it.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random

from tvmlite._schedule.auto import Choices, Questions

_Feature = tuple[str, str]

# So many changes are drawn, for the model to pick one. They start from the best points, with these odds.
_DRAWS, _ODDS = 40, (8, 3, 2, 1)
_SECOND_CHANGE, _CROSSING, _BLIND_PICK = 0.25, 0.15, 0.1
# What an answer that was never tried may gain, as a logarithm; and what each place down a ranking is likely to lose.
_HOPE, _LOSS_PER_RANK = 0.12, 0.004
# Any point slower than this many times the best, or a failure, teaches the same.
_WORST = 3.0
_SHRINKAGE, _MOST_POINTS_TO_FIT = 0.7, 200
# A space without a ranking is first sampled at random.
_BLIND_TRIALS = 12


@dataclass(eq=False)
class Point:
    """Choices that differ from the first answers, the questions that arise under them, and the times so far."""

    choices: Choices
    questions: Questions
    costs: list[float] = field(default_factory=list)

    @property
    def cost(self) -> float:
        """Infinite if a trial failed, or none has ended."""
        return statistics.fmean(self.costs) if self.costs else math.inf


def _features(choices: Choices) -> set[_Feature]:
    """The empty word stands for any answer but the first."""
    return {(question, word) for question, answer in choices.items() for word in ("", answer, *answer.split())}


class Search:
    """`ask` gives the questions that arise under some choices. With `is_ranked`, early answers are likelier."""

    def __init__(self, ask: Callable[[Choices], Questions], is_ranked: bool) -> None:
        self._ask, self._is_ranked, self._random = ask, is_ranked, Random(0)
        self.points: list[Point] = []
        self._seen: set[frozenset[tuple[str, str]]] = set()
        self._weights: dict[_Feature, float] = defaultdict(float)
        self._counts: Counter[_Feature] = Counter()

    def best(self, count: int) -> list[Point]:
        """Return the fastest points that have not failed."""
        return sorted((point for point in self.points if point.cost < math.inf), key=lambda point: point.cost)[:count]

    def add(self, choices: Choices) -> Point | None:
        """Return the point for `choices`, less those that change nothing, unless it is known already."""
        if (asked := frozenset(choices.items())) in self._seen:
            return None
        questions = self._ask(choices)
        kept = {question: answer for question, answer in choices.items() if answer in questions.get(question, ())}
        kept = {question: answer for question, answer in kept.items() if answer != questions[question][0]}
        is_known = frozenset(kept.items()) in self._seen
        self._seen |= {asked, frozenset(kept.items())}
        if is_known:
            return None
        self.points.append(Point(kept, questions))
        self._counts.update(_features(kept))
        return self.points[-1]

    def propose(self) -> Point | None:
        """Return a new point, or None if there is none. The first has no choices."""
        return next(filter(None, map(self.add, self._suggestions())), None)

    def _suggestions(self) -> Iterator[Choices]:
        yield {}
        parents = self.best(len(_ODDS)) or self.points[:1]
        if not self._is_ranked and (len(self.points) < _BLIND_TRIALS or self._random.random() < _BLIND_PICK):
            yield {question: self._random.choice(answers) for question, answers in parents[0].questions.items()}
        if parents[0].questions:
            drawn = [self._draw(parents) for _ in range(_DRAWS)]
            if self._random.random() >= _BLIND_PICK:
                drawn.sort(key=lambda scored: scored[0])
            yield from (choices for _, choices in drawn)
        # Steps of one answer reach the whole space.
        for point in sorted(self.points, key=lambda point: point.cost):
            for question, answers in point.questions.items():
                yield from ({**point.choices, question: answer} for answer in answers)

    def _draw(self, parents: list[Point]) -> tuple[float, Choices]:
        """Return a change of one of `parents`, after the logarithm of the time that it may hope for."""
        random = self._random
        parent, other = random.choices(parents, _ODDS[: len(parents)], k=2)
        choices, ranks = dict(parent.choices), 0
        if other is not parent and random.random() < _CROSSING:
            choices |= other.choices
        elif parent.questions:
            odds = [len(answers) ** 0.5 for answers in parent.questions.values()]
            for question in random.choices(list(parent.questions), odds, k=1 + (random.random() < _SECOND_CHANGE)):
                answers = parent.questions[question]
                rank = int(len(answers) * random.random() ** (1.5 if self._is_ranked else 1))
                choices[question], ranks = answers[rank], ranks + rank * self._is_ranked
                if not rank:
                    del choices[question]
        own, new = _features(parent.choices), _features(choices)
        change = sum(self._weights[f] for f in sorted(new - own)) - sum(self._weights[f] for f in sorted(own - new))
        doubt = min([(1 + self._counts[feature]) ** -0.25 for feature in new - own], default=0.5)
        start = math.log(parent.cost) if parent.cost < math.inf else 0
        return start + change - _HOPE * doubt + _LOSS_PER_RANK * ranks, choices

    def learn(self, point: Point, cost: float) -> None:
        """Take the time of a trial, which is infinite if that failed."""
        point.costs.append(max(cost, 1e-12))
        if best := self.best(_MOST_POINTS_TO_FIT // 2):
            recent = [point for point in self.points[-_MOST_POINTS_TO_FIT // 2 :] if point.costs]
            self._fit(list(dict.fromkeys([*best, *recent])), best[0].cost)

    def _fit(self, points: list[Point], least: float) -> None:
        """Take a step of ridge regression for each weight. They last, so the steps add up."""
        weights, holders = self._weights, defaultdict(list)
        errors = [math.log(min(point.cost / least, _WORST)) for point in points]
        for position, point in enumerate(points):
            for feature in sorted(_features(point.choices)):
                holders[feature].append(position)
                errors[position] -= weights[feature]
        offset = statistics.fmean(errors)
        for feature, positions in holders.items():
            pull = sum(errors[position] - offset for position in positions) - _SHRINKAGE * weights[feature]
            step = pull / (len(positions) + _SHRINKAGE)
            weights[feature] += step
            for position in positions:
                errors[position] -= step
