"""A cache that is fed back grows in place, and no array that a caller holds changes. NumPy is the oracle."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.onnx_models import assert_same, floats, parse, session
from support.processes import output_of

import tvmlite

STEP = """(float[b, 3, t, 8] past, float[b, 3, n, 8] new) => (float[b, 3, u, 8] present, float[b, 3, n, u] scores) {
    present = Concat<axis = 2>(past, new)  keys = Transpose<perm = [0, 1, 3, 2]>(present)
    scores = MatMul(new, keys) }"""
rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def model():
    return tvmlite.compile(parse(STEP))


def step(model, past, count=1):
    """Return the next cache, after checking it and what was computed from it."""
    new, before = rng.standard_normal((len(past), 3, count, 8), "float32"), past.copy()
    present, scores = model(past, new)
    np.testing.assert_array_equal(present, np.concatenate([before, new], 2), strict=True)
    np.testing.assert_allclose(scores, new @ present.swapaxes(2, 3), atol=1e-4)
    return present


def warm(model, batch=2):
    past = floats(batch, 3, 0, 8)
    for _ in range(6):
        past = step(model, past)
    return past


def test_a_cache_moves_only_when_its_room_runs_out(model):
    past, moves = warm(model), 0
    for _ in range(300):
        address = past.ctypes.data
        past = step(model, past)
        moves += past.ctypes.data != address
        assert past.flags.writeable
    assert 0 < moves < 8


def test_a_caller_who_keeps_every_cache_gets_arrays_of_their_own(model):
    kept = [floats(2, 3, 5, 8)]
    for _ in range(6):
        kept.append(step(model, kept[-1]))
    assert all(array.flags.c_contiguous and array.flags.writeable for array in kept)
    assert not any(np.shares_memory(a, b) for a, b in zip(kept, kept[1:]))


def test_two_caches_that_share_memory_are_read_only_until_one_goes(model):
    old = warm(model)
    new = step(model, old)
    for array in old, new, new[0]:
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    del new, array
    old[:, :, 2] = 7
    assert (step(model, old)[:, :, 2] == 7).all()


@pytest.mark.parametrize("view_of", [lambda array: array[:, 1], memoryview])
def test_a_write_through_an_earlier_view_does_not_reach_the_next_cache(model, view_of):
    old = warm(model)
    view = view_of(old)
    new = step(model, old)
    np.asarray(view)[...] = np.nan
    assert np.isfinite(new).all()


@pytest.mark.parametrize("batch", [1, 2])
def test_whatever_a_caller_does_each_array_keeps_its_values(model, batch):
    held = [warm(model, batch)]
    expected = [held[0].copy()]
    others = [
        copy.copy,
        lambda a: pickle.loads(pickle.dumps(a)),
        lambda a: a[::-1].copy(),
        lambda a: a[:, :, :-2].copy(),
    ]
    for action in rng.choice(["feed", "branch", "drop", "write", "other"], 1500, p=[0.6, 0.1, 0.15, 0.1, 0.05]):
        place = rng.integers(len(held))
        if action == "feed":
            held[place] = step(model, held[place], rng.integers(3))
            expected[place] = held[place].copy()
        elif action == "branch":
            held.append(step(model, held[place]))
            expected.append(held[-1].copy())
        elif action == "drop" and len(held) > 1:
            del held[place], expected[place]
        elif action == "write" and held[place].flags.writeable:
            held[place] += 1
            expected[place] += 1
        elif action == "other":
            held[place], expected[place] = map(others[rng.integers(4)], (held[place], expected[place]))
        assert all(map(np.array_equal, held, expected))


def test_threads_branch_from_one_cache(model):
    def go_on(past):
        for _ in range(30):
            past = step(model, past)

    for _ in range(5):
        start = warm(model)
        before = start.copy()
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(go_on, [start] * 4))
        np.testing.assert_array_equal(start, before)


def test_a_failed_call_and_other_kinds_of_argument_lose_nothing(model):
    past = warm(model)
    with pytest.raises(tvmlite.TVMError):
        model(past, floats(5, 3, 1, 8))
    for _ in range(4):
        address, before = past.ctypes.data, past.copy()
        past, _ = model(past, floats(2, 3, 1, 8).tolist())
        np.testing.assert_array_equal(past, np.concatenate([before, floats(2, 3, 1, 8)], 2))
    assert past.ctypes.data == address
    step(model, past[:, :, :4])


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    "also", ["Relu(present)", "Relu(past)", "Identity(present)", "Concat<axis = 1>(present, present)"]
)
def test_any_axis_and_any_other_reader(axis, also):
    text = f"""(int32[a, b, c] past, int32[d, e, f] new) => (int32[g, h, i] present, int32[j, k, l] y) {{
        present = Concat<axis = {axis}>(past, new)  y = {also} }}"""
    model, peer = tvmlite.compile(parse(text)), session(parse(text))
    past = rng.integers(-9, 9, (3, 4, 5), "int32")
    for _ in range(6):
        new = rng.integers(-9, 9, (3, 4, 5), "int32")
        expected = peer.run(None, {"past": past.copy(), "new": new})
        past, other = model(past, new)
        assert_same((past, other), expected)
        assert not np.shares_memory(past, other)


GROUPED = """(float[b, n, 64] q, float[b, n, 32] k, float[b, 2, t, 16] keys, float[b, 2, t, 16] values, int32[b] last,
    int32 total) => (float[b, n, 64] y, float[b, 2, u, 16] more_keys, float[b, 2, u, 16] more_values) {
    v = Neg(k)  y, more_keys, more_values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
        q, k, v, keys, values, last, total) }"""


@pytest.mark.parametrize(
    "held, lag, moves", [(0, 0, False), (0, 2, True), (20, 0, True)], ids=["full", "padded", "fixed"]
)
def test_the_cache_of_grouped_attention_grows_in_place_unless_what_it_holds_would_change(held, lag, moves):
    model, peer = tvmlite.compile(parse(GROUPED)), session(parse(GROUPED))
    past, total = [np.zeros((2, 2, held, 16), "float32") for _ in range(2)], 0
    for count in 4, *[1] * 8:
        total += count
        q, k = (rng.standard_normal((2, count, width), "float32") for width in (64, 32))
        lengths = np.int32([total - 1, total - 1 - lag]), np.array(total, "int32")
        before, address = [array.copy() for array in past], past[0].ctypes.data
        expected = peer.run(None, dict(zip([info.name for info in model.inputs], [q, k, *before, *lengths])))
        y, *present = model(q, k, *past, *lengths)
        assert all(map(np.array_equal, past, before))
        # What lies in the padding is not defined.
        assert_same((y[0], y[1, : count - lag or 1]), (expected[0][0], expected[0][1, : count - lag or 1]))
        for ours, theirs in zip(present, expected[1:]):
            assert_same((ours[0], ours[1, :, : total - lag]), (theirs[0], theirs[1, :, : total - lag]))
        past, ours = present, None
    assert (past[0].ctypes.data != address) == moves


def test_a_cache_that_is_appended_to_another_leaves_its_spare_room_behind():
    graph = """(float[2, p, 4] a, float[2, q, 4] b, float[2, 1, 4] new) => (float[2, t, 4] c, float[2, u, 4] d) {
        c = Concat<axis = 1>(a, new)  d = Concat<axis = 1>(b, c) }"""
    model, first, second = tvmlite.compile(parse(graph)), floats(2, 0, 4), floats(2, 0, 4)
    for _ in range(6):
        new = rng.standard_normal((2, 1, 4), "float32")
        expected = np.concatenate([second, first, new], 1)
        first, second = model(first, second, new)
        np.testing.assert_array_equal(second, expected, strict=True)


def test_saved_models_and_libraries_grow_caches_too(model, tmp_path):
    model.save(tmp_path / "model")
    model.export_library(tmp_path / "libnet.so")
    for other in tvmlite.load(tmp_path / "model"), tvmlite.load(tmp_path / "libnet.so"):
        past = warm(other)
        assert np.shares_memory(past, step(other, past))


def test_growing_can_be_turned_off():
    with tvmlite.transform.PassContext(disabled_pass=["GrowCaches"]):
        assert warm(tvmlite.compile(parse(STEP))).flags.c_contiguous


def test_warm_calls_fault_in_few_pages_and_hoarded_results_are_given_back(tmp_path):
    text = """(float[n, 256] x) => (float[n, 256] a, float[n, 256] b, float[n, 256] c) {
        a = Neg(x)  b = Abs(x)  c = Identity(a) }"""
    tvmlite.compile(parse(text)).save(tmp_path / "model")
    script = f"""
        import resource, numpy, tvmlite
        model, x = tvmlite.load({str(tmp_path / "model")!r}), numpy.ones((40000, 256), "float32")
        pages = lambda: int(open("/proc/self/statm").read().split()[1])
        faults = []
        for count in range(1000, 1100):
            held = model(x[:count])
            faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
        before = pages()
        held = [model(x) for _ in range(8)]
        hoard = pages() - before
        del held
        kept = pages() - before
        del model
        print((faults[-1] - faults[9]) / 90, kept / hoard, (pages() - before) / hoard)
    """
    faults, kept, left = map(float, output_of(script))
    assert faults < 10  # The results fill 750 pages.
    assert kept < 0.3 and left < 0.02
