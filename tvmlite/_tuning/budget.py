"""Spends trials on some kernels, each in proportion to its time, and keeps what it learns."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter

from tvmlite._deploy.store import Store
from tvmlite._runtime.measuring.progress import is_watched, progress
from tvmlite._runtime.measuring.tuning_report import KernelGain, TuningReport
from tvmlite._tuning.bench import Bench
from tvmlite._tuning.kernel_tuner import DUEL_SECONDS, FINALISTS, KernelTuner
from tvmlite._tuning.search import Point
from tvmlite._tuning.trials import Outcome, Trial

FINAL_SECONDS = 0.08
# A worker prepares the arrays of each kernel anew, so it gets several trials of one in a row.
_TRIALS_IN_A_ROW = 8


class Budget:
    """Tunes for `seconds` from `start`, less those that earlier tunings of these kernels have left in the store."""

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
            finals = min(0.12 * self.seconds, 2 * FINALISTS * 1.5 * FINAL_SECONDS * len(self._tuners))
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
        seconds = min(max((end - perf_counter()) / (3 * count or 1), DUEL_SECONDS), FINAL_SECONDS)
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
