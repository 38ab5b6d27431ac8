"""Each TFLite operator under the JIT against TFLite Micro, and what the importer refuses."""

import numpy as np
import pytest
import tflite
from support.peers import data_file
from support.tflite_cases import CASES, arithmetic, conversion, convolution, fully_connected, residual_network, simple
from support.tflite_models import Model, assert_same, compiled, random_array

import tvmlite
from tvmlite import TVMError, relay
from tvmlite._frontends.tflite.entry import read_tflite
from tvmlite._graph.ir import build

EVERY_INT8 = np.arange(-128, 128, dtype="int8")


def check(model, *inputs):
    inputs = inputs or model.random_inputs()
    assert_same(compiled(model)(*inputs), model.run_in_tflite_micro(*inputs))


@pytest.mark.parametrize("case", CASES)
def test_operator_equals_tflite_micro(case):
    check(CASES[case]())


@pytest.mark.parametrize(
    "name", ["hello_world_float", "hello_world_int8", "micro_speech_quantized", "kws_ref_model", "person_detect"]
)
def test_real_model_gives_its_recorded_outputs(name):
    model = tvmlite.compile(data_file(f"tflite/{name}.tflite"))
    with np.load(data_file(f"tflite/{name}.npz")) as saved:
        assert_same(np.array([model(x) for x in saved["inputs"]]), saved["outputs"])


@pytest.mark.parametrize("kind", ["ADD", "SUB", "MUL"])
def test_arithmetic_on_every_pair(kind):
    model = arithmetic(kind, "int8", [(256, 1), (1, 256)], scales=(0.0123, 0.0456, 0.0389))
    check(model, EVERY_INT8.reshape(256, 1), EVERY_INT8.reshape(1, 256))


@pytest.mark.parametrize("scale", [0.001, 0.0625, 0.9])
@pytest.mark.parametrize(("kind", "result"), [("LOGISTIC", (1 / 256, -128)), ("TANH", (1 / 128, 0))])
def test_curve_on_every_input(kind, result, scale):
    check(simple(kind, "int8", [(256,)], (256,), source=(scale, 7), result=result), EVERY_INT8)


@pytest.mark.parametrize("scale", [0.002, 0.11, 3.0, 40.0])
def test_softmax_at_any_scale(scale):
    check(simple("SOFTMAX", "int8", [(300, 7)], (300, 7), source=(scale, 0), result=(1 / 256, -128), beta=1.0))


