"""Moves a constant scale per output channel, such as batch norm leaves, into the weights of the product before it."""

from typing import Any

import numpy

from tvmlite._core.dtype import get_dtype
from tvmlite._graph.build import call, dtype, shape
from tvmlite._graph.nodes import Call, Constant, Function, is_operator_call
from tvmlite._graph.simplify import along_axis
from tvmlite._graph.traverse import graph_nodes, use_counts, with_operands

_CONVOLUTIONS = ("nn.conv1d", "nn.conv2d", "nn.conv3d")


def _channel_axes(product: Call) -> tuple[int, int]:
    """Return the axis of the output channels in the result and in the weight."""
    if product.op.name == "nn.dense":
        return len(shape(product)) - 1, 0
    attrs = product.attrs
    return (attrs.out_layout or attrs.data_layout).index("C"), attrs.kernel_layout.index("O")


def _split_bias(node: Any, private: set[Any]) -> tuple[Any, Any]:
    """Return what `node` adds a bias to, and that bias in a shape that broadcasts; or `node` and None."""
    if is_operator_call(node, "add", "nn.bias_add") and node.args[0] in private:
        data, bias = node.args
        return data, along_axis(bias, node.attrs.axis, len(shape(data))) if node.op.name != "add" else bias
    return node, None


def _fold(node: Call, constants: set[Any], private: set[Any]) -> Any:
    scaled, scale = node.args
    product, bias = _split_bias(scaled, private)
    if not (is_operator_call(product, "nn.dense", *_CONVOLUTIONS) and len(product.args) == 2 and scaled in private):
        return None
    data, weight = product.args
    if not {weight, scale} <= constants or (bias is not None and scaled.args[1] not in constants):
        return None
    axis, weight_axis = _channel_axes(product)
    sizes, factors = shape(product), shape(scale)
    per_channel = [sizes[axis], *[1] * (len(sizes) - 1 - axis)]
    if list(factors) != [*[1] * (len(factors) - len(per_channel)), *per_channel] or len(factors) > len(sizes):
        return None
    if dtype(weight) != dtype(product) or not get_dtype(dtype(weight)).is_float or get_dtype(dtype(weight)).bits < 32:
        return None
    if isinstance(scale, Constant) and not numpy.isfinite(scale.array).all():
        return None
    vector = call("reshape", scale, newshape=[-1])
    folded = Call(product.op, [data, weight * along_axis(vector, weight_axis, len(shape(weight)))], product.attrs)
    return folded if bias is None else folded + bias * scale


def fold_scales(function: Function) -> Function:
    """Rewrite `(product(x, w) + b) * s`, with constant w, b and s, as `product(x, w * s) + b * s`."""
    counts = use_counts(function)
    constants: set[Any] = set()
    private: set[Any] = set()
    folded: set[Any] = set()
    done: dict[Any, Any] = {}
    for node in graph_nodes(function):
        done[node] = rebuilt = with_operands(node, done)
        if isinstance(node, Constant) or (is_operator_call(node) and node.args and set(rebuilt.args) <= constants):
            constants.add(rebuilt)
        elif is_operator_call(node, "multiply"):
            if (result := _fold(rebuilt, constants, private)) is not None:
                done[node] = result
                folded.add(result)
        elif is_operator_call(node, "add") and rebuilt.args[1] in constants:
            # The shift that follows the scale joins the bias.
            first, shift = rebuilt.args
            if first in folded and first in private and is_operator_call(first, "add"):
                done[node] = first.args[0] + (first.args[1] + shift)
        if counts[node] == 1:
            private.add(done[node])
    return done[function]
