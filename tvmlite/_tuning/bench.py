"""Where trials run: in a worker process of our own, or in those of an executor's workers."""

import math
import pickle
import signal
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from time import perf_counter
from typing import IO, Self, TypeVar, cast

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._runtime.children import python_child
from tvmlite._runtime.cpu import host_cpu
from tvmlite._targets.target import Target
from tvmlite._tuning.trials import NAME_BYTES, Fault, Outcome, Trial, note_use
from tvmlite._tuning.worker import kind_of, serve

Tag = TypeVar("Tag")

_TIMEOUTS = {Fault.BUILD: Fault.BUILD_TIMEOUT, Fault.RUN: Fault.RUN_TIMEOUT}
# A process that an executor's worker has started waits this long for its next trial.
_IDLE_SECONDS = 2.0
# An executor's first outcome may come this late, since its workers have to start.
_STARTING_SECONDS = 1.0
# After so many trials on CPUs of other kinds, and none on the right one, there is taken to be none.
_MOST_ON_OTHER_CPUS = 32


class WorkerProcess:
    """Runs one trial at a time. Its process starts with the first, and again after a crash."""

    def __init__(self) -> None:
        self._name = uuid.uuid4().hex
        self._process: subprocess.Popen[bytes] | None = None
        self._settings: dict[bytes, None] = {}

    def _start(self) -> "subprocess.Popen[bytes]":
        command, environment = python_child(serve)
        self._errors, pipe = tempfile.TemporaryFile(), subprocess.PIPE  # noqa: SIM115
        try:
            # In a process group of its own, it leaves Ctrl-C to us.
            return subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=self._errors, env=environment, start_new_session=True
            )
        except OSError as error:
            raise TVMError(f"cannot start {command[0]} to run trials: {error}") from None

    def run(self, trial: Trial) -> Outcome:
        start, outcome, is_last = perf_counter(), None, False
        if self._process is not None and self._process.poll() is not None:
            # The system has ended it between trials, perhaps for want of memory.
            self.close()
        process = self._process = self._process or self._start()
        requests, answers = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        name = trial.setting[:NAME_BYTES]
        if name in self._settings:
            trial = trial._replace(setting=name)
        note_use(self._settings, name, None)
        try:
            pickle.dump(trial, requests, 5)
            requests.flush()
            while not is_last:
                outcome, is_last = pickle.load(answers)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            outcome = self._after_death(process, outcome)
        assert outcome is not None
        return outcome._replace(worker=self._name, seconds=perf_counter() - start)

    def _after_death(self, process: "subprocess.Popen[bytes]", foreseen: Outcome | None) -> Outcome:
        status = process.wait()
        self._errors.seek(0)
        last_words = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        self.close()
        cause = ": ".join([f"ended by {signal.Signals(-status).name}" if status < 0 else "ended", *last_words])
        if foreseen is None:
            raise TVMError(f"the process that runs trials {cause}")
        if status == -signal.SIGALRM:
            return foreseen._replace(fault=_TIMEOUTS[foreseen.fault], message="it took too long")
        return foreseen._replace(message=f"its process {cause}")

    def interrupt(self) -> None:
        """End the trial that another thread is waiting for."""
        if (process := self._process) is not None:
            process.kill()

    def close(self) -> None:
        process, self._process, self._settings = self._process, None, {}
        if process is not None:
            process.kill()
            with suppress(BrokenPipeError), self._errors, process:
                pass


# The processes that an executor's workers have started in this one. A busy one has the token of its trial.
_idle: dict[WorkerProcess, threading.Timer] = {}
_busy: dict[WorkerProcess, str] = {}


def run_trial(trial: Trial, token: str) -> Outcome:
    """What an executor calls. Even there a candidate runs in a process apart, which it may crash."""
    try:
        worker, timer = _idle.popitem()
        timer.cancel()
    except KeyError:
        worker = WorkerProcess()
    _busy[worker] = token
    try:
        outcome = worker.run(trial)
    except BaseException:
        worker.close()
        raise
    finally:
        del _busy[worker]
    timer = _idle[worker] = threading.Timer(_IDLE_SECONDS, _retire, [worker])
    timer.daemon = True
    timer.start()
    return outcome


