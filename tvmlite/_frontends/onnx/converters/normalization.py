"""Normalization layers."""

from typing import Any

from tvmlite._frontends.building import apply, axis_of, cast, fields, full, rank, where
from tvmlite._frontends.onnx.node import Node, Table, in_float32
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._graph.build import dtype, shape
from tvmlite._graph.nodes import Expr


def batch_normalization(node: Node, x: Expr, *parameters: Expr) -> tuple[Expr, ...]:
    scale, bias, mean, variance = (cast(parameter, dtype(x)) for parameter in parameters)

    def normalized(mean: Expr, variance: Expr) -> Expr:
        if rank(scale) > 1:
            # Up to opset 8 there may be parameters for each position, not only for each channel.
            return (x - mean) * apply("rsqrt", apply("add", variance, node["epsilon"])) * scale + bias
        return fields(apply("nn.batch_norm", x, scale, bias, mean, variance, axis=1, epsilon=node["epsilon"]))[0]

    def blended(old: Expr, new: Expr) -> Expr:
        return apply("multiply", old, node["momentum"]) + apply("multiply", new, 1 - node["momentum"])

    if node["training_mode"]:
        new_mean, new_variance = (apply(name, x, axis=(1,), exclude=True) for name in ("mean", "variance"))
        return normalized(new_mean, new_variance), blended(mean, new_mean), blended(variance, new_variance)
    if any(node.outputs[1:]):
        raise Unsupported("in training mode before opset 14")
    return (normalized(mean, variance),)


def layer_normalization(node: Node, x: Expr, scale: Expr, bias: Expr | None = None) -> Any:
    axes = tuple(range(axis_of(node["axis"], rank(x)), rank(x)))
    sizes = shape(x)[axes[0] :]
    bias = full(sizes, 0, dtype(x)) if bias is None else bias
    if any(node.outputs[1:]) or not shape(scale) == shape(bias) == sizes:
        return NotImplemented
    return apply("nn.layer_norm", x, scale, bias, axis=axes, epsilon=node["epsilon"])


def lp_normalization(node: Node, x: Expr) -> Expr:
    is_euclidean = node.choice("p", {1: False, 2: True})
    total = apply("sum", x * x if is_euclidean else apply("abs", x), axis=(node["axis"],), keepdims=True)
    return where(apply("equal", total, 0), 0, x / (apply("sqrt", total) if is_euclidean else total))


def instance_normalization(node: Node, x: Expr, scale: Expr, bias: Expr) -> Expr:
    return apply("nn.instance_norm", x, scale, bias, epsilon=node["epsilon"])


CONVERTERS: Table = {
    "BatchNormalization": in_float32(batch_normalization),
    "InstanceNormalization": in_float32(instance_normalization),
    "LayerNormalization": in_float32(layer_normalization),
    "LpNormalization": in_float32(lp_normalization),
}
LIMITS = {"BatchNormalization": "Training mode from opset 14 on."}
