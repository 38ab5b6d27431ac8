"""A model that keeps tensors between calls."""

import copy
import ctypes
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.graphs import module, tensor
from support.libraries import Library

import tvmlite
from tvmlite import relay
from tvmlite._deploy.vm.compile import compile_executable
from tvmlite._deploy.vm.model import Model
from tvmlite.contrib.graph_executor import GraphModule

SIZE = 70_000  # So that a file of it is mapped.
START = np.arange(SIZE, dtype="float32")


def with_state(inputs, outputs, old, new, initial):
    mod = module([*inputs, *old], relay.Tuple([*outputs, *new]))
    return Model(compile_executable(mod, None, None, ["main"], state=initial), "main")


@pytest.fixture(scope="module")
def compiled():
    """It returns the total at an index. Each call adds its step to all totals, and swaps the step with a spare."""
    index, totals = relay.var("index", shape=(1,), dtype="int64"), tensor("totals", SIZE)
    step, spare = tensor("step"), tensor("spare")
    new, initial = [totals + step, spare, step], [START, np.array(1, "float32"), np.array(10, "float32")]
    return with_state([index], [relay.gather(totals, 0, index)], [totals, step, spare], new, initial)


@pytest.fixture
def model(compiled):
    return copy.copy(compiled)


def stream(model, calls=3):
    return [model([2]).item() for _ in range(calls)]


def test_calls_pass_the_state_on_until_a_reset(model):
    assert ([info.name for info in model.inputs], len(model.outputs)) == (["index"], 1)
    assert stream(model, 4) == [2, 3, 13, 14]
    model.reset()
    assert stream(model) == [2, 3, 13]


def test_failed_and_profiled_calls_leave_the_state(model):
    model([0])
    for bad in [SIZE], [[0]], [0, 1]:
        with pytest.raises(tvmlite.TVMError):
            model(bad)
    assert model.profile([0]).kernels
    assert stream(model) == [3, 13, 14]


def test_copies_and_files_start_streams_of_their_own(model, tmp_path):
    model([0])
    model.save(path := tmp_path / "net.tvmlite")
    for other in copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), tvmlite.load(path):
        assert stream(other) == [2, 3, 13]
        other.reset()
        assert stream(other) == [2, 3, 13]
    assert stream(model) == [3, 13, 14]
    graph = GraphModule(tvmlite.runtime.load_module(path)["default"](tvmlite.cpu()))
    graph.run()
    graph.run()
    assert graph.get_output(0).numpy() == 1


def test_threads_take_turns(model):
    with ThreadPoolExecutor(4) as pool:
        seen = sorted(pool.map(lambda _: model([2]).item(), range(200)))
    assert seen == stream(copy.copy(model), 200)


def test_an_output_shares_no_memory_with_the_state():
    old, initial = tensor("old", SIZE), START.copy()
    model = with_state([], [new := old + old], [old], [new], [initial])
    initial[:] = model()[:] = 0
    np.testing.assert_array_equal(model(), 4 * START)


def test_a_state_keeps_its_type():
    old = tensor("old", 2)
    with pytest.raises(tvmlite.TVMError, match="the state 'old' must keep its type"):
        with_state([], [old], [old], [relay.concatenate([old, old], 0)], [START[:2]])


def test_a_library_keeps_the_state(model, tmp_path):
    model.export_library(path := tmp_path / "libnet.so", options=["-Wall", "-Wextra", "-Werror"])
    library = Library(path)

    def call(index):
        return library(np.int64(index), like=[START])[0]

    assert stream(call) == [2, 3, 13]
    assert library.failure(library.inputs(bad := np.int64([SIZE])))[0] == 1, bad
    assert stream(call, 1) == [14]
    ctypes.CDLL(str(path)).net_reset()
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: call([2]).item(), range(200))) == stream(tvmlite.load(path), 200)
