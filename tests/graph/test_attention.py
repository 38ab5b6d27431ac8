"""The ways to spell attention become one call, and give what ONNX Runtime does."""

import numpy as np
import pytest
from support.onnx_models import assert_matches_runtime, floats, parse

import tvmlite
from tvmlite import relay
from tvmlite._graph.ir.nodes import is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes
from tvmlite._graph.passes.pipeline import optimize
from tvmlite._targets.target import Target

INPUTS = "float[b, 4, n, 8] q, float[b, 2, t, 8] k2, float[b, 2, t, 8] v2, bool[b, 1, n, t] m"
CONSTANTS = {
    **{name: np.float32(value) for name, value in {"c": 0.6, "two": 2, "zero": 0, "least": -3e38}.items()},
    "minus_inf": np.float32(-np.inf),
    "axis": np.int64([2]),
    "twice": np.int64([1, 1, 2, 1, 1]),
    "heads": np.int64([0, 4, -1, 8]),
}
REPEATS = {
    "expand": "{0}5 = Unsqueeze({0}2, axis) {0}6 = Expand({0}5, twice) {0} = Reshape({0}6, heads)",
    "tile": "{0}5 = Unsqueeze({0}2, axis) {0}6 = Tile({0}5, twice) {0} = Reshape({0}6, heads)",
    "in turns": "{0} = Concat<axis = 1>({0}2, {0}2)",
}
PRODUCT, MIX = "s = MatMul(q, kt)", "y = MatMul(p, v)"
SPELLINGS = {
    "eager": f"{PRODUCT} x = Div(s, two) a = Where(m, zero, least) l = Add(a, x) p = Softmax(l) {MIX}",
    "sdpa": f"""qs = Mul(q, c) ks = Mul(kt, c) s = MatMul(qs, ks) a = Where(m, zero, minus_inf) l = Add(s, a)
        w = Softmax(l) bad = IsNaN(w) p = Where(bad, zero, w) {MIX}""",
    "unguarded": f"{PRODUCT} l = Where(m, s, minus_inf) p = Softmax(l) {MIX}",
    "fill, then bias": f"{PRODUCT} x = Where(m, least, s) a = Cast<to = 1>(m) l = Add(x, a) p = Softmax(l) {MIX}",
    "bias, then fill": f"{PRODUCT} a = Cast<to = 1>(m) x = Add(s, a) l = Where(m, zero, x) p = Softmax(l) {MIX}",
    "softcap": f"{PRODUCT} x = Div(s, two) h = Tanh(x) l = Mul(h, two) p = Softmax(l) {MIX}",
    "halves": f"{PRODUCT} h = Cast<to = 10>(s) l = Cast<to = 1>(h) p = Softmax(l) {MIX}",
    "einsum": """s = Einsum<equation = "...jd,...id->...ij">(k, q) p = Softmax(s)
        y = Einsum<equation = "b h i j, b h j d -> b h i d">(p, v)""",
}
OTHERS = {
    "another sum": f"""{PRODUCT} p = Softmax(s) y = Einsum<equation = "bhij,bhid->bhjd">(p, q)""",
    "weights are read": f"{PRODUCT} p = Softmax(s) o = MatMul(p, v) most = ReduceMax(p) y = Add(o, most)",
    "another axis": f"{PRODUCT} p = Softmax<axis = 2>(s) {MIX}",
    "another guard": f"{PRODUCT} l = Where(m, s, minus_inf) w = Softmax(l) bad = IsNaN(w) p = Where(bad, c, w) {MIX}",
    "scaled bias": f"{PRODUCT} a = Cast<to = 1>(m) x = Add(s, a) l = Mul(x, two) p = Softmax(l) {MIX}",
}


def model_of(text, repeat="expand"):
    repeats = " ".join(REPEATS[repeat].format(name) for name in "kv")
    return parse(
        f"({INPUTS}) => (float[] y) {{ {repeats} kt = Transpose<perm = [0, 1, 3, 2]>(k) {text} }}", **CONSTANTS
    )


