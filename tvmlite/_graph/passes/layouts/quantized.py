"""Does at compile time what the int8 operators would repeat on every run.

qnn.tanh(%x)        qnn.lookup(%x, qnn.tanh(const([-128, ..., 127])))
"""

from typing import cast

import numpy as np

from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, const, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._ops.base.registry import Arguments
from tvmlite._targets.dot_products import dot_products
from tvmlite._targets.target import Target

_LAYERS = ("qnn.conv2d", "qnn.depthwise_conv2d", "qnn.dense")
_CURVES = ("qnn.sigmoid", "qnn.tanh")
_SCALES = ("input_scale", "kernel_scale", "output_scale")


def prepare_quantized(function: Function, target: Target) -> Function:
    """Tabulate curves. Leave layers to `use_dot_layers` if `target` gains by that, or else fold their zero points."""
    has_dots = bool(dot_products(target.machine))

    def prepare(node: Expr) -> Expr | None:
        if is_operator_call(node, *_CURVES) and dtype(node.args[0]) == "int8":
            every_input = Constant(np.arange(-128, 128, dtype="int8"))
            return call("qnn.lookup", node.args[0], Call(node.op, [every_input], node.attrs))
        if is_operator_call(node, *_LAYERS) and all(isinstance(operand, Constant) for operand in node.args[1:3]):
            return _in_steps(node) if has_dots and isinstance(shape(node.args[0])[-1], int) else _folded(node)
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


def _in_steps(layer: Call) -> Expr:
    """Return the layer as an ordinary contraction of bytes, with its bias and its rescaling after it."""
    (data, weight, bias, multiplier, shift), attrs = layer.args, layer.attrs
    centered = call("quantized.center", data, const(attrs.input_zero_point))
    if layer.op.name == "qnn.dense":
        sums = call("nn.dense", centered, call("quantized.center", weight, const(attrs.kernel_zero_point)))
    else:
        options = {name: attrs.get(name) for name in ("strides", "padding", "dilation")}
        groups = attrs.get("groups", shape(data)[-1])
        filters = Constant(_filters(layer))
        sums = call("nn.conv2d", centered, filters, groups=groups, data_layout="NHWC", kernel_layout="OHWI", **options)
    output = {name: attrs.get(name) for name in ("output_zero_point", "limits")}
    only_shrinks = isinstance(shift, Constant) and (shift.array < 0).all()
    return call("qnn.rescale", sums + bias, multiplier, shift, most_shift=-1 if only_shrinks else None, **output)