def _retire(worker: WorkerProcess) -> None:
    if timer := _idle.pop(worker, None):
        timer.cancel()
        worker.close()


class Bench:
    """Runs trials for `target` while a `with` block lasts. Only those on one kind of CPU count."""

    def __init__(self, target: Target, executor: Executor | None = None) -> None:
        cpu = target.machine.cpu
        if executor is None and (obstacle := cpu.obstacle()):
            raise TVMValueError(f"tuning must run the code, but {obstacle}. Give an executor with such machines")
        self._executor, self._own = executor, WorkerProcess()
        # For a target other than this machine, it is the kind of the first worker that can run the code.
        self._cpu = kind_of(cpu) if cpu == host_cpu() else None
        self._target_cpu, self._name = kind_of(cpu), uuid.uuid4().hex
        self._workers: set[str] = set()
        self._on_other_cpus: list[Outcome] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._own.close()
        for worker, token in list(_busy.items()):
            if token.startswith(self._name):
                worker.interrupt()
        for worker in list(_idle):
            _retire(worker)

    def run(
        self, trials: Iterator[tuple[Tag, Trial]], deadline: float = math.inf, most_at_once: float = math.inf
    ) -> Iterator[tuple[Tag, Outcome]]:
        """Yield the outcome of each trial with its tag. The next trial is asked for only when it can start."""
        if self._executor is not None:
            yield from self._share(self._executor, trials, deadline, most_at_once)
            return
        while perf_counter() < deadline and (tagged := next(trials, None)):
            yield tagged[0], self._labelled(self._own.run(tagged[1]))

    def _labelled(self, outcome: Outcome) -> Outcome:
        """Code for another CPU has other times too."""
        return (
            outcome if outcome.cpu == self._target_cpu else outcome._replace(cpu=f"{outcome.cpu} as {self._target_cpu}")
        )

    def _submit(self, executor: Executor, trial: Trial) -> "Future[Outcome]":
        """Dask answers an equal call from memory, so each has a token of its own."""
        return executor.submit(run_trial, trial, self._name + uuid.uuid4().hex)

    def _share(
        self, executor: Executor, trials: Iterator[tuple[Tag, Trial]], deadline: float, most_at_once: float
    ) -> Iterator[tuple[Tag, Outcome]]:
        running: dict[Future[Outcome], tuple[Tag, Trial]] = {}
        try:
            while (left := deadline + _STARTING_SECONDS * (not self._workers) - perf_counter()) > 0:
                # An executor does not say how many workers it has. This finds out, and keeps them all busy.
                while len(running) < min(len(self._workers) * 3 // 2 + 1, most_at_once) and (new := next(trials, None)):
                    running[self._submit(executor, new[1])] = new
                if not running:
                    return
                for future in wait(running, None if left == math.inf else left, FIRST_COMPLETED).done:
                    tag, trial = running.pop(future)
                    if self._counts(outcome := future.result()):
                        yield tag, self._labelled(outcome)
                    else:
                        running[self._submit(executor, trial)] = tag, trial
        finally:
            for future in running:
                future.cancel()

    def _counts(self, outcome: Outcome) -> bool:
        if self._cpu is None and not outcome.is_reference:
            self._cpu = outcome.cpu
        if outcome.cpu == self._cpu:
            self._workers.add(outcome.worker)
            return True
        self._on_other_cpus.append(outcome)
        if not self._workers and len(self._on_other_cpus) >= _MOST_ON_OTHER_CPUS:
            kinds = ", ".join(dict.fromkeys(other.cpu for other in self._on_other_cpus))
            reason = (
                f"none is this machine's, {self._cpu}" if self._cpu else f"none can run the code: {outcome.message}"
            )
            raise TVMValueError(f"the executor's CPUs are {kinds}, and {reason}. Name theirs in the target, with -mcpu")
        return False
