"""Converters against ONNX Runtime, on what ONNX's node tests leave out: symbolic sizes, constants and old opsets."""

import numpy as np
import pytest
from support.onnx_models import assert_matches_runtime, floats, parse

IMAGES = [floats(1, 4, 7, 9)], [floats(2, 4, 10, 6)]
ROWS = [floats(1, 6)], [floats(5, 6)]


def ints(*values):
    return np.int64(values)


def on_images(body, opset=18, outputs="float y", **weights):
    return parse(f"(float[n, 4, h, w] x) => ({outputs.replace(' y', '[] y')}) {{ {body} }}", opset, **weights)


@pytest.mark.parametrize(
    "attributes",
    [
        "pads = [1, 0, 2, 1], dilations = [2, 1]",
        'auto_pad = "SAME_UPPER", strides = [2, 3]',
        'auto_pad = "SAME_LOWER", strides = [2, 2]',
    ],
)
def test_convolution_of_any_size(attributes):
    model = on_images(f"y = Conv <group = 2, {attributes}> (x, w, b)", w=floats(6, 2, 3, 2), b=floats(6))
    assert_matches_runtime(model, *IMAGES)


@pytest.mark.parametrize("attributes", ["pads = [1, 0, 0, 1], output_padding = [1, 0]", 'auto_pad = "SAME_UPPER"'])
def test_transposed_convolution_of_any_size(attributes):
    body = f"y = ConvTranspose <group = 2, strides = [2, 4], {attributes}> (x, w, b)"
    assert_matches_runtime(on_images(body, w=floats(4, 3, 3, 3), b=floats(6)), *IMAGES)


@pytest.mark.parametrize(
    "body",
    [
        "y = MaxPool <kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1, pads = [1, 1, 1, 1]> (x)",
        "y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 0, 1, 0], count_include_pad = 1> (x)",
        "y = LpPool <kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1, p = 3> (x)",
        "p, i = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)  y = Cast <to = 1> (i)",
        "y = LRN <size = 3, alpha = 0.5> (x)",
        "y = DepthToSpace <blocksize = 2> (x)",
        "y = Trilu (x)",
        "y = MeanVarianceNormalization (x)",
    ],
)
def test_operators_on_images_of_any_size(body):
    assert_matches_runtime(on_images(body), *IMAGES)


@pytest.mark.parametrize("scales", [(1, 1, 2, 3), (1, 1, 0.6, 1.5)])
@pytest.mark.parametrize("attributes", ['mode = "nearest"', 'mode = "linear"', 'mode = "cubic", antialias = 1'])
def test_resize_of_any_size(attributes, scales):
    assert_matches_runtime(on_images(f'y = Resize <{attributes}> (x, "", s)', s=np.float32(scales)), *IMAGES)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, 'y = Upsample <scales = [1.0, 1.0, 2.0, 2.0], mode = "linear"> (x)'),
        (7, "y = Clip <min = -0.5> (x)"),
        (7, 'y = Pad <pads = [0, 0, 1, 2, 0, 0, 2, 0], mode = "reflect"> (x)'),
        (7, "y = Pad <pads = [0, 0, 1, -2, 0, 0, 2, 0], value = 1.5> (x)"),
        (7, "y, mask = Dropout (x)"),
        (7, "y = Selu (x)"),
        (9, "y = Slice <starts = [1, -3], ends = [1000, -1], axes = [2, 3]> (x)"),
        (9, "y, i = TopK <k = 2> (x)"),
        (11, "y = Softmax (x)"),
        (11, "y = Hardmax <axis = 2> (x)"),
        (11, "a, y = Split <axis = 1, split = [1, 3]> (x)"),
        (11, "u = Unsqueeze <axes = [-1, 0]> (x)  y = Squeeze <axes = [0]> (u)"),
        (12, "y = ReduceSum <axes = [-1, 1], keepdims = 0> (x)"),
        (13, "y = ReduceLogSumExp <axes = [2]> (x)"),
    ],
)
def test_old_opsets(opset, body):
    assert_matches_runtime(on_images(body, opset), IMAGES[1])