@pytest.mark.parametrize("count", [1000, 8193])
def test_softmax_of_many_equal_scores_rounds_to_zero(count):
    model = simple("SOFTMAX", "int8", [(1, count)], (1, count), result=(1 / 256, -128), beta=1.0)
    assert (compiled(model)(np.zeros((1, count), "int8")) == -128).all()


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("kind", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
def test_the_multiplier_is_exact_to_its_last_bits(kind, per_channel):
    # Each sum is next to a value at which the output steps.
    scales = np.float32([0.0123457, 0.00071239, 77.7771])
    steps = (np.arange(-100, 100) + 0.5) * float(scales[2]) / (float(scales[0]) * float(scales[1]))
    bias = (steps[:, None] + np.arange(-8, 8)).reshape(-1)
    model, axis = Model(), 3 if kind == "DEPTHWISE_CONV_2D" else 0
    ones, options = ((1,), {}) if kind == "FULLY_CONNECTED" else ((1, 1, 1), {"stride_h": 1, "stride_w": 1})
    options |= {"depth_multiplier": bias.size} if axis else {"fused_activation_function": "NONE"}
    weight_scales = np.full(bias.size if per_channel else 1, scales[1])
    operands = [
        model.input((*ones, 1), "int8", scales[0]),
        model.constant(np.moveaxis(np.zeros((bias.size, *ones)), 0, axis), "int8", weight_scales, axis=axis),
        model.constant(bias, "int32", scales[0] * weight_scales),
    ]
    model.add(kind, operands, model.tensor((*ones, bias.size), "int8", scales[2]), **options)
    check(model)


def test_quantize_rounds_halves_away_and_saturates():
    model = compiled(conversion("QUANTIZE", ("float32",), ("int8", 0.5, 1), (6,)))
    np.testing.assert_array_equal(model(np.float32([0.25, -0.25, 0.75, 1e30, -np.inf, 0])), [2, 0, 3, 127, -128, 1])


def test_weights_are_dequantized_per_channel_and_from_float16():
    model, weights = Model(), np.int8([[1, 2, 3], [-4, 5, 6]])
    first = model.add("DEQUANTIZE", [model.constant(weights, "int8", [0.5, 2.0], 1)], model.tensor((2, 3)))
    second = model.add("DEQUANTIZE", [model.constant([0.25, 8, -1], "float16")], model.tensor((3,)))
    product = model.add("MUL", [model.input((2, 3)), first], model.tensor((2, 3)))
    model.add("ADD", [product, second], model.tensor((2, 3)))
    (x,) = model.random_inputs()
    assert_same(compiled(model)(x), np.float32(x * (weights - 1) * [[0.5], [2.0]] + [0.25, 8, -1]))


@pytest.mark.parametrize(
    ("index", "begin", "end", "options"),
    [
        (np.s_[..., 1:3], [0, 1], [0, 3], {"ellipsis_mask": 1}),
        (
            np.s_[1, None, ..., -1],
            [1, 0, 0, -1],
            [2, 0, 0, 0],
            {"shrink_axis_mask": 9, "new_axis_mask": 2, "ellipsis_mask": 4},
        ),
        (np.s_[1:3], [1], [2], {"offset": True}),
        (np.s_[3:1], [3], [1], {}),
    ],
)
def test_strided_slice_is_pythons(index, begin, end, options):
    x = random_array(np.random.default_rng(0), (4, 5, 6), "float32")
    model = simple("STRIDED_SLICE", "float32", [x.shape], x[index].shape, [begin, end, [1] * len(begin)], **options)
    np.testing.assert_array_equal(compiled(model)(x), x[index], strict=True)


@pytest.mark.parametrize("batch", [3, "batch"])
def test_shapes_changes_the_batch(batch):
    model, images = residual_network("int8"), random_array(np.random.default_rng(0), (3, 8, 8, 3), "int8")
    expected = np.concatenate([model.run_in_tflite_micro(image[None]) for image in images])
    assert_same(tvmlite.compile(read_tflite(model.to_bytes(), {"image": (batch, 8, 8, 3)}))(images), expected)


def test_a_file_keeps_its_names_and_all_its_outputs(tmp_path):
    model = Model()
    x = model.input((3,), name="in:0")
    model.outputs = [model.add("RELU_N1_TO_1", [x], model.tensor((3,), name="out/a")), x]
    result = tvmlite.compile(model.save(tmp_path / "model.tflite"))
    assert [output.name for output in result.outputs] == ["out/a", "in:0"]
    np.testing.assert_array_equal(result(**{"in:0": np.float32([-2, 0.5, 2])}), [[-1, 0.5, 1], [-2, 0.5, 2]])


def test_from_tflite_takes_a_parsed_model():
    model = residual_network("int8")
    parsed = tflite.Model.GetRootAsModel(model.to_bytes(), 0)
    mod, params = relay.frontend.from_tflite(parsed, {"image": (1, 8, 8, 3)}, {"image": "int8"})
    (x,) = model.random_inputs()
    assert_same(relay.create_executor("debug", mod, params=params).evaluate()(x).numpy(), compiled(model)(x))
    with pytest.raises(TVMError, match="no input 'image' of type float32"):
        relay.frontend.from_tflite(parsed, dtype_dict={"image": "float32"})
    with pytest.raises(TypeError, match="must be a tflite.Model or bytes, got int"):
        relay.frontend.from_tflite(3)


def test_a_bias_may_have_the_axis_of_its_weight():
    model = CASES["depthwise int8"]()
    expected = compiled(model)(*model.random_inputs())
    model.tensors[2]["quantization"][1]["quantized_dimension"] = 3
    assert_same(compiled(model)(*model.random_inputs()), expected)


def test_every_unsupported_operator_is_listed():
    model = Model()
    value = model.input((2,))
    for kind in "SVDF", "RELU", "MyOp", "SVDF", "GELU":
        value = model.add(kind, [value], model.tensor((2,)))
    with pytest.raises(TVMError, match=r"(?s)3 unsupported.*CUSTOM 'MyOp'.*GELU.*SVDF: operator 0, operator 3"):
        read_tflite(model.to_bytes())


def test_a_file_that_is_cut_anywhere_is_refused():
    data = fully_connected("int8", (1, 3), (2, 3), (1, 2)).to_bytes()
    # The last word may be padding.
    for length in range(len(data) - 3):
        with pytest.raises(TVMError, match="TFLite"):
            read_tflite(data[:length])


def test_a_damaged_file_is_read_or_refused():
    data, rng, refused = residual_network("int8").to_bytes(), np.random.default_rng(0), 0
    for _ in range(150):
        damaged = np.frombuffer(data, "uint8").copy()
        damaged[rng.integers(0, len(data), 3)] = rng.choice([0, 1, 3, 127, 128, 255], 3)
        try:
            read_tflite(damaged.tobytes())
        except TVMError:
            refused += 1
    assert 0 < refused < 150


def test_an_operator_that_cannot_rescale_refuses_another_scale():
    model = simple("CONCATENATION", "int8", [(2,), (2,)], (4,), result=(0.5, 11), axis=0)
    with pytest.raises(TVMError, match=r"'t0' must have the output's scale and zero point \(0.5, 11\)"):
        read_tflite(model.to_bytes())


def quantization(model, index):
    return model.tensors[index]["quantization"][1]


def options(model):
    return model.operators[0]["builtin_options"][1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m.operators[0].update(inputs=np.int32([0, 9, 2])), r"\(CONV_2D\) has the tensor index 9"),
        (lambda m: m.operators[0].update(outputs=np.int32([-2])), "tensor index -2"),
        (lambda m: m.operators[0].update(opcode_index=1), "opcode index 1"),
        (lambda m: m.tensors[1].update(buffer=7), "tensor 't1' has the buffer index 7"),
        (lambda m: m.inputs.append(4), "list of inputs has the tensor index 4"),
        (lambda m: m.inputs.append(0), "each input once"),
        (lambda m: m.inputs.clear(), "'t0' is not an input, a constant or an earlier result"),
        (lambda m: m.outputs.clear(), "at least one output"),
        (lambda m: m.operators[0].update(inputs=np.int32([0, -1])), "input 1 is missing"),
        (lambda m: m.operators[0].pop("builtin_options"), "option dilation_h_factor is missing"),
        (lambda m: m.tensors[1].update(shape=np.int32([4, 3, 3, 3])), "needs 108 bytes, got 72"),
        (lambda m: m.tensors[0].update(shape=np.int32([1, 5, 5, 3])), "does not fit data with 3 channels"),
        (lambda m: m.tensors[3].update(shape=np.int32([1, 5, 5, 5])), r"declares a result of shape \(1, 5, 5, 5\)"),
        (lambda m: m.tensors[0].update(type=tflite.TensorType.STRING), "'t0' is not supported: string"),
        (
            lambda m: m.tensors[0].update(type=tflite.TensorType.FLOAT32),
            "all float32 or all int8, got float32 and int8",
        ),
        (lambda m: m.tensors[3].pop("quantization"), "'t3' needs a scale and a zero point"),
        (lambda m: quantization(m, 0).update(scale=np.float32([0])), "finite scale above 0, got 0"),
        (lambda m: quantization(m, 0).update(zero_point=np.int64([200])), "from -128 to 127, got 200"),
        (lambda m: quantization(m, 1).update(quantized_dimension=3), "4 along axis 0, got 4 along axis 3"),
        (lambda m: quantization(m, 1).update(zero_point=np.int64([1])), "must have the zero point 0, got 1"),
        (lambda m: options(m).update(stride_w=0), r"strides \(1, 0\)"),
        (lambda m: options(m).update(fused_activation_function=5), "got SIGN_BIT"),
    ],
)
def test_a_bad_model_is_refused_by_name(damage, message):
    model = convolution("int8", (1, 5, 5, 2), (4, 3, 3, 2))
    damage(model)
    with pytest.raises(TVMError, match=message):
        read_tflite(model.to_bytes())


