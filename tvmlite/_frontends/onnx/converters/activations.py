"""Activation functions. Each takes its attributes and then the tensor, so that recurrent layers can use it too."""

import math
from collections.abc import Callable

from tvmlite._frontends.common.building import apply, cast, constant, is_float, where
from tvmlite._frontends.onnx.view import Converter, NodeView, Table, direct, in_float32
from tvmlite._graph.ir.build import dtype
from tvmlite._graph.ir.nodes import Expr


def affine(alpha: float, beta: float, x: Expr) -> Expr:
    return apply("add", apply("multiply", x, alpha), beta)


def elu(alpha: float, x: Expr) -> Expr:
    return where(apply("less", x, 0), apply("multiply", apply("expm1", x), alpha), x)


def celu(alpha: float, x: Expr) -> Expr:
    return where(apply("less", x, 0), apply("multiply", apply("expm1", apply("divide", x, alpha)), alpha), x)


def selu(alpha: float, gamma: float, x: Expr) -> Expr:
    return apply("multiply", elu(alpha, x), gamma)


def hard_sigmoid(alpha: float, beta: float, x: Expr) -> Expr:
    return apply("clip", affine(alpha, beta, x), a_min=0, a_max=1)


def softsign(x: Expr) -> Expr:
    return x / apply("add", apply("abs", x), 1)


def swish(alpha: float, x: Expr) -> Expr:
    return x * apply("sigmoid", x if alpha == 1 else apply("multiply", x, alpha))


def thresholded_relu(alpha: float, x: Expr) -> Expr:
    return where(apply("greater", x, alpha), x, 0)


def shrink(lambd: float, bias: float, x: Expr) -> Expr:
    real = x if is_float(x) else cast(x, "float64")

    def moved(amount: float) -> Expr:
        if is_float(x):
            return apply("add", x, amount)
        # float64 does not hold every integer, so it only decides the way to round.
        floored = x + cast(constant(math.floor(amount), "int64"), dtype(x))
        return floored if amount.is_integer() else floored + cast(apply("less", real, -amount), dtype(x))

    return where(apply("less", real, -lambd), moved(bias), where(apply("greater", real, lambd), moved(-bias), 0))


def gelu(node: NodeView, x: Expr) -> Expr:
    return apply("nn.gelu", x, approximate=node.choice("approximate", {"none": False, "tanh": True}))


def _of(function: Callable[..., Expr], *names: str) -> Converter:
    return in_float32(lambda node, x: function(*(node[name] for name in names), x))


CONVERTERS: Table = {
    "Celu": _of(celu, "alpha"),
    "Elu": _of(elu, "alpha"),
    "Gelu": in_float32(gelu),
    "HardSigmoid": _of(hard_sigmoid, "alpha", "beta"),
    "HardSwish": _of(lambda x: x * hard_sigmoid(1 / 6, 0.5, x)),
    "LeakyRelu": in_float32(direct("nn.leaky_relu", "alpha")),
    "Mish": _of(lambda x: x * apply("tanh", apply("nn.softplus", x))),
    "PRelu": lambda node, x, slope: where(apply("less", x, 0), x * slope, x),
    "Relu": in_float32(direct("nn.relu")),
    "Selu": _of(selu, "alpha", "gamma"),
    "Shrink": _of(shrink, "lambd", "bias"),
    "Softplus": in_float32(direct("nn.softplus")),
    "Softsign": _of(softsign),
    "Swish": _of(swish, "alpha"),
    "ThresholdedRelu": _of(thresholded_relu, "alpha"),
}
