"""Fixtures that time tvmlite beside its peers, and the tables that a run prints and writes to bench/results/.

A ratio is the peer's figure over ours, so more is better. A run that misses a floor exits with status 1.
"""

import gc
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import pytest
from harness.results import RESULTS, Report, Row

# No cache may answer a timed compile.
os.environ.pop("TVMLITE_CACHE_DIR", None)

SHORTEST_SAMPLE = 0.002
# The idle workers of a thread pool spin for a while, and would take a core from the next side.
COOL_DOWN = 0.12

# A function to call, or a pair (make_inputs, function) for work that needs fresh inputs each time.
Side = Callable[[], object] | tuple[Callable[[], Sequence[object]], Callable[..., object]]


class Timer:
    """Takes samples of one side. `prepare` does all that must not be timed."""

    def __init__(self, side: Side, cool_down: float) -> None:
        self.make_inputs, self.function = side if isinstance(side, tuple) else (None, side)
        self.cool_down, self.calls = cool_down, 1
        self.inputs: Sequence[object] = ()
        self.samples: list[float] = []
        # The first calls warm the caches, and show how many calls make a sample long enough to time.
        for _ in range(1 if self.make_inputs else 2):
            self.inputs = self.make_inputs() if self.make_inputs else ()
            self.sample()
        if self.make_inputs is None:
            self.calls = math.ceil(SHORTEST_SAMPLE / max(self.samples[-1], 1e-7))
        self.samples.clear()

    def prepare(self) -> None:
        time.sleep(self.cool_down)
        if self.make_inputs:
            self.inputs = self.make_inputs()
        elif self.cool_down:
            self.function()

    def sample(self) -> None:
        function, inputs, calls = self.function, self.inputs, range(self.calls)
        start = time.perf_counter()
        for _ in calls:
            result = function(*inputs)
        self.samples.append((time.perf_counter() - start) / self.calls)
        # Freeing the result is no part of the work.
        del result


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


REPORT = Report()


@pytest.fixture
def report() -> Report:
    return REPORT


@pytest.fixture(params=[1, 2], ids=["1-thread", "2-threads"])
def threads(request: pytest.FixtureRequest) -> Iterator[int]:
    """Run the test on 1 and on 2 threads, in tvmlite, BLAS, OpenMP, and torch if it has been imported."""
    from threadpoolctl import threadpool_limits

    from tvmlite._core.run.thread_pool import set_num_threads

    set_num_threads(request.param)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(request.param)
    with threadpool_limits(request.param):
        yield request.param
    set_num_threads(None)


@pytest.fixture
def compare(benchmark, request: pytest.FixtureRequest) -> Callable[..., Row]:
    """Return a function that times tvmlite and its peers in turn, and records the medians of ours and the best peer."""
    is_threaded = "threads" in request.fixturenames and request.getfixturevalue("threads") > 1
    has_series = False

    def run(
        table: str,
        work: str,
        ours: Side,
        peers: dict[str, Side],
        *,
        floor: float | None = None,
        goal: float | None = None,
        rounds: int = 9,
    ) -> Row:
        nonlocal has_series
        own = Timer(ours, COOL_DOWN * is_threaded)
        others = {name: Timer(side, COOL_DOWN * is_threaded) for name, side in peers.items()}

        def before_our_turn() -> None:
            for timer in others.values():
                timer.prepare()
                timer.sample()
            own.prepare()

        with without_garbage_collection():
            # pytest-benchmark keeps one series for each test.
            if not has_series:
                has_series = True
                benchmark.pedantic(own.sample, setup=before_our_turn, rounds=rounds)
                if benchmark.stats is not None:
                    # It timed whole batches, and takes no count of iterations beside a setup. Save the time of a call.
                    benchmark.stats.stats.data[:] = own.samples
                    benchmark.stats.iterations = own.calls
            while len(own.samples) < rounds:
                before_our_turn()
                own.sample()
        medians = {name: statistics.median(timer.samples) for name, timer in others.items()}
        best = min(medians, key=medians.__getitem__)
        return REPORT.record(table, work, statistics.median(own.samples), medians[best], best, floor=floor, goal=goal)

    return run


def pytest_sessionfinish(session: pytest.Session) -> None:
    for table in REPORT.tables():
        table.save(RESULTS)
    if any(row.misses_floor for row in REPORT.rows) and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    for table in REPORT.tables():
        lines = [table.header, *(row.cells() for row in table.rows)]
        widths = [max(map(len, column)) for column in zip(*lines)]
        terminalreporter.section(table.name)
        for line in lines:
            terminalreporter.write_line("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())