def one_operator(kind, dtype, scales, out_shape, constants=(), **options):
    """Return a model whose inputs, of shape (1, 4, 4, 2), and output have these (scale, zero point)."""
    model = Model()
    inputs = [model.input((1, 4, 4, 2), dtype, *scale) for scale in scales[:-1]]
    model.add(kind, [*inputs, *map(model.constant, constants)], model.tensor(out_shape, dtype, *scales[-1]), **options)
    return model


def max_pool(dtype, scales, activation="NONE"):
    options = {"filter_height": 1, "filter_width": 2, "stride_h": 1, "stride_w": 2, "padding": "VALID"}
    return one_operator("MAX_POOL_2D", dtype, scales, (1, 4, 2, 2), fused_activation_function=activation, **options)


def joined(dtype, scales, activation="NONE"):
    return one_operator("CONCATENATION", dtype, scales, (2, 4, 4, 2), axis=0, fused_activation_function=activation)


@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize("scale", [1e-5, 3e-4, 0.7])
def test_an_activation_of_int16_acts_on_real_numbers(scale, activation):
    check(max_pool("int16", [(scale, 0)] * 2, activation))


def test_an_activation_of_uint8_acts_on_real_numbers():
    pool, pair = max_pool("uint8", [(0.1, 90)] * 2, "RELU6"), joined("uint8", [(0.1, 90)] * 3, "RELU_N1_TO_1")
    x, y = pair.random_inputs()
    assert_same(compiled(pool)(x), np.maximum(x[:, :, ::2], x[:, :, 1::2]).clip(90, 150))
    assert_same(compiled(pair)(x, y), np.concatenate([x, y]).clip(80, 100))


