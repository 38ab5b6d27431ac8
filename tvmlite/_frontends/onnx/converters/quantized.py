"""Operators on quantized integers, which stand for (value - zero point) * scale."""

import math
from functools import partial

import numpy as np

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._frontends.common.axes import along, scalar
from tvmlite._frontends.common.building import apply, cast, rank, where
from tvmlite._frontends.onnx.converters.products import matmul
from tvmlite._frontends.onnx.converters.windows import conv
from tvmlite._frontends.onnx.integer_layers import Factor, exact_sums
from tvmlite._frontends.onnx.reading import PACKED_TYPES, element_type
from tvmlite._frontends.onnx.values import Value, packed_integers
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.known_values import known_array
from tvmlite._graph.ir.nodes import Expr
from tvmlite._graph.passes.canonicalize_qnn import GraphBuilder
from tvmlite._ops.base.registry import Arguments, Size
from tvmlite._ops.quantized.relay_elementwise import unless_zero


def _grouping(node: NodeView) -> Arguments:
    """Return which elements share a scale and a zero point."""
    return {"axis": node.get("axis", 1), "block_size": node["block_size"] or 0}


def single(x: Expr, what: str) -> Expr:
    """Return a scale or a zero point that must be one number, with rank 0."""
    if any(isinstance(size, int) and size != 1 for size in shape(x)):
        raise TVMValueError(f"{what} must be one number, got the shape {shape(x)}")
    return scalar(x)


def per_channel(x: Expr, channels: Size, what: str) -> Expr:
    """Return a scale that must be one number, or a vector of one for each output channel."""
    if all(size == 1 for size in shape(x)):
        return scalar(x)
    if rank(x) > 1 or (isinstance(channels, int) and isinstance(shape(x)[0], int) and shape(x) != (channels,)):
        raise TVMValueError(f"{what} must be one number, or a vector of {channels}; got the shape {shape(x)}")
    return x


def bias_reach(bias: Maybe) -> int:
    """Return the greatest magnitude that an int32 bias may have."""
    if bias is None:
        return 0
    if dtype(bias) != "int32":
        raise TVMTypeError(f"the bias must be int32, got {dtype(bias)}")
    values = known_array(bias)
    return 2**31 if values is None else int(np.abs(values, dtype="int64").max(initial=0))


def requantized(sums: Expr, factor: Expr, zero_point: Expr, axis: int | None = None) -> Expr:
    """Return the sums of a layer times `factor`, in the type of `zero_point`."""
    zero = unless_zero(GraphBuilder(), single(zero_point, "the output's zero point"))
    return call("quantized.requantize", sums, factor, zero, axis=axis, out_dtype=dtype(zero_point))


def _in_int32(sums: Expr) -> Expr:
    return sums if dtype(sums) == "int32" else call("quantized.requantize", sums, out_dtype="int32")


def _quantize(node: NodeView, x: Expr, scale: Expr, zero_point: Maybe, stated: str) -> Expr:
    precision = element_type(node["precision"]) if node["precision"] else dtype(scale)
    # A quotient of integers is rounded to the nearest like any other, so it must not be cut first.
    precision = precision if precision.startswith("float") else "float64"
    operands, element = (
        (cast(x, precision), cast(scale, precision)),
        stated if zero_point is None else dtype(zero_point),
    )
    return call("quantized.quantize", *operands, zero_point, out_dtype=element, **_grouping(node))


def quantize(node: NodeView, x: Expr, scale: Expr, zero_point: Maybe = None) -> tuple[Value]:
    """Integers of less than a byte are bytes that saturate sooner."""
    if (code := node["packed_type"] or node["output_dtype"]) not in PACKED_TYPES:
        return (_quantize(node, x, scale, zero_point, element_type(code) if code else "uint8"),)
    bits, is_signed = PACKED_TYPES[code]
    least = -(2 ** (bits - 1)) if is_signed else 0
    steps = _quantize(node, x, scale, zero_point, "int8" if is_signed else "uint8")
    return (packed_integers(apply("minimum", apply("maximum", steps, least), least + 2**bits - 1), code),)


