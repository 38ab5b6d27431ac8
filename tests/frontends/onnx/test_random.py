"""The random operators: their distributions, and which of their numbers are new."""

import copy
import ctypes
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.onnx_models import parse
from support.peers import require

import tvmlite
from tvmlite import relay
from tvmlite._graph.ir.build import call

COUNT = 200_000


def drawing(nodes, inputs="", outputs="y", **weights):
    return tvmlite.compile(parse(f"({inputs}) => ({outputs}) {{ {nodes} }}", **weights))


def test_the_generator_is_threefry():
    hashed = require("jax.extend.random").threefry_2x32(np.uint32([7, 0xDEADBEEF]), np.uint32([3, 1]))
    key = call(
        "random.fold_in", relay.const(np.uint64(0xDEADBEEF << 32 | 7), "uint64"), relay.const(2**32 + 3, "int64")
    )
    assert tvmlite.compile(tvmlite.IRModule.from_expr(key))() == np.asarray(hashed).view("uint64")[0]


@pytest.mark.parametrize("code, element", [(1, "float32"), (10, "float16"), (11, "float64")])
def test_distributions(code, element):
    nodes = f"""y = RandomNormal<shape = [2, {COUNT // 2}], mean = 3.0, scale = 2.0, dtype = {code}, seed = 1.0>()
        z = RandomUniformLike<low = -1.0, high = 3.0, seed = 1.0>(y)"""
    normal, uniform = drawing(nodes, outputs="y, z")()
    assert normal.dtype == uniform.dtype == element
    assert uniform.min() >= -1 and uniform.max() < 3
    oracle, levels = np.random.default_rng(0), np.linspace(0.01, 0.99, 50)
    for ours, theirs in (normal, oracle.normal(3, 2, COUNT)), (uniform, oracle.uniform(-1, 3, COUNT)):
        values = ours.astype("float64").ravel()
        np.testing.assert_allclose(np.quantile(values, levels), np.quantile(theirs, levels), atol=0.06)
        assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.01
    assert abs(np.corrcoef(normal.ravel(), uniform.ravel())[0, 1]) < 0.01


def test_bernoulli():
    chances = np.float32([0, 0.2, 0.9, 1])
    drawn = drawing("y = Bernoulli<dtype = 9, seed = 0.0>(p)", "float[n, 4] p")(np.tile(chances, (COUNT, 1)))
    assert drawn.dtype == bool and not drawn[:, 0].any() and drawn[:, 3].all()
    np.testing.assert_allclose(drawn.mean(axis=0), chances, atol=0.005)


def test_multinomial():
    chances = np.float32([[0, 0.25, 0, 0.75, 0], [0.1, 0.2, 0.3, 0.1, 0.3]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances) + 200
    drawn = drawing(f"y = Multinomial<sample_size = {COUNT}, seed = 5.0>(x)", "float[n, c] x")(logits)
    assert drawn.dtype == "int32" and set(drawn[0]) == {1, 3}
    np.testing.assert_allclose([np.bincount(row, minlength=5) / COUNT for row in drawn], chances, atol=0.005)


def test_multinomial_refuses_a_row_without_chances():
    with pytest.raises(tvmlite.TVMError, match="Multinomial node"):
        drawing("y = Multinomial(x)", "float[1, 2] x")(np.float32([[np.nan, 1]]))


def test_dropout_in_training_mode():
    model = drawing("y, kept = Dropout<seed = 3>(x, r, on)", "float[n] x, bool on", "y, kept", r=np.float32(0.75))
    x = np.arange(COUNT, dtype="float32")
    y, kept = model(x, True)
    assert kept.mean() == pytest.approx(0.25, abs=0.005)
    np.testing.assert_array_equal(y, x * kept * 4)
    np.testing.assert_array_equal(model(x, False)[0], x)


NOISE = "RandomUniform<shape = [2], dtype = 11{}>()"


@pytest.mark.parametrize("seed", ["", ", seed = 4.0"])
def test_no_two_nodes_trips_or_calls_draw_the_same(seed):
    noise = NOISE.format(seed)
    text = f"""() => (a, b, c, d, rows) {{
        a = {noise}  b = {noise}  c = local.Noise()  d = local.Noise()
        rows = Loop(three, "") <body = outer (i, bool go) => (go, row) {{
            row = Loop(three, "") <body = inner (j, bool on) => (on, item) {{ item = {noise} }}> }}> }}"""
    function = f'<domain: "local", opset_import: ["" : 18]> Noise () => (y) {{ y = {noise} }}'
    model = tvmlite.compile(parse(text, functions=function, three=3))
    with ThreadPoolExecutor(4) as pool:
        drawn = np.concatenate([x.ravel() for results in pool.map(lambda _: model(), range(20)) for x in results])
    assert len(set(drawn)) == len(drawn) == 20 * 26


@pytest.mark.parametrize("seed, repeats", [("", False), (", seed = 4.0", True)])
def test_a_seed_repeats_the_calls_of_a_fresh_model(seed, repeats, tmp_path):
    model = drawing(f"y = {NOISE.format(seed)}")
    first = [model().tolist() for _ in range(3)]
    model.save(tmp_path / "noise.tvmlite")
    others = [drawing(f"y = {NOISE.format(seed)}"), copy.copy(model), pickle.loads(pickle.dumps(model))]
    for other in (*others, tvmlite.load(tmp_path / "noise.tvmlite")):
        assert other.inputs == ()
        assert ([other().tolist() for _ in range(3)] == first) == repeats


@pytest.mark.parametrize("kind", ["debug", "graph", "vm"])
def test_the_executors_draw_after_a_user_has_folded_constants(kind):
    module, _ = relay.frontend.from_onnx(parse(f"() => (y) {{ y = {NOISE.format('')} }}"))
    run = relay.create_executor(kind, relay.transform.FoldConstant()(module)).evaluate()
    assert run().numpy().tolist() != run().numpy().tolist()


def test_a_library_draws_what_its_model_does(tmp_path):
    class Tensor(ctypes.Structure):
        _fields_ = ("data", ctypes.POINTER(ctypes.c_double)), ("shape", ctypes.c_int64 * 1)

    model = drawing(f"y = {NOISE.format(', seed = 4.0')}  z = {NOISE.format('')}", outputs="y, z")
    model.export_library(tmp_path / "libnet.so")
    library, outputs = ctypes.CDLL(str(tmp_path / "libnet.so")), (Tensor * 2)()
    for _ in range(2):
        assert library.net_run(None, outputs) == 0
        seeded, unseeded = model()
        assert outputs[0].data[:2] == seeded.tolist() and outputs[1].data[:2] != unseeded.tolist()


def test_firmware_is_refused(tmp_path):
    with pytest.raises(tvmlite.TVMError, match="draws random numbers"):
        tvmlite.aot.export(parse(f"() => (y) {{ y = {NOISE.format('')} }}"), tmp_path)