def test_uint8_is_concatenated_at_the_scale_of_the_output():
    model = joined("uint8", [(0.375, 120), (0.25, 31), (0.25, 31)])
    x, y = model.random_inputs()
    steps = (x - 120.0) * 1.5
    rounded = np.trunc(steps + np.copysign(0.5, steps))
    assert_same(compiled(model)(x, y), np.concatenate([(rounded + 31).clip(0, 255).astype("uint8"), y]))


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])
def test_movement_between_scales_copies_as_tflite_micro_does(dtype):
    scales = [(0.1, 0), (0.3, 0 if dtype == "int16" else 9)]
    check(one_operator("RESHAPE", dtype, scales, (32,), [[32]]))
    check(one_operator("PAD", dtype, scales, (1, 6, 4, 2), [[[0, 0], [1, 1], [0, 0], [0, 0]]]))


def padded_at_another_scale(dtype):
    model = Model()
    inputs = [model.input((2,), dtype, 0.5), model.constant([[1, 1]]), model.constant([3], dtype, 0.25)]
    model.add("PADV2", inputs, model.tensor((4,), dtype, 0.5))
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        *((max_pool(dtype, [(0.1, 0), (0.2, 0)]), "MAX_POOL_2D.*output's scale") for dtype in ("uint8", "int16")),
        *((padded_at_another_scale(dtype), "PADV2.*output's scale") for dtype in ("int8", "uint8", "int16")),
        (max_pool("int32", [(0.1, 0)] * 2, "RELU6"), "MAX_POOL_2D.*got int32"),
        (max_pool("int16", [(), ()], "RELU6"), "MAX_POOL_2D.*needs a scale"),
        (joined("int16", [(0.1, 0), (0.2, 0), (0.2, 0)]), "CONCATENATION.*output's scale"),
        (joined("int16", [(3.05e-5, 0), (3.14e-5, 0), (3.14e-5, 0)]), "CONCATENATION.*output's scale"),
        (joined("int32", [(0.1, 0)] * 3, "RELU6"), "CONCATENATION.*got int32"),
        (one_operator("PACK", "uint8", [(0.1, 0), (0.1, 3)], (1, 1, 4, 4, 2), axis=0), "PACK.*output's scale"),
    ],
)
def test_a_scale_that_would_be_ignored_is_refused(model, message):
    with pytest.raises(TVMError, match=message):
        read_tflite(model.to_bytes())


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("qnn.avg_pool2d", {"pool_size": (2, 2)}),
        ("qnn.softmax", {"input_scale": 0.1}),
        ("qnn.tanh", {"input_scale": 0.1, "input_zero_point": 0}),
    ],
)
def test_the_operators_for_int8_refuse_other_data(name, attributes):
    with pytest.raises(TVMError, match="must be int8, got uint8"):
        build.shape(build.call(name, relay.var("x", shape=(1, 2, 2, 1), dtype="uint8"), **attributes))
