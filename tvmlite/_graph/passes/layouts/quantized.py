"""Does at compile time what the int8 operators would repeat on every run.

qnn.tanh(%x)        qnn.lookup(%x, qnn.tanh(const([-128, ..., 127])))
"""

import math
from typing import cast

import numpy as np

from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._ops.base.registry import Arguments
from tvmlite._ops.quantized.packed import Packing
from tvmlite._targets.dot_products import DotProduct, dot_product
from tvmlite._targets.target import Target

_LAYERS = ("qnn.conv2d", "qnn.depthwise_conv2d", "qnn.dense")
_CURVES = ("qnn.sigmoid", "qnn.tanh")
_OPERAND_TYPES = (("int8", "int8"), ("uint8", "int8"), ("int16", "int16"))  # The best comes first.
_SCALES = ("input_scale", "kernel_scale", "output_scale")


def prepare_quantized(function: Function, target: Target) -> Function:
    """Tabulate curves, fold zero points into biases, and pack weights if `target` has a dot-product instruction."""
    instruction = next(filter(None, (dot_product(target, *types) for types in _OPERAND_TYPES)), None)

    def prepare(node: Expr) -> Expr | None:
        if is_operator_call(node, *_CURVES) and dtype(node.args[0]) == "int8":
            every_input = Constant(np.arange(-128, 128, dtype="int8"))
            return call("qnn.lookup", node.args[0], Call(node.op, [every_input], node.attrs))
        if is_operator_call(node, *_LAYERS) and all(isinstance(operand, Constant) for operand in node.args[1:3]):
            return (instruction and _packed(node, instruction)) or _folded(node)
        return None

    return rewrite_graph(function, prepare)


def _filters(layer: Call) -> np.ndarray:
    """Return the weight of a layer as OHWI."""
    weight = cast(Constant, layer.args[1]).array
    if layer.op.name == "qnn.dense":
        return weight[:, None, None]
    return weight.transpose(3, 1, 2, 0) if layer.op.name == "qnn.depthwise_conv2d" else weight


def _bias_without(layer: Call, offset: int) -> Constant:
    """Return the bias that cancels `offset` in every element of the data."""
    sums = _filters(layer).sum(axis=(1, 2, 3), dtype="int64")
    return Constant((cast(Constant, layer.args[2]).array - offset * sums).astype("int32"))


def _attributes(layer: Call) -> Arguments:
    # Without their scales, layers of one shape share a kernel.
    return {name: value for name, value in layer.attrs.items() if name not in _SCALES}


def _folded(layer: Call) -> Call:
    operands, attributes = layer.args, _attributes(layer)
    # A window that skips its padding has fewer products at the edge.
    if not np.any(attributes.get("padding", 0)) and not attributes.get("kernel_zero_point"):
        operands[2] = _bias_without(layer, attributes.pop("input_zero_point"))
    return call(layer.op, *operands, **attributes)


def _packed(layer: Call, instruction: DotProduct) -> Expr | None:
    (data, _, _, multiplier, shift), attributes, filters = layer.args, _attributes(layer), _filters(layer)
    (channels, height, width, depth), (batch, *sizes) = filters.shape, shape(data)
    if not all(isinstance(size, int) for size in sizes) or not filters.size * math.prod(sizes):
        return None
    # Filters that each read one of several channels must line up with those channels.
    is_depthwise = depth < sizes[-1]
    if (is_depthwise and (depth, channels) != (1, sizes[-1])) or attributes.pop("kernel_zero_point", 0):
        return None
    attributes.pop("groups", None)
    runs = width if is_depthwise or np.max(attributes.get("dilation", 1)) > 1 else 1
    packing = Packing(instruction, channels, (height, width), runs, width * depth // runs, is_depthwise)
    weight = Constant(packing.pack(filters))
    bias = _bias_without(layer, attributes["input_zero_point"] + packing.offset)
    is_dense = layer.op.name == "qnn.dense"
    if is_dense:
        data = call("reshape", data, newshape=(batch, 1, 1, depth), allowzero=True)
    result = call("qnn.packed_conv2d", data, weight, bias, multiplier, shift, packing=packing, **attributes)
    return call("reshape", result, newshape=(batch, channels), allowzero=True) if is_dense else result
