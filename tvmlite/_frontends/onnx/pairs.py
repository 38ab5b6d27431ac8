"""Computes on integers what a model spells in floats between DequantizeLinear and QuantizeLinear.

%0 = quantized.dequantize(%x, %s, %zero)        %0 = quantized.center(%x, %zero)
%1 = quantized.dequantize(%w, %t)               %1 = quantized.center(%w)
%2 = nn.conv2d(%0, %1)                          %2 = nn.conv2d(%0, %1)
quantized.quantize(%2, %u)                      quantized.requantize(%2, const(s * t / u))
"""

import math
from typing import NamedTuple

import numpy as np

from tvmlite._core.ir.expr import ProducerLoad
from tvmlite._frontends.common.building import constant, rank
from tvmlite._frontends.onnx.integer_layers import BYTES, Factor
from tvmlite._graph.ir.build import call, dtype, fields_of, shape
from tvmlite._graph.ir.infer_types import definition_of, type_of
from tvmlite._graph.ir.known_values import known_array
from tvmlite._graph.ir.nodes import Call, Expr, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.passes.fuse import is_sized_by_values, is_view
from tvmlite._te.operations import ComputeOp

_CONVOLUTIONS = ("nn.conv1d", "nn.conv2d", "nn.conv3d")
_MAX_POOLS = ("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d", "nn.global_max_pool2d")
_CLAMPS = ("nn.relu", "maximum", "minimum")


class _Quantized(NamedTuple):
    """What a float tensor equals. The scales and zero points are scalars if `axis` is None, and otherwise vectors."""

    values: Expr
    scale: np.ndarray
    zero_point: np.ndarray
    axis: int | None = None
    # The greatest magnitude, if the values are the sums of a layer.
    reach: int = 0

    @property
    def is_plain(self) -> bool:
        """Whether it is bytes with one scale."""
        return self.axis is None and dtype(self.values) in BYTES

    @property
    def parameters(self) -> tuple[Expr, Expr | None]:
        return constant(self.scale), constant(self.zero_point) if self.zero_point.any() else None


def compute_on_integers(graph: Expr) -> Expr:
    """Return `graph` with integer layers for those whose operands are dequantized with known scales."""
    return rewrite_graph(graph, _Pairs().rewrite)


def _described(conversion: Call, values: Expr) -> _Quantized | None:
    """Return `values` with the parameters of a call that quantizes or dequantizes, if they are known and usual."""
    data, *parameters = conversion.args
    scale, zero_point = (*map(known_array, parameters), np.zeros((), dtype(values)))[:2]
    if scale is None or zero_point is None or conversion.attrs.block_size or scale.dtype != "float32":
        return None
    if not scale.size or not (np.isfinite(scale) & (scale > 0)).all():
        return None
    if scale.size == zero_point.size == 1:
        return _Quantized(values, scale.reshape(()), zero_point.reshape(()))
    scale, zero_point = np.broadcast_arrays(scale.ravel(), zero_point.ravel())
    return _Quantized(values, scale, zero_point, conversion.attrs.axis % rank(data))


def _only_selects(node: Call) -> bool:
    """Return whether each element that a call gives is one of its first input, chosen by position or by order."""
    if not isinstance(type_of(node), TensorType) or is_sized_by_values(node):
        return False
    if any("float" in tensor.dtype for other in node.args[1:] for tensor in type_of(other).tensors()):
        return False
    definition = definition_of(node)
    op = definition.outputs[0].op
    element = op.body[0] if isinstance(op, ComputeOp) else None
    is_copy = isinstance(element, ProducerLoad) and element.producer is definition.inputs[0]
    return is_operator_call(node, *_MAX_POOLS) or ((is_copy or is_view(node)) and not is_operator_call(node, "cast"))


