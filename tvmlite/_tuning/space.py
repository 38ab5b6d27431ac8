"""The schedules of one kernel, with what a worker needs to time them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tvmlite._core.run.thread_pool import num_threads
from tvmlite._ops.nn.packed import PanelLayout
from tvmlite._schedule.auto import THREADS, Choices, Chooser, Interviewer, Questions
from tvmlite._targets.target import Target
from tvmlite._te.schedule import Schedule
from tvmlite._tuning.trials import Argument, Setting, program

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
