import copy
import os
import pickle
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.graphs import ANY, module, numbers, runner, tensor

import tvmlite
from tvmlite import relay, te
from tvmlite._runtime.file_format import SMALLEST_MAPPED
from tvmlite.relay.loops import while_loop

weight = numbers(8, 8)


def expected(data):
    return np.sort(np.maximum(data @ weight.T, 0)) + data


@pytest.fixture(scope="module")
def model():
    x = tensor("self", te.size_var("batch"), 8)
    return tvmlite.compile(module([x], relay.sort(relay.nn.relu(relay.nn.dense(x, relay.const(weight)))) + x))


@pytest.fixture(scope="module")
def count_up():
    n = relay.var("n", "int64")
    loop = while_loop(lambda i: i < n, [relay.var("i", "int64")], lambda i: [i + relay.const(1, "int64")])
    return tvmlite.compile(module([n], loop(relay.const(0, "int64"))))


def test_a_model_describes_itself(model):
    assert [(info.name, info.shape, info.dtype) for info in model.inputs] == [("self", ("batch", 8), "float32")]
    assert model.outputs[0].shape == ("batch", 8) and "batch" in repr(model)
    np.testing.assert_array_equal(model(self=numbers(2, 8)), expected(numbers(2, 8)))


def test_threads_call_one_model_at_once(model):
    batches = [numbers(rows, 8) for rows in range(0, 400, 5)]
    with ThreadPoolExecutor(4) as threads:
        for data, result in zip(batches, threads.map(model, batches)):
            np.testing.assert_array_equal(result, expected(data))


def test_threads_compile_one_graph_at_once():
    x = y = tensor("x", ANY)
    for _ in range(300):
        y = relay.reshape(y, relay.shape_of(x))
    with ThreadPoolExecutor(3) as threads:
        runs = list(threads.map(lambda mod: runner("vm", mod), [module([x], y)] * 3))
    assert [run(np.float32([1, 2])).tolist() for run in runs] == [[1, 2]] * 3


def test_a_profile_has_a_row_for_each_kernel(model):
    profile = model.profile(numbers(4, 8))
    assert {"sort": 1, "add": 1}.items() <= {kernel.name: kernel.calls for kernel in profile.kernels}.items()
    assert "dense" in str(profile) and str(profile).splitlines()[-1].startswith("total")


def test_tail_calls_outnumber_the_limit_on_depth(count_up):
    assert count_up(1_100_000) == (1_100_000,)


def test_an_endless_loop_can_be_interrupted(count_up):
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            count_up(2**62)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert count_up(2) == (2,)


def test_an_endless_recursion_is_an_error():
    mod, main, n = tvmlite.IRModule(), relay.GlobalVar("main"), relay.var("n", "int32")
    mod[main] = relay.Function([n], -main(n), relay.scalar_type("int32"))
    with pytest.raises(tvmlite.TVMError, match="never end"):
        tvmlite.compile(mod)(1)


@pytest.mark.parametrize("length", [ANY, 1 << 20])
def test_a_chain_reuses_its_memory(length):
    x = y = tensor("x", length)
    for _ in range(50):
        y = -y
    with tvmlite.transform.PassContext(opt_level=0):
        chain = tvmlite.compile(module([x], relay.sum(y)))
    data, faults = np.ones(1 << 20, "float32"), []
    for _ in range(2):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        assert chain(data) == 1 << 20
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    pages = data.nbytes // resource.getpagesize()
    assert faults[0] < 4 * pages and faults[1] < pages // 4


