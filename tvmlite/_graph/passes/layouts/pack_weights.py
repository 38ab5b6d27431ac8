"""Stores the constant weights of products and convolutions in the panels that their register tiles read.

nn.dense(%x, const(64 × 10))        nn.dense_packed(%x, const(4 × 10 × 16), channels=64)
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy

from tvmlite._graph.ir.build import call
from tvmlite._graph.ir.definitions import Definition
from tvmlite._graph.ir.infer_types import definition_of
from tvmlite._graph.ir.nodes import Constant, Expr, Function, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._ops.nn.packed import LAYERS, pack
from tvmlite._schedule.auto import Panels, weight_panels
from tvmlite._targets.target import Target


def pack_weights(function: Function, target: Target) -> Function:
    """Pack once, now, what each run of a layer would otherwise pack again."""
    return _pack(function, target, LAYERS, lambda weight: weight.array if isinstance(weight, Constant) else None)


def pack_transposed_weights(function: Function, target: Target) -> Function:
    """Pack the weights that `nn.dense` reads transposed, before folding would compile a kernel to copy each."""

    def values_of(weight: Expr) -> numpy.ndarray | None:
        if is_operator_call(weight, "transpose") and isinstance(matrix := weight.args[0], Constant):
            return matrix.array.transpose(weight.attrs.get("axes") or None)
        return None

    return _pack(function, target, ["nn.dense"], values_of)


def _pack(
    function: Function, target: Target, layers: Sequence[str], values_of: Callable[[Expr], numpy.ndarray | None]
) -> Function:
    @cache
    def panels_for(layer: Definition) -> Panels | None:
        return next(weight_panels(layer.outputs, layer.inputs[1], target.machine), None)

    packed: dict[tuple[Expr, tuple[int, ...], int], Constant] = {}

    def repack(node: Expr) -> Expr | None:
        if not is_operator_call(node, *layers) or node.attrs.size_sources:
            return None
        data, weight, *bias = node.args
        if (values := values_of(weight)) is None or (panels := panels_for(definition_of(node))) is None:
            return None
        order, width = panels.order, panels.tiling.width
        if (weight, order, width) not in packed:
            packed[weight, order, width] = Constant(pack(values, order, width))
        attributes = {"order": order, "channels": values.shape[order[0]], "options": node.attrs.items()}
        return call(f"{node.op.name}_packed", data, packed[weight, order, width], *bias, **attributes)

    return function if target.machine.is_portable else rewrite_graph(function, repack)
