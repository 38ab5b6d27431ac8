"""Stores the constant weights of products and convolutions in the panels that their register tiles read.

nn.dense(%x, const(64 × 10))        nn.dense_packed(%x, const(4 × 10 × 16), channels=64)
"""

from functools import cache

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

    @cache
    def panels_for(layer: Definition) -> Panels | None:
        return next(weight_panels(layer.outputs, layer.inputs[1], target.machine), None)

    @cache
    def packed(weight: Constant, order: tuple[int, ...], width: int) -> Constant:
        return Constant(pack(weight.array, order, width))

    def repack(node: Expr) -> Expr | None:
        if not is_operator_call(node, *LAYERS) or node.attrs.size_sources:
            return None
        data, weight, *bias = node.args
        if not isinstance(weight, Constant) or (panels := panels_for(definition_of(node))) is None:
            return None
        order, tiling = panels
        attributes = {"order": order, "channels": weight.array.shape[order[0]], "options": node.attrs.items()}
        return call(f"{node.op.name}_packed", data, packed(weight, order, tiling.width), *bias, **attributes)

    return function if target.machine.is_portable else rewrite_graph(function, repack)
