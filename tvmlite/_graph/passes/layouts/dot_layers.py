"""Puts the layers that multiply bytes by a constant weight on words, for the processor's dot-product instruction.

    %0 = quantized.center(%x, %zero)        %0 = quantized.dot_dense(quantized.words(%x), const(2 × 10 × 32))
    nn.dense(%0, const(64 × 40))            subtract(%0, multiply(%zero, const(64)))

The zero points leave the loop: sum((x - zero) * w) = sum(x * w) - zero * sum(w), and padding holds the zero point.
Sums that wrap on the way do no harm.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy

from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.definitions import Definition
from tvmlite._graph.ir.infer_types import definition_of
from tvmlite._graph.ir.known_values import known_array
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Var, const, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._graph.ir.types import TensorType
from tvmlite._ops.nn.layouts import spatial_letters
from tvmlite._ops.nn.packed import pack
from tvmlite._ops.quantized.words import WORD_BYTES
from tvmlite._schedule.auto import weight_panels
from tvmlite._targets.dot_products import dot_name, ways_to_dot
from tvmlite._targets.machine import Machine
from tvmlite._targets.target import Target

_LAYERS = ("nn.dense", "nn.conv1d", "nn.conv2d", "nn.conv3d")
# What the words of the data and of the weight may hold. The best comes first.
_FIELDS = (("int8", "int8"), ("uint8", "int8"), ("int16", "int16"))
# With fewer output channels, most of a vector would be idle.
_FEWEST_CHANNELS = 4
Order = tuple[int, ...]


class _Bytes(NamedTuple):
    """Bytes, and their one zero point as an int32."""

    values: Expr
    zero_point: Expr


class _Filters:
    """A weight of shape (out, *window, in), which is `source` less a zero point for each output channel."""

    def __init__(self, source: numpy.ndarray, zero_points: numpy.ndarray) -> None:
        self.source, self.others = source, tuple(range(1, source.ndim))
        least, most = (extreme(axis=self.others).astype("int64") for extreme in (source.min, source.max))
        self.fits_bytes = (most - least).max() <= 255
        # As much of each zero point as leaves its filter within int8 goes into the values that are stored.
        self.taken = numpy.clip(zero_points, most - 127, least + 128)
        self.zero_points = (zero_points - self.taken).astype("int32")
        self.is_small = bool(2 * 255 * max((self.taken - least).max(), (most - self.taken).max()) < 2**15)
        self.totals = Constant((source.sum(self.others, "int32") - self.taken * source[0].size).astype("int32"))
        self.panels: dict[bool, Constant] = {}

    def stored(self, in_words: bool) -> numpy.ndarray:
        *outer, depth = self.source.shape
        values = numpy.zeros((*outer, math.ceil(depth / WORD_BYTES) * WORD_BYTES if in_words else depth), "int8")
        values[..., :depth] = self.source
        if self.taken.any():
            values[..., :depth] -= numpy.expand_dims(self.taken, self.others).astype("int8")
        return values.view("<i4") if in_words else values


def multiplies_bytes(layer: Call) -> bool:
    """Return whether a layer gives the int32 sums of bytes times a constant. Either may be centered or transposed."""
    data, weight = (_uncentered(*_untransposed(x, tuple(range(len(shape(x))))))[0] for x in layer.args[:2])
    return dtype(layer) == "int32" and dtype(data) in ("int8", "uint8") and isinstance(weight, Constant)


def use_dot_layers(function: Function, target: Target) -> Function:
    """Do so to dense layers, and to the convolutions that give their channels last."""
    costs = {pair: way.cost for pair in _FIELDS for way in ways_to_dot(dot_name(pair), target.machine)[:1]}
    return rewrite_graph(function, _Rewriter(costs, target.machine).rewrite) if costs else function


class _Rewriter:
    def __init__(self, costs: dict[tuple[str, str], int], machine: Machine) -> None:
        # A word that holds one unsigned byte also suits an instruction for wider fields.
        self.fields = {True: next(iter(costs)), False: min(filter(costs.get, _FIELDS[1:]), key=costs.__getitem__)}
        # Layers that share an operand go on sharing it.
        self.bytes_of, self.filters_of = cache(_bytes_of), cache(_filters_of)
        self.corrected: set[Expr] = set()
        self.width_for = cache(partial(_panel_width, machine))

    def rewrite(self, node: Expr) -> Expr | None:
        if is_operator_call(node, "add", "nn.bias_add") and node.args[0] in self.corrected:
            return self._biased(node)
        if not is_operator_call(node, *_LAYERS) or node.attrs.size_sources:
            return None
        if len(node.args) != 2 or not multiplies_bytes(node) or (orders := _orders(node)) is None:
            return None
        (data_order, weight_order), groups = orders, node.attrs.get("groups", 1)
        channels, *window, depth = (shape(node.args[1])[axis] for axis in weight_order)
        # Relay also takes depthwise filters as (channels, multiplier).
        if not isinstance(channels, int) or channels != shape(node)[-1] or channels < _FEWEST_CHANNELS:
            return None
        # Where each lane reads a channel of its own, a word holds just that.
        in_words = groups == 1 or depth != 1
        fields = self.fields[in_words]
        data = self.bytes_of(*_untransposed(node.args[0], data_order), "int8" if fields[0] == "int8" else "uint8")
        filters = data and self.filters_of(*_untransposed(node.args[1], weight_order))
        if data is None or filters is None:
            return None
        windows = {name: node.attrs.get(name) for name in ("strides", "padding", "dilation")} if window else {}
        layer = partial(self._sums, data, in_words, fields=fields, groups=groups, **windows)
        if not filters.zero_points.any():
            return layer(filters)
        ones = _Filters(numpy.ones((groups, *window, depth), "int8"), numpy.zeros(groups, "int64"))
        return call("quantized.center_sums", layer(filters), layer(ones), Constant(filters.zero_points), axis=-1)

    def _sums(self, data: _Bytes, in_words: bool, filters: _Filters, groups: int, **attributes: object) -> Expr:
        """Return the sums of the centered data times the filters as they are stored."""
        values, zero_point = data
        pad_value = call("cast", zero_point, dtype=dtype(values))
        if in_words:
            values = call("quantized.words", values, groups=groups)
            pad_value = call("multiply", call("bitwise_and", zero_point, const(255)), const(0x01010101))
        is_dense = filters.source.ndim == 2
        attributes |= {"channels": len(filters.source), "groups": groups, "is_small": filters.is_small}

        def layer(panels: Expr) -> Call:
            if is_dense:
                return call("quantized.dot_dense", values, panels, **attributes)
            return call("quantized.dot_conv", values, panels, pad_value, **attributes)

        if in_words not in filters.panels:
            filters.panels[in_words] = self._packed(filters.stored(in_words), layer)
        sums, known = layer(filters.panels[in_words]), known_array(zero_point)
        if known is None or known:
            sums -= zero_point * filters.totals
            self.corrected.add(sums)
        return sums

    def _biased(self, node: Call) -> Expr | None:
        """Join a bias for each channel to the correction for the zero point. They then fold into one vector."""
        (sums, correction), bias = node.args[0].args, node.args[1]
        is_by_channel = node.attrs.get("axis", -1) in (-1, len(shape(sums)) - 1) and shape(bias) == shape(correction)
        return sums + (bias - correction) if is_by_channel else None

    def _packed(self, weight: numpy.ndarray, layer: Callable[[Expr], Call]) -> Constant:
        unpacked = layer(Var("weight", TensorType((*weight.shape, 1), weight.dtype.name)))
        return Constant(pack(weight, range(weight.ndim), self.width_for(definition_of(unpacked))))


def _panel_width(machine: Machine, layer: Definition) -> int:
    return next((panels.tiling.width for panels in weight_panels(layer.outputs, layer.inputs[1], machine)), 1)


def _orders(layer: Call) -> tuple[Order, Order] | None:
    """Return the orders of axes in which a dot layer takes the data and the weight, if it gives the same result."""
    if layer.op.name == "nn.dense":
        return tuple(range(len(shape(layer)))), (0, 1)
    of_data, of_weight, letters = (
        layer.attrs.data_layout,
        layer.attrs.kernel_layout,
        spatial_letters(len(shape(layer)) - 2),
    )
    if (layer.attrs.out_layout or of_data) != f"N{letters}C" or not (of_data + of_weight).isupper():
        return None
    return tuple(map(of_data.index, f"N{letters}C")), tuple(map(of_weight.index, f"O{letters}I"))


def _untransposed(operand: Expr, order: Order) -> tuple[Expr, Order]:
    """Return what `operand` is a transpose of, and the order of its axes that is `order` for `operand`."""
    while is_operator_call(operand, "transpose"):
        axes = operand.attrs.get("axes") or range(len(order))[::-1]
        operand, order = operand.args[0], tuple(axes[axis] % len(order) for axis in order)
    return operand, order


def _uncentered(operand: Expr, order: Order) -> tuple[Expr, Order, Expr]:
    """Return the values that `operand` centers, the order of their axes that is `order`, and their zero points."""
    if not is_operator_call(operand, "quantized.center"):
        return operand, order, const(0)
    return *_untransposed(operand.args[0], order), operand.args[1] if operand.args[1:] else const(0)


def _bytes_of(operand: Expr, order: Order, element: str) -> _Bytes | None:
    """Return an operand as bytes of the type `element` with their axes in `order`, if it has one zero point."""
    values, order, zero_point = _uncentered(operand, order)
    if any(size != 1 for size in shape(zero_point)):
        return None
    known, limits = known_array(zero_point), numpy.iinfo(dtype(values))
    if dtype(zero_point) != dtype(values) and (known is None or not limits.min <= known.item() <= limits.max):
        return None
    zero_point = call("cast", call("reshape", zero_point, newshape=()), dtype="int32")
    if dtype(values) != element:
        shift = 128 if element == "uint8" else -128
        values = call("bitwise_xor", call("cast", values, dtype=element), const(shift, element))
        zero_point += const(shift)
    return _Bytes(values if order == tuple(sorted(order)) else call("transpose", values, axes=order), zero_point)


def _filters_of(operand: Expr, order: Order) -> _Filters | None:
    """Return the filters that `operand` is with its axes in `order`, if they are constant and each fits in bytes."""
    source, source_order, zero_point = _uncentered(operand, order)
    zero_points = known_array(zero_point)
    if not isinstance(source, Constant) or zero_points is None or not source.array.size:
        return None
    if source.array.dtype.kind not in "iu" or source.array.itemsize > 4:
        return None
    if zero_points.size > 1:
        axis = operand.attrs.axis
        trailing = zero_points.shape if axis is None else (-1, *[1] * (len(order) - 1 - axis % len(order)))
        zero_points = zero_points.reshape(*[1] * (len(order) - len(trailing)), *trailing).transpose(order)
        if zero_points.size != len(zero_points):
            return None
    filters = _Filters(source.array.transpose(source_order), zero_points.ravel().astype("int64"))
    return filters if filters.fits_bytes else None
