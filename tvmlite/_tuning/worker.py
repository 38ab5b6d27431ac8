"""The process that builds, checks and times candidates. It lives across trials, since a build is quicker than a start.

It reads pickled trials. Before each step it writes the `Outcome` that holds if it dies there, and last the real one.
An alarm ends a step that takes too long.
"""

import hashlib
import math
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, lru_cache
from itertools import cycle, islice
from time import perf_counter, sleep
from typing import Any, NamedTuple, cast

import numpy

from tvmlite._codegen.build import build
from tvmlite._core.errors import TVMError
from tvmlite._core.run.thread_pool import set_num_threads
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.measuring.timing import measure
from tvmlite._runtime.module import Module
from tvmlite._runtime.signature import ArrayParam
from tvmlite._tuning.arrays import aligned_copy, realized, signed
from tvmlite._tuning.oracle import Oracle
from tvmlite._tuning.trials import NAME_BYTES, Duel, Fault, MadeUp, Outcome, Setting, Trial, note_use

# A step of a candidate may take this many times as long as the reference's, and at least so many seconds.
_PATIENCE, _BUILD_SECONDS, _RUN_SECONDS = 10, 1.5, 0.5
# A candidate that is this many times slower than the reference is not timed further.
_HOPELESS = 2.0
_SHORTEST_ROUND, _FEWEST_ROUNDS = 5e-4, 3
# One call of a kernel that takes so long is a fair time, though it is the first.
_LONG_RUN = 0.1
_SECONDS_BETWEEN_LOOKS = 0.5
# A model's other layers push a weight out of the caches. So a kernel takes turns among copies of it.
_WEIGHT_BYTES, _MOST_COPIES = 32 << 20, 64


class Message(NamedTuple):
    outcome: Outcome
    is_last: bool


class _Failed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def kind_of(cpu: Cpu) -> str:
    """Return a name that CPUs share only if their times can be compared."""
    return f"{cpu.name} ({hashlib.sha256(repr(sorted(cpu.features)).encode()).hexdigest()[:6]})"


def _built(program: bytes, target: str) -> Module:
    schedule, args = pickle.loads(program)
    return build(schedule, args, target)


def _digest(kernel: Module) -> str:
    return hashlib.sha256(kernel._program.code or kernel.get_source().encode()).hexdigest()


