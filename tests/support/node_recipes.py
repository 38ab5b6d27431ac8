"""For each ONNX operator, how the sizes and values of a valid node relate. One with no recipe works elementwise."""

import math

import numpy as np
import onnx
from onnx import numpy_helper

from support.random_nodes import DTYPES, type_code

RECIPES = {}
FLOATS = ("float16", "float32", "float64")


def recipe(*names):
    def register(function):
        RECIPES.update(dict.fromkeys(names, function))
        return function

    return register


def first(n, least=0, most=4):
    """Draw the first input, and return its shape."""
    return n.tensor(n.input_names[0], n.shape(least, most))


def elementwise(n):
    shape, n.is_extreme = n.shape(), n.chance(0.25)
    for name in n.input_names:
        n.tensor(name, n.broadcastable(shape), *n.pick((-4, 4), (-1, 1), (-100, 100)))


def recipe_of(name):
    return RECIPES.get(name, elementwise)


# Elementwise operators with conditions


@recipe("Div", "Mod")
def division(n):
    elementwise(n)
    if n.dtype("B").kind != "f":
        n.inputs["B"][n.inputs["B"] == 0] = 3
    elif n.op == "Mod" and n.since < 28:
        n.give(fmod=1)


@recipe("Pow")
def power(n):
    shape, n.is_extreme = n.shape(), n.dtype("X").kind == "f" and n.chance(0.25)
    is_whole = n.dtype("X").kind != "f"
    n.tensor("X", n.broadcastable(shape), 1 if is_whole and n.dtype("Y").kind == "f" else -4, 9)
    n.tensor("Y", n.broadcastable(shape), 0 if is_whole else -3, 4)
    if n.chance(0.3):
        n.give(Y=np.full(n.inputs["Y"].shape[:1] and 1 or (), n.pick(0, 1, 2, 3, 0.5)))


@recipe("BitShift")
def bit_shift(n):
    n.tensor("Y", n.broadcastable(first(n, least=0)), 0, 7)
    n.give(direction=n.pick("LEFT", "RIGHT"))


@recipe("PRelu")
def prelu(n):
    n.tensor("slope", n.broadcastable(first(n)))


@recipe("Gelu", "GeGLU", "SwiGLU")
def gated(n):
    shape = n.shape()
    for name in n.input_names:
        n.tensor(name, shape)
    n.maybe("approximate", n.pick("none", "tanh"))


@recipe("Max", "Min", "Sum", "Mean")
def variadic(n):
    shape = n.shape()
    shapes = [n.broadcastable(shape) if n.since >= 8 else shape for _ in range(n.between(1, 4))]
    n.inputs["data_0"] = [n.array(n.dtype("data_0"), shape) for shape in shapes]


@recipe("Clip")
def clip(n):
    first(n)
    n.maybe("min", n.pick(0.0, 1.0, 3.0))
    n.maybe("max", n.pick(0.0, 2.0, 2.5))


@recipe("Cast", "CastLike", "BitCast")
def cast(n):
    source = n.dtype("input")
    options = list(DTYPES.values())
    if n.op == "BitCast":
        options = [dtype for dtype in options if np.dtype(dtype).itemsize == source.itemsize and dtype != "bool"]
    target = n.dtype("target_type") if n.op == "CastLike" else np.dtype(n.pick(*options))
    n.tensor("input", n.shape(), 0 if source.kind == "f" and target.kind == "u" else -100, 100)
    n.tensor("target_type", n.shape())
    n.give(to=type_code(target))


@recipe("Dropout")
def dropout(n):
    first(n)
    n.maybe("ratio", 0.25)
    n.maybe("training_mode", False)
    n.constant.add("training_mode")


# Reductions