def test_a_saved_model_loads_without_generating_code(model, tmp_path):
    model.save(tmp_path / "model")
    with tvmlite.testing.record_phases() as phases:
        loaded = tvmlite.load(tmp_path / "model")
    assert set(phases) == {"link"} and loaded.inputs == model.inputs
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
    np.testing.assert_array_equal(loaded(numbers(3, 8)), expected(numbers(3, 8)))
    with pytest.raises(tvmlite.TVMError, match="'self' must be"):
        loaded(numbers(3, 7))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-200], lambda data: data[:300] + b"!" + data[301:], lambda _: b""]
)
def test_a_damaged_file_is_refused(model, tmp_path, damage):
    path = tmp_path / "damaged"
    model.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(tvmlite.TVMError, match="damaged"):
        tvmlite.load(path)


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_a_model_pickles_under_a_public_name(model, protocol):
    data = pickle.dumps(model, protocol)
    with tvmlite.testing.record_phases() as phases:
        restored = pickle.loads(data)
    assert set(phases) == {"link"} and b"tvmlite._" not in data
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(restored))(numbers(3, 8)), expected(numbers(3, 8)))


def test_buffers_out_of_band_are_checked_and_then_not_needed(model):
    buffers = []
    data = pickle.dumps(model, 5, buffer_callback=buffers.append)
    received = [bytearray(buffer) for buffer in buffers]
    restored = pickle.loads(data, buffers=received)
    (weights,) = (buffer for buffer in received if len(buffer) == weight.nbytes)
    weights[:] = bytes(len(weights))
    np.testing.assert_array_equal(restored(numbers(3, 8)), expected(numbers(3, 8)))
    with pytest.raises(tvmlite.TVMError, match="pickled model is altered"):
        pickle.loads(data, buffers=received)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_another_model_on_the_same_weights(model, duplicate):
    twin = duplicate(model)
    assert twin is not model and twin._executable is model._executable
    np.testing.assert_array_equal(twin(numbers(3, 8)), expected(numbers(3, 8)))


def test_outputs_come_by_name(model):
    x = tensor("x", 2)
    nested = tvmlite.compile(module([x], relay.Tuple([-x, relay.Tuple([x + x])])))
    results = {name: array.tolist() for name, array in nested.run(x=np.float32([1, 2])).items()}
    assert results == {"output.0": [-1, -2], "output.1.0": [2, 4]}
    assert list(model.run(numbers(2, 8))) == ["output"]


TABLE_SIZE = SMALLEST_MAPPED // 4


def lookup(value):
    """Return a model that is large enough to be mapped, and gives `value` for any index."""
    index = tensor("index", 1, dtype="int32")
    return tvmlite.compile(module([index], relay.take(relay.const(np.full(TABLE_SIZE, value, "float32")), index)))


@pytest.fixture
def path(tmp_path):
    lookup(1).save(tmp_path / "table")
    return tmp_path / "table"


def test_the_weights_are_mapped_for_as_long_as_the_model_lives(path):
    descriptors, loaded = os.listdir("/proc/self/fd"), tvmlite.load(path)
    assert loaded([7]) == 1 and str(path) in Path("/proc/self/maps").read_text()
    del loaded
    assert str(path) not in Path("/proc/self/maps").read_text() and len(os.listdir("/proc/self/fd")) <= len(descriptors)


def test_saving_over_a_file_touching_it_and_deleting_it_disturb_nobody(path):
    loaded = tvmlite.load(path)
    os.utime(path, (1, 1))
    assert loaded([7]) == 1
    loaded.save(path)
    lookup(2).save(path)
    assert (loaded([7]), tvmlite.load(path)([7])) == (1, 2)
    path.unlink()
    assert pickle.loads(pickle.dumps(loaded))([7]) == 1


@pytest.mark.parametrize("size", [0, 5000, None])
def test_a_file_that_is_overwritten_in_place_gives_an_error_and_no_number(path, size):
    os.utime(path, (1, 1))
    loaded = tvmlite.load(path)
    lookup(2).save(path.with_name("other"))
    path.write_bytes(path.with_name("other").read_bytes()[:size])
    for use in lambda: loaded([TABLE_SIZE - 1]), lambda: loaded.save(path), lambda: pickle.dumps(loaded):
        with pytest.raises(tvmlite.TVMError, match="table' was overwritten"):
            use()