@pytest.mark.parametrize(
    ("start", "end", "step"), [(-1, -(2**63), -1), (-100, -200, -2), (1, 2**63 - 1, 2), (4, 2, 1), (3, 2**63 - 1, -1)]
)
def test_slices_clamp_as_onnx_says(start, end, step):
    model = parse(
        "(float[n, 6] x) => (float[] y) { y = Slice (x, s, e, a, t) }",
        s=ints(start),
        e=ints(end),
        a=ints(0),
        t=ints(step),
    )
    assert_matches_runtime(model, *ROWS)


def test_gather_counts_negative_indices_from_the_end():
    model = parse("(float[n, 6] x, int32[k] i) => (float[] y) { y = Gather (x, i) }")
    assert_matches_runtime(model, [floats(5, 6), np.int32([-5, 4, -1, 0])], [floats(2, 6), np.int32([])])


def test_results_whose_size_depends_on_values():
    body = "p = Greater (x, zero)  i = NonZero (p)  t = Transpose (i)  v = GatherND (x, t)  y = ReduceSum (v)"
    model = parse(f"(float[n, 6] x) => (float[] y, int64[] i) {{ {body} }}", zero=np.float32(0))
    assert_matches_runtime(model, *ROWS, [-np.ones((2, 6), "float32")])


def test_sequences_of_known_length():
    body = """s = SplitToSequence <axis = 1> (x, two)  a = SequenceAt (s, last)  t = SequenceInsert (s, a, two)
              u = SequenceErase (t)  y = ConcatFromSequence <axis = 0, new_axis = 1> (u)"""
    model = parse(f"(float[n, 6] x) => (float[] y) {{ {body} }}", two=np.int64(2), last=np.int64(-1))
    assert_matches_runtime(model, *ROWS)


def test_dynamically_quantized_layer():
    body = "q, s, z = DynamicQuantizeLinear (x)  p = MatMulInteger (q, w, z, v)  f = Cast <to = 1> (p)  y = Mul (f, s)"
    model = parse(f"(float[n, 6] x) => (float[] y) {{ {body} }}", w=(floats(6, 3) * 20).astype("int8"), v=np.int8(3))
    assert_matches_runtime(model, *ROWS, [np.zeros((1, 6), "float32")])


def test_half_precision_sums_do_not_stall():
    model = parse("(float16[n] x) => (float16[] y) { y = ReduceSum (x) }")
    assert_matches_runtime(model, [np.ones(5000, "float16")])


@pytest.mark.parametrize(
    ("layer", "gates", "extra"),
    [
        ('RNN <activations = ["Relu", "Tanh"], ', 1, ""),
        ("GRU <linear_before_reset = 1, ", 3, ""),
        ("GRU <", 3, ""),
        ("LSTM <clip = 0.8, ", 4, ", start, peep"),
    ],
)
def test_recurrent_layers_in_both_directions_with_lengths(layer, gates, extra):
    body = f'y, h = {layer}hidden_size = 3, direction = "bidirectional"> (x, w, r, b, lengths, start{extra})'
    weights = {
        "w": floats(2, 3 * gates, 4),
        "r": floats(2, 3 * gates, 3),
        "b": floats(2, 6 * gates),
        "peep": floats(2, 9),
    }
    model = parse(
        f"(float[t, n, 4] x, int32[n] lengths, float[2, n, 3] start) => (float[] y, float[] h) {{ {body} }}", **weights
    )
    calls = (
        [floats(5, 2, 4), np.int32([5, 3]), floats(2, 2, 3)],
        [floats(1, 3, 4), np.int32([1, 1, 1]), floats(2, 3, 3)],
    )
    assert_matches_runtime(model, *calls)


def test_attention_of_any_length():
    model = parse("(float[n, 2, t, 4] q) => (float[] y) { y = Attention <is_causal = 1> (q, q, q) }", 23)
    assert_matches_runtime(model, [floats(1, 2, 3, 4)], [floats(2, 2, 5, 4)])