def calls_of(model):
    mod, _ = relay.frontend.from_onnx(model, freeze_params=True)
    return {node.op.name for node in graph_nodes(optimize(mod, None, Target("llvm"))["main"]) if is_operator_call(node)}


def inputs(batch, rows, keys):
    mask = floats(batch, 1, rows, keys) > 0
    mask[-1, :, 0] = False
    return [floats(batch, 4, rows, 8), floats(batch, 2, keys, 8), floats(batch, 2, keys, 8)[::-1, ::-1] * 2, mask]


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_is_one_call_without_copies(name):
    model = model_of(SPELLINGS[name])
    assert not calls_of(model) & {"nn.softmax", "matmul", "broadcast.expand", "transpose"}
    assert_matches_runtime(model, inputs(2, 1, 9), inputs(1, 20, 35), atol=1e-2 if name == "halves" else 1e-5)


@pytest.mark.parametrize("repeat, stays", [("tile", set()), ("in turns", {"concatenate"})])
def test_only_neighbours_share_a_head(repeat, stays):
    model = model_of(SPELLINGS["sdpa"], repeat)
    assert calls_of(model) & {"nn.attention", "tile", "concatenate"} == {"nn.attention", *stays}
    assert_matches_runtime(model, inputs(2, 3, 9))


@pytest.mark.parametrize("name", OTHERS)
def test_what_is_not_attention_stays(name):
    assert "nn.attention" not in calls_of(model_of(OTHERS[name]))


def test_batch_and_heads_may_be_one_axis_in_the_products():
    text = """(float[6, 5, 8] q, float[6, 8, 7] k, float[6, 7, 4] v, float[2, 1, 5, 7] bias) => (float[] y) {
        s = MatMul(q, k) tilted = Add(s, slopes) apart = Reshape(tilted, four) x = Add(apart, bias)
        l = Reshape(x, three) p = Softmax(l) y = MatMul(p, v) }"""
    model = parse(text, four=np.int64([2, 3, 5, 7]), three=np.int64([6, 5, 7]), slopes=floats(6, 1, 7))
    assert "nn.attention" in calls_of(model)
    assert_matches_runtime(model, [floats(6, 5, 8), floats(6, 8, 7), floats(6, 7, 4), floats(2, 1, 5, 7)])


def test_an_einsum_may_have_its_heads_anywhere():
    text = """(float[2, n, 3, 8] q, float[t, 2, 3, 8] k) => (float[] y) {
        s = Einsum<equation = "bihd,jbhd->bhij">(q, k) p = Softmax(s)
        y = Einsum<equation = "jbhd,bhij->ibhd">(k, p) }"""
    assert "nn.attention" in calls_of(parse(text))
    assert_matches_runtime(parse(text), [floats(2, 5, 3, 8), floats(7, 2, 3, 8)])


def test_what_follows_narrow_scores_keeps_its_range_and_precision():
    arrays = {"q": floats(2, 3, 8), "k": floats(2, 5, 8), "bias": floats(2, 3, 5)}
    arrays = {name: array.astype("float16") for name, array in arrays.items()}
    arrays |= {"penalty": np.full((2, 3, 5), -1e12, "float32"), "v": floats(2, 8, 5)}
    q, k, bias, penalty, v = params = [relay.var(name, shape=x.shape, dtype=x.dtype.name) for name, x in arrays.items()]
    weights = relay.nn.softmax(relay.cast(relay.nn.batch_matmul(q, k) + bias, "float32") + penalty)
    model = tvmlite.compile(tvmlite.IRModule.from_expr(relay.Function(params, relay.nn.batch_matmul(weights, v))))
    np.testing.assert_allclose(model(**arrays), np.stack([arrays["v"].mean(-1)] * 3, 1), atol=1e-5)
