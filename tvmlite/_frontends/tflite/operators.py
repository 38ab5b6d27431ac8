"""The converters of TFLite's operators. Floats use the library's operators, and int8 uses those named "qnn."."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import distinct_axes
from tvmlite._frontends.common.building import apply, constant
from tvmlite._frontends.tflite import movement
from tvmlite._frontends.tflite.layer import QUANTIZED_DTYPES, Layer, channel_quantization, quantization, scaling
from tvmlite._graph.ir.build import call
from tvmlite._graph.ir.nodes import Constant, Expr
from tvmlite._ops.nn.windows import Window, window_attributes
from tvmlite._ops.quantized.fixed_point import split_factor
from tvmlite._ops.quantized.scheme import limits_of


def _windows(layer: Layer, size: Sequence[int], dilation: Sequence[int] = (1, 1)) -> dict[str, object]:
    """Return the strides, and the padding as (top, left, bottom, right)."""
    strides, mode = (layer.option("stride_h"), layer.option("stride_w")), layer.option("padding")
    if min(*size, *strides, *dilation) < 1:
        raise TVMValueError(f"the window {tuple(size)}, strides {strides} and dilation {dilation} must be at least 1")
    if mode not in ("SAME", "VALID"):
        raise TVMValueError(f"the padding must be SAME or VALID, got {mode}")
    windows = list(map(Window, size, strides, dilation))
    if mode == "SAME":
        extents = layer.shape(0, 4)[1:3]
        if any(stride > 1 and not isinstance(extent, int) for stride, extent in zip(strides, extents)):
            raise TVMValueError(f"SAME padding with the strides {strides} needs a fixed height and width")
        windows = [window.padded_same(extent, odd_cell_last=True) for window, extent in zip(windows, extents)]
    return {"strides": strides, "padding": window_attributes(windows)["padding"]}


def _weight_shape(layer: Layer, rank: int) -> tuple[int, ...]:
    shape = layer.shape(1, rank)
    if not all(isinstance(size, int) and size > 0 for size in shape):
        raise TVMValueError(f"the weight must have fixed sizes above 0, got {shape}")
    return shape


def _float_layer(layer: Layer, sums: Expr, axis: int) -> Expr:
    return layer.activate(call("nn.bias_add", sums, layer[2], axis=axis) if layer.has_input(2) else sums)


def _int8_layer(layer: Layer, name: str, data: Expr, axis: int, **attributes: Any) -> Expr:
    """Convert a layer whose weight has its output channels along `axis`."""
    weight, channels = layer.tensor(1), layer.shape(1)[axis]
    scales, zero_points, _ = channel_quantization(weight, axis, channels)
    attributes |= scaling(input=layer.tensor(0), output=layer.output)
    if name == "qnn.dense" and weight.quantization and len(weight.quantization.scales) == 1:
        # Only here does TFLite Micro honour the weight's zero point.
        attributes["kernel_zero_point"] = zero_points[0]
    elif any(zero_points):
        raise TVMValueError(f"the weight {weight.name!r} must have the zero point 0, got {max(zero_points, key=abs)}")
    factors = [attributes["input_scale"] * scale / attributes["output_scale"] for scale in scales]
    if max(factors) >= 2**30:
        raise TVMValueError(f"input scale * weight scale / output scale must be below 2**30, got {max(factors)}")
    multiplier, shift = (constant(part, "int32") for part in zip(*map(split_factor, factors)))
    bias = layer[2] if layer.has_input(2) else Constant(np.zeros(channels, "int32"))
    return call(name, data, layer[1], bias, multiplier, shift, kernel_scale=scales, limits=layer.limits(), **attributes)


def _convolution(layer: Layer, is_depthwise: bool = False) -> Expr:
    shape, channels = _weight_shape(layer, 4), layer.shape(0, 4)[3]
    if not isinstance(channels, int) or channels < 1 or (not is_depthwise and channels % shape[3]):
        raise TVMValueError(f"a weight of shape {shape} does not fit data with {channels} channels")
    dilation = layer.option("dilation_h_factor"), layer.option("dilation_w_factor")
    attributes = {"dilation": dilation, **_windows(layer, shape[1:3], dilation)}
    groups = channels if is_depthwise else channels // shape[3]
    if not layer.is_quantized(0, 1):
        layouts = {"data_layout": "NHWC", "kernel_layout": "IHWO" if is_depthwise else "OHWI"}
        return _float_layer(layer, call("nn.conv2d", layer[0], layer[1], groups=groups, **layouts, **attributes), 3)
    if is_depthwise:
        return _int8_layer(layer, "qnn.depthwise_conv2d", layer[0], 3, **attributes)
    return _int8_layer(layer, "qnn.conv2d", layer[0], 0, groups=groups, **attributes)


def _fully_connected(layer: Layer) -> Expr:
    if layer.option("weights_format", "DEFAULT") != "DEFAULT":
        raise TVMValueError(f"the weights format must be DEFAULT, got {layer.option('weights_format')}")
    (units, depth), shape = _weight_shape(layer, 2), layer.shape(0)
    rows = layer[0] if shape[1:] == (depth,) else call("reshape", layer[0], newshape=(-1, depth))
    if layer.is_quantized(0, 1):
        result = _int8_layer(layer, "qnn.dense", rows, 0)
    else:
        result = _float_layer(layer, call("nn.dense", rows, layer[1]), 1)
    if layer.option("keep_num_dims", False) and len(shape) != 2:
        return call("reshape", result, newshape=(*shape[:-1], units), allowzero=True)
    return result


def _pool_attributes(layer: Layer) -> dict[str, object]:
    layer.require_same_quantization(0)
    size = layer.option("filter_height"), layer.option("filter_width")
    return {"pool_size": size, **_windows(layer, size)}


def _average_pool(layer: Layer) -> Expr:
    if layer.is_quantized(0):
        return call("qnn.avg_pool2d", layer[0], limits=layer.limits(), **_pool_attributes(layer))
    return layer.activate(call("nn.avg_pool2d", layer[0], layout="NHWC", **_pool_attributes(layer)))


def _max_pool(layer: Layer) -> Expr:
    layer.require_quantized_dtype_if_scaled()
    return layer.activate(call("nn.max_pool2d", layer[0], layout="NHWC", **_pool_attributes(layer)))


def _l2_pool(layer: Layer) -> Expr:
    if layer.is_quantized(0):
        raise TVMValueError("its tensors must be float32, got int8")
    squares = call("multiply", layer[0], layer[0])
    return layer.activate(call("sqrt", call("nn.avg_pool2d", squares, layout="NHWC", **_pool_attributes(layer))))


def _arithmetic(plain: str, quantized: str, layer: Layer) -> Expr:
    if not layer.is_quantized(0, 1, plain=("float32", "int32")):
        return layer.activate(call(plain, layer[0], layer[1]))
    attributes = scaling(lhs=layer.tensor(0), rhs=layer.tensor(1), output=layer.output)
    return call(quantized, layer[0], layer[1], limits=layer.limits(), **attributes)


def _mean(layer: Layer) -> Expr:
    axes = distinct_axes(layer.integers(1), layer[0])
    attributes = {"axis": axes, "keepdims": bool(layer.option("keep_dims", False))}
    if not layer.is_quantized(0):
        return call("mean", layer[0], **attributes) if axes else layer[0]
    scales = scaling(input=layer.tensor(0), output=layer.output)
    return call("qnn.mean", layer[0], **attributes, **scales) if axes else call("qnn.requantize", layer[0], **scales)


def _require_output(layer: Layer, steps: int, zero_point: int) -> None:
    """Check the quantization that the specification fixes for an output."""
    scale, own = quantization(layer.output)
    if own != zero_point or not math.isclose(scale * steps, 1, rel_tol=1e-3):
        raise TVMValueError(f"its output must have scale 1/{steps} and zero point {zero_point}, got {scale} and {own}")


def _softmax(layer: Layer) -> Expr:
    beta = layer.option("beta")
    if not layer.is_quantized(0):
        scaled = layer[0] if beta == 1 else apply("multiply", layer[0], beta)
        return call("nn.softmax", scaled, axis=-1)
    _require_output(layer, 256, -128)
    return call("qnn.softmax", layer[0], input_scale=quantization(layer.tensor(0))[0], beta=beta)


def _curve(name: str, steps: int, zero_point: int, layer: Layer) -> Expr:
    if not layer.is_quantized(0):
        return call(name, layer[0])
    _require_output(layer, steps, zero_point)
    return call(f"qnn.{name}", layer[0], **scaling(input=layer.tensor(0)))


def _activation(name: str, layer: Layer) -> Expr:
    if not layer.is_quantized(0) or quantization(layer.tensor(0)) == quantization(layer.output):
        return layer.activate(layer[0], name)
    attributes = scaling(input=layer.tensor(0), output=layer.output)
    return call("qnn.requantize", layer[0], limits=layer.limits(name), **attributes)


def _quantize(layer: Layer) -> Expr:
    source, dtype = layer.tensor(0), layer.output.dtype
    if dtype not in QUANTIZED_DTYPES or source.dtype not in ("float32", *QUANTIZED_DTYPES):
        raise TVMValueError(f"it must give one of {', '.join(QUANTIZED_DTYPES)}, got {source.dtype} to {dtype}")
    if source.dtype == "float32":
        return call("qnn.quantize", layer[0], out_dtype=dtype, **scaling(output=layer.output))
    attributes = scaling(input=source, output=layer.output)
    return call("qnn.requantize", layer[0], limits=limits_of(dtype), out_dtype=dtype, **attributes)


def _dequantize(layer: Layer) -> Expr:
    source, shape = layer.tensor(0), layer.shape(0)
    if source.dtype == "float16":
        return call("cast", layer[0], dtype="float32")
    if source.dtype not in QUANTIZED_DTYPES:
        raise TVMValueError(f"its input must be one of float16, {', '.join(QUANTIZED_DTYPES)}, got {source.dtype}")
    axis = source.quantization.axis if source.quantization and len(source.quantization.scales) > 1 else None
    if axis is None or not 0 <= axis < len(shape):
        return call("qnn.dequantize", layer[0], **scaling(input=source))
    parts = channel_quantization(source, axis, source.shape[axis])[:2]
    sizes = (-1, *[1] * (len(shape) - 1 - axis))
    scales, zero_points = (constant(np.reshape(part, sizes), "float32") for part in parts)
    return call("multiply", call("subtract", call("cast", layer[0], dtype="float32"), zero_points), scales)


CONVERTERS: dict[str, Callable[[Layer], Expr]] = {
    **movement.CONVERTERS,
    **{name: partial(_activation, name) for name in ("RELU", "RELU6", "RELU_N1_TO_1")},
    "ADD": partial(_arithmetic, "add", "qnn.add"),
    "AVERAGE_POOL_2D": _average_pool,
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": partial(_convolution, is_depthwise=True),
    "DEQUANTIZE": _dequantize,
    "FULLY_CONNECTED": _fully_connected,
    "L2_POOL_2D": _l2_pool,
    "LOGISTIC": partial(_curve, "sigmoid", 256, -128),
    "MAX_POOL_2D": _max_pool,
    "MEAN": _mean,
    "MUL": partial(_arithmetic, "multiply", "qnn.mul"),
    "QUANTIZE": _quantize,
    "SOFTMAX": _softmax,
    "SUB": partial(_arithmetic, "subtract", "qnn.subtract"),
    "TANH": partial(_curve, "tanh", 128, 0),
}