class _Pairs:
    def __init__(self) -> None:
        self.known: dict[Expr, _Quantized] = {}

    def rewrite(self, node: Expr) -> Expr | None:
        if not is_operator_call(node) or not node.args:
            return None
        if is_operator_call(node, "quantized.quantize"):
            return self._quantize(node)
        if is_operator_call(node, "quantized.dequantize"):
            found = _described(node, node.args[0])
        elif not any(operand in self.known for operand in node.args):
            return None
        elif is_operator_call(node, "nn.dense", "matmul", *_CONVOLUTIONS):
            return self._in_floats(self._layer(node))
        elif is_operator_call(node, "nn.bias_add", "add"):
            return self._in_floats(self._biased(node, *node.args) or self._biased(node, *node.args[::-1]))
        else:
            found = self._moved(node)
        if found is not None:
            self.known[node] = found
        return None

    def _in_floats(self, sums: _Quantized | None) -> Expr | None:
        if sums is None:
            return None
        result = call("quantized.dequantize", sums.values, constant(sums.scale), axis=sums.axis or 0)
        self.known[result] = sums
        return result

    def _moved(self, node: Call) -> _Quantized | None:
        source = self.known.get(node.args[0])
        if source is None or dtype(source.values) not in BYTES or not _only_selects(node):
            return None
        axis = source.axis
        if axis is not None:
            if not is_operator_call(node, "transpose") or not node.attrs.axes:
                return None
            axis = [old % rank(node) for old in node.attrs.axes].index(axis)
        return source._replace(values=Call(node.op, [source.values, *node.args[1:]], node.attrs), axis=axis)

    def _layer(self, node: Call) -> _Quantized | None:
        data, weight = map(self.known.get, node.args[:2])
        if data is None or weight is None or not data.is_plain or dtype(weight.values) not in BYTES or node.args[2:]:
            return None
        if node.attrs.get("transp_a") or node.attrs.get("transp_b"):
            return None
        sizes, is_matmul = shape(weight.values), is_operator_call(node, "matmul")
        terms = shape(data.values)[-1] if is_matmul else math.prod(sizes[1:])
        if not isinstance(terms, int) or weight.axis not in (None, max(len(sizes) - 1, 1) if is_matmul else 0):
            return None
        a, b = (Factor(x.values, x.parameters[1], x.axis) for x in (data, weight))
        if (reach := a.reach * b.reach * terms) >= 2**31:
            return None
        sums = Call(node.op, [a.centered("int32"), b.centered("int32")], node.attrs)
        axis = None if weight.axis is None else 1 if is_operator_call(node, *_CONVOLUTIONS) else rank(node) - 1
        return _Quantized(sums, data.scale * weight.scale, np.zeros((), "int32"), axis, reach)

    def _biased(self, node: Call, first: Expr, second: Expr) -> _Quantized | None:
        """Return the sums of a layer plus a bias that has their scale."""
        sums, bias = self.known.get(first), self.known.get(second)
        if sums is None or bias is None or not sums.reach or rank(second) != 1 or shape(first) != shape(node):
            return None
        values, axis = known_array(bias.values), node.attrs.get("axis", -1) % rank(node)
        if values is None or values.dtype != "int32" or bias.zero_point.any() or sums.axis not in (None, axis):
            return None
        reach = sums.reach + int(np.abs(values, dtype="int64").max(initial=0))
        if reach >= 2**31 or not np.allclose(bias.scale, sums.scale, rtol=1e-6, atol=0):
            return None
        return sums._replace(values=Call(node.op, [sums.values, bias.values], node.attrs), reach=reach)

    def _quantize(self, node: Call) -> Expr | None:
        target, source = _described(node, node), node.args[0]
        clamps: list[tuple[str, np.ndarray]] = []
        if target is None or not target.is_plain:
            return None
        # Quantizing keeps the order of numbers, so it can come before a clamp.
        while is_operator_call(source, *_CLAMPS) and (limit := _limit(source)) is not None:
            clamps.insert(0, ("minimum" if source.op.name == "minimum" else "maximum", limit))
            source = source.args[0]
        if (result := self._converted(source, target)) is None:
            return None
        kind = np.iinfo(dtype(node))
        for name, limit in clamps:
            with np.errstate(over="ignore"):
                step = np.clip(np.rint(limit / target.scale) + target.zero_point, kind.min, kind.max)
            if step != (kind.max if name == "minimum" else kind.min):
                result = call(name, result, constant(step, dtype(node)))
        return result

    def _converted(self, source: Expr, target: _Quantized) -> Expr | None:
        """Return `source` with the type, the scale and the zero point of `target`, if integers can give that."""
        element, (scale, zero_point) = dtype(target.values), target.parameters
        if (found := self.known.get(source)) is not None:
            if found.reach:
                factor, axis = constant(found.scale / target.scale), found.axis or 0
                return call("quantized.requantize", found.values, factor, zero_point, axis=axis, out_dtype=element)
            is_same = found.is_plain and (found.scale, found.zero_point) == (target.scale, target.zero_point)
            return found.values if is_same and dtype(found.values) == element else None
        if is_operator_call(source, "add"):
            a, b = map(self.known.get, source.args)
            if a is not None and b is not None and a.is_plain and b.is_plain:
                operands = [x for one in (a, b) for x in (one.values, constant(one.scale), constant(one.zero_point))]
                return call("quantized.add", *operands, scale, constant(target.zero_point, element))
        if is_operator_call(source, "concatenate") and all(x in self.known for x in fields_of(source.args[0])):
            parts = [
                self._converted(x, target)
                or call("quantized.quantize", x, scale, zero_point, axis=0, out_dtype=element)
                for x in fields_of(source.args[0])
            ]
            return call("concatenate", parts, axis=source.attrs.axis)
        return None


def _limit(clamp: Call) -> np.ndarray | None:
    """Return the one number that a call clamps its first input to, if it is known."""
    limit = known_array(clamp.args[1]) if clamp.args[1:] else np.zeros((), "float32")
    is_number = limit is not None and limit.size == 1 and not np.isnan(limit).any()
    return limit.reshape(()) if limit is not None and is_number and rank(clamp) == rank(clamp.args[0]) else None