def _seconds(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


class _Subject:
    """A setting with its arrays, its reference, and that one's results."""

    def __init__(self, setting: Setting) -> None:
        self.setting, start = setting, perf_counter()
        set_num_threads(setting.threads)
        self.reference = _built(setting.reference, setting.target)
        self.build_seconds, self.code = perf_counter() - start, _digest(self.reference)
        if self.reference._signatures[0].callbacks:
            raise TVMError("it calls Python, and the process that runs trials lacks your functions")
        self.params, random = self.reference._signatures[0].params, numpy.random.default_rng(0)
        self.values = [realized(given, param.dtype, random) for given, param in zip(setting.arguments, self.params)]
        self._calls = lru_cache(maxsize=2)(self._arguments_for)
        start = perf_counter()
        self._oracle = Oracle(self.reference, self.reference._signatures[0], self.values)
        self.run_seconds = perf_counter() - start
        if self.run_seconds < _LONG_RUN:
            self.run_seconds = _seconds(lambda: self.reference(*self.values))

    def _width_of(self, kernel: Module) -> object:
        panels = self.setting.panels
        return panels and cast(ArrayParam, kernel._signatures[0].params[panels.position]).shape[-1]

    def _arguments_for(self, width: int | None) -> list[list[Any]]:
        values, panels = list(self.values), self.setting.panels
        if panels and width and width != values[panels.position].shape[-1]:
            weight = panels.recut(values[panels.position], width)
            values[panels.position] = aligned_copy(weight, self.params[panels.position].dtype)
        weights = [n for n, given in enumerate(self.setting.arguments) if isinstance(given, MadeUp) and given.is_weight]
        size = sum(values[n].nbytes for n in weights)
        copies = min(_WEIGHT_BYTES // size, _MOST_COPIES) if size * _MOST_COPIES >= _WEIGHT_BYTES // 8 else 1

        def with_other_weights() -> list[Any]:
            return [aligned_copy(x, self.params[n].dtype) if n in weights else x for n, x in enumerate(values)]

        return [values, *(with_other_weights() for _ in range(copies - 1))]

    @cached_property
    def _signed_oracle(self) -> Oracle | None:
        random, values = numpy.random.default_rng(0), list(self.values)
        for position, (given, param) in enumerate(zip(self.setting.arguments, self.params)):
            if isinstance(given, MadeUp) and not given.is_index:
                values[position] = signed(values[position], param.dtype, random)
        with suppress(TVMError):
            return Oracle(self.reference, self.reference._signatures[0], values)
        return None

    def is_right(self, kernel: Module) -> bool:
        if not self._oracle.accepts(kernel, self._calls(self._width_of(kernel))[0]):
            return False
        oracle = self._signed_oracle if self.setting.is_by_hand else None
        return oracle is None or oracle.accepts(kernel)

    def duel(self, kernel: Module, seconds: float) -> tuple[tuple[float, ...], ...]:
        """Return the seconds of a call in each round, of `kernel` and of the reference."""
        count = math.ceil(_SHORTEST_ROUND / max(self.run_seconds, 1e-7))
        turns = {width: cycle(self._calls(width)) for width in map(self._width_of, (self.reference, kernel))}
        own, theirs, end = list[float](), list[float](), perf_counter() + seconds
        sides = [(kernel, own), (self.reference, theirs)]
        while len(own) < _FEWEST_ROUNDS or perf_counter() < end:
            for side, costs in sides:
                calls, start = islice(turns[self._width_of(side)], count), perf_counter()
                for arguments in calls:
                    side(*arguments)
                costs.append((perf_counter() - start) / count)
            sides.reverse()
            # The first round may still find the caches cold, and a long kernel cannot afford many.
            if (len(own) > 1 and min(own) > _HOPELESS * min(theirs)) or sum(theirs) * count > 8 * seconds:
                break
        return tuple(own), tuple(theirs)


class _Worker:
    def __init__(self, tell: Callable[[Message], None]) -> None:
        self._tell = tell
        self._subjects: dict[bytes, Callable[[], _Subject]] = {}

    @contextmanager
    def _step(self, fault: Fault, timeout: float, is_reference: bool = False) -> Iterator[None]:
        failed = Outcome(fault=fault, is_reference=is_reference)
        self._tell(Message(failed, is_last=False))
        signal.setitimer(signal.ITIMER_REAL, timeout)
        try:
            yield
        except Exception as error:
            raise _Failed(failed._replace(message=str(error) or type(error).__name__)) from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def run(self, trial: Trial) -> Outcome:
        limit = (trial.build_timeout or 0) + (trial.run_timeout or 0)
        with self._step(Fault.RUN, limit, is_reference=True):
            name, content = trial.setting[:NAME_BYTES], trial.setting[NAME_BYTES:]
            prepare: Callable[[], _Subject] = cache(lambda: _Subject(pickle.loads(content)))
            subject = note_use(self._subjects, name, prepare)()
            set_num_threads(subject.setting.threads)
        with self._step(Fault.BUILD, trial.build_timeout or max(_BUILD_SECONDS, _PATIENCE * subject.build_seconds)):
            kernel = _built(trial.candidate, subject.setting.target)
        code = "" if _digest(kernel) == subject.code else _digest(kernel)
        timing, patience = trial.timing, max(_RUN_SECONDS, _PATIENCE * subject.run_seconds)
        if not code and isinstance(timing, Duel) and subject.run_seconds >= _LONG_RUN:
            return Outcome((subject.run_seconds,), (subject.run_seconds,))
        with self._step(Fault.RUN, trial.run_timeout or patience):
            if not subject.is_right(kernel):
                return Outcome(fault=Fault.WRONG_ANSWER, message="its results differ from the default schedule's")
            if not isinstance(timing, Duel):
                return Outcome(measure(kernel, *timing, args=tuple(subject.values)).results, code=code)
        with self._step(Fault.RUN, 2 * _FEWEST_ROUNDS * (trial.run_timeout or patience) + timing.seconds):
            costs, reference_costs = subject.duel(kernel, timing.seconds)
        return Outcome(costs, reference_costs, code=code)


def _end_with(parent: int) -> None:
    """The reference may run for as long as it needs, but not beyond the life of a tuner that was killed."""
    while os.getppid() == parent:
        sleep(_SECONDS_BETWEEN_LOOKS)
    os._exit(1)


def serve() -> None:
    """Answer trials until the tuner closes its end."""
    # What a kernel prints must not get among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()

    def tell(message: Message) -> None:
        outcome = message.outcome._replace(cpu=kind_of(host_cpu()))
        pickle.dump(message._replace(outcome=outcome), answers)

    worker = _Worker(tell)
    with suppress(EOFError):
        while True:
            try:
                outcome = worker.run(pickle.load(sys.stdin.buffer))
            except _Failed as failed:
                outcome = failed.outcome
            tell(Message(outcome, is_last=True))
