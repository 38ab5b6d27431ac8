"""Stores the narrow weights of layers on floats in panels, still narrow.

%0 = quantized.dequantize(quantized.unpack(const), const)
nn.dense(%x, %0)                    quantized.narrow_layer(%x, const, const, layer="nn.dense", bits=4)
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy

from tvmlite._core.run.staging import aligned_empty
from tvmlite._graph.ir.build import call, fields_of, shape
from tvmlite._graph.ir.definitions import Definition
from tvmlite._graph.ir.donation import rewrite_layers
from tvmlite._graph.ir.infer_types import definition_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Let, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph, use_counts
from tvmlite._graph.passes.layouts.widened import Quantized, Source, is_narrow_weight, narrow_weight, source_of
from tvmlite._ops.nn.packed import LAYERS, pack
from tvmlite._ops.quantized.weights import LONGEST_RUN, WORD_BITS, WORD_BYTES
from tvmlite._schedule.auto import Panels, weight_panels
from tvmlite._targets.target import Target

# The unpacked weights of a run stay in registers while rows pass, so wider panels would spill.
_VECTORS_OF_STEPS = 2


class _Packed(NamedTuple):
    """The panels of a weight, of its scales and of its zero points, unless those are all `common_zero_point`."""

    constants: Sequence[Constant | None]
    common_zero_point: int = 0
    bits: int = 0
    blocks: Sequence[int] = ()


def pack_narrow_matrices(function: Function, target: Target) -> Function:
    """Pack the narrow weights that `nn.dense` reads, before folding would copy each transposed one."""
    return pack_narrow_weights(function, target, ["nn.dense"])


def pack_narrow_weights(function: Function, target: Target, layers: Sequence[str] = LAYERS) -> Function:
    """Replace each layer whose weight the graph widens with one that widens it while it reads it."""
    uses, for_steps = use_counts(function), cache(_for_steps)
    # A weight's first layer decides its panels, and the others read those: the panels, and the order of the axes.
    stored: dict[Expr, tuple[_Packed, list[int]]] = {}

    @cache
    def panels_for(layer: Definition) -> Panels | None:
        return next(weight_panels(layer.outputs, layer.inputs[1], target.machine), None)

    @cache
    def in_words(rounded: Call, factor: int) -> list[Expr]:
        return fields_of(call("quantized.blocks_in_words", *rounded.args, factor=factor, **rounded.attrs.as_dict()))

    def in_steps(node: Call) -> Expr | None:
        data, weight, *bias = node.args
        if not (is_operator_call(node, "nn.dense") and is_operator_call(data, "quantized.round_blocks")) or bias:
            return None
        width = _VECTORS_OF_STEPS * target.machine.lanes("int32")
        if (packed := for_steps(source_of(weight), data.attrs.block_size, width)) is None:
            return None
        words = in_words(data, -1 if packed.constants[2] else -packed.common_zero_point)
        return call("quantized.dense_in_steps", *words, *packed.constants, channels=shape(weight)[0])

    def reading_panels(node: Call, data: Expr, weight: Expr, *bias: Expr) -> Expr | None:
        source = source_of(weight)
        if source.node not in stored:
            return None
        packed, axes = stored[source.node]
        return call(
            "quantized.narrow_layer", data, *packed.constants, *bias, layer=node.op.name, options=node.attrs.items(),
            shape=shape(weight), order=tuple(map(source.axes.index, axes)), blocks=packed.blocks, bits=packed.bits,
            common_zero_point=packed.common_zero_point, precision=source.precision,
        )  # fmt: skip

    def in_floats(node: Call) -> Expr | None:
        source = source_of(node.args[1])
        if source.node not in stored and (panels := panels_for(definition_of(node))):
            weight = narrow_weight(source, panels.order)
            if weight is not None and (packed := _for_floats(weight, panels.tiling.width)):
                stored[source.node] = packed, [source.axes[axis] for axis in panels.order]
        return reading_panels(node, *node.args)

    def repack(node: Expr) -> Expr | None:
        if isinstance(node, Let):
            # A loop's weight is bound before it, only so that it is computed once.
            return node.body if not uses[node.var] and is_narrow_weight(node.value) else None
        if not is_operator_call(node, *layers) or node.attrs.size_sources or not is_narrow_weight(node.args[1]):
            return None
        return in_steps(node) or in_floats(node)

    def look_up(node: Expr) -> Expr | None:
        """An embedding that is tied to a layer reads that layer's panels."""
        if not is_operator_call(node, "take") or not is_narrow_weight(node.args[0]):
            return None
        return reading_panels(node, *reversed(node.args))

    return function if target.machine.is_portable else rewrite_graph(rewrite_layers(function, repack), look_up)


