"""Products, convolutions and biases with an activation."""

from tvmlite._frontends.common.building import apply
from tvmlite._frontends.onnx.extension import Extension, Extensions
from tvmlite._frontends.onnx.view import NodeView, in_float32
from tvmlite._graph.ir.nodes import Expr


def bias_gelu(node: NodeView, x: Expr, bias: Expr) -> Expr:
    return apply("nn.gelu", apply("nn.bias_add", x, bias, axis=-1))


EXTENSIONS: Extensions = {
    "com.microsoft.BiasGelu": Extension(in_float32(bias_gelu), "x bias"),
}
