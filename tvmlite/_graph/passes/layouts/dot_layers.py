"""Puts the layers that multiply bytes by a constant weight on words, for the processor's dot-product instruction.

    %0 = quantized.center(%x, %zero)        %0 = quantized.words(%x)
    nn.dense(%0, const(64 × 40))            %1 = quantized.dot_dense(%0, const(2 × 10 × 32))
                                            subtract(%1, multiply(%zero, const(64)))

The zero points leave the loop: sum((x - zero) * w) = sum(x * w) - zero * sum(w), and padding holds the zero point.
Sums that wrap on the way do no harm.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy

from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.definitions import Definition
from tvmlite._graph.ir.donation import rewrite_layers
from tvmlite._graph.ir.infer_types import definition_of
from tvmlite._graph.ir.known_values import known_array
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Var, const, is_operator_call
from tvmlite._graph.ir.traverse import operands
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.passes.layouts.pack_weights import untransposed
from tvmlite._ops.base.arguments import as_int
from tvmlite._ops.nn.layouts import spatial_letters
from tvmlite._ops.nn.packed import pack
from tvmlite._ops.nn.windows import Window, make_windows, window_attributes
from tvmlite._schedule.auto import weight_panels
from tvmlite._targets.dot_products import dot_name, dot_products, ways_to_dot
from tvmlite._targets.machine import Machine
from tvmlite._targets.target import Target

_LAYERS = ("nn.dense", "nn.conv1d", "nn.conv2d", "nn.conv3d")
Order = tuple[int, ...]


class _Form(NamedTuple):
    """The types of the fields in a word of the data and in one of the weight, and how many of them are used."""

    fields: tuple[str, str]
    per_word: int


# Of those that are as fast as each other, the first is taken.
_FORMS = (_Form(("int8", "int8"), 4), _Form(("int16", "int8"), 2), _Form(("uint8", "int8"), 4))
# Where each lane reads a channel of its own, a word holds just that.
_DEPTHWISE_FORMS = (_Form(("uint8", "int8"), 1), _Form(("int16", "int16"), 1))


class _Bytes(NamedTuple):
    """Bytes, and their one zero point as an int32."""

    values: Expr
    zero_point: Expr


class _Filters:
    """A weight of shape (out, *window, in), which is `source` less a zero point for each output channel.

    Filters that have one `key` are the same.
    """

    def __init__(self, source: numpy.ndarray, zero_points: numpy.ndarray, key: object) -> None:
        self.key, self.source, self.others = key, source, tuple(range(1, source.ndim))
        least, most = (extreme(axis=self.others).astype("int64") for extreme in (source.min, source.max))
        self.fits_bytes = (most - least).max() <= 255
        # As much of each zero point as leaves its filter within int8 goes into the values that are stored.
        self.taken = numpy.clip(zero_points, most - 127, least + 128)
        self.zero_points = (zero_points - self.taken).astype("int32")
        self.is_small = bool(2 * 255 * max((self.taken - least).max(), (most - self.taken).max()) < 2**15)
        self.totals = Constant((source.sum(self.others, "int32") - self.taken * source[0].size).astype("int32"))

    def stored(self, per_word: int, by_rows: bool) -> numpy.ndarray:
        """Return the values, so many to an element. `by_rows` makes channels of the window's last axis."""
        source = self.source.reshape(*self.source.shape[:-2], 1, -1) if by_rows else self.source
        *outer, depth = source.shape
        values = numpy.zeros((*outer, math.ceil(depth / per_word) * per_word), "int8")
        values[..., :depth] = source
        if self.taken.any():
            values[..., :depth] -= numpy.expand_dims(self.taken, self.others).astype("int8")
        return values.view(f"<i{per_word}")


def multiplies_bytes(layer: Call) -> bool:
    """Return whether a layer gives the int32 sums of bytes times a constant. Either may be centered or transposed."""
    if dtype(layer) != "int32":
        return False
    data, weight = (_uncentered(*untransposed(x))[0] for x in layer.args[:2])
    return dtype(data) in ("int8", "uint8") and isinstance(weight, Constant)


def use_dot_layers(function: Function, target: Target) -> Function:
    """Do so to dense layers, and to the convolutions that give their channels last."""
    return rewrite_layers(function, _Rewriter(target.machine).rewrite) if dot_products(target.machine) else function


