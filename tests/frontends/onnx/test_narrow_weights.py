"""Weights of 2 to 16 bits under activations in floats, against NumPy and ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto
from support.onnx_models import assert_matches_runtime, floats, parse, session

import tvmlite
from tvmlite import relay

HASWELL = "llvm -mcpu=haswell"
# One row, a few, and enough for a weight to be widened once for all.
ROWS = (1, 5, 37)


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape).astype("int8" if low < 0 else "uint8")


def nbits_model(length, channels, bits=4, block=32, level=0, kind="float", optional="", **changed):
    blocks, element = -(-length // block), "float16" if kind == "float16" else "float32"
    weights = {
        "w": integers(0, 256, channels, blocks, block * bits // 8),
        "s": (floats(channels * blocks) / 2**bits).astype(element),
        "z": integers(0, 256, channels * -(-blocks * bits // 8)),
        "real_z": (floats(channels * blocks) + 8).astype(element),
        "b": floats(channels).astype(element),
    }
    attributes = f"K = {length}, N = {channels}, bits = {bits}, block_size = {block}, accuracy_level = {level}"
    text = f"""({kind}[2, n, {length}] x) => ({kind}[2, n, {channels}] y) {{
        y = com.microsoft.MatMulNBits<{attributes}>(x, w, s{optional}) }}"""
    model = parse(text, **weights | changed)
    model.graph.node[0].name = "/layer"
    return model


def rounded_to_int8(x, block):
    blocks = np.pad(x, [(0, 0), (0, 0), (0, -x.shape[-1] % block)]).reshape(*x.shape[:2], -1, block)
    peaks = np.abs(blocks).max(-1, keepdims=True)
    return (np.rint(blocks * (127 / peaks)) * (peaks / 127)).reshape(*x.shape[:2], -1)[..., : x.shape[-1]]


NBITS = [
    {"length": 128, "channels": 96},
    {"length": 150, "channels": 70, "block": 16, "optional": ', z, "", b'},
    {"length": 300, "channels": 33, "block": 128, "optional": ", z"},
    {"length": 100, "channels": 50, "bits": 8, "optional": ", z"},
    {"length": 160, "channels": 64, "bits": 2, "block": 64},
    {"length": 40, "channels": 3},
    {"length": 1024, "channels": 2},
]


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("case", NBITS, ids=str)
def test_matmul_nbits_rounds_its_activations_only_if_told_to(case, level):
    exact, model = session(nbits_model(**case)), tvmlite.compile(nbits_model(**case, level=level))
    for rows in ROWS:
        x = floats(2, rows, case["length"])
        (expected,) = exact.run(None, {"x": rounded_to_int8(x, case.get("block", 32)) if level else x})
        np.testing.assert_allclose(model(x), expected, atol=1e-4)


@pytest.mark.parametrize("target", [HASWELL, "c"])
@pytest.mark.parametrize("bits", [4, 8])
def test_integer_sums_do_not_saturate(target, bits):
    highest = np.full((64, 4, 4 * bits), 255, "uint8")
    exact, rounding = (nbits_model(128, 64, bits, level=level, w=highest) for level in (0, 4))
    x = np.repeat(np.float32([1, -1]), 3 * 128).reshape(2, 3, 128)
    np.testing.assert_allclose(
        tvmlite.compile(rounding, target=target)(x), session(exact).run(None, {"x": x})[0], atol=1e-3
    )


def test_rounded_activations_keep_zeros_and_what_is_not_a_number():
    x = np.zeros((2, 2, 128), "float32")
    x[1, 0, 5], x[1, 1, 70] = np.nan, np.inf
    y = tvmlite.compile(nbits_model(128, 96, level=4))(x)
    assert not y[0].any() and not np.isfinite(y[1]).any()


@pytest.mark.parametrize("level", [0, 4])
def test_matmul_nbits_on_float16(level):
    model = nbits_model(128, 96, level=level, kind="float16", optional=', z, "", b')
    assert_matches_runtime(model, [floats(2, 3, 128).astype("float16")], atol=0.1 if level else 0.02)


def test_zero_points_may_be_floats():
    assert_matches_runtime(nbits_model(128, 24, optional=", real_z"), [floats(2, 3, 128)], atol=1e-4)


def test_rows_of_the_wrong_length_are_refused():
    proto = nbits_model(128, 96, level=4)
    proto.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "length"
    with pytest.raises(tvmlite.TVMError):
        tvmlite.compile(proto)(floats(2, 3, 256))
    with pytest.raises(tvmlite.TVMError, match="/layer.*rows of 128 floats"):
        tvmlite.compile(proto, shapes={"x": (2, 3, 256)})


def test_weights_may_be_parameters():
    proto, x = nbits_model(128, 96, optional=", z"), floats(2, 3, 128)
    mod, params = relay.frontend.from_onnx(proto, {"x": x.shape}, freeze_params=False)
    got = tvmlite.compile(mod)(x=x, **{name: value.numpy() for name, value in params.items()})
    np.testing.assert_allclose(got, session(proto).run(None, {"x": x})[0], atol=1e-4)


@pytest.mark.parametrize(
    "changed, message",
    [
        ({"w": integers(0, 256, 96, 4, 15)}, "packed weights must have 96 × 64 elements"),
        ({"w": integers(-5, 5, 96, 4, 16)}, "must be a uint8 array"),
        ({"s": floats(96)}, "scales must have 96 × 4 elements"),
        ({"z": integers(0, 256, 96 * 4)}, "zero points must have 96 × 2 elements"),
        ({"b": floats(1)}, "bias must have 96 elements"),
        ({"block": 24}, "block_size must be a power of two"),
    ],
)
def test_operands_of_the_wrong_size_are_refused_with_the_node(changed, message):
    with pytest.raises(tvmlite.TVMError, match=f"/layer.*{message}"):
        tvmlite.compile(nbits_model(128, 96, optional=', z, "", b', **changed))


def with_packed(model, kind, **arrays):
    for name, array in arrays.items():
        model.graph.initializer.append(onnx.helper.make_tensor(name, kind, array.shape, array.ravel().tolist()))
    return model


RANGES = {
    TensorProto.INT4: (-8, 8),
    TensorProto.UINT4: (0, 16),
    TensorProto.INT8: (-128, 128),
    TensorProto.INT2: (-2, 2),
}


@pytest.mark.parametrize("kind", RANGES)
@pytest.mark.parametrize("axis, block", [(0, 32), (1, 0), (0, 0), (1, 16)])
def test_a_product_with_a_dequantized_weight(kind, axis, block):
    w = integers(*RANGES[kind], 101, 75)
    sizes = [-(-size // block) if n == axis else size for n, size in enumerate(w.shape)] if block else [w.shape[axis]]
    s, z = floats(*sizes) / RANGES[kind][1], integers(*RANGES[kind], *sizes)
    text = f"""(float[n, 101] x) => (float[n, 75] y) {{
        v = DequantizeLinear<axis = {axis}, block_size = {block}>(w, s, z)  y = MatMul(x, v) }}"""
    model = tvmlite.compile(with_packed(parse(text, 25, s=s), kind, w=w, z=z))

    def spread(array):
        return array.repeat(block, axis)[:101, :75] if block else np.expand_dims(array, 1 - axis)

    for x in (floats(rows, 101) for rows in ROWS):
        np.testing.assert_allclose(model(x), x @ ((np.float32(w) - spread(z)) * spread(s)), atol=1e-4)


@pytest.mark.parametrize(
    "body", ["v = DequantizeLinear(w, s)  y = Gather(v, i)", "v = Gather(w, i)  y = DequantizeLinear(v, s)"]
)
def test_rows_of_an_int4_table(body):
    w, i = integers(-8, 8, 300, 33), np.int64([7, 0, -1])
    model = with_packed(
        parse(f"(int64[n] i) => (float[n, 33] y) {{ {body} }}", 21, s=np.float32(0.5)), TensorProto.INT4, w=w
    )
    np.testing.assert_array_equal(tvmlite.compile(model)(i), w[i] / 2)


@pytest.mark.parametrize("zero_point", ["", ", z"])
@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4, TensorProto.UINT8])
def test_gather_block_quantized(kind, zero_point):
    limits, per_element = RANGES.get(kind, (0, 256)), 2 if kind == TensorProto.UINT8 else 1
    text = f"""(int64[2, n] i) => (float[2, n, 64] y) {{
        y = com.microsoft.GatherBlockQuantized<block_size = 16>(w, i, s{zero_point}) }}"""
    w, z = integers(*limits, 300, 64 // per_element), integers(*limits, 300, 4 // per_element)
    assert_matches_runtime(
        with_packed(parse(text, 21, s=floats(300, 4)), kind, w=w, z=z), [np.int64([[7, 0], [-1, 9]])]
    )


def test_a_transposed_uint4_table_is_not_taken_for_bytes():
    text = "(int64[1] i) => (y) { v = Transpose(w)  y = com.microsoft.GatherBlockQuantized<block_size = 32>(v, i, s) }"
    model = with_packed(parse(text, 21, s=floats(9, 1)), TensorProto.UINT4, w=integers(0, 16, 16, 9))
    assert_matches_runtime(model, [np.int64([7])])


@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4, TensorProto.INT2])
def test_quantizing_to_less_than_a_byte_saturates(kind):
    text = f"""(float[n, 7] x) => (y, plain) {{ q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)
        r = QuantizeLinear<output_dtype = {kind}>(x, s)  plain = DequantizeLinear(r, s) }}"""
    (least, end), x, s, z = RANGES[kind], 4 * floats(9, 7), np.full(7, 0.25, "float32"), integers(*RANGES[kind], 7)
    y, plain = tvmlite.compile(with_packed(parse(text, 25, s=s), kind, z=z))(x)
    np.testing.assert_array_equal(y, (np.clip(np.rint(x / s) + z, least, end - 1) - z) * s)
    np.testing.assert_array_equal(plain, np.clip(np.rint(x / s), least, end - 1) * s)


def test_four_bits_cannot_leave_a_model():
    model = parse("(float[4] x) => (y) { y = QuantizeLinear(x, s, z) }", 21, s=np.float32(1))
    with pytest.raises(tvmlite.TVMError, match="on int4"):
        tvmlite.compile(with_packed(model, TensorProto.INT4, z=np.int8(0)))


def test_packed_data_that_is_cut_short_is_refused():
    model = parse("(float[4] x) => (float[4, 4] y) { y = DequantizeLinear(w, s) }", 21, s=np.float32(1))
    model.graph.initializer.add(name="w", data_type=TensorProto.INT4, dims=[4, 4], raw_data=bytes(7))
    with pytest.raises(tvmlite.TVMError, match="'w' of shape"):
        tvmlite.compile(model)


WIDENED = {
    "float16": "v = Cast<to = 1>(w)",
    "bfloat16": "v = Cast<to = 1>(w)",
    "int8": "v = DequantizeLinear<axis = 0>(w, s)",
}


def narrow_and_wide(kind, *shape):
    narrow = (floats(*shape) * 20).clip(-127, 127).astype(getattr(ml_dtypes, kind, kind))
    scale = floats(shape[0])
    wide = narrow.astype("float32")
    return {"w": narrow, "s": scale}, (wide.T * scale).T if kind == "int8" else wide


@pytest.mark.parametrize("kind", WIDENED)
@pytest.mark.parametrize(
    "layer, data, weight",
    [
        ("Gemm<transB = 1>(x, v)", (30, 700), (1000, 700)),
        ("Conv<pads = [1, 1, 1, 1]>(x, v)", (1, 256, 5, 5), (300, 256, 3, 3)),
        ("Conv<group = 4>(x, v)", (1, 1024, 9), (512, 256, 5)),
    ],
)
def test_a_narrow_weight_stays_narrow_in_a_saved_model(kind, layer, data, weight, tmp_path):
    (narrow, wide), x = narrow_and_wide(kind, *weight), floats(*data)
    header = f"(float{list(data)} x) => (y)"
    tvmlite.compile(parse(f"{header} {{ {WIDENED[kind]}  y = {layer} }}", **narrow)).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.15 * narrow["w"].nbytes
    (expected,) = session(parse(f"{header} {{ y = {layer} }}", v=wide)).run(None, {"x": x})
    np.testing.assert_allclose(tvmlite.load(tmp_path / "model")(x), expected, atol=0.02)


@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.INT8])
def test_a_tied_embedding_is_stored_once(kind, tmp_path):
    w, s, i = integers(*RANGES[kind], 2000, 1024), floats(2000, 8) / 100, np.int64([7, 1999, -3])
    text = """(int64[n] i) => (float[n, 2000] y) {
        v = DequantizeLinear<block_size = 128>(w, s)  x = Gather(v, i)  t = Transpose(v)  y = MatMul(x, t) }"""
    model = parse(text, 21, s=s, w=w.astype(onnx.helper.tensor_dtype_to_np_dtype(kind)))
    tvmlite.compile(model).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.15 * model.ByteSize()
    table = w * s.repeat(128, 1)
    np.testing.assert_allclose(tvmlite.load(tmp_path / "model")(i), table[i] @ table.T, atol=2e-3)


def test_a_recurrent_layer_keeps_its_float16_weights(tmp_path):
    w, r = (np.float16(floats(2, 1024, size) / 16) for size in (200, 256))
    text = """(float16[t, 1, 200] x) => (float16[t, 2, 1, 256] y) {
        y = LSTM<hidden_size = 256, direction = "bidirectional">(x, w, r) }"""
    tvmlite.compile(model := parse(text, w=w, r=r)).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.15 * model.ByteSize()
    assert_matches_runtime(model, [np.float16(floats(4, 1, 200))], atol=2e-3)


def test_a_dequantized_float16_weight_is_rounded_as_the_model_says():
    w, s = integers(-128, 128, 96, 80), floats(80).astype("float16")
    text = "(float16[n, 96] x) => (float16[n, 80] y) { v = DequantizeLinear(w, s)  y = MatMul(x, v) }"
    got = tvmlite.compile(parse(text, 21, w=w, s=s))(np.eye(96, dtype="float16"))
    np.testing.assert_array_equal(got, (np.float32(w) * s).astype("float16"))


def test_cast_gives_bfloat16_and_operators_take_it():
    text = "(float[n, 8] x) => (bfloat16[n, 8] y, bfloat16[n, 8] z) { y = Cast<to = 16>(x)  z = MatMul(y, w) }"
    x, w = floats(3, 8), floats(8, 8).astype(ml_dtypes.bfloat16)
    y, z = tvmlite.compile(parse(text, w=w))(x)
    np.testing.assert_array_equal(y, x.astype(w.dtype), strict=True)
    np.testing.assert_allclose(np.float32(z), np.float32(y) @ np.float32(w), rtol=2**-8)


@pytest.mark.parametrize("kind, channels", [("float16", 700), ("float32", 8200)])
def test_a_large_weight_serves_few_rows_and_many(kind, channels):
    w = floats(channels, 576).astype(kind)
    model = tvmlite.compile(parse("(float[n, 576] x) => (y) { v = Cast<to = 1>(w)  y = Gemm<transB = 1>(x, v) }", w=w))
    for x in (floats(rows, 576) for rows in (*ROWS, 12, 13)):
        np.testing.assert_allclose(model(x), x @ np.float32(w).T, atol=2e-4)


def test_a_product_of_float16_rows_that_are_widened_in_bands():
    w, x = np.float16(floats(1000, 1280) / 32), np.float16(floats(100, 1280))
    model = tvmlite.compile(parse("(float16[n, 1280] x) => (y) { y = Gemm<transB = 1>(x, w) }", w=w))
    np.testing.assert_allclose(model(x), np.float32(x) @ np.float32(w).T, atol=4e-3)
