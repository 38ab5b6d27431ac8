"""Operators on quantized integers, which stand for (value - zero point) * scale."""

from tvmlite._frontends.common.axes import along, flat
from tvmlite._frontends.common.building import apply, cast, rank, where
from tvmlite._frontends.onnx.converters.products import matmul
from tvmlite._frontends.onnx.converters.windows import conv
from tvmlite._frontends.onnx.reading import element_type
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table
from tvmlite._graph.ir.build import call, dtype
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Arguments


def _grouping(node: NodeView) -> Arguments:
    """Return which elements share a scale and a zero point."""
    return {"axis": node.get("axis", 1), "block_size": node["block_size"] or 0}


def _centred(x: Expr, zero_point: Maybe) -> Expr:
    return call("quantized.center", x, zero_point)


def _requantized(sums: Expr, factor: Expr, zero_point: Expr) -> Expr:
    return call("quantized.requantize", sums, factor, zero_point, out_dtype=dtype(zero_point))


def quantize(node: NodeView, x: Expr, scale: Expr, zero_point: Maybe = None) -> Expr:
    stated = element_type(node["output_dtype"]) if node["output_dtype"] else "uint8"
    precision = element_type(node["precision"]) if node["precision"] else dtype(scale)
    # A quotient of integers is rounded to the nearest like any other, so it must not be cut first.
    precision = precision if precision.startswith("float") else "float64"
    operands, element = (
        (cast(x, precision), cast(scale, precision)),
        stated if zero_point is None else dtype(zero_point),
    )
    return call("quantized.quantize", *operands, zero_point, out_dtype=element, **_grouping(node))


def dequantize(node: NodeView, x: Expr, scale: Expr, zero_point: Maybe = None) -> Expr:
    result = call("quantized.dequantize", x, scale, zero_point, **_grouping(node))
    return cast(result, element_type(node["output_dtype"]) if node["output_dtype"] else dtype(scale))


def dynamic_quantize(node: NodeView, x: Expr) -> tuple[Expr, Expr, Expr]:
    least, most = (apply("reduce.axes", flat(x), reducer=name, axes=(0,)) for name in ("minimum", "maximum"))
    least, most = apply("minimum", least, 0), apply("maximum", most, 0)
    # The standard's own definition divides by zero on a tensor of zeros.
    scale = where(apply("equal", least, most), 1, apply("divide", most - least, 255))
    zero_point = call("quantized.quantize", -least, scale, out_dtype="uint8")
    return call("quantized.quantize", x, scale, zero_point, out_dtype="uint8"), scale, zero_point


def matmul_integer(node: NodeView, a: Expr, b: Expr, a_zero: Maybe = None, b_zero: Maybe = None) -> Expr:
    if a_zero is not None and rank(a_zero) == 1 and rank(a) > 1:
        a_zero = along(a_zero, 0, 2)
    return matmul(_centred(a, a_zero), _centred(b, b_zero))


def qlinear_matmul(node: NodeView, *inputs: Expr) -> Expr:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero_point = inputs
    row_scale = along(a_scale, 0, 2) if rank(a_scale) == 1 else a_scale
    factor = cast(row_scale, "float32") * cast(b_scale, "float32") / cast(scale, "float32")
    return _requantized(matmul_integer(node, a, b, a_zero, b_zero), factor, zero_point)


def conv_integer(node: NodeView, x: Expr, w: Expr, x_zero: Maybe = None, w_zero: Maybe = None) -> Expr:
    return conv(node, _centred(x, x_zero), _centred(w, None if w_zero is None else along(w_zero, 0, rank(w))))


def qlinear_conv(node: NodeView, *inputs: Expr) -> Expr:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero_point, *bias = inputs
    sums = conv_integer(node, x, w, x_zero, w_zero)
    if bias and bias[0] is not None:
        sums = sums + along(bias[0], 1, rank(x))
    return _requantized(sums, x_scale * along(w_scale, 1, rank(x)) / scale, zero_point)


CONVERTERS: Table = {
    "ConvInteger": conv_integer,
    "DequantizeLinear": dequantize,
    "DynamicQuantizeLinear": dynamic_quantize,
    "MatMulInteger": matmul_integer,
    "QLinearConv": qlinear_conv,
    "QLinearMatMul": qlinear_matmul,
    "QuantizeLinear": quantize,
}
