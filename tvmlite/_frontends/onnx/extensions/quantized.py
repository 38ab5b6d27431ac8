"""ONNX Runtime's operators on quantized integers. Most are an operator on floats, between conversions."""

from functools import partial
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import axis_of, move_axis, pick, reshape, transpose
from tvmlite._frontends.common.building import apply, cast, constant, rank
from tvmlite._frontends.onnx.converters import quantized, recurrent, windows
from tvmlite._frontends.onnx.converters.quantized import per_channel, product_sums, requantized, single
from tvmlite._frontends.onnx.extension import Extension, Extensions, Required
from tvmlite._frontends.onnx.extensions import normalization
from tvmlite._frontends.onnx.extensions.attention import PROJECTED, projected_attention
from tvmlite._frontends.onnx.view import Converter, Maybe, NodeView
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Expr


def _real(x: Expr, scale: Expr, zero_point: Maybe) -> Expr:
    zero = None if zero_point is None else single(zero_point, "an input's zero point")
    return call("quantized.dequantize", x, single(scale, "an input's scale"), zero, axis=0)


def _like(original: Expr, x: Expr, scale: Expr, zero_point: Maybe = None) -> Expr:
    """Return `x` quantized to the type of `original`."""
    zero = None if zero_point is None else single(zero_point, "the output's zero point")
    return call("quantized.quantize", x, single(scale, "the output's scale"), zero, axis=0, out_dtype=dtype(original))


def _in_its_layout(convert: Converter, node: NodeView, x: Expr, *others: Expr) -> Expr:
    """Apply `convert`, which takes and gives channels first, to data that may have them last."""
    if not node["channels_last"]:
        return convert(node, x, *others)
    return move_axis(convert(node, move_axis(x, -1, 1), *others), 1, -1)


def _max_pool(node: NodeView, x: Expr) -> Expr:
    return move_axis(windows.max_pool(node, move_axis(x, -1, 1))[0], 1, -1)


def _unary(convert: Converter, **attributes: object) -> Extension:
    def between_conversions(node: NodeView, x: Expr, scale: Expr, zero_point: Maybe, *output: Expr) -> Expr:
        return _like(x, _in_its_layout(convert, node, _real(x, scale, zero_point)), *output)

    return Extension(between_conversions, "x x_scale x_zero_point? y_scale y_zero_point?", **attributes)


def _binary(operator: str) -> Extension:
    def convert(node: NodeView, *inputs: Expr) -> Expr:
        return _like(inputs[0], apply(operator, _real(*inputs[:3]), _real(*inputs[3:6])), *inputs[6:])

    return Extension(convert, "a a_scale a_zero_point? b b_scale b_zero_point? c_scale c_zero_point?")


def _softmax(node: NodeView, x: Expr) -> Expr:
    axis = axis_of(node["axis"], rank(x))
    if node["opset"] >= 13:
        return apply("nn.softmax", x, axis=axis)
    rows = call("reshape", x, newshape=(*shape(x)[:axis], -1))
    return reshape(apply("nn.softmax", rows, axis=-1), shape(x))


def concat(node: NodeView, scale: Expr, zero_point: Expr, *inputs: Expr) -> Expr:
    if len(inputs) % 3:
        raise TVMValueError(f"each tensor needs a scale and a zero point, got {len(inputs)} inputs for them all")
    parts = [_real(*inputs[start : start + 3]) for start in range(0, len(inputs), 3)]
    return _like(zero_point, call("concatenate", parts, axis=node["axis"]), scale, zero_point)


def where(node: NodeView, condition: Expr, *inputs: Expr) -> Expr:
    return _like(inputs[0], call("where", condition, _real(*inputs[:3]), _real(*inputs[3:6])), *inputs[6:])


def gemm(
    node: NodeView, a: Expr, a_scale: Expr, a_zero: Expr, b: Expr, b_scale: Expr, b_zero: Expr, bias: Maybe = None,
    scale: Maybe = None, zero_point: Maybe = None,
) -> Expr:  # fmt: skip
    if rank(a) != 2 or rank(b) != 2:
        raise TVMValueError(f"A and B must have rank 2, got {rank(a)} and {rank(b)}")
    a, b = (transpose(x, 1, 0) if node[flag] else x for x, flag in ((a, "transA"), (b, "transB")))
    sums = product_sums(a, b, single(a_zero, "a_zero_point"), b_zero, bias)
    if bias is not None:
        # The reshape costs nothing, and refuses a C that would enlarge the product.
        sums = reshape(sums + cast(bias, dtype(sums)), shape(sums))
    factor = apply("multiply", node["alpha"], single(a_scale, "a_scale")) * per_channel(b_scale, shape(b)[1], "b_scale")
    if scale is None:
        return cast(sums, "float32") * factor
    return requantized(
        sums, factor / single(scale, "y_scale"), constant(0, dtype(a)) if zero_point is None else zero_point
    )


def matmul_to_float(
    node: NodeView, a: Expr, b: Expr, a_scale: Expr, b_scale: Expr, a_zero: Maybe = None, b_zero: Maybe = None,
    bias: Maybe = None,
) -> Expr:  # fmt: skip
    sums, factor = product_sums(a, b, a_zero, b_zero), cast(a_scale, "float32") * cast(b_scale, "float32")
    result = call("quantized.dequantize", sums, factor)
    return cast(result if bias is None else call("nn.bias_add", result, cast(bias, "float32"), axis=-1), dtype(a_scale))


