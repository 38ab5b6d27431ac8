"""Finds the narrow constants behind a weight that the graph widens to float32."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, is_operator_call
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.passes.widening import HALVES, halves_of


class Quantized(NamedTuple):
    """Bytes, with a scale and a zero point for each box of the sizes `blocks`."""

    values: numpy.ndarray
    scale: numpy.ndarray
    zero_point: numpy.ndarray
    blocks: tuple[int, ...]


class Source(NamedTuple):
    """A value is `node` with its `axes` in this order, after a cast to `precision` and back."""

    node: Any
    axes: tuple[int, ...]
    precision: str


def source_of(value: Any) -> Source:
    """Look through transposes, and through casts between float32 and one type of 16 bits."""
    axes, precision = list(range(len(shape(value)))), "float32"
    while True:
        if is_operator_call(value, "transpose"):
            order = value.attrs.axes or range(len(axes))[::-1]
            axes = [order[axis] % len(axes) for axis in axes]
        elif halves_of(value) is not None and precision == "float32":
            precision = dtype(value.args[0])
        elif not (is_operator_call(value, "cast") and (dtype(value), dtype(value.args[0])) == (precision, "float32")):
            return Source(value, tuple(axes), precision)
        value = value.args[0]


def _is_stored(value: Expr) -> bool:
    node, _, precision = source_of(value)
    is_constant = isinstance(node.args[0] if is_operator_call(node, "quantized.unpack") else node, Constant)
    return is_constant and precision in ("float32", dtype(node))


def is_narrow_weight(weight: Expr) -> bool:
    """Return whether `weight` is float32 that is widened from constants, once all else has been folded."""
    if not isinstance(type_of(weight), TensorType) or dtype(weight) != "float32" or 0 in shape(weight):
        return False
    node = source_of(weight).node
    if is_operator_call(node, "quantized.dequantize"):
        integers = {dtype(operand) for operand in node.args[::2]}
        return integers in ({"int8"}, {"uint8"}) and all(map(_is_stored, node.args))
    return isinstance(node, Constant) and dtype(node) in HALVES


def _stored(value: Expr) -> numpy.ndarray:
    """Return the constant behind `value`, in a type as narrow as NumPy has."""
    node, axes, _ = source_of(value)
    if isinstance(node, Constant):
        return node.array.transpose(axes)
    packed, bits, sizes = node.args[0].array, node.attrs.bits, shape(node)
    kept, fields = packed.ndim - 1, numpy.empty((*packed.shape, 8 // bits), dtype(node))
    for field in range(8 // bits):
        numpy.left_shift(packed, 8 - bits * (field + 1), out=fields[..., field].view("uint8"))
    fields >>= 8 - bits
    return fields.reshape(*sizes[:kept], -1)[..., : math.prod(sizes[kept:])].reshape(sizes).transpose(axes)


def _blocks(dequantize: Call) -> list[int] | None:
    """Return the sizes of the boxes whose elements share a scale and a zero point."""
    sizes, axis, block = shape(dequantize), dequantize.attrs.axis, dequantize.attrs.block_size
    if all(math.prod(shape(parameter)) == 1 for parameter in dequantize.args[1:]):
        return list(sizes)
    if axis is None:
        return None
    blocks = [1] * len(sizes) if block else list(sizes)
    blocks[axis] = block or 1
    return blocks


def narrow_weight(source: Source, order: Sequence[int]) -> numpy.ndarray | Quantized | None:
    """Return the arrays behind what `is_narrow_weight`, with its axes in `order`. None if its scales broadcast."""
    node, axes = source.node, [source.axes[axis] for axis in order]
    if isinstance(node, Constant):
        return node.array.transpose(axes)
    if (blocks := _blocks(node)) is None:
        return None
    values, *parameters = map(_stored, node.args)
    boxes = [-(-size // block) for size, block in zip(values.shape, blocks)]
    scale, zero_point, *_ = (
        numpy.broadcast_to(parameter.reshape(boxes if parameter.size > 1 else ()), boxes).transpose(axes)
        for parameter in (*parameters, numpy.zeros((), values.dtype))
    )
    return Quantized(values.transpose(axes), scale, zero_point, tuple(blocks[axis] for axis in axes))
