"""Stores the narrow weights of layers on floats in panels, still narrow.

%0 = quantized.dequantize(quantized.unpack(const), const)
nn.dense(%x, %0)                    quantized.narrow_layer(%x, const, const, layer="nn.dense", bits=4)
"""

from functools import cache

import numpy

from tvmlite._core.run.staging import aligned
from tvmlite._graph.ir.build import call, fields_of, shape
from tvmlite._graph.ir.definitions import Definition
from tvmlite._graph.ir.infer_types import definition_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._graph.passes.layouts.widened import NarrowWeight, is_narrow_weight, narrow_weight
from tvmlite._ops.nn.packed import LAYERS, pack
from tvmlite._ops.quantized.weights import LONGEST_RUN, WORD_BITS, WORD_BYTES
from tvmlite._schedule.auto import Panels, weight_panels
from tvmlite._targets.target import Target

# The unpacked weights of a run stay in registers while rows pass, so wider panels would spill.
_VECTORS_OF_STEPS = 2
# The constants of a layer, and the attributes that say how to read them.
_Packed = tuple[list[Constant | None], dict[str, object]]


def pack_narrow_weights(function: Function, target: Target) -> Function:
    """Replace each layer whose weight the graph widens with one that widens it while it reads it."""

    @cache
    def panels_for(layer: Definition) -> Panels | None:
        return next(weight_panels(layer.outputs, layer.inputs[1], target.machine), None)

    # Layers share what they have in common.
    for_floats, for_steps = cache(_for_floats), cache(_for_steps)

    @cache
    def in_words(rounded: Call, factor: int) -> list[Expr]:
        return fields_of(call("quantized.blocks_in_words", *rounded.args, factor=factor, **rounded.attrs.as_dict()))

    def in_steps(node: Call) -> Expr | None:
        data, weight, *bias = node.args
        if not (is_operator_call(node, "nn.dense") and is_operator_call(data, "quantized.round_blocks")) or bias:
            return None
        width = _VECTORS_OF_STEPS * target.machine.lanes("int32")
        if (packed := for_steps(weight, data.attrs.block_size, width)) is None:
            return None
        constants, factor = packed
        return call("quantized.dense_in_steps", *in_words(data, factor), *constants, channels=shape(weight)[0])

    def in_floats(node: Call) -> Expr | None:
        (data, weight, *bias), panels = node.args, panels_for(definition_of(node))
        if panels is None or (packed := for_floats(weight, panels.order, panels.tiling.width)) is None:
            return None
        constants, attributes = packed
        layer = {"layer": node.op.name, "options": node.attrs.items(), "shape": shape(weight), "order": panels.order}
        return call("quantized.narrow_layer", data, *constants, *bias, **layer, **attributes)

    def repack(node: Expr) -> Expr | None:
        if not is_operator_call(node, *LAYERS) or node.attrs.size_sources or not is_narrow_weight(node.args[1]):
            return None
        return None if 0 in shape(node.args[1]) else in_steps(node) or in_floats(node)

    return function if target.machine.is_portable else rewrite_graph(function, repack)


def _unsigned(weight: NarrowWeight) -> tuple[numpy.ndarray, numpy.ndarray, int]:
    """Return integers and their zero points as uint8, and the fewest bits that hold them."""
    arrays = weight.values, weight.zero_point
    least, most = min(int(array.min(initial=0)) for array in arrays), max(int(array.max()) for array in arrays)
    bits = next(bits for bits in (2, 4, 8) if most - least < 2**bits)
    values, zero_point = (
        array.view("uint8") + numpy.uint8(-least) if least else array.view("uint8") for array in arrays
    )
    return values, zero_point, bits


def _padded(values: numpy.ndarray, multiple: int) -> numpy.ndarray:
    missing = -values.shape[-1] % multiple
    return numpy.pad(values, [*[(0, 0)] * (values.ndim - 1), (0, missing)]) if missing else values


def _in_bytes(fields: numpy.ndarray) -> numpy.ndarray:
    """Return the bytes that hold the last axis, from the low bits up."""
    count = fields.shape[-1]
    result = fields[..., 0].copy()
    for field in range(1, count):
        result |= fields[..., field] << field * 8 // count
    return result


def _parameters(
    scale: numpy.ndarray, zero_point: numpy.ndarray, channels: int, order: tuple[int, ...], width: int
) -> tuple[list[Constant | None], int | None]:
    """Return scales and zero points in panels. If the zero points are all equal, return that number instead."""
    sizes = [channels if axis == order[0] else size for axis, size in enumerate(scale.shape)]
    common = int(zero_point.flat[0]) if (zero_point == zero_point.flat[0]).all() else None
    arrays = scale, zero_point if common is None else None
    return [None if a is None else Constant(pack(numpy.broadcast_to(a, sizes), order, width)) for a in arrays], common


def _for_floats(source: Expr, order: tuple[int, ...], width: int) -> _Packed | None:
    """Return what `quantized.narrow_layer` takes for a weight."""
    if (weight := narrow_weight(source)) is None:
        return None
    if weight.scale is None:
        return [Constant(pack(weight.values, order, width)), None, None], {}
    # A scale that channels share would have to be repeated for each.
    if weight.blocks[order[0]] > 1 and weight.scale.size > 1:
        return None
    values, zero_point, bits = _unsigned(weight)
    values = values.transpose(order)
    if bits < 8:
        values = _padded(values, WORD_BITS // bits)
        values = _in_bytes(values.reshape(*values.shape[:-1], -1, 8 // bits)).view("int32")
    parameters, common = _parameters(weight.scale, zero_point, len(values), order, width)
    attributes = {
        "blocks": weight.blocks,
        "bits": bits % 8,
        "common_zero_point": common or 0,
        "precision": weight.precision,
    }
    return [Constant(pack(values, range(values.ndim), width)), *parameters], attributes


def _for_steps(source: Expr, block_size: int, width: int) -> tuple[list[Constant | None], int] | None:
    """Return what `quantized.dense_in_steps` takes for a weight, and the factor for the totals of its data."""
    weight, run = narrow_weight(source), min(block_size, LONGEST_RUN)
    channels, length = shape(source)
    if weight is None or weight.scale is None or weight.scale.shape != (channels, -(-length // block_size)):
        return None
    # The fields of a run must fill whole words, even if they have two bits.
    if min(weight.blocks[1], length) != min(block_size, length) or block_size % run or run % (WORD_BITS // 2):
        return None
    values, zero_point, bits = _unsigned(weight)
    values = _padded(values, block_size)
    runs = values.reshape(channels, -1, block_size // run, WORD_BYTES, run * bits // WORD_BITS, 8 // bits)
    words = numpy.ascontiguousarray(_in_bytes(runs).swapaxes(-1, -2)).view("int32")[..., 0]
    parameters, common = _parameters(weight.scale, zero_point, channels, (0, 1), width)
    return [
        Constant(aligned(numpy.moveaxis(pack(words, range(words.ndim), width), 3, 0))),
        *parameters,
    ], -1 if common is None else -common
