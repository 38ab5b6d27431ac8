"""The converters of the TFLite operators that only move elements, and so serve every type."""

from collections.abc import Callable

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import distinct_axes
from tvmlite._frontends.common.building import constant, rank
from tvmlite._frontends.tflite.layer import QUANTIZED_DTYPES, Layer, quantization, scaling
from tvmlite._graph.ir.build import call, shape
from tvmlite._graph.ir.nodes import Expr, Tuple
from tvmlite._ops.base.registry import Size

# A slice bound past the end of any axis.
_FAR = 2**62


def _reshape(layer: Layer) -> Expr:
    # Old files give the shape as an option, or only as that of the output.
    if layer.has_input(1) and len(layer.shape(1)) == 1 and layer.tensor(1).dtype in ("int32", "int64"):
        sizes = layer.integers(1)
    else:
        sizes = layer.option("new_shape", []) or list(layer.output.shape)
    if any(isinstance(size, int) and size < -1 for size in sizes):
        raise TVMValueError(f"the new sizes must be at least -1, got {sizes}")
    return call("reshape", layer[0], newshape=sizes, allowzero=True)


def _all_inputs(layer: Layer, may_rescale: bool = False) -> Expr:
    """Return the inputs at the output's scale."""
    positions = range(layer.input_count)
    for tensor in map(layer.tensor, positions):
        if tensor.dtype != layer.output.dtype:
            raise TVMValueError(f"{tensor.name!r} must be {layer.output.dtype} like the output, got {tensor.dtype}")
    if may_rescale and layer.output.quantization:
        return Tuple([_rescaled(layer, position) for position in positions])
    layer.require_same_quantization(*positions)
    return Tuple([layer[position] for position in positions])


def _rescaled(layer: Layer, position: int) -> Expr:
    if layer.tensor(position).quantization == layer.output.quantization:
        return layer[position]
    scales = scaling(input=layer.tensor(position), output=layer.output)
    return call("qnn.requantize_in_floats", layer[position], **scales)


def _concatenation(layer: Layer) -> Expr:
    if layer.option("fused_activation_function", "NONE") != "NONE":
        layer.require_quantized_dtype_if_scaled()
    inputs = _all_inputs(layer, may_rescale=layer.output.dtype == "uint8")
    return layer.activate(call("concatenate", inputs, axis=layer.option("axis", 0)))


def _pad(layer: Layer) -> Expr:
    widths = layer.integers(1, 2 * len(layer.shape(0)))
    if any(isinstance(width, int) and width < 0 for width in widths):
        raise TVMValueError(f"the paddings must be at least 0, got {widths}")
    if layer.has_input(2):
        if layer.tensor(2).quantization:
            layer.require_same_quantization(2)
        value: Expr = call("reshape", layer[2], newshape=())
    else:
        has_zero_point = layer.output.dtype in QUANTIZED_DTYPES and layer.output.quantization
        value = constant(quantization(layer.output)[1] if has_zero_point else 0, layer.output.dtype)
    return call("nn.pad", layer[0], value, pad_width=list(zip(widths[::2], widths[1::2])))


def _slice(layer: Layer) -> Expr:
    sizes = layer.shape(0)
    begin, lengths = layer.integers(1, len(sizes)), layer.integers(2, len(sizes))
    for start, length, size in zip(begin, lengths, sizes):
        is_fixed = all(isinstance(n, int) for n in (start, length, size))
        if is_fixed and (length < -1 or not 0 <= start <= size - max(length, 0)):
            raise TVMValueError(f"a slice of {lengths} at {begin} does not fit in the shape {sizes}")
    return call("strided_slice", layer[0], begin=begin, end=lengths, slice_mode="size")


def _strided_slice(layer: Layer) -> Expr:
    """Convert Python's x[...]. Bit n of a mask says that entry n lacks a bound, or is `...`, None or an index."""
    begin = layer.integers(1)
    end, strides = layer.integers(2, len(begin)), layer.integers(3, len(begin))
    if not all(isinstance(stride, int) and stride for stride in strides):
        raise TVMValueError(f"the strides must be constants other than 0, got {strides}")

    def masked(name: str) -> set[int]:
        return {entry for entry in range(len(begin)) if layer.option(f"{name}_mask", 0) >> entry & 1}

    ellipses, new_axes = masked("ellipsis"), masked("new_axis") - masked("ellipsis")
    value, axis = layer[0], 0
    unnamed = rank(value) - (len(begin) - len(ellipses) - len(new_axes))
    if len(ellipses) > 1 or unnamed < 0:
        raise TVMValueError(f"{len(begin)} entries with {len(ellipses)} ellipses cannot slice the shape {shape(value)}")
    slices: dict[int, tuple[Size, Size, int]] = {}
    dropped = []
    for entry, stride in enumerate(strides):
        if entry in new_axes:
            value = call("expand_dims", value, axis=axis)
        elif entry not in ellipses:
            far = _FAR if stride > 0 else -_FAR
            start = -far if entry in masked("begin") else begin[entry]
            if entry in masked("shrink_axis"):
                start = 0 if entry in masked("begin") else start
                slices[axis] = _one_element(start, shape(value)[axis])
                dropped.append(axis)
            else:
                stop = end[entry] + (begin[entry] if layer.option("offset", False) else 0)
                slices[axis] = start, far if entry in masked("end") else stop, stride
        axis += unnamed if entry in ellipses else 1
    if slices:
        starts, stops, steps = zip(*slices.values())
        value = call("strided_slice", value, begin=starts, end=stops, strides=steps, axes=list(slices))
    return call("squeeze", value, axis=dropped) if dropped else value


def _one_element(position: Size, size: Size) -> tuple[int, int, int]:
    if not isinstance(position, int) or (isinstance(size, int) and not -size <= position < size):
        raise TVMValueError(f"an index must be a constant within an axis of size {size}, got {position}")
    return position, position + 1 or _FAR, 1


def _squeeze(layer: Layer) -> Expr:
    return call("squeeze", layer[0], axis=distinct_axes(layer.option("squeeze_dims", []), layer[0]) or None)


CONVERTERS: dict[str, Callable[[Layer], Expr]] = {
    "CONCATENATION": _concatenation,
    "EXPAND_DIMS": lambda layer: call("expand_dims", layer[0], axis=layer.integers(1, 1)[0]),
    "PACK": lambda layer: call("stack", _all_inputs(layer), axis=layer.option("axis", 0)),
    "PAD": _pad,
    "PADV2": _pad,
    "RESHAPE": _reshape,
    "SHAPE": lambda layer: call("shape_of", layer[0], dtype=layer.output.dtype),
    "SLICE": _slice,
    "SQUEEZE": _squeeze,
    "STRIDED_SLICE": _strided_slice,
    "TRANSPOSE": lambda layer: call("transpose", layer[0], axes=layer.integers(1, rank(layer[0]))),
}
