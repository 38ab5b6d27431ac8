"""Operators whose weights are integers of a few bits, packed into bytes, with a scale for each block."""

import math

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import axis_of, reshape, section
from tvmlite._frontends.common.building import apply, cast, constant, is_float, rank, size
from tvmlite._frontends.onnx.converters.indexing import gather
from tvmlite._frontends.onnx.extension import Extension, Extensions, Required
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import Maybe, NodeView, in_float32, is_given
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Expr

_BITS = {2: 2, 4: 4, 8: 8}
# The `accuracy_level` that lets the activations be rounded to int8.
_INT8 = 4


def _block_size(node: NodeView) -> int:
    block = node["block_size"]
    if block < 16 or block & block - 1:
        raise TVMValueError(f"block_size must be a power of two, and at least 16, got {block}")
    return block


def _sized(x: Expr, what: str, *sizes: int) -> Expr:
    """Return `x` with the shape `sizes`. Writers differ in which of those axes they keep apart."""
    if size(math.prod(shape(x))) != math.prod(sizes):
        raise TVMValueError(f"{what} must have {' × '.join(map(str, sizes))} elements, got the shape {shape(x)}")
    return reshape(x, sizes)


def _unpacked(packed: Expr, length: int, bits: int) -> Expr:
    return call("quantized.unpack", packed, shape=(*shape(packed)[:-1], length), bits=bits)


def _zero_points(packed: Maybe, scale: Expr, bits: int) -> Expr:
    """Return the zero point of each block. Without any, it is the middle of the range."""
    if not is_given(packed):
        return constant(2 ** (bits - 1), "uint8")
    *rows, blocks = shape(scale)
    return _unpacked(_sized(packed, "the zero points", *rows, -(-blocks * bits // 8)), blocks, bits)


def matmul_nbits(
    node: NodeView, x: Expr, packed: Expr, scale: Expr, zero_point: Maybe = None, groups: Maybe = None,
    bias: Maybe = None,
) -> Expr:  # fmt: skip
    length, channels, bits, block = node["K"], node["N"], node.choice("bits", _BITS), _block_size(node)
    if is_given(groups) or node["weight_prepacked"]:
        raise Unsupported("with g_idx" if is_given(groups) else "with a weight that is prepacked for a GPU")
    (*leading, depth), blocks = shape(x), -(-length // block)
    if dtype(x) != "float32" or (isinstance(depth, int) and depth != length):
        raise TVMValueError(f"A must have rows of {length} floats, got {type_of(x)}")
    packed = _sized(packed, "the packed weights", channels, blocks * block * bits // 8)
    scale = _sized(scale, "the scales", channels, blocks)
    if is_given(zero_point) and is_float(zero_point):
        values = cast(call("quantized.unpack", packed, shape=(channels, blocks, block), bits=bits), "float32")
        centred = values - _sized(zero_point, "the zero points", channels, blocks, 1)
        weight = section(
            reshape(centred * reshape(scale, (channels, blocks, 1)), (channels, blocks * block)), 1, 0, length
        )
    else:
        values, zero_point = _unpacked(packed, length, bits), _zero_points(zero_point, scale, bits)
        weight = call("quantized.dequantize", values, scale, zero_point, axis=1, block_size=block)
    rows = reshape(x, (size(math.prod(leading)), length))
    if node["accuracy_level"] == _INT8:
        rows = call("quantized.round_blocks", rows, block_size=block)
    product = reshape(call("nn.dense", rows, weight), (*leading, channels))
    return apply("add", product, _sized(bias, "the bias", channels)) if is_given(bias) else product


def gather_blocks(node: NodeView, data: Expr, indices: Expr, scale: Expr, zero_point: Maybe = None) -> Expr:
    axis, bits = axis_of(node["quantize_axis"], rank(data)), node.choice("bits", _BITS)
    # Anything but int4 and uint4 is bytes, which are packed along the last axis.
    if not node["packed_type"]:
        data, zero_point = _unpacked(data, shape(data)[-1] * 8 // bits, bits), _zero_points(zero_point, scale, bits)
    table = call("quantized.dequantize", data, scale, zero_point, axis=axis, block_size=_block_size(node))
    return gather(NodeView({"axis": node["gather_axis"]}, ()), table, indices)


EXTENSIONS: Extensions = {
    "com.microsoft.GatherBlockQuantized": Extension(
        in_float32(gather_blocks, lambda node, data, indices, scale, zero_point=None: [dtype(scale)]),
        "data indices scales zero_points?", bits=4, block_size=128, gather_axis=0, quantize_axis=1,
    ),
    "com.microsoft.MatMulNBits": Extension(
        in_float32(matmul_nbits), "A B scales zero_points? g_idx? bias?",
        K=Required(int), N=Required(int), block_size=Required(int), bits=4, accuracy_level=0, weight_prepacked=0,
    ),
}  # fmt: skip
LIMITS = {"com.microsoft.MatMulNBits": "No `g_idx`"}