def dequantize(node: NodeView, x: Expr, scale: Expr, zero_point: Maybe = None) -> Expr:
    result = call("quantized.dequantize", x, scale, zero_point, **_grouping(node))
    return cast(result, element_type(node["output_dtype"]) if node["output_dtype"] else dtype(scale))


def dynamic_quantize(node: NodeView, x: Expr) -> tuple[Expr, Expr, Expr]:
    elements = call("reshape.elements", x)
    least, most = (apply("reduce.axes", elements, reducer=name, axes=(0,)) for name in ("minimum", "maximum"))
    least, most = apply("minimum", least, 0), apply("maximum", most, 0)
    # The standard's own definition divides by zero on a tensor of zeros.
    scale = where(apply("equal", least, most), 1, apply("divide", most - least, 255))
    zero_point = call("quantized.quantize", -least, scale, out_dtype="uint8")
    return call("quantized.quantize", x, scale, zero_point, axis=0, out_dtype="uint8"), scale, zero_point


def _same_along(x: Expr, axis: int, what: str) -> Expr:
    """Return scales or zero points of an operand, which must not vary along the `axis` that a product sums."""
    line = "row" if axis == -1 else "column"
    if rank(x) >= -axis and isinstance(size := shape(x)[axis], int) and size != 1:
        raise TVMValueError(f"{what} must be one number, or one for each {line}; got the shape {shape(x)}")
    return x


def _per_row(x: Expr, matrices: Expr, what: str) -> Expr:
    """Return the scales or zero points of the left operand of a product, shaped to broadcast."""
    return _same_along(along(x, 0, 2) if rank(x) == 1 and rank(matrices) > 1 else x, -1, what)


def product_sums(a: Expr, b: Expr, a_zero: Maybe, b_zero: Maybe, bias: Maybe = None) -> Expr:
    """Return the exact matrix product of bytes less their zero points, in a type that has room for `bias`."""
    left = Factor(a, None if a_zero is None else _per_row(a_zero, a, "a_zero_point"))
    right = Factor(b, None if b_zero is None else _same_along(b_zero, -2, "b_zero_point"))
    return exact_sums(matmul, left, right, shape(a)[-1], bias_reach(bias))


def matmul_integer(node: NodeView, a: Expr, b: Expr, a_zero: Maybe = None, b_zero: Maybe = None) -> Expr:
    return _in_int32(product_sums(a, b, a_zero, b_zero))


def qlinear_matmul(node: NodeView, *inputs: Expr) -> Expr:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero_point = inputs
    scales = _per_row(a_scale, a, "a_scale"), _same_along(b_scale, -2, "b_scale"), single(scale, "y_scale")
    of_rows, of_columns, of_result = (cast(x, "float32") for x in scales)
    return requantized(product_sums(a, b, a_zero, b_zero), of_rows * of_columns / of_result, zero_point)


def _conv_sums(node: NodeView, x: Expr, w: Expr, x_zero: Maybe, w_zero: Maybe, bias: Maybe = None) -> Expr:
    data, terms = Factor(x, None if x_zero is None else single(x_zero, "x_zero_point")), math.prod(shape(w)[1:])
    sums = exact_sums(partial(conv, node), data, Factor(w, w_zero, axis=0), terms, bias_reach(bias))
    return sums if bias is None else call("nn.bias_add", sums, cast(bias, dtype(sums)), axis=1)


def conv_integer(node: NodeView, x: Expr, w: Expr, x_zero: Maybe = None, w_zero: Maybe = None) -> Expr:
    return _in_int32(_conv_sums(node, x, w, x_zero, w_zero))


def qlinear_conv(node: NodeView, *inputs: Expr) -> Expr:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero_point, *bias = inputs
    sums = _conv_sums(node, x, w, x_zero, w_zero, *bias)
    factor = single(x_scale, "x_scale") * per_channel(w_scale, shape(w)[0], "w_scale") / single(scale, "y_scale")
    return requantized(sums, factor, zero_point, axis=1)


CONVERTERS: Table = {
    "ConvInteger": conv_integer,
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLinear": dynamic_quantize,
    "MatMulInteger": matmul_integer,
    "QLinearConv": qlinear_conv,
    "QLinearMatMul": qlinear_matmul,
    "QuantizeLinear": quantize,
}
