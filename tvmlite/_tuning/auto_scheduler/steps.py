"""The steps of a record: one of ours with the scheduler's choices, or else TVM's, each of which is a primitive.

A step names a stage by its place in the schedule, a loop by its place in the stage, and a step by its number.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._core.ir.iteration import IterVar
from tvmlite._schedule.auto import Choices, Chooser, schedule_by_choices
from tvmlite._targets.target import Target, as_target
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage

CHOICES = "CHOICES"
_ANNOTATIONS = {1: "unroll", 2: "vectorize", 3: "parallel"}
# Other pragmas import code or skip work, which a log must not do.
_UNROLLING = "auto_unroll_max_step"


class State(NamedTuple):
    """A schedule as a record has it: the `transform_steps`, and the target that they are for."""

    transform_steps: Sequence[Any]
    target: Target | str

    @property
    def choices(self) -> Choices | None:
        """The scheduler's choices, unless the steps are TVM's."""
        match self.transform_steps:
            case [[kind, dict(choices)]] if kind == CHOICES:
                return {question: str(answer) for question, answer in choices.items()}
        return None


def apply_steps(schedule: Schedule, state: State) -> Schedule:
    """Apply a state to a new schedule, and return that."""
    if state.choices is not None:
        return schedule_by_choices(schedule, as_target(state.target).machine, Chooser(state.choices))
    for step in state.transform_steps:
        try:
            _replay(schedule, step, state.transform_steps)
        except TVMError:
            raise
        except (LookupError, OverflowError, TypeError, ValueError):
            raise TVMValueError(f"the step {step} does not fit this computation") from None
    return schedule


def _replay(schedule: Schedule, step: Sequence[Any], steps: Sequence[Any]) -> None:
    kind, number, *fields = step
    stages = schedule.stages
    stage = stages[number]
    loops = stage.leaf_iter_vars
    match kind, *fields:
        case "SP", loop, _, list(lengths), from_inside:
            _split(stage, loops[loop], lengths, from_inside)
        case "FSP", loop, source, count:
            lengths = _lengths_of(steps[source])
            _split(stage, loops[loop], [*lengths[: count - 1], math.prod(lengths[count - 1 :])], True)
        case "FFSP", loop, list(sources), level, from_inside:
            length = math.prod(_lengths_of(steps[source])[level] for source in sources)
            _split(stage, loops[loop], [length], from_inside)
        case "RE", list(order):
            stage.reorder(*(loops[loop] for loop in order))
        case "FU", list(fused):
            stage.fuse(*(loops[loop] for loop in fused))
        case "AN", _, 0:
            pass
        case "AN", loop, annotation:
            getattr(stage, _ANNOTATIONS[annotation])(loops[loop])
        case "PR", loop, str(pragma) if pragma.startswith(f"{_UNROLLING}$"):
            stage.pragma(loops[loop], _UNROLLING, int(pragma.partition("$")[2]))
        case "SA", loop, factor, offset:
            stage.storage_align(loops[loop], factor, offset)
        case "CA", host, loop:
            stage.compute_at(stages[host], stages[host].leaf_iter_vars[loop])
        case ["CI"]:
            stage.compute_inline()
        case ["CR"]:
            stage.compute_root()
        case "CHR", str(scope), list(readers):
            schedule.cache_read(stage.origin_op.output(0), scope, [stages[n].origin_op.output(0) for n in readers])
        case "CHW", str(scope):
            schedule.cache_write(stage.origin_op.output(0), scope)
        case "RF", loop, factor_axis:
            schedule.rfactor(stage.origin_op.output(0), loops[loop], factor_axis)
        case _:
            raise TVMValueError(f"the step {step} is none that tvmlite replays")


def _lengths_of(split: Sequence[Any]) -> list[int]:
    return [int(length) for length in split[4]]


def _split(stage: Stage, loop: IterVar, lengths: Sequence[int], from_inside: bool) -> None:
    """`lengths` are those of all the parts but the outermost, or else of all but the innermost."""
    if from_inside:
        for length in reversed(lengths):
            loop, _ = stage.split(loop, length)
    else:
        for length in lengths:
            _, loop = stage.split(loop, nparts=length)