@recipe(*(f"Reduce{kind}" for kind in ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")))
@recipe("ReduceLogSum")
def reduction(n):
    shape = n.tensor("data", n.shape(), *{"ReduceLogSum": (1, 4), "ReduceProd": (-1, 1.5)}.get(n.op, (-4, 4)))
    if shape or "axes" in n.input_names:
        n.maybe("axes", n.axes(len(shape), least=int("axes" not in n.input_names)))


@recipe("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LogCumSumExp", "LpNormalization", "Flatten")
def along_axis(n):
    n.may_be_empty &= not n.op.startswith("Arg")
    rank = len(first(n, least=1))
    axis = n.pick(rank, n.axis(rank), n.axis(rank)) if n.op == "Flatten" else n.axis(rank)
    n.give(axis=axis) if rank == 1 else n.maybe("axis", axis)
    n.maybe("p", n.between(1, 2))


@recipe("CumSum", "CumProd")
def running(n):
    n.give(axis=n.axis(len(n.tensor("x", n.shape(1), -1.5, 1.5))))


@recipe("TopK")
def top_k(n):
    n.may_be_empty &= n.since >= 10
    shape = first(n, least=1)
    count = n.between(n.since < 10, shape[n.maybe("axis", n.axis(len(shape)), -1)])
    n.give(K=[count], k=count)


@recipe("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(n):
    (scores, target, weight), shape = n.input_names, n.shape(2)
    shape[1] = classes = max(shape[1], 1)
    n.tensor(scores, shape)
    n.tensor(target, [shape[0], *shape[2:]], 0, classes - 1)
    n.maybe_tensor(weight, [classes], 0.5, 2)
    n.maybe("reduction", n.pick("none", "sum", "mean"))
    if (ignored := n.maybe("ignore_index", n.pick(0, 1, -1, -100, 50))) is not None:
        n.inputs[target][n.array("bool", n.inputs[target].shape)] = ignored


# Normalization


@recipe("BatchNormalization", "InstanceNormalization", "GroupNormalization")
def by_channel(n):
    shape, groups = n.shape(3 if n.op == "InstanceNormalization" else 2), n.between(1, 3)
    shape[1] = groups * n.between(1, 3)
    n.tensor(n.input_names[0], shape)
    for name in n.input_names[1:]:
        n.tensor(name, [groups if (n.op, n.since) == ("GroupNormalization", 18) else shape[1]], 0.25, 3)
    n.give(num_groups=groups)
    n.outputs = 3 if n.maybe("training_mode", n.between(0, 1)) else 1


@recipe("LayerNormalization", "RMSNormalization")
def by_layer(n):
    shape = first(n, least=1)
    normalized = shape[n.maybe("axis", n.axis(len(shape)), -1) :]
    if n.op == "RMSNormalization" and n.chance(0.7):
        n.dtype("scale", [n.dtype("X").name])
    for name in n.input_names[1:]:
        n.maybe_tensor(name, n.pick(normalized, n.broadcastable(normalized), n.broadcastable(shape)))


@recipe("MeanVarianceNormalization")
def mean_variance(n):
    rank = len(first(n, least=1))
    n.maybe("axes", n.axes(rank)) if rank == 4 else n.give(axes=n.axes(rank))


@recipe("LRN")
def local_response(n):
    n.tensor("X", [n.size(), n.between(1, 7), *n.shape(n.pick(1, 2, 2), 2)])
    n.give(size=n.pick(1, 2, 3, 3, 5))
    for name in "alpha", "beta", "bias":
        n.maybe(name, n.pick(0.5, 0.75, 2.0))


# Products


def matrix_shapes(n):
    batch, rows, depth, columns = n.shape(0, 2), n.size(), n.size(), n.size()
    left, right = [*n.broadcastable(batch), rows, depth], [*n.broadcastable(batch), depth, columns]
    return n.pick(left, left, left, [depth]), n.pick(right, right, right, [depth])


@recipe("MatMul", "MatMulInteger", "QLinearMatMul")
def matmul(n):
    operands = [name for name in n.input_names if name.lower() in ("a", "b")]
    left, right = matrix_shapes(n)
    for name, shape in zip(operands, (left, right)):
        n.tensor(name, shape, -9, 9)
    per_column = right[-1:] if len(right) == 2 and n.chance(0.4) else []
    quantization(n, {"b": per_column})


def quantization(n, shapes):
    for name in n.input_names:
        if name == "y_scale":
            # This leaves no ties, which the reference rounds after it has added the zero point.
            n.give(y_scale=math.pi / n.between(1, 4))
        elif name.endswith("_scale"):
            n.give(**{name: 2.0 ** n.array("int8", shapes.get(name[0], []), -2, 1)})
        elif name.endswith("_zero_point"):
            n.maybe_tensor(name, shapes.get(name[0], []))
            n.fixed.add(name)


@recipe("Gemm")
def gemm(n):
    rows, depth, columns = n.size(), n.size(), n.size()
    n.tensor("A", [depth, rows] if n.maybe("transA", n.between(0, 1)) else [rows, depth])
    n.tensor("B", [columns, depth] if n.maybe("transB", n.between(0, 1)) else [depth, columns])
    n.maybe_tensor("C", n.broadcastable([rows, columns]))
    for name in "alpha", "beta":
        n.maybe(name, n.pick(0.0, 0.5, 1.0, 2.0, 2.75, 2.75 if n.dtype("A").kind == "u" else -1.5))


@recipe("GroupedMatMul")
def grouped_matmul(n):
    rows, depth, columns, groups = n.size(), n.size(), n.size(), n.between(1, 3)
    n.tensor("input", [rows, depth])
    n.tensor("weights", [groups, columns, depth] if n.maybe("transB", n.between(0, 1)) else [groups, depth, columns])
    n.tensor("group_indices", [rows, n.size()], 0, groups - 1)
    n.maybe_tensor("bias", [groups, columns])


@recipe("Einsum")
def einsum(n):
    sizes, batch = {letter: n.size() for letter in "abCd"}, n.pick([], n.shape(1, 2))
    terms = ["".join(n.random.choices("abCd", k=n.between(1, 3))) for _ in range(n.between(1, 3))]
    letters, dots = sorted(set("".join(terms))), "..." * bool(batch)
    result = "->" + dots + "".join(n.random.sample(letters, n.between(0, len(letters))))
    n.give(equation=", ".join(dots + term for term in terms) + n.pick("", result, result))
    n.inputs["Inputs"] = [n.array(n.dtype("Inputs"), [*batch, *map(sizes.get, term)], -2, 2) for term in terms]


@recipe("Attention")
def attention(n):
    batch, heads, queries, keys, width, depth = (n.between(1, 3) for _ in range(6))
    query_heads, is_packed, past = heads * n.between(1, 2), n.chance(0.4), 0
    n.dtype("V", [n.dtype("Q").name])
    shapes = {"Q": (query_heads, queries, width), "K": (heads, keys, width), "V": (heads, keys, depth)}
    for name, (count, length, size) in shapes.items():
        n.tensor(name, [batch, length, count * size] if is_packed else [batch, count, length, size], -2, 2)
    if is_packed:
        n.give(q_num_heads=query_heads, kv_num_heads=heads)
    if n.chance(0.4):
        past = n.between(1, 3)
        n.tensor("past_key", [batch, heads, past, width])
        n.tensor("past_value", [batch, heads, past, depth])
    else:
        n.maybe_tensor("nonpad_kv_seqlen", [batch], 1, keys)
    n.outputs = n.pick(3, 4) if past else 1
    n.dtype("attn_mask", ["bool", n.dtype("Q").name])
    n.maybe_tensor("attn_mask", [*n.broadcastable([batch, query_heads]), queries, past + keys])
    for name in "scale", "softcap":
        n.maybe(name, n.pick(0.5, 2.0))
    for name in "qk_matmul_output_mode", "left_window_size", "right_window_size":
        n.maybe(name, n.between(0, 3))


@recipe("LinearAttention")
def linear_attention(n):
    batch, steps, (heads, width, depth) = n.between(1, 2), n.size(), (n.between(1, 3) for _ in range(3))
    query_heads = heads * n.between(1, 2)
    n.give(q_num_heads=query_heads, kv_num_heads=heads)
    for name, size in ("query", query_heads * width), ("key", heads * width), ("value", heads * depth):
        n.tensor(name, [batch, steps, size], -0.5, 0.5)
    n.dtype("past_state", [n.dtype("query").name])
    n.maybe_tensor("past_state", [batch, heads, width, depth])
    rule = n.maybe("update_rule", n.pick("linear", "gated", "delta"), "gated_delta")
    if "gated" in rule:
        n.tensor("decay", [batch, steps, heads * n.pick(1, width)], -2, 0)
    if "delta" in rule:
        n.tensor("beta", [batch, steps, n.pick(1, heads)], 0, 1)


@recipe("RotaryEmbedding")
def rotary(n):
    batch, heads, steps, half = (n.between(1, 3) for _ in range(4))
    if n.chance(0.5):
        n.give(num_heads=heads)
    n.tensor("X", [batch, steps, heads * half * 2] if n.attributes else [batch, heads, steps, half * 2])
    half = n.maybe("rotary_embedding_dim", 2 * n.between(1, half), 2 * half) // 2
    n.maybe_tensor("position_ids", [batch, steps], 0, 4)
    for name in "cos_cache", "sin_cache":
        n.tensor(name, [5, half] if "position_ids" in n.inputs else [batch, steps, half], -1, 1)


@recipe("RNN", "GRU", "LSTM")
def recurrent(n):
    gates, states = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[n.op]
    steps, batch, width, hidden = (n.between(1, 4) for _ in range(4))
    sides = 2 if n.maybe("direction", n.pick("forward", "reverse", "bidirectional")) == "bidirectional" else 1
    batch_first = n.chance(0.3) and n.maybe("layout", 1)
    n.give(hidden_size=hidden)
    n.outputs = n.between(1, len(n.schema.outputs))
    n.tensor("X", [batch, steps, width] if batch_first else [steps, batch, width], -1, 1)
    for name, size in ("W", width), ("R", hidden):
        n.tensor(name, [sides, gates * hidden, size], -0.5, 0.5)
    for name, size in ("B", 2 * gates * hidden), ("P", 3 * hidden):
        n.maybe_tensor(name, [sides, size], -1, 1)
    for name in "initial_h", "initial_c":
        n.maybe_tensor(name, [batch, sides, hidden] if batch_first else [sides, batch, hidden], -1, 1)
    n.maybe("clip", 0.5)
    n.fixed |= {"W", "R", "B", "P"} if n.chance(0.8) else set()
    if batch_first:
        # ONNX Runtime lacks this layout, and the reference ignores all options.
        n.attributes.pop("clip", None)
        n.decided |= {"input_forget"}
        return
    n.maybe_tensor("sequence_lens", [batch], 0, steps)
    if n.chance(0.4):
        names = n.random.choices(("Relu", "Tanh", "Sigmoid", "Softsign", "HardSigmoid", "ScaledTanh"), k=sides * states)
        count = sum(name in ("HardSigmoid", "ScaledTanh") for name in names)
        n.give(activations=names, activation_alpha=[0.25] * max(count, 2), activation_beta=[0.5] * max(count, 2))


# Windows


def window(n, count):
    """Draw how a kernel moves. Return its size, its span, and spatial sizes that hold it."""
    kernel, ones = [n.between(1, 3) for _ in range(count)], [1] * count
    n.maybe("strides", [n.between(1, 3) for _ in range(count)])
    auto_pad = n.maybe("auto_pad", n.pick("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), "NOTSET")
    dilations = ones if "SAME" in auto_pad else n.maybe("dilations", [n.between(1, 2) for _ in range(count)], ones)
    if auto_pad == "NOTSET":
        n.maybe("pads", [n.between(0, size - 1) for size in kernel * 2])
    n.maybe("kernel_shape", kernel)
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations)]
    return kernel, spans, [span + n.between(0, 5) for span in spans]


@recipe("Conv", "ConvInteger", "QLinearConv", "ConvTranspose")
def convolution(n):
    kernel, spans, space = window(n, n.pick(1, 2, 2, 2, 3))
    groups, ins, outs = n.maybe("group", n.between(1, 3), 1), n.pick(1, 2, 3, 8), n.pick(1, 2, 3, 16)
    data, weight = (name for name in n.input_names if name.lower() in ("x", "w"))
    n.tensor(data, [n.size(), groups * ins, *space], -2, 2)
    n.tensor(weight, [groups * ins, outs, *kernel] if n.op == "ConvTranspose" else [groups * outs, ins, *kernel], -2, 2)
    n.maybe_tensor("B", [groups * outs])
    n.fixed |= {weight} if n.chance(0.8) else set()
    quantization(n, {"w": [groups * outs] if n.op == "QLinearConv" and n.chance(0.5) else []})
    strides = n.attributes.get("strides", [1] * len(kernel))
    n.maybe("output_padding", [n.between(0, stride - 1) for stride in strides])
    if n.chance(0.3) and "pads" not in n.attributes:
        n.maybe("output_shape", [max((s - 1) * t + k - n.between(0, 2), 1) for s, t, k in zip(space, strides, spans)])


@recipe("DeformConv")
def deformable_convolution(n):
    kernel, spans, space = window(n, 2)
    pads, strides = n.attributes.get("pads", [0] * 4), n.attributes.get("strides", [1, 1])
    places = [(space[i] + pads[i] + pads[i + 2] - spans[i]) // strides[i] + 1 for i in range(2)]
    batch, groups = n.between(1, 2), n.maybe("group", n.between(1, 2), 1)
    taps = n.maybe("offset_group", n.between(1, 2), 1) * kernel[0] * kernel[1]
    n.tensor("X", [batch, 4, *space], -2, 2)
    n.tensor("W", [6, 4 // groups, *kernel], -2, 2)
    n.tensor("offset", [batch, 2 * taps, *places], -2, 2)
    n.maybe_tensor("B", [6])
    n.maybe_tensor("mask", [batch, taps, *places], 0, 1)


@recipe("MelWeightMatrix")
def mel_weights(n):
    n.give(num_mel_bins=n.between(1, 40), dft_length=n.pick(16, 255, 400), sample_rate=n.pick(16000, 22050))
    n.give(lower_edge_hertz=n.pick(0.0, 125.0), upper_edge_hertz=n.pick(3800.0, 7600.0))
    n.maybe("output_datatype", n.pick(1, 11))


@recipe("CausalConvWithState")
def causal_convolution(n):
    batch, channels, taps = (n.between(1, 3) for _ in range(3))
    n.tensor("input", [batch, channels, n.size() if n.since > 27 else n.between(1, 5)])
    n.tensor("weight", [channels, 1, taps])
    n.fixed |= {"weight"}
    n.maybe_tensor("bias", [channels])
    n.maybe_tensor("past_state", [batch, channels, (taps - 1) * n.maybe("dilation", n.between(1, 3), 1)])
    n.maybe("activation", n.pick("none", "silu", "swish"))


@recipe("AveragePool", "MaxPool", "LpPool")
def pool(n):
    n.tensor("X", [n.size(), n.pick(1, 2, 3, 16), *window(n, n.between(1, 3))[2]])
    n.maybe("p", n.between(1, 3))
    if n.attributes.get("auto_pad", "NOTSET") != "NOTSET":
        n.decided.add("ceil_mode")


@recipe("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(n):
    n.tensor("X", [n.size(), *(n.between(1, 5) for _ in range(n.between(2, 4)))])
    n.maybe("p", n.between(1, 3))


@recipe("MaxUnpool")
def max_unpool(n):
    kernel, _, space = window(n, n.between(1, 3))
    shape, count = n.tensor("X", [n.between(1, 2), n.between(1, 2), *space]), len(kernel)
    strides, pads = n.attributes.get("strides", [1] * count), n.attributes.get("pads", [0] * 2 * count)
    whole = shape[:2] + [(s - 1) * t + k - a - b for s, t, k, a, b in zip(space, strides, kernel, pads, pads[count:])]
    n.tensor("I", shape, 0, max(math.prod(whole) - 1, 0))
    n.maybe("output_shape", whole)


@recipe("Col2Im")
def col2im(n):
    kernel, spans, space = window(n, n.between(1, 3))
    strides, pads = n.attributes.get("strides", [1] * len(kernel)), n.attributes.get("pads", [0] * 2 * len(kernel))
    blocks = [(s + a + b - k) // t + 1 for s, t, k, a, b in zip(space, strides, spans, pads, pads[len(kernel) :])]
    n.tensor("input", [n.between(1, 2), n.between(1, 2) * math.prod(kernel), math.prod(blocks)])
    n.give(image_shape=space, block_shape=kernel)


# Images


@recipe("Resize", "Upsample")
def resize(n):
    is_old, n.may_be_empty = n.since < 11, False
    method = n.maybe("mode", n.pick("nearest", "linear", "linear" if is_old else "cubic"), "nearest")
    if method != "nearest" or n.chance(0.5):
        n.dtype("X", ["float32"] if is_old else FLOATS)
    shape = n.tensor("X", [*n.pick([], [n.size(), n.size()]), n.between(1, 14), n.between(1, 14)])
    rank = len(shape)
    axes = n.maybe("axes", n.pick([rank - 2, rank - 1], [rank - 1, rank - 2], [-2, -1]), range(rank))
    modes = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    modes += {11: ["tf_half_pixel_for_nn"] * (method == "nearest"), 19: ["half_pixel_symmetric"]}.get(n.since, [])
    is_crop = n.maybe("coordinate_transformation_mode", n.pick(*modes)) == "tf_crop_and_resize"
    moves = [axis % rank >= rank - 2 for axis in axes]
    if is_crop or n.since == 11:
        starts_and_ends = (0, 0.25, -0.25, 0.4), (1, 0.75, 1.25, 0.6)
        edges = [n.pick(*options) if m else options[0] for options in starts_and_ends for m in moves]
        n.give(roi=edges if is_crop else [])
    n.maybe("nearest_mode", n.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"))
    n.maybe("cubic_coeff_a", n.pick(-0.5, -0.75))
    n.decided |= {"nearest": {"antialias", "exclude_outside"}, "linear": {"exclude_outside"}}.get(method, set())
    if is_old or n.chance(0.5):
        factors = [1.0, 2.0, 3.0, 1.5, 1.1, 4 / 3, 2.6] + [0.5, 1 / 3, 2 / 3, 0.6, 0.7, 0.9] * (n.op == "Resize")
        fitting = ([f for f in factors if f * shape[axis] > 1.01 or f == 1] for axis in axes)
        n.give(scales=[n.pick(*options) if m else 1.0 for options, m in zip(fitting, moves)])
        return
    n.give(sizes=[n.between(1, 14) if m else shape[axis] for axis, m in zip(axes, moves)])
    if n.since == 11:
        n.give(scales=[])
    if all(moves):
        n.maybe("keep_aspect_ratio_policy", n.pick("stretch", "not_larger", "not_smaller"))


@recipe("GridSample")
def grid_sample(n):
    count, batch = 2 if n.since < 20 else n.pick(2, 2, 3), n.size()
    n.dtype("X", FLOATS)
    n.tensor("X", [batch, n.size(), *(n.between(1, 5) for _ in range(count))])
    n.tensor("grid", [batch, *(n.size() for _ in range(count)), count], *n.pick((-1, 1), (-4, 4)))
    n.maybe("mode", n.pick("nearest", *(("bilinear", "bicubic") if n.since < 20 else ("linear", "cubic"))[: 4 - count]))
    n.maybe("padding_mode", n.pick("zeros", "border", "reflection"))


@recipe("AffineGrid")
def affine_grid(n):
    count, batch = n.between(2, 3), n.size()
    n.tensor("theta", [batch, count, count + 1])
    # The standard does not say where a single pixel lies if its centre is both corners.
    least = 1 + n.maybe("align_corners", n.between(0, 1), 0)
    n.give(size=[batch, *(n.between(least, 4) for _ in range(count + 1))])


@recipe("RoiAlign")
def roi_align(n):
    shape, count = n.tensor("X", [n.between(1, 6) for _ in range(4)]), n.size()
    n.tensor("rois", [count, 4], -2, 4)
    n.inputs["rois"][:, 2:] = n.inputs["rois"][:, :2] + n.array(n.dtype("rois"), [count, 2], 0.5, 6)
    n.tensor("batch_indices", [count], 0, shape[0] - 1)
    n.maybe("mode", n.pick("avg", "max"))
    n.maybe("coordinate_transformation_mode", n.pick("half_pixel", "output_half_pixel"))
    n.maybe("spatial_scale", n.pick(0.5, 2.0))
    for name, least in ("output_height", 1), ("output_width", 1), ("sampling_ratio", 0):
        n.maybe(name, n.between(least, 3))


@recipe("NonMaxSuppression")
def non_max_suppression(n):
    batch, count = n.between(1, 2), n.size()
    n.tensor("boxes", [batch, count, 4], 0, 4)
    n.tensor("scores", [batch, n.between(1, 3), count], 0, 1)
    n.maybe("max_output_boxes_per_class", [n.between(0, 5)])
    n.maybe("iou_threshold", [n.pick(0.0, 0.3, 1.0)])
    n.maybe("score_threshold", [0.4])


@recipe("DepthToSpace", "SpaceToDepth")
def blocks(n):
    block = n.between(1, 3)
    factors = (1, block**2, 1, 1) if n.op == "DepthToSpace" else (1, 1, block, block)
    n.tensor("input", [n.size() * factor for factor in factors])
    n.give(blocksize=block)
    n.maybe("mode", n.pick("DCR", "CRD"))


@recipe("CenterCropPad")
def center_crop_pad(n):
    rank = len(first(n, least=1))
    n.give(shape=[n.between(1, 7) for _ in n.maybe("axes", n.axes(rank), range(rank))])


# Signals


@recipe("BlackmanWindow", "HammingWindow", "HannWindow")
def cosine_window(n):
    n.give(size=n.between(2, 12))
    n.maybe("output_datatype", type_code(n.pick(*FLOATS)))


@recipe("DFT")
def dft(n):
    n.may_be_empty = False
    shape = n.tensor("input", [*n.shape(2, 3), n.between(1, 2)])
    n.maybe("axis", n.signed(n.between(1, len(shape) - 2), len(shape)))
    n.maybe("dft_length", n.between(1, 9))
    n.fixed |= {"input"} if n.chance(0.5) else set()
    if shape[-1] == 1 and n.maybe("onesided", n.between(0, 1)):
        n.decided.add("inverse")


@recipe("STFT")
def stft(n):
    width, parts = n.between(1, 8), n.between(1, 2)
    n.tensor("signal", [n.between(1, 2), width + n.between(0, 9), parts])
    n.give(frame_step=n.between(1, 4), onesided=n.between(0, 2 - parts))
    n.maybe_tensor("window", [width])
    n.maybe("frame_length", width) if "window" in n.inputs else n.give(frame_length=width)


# Quantization


@recipe("QuantizeLinear", "DequantizeLinear")
def quantize(n):
    (_, scale, zero_point), shape, parameters = n.input_names, n.shape(), []
    if n.op == "QuantizeLinear":
        n.dtype(scale, [n.dtype("x", FLOATS).name])
    n.tensor("x", shape, -100, 100)
    if shape and n.has("axis") and n.chance(0.6):
        axis = n.axis(len(shape))
        n.give(axis=axis)
        parameters = [shape[axis]]
        if block := n.maybe("block_size", n.between(0, 3)):
            parameters = list(shape)
            parameters[axis] = -(-shape[axis] // block)
    n.tensor(scale, parameters, 0.25, 2)
    if n.dtype("x") != "int32":
        n.maybe_tensor(zero_point, parameters)


@recipe("DynamicQuantizeLinear")
def dynamic_quantize(n):
    n.tensor("x", n.shape(), *n.pick((-4, 4), (1, 4), (-4, -1)))


@recipe("Pack", "Unpack")
def pack(n):
    shape, bits = n.shape(1, 3), n.between(1, 8)
    axis = n.maybe("axis", n.axis(len(shape)), -1)
    n.give(bits=bits, count=shape[axis])
    n.maybe("output_type", type_code(n.pick("uint8", "uint32")))
    if n.op == "Unpack":
        shape[axis] = -(-shape[axis] * bits // (8 * n.dtype("X").itemsize))
    n.tensor("X", shape, 0, 2**bits - 1)


# Shapes


@recipe("Constant", "ConstantOfShape")
def constant(n):
    dtype = n.dtype("output")
    forms = {"value_float": 1.5, "value_floats": [0.1, 2.0], "value_int": 2**40, "value_ints": [-1, 2**62]}
    form = n.pick("value", *filter(n.has, forms))
    value = numpy_helper.from_array(n.array(dtype, n.shape() if n.op == "Constant" else [1]))
    n.decided.add("value_float")
    n.give(input=n.shape(), **{form: forms.get(form, value)})


@recipe("EyeLike")
def eye_like(n):
    first(n, 2, 2)
    n.maybe("dtype", type_code(n.dtype("output")))
    n.maybe("k", n.between(-4, 4))


@recipe("Range")
def arange(n):
    step = n.pick(1, 2, 3, -1, -2, *((0.5, -0.75) if n.dtype("start").kind == "f" else ()))
    n.give(start=n.between(-9, 9), limit=n.between(-9, 9), delta=step)


@recipe("Shape")
def shape_of(n):
    first(n)
    n.maybe("start", n.between(-5, 5))
    n.maybe("end", n.between(-5, 5))


@recipe("Reshape")
def reshape(n):
    shape, allowzero = first(n), n.maybe("allowzero", n.between(0, 1))
    new = [1] * n.between(math.prod(shape) != 1, 4)
    for size in shape if new else ():
        new[n.between(0, len(new) - 1)] *= size
    if 0 in new and not allowzero:
        new = list(shape)
    if new and 0 not in new and n.chance(0.5):
        new[n.between(0, len(new) - 1)] = -1
    copies = [not allowzero and shape[axis : axis + 1] == [size] and n.chance(0.5) for axis, size in enumerate(new)]
    n.give(shape=[0 if is_copy else size for size, is_copy in zip(new, copies)])


@recipe("Squeeze")
def squeeze(n):
    shape = n.shape(1)
    axes = n.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    n.tensor("data", shape)
    if not n.maybe("axes", axes):
        n.fixed.add("data")


@recipe("Unsqueeze")
def unsqueeze(n):
    count = n.between(1, 2)
    rank = len(first(n, most=3)) + count
    n.give(axes=n.axes(rank, least=count)[:count])


@recipe("Transpose")
def transpose(n):
    if rank := len(first(n)):
        n.maybe("perm", n.random.sample(range(rank), rank))


@recipe("Expand")
def expand(n):
    shape = n.shape()
    n.tensor("input", n.broadcastable(shape))
    n.give(shape=n.broadcastable(shape))


@recipe("Tile")
def tile(n):
    n.give(repeats=[n.between(0 if n.may_be_empty else 1, 3) for _ in first(n, most=3)])


@recipe("Concat", "ConcatFromSequence")
def concat(n):
    name, shape, stacks = n.input_names[0], n.shape(1), n.maybe("new_axis", n.between(0, 1))
    axis = n.axis(len(shape) + bool(stacks))
    n.give(axis=axis)
    n.inputs[name] = []
    for _ in range(n.between(1, 4)):
        if not stacks:
            shape[axis] = n.size()
        n.inputs[name].append(n.array(n.dtype(name), shape))


@recipe("Split", "SplitToSequence")
def split(n):
    shape, parts = n.shape(1), [n.size() for _ in range(n.between(1, 4))]
    axis = n.maybe("axis", n.axis(len(shape)), 0)
    if n.maybe("split", parts):
        n.decided.add("keepdims")
    else:
        parts = [parts[0] + 1] * len(parts)
        parts[-1] -= n.between(0, 1) if n.has("num_outputs") and parts[0] > len(parts) else 0
        n.give(num_outputs=len(parts))
    shape[axis] = sum(parts)
    n.tensor("input", shape)
    if n.op == "Split":
        n.outputs = len(parts)
    elif "split" not in n.inputs:
        n.fixed.add("input")


# Indexing


def positions(n, name, shape, size):
    n.tensor(name, shape, -size, size - 1)


@recipe("Gather")
def gather(n):
    shape = n.shape(1)
    axis = n.maybe("axis", n.axis(len(shape)), 0)
    shape[axis] = max(shape[axis], 1)
    n.tensor("data", shape)
    positions(n, "indices", n.shape(0, 2), shape[axis])


def reduces(n):
    options = "none", "add", "mul", *(("max", "min") if n.since >= 18 else ())
    return n.maybe("reduction", n.pick(*options), "none") != "none"


@recipe("GatherElements", "Scatter", "ScatterElements")
def by_element(n):
    shape = n.tensor("data", [max(size, 1) for size in n.shape(1)], -2, 2)
    axis, part = n.maybe("axis", n.axis(len(shape)), 0), [n.between(not n.may_be_empty, size) for size in shape]
    positions(n, "indices", part, shape[axis])
    n.tensor("updates", part, -2, 2)
    if n.op != "GatherElements" and not reduces(n):
        distinct = n.array("float32", shape).argsort(axis)[tuple(map(slice, part))]
        n.inputs["indices"] = (distinct - n.pick(0, shape[axis])).astype(n.dtype("indices"))


@recipe("GatherND", "ScatterND")
def by_coordinates(n):
    shape = n.tensor("data", [max(size, 1) for size in n.shape(1)], -2, 2)
    skipped = n.maybe("batch_dims", n.between(0, len(shape) - 1), 0)
    sizes, outer = shape[skipped : n.between(skipped + 1, len(shape))], shape[:skipped] + n.shape(0, 2)
    places = n.array("int64", outer, 0, math.prod(sizes) - 1)
    if n.op == "ScatterND" and not reduces(n):
        places = np.unique(places)
    n.give(indices=np.stack(np.unravel_index(places, sizes), -1) - np.int64(sizes) * n.between(0, 1))
    n.tensor("updates", [*places.shape, *shape[len(sizes) :]], -2, 2)


@recipe("TensorScatter")
def tensor_scatter(n):
    shape = n.tensor("past_cache", [max(size, 1) for size in n.shape(3)])
    axis, part = n.maybe("axis", n.signed(n.between(1, len(shape) - 1), len(shape)), -2), list(shape)
    part[axis] = n.between(1, shape[axis])
    n.tensor("update", part)
    wraps = n.maybe("mode", n.pick("linear", "circular")) == "circular"
    n.maybe_tensor("write_indices", shape[:1], 0, 20 if wraps else shape[axis] - part[axis])


@recipe("Slice")
def slice_(n):
    rank = len(first(n, least=1))
    axes = n.maybe("axes", n.axes(rank), range(n.between(1, rank)))
    widest = 2 ** (8 * n.dtype("starts").itemsize - 1) if n.since > 1 else 2**63

    def bounds():
        return [n.pick(n.between(-9, 9), n.between(-3, 3), n.between(-3, 3), n.pick(-widest, widest - 1)) for _ in axes]

    n.give(starts=bounds(), ends=bounds())
    n.maybe("steps", [n.pick(1, 1, 2, 3, -1, -2) for _ in axes])


@recipe("Pad")
def pad(n):
    mode = n.maybe("mode", n.pick("constant", "reflect", "edge", "wrap" if n.since >= 19 else "edge"), "constant")
    n.may_be_empty &= mode == "constant"
    shape = first(n, least=1)
    sizes = [shape[axis] for axis in n.maybe("axes", n.axes(len(shape)), range(len(shape)))]
    cuts = n.chance(0.3)

    def width(size):
        kept = size - 2 * (size // 3) * cuts
        return n.between(-(size // 3) * cuts, kept - 1 if mode == "reflect" else 3)

    n.give(pads=[width(size) for size in sizes * 2])
    n.maybe("constant_value", 3)
    n.maybe("value", 1.5)


@recipe("OneHot")
def one_hot(n):
    if n.chance(0.6):
        for name in n.input_names:
            n.dtype(name, ["int64", "float32"])
    depth = n.between(1, 5)
    rank = len(n.tensor("indices", n.shape(1, 3), -7 if n.since >= 11 else 0, 7))
    n.inputs["indices"] = n.inputs["indices"].round()
    n.give(depth=n.pick(depth, [depth]), values=n.array(n.dtype("values"), [2]))
    n.maybe("axis", n.axis(rank + 1))


@recipe("Trilu")
def trilu(n):
    first(n, least=2)
    n.maybe("k", n.pick(n.between(-4, 4), n.between(-4, 4), 2**40, -(2**40)))


@recipe("ReverseSequence")
def reverse_sequence(n):
    shape, time = first(n, least=2), n.between(0, 1)
    n.give(time_axis=time, batch_axis=1 - time)
    n.tensor("sequence_lens", [shape[1 - time]], 0, shape[time])


@recipe("Compress")
def compress(n):
    shape = first(n, least=1)
    axis = n.maybe("axis", n.axis(len(shape)))
    n.tensor("condition", [n.between(0, math.prod(shape) if axis is None else shape[axis])])


@recipe("NonZero")
def non_zero(n):
    first(n, least=1)


@recipe("Unique")
def unique(n):
    n.maybe("axis", n.axis(len(first(n, least=1, most=3))))
    n.maybe("sorted", n.between(0, 1))


# Sequences, optional values and control flow


@recipe("SequenceAt", "SequenceConstruct", "SequenceErase", "SequenceInsert", "SequenceLength")
def sequence(n):
    name, count, rest = n.input_names[0], n.between(2, 4), n.shape(0, 2)
    n.inputs[name] = [n.array(n.dtype(name), [n.size(), *rest]) for _ in range(count)]
    if n.has("tensor"):
        n.inputs["tensor"] = n.array(n.dtype(name), [n.size(), *rest])
    n.maybe("position", n.between(-count, count - (n.op != "SequenceInsert")))
    n.constant.add("position")


@recipe("SequenceMap")
def sequence_map(n):
    n.inputs["input_sequence"], n.outputs = [n.array("float32", [n.between(1, 3)]) for _ in range(3)], 1
    n.give(body=body("(float[?] x) => (float[?] y) { y = Neg (x) }"))


@recipe("If")
def branch(n):
    n.tensor("cond", n.pick([], [1]))
    for name in "then_branch", "else_branch":
        count = n.between(1, 3)
        value = f"int64[{count}] {{{', '.join(map(str, n.array('int64', [count])))}}}"
        n.give(**{name: body(f"() => (int64[?] y) {{ y = Constant <value = {value}> () }}")})


def body(text):
    return onnx.parser.parse_graph(f"body {text}")


@recipe("Loop")
def loop(n):
    n.give(M=n.between(1, 4), cond=True)
    shape = n.shape(1, 1)
    n.inputs["v_initial"], n.outputs = [n.array("float32", shape)], 2
    steps = "again = Identity (go)  f = Cast <to = 1> (i)  next = Add (v, f)  row = Neg (v)"
    n.give(body=body(f"(int64 i, bool go, float[?] v) => (bool again, float[?] next, float[?] row) {{ {steps} }}"))


@recipe("Scan")
def scan(n):
    width, steps, batch = n.between(1, 4), n.between(1, 4), [n.between(1, 2)] * (n.since == 8)
    is_across = n.maybe("scan_input_axes", [n.axis(2)], [0])[0] % 2
    rows = [width, steps] if is_across else [steps, width]
    n.inputs["initial_state_and_scan_inputs"] = [n.array("float32", [*batch, *shape]) for shape in ([width], rows)]
    n.maybe("scan_output_axes", [n.axis(2)])
    for name in "directions", "scan_input_directions", "scan_output_directions":
        n.maybe(name, [n.between(0, 1)])
    text = "(float[?] v, float[?] x) => (float[?] next, float[?] row) { next = Add (v, x)  row = Mul (v, x) }"
    n.give(num_scan_inputs=1, body=body(text))
    n.outputs = 2
