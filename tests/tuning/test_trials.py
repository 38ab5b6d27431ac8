"""A candidate that misbehaves costs one trial, in our own worker and in an executor's."""

import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import pytest
from support.processes import children

import tvmlite
from tvmlite import te, tir
from tvmlite._tuning.arrays import discrepancy
from tvmlite._tuning.bench import Bench
from tvmlite._tuning.trials import Duel, Fault, MadeUp, Outcome, Repeats, Setting, Trial, program
from tvmlite._tuning.worker import kind_of
from tvmlite.target import Target

HOST = Target("llvm")


def computing(value):
    A = te.placeholder((64,))
    B = te.compute((64,), lambda i: value(A[i]))
    return program(te.create_schedule(B.op), [A, B])


def calling(*call):
    A = te.placeholder((64,))
    B = te.extern((64,), [A], lambda ins, outs: tir.call_extern("int32", *call), dtype="float32")
    return program(te.create_schedule(B.op), [A, B])


def trial(candidate, reference=None, timing=Duel(0.001)):  # noqa: B008
    setting = Setting(reference or computing(lambda a: a * 2), "llvm", 1, [MadeUp((64,), "float32")] * 2)
    return Trial(setting.packed(), candidate, timing)


CANDIDATES = {
    "the same code": (lambda: computing(lambda a: a * 2), Fault.NONE),
    "crashes": (lambda: calling("abort"), Fault.RUN),
    "exits": (lambda: calling("exit", 0), Fault.RUN),
    "hangs": (lambda: calling("pause"), Fault.RUN_TIMEOUT),
    "prints, and writes nothing": (lambda: calling("putchar", 65), Fault.WRONG_ANSWER),
    "is a little wrong": (lambda: computing(lambda a: a * 2.01), Fault.WRONG_ANSWER),
    "does not link": (lambda: calling("no_such_function"), Fault.BUILD),
    "other code": (lambda: computing(lambda a: a + a * 1.0000001), Fault.NONE),
}


@pytest.mark.parametrize("threads", [0, 2])
def test_each_fault_is_told_apart_and_no_process_stays(threads):
    before, trials = children(), ((name, trial(make())) for name, (make, _) in CANDIDATES.items())
    with ThreadPoolExecutor(2) as pool, Bench(HOST, pool if threads else None) as bench:
        outcomes = dict(bench.run(trials))
    assert {name: outcome.fault for name, outcome in outcomes.items()} == {n: f for n, (_, f) in CANDIDATES.items()}
    assert "SIGABRT" in outcomes["crashes"].message and not any(one.is_reference for one in outcomes.values())
    assert not outcomes["the same code"].code and outcomes["other code"].code and outcomes["other code"].ratio > 0
    assert children() <= before


def test_a_fault_of_the_reference_is_not_the_candidates():
    good = computing(lambda a: a)
    trials = enumerate([trial(good, calling("abort")), trial(good, good, Repeats(2, 3, 0))])
    with Bench(HOST) as bench:
        (_, first), (_, second) = bench.run(trials)
    assert first.is_reference and first.fault == Fault.RUN and len(second.costs) == 3


def test_a_worker_that_is_killed_between_trials_is_replaced():
    with Bench(HOST) as bench:
        for _, outcome in bench.run((None, trial(computing(lambda a: a * 2))) for _ in range(2)):
            assert not outcome.fault
            bench._own._process.kill()
            bench._own._process.wait()


def test_a_reference_that_hangs_in_an_executor_ends_with_the_budget():
    before, endless = children(), trial(calling("pause"), calling("pause"))
    with ThreadPoolExecutor(1) as pool, Bench(HOST, pool) as bench:
        assert list(bench.run(iter([(None, endless)]), deadline=time.perf_counter())) == []
    assert children() <= before


class Cluster(Executor):
    """Answers each trial from the next of some kinds of CPU."""

    def __init__(self, *kinds):
        self.kinds, self.count = kinds, 0

    def submit(self, function, *arguments):
        future, self.count = Future(), self.count + 1
        future.set_result(Outcome((1.0,), cpu=self.kinds[self.count % len(self.kinds)], worker=str(self.count % 3)))
        return future


@pytest.mark.parametrize("target", ["llvm", "llvm -mtriple=riscv64-linux-gnu"])
def test_times_from_unlike_cpus_are_never_mixed(target):
    with Bench(Target(target), Cluster("one", "another", kind_of(HOST.machine.cpu))) as bench:
        outcomes = dict(bench.run((number, None) for number in range(10)))
    assert sorted(outcomes) == list(range(10))
    expected = kind_of(HOST.machine.cpu) if target == "llvm" else "another"
    assert {outcome.cpu.partition(" as ")[0] for outcome in outcomes.values()} == {expected}


def test_a_cluster_with_no_such_cpu_is_named():
    with pytest.raises(tvmlite.TVMError, match="CPUs are other.*-mcpu"), Bench(HOST, Cluster("other")) as bench:
        list(bench.run(iter([(0, None)])))


def test_code_that_cannot_run_here_needs_an_executor():
    with pytest.raises(tvmlite.TVMError, match="riscv64.*executor"):
        Bench(Target("llvm -mtriple=riscv64-linux-gnu"))


@pytest.mark.parametrize(
    "result, expected, is_right",
    [
        ([np.nan, np.inf, 1e-9, 100.001], [np.nan, np.inf, 0, 100], True),
        ([np.nan, 1], [1, 1], False),
        ([1e38, 1], [np.inf, 1], False),
        ([np.inf, 2], [np.inf, 1], False),
    ],
)
def test_results_may_differ_by_rounding_alone(result, expected, is_right):
    assert (discrepancy(np.float32(result), np.float32(expected), "float32").elements == 0) == is_right
