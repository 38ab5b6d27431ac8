"""Quantized models: exact integer sums against NumPy, and whole layers against ONNX Runtime."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_models import assert_matches_runtime, assert_same, floats, parse, session

import tvmlite
from tvmlite import TVMError
from tvmlite._targets.target import as_target

HOST = as_target("llvm").machine
TARGETS = ["llvm", *(["llvm -mcpu=haswell", "llvm -mcpu=x86-64"] if HOST.has("avx2") else [])]
F, U = np.float32, np.uint8


def integers(dtype, *shape, most=None):
    """Return bytes over their whole range, or up to `most`: without VNNI, ONNX Runtime saturates on larger weights."""
    least, greatest = (np.iinfo(dtype).min, np.iinfo(dtype).max) if most is None else (-most, most)
    return np.random.default_rng([*shape, 1]).integers(least, greatest, shape, dtype, endpoint=True)


def scales(count):
    return np.linspace(0.002, 0.004, count, dtype="float32")


def kernels(model, *inputs):
    return tvmlite.compile(model).profile(*inputs).kernels


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "data, weight, most, zero", [("uint8", "int8", None, 0), ("uint8", "int8", 64, 0), ("int8", "uint8", None, None)]
)
def test_a_product_is_exact_at_the_ends_of_the_ranges(target, data, weight, most, zero):
    a, w = integers(data, 13, 70), integers(weight, 70, 37, most=most)
    a[0], w[:, 0], w[:, 1] = a.max(), w.min(), w.max()
    a_zero, w_zero = np.array(7, data), integers(weight, 37) if zero is None else np.array(zero, weight)
    text = f"({data}[n, 70] a, {data} z) => (int32[n, 37] y) {{ y = MatMulInteger(a, w, z, wz) }}"
    model = tvmlite.compile(parse(text, w=w, wz=w_zero), target=target)
    np.testing.assert_array_equal(model(a, a_zero), (a.astype(int) - a_zero) @ (w.astype(int) - w_zero))


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize(
    "data, weight, sizes, filters, attributes",
    [
        ("uint8", "int8", (3, 9, 8), (20, 3, 3, 3), "pads = [1, 0, 2, 1], strides = [2, 1]"),
        ("int8", "uint8", (16, 6, 7), (24, 16, 2, 3), "pads = [1, 1, 1, 1], dilations = [2, 1]"),
        ("int8", "int8", (19, 6, 7), (19, 1, 3, 3), "pads = [1, 1, 1, 1], group = 19"),
        ("uint8", "uint8", (8, 6, 7), (16, 1, 3, 3), "pads = [1, 1, 1, 1], group = 8, strides = [2, 2]"),
        ("uint8", "uint8", (12, 11), (10, 6, 3), "pads = [2, 0], group = 2"),
        ("uint8", "int8", (5, 4, 4), (2, 5, 1, 1), "group = 1"),
    ],
)
def test_a_convolution_is_exact(target, data, weight, sizes, filters, attributes):
    x, w, w_zero = integers(data, 2, *sizes), integers(weight, *filters), integers(weight, filters[0])
    given = ", ".join(map(str, sizes))
    text = f"({data}[n, {given}] x) => (y) {{ y = ConvInteger<{attributes}>(x, w, z, wz) }}"
    result = tvmlite.compile(parse(text, w=w, z=np.array(9, data), wz=w_zero), target=target)(x)
    # Floats hold these sums exactly.
    plain = parse(f"(float[n, {given}] x) => (y) {{ y = Conv<{attributes}>(x, w) }}", w=(F(w).T - w_zero).T)
    np.testing.assert_array_equal(result, session(plain).run(None, {"x": F(x) - 9})[0])


def test_data_of_the_wrong_depth_is_refused_at_run_time():
    model = tvmlite.compile(parse("(uint8[3, k] a) => (y) { y = MatMulInteger(a, w) }", w=np.ones((8, 5), "int8")))
    assert (model(np.ones((3, 8), "uint8")) == 8).all()
    with pytest.raises(TVMError, match="7"):
        model(np.ones((3, 7), "uint8"))


def test_a_sum_that_could_leave_int32_is_widened():
    a, w = np.full((1, 70_000), 255, "uint8"), np.full((70_000, 4), 127, "int8")
    text = "(uint8[1, 70000] a) => (y) { y = QLinearMatMul(a, one, z, w, one, wz, s, z) }"
    model = parse(text, w=w, one=F(1), z=U(0), wz=np.int8(0), s=F(2**24))
    assert tvmlite.compile(model)(a).tolist() == [[round(70_000 * 255 * 127 / 2**24)] * 4]


def test_a_bias_that_could_leave_int32_is_widened():
    text = "(uint8[1, 8, 1, 1] x) => (y) { y = QLinearConv(x, one, z, w, one, wz, s, z, b) }"
    weights = {"w": np.ones((8, 8, 1, 1), "int8"), "b": np.full(8, 2**31 - 9, "int32"), "wz": np.int8(0)}
    model = tvmlite.compile(parse(text, one=F(1), z=U(0), s=F(2**24), **weights))
    assert (model(np.full((1, 8, 1, 1), 255, "uint8")) == 128).all()


def test_a_run_whose_sums_could_leave_int32_is_refused():
    model = tvmlite.compile(parse("(uint8[1, k] a, uint8[k, 1] b) => (y) { y = MatMulInteger(a, b) }"))
    assert model(np.full((1, 33_025), 255, "uint8"), np.full((33_025, 1), 255, "uint8")) == 33_025 * 255**2
    with pytest.raises(TVMError, match="33026 products could overflow int32"):
        model(np.ones((1, 33_026), "uint8"), np.ones((33_026, 1), "uint8"))


@pytest.mark.parametrize(
    "call",
    [
        "QLinearConv(x, many, z, w, s, z, s, z)",
        "QLinearConv(x, s, zeros, w, s, z, s, z)",
        "QLinearConv(x, s, z, w, many, z, s, z)",
        "QLinearConv(x, s, z, w, s, zeros, s, z)",
        "QLinearConv(x, s, z, w, s, z, many, z)",
        "QLinearConv(x, s, z, w, s, z, s, zeros)",
        "QLinearMatMul(x, s, z, m, many, z, s, z)",
        "QLinearMatMul(x, many, z, m, s, z, s, z)",
        "MatMulInteger(x, m, z, zeros)",
        "MatMulInteger(x, m, z, m)",
        "MatMulInteger(x, m, m)",
        "QLinearMatMul(x, s, z, m, square, z, s, z)",
        "QLinearMatMul(x, square, z, m, s, z, s, z)",
        "DequantizeLinear(x, many)",
        "com.microsoft.QLinearAdd(x, s, z, x, many, z, s, z)",
        "com.microsoft.QGemm(m, s, z, m, many, z)",
        "com.microsoft.MatMulIntegerToFloat(x, m, s, many)",
    ],
)
def test_parameters_of_the_wrong_size_are_refused_with_their_node(call):
    weights = {"w": integers("uint8", 8, 4, 1, 1), "m": integers("uint8", 5, 5), "zeros": np.zeros(3, "uint8")}
    weights["square"] = scales(25).reshape(5, 5)
    model = parse(f"(uint8[1, 4, 5, 5] x) => (y) {{ y = {call} }}", s=F(1), z=U(0), many=scales(3), **weights)
    model.graph.node[0].name = "/the/layer"
    with pytest.raises(TVMError, match="/the/layer"):
        tvmlite.compile(model)


BLOCK = """(uint8[n, 16, 6, 6] x) => (y) {
    a = DequantizeLinear(x, s, z)  v = DequantizeLinear<axis = 0>(w, ws)  c = DequantizeLinear<axis = 0>(b, bs)
    conv = Conv<pads = [1, 1, 1, 1]>(a, v, c)  clipped = Clip(conv, low, high)
    q = QuantizeLinear(clipped, t, z)  d = DequantizeLinear(q, t, z)
    sum = Add(a, d)  r = QuantizeLinear(sum, u, z)  e = DequantizeLinear(r, u, z)
    pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(e)  p = QuantizeLinear(pooled, u, z)
    f = DequantizeLinear(p, u, z)  rows = Flatten(f)  g = QuantizeLinear(rows, u, z)  h = DequantizeLinear(g, u, z)
    matrix = DequantizeLinear<axis = 1>(m, ws)  product = MatMul(h, matrix)  y = QuantizeLinear(product, t, z) }"""


def block(**changes):
    weights = {"w": integers("int8", 16, 16, 3, 3, most=63), "m": integers("int8", 144, 16, most=63), "ws": scales(16)}
    numbers = {"s": F(0.02), "t": F(0.071), "u": F(0.083), "z": U(120), "low": F(-1), "high": F(6)}
    bias = {"b": np.arange(-8000, 8000, 1000, "int32"), "bs": F(0.02) * scales(16)}
    return parse(BLOCK, **weights | numbers | bias | changes)


@pytest.mark.parametrize("changes", [{}, {"bs": 0.03 * scales(16)}], ids=["usual", "bias of another scale"])
def test_pairs_of_conversions_become_integer_layers(changes):
    x, model = integers("uint8", 2, 16, 6, 6), block(**changes)
    difference = tvmlite.compile(model)(x).astype(int) - session(model).run(None, {"x": x})[0]
    assert np.abs(difference).max() <= 1 and difference.astype(bool).mean() < 0.2
    assert not any("float" in kernel.result for kernel in kernels(model, x))


@pytest.mark.parametrize(
    "body",
    [
        "f = Concat<axis = 1>(a, b)",
        "f = Transpose<perm = [0, 2, 1]>(a)",
        "f = Relu(a)",
        "f = Slice(b, first, last, first)",
        "t = Transpose<perm = [0, 2, 1]>(b)  f = MatMul(a, t)",
        "f = AveragePool<kernel_shape = [3]>(a)",
    ],
)
def test_what_stands_between_conversions_keeps_its_meaning(body):
    text = f"""(int8[n, 9, 12] x) => (y) {{
        a = DequantizeLinear(x, s, z)  b = DequantizeLinear(x, other)  {body}  y = QuantizeLinear(f, s, z) }}"""
    weights = {"s": F(1 / 16), "other": F(1 / 512), "z": np.int8(-5), "first": np.int64([1]), "last": np.int64([7])}
    model, x = parse(text, 21, **weights), integers("int8", 2, 9, 12, most=63)
    assert_same(tvmlite.compile(model)(x), ReferenceEvaluator(model).run(None, {"x": x}))


def microsoft(call, **weights):
    numbers = {"s": F(0.0213), "t": F(0.0371), "u": F(0.0517), "fine": F(1 / 256), "z": U(120), "k": U(3), "zero": U(0)}
    return parse(f"(uint8[n, 6, 5, 8] x, uint8[5, 1] v) => (y) {{ y = com.microsoft.{call} }}", **numbers | weights)


@pytest.mark.parametrize(
    "call",
    [
        "QLinearAdd(x, s, z, x, t, k, u, z)",
        "QLinearAdd(v, s, zero, x, t, k, u, zero)",
        "QLinearMul(x, s, z, v, t, k, u, z)",
        "QLinearAveragePool<kernel_shape = [3, 2], pads = [1, 0, 1, 1], strides = [2, 1]>(x, s, z, t, z)",
        "QLinearAveragePool<kernel_shape = [2, 2], channels_last = 1>(x, s, z, t, z)",
        "QLinearGlobalAveragePool(x, s, z, fine, z)",
        "QLinearGlobalAveragePool<channels_last = 1>(x, s, z, fine, z)",
        "QLinearConcat<axis = -2>(t, z, x, s, k, x, t, z)",
        "QLinearSigmoid(x, s, z, fine, zero)",
        "QLinearLeakyRelu<alpha = 0.2>(x, s, z, t, z)",
        "QLinearSoftmax<axis = 1, opset = 13>(x, s, z, fine, zero)",
        "QLinearSoftmax<axis = 2, opset = 11>(x, s, z, fine, zero)",
        "QLinearWhere(mask, x, s, z, v, t, k, u, z)",
    ],
)
def test_onnx_runtimes_operators_on_bytes(call):
    model, inputs = (
        microsoft(call, mask=floats(8) > 0),
        {"x": integers("uint8", 2, 6, 5, 8), "v": integers("uint8", 5, 1)},
    )
    result, (expected,) = tvmlite.compile(model)(**inputs), session(model).run(None, inputs)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    difference = result.astype(int) - expected
    assert np.abs(difference).max() <= 1 and difference.astype(bool).mean() < 0.02


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.QGemm<alpha = 0.5>(q, s, z, w, ws, wz, c, step, z)",
        "t = Transpose(q)  v = Transpose(w)  y = com.microsoft.QGemm<transA = 1, transB = 1>(t, s, z, v, ws, wz, c)",
        "y = com.microsoft.MatMulIntegerToFloat(q, w, s, ws, z, wz, ws)",
        'y = com.microsoft.DynamicQuantizeMatMul(x, w, ws, "", ws)',
        "p = com.microsoft.QuantizeLinear(x, s, z)  y = com.microsoft.DequantizeLinear(p, s, z)",
        "y = QLinearMatMul(q, s, z, w, ws, wz, step, z)",
    ],
)
def test_products_of_dynamically_quantized_data(body):
    text = f"(float[n, 40] x) => (y) {{ q, s, z = DynamicQuantizeLinear(x)  {body} }}"
    weights = {"w": integers("int8", 40, 24, most=63), "wz": integers("int8", 24, most=5), "ws": scales(24)}
    model = parse(text, c=np.arange(24, dtype="int32") * 99, step=F(0.03), **weights)
    assert_matches_runtime(model, [floats(7, 40)], [np.zeros((1, 40), "float32")])


def test_layers_share_a_weight_of_one_byte_each(tmp_path):
    w = integers("uint8", 512, 512)
    layers = " ".join(f"h{n + 1} = com.microsoft.DynamicQuantizeMatMul(h{n}, w, s, z)" for n in range(3))
    model = parse(f"(float[n, 512] h0) => (h3) {{ {layers} }}", w=w, s=F(0.001), z=U(131))
    compiled, x = tvmlite.compile(model), floats(3, 512)
    compiled.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.5 * w.nbytes
    assert_same(compiled(x), session(model).run(None, {"h0": x}), atol=0.05)


def test_attention_on_quantized_inputs():
    text = """(float[b, n, 16] x, int32[b] ends) => (y) { q, s, z = DynamicQuantizeLinear(x)
        y = com.microsoft.QAttention<num_heads = 2>(q, w, bias, s, ws, ends, z, wz) }"""
    weights = {"w": integers("int8", 16, 48, most=63), "wz": integers("int8", 48, most=5), "ws": scales(48)}
    assert_matches_runtime(parse(text, bias=floats(48), **weights), [floats(2, 5, 16), np.int32([5, 3])])


def test_quantized_embeddings():
    text = """(int32[b, n] ids, int32[b, n] kinds) => (y, ends) { y, ends = com.microsoft.QEmbedLayerNormalization(
        ids, kinds, words, places, words, g, g, kinds, s, t, t, s, t, z, z, k, k, z) }"""
    tables = {"words": integers("uint8", 9, 16), "places": integers("uint8", 7, 16), "g": integers("uint8", 16)}
    model = parse(text, s=F(0.01), t=F(0.02), z=U(128), k=U(99), **tables)
    assert_matches_runtime(model, [np.int32([[8, 0, 3]]), np.int32([[1, 1, 0]])])


@pytest.mark.parametrize("each", [(), (32,)], ids=["per tensor", "per channel"])
def test_a_dynamically_quantized_lstm(each):
    text = """(float[n, 1, 12] x) => (y, h) { y, h = com.microsoft.DynamicQuantizeLSTM
        <hidden_size = 8, direction = "bidirectional">(x, w, r, b, "", "", "", "", s, z, s, z) }"""
    weights = {"w": integers("int8", 2, 12, 32, most=63), "r": integers("int8", 2, 8, 32, most=63), "b": floats(2, 64)}
    model = parse(text, s=abs(floats(2, *each)) / 99, z=np.zeros((2, *each), "int8"), **weights)
    assert_matches_runtime(model, [floats(6, 1, 12)], atol=2e-3)


def test_an_operator_with_loops_of_its_own_reads_dequantized_values():
    x = integers("uint8", 3, 5)
    text = "(uint8[3, 5] x) => (y) { d = DequantizeLinear(x, s, z)  y = CumSum(d, axis) }"
    model = tvmlite.compile(parse(text, s=F(0.5), z=U(9), axis=np.int64(1)))
    np.testing.assert_array_equal(model(x), np.cumsum((F(x) - 9) / 2, axis=1))


def test_layers_with_their_channels_last():
    text = """(uint8[n, 9, 8, 6] x) => (y) {
        c = com.microsoft.QLinearConv<channels_last = 1, group = 2, pads = [1, 0, 2, 1]>(x, s, z, w, ws, wz, s, z, b)
        y = com.microsoft.NhwcMaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>(c) }"""
    weights = {"w": integers("int8", 10, 3, 3, 2, most=64), "b": np.arange(10, dtype="int32") * 99, "wz": np.int8(0)}
    assert_matches_runtime(parse(text, s=F(0.5), z=U(120), ws=scales(10), **weights), [integers("uint8", 2, 9, 8, 6)])