def dynamic_matmul(node: NodeView, a: Expr, b: Expr, b_scale: Expr, b_zero: Maybe = None, bias: Maybe = None) -> Expr:
    steps, scale, zero_point = quantized.dynamic_quantize(node, a)
    return matmul_to_float(node, steps, b, scale, b_scale, zero_point, b_zero, bias)


def attention(
    node: NodeView, x: Expr, weight: Expr, bias: Expr, x_scale: Expr, weight_scale: Expr, mask: Maybe = None,
    x_zero: Maybe = None, weight_zero: Maybe = None, past: Maybe = None,
) -> tuple[Expr, ...]:  # fmt: skip
    scale = single(x_scale, "input_scale")
    projected = matmul_to_float(node, x, weight, scale, weight_scale, x_zero, weight_zero, bias)
    return projected_attention(node, projected, mask, past, None)


def embed_layer(node: NodeView, ids: Expr, segment_ids: Maybe, *inputs: Any) -> tuple[Expr, ...]:
    tables, mask, scales, zero_points = inputs[:5], inputs[5], inputs[6:11], inputs[11:]
    real = [*(x and _real(x, scale, zero) for x, scale, zero in zip(tables, scales, zero_points)), mask]
    return normalization.embed_layer(node, ids, segment_ids, *real)[:2]


def lstm(node: NodeView, x: Expr, w: Expr, r: Expr, *inputs: Any) -> tuple[Expr, ...]:
    *optional, w_scale, w_zero, r_scale, r_zero = inputs

    def product(side: int, is_recurrent: bool, data: Expr, weight: Expr) -> Expr:
        scale, zero_point = (r_scale, r_zero) if is_recurrent else (w_scale, w_zero)
        return dynamic_matmul(node, data, transpose(weight, 1, 0), pick(scale, side), pick(zero_point, side))

    return recurrent.lstm(node, x, transpose(w, 0, 2, 1), transpose(r, 0, 2, 1), *optional, product=product)


_WINDOWS = {"auto_pad": "NOTSET", "pads": list[int], "strides": list[int]}
_POOL = {**_WINDOWS, "ceil_mode": 0, "kernel_shape": Required(list[int])}
_ROWS = {
    "DequantizeLinear": Extension(quantized.dequantize, "x scale zero_point?", axis=1),
    "DynamicQuantizeLSTM": Extension(
        lstm,
        "x w r b? sequence_lens? initial_h? initial_c? p? w_scale w_zero_point r_scale r_zero_point",
        **dict.fromkeys(("activation_alpha", "activation_beta"), list[float]),
        activations=list[str],
        clip=float,
        direction="forward",
        hidden_size=int,
        input_forget=0,
    ),
    "DynamicQuantizeMatMul": Extension(dynamic_matmul, "a b b_scale b_zero_point? bias?"),
    "MatMulIntegerToFloat": Extension(matmul_to_float, "a b a_scale b_scale a_zero_point? b_zero_point? bias?"),
    "NhwcMaxPool": Extension(_max_pool, "x", dilations=list[int], **_POOL),
    "QAttention": Extension(
        attention, "x weight bias x_scale weight_scale mask_index? x_zero_point? weight_zero_point? past?", **PROJECTED
    ),
    "QEmbedLayerNormalization": Extension(
        embed_layer,
        "ids segment_ids? words places segments? gamma beta mask? words_scale places_scale segments_scale? "
        "gamma_scale beta_scale words_zero places_zero segments_zero? gamma_zero beta_zero",
        epsilon=1e-12,
    ),
    "QGemm": Extension(
        gemm, "a a_scale a_zero_point b b_scale b_zero_point c? y_scale? y_zero_point?", alpha=1.0, transA=0, transB=0
    ),
    "QLinearAdd": _binary("add"),
    "QLinearAveragePool": _unary(windows.average_pool, count_include_pad=0, channels_last=0, **_POOL),
    "QLinearConcat": Extension(concat, "y_scale y_zero_point inputs*", axis=Required(int)),
    "QLinearConv": Extension(
        partial(_in_its_layout, quantized.qlinear_conv),
        "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point b?",
        **_WINDOWS,
        channels_last=0,
        dilations=list[int],
        group=1,
        kernel_shape=list[int],
    ),
    "QLinearGlobalAveragePool": _unary(lambda node, x: windows.global_pool("avg", "mean", node, x), channels_last=0),
    "QLinearLeakyRelu": _unary(lambda node, x: apply("nn.leaky_relu", x, alpha=node["alpha"]), alpha=0.01),
    "QLinearMul": _binary("multiply"),
    "QLinearSigmoid": _unary(lambda node, x: apply("sigmoid", x)),
    "QLinearSoftmax": _unary(_softmax, axis=-1, opset=Required(int)),
    "QLinearWhere": Extension(where, "condition x x_scale x_zero_point y y_scale y_zero_point z_scale z_zero_point"),
    "QuantizeLinear": Extension(quantized.quantize, "x scale zero_point?", axis=1),
}
EXTENSIONS: Extensions = {f"com.microsoft.{name}": row for name, row in _ROWS.items()}
