"""Products and convolutions with their scales and activations, and the forms of GELU."""

from collections.abc import Sequence
from functools import partial

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import move_axis, reshape
from tvmlite._frontends.common.building import apply, rank
from tvmlite._frontends.onnx.converters import elementwise
from tvmlite._frontends.onnx.converters.products import gemm, matmul
from tvmlite._frontends.onnx.converters.windows import conv
from tvmlite._frontends.onnx.extension import Extension, Extensions
from tvmlite._frontends.onnx.view import Maybe, NodeView, in_float32, in_opset
from tvmlite._graph.ir.build import shape
from tvmlite._graph.ir.nodes import Expr

# The attributes of each activation that may be fused, in the order in which a node lists them.
_PARAMETERS = {
    **dict.fromkeys(("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


def _activated(node: NodeView, x: Expr, values: Sequence[float]) -> Expr:
    name = node["activation"]
    if not name:
        return x
    keys = node.choice("activation", _PARAMETERS)
    if len(values) < len(keys):
        raise TVMValueError(f"the activation {name} needs {' and '.join(keys)}, got {list(values)}")
    # The oldest form of an operator has its parameters as attributes.
    return in_opset(elementwise.CONVERTERS[name], 1)(NodeView(dict(zip(keys, values)), node.outputs), x)


def fused_conv(node: NodeView, x: Expr, weight: Expr, bias: Maybe = None, residual: Maybe = None) -> Expr:
    result = conv(node, x, weight, bias)
    if residual is not None:
        result = reshape(result + residual, shape(result))
    return _activated(node, result, node["activation_params"] or ())


def fused_gemm(node: NodeView, *inputs: Expr) -> Expr:
    given = (node[f"activation_{key}"] for key in _PARAMETERS.get(node["activation"], ()))
    return _activated(node, gemm(node, *inputs), [value for value in given if value is not None])


def fused_matmul(node: NodeView, a: Expr, b: Expr) -> Expr:
    def turned(x: Expr, side: str) -> Expr:
        x = move_axis(x, 0, -2) if node[f"transBatch{side}"] else x
        return move_axis(x, -1, -2) if node[f"trans{side}"] and rank(x) > 1 else x

    product = matmul(turned(a, "A"), turned(b, "B"))
    return product if node["alpha"] == 1 else apply("multiply", product, node["alpha"])


def gelu(node: NodeView, x: Expr, bias: Maybe = None, approximate: bool = False) -> Expr:
    return apply("nn.gelu", with_bias(x, bias), approximate=approximate)


def with_bias(x: Expr, bias: Maybe) -> Expr:
    """Return `x` plus a vector along its last axis, if there is one."""
    return x if bias is None else x + apply("check_shape", bias, shape=shape(x)[-1:], subject="the bias")


_WINDOWS = dict.fromkeys(("dilations", "kernel_shape", "pads", "strides"), list[int]) | {"auto_pad": "NOTSET"}
_PRODUCT = {"alpha": 1.0, "transA": 0, "transB": 0}
_ACTIVATION = dict.fromkeys(("activation_alpha", "activation_beta", "activation_gamma"), float) | {"activation": str}

EXTENSIONS: Extensions = {
    "com.microsoft.BiasGelu": Extension(in_float32(gelu), "x bias"),
    "com.microsoft.FastGelu": Extension(in_float32(partial(gelu, approximate=True)), "x bias?"),
    "com.microsoft.FusedConv": Extension(
        in_float32(fused_conv),
        "x w bias? residual?",
        **_WINDOWS,
        group=1,
        activation=str,
        activation_params=list[float],
    ),
    "com.microsoft.FusedGemm": Extension(in_float32(fused_gemm), "a b c?", **_PRODUCT, **_ACTIVATION, beta=1.0),
    "com.microsoft.FusedMatMul": Extension(in_float32(fused_matmul), "a b", **_PRODUCT, transBatchA=0, transBatchB=0),
    "com.microsoft.Gelu": Extension(in_float32(gelu), "x"),
    "com.microsoft.QuickGelu": Extension(in_opset(elementwise.CONVERTERS["Swish"], 1), "x", alpha=1.702),
    "com.microsoft.TransposeMatMul": Extension(in_float32(fused_matmul), "a b", **_PRODUCT),
}
