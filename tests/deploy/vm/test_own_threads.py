"""A model's own number of threads."""

import copy
import os
import pickle
import threading

import numpy as np
import pytest
from support.graphs import ANY, module, tensor

import tvmlite

DATA = np.arange(1 << 20, dtype="float32")


def negation():
    return tvmlite.compile(module([x := tensor("x", ANY)], -x))


def threads_started_by(call):
    before = set(os.listdir("/proc/self/task"))
    np.testing.assert_array_equal(call(DATA), -DATA)
    return len(set(os.listdir("/proc/self/task")) - before)


@pytest.fixture(autouse=True)
def seven_in_the_process():
    tvmlite.runtime.set_num_threads(7)
    negation()(DATA)
    yield
    tvmlite.runtime.set_num_threads(None)


def test_each_model_has_the_threads_that_it_asks_for_and_the_process_keeps_its_own():
    first, second = negation(), negation()
    first.num_threads, second.num_threads = 3, 5
    assert (first.num_threads, second.num_threads, negation().num_threads) == (3, 5, None)
    assert [threads_started_by(model) for model in (first, second, negation(), first)] == [2, 4, 0, 0]
    first.num_threads = None
    assert threads_started_by(first) == 0 and tvmlite.runtime.num_threads() == 7


def test_one_thread_leaves_the_pool_of_the_process_alone():
    model = negation()
    tvmlite.runtime.set_num_threads(6)
    model.num_threads = 1
    assert threads_started_by(model) == 0 and threads_started_by(negation()) == 5


def test_the_number_may_change_during_calls_and_holds_after_a_fork():
    model, done, wrong = negation(), threading.Event(), []
    caller = threading.Thread(target=lambda: wrong.extend(model(DATA)[-1] + DATA[-1] for _ in iter(done.is_set, True)))
    caller.start()
    for count in [2, None, 4, 3] * 10:
        model.num_threads = count
        model(DATA)
    if (child := os.fork()) == 0:
        try:
            os._exit(threads_started_by(model))
        finally:
            os._exit(99)
    done.set()
    caller.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2 and not any(wrong)


@pytest.mark.parametrize("duplicate", [copy.copy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_and_pickles_keep_the_number_for_calls_by_name_too(duplicate):
    model = negation()
    model.num_threads = 3
    other = duplicate(model)
    assert other.num_threads == 3 and threads_started_by(lambda data: other.run(data)["output"]) == 2


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", 10**6])
def test_a_bad_number_is_refused_and_changes_nothing(count):
    model = negation()
    model.num_threads = 2
    with pytest.raises(tvmlite.TVMError, match="num_threads: expected None or an integer"):
        model.num_threads = count
    assert model.num_threads == 2
