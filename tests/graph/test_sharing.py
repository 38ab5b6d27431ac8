"""A weight is stored once, and equal calls run once."""

import numpy as np
import pytest
from support.onnx_models import assert_same, floats, parse, session
from support.processes import output_of

import tvmlite
from tvmlite import relay
from tvmlite._deploy.vm.compile import Draft
from tvmlite._frontends.source import import_source
from tvmlite._graph.ir.donation import donate

W = floats(2000, 384) / 32
X, IDS = floats(3, 384), np.int64([0, 1999, -1, 77])
SHARING = {
    "layers": ("float[n, 384] x", "t = Transpose(w)  u = Transpose(w)  p = MatMul(x, t)  s = Sin(x)  q = MatMul(s, u)"),
    "two names": ("float[n, 384] x", "p = Gemm<transB = 1>(x, w)  s = Sin(x)  q = Gemm<transB = 1>(s, same)"),
    "both ways": ("float[n, 384] x", "h = Gemm<transB = 1>(x, w)  p = MatMul(h, w)  q = Sin(x)"),
    "tied": ("int64[n] x", "h = Gather(w, x)  t = Transpose(w)  p = MatMul(h, t)  q = Sin(p)"),
    "tied by value": ("int64[n] x", "h = Gather(w, x)  p = MatMul(h, turned)  q = Sin(p)"),
}


@pytest.mark.parametrize("case", SHARING)
def test_a_shared_weight_is_stored_once(case, tmp_path):
    given, nodes = SHARING[case]
    text = f"({given}) => (float[n, m] y) {{ {nodes}  y = Add(p, q) }}"
    proto, x = parse(text, w=W, same=W.copy(), turned=W.T.copy()), IDS if "int64" in given else X
    tvmlite.compile(proto).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.15 * W.nbytes
    assert_same(tvmlite.load(tmp_path / "model")(x), session(proto).run(None, {"x": x}), atol=1e-4)


def test_weights_that_differ_in_one_bit_stay_apart():
    plus = np.zeros((100, 48), "float32")
    minus = plus.copy()
    minus[98, 47] = -0.0
    text = """(int64[n] x) => (float[n, 48] a, float[n, 48] b, float[n, 100] y) {
        a = Gather(plus, x)  b = Gather(minus, x)  y = Gemm<transB = 1>(a, plus) }"""
    a, b, _ = tvmlite.compile(parse(text, plus=plus, minus=minus))(np.int64([98]))
    assert (np.signbit(a).sum(), np.signbit(b).sum()) == (0, 1)


def test_equal_calls_run_once_by_default():
    x = relay.var("x", shape=(4, 8))
    model = tvmlite.compile(tvmlite.IRModule.from_expr(relay.Tuple([relay.nn.softmax(x), relay.nn.softmax(x)])))
    assert [kernel.calls for kernel in model.profile(floats(4, 8)).kernels] == [1]
    assert not np.shares_memory(*model(floats(4, 8)))


def test_compiling_a_file_holds_its_weights_about_once(tmp_path):
    layers = " ".join(f"h{n + 1} = MatMul(h{n}, w{n})" for n in range(24))
    weights = {f"w{n}": np.full((1024, 1024), n, "float32") for n in range(24)}
    proto = parse(f"(float[n, 1024] h0) => (float[n, 1024] h24) {{ {layers} }}", **weights)
    (tmp_path / "large.onnx").write_bytes(proto.SerializeToString())
    (tmp_path / "small.onnx").write_bytes(parse("(float[n] x) => (float[n] y) { y = Neg(x) }").SerializeToString())
    script = f"""
        import tvmlite
        for name in "small", "large":
            tvmlite.compile({str(tmp_path)!r} + f"/{{name}}.onnx")
            print(*(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
    """
    before, after = map(int, output_of(script))
    assert (after - before) * 1024 < 1.6 * (tmp_path / "large.onnx").stat().st_size


def test_compiling_leaves_the_callers_own_graph_whole():
    x = relay.var("x", shape=X.shape)
    module = tvmlite.IRModule.from_expr(relay.nn.dense(x, relay.const(W)))
    for _ in range(2):
        np.testing.assert_allclose(tvmlite.compile(module)(X), X @ W.T, atol=1e-4)


def test_the_graph_that_a_file_was_optimized_to_can_be_compiled_again():
    """The tuner does so, and its passes must not free weights that the model still needs."""
    module, *_ = import_source(parse("(float[3, 384] x) => (float[3, 2000] y) { y = Gemm<transB = 1>(x, w) }", w=W))
    donate(module["main"], but=())
    with tvmlite.transform.PassContext(disabled_pass=["AlterOpLayout"]):
        draft = Draft(module, None, "llvm", ["main"])
    tvmlite.compile(tvmlite.IRModule(draft.functions))
    np.testing.assert_allclose(draft.finish().routine("main")((X,), {})[0], X @ W.T, atol=1e-4)
