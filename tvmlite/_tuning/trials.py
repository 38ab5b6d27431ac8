"""What the tuner and its workers tell each other."""

import os
import pickle
import statistics
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy

from tvmlite._ops.nn.packed import PanelLayout
from tvmlite._te.schedule import Schedule

T = TypeVar("T")


class Fault(IntEnum):
    """How a trial failed. AutoTVM's logs have these numbers."""

    NONE = 0
    SCHEDULE = 1
    BUILD = 2
    RUN = 4
    WRONG_ANSWER = 5
    BUILD_TIMEOUT = 6
    RUN_TIMEOUT = 7
    OTHER = 8


class MadeUp(NamedTuple):
    """An array of random values. One that `is_index` holds only 0 and 1, and one that `is_weight` is rarely cached."""

    shape: tuple[int, ...]
    dtype: str
    is_index: bool = False
    is_weight: bool = False


# A worker keeps the last few settings, and knows each by the bytes of a name at its start.
_SETTINGS_KEPT, NAME_BYTES = 4, 16

Argument = MadeUp | numpy.ndarray | int | float


def program(schedule: Schedule, args: Sequence[object]) -> bytes:
    """Return what a worker needs to build a kernel."""
    return pickle.dumps((schedule, list(args)), 5)


class Setting(NamedTuple):
    """What the trials of one kernel share. The `reference` is a `program` that gives the right results."""

    reference: bytes
    target: str
    threads: int
    arguments: Sequence[Argument]
    # A candidate may read this argument in panels of another width.
    panels: PanelLayout | None = None
    # A template may compute anything, so its results are checked on negative data too.
    is_by_hand: bool = False

    def packed(self) -> bytes:
        """Return it pickled, after a new name."""
        return os.urandom(NAME_BYTES) + pickle.dumps(self, 5)


def note_use(settings: dict[bytes, T], name: bytes, new: T) -> T:
    """Return what is kept under `name`, which is `new` if that is not among the last few. Both ends count alike."""
    settings[name] = settings.pop(name, new)
    if len(settings) > _SETTINGS_KEPT:
        del settings[next(iter(settings))]
    return settings[name]


class Repeats(NamedTuple):
    """Time a candidate alone, as `time_evaluator` does."""

    number: int
    repeat: int
    min_repeat_ms: float


class Duel(NamedTuple):
    """Time a candidate and the reference in turns, for about `seconds`. A drift in speed then touches both alike."""

    seconds: float


class Trial(NamedTuple):
    """A `program` to build, check and time, in a packed `Setting`. A timeout of None follows from the reference."""

    setting: bytes
    candidate: bytes
    timing: Repeats | Duel
    build_timeout: float | None = None
    run_timeout: float | None = None


class Outcome(NamedTuple):
    """The seconds of a call in each round, for the candidate and in a duel for the reference too; or else a fault."""

    costs: tuple[float, ...] = ()
    reference_costs: tuple[float, ...] = ()
    fault: Fault = Fault.NONE
    message: str = ""
    # Whether the fault is the reference's, so that the candidate was not tried.
    is_reference: bool = False
    # A digest of the machine code, which is empty if that is the reference's.
    code: str = ""
    # The kind of the CPU, the worker, and the seconds that the trial took it.
    cpu: str = ""
    worker: str = ""
    seconds: float = 0.0

    @property
    def ratio(self) -> float:
        """The candidate's time over the reference's, in a duel."""
        return statistics.median(own / other for own, other in zip(self.costs, self.reference_costs))