class _Rewriter:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        # Layers that share an operand go on sharing it.
        self.bytes_of, self.call = cache(_bytes_of), cache(call)
        self.panels: dict[object, Constant] = {}
        self.width_for = cache(partial(_panel_width, machine))
        self.corrected: set[Expr] = set()

    def rewrite(self, node: Expr) -> Expr | None:
        if is_operator_call(node, "add", "nn.bias_add") and node.args[0] in self.corrected:
            return _biased(node)
        if not is_operator_call(node, *_LAYERS) or node.attrs.size_sources:
            return None
        if len(node.args) != 2 or not multiplies_bytes(node) or (orders := _orders(node)) is None:
            return None
        filters = _filters_of(*untransposed(node.args[1], orders[1]))
        # Relay also takes depthwise filters as (channels, multiplier).
        if filters is None or len(filters.source) != shape(node)[-1]:
            return None
        (_, *sizes, depth), groups = filters.source.shape, node.attrs.get("groups", 1)
        form = self._fastest(_DEPTHWISE_FORMS if groups > 1 and depth == 1 else _FORMS, filters.is_small)
        data = self.bytes_of(*untransposed(node.args[0], orders[0]), "int8" if form.fields[0] == "int8" else "uint8")
        if data is None:
            return None
        windows = make_windows(sizes, node.attrs.strides, node.attrs.dilation, node.attrs.padding) if sizes else []
        layer = partial(self._sums, data, form, groups, windows)
        if not filters.zero_points.any():
            return layer(filters)
        ones = _Filters(numpy.ones((groups, *sizes, depth), "int8"), numpy.zeros(groups, "int64"), key=node)
        return call("quantized.center_sums", layer(filters), layer(ones), Constant(filters.zero_points), axis=-1)

    def _fastest(self, forms: Sequence[_Form], is_small: bool) -> _Form:
        def cost(form: _Form) -> float:
            ways = ways_to_dot(dot_name(form.fields, is_small), self.machine)
            return ways[0].cost / form.per_word if ways else math.inf

        return min(forms, key=cost)

    def _sums(self, data: _Bytes, form: _Form, groups: int, windows: list[Window], filters: _Filters) -> Expr:
        """Return the sums of the centered data times the filters as they are stored."""
        (values, zero_point), (channels, *_, depth) = data, filters.source.shape
        if not isinstance(shape(values)[-1], int):
            # This refuses a wrong number of channels, which words would round up.
            values = self.call("reshape", values, newshape=(*[0] * (len(shape(values)) - 1), depth * groups))
        pad_value = self.call("cast", zero_point, dtype=dtype(values))
        by_rows = bool(windows) and groups == 1 and _gains_by_rows(windows[-1], depth, form.per_word)
        if by_rows:
            values, windows = self._rows_of_windows(values, pad_value, windows[-1]), [*windows[:-1], Window(1)]
        if form.per_word > 1:
            values = self.call("quantized.words", values, per_word=form.per_word, groups=groups)
            repeated = call("bitwise_and", zero_point, const(255)) * const(0x01010101)
            pad_value = call("cast", repeated, dtype=dtype(values))
        attributes = {"channels": channels, "groups": groups, "fields": form.fields, "is_small": filters.is_small}

        def layer(panels: Expr) -> Call:
            if not windows:
                return call("quantized.dot_dense", values, panels, **attributes)
            return call("quantized.dot_conv", values, panels, pad_value, **attributes, **window_attributes(windows))

        if (key := (filters.key, form.per_word, by_rows)) not in self.panels:
            self.panels[key] = self._packed(filters.stored(form.per_word, by_rows), layer)
        sums, known = layer(self.panels[key]), known_array(zero_point)
        if known is None or known:
            sums -= zero_point * filters.totals
            self.corrected.add(sums)
        return sums

    def _rows_of_windows(self, values: Expr, pad_value: Expr, window: Window) -> Expr:
        """Return the pixels that each place of `window` covers along a row, as the channels of one pixel."""
        *outer, _, depth = shape(values)
        widths = (*[(0, 0)] * len(outer), (window.before, window.after), (0, 0))
        padded = self.call("nn.pad", values, pad_value=pad_value, pad_width=widths)
        places = {"axis": len(outer), "window_shape": (window.size, depth), "strides": (window.stride, 1)}
        joined = (*[0] * (len(outer) + 1), window.size * depth)
        return self.call("reshape", self.call("sliding_window", padded, **places), newshape=joined)

    def _packed(self, weight: numpy.ndarray, layer: Callable[[Expr], Call]) -> Constant:
        unpacked = layer(Var("weight", TensorType((*weight.shape, 1), weight.dtype.name)))
        return Constant(pack(weight, range(weight.ndim), self.width_for(definition_of(unpacked))))


def _gains_by_rows(window: Window, depth: int, per_word: int) -> bool:
    """Return whether the channels are so few that a row of the window, taken as one pixel, needs half the words."""
    taps, gap = as_int(window.size, "the window"), as_int(window.dilation, "dilation")
    return gap == 1 and 2 * math.ceil(taps * depth / per_word) <= taps * math.ceil(depth / per_word)


def _biased(node: Call) -> Expr | None:
    """Join a bias for each channel to the correction for the zero point. They then fold into one vector."""
    (sums, correction), bias = operands(node.args[0]), node.args[1]
    is_by_channel = node.attrs.get("axis", -1) in (-1, len(shape(sums)) - 1) and shape(bias) == shape(correction)
    return sums + (bias - correction) if is_by_channel else None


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


def _uncentered(operand: Expr, order: Order) -> tuple[Expr, Order, Expr]:
    """Return the values that `operand` centers, the order of their axes that is `order`, and their zero points."""
    if not is_operator_call(operand, "quantized.center"):
        return operand, order, const(0)
    return *untransposed(operand.args[0], order), operand.args[1] if operand.args[1:] else const(0)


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
    if zero_points.size > 1 and is_operator_call(operand):
        axis = operand.attrs.axis
        trailing = zero_points.shape if axis is None else (-1, *[1] * (len(order) - 1 - axis % len(order)))
        zero_points = zero_points.reshape(*[1] * (len(order) - len(trailing)), *trailing).transpose(order)
        if zero_points.size != len(zero_points):
            return None
    filters = _Filters(source.array.transpose(source_order), zero_points.ravel().astype("int64"), (operand, order))
    return filters if filters.fits_bytes else None