def _unsigned(weight: Quantized) -> tuple[Quantized, int]:
    """Return a weight with its integers and zero points moved into uint8, and the fewest bits that hold them."""
    arrays = weight.values, weight.zero_point
    least, most = min(int(array.min(initial=0)) for array in arrays), max(int(array.max()) for array in arrays)
    values, zero_point = (
        array.view("uint8") + numpy.uint8(-least) if least else array.view("uint8") for array in arrays
    )
    return weight._replace(values=values, zero_point=zero_point), next(n for n in (2, 4, 8) if most - least < 2**n)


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


def _panels(array: numpy.ndarray, width: int) -> numpy.ndarray:
    return pack(array, range(array.ndim), width)


def _with_scales(panels: numpy.ndarray, weight: Quantized) -> _Packed:
    def beside(parameter: numpy.ndarray) -> Constant:
        by_channel = numpy.broadcast_to(parameter, (len(weight.values), *parameter.shape[1:]))
        return Constant(_panels(by_channel, panels.shape[-1]))

    constants, first = [Constant(panels), beside(weight.scale)], int(weight.zero_point.flat[0])
    if (weight.zero_point == first).all():
        return _Packed([*constants, None], first)
    return _Packed([*constants, beside(weight.zero_point)])


def _for_floats(weight: numpy.ndarray | Quantized, width: int) -> _Packed | None:
    """Return what `quantized.narrow_layer` takes for a weight whose channels come first."""
    if not isinstance(weight, Quantized):
        return _Packed([Constant(_panels(weight, width)), None, None])
    # A scale that channels share would have to be repeated for each.
    if weight.blocks[0] > 1 and weight.scale.size > 1:
        return None
    unsigned, bits = _unsigned(weight)
    if bits == 8:
        return _with_scales(_panels(weight.values, width), weight)._replace(blocks=weight.blocks[1:])
    values = _padded(unsigned.values, WORD_BITS // bits)
    words = _in_bytes(values.reshape(*values.shape[:-1], -1, 8 // bits)).view("int32")
    return _with_scales(_panels(words, width), unsigned)._replace(bits=bits, blocks=weight.blocks[1:])


def _for_steps(source: Source, block_size: int, width: int) -> _Packed | None:
    """Return what `quantized.dense_in_steps` takes for a weight, if that has the blocks of the data."""
    weight, run = narrow_weight(source, (0, 1)), min(block_size, LONGEST_RUN)
    # The fields of a run must fill whole words, even if they have two bits.
    if not isinstance(weight, Quantized) or weight.blocks != (1, block_size) or block_size % run or run % 16:
        return None
    weight, bits = _unsigned(weight)
    (channels, blocks), runs, words = weight.scale.shape, block_size // run, run * bits // WORD_BITS
    panels = aligned_empty((words, -(-channels // width), blocks, runs, width), numpy.dtype("int32"))
    panels[:, -1] = 0
    for panel, start in enumerate(range(0, channels, width)):
        values = _padded(weight.values[start : start + width], block_size)
        fields = values.reshape(-1, blocks, runs, WORD_BYTES, words, 8 // bits)
        in_words = numpy.ascontiguousarray(_in_bytes(fields).swapaxes(-1, -2)).view("int32")[..., 0]
        panels[:, panel, ..., : len(values)] = in_words.swapaxes(0, -1)
    return _with_scales(panels, weight)
