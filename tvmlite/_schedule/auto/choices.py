"""Each choice of the scheduler is a question, whose first answer is the model's. A tuner or a record may give another.

Questions and answers are short texts, such as {"3.way": "Tiling row_axis=0 ... lanes=8", "3.unroll": "2"}. An answer
is only ever compared with those on offer, so no record can make a schedule that is wrong.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TypeVar

from tvmlite._schedule.auto.decisions import Decision, spelled

T = TypeVar("T")
Choices = Mapping[str, str]
# The answers to each question, likeliest first.
Questions = dict[str, list[str]]

_MOST_ANSWERS = 48


def _answer(candidate: object) -> str:
    return spelled(candidate) if isinstance(candidate, Decision) else str(candidate)


class Chooser:
    """Answers as `choices` say, and as the model does where they say nothing that is on offer."""

    def __init__(self, choices: Choices) -> None:
        self._choices, self._asked = choices, Counter[str]()

    def pick(self, topic: str, candidates: Iterable[T]) -> T:
        """Return one of `candidates`. A topic that comes up again is a new question."""
        self._asked[topic] += 1
        return self._pick(topic + "'" * (self._asked[topic] - 1), candidates)

    def _pick(self, question: str, candidates: Iterable[T]) -> T:
        others = iter(candidates)
        first, wanted = next(others), self._choices.get(question)
        if wanted is None or wanted == _answer(first):
            return first
        return next((candidate for candidate in others if _answer(candidate) == wanted), first)


class Interviewer(Chooser):
    """Also notes the `questions` that have more than one answer. Later ones may depend on earlier answers."""

    def __init__(self, choices: Choices) -> None:
        super().__init__(choices)
        self.questions: Questions = {}

    def _pick(self, question: str, candidates: Iterable[T]) -> T:
        candidates = list(candidates)
        answers = list(islice(dict.fromkeys(map(_answer, candidates)), _MOST_ANSWERS))
        if len(answers) > 1:
            self.questions[question] = answers
        return super()._pick(question, candidates)
