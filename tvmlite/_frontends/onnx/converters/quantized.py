"""Operators on quantized integers, which stand for (value - zero point) * scale."""

import numpy as np

from tvmlite._frontends.common.axes import along, axis_of, flat, pick, positions, scalar
from tvmlite._frontends.common.building import apply, cast, rank, where
from tvmlite._frontends.onnx.converters.products import matmul
from tvmlite._frontends.onnx.converters.windows import conv
from tvmlite._frontends.onnx.reading import element_type
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr


def _per_element(node: NodeView, parameter: Expr, x: Expr) -> Expr:
    """Return a scale or a zero point, which is given for the tensor, for an axis or for blocks, shaped to fit `x`."""
    if shape(parameter) in ((), (1,)):
        return scalar(parameter)
    axis = axis_of(node.get("axis", 1), rank(x))
    if not node["block_size"]:
        return along(parameter, axis, rank(x))
    return pick(parameter, apply("floor_divide", positions(shape(x)[axis]), node["block_size"]), axis)


def _centred(x: Expr, zero_point: Maybe) -> Expr:
    return cast(x, "int32") if zero_point is None else cast(x, "int32") - cast(zero_point, "int32")


def _rounded(x: Expr, zero_point: Maybe, element: str) -> Expr:
    """Return the floats `x` as integers, shifted by `zero_point` and saturated."""
    whole, limits = cast(apply("nearbyint", x), "float32"), np.iinfo(element)
    shifted = whole if zero_point is None else whole + cast(zero_point, "float32")
    return cast(apply("clip", shifted, a_min=float(limits.min), a_max=float(limits.max)), element)


def quantize(node: NodeView, x: Expr, scale: Expr, zero_point: Maybe = None) -> Expr:
    stated = element_type(node["output_dtype"]) if node["output_dtype"] else "uint8"
    precision = element_type(node["precision"]) if node["precision"] else dtype(scale)
    # A quotient of integers is rounded to the nearest like any other, so it must not be cut first.
    precision = precision if precision.startswith("float") else "float64"
    quotient = cast(x, precision) / cast(_per_element(node, scale, x), precision)
    if zero_point is None:
        return _rounded(quotient, None, stated)
    return _rounded(quotient, _per_element(node, zero_point, x), dtype(zero_point))


def dequantize(node: NodeView, x: Expr, scale: Expr, zero_point: Maybe = None) -> Expr:
    centred = _centred(x, None if zero_point is None else _per_element(node, zero_point, x))
    result = cast(centred, "float32") * cast(_per_element(node, scale, x), "float32")
    return cast(result, element_type(node["output_dtype"]) if node["output_dtype"] else dtype(scale))


def dynamic_quantize(node: NodeView, x: Expr) -> tuple[Expr, Expr, Expr]:
    least, most = (apply("reduce.axes", flat(x), reducer=name, axes=(0,)) for name in ("minimum", "maximum"))
    least, most = apply("minimum", least, 0), apply("maximum", most, 0)
    # The standard's own definition divides by zero on a tensor of zeros.
    scale = where(apply("equal", least, most), 1, apply("divide", most - least, 255))
    zero_point = _rounded(-least / scale, None, "uint8")
    return _rounded(x / scale, zero_point, "uint8"), scale, zero_point


def matmul_integer(node: NodeView, a: Expr, b: Expr, a_zero: Maybe = None, b_zero: Maybe = None) -> Expr:
    if a_zero is not None and rank(a_zero) == 1 and rank(a) > 1:
        a_zero = along(a_zero, 0, 2)
    return matmul(_centred(a, a_zero), _centred(b, b_zero))


def qlinear_matmul(node: NodeView, *inputs: Expr) -> Expr:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero_point = inputs
    row_scale = along(a_scale, 0, 2) if rank(a_scale) == 1 else a_scale
    factor = cast(row_scale, "float32") * cast(b_scale, "float32") / cast(scale, "float32")
    return _rounded(cast(matmul_integer(node, a, b, a_zero, b_zero), "float32") * factor, zero_point, dtype(zero_point))


def conv_integer(node: NodeView, x: Expr, w: Expr, x_zero: Maybe = None, w_zero: Maybe = None) -> Expr:
    return conv(node, _centred(x, x_zero), _centred(w, None if w_zero is None else along(w_zero, 0, rank(w))))


def qlinear_conv(node: NodeView, *inputs: Expr) -> Expr:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero_point, *bias = inputs
    sums = conv_integer(node, x, w, x_zero, w_zero)
    if bias and bias[0] is not None:
        sums = sums + along(bias[0], 1, rank(x))
    factor = x_scale * along(w_scale, 1, rank(x)) / scale
    return _rounded(cast(sums, "float32") * factor, zero_point, dtype(zero_point))


CONVERTERS: Table = {
    "ConvInteger": conv_integer,
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLinear": dynamic_quantize,
    "MatMulInteger": matmul_integer,
    "QLinearConv": qlinear_conv,
    "QLinearMatMul": qlinear_matmul,
    "QuantizeLinear": quantize,
}
