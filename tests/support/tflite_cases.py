"""A small model for each TFLite operator and option, in int8 and in float32."""

import math
from functools import partial

import numpy as np

from support.tflite_models import Model


def _quantization(dtype, scale, zero_point):
    return (dtype,) if dtype == "float32" else (dtype, scale, zero_point)


def _counts(extents, window, strides, padding):
    spans = (1, 1) if padding == "SAME" else window
    return [(extent - span) // stride + 1 for extent, span, stride in zip(extents, spans, strides)]


def weighted(
    model, kind, data, weight_shape, out_shape, dtype, per_channel=True, bias=True, kernel_zero_point=0, **options
):
    """Append a layer with random weights, scaled so that few of its results saturate."""
    rng, axis = np.random.default_rng(len(model.tensors)), 3 if kind == "DEPTHWISE_CONV_2D" else 0
    channels = weight_shape[axis]
    if dtype == "float32":
        operands = [model.constant(rng.uniform(-0.5, 0.5, shape), dtype) for shape in (weight_shape, channels)]
    else:
        scales = rng.uniform(0.004, 0.012, channels if per_channel else 1) / math.sqrt(
            math.prod(weight_shape) / channels
        )
        operands = [
            model.constant(rng.integers(-127, 128, weight_shape), dtype, scales, kernel_zero_point, axis),
            model.constant(rng.integers(-3000, 3000, channels), "int32", 0.05 * scales),
        ]
    output = model.tensor(out_shape, *_quantization(dtype, 0.05, -7))
    return model.add(kind, [data, *operands[: 1 + bias]], output, **options)


def convolution(dtype, shape, weight_shape, strides=(1, 1), dilation=(1, 1), padding="SAME", act="NONE", **keywords):
    model, is_depthwise = Model(), keywords.get("depth_multiplier")
    window = [(size - 1) * gap + 1 for size, gap in zip(weight_shape[1:3], dilation)]
    out_shape = (shape[0], *_counts(shape[1:3], window, strides, padding), weight_shape[3 if is_depthwise else 0])
    options = dict(zip(("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"), (*strides, *dilation)))
    data, kind = model.input(shape, *_quantization(dtype, 0.05, 11)), "DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D"
    options |= {"padding": padding, "fused_activation_function": act}
    weighted(model, kind, data, weight_shape, out_shape, dtype, **options, **keywords)
    return model


def fully_connected(dtype, shape, weight_shape, out_shape, act="NONE", per_channel=False, **keywords):
    model = Model()
    data = model.input(shape, *_quantization(dtype, 0.05, -20))
    weighted(
        model,
        "FULLY_CONNECTED",
        data,
        weight_shape,
        out_shape,
        dtype,
        per_channel,
        fused_activation_function=act,
        **keywords,
    )
    return model


def simple(kind, dtype, shapes, out_shape, constants=(), source=(0.05, 11), result=None, **options):
    """Return a model of one operator. `source` and `result` are a scale and a zero point."""
    model = Model()
    inputs = [model.input(shape, *_quantization(dtype, *source)) for shape in shapes]
    output = model.tensor(out_shape, *_quantization(dtype, *(result or source)))
    model.add(kind, [*inputs, *map(model.constant, constants)], output, **options)
    return model


def pool(kind, dtype, shape, window, strides, padding, act="NONE"):
    options = dict(zip(("filter_height", "filter_width", "stride_h", "stride_w"), (*window, *strides)))
    out_shape = (shape[0], *_counts(shape[1:3], window, strides, padding), shape[3])
    return simple(kind, dtype, [shape], out_shape, padding=padding, fused_activation_function=act, **options)


def arithmetic(kind, dtype, shapes, act="NONE", scales=(0.031, 0.017, 0.043), zero_points=(3, -40, -9)):
    model = Model()
    lhs, rhs, result = (_quantization(dtype, *pair) for pair in zip(scales, zero_points))
    inputs = [model.input(shapes[0], *lhs), model.input(shapes[1], *rhs)]
    model.add(kind, inputs, model.tensor(np.broadcast_shapes(*shapes), *result), fused_activation_function=act)
    return model


def conversion(kind, source, result, shape=(3, 90)):
    model = Model()
    model.add(kind, [model.input(shape, *source)], model.tensor(shape, *result))
    return model


def padding_with_value(dtype):
    model, quantization = Model(), _quantization(dtype, 0.05, 11)
    inputs = [model.input((2, 3), *quantization), model.constant([[1, 0], [2, 3]]), model.constant([5], *quantization)]
    model.add("PADV2", inputs, model.tensor((3, 8), *quantization))
    return model


def keras_flatten(dtype):
    """Reshape to (batch, -1), with the batch read from the tensor, as the converter writes it."""
    model, quantization = Model(), _quantization(dtype, 0.05, 11)
    data = model.input((2, 3, 4), *quantization)
    shape = model.add("SHAPE", [data], model.tensor((3,), "int32"))
    bounds = [model.constant([n]) for n in (0, 1, 1)]
    batch = model.add("STRIDED_SLICE", [shape, *bounds], model.tensor((), "int32"), shrink_axis_mask=1)
    sizes = model.add("PACK", [batch, model.constant(-1)], model.tensor((2,), "int32"), values_count=2)
    model.add("RESHAPE", [data, sizes], model.tensor((2, 12), *quantization))
    return model


def residual_network(dtype):
    """A block of a ResNet and its classifier."""
    model, quantization = Model(), _quantization(dtype, 0.05, -7)
    options = {"stride_h": 1, "stride_w": 1, "padding": "SAME", "fused_activation_function": "RELU"}
    image, shape = model.input((1, 8, 8, 3), *quantization, name="image"), (1, 8, 8, 8)
    first = weighted(model, "CONV_2D", image, (8, 3, 3, 3), shape, dtype, **options)
    second = weighted(model, "DEPTHWISE_CONV_2D", first, (1, 3, 3, 8), shape, dtype, depth_multiplier=1, **options)
    total = model.add("ADD", [first, second], model.tensor(shape, *quantization), fused_activation_function="RELU")
    third = weighted(model, "CONV_2D", total, (8, 1, 1, 8), shape, dtype, **options)
    mean = model.add("MEAN", [third, model.constant([1, 2])], model.tensor((1, 8), *quantization), keep_dims=False)
    logits = weighted(model, "FULLY_CONNECTED", mean, (5, 8), (1, 5), dtype, False, keep_num_dims=False)
    model.add("SOFTMAX", [logits], model.tensor((1, 5), *_quantization(dtype, 1 / 256, -128), name="scores"), beta=1.0)
    return model


def moved_then_convolved(dtype):
    """Movements that are fused into the padded windows that read them."""
    model, quantization = Model(), _quantization(dtype, 0.05, 11)
    data = model.input((2, 3, 4, 5), *quantization)
    moved = model.add("TRANSPOSE", [data, model.constant([0, 2, 3, 1])], model.tensor((2, 4, 5, 3), *quantization))
    widths = model.constant([[0, 0], [1, 0], [0, 1], [0, 0]])
    padded = model.add("PAD", [moved, widths], model.tensor((2, 5, 6, 3), *quantization))
    weighted(model, "CONV_2D", padded, (4, 3, 3, 3), (2, 5, 6, 4), dtype, stride_h=1, stride_w=1, padding="SAME")
    return model


def _one(kind, *args, **keywords):
    return lambda dtype: simple(kind, dtype, *args, **keywords)


def _slice(out_shape, begin, end, strides, **masks):
    return _one("STRIDED_SLICE", [(4, 5, 6)], out_shape, [begin, end, strides], **{"begin_mask": 0, **masks})


_conv = partial(partial, convolution)
_dense = partial(partial, fully_connected)
_BOTH_TYPES = {
    "conv": _conv(shape=(2, 7, 6, 3), weight_shape=(20, 3, 3, 3), act="RELU"),
    "conv strided": _conv(
        shape=(1, 9, 8, 5), weight_shape=(3, 4, 2, 5), strides=(2, 3), act="RELU6", per_channel=False
    ),
    "conv dilated": _conv(shape=(1, 9, 9, 2), weight_shape=(17, 2, 3, 2), dilation=(3, 2), padding="VALID", bias=False),
    "conv pointwise": _conv(shape=(1, 11, 1, 70), weight_shape=(32, 1, 1, 70), act="RELU_N1_TO_1"),
    "conv grouped": _conv(shape=(1, 4, 4, 6), weight_shape=(4, 3, 3, 3)),
    "depthwise": _conv(
        shape=(2, 7, 7, 19), weight_shape=(1, 3, 3, 19), strides=(2, 2), depth_multiplier=1, act="RELU6"
    ),
    "depthwise dilated": _conv(shape=(1, 6, 7, 8), weight_shape=(1, 2, 3, 8), dilation=(2, 2), depth_multiplier=1),
    "depthwise twice": _conv(shape=(1, 5, 5, 3), weight_shape=(1, 3, 3, 6), padding="VALID", depth_multiplier=2),
    "depthwise of one": _conv(shape=(1, 9, 8, 1), weight_shape=(1, 4, 5, 8), strides=(2, 2), depth_multiplier=8),
    "dense": _dense(shape=(3, 37), weight_shape=(18, 37), out_shape=(3, 18), act="RELU"),
    "dense flattens": _dense(shape=(1, 2, 3, 4), weight_shape=(5, 12), out_shape=(2, 5), per_channel=True, bias=False),
    "dense keeps rank": _dense(shape=(2, 3, 4), weight_shape=(5, 4), out_shape=(2, 3, 5), keep_num_dims=True),
    "average pool": partial(pool, "AVERAGE_POOL_2D", shape=(2, 7, 6, 4), window=(3, 4), strides=(2, 1), padding="SAME"),
    "average pool valid": lambda dtype: pool("AVERAGE_POOL_2D", dtype, (1, 6, 6, 5), (2, 2), (2, 2), "VALID", "RELU"),
    "max pool": lambda dtype: pool("MAX_POOL_2D", dtype, (1, 7, 6, 4), (3, 2), (2, 2), "SAME", "RELU6"),
    "add": lambda dtype: arithmetic("ADD", dtype, [(2, 3, 4, 5), (3, 1, 5)], "RELU"),
    "sub": lambda dtype: arithmetic("SUB", dtype, [(1, 9), (7, 1)], "RELU_N1_TO_1"),
    "mul": lambda dtype: arithmetic("MUL", dtype, [(6, 20), (1,)], "RELU6"),
    "mean": _one("MEAN", [(2, 5, 3, 6)], (2, 1, 1, 6), [[1, 2]], result=(0.013, -3), keep_dims=True),
    "mean of last": _one("MEAN", [(30, 4)], (30,), [[-1, 1]], keep_dims=False),
    "softmax": _one("SOFTMAX", [(2, 3, 11)], (2, 3, 11), result=(1 / 256, -128), beta=0.7),
    "logistic": _one("LOGISTIC", [(3, 50)], (3, 50), result=(1 / 256, -128)),
    "tanh": _one("TANH", [(3, 50)], (3, 50), result=(1 / 128, 0)),
    "relu": _one("RELU", [(90,)], (90,), result=(0.03, -128)),
    "relu6": _one("RELU6", [(90,)], (90,), source=(0.1, -5)),
    "reshape": _one("RESHAPE", [(2, 6)], (3, 4), [[-1, 4]]),
    "reshape by option": _one("RESHAPE", [(2, 6)], (4, 3), new_shape=np.int32([4, 3])),
    "squeeze": _one("SQUEEZE", [(1, 3, 1, 2)], (1, 3, 2), squeeze_dims=np.int32([-2])),
    "expand dims": _one("EXPAND_DIMS", [(3, 2)], (3, 2, 1), [[-1]]),
    "transpose": _one("TRANSPOSE", [(2, 3, 4)], (4, 2, 3), [[2, 0, 1]]),
    "pad": _one("PAD", [(1, 2, 3, 2)], (1, 5, 4, 3), [[[0, 0], [1, 2], [0, 1], [1, 0]]]),
    "pad with value": padding_with_value,
    "concatenation": _one("CONCATENATION", [(2, 1, 3), (2, 4, 3), (2, 2, 3)], (2, 7, 3), axis=-2),
    "slice": _one("SLICE", [(4, 5)], (2, 3), [[1, 2], [2, -1]]),
    "strided slice": _slice((2, 2, 3), [1, -1, 0], [3, 1, 99], [1, -2, 2]),
    "strided slice masks": _slice(
        (2, 6), [3, -1, 2], [2, 0, 3], [1, 1, -1], begin_mask=5, end_mask=4, shrink_axis_mask=2
    ),
    "moved then convolved": moved_then_convolved,
    "keras flatten": keras_flatten,
    "residual network": residual_network,
}
CASES = {
    **{f"{name} {dtype}": partial(make, dtype) for name, make in _BOTH_TYPES.items() for dtype in ("int8", "float32")},
    "dense with weight zero point": _dense("int8", (2, 9), (4, 9), (2, 4), kernel_zero_point=5),
    "l2 pool": partial(pool, "L2_POOL_2D", "float32", (1, 5, 5, 2), (2, 3), (1, 2), "SAME"),
    "quantize": partial(conversion, "QUANTIZE", ("float32",), ("int8", 0.05, 9)),
    "requantize": partial(conversion, "QUANTIZE", ("int8", 0.05, 9), ("int8", 0.031, -4)),
    "requantize to uint8": partial(conversion, "QUANTIZE", ("int8", 0.05, 9), ("uint8", 0.05, 137)),
    "requantize from int16": partial(conversion, "QUANTIZE", ("int16", 0.001, 0), ("int8", 0.2, 3)),
    "dequantize": partial(conversion, "DEQUANTIZE", ("int8", 0.07, -30), ("float32",)),
}
