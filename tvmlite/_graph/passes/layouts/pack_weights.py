"""Stores the constant weights of products and convolutions in the panels that their register tiles read."""

from functools import cache

from tvmlite._graph.ir.build import call
from tvmlite._graph.ir.definitions import Definition
from tvmlite._graph.ir.infer_types import application_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, is_operator_call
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
        if not isinstance(node, Call) or not is_operator_call(node, *LAYERS):
            return None
        if not isinstance(node.args[1], Constant) or node.attrs.size_sources:
            return None
        panels = panels_for(application_of(node).definition)
        if panels is None:
            return None
        data, weight, *bias = node.args
        order, tiling = panels
        attributes = {"order": order, "channels": weight.array.shape[order[0]], "options": node.attrs.items()}
        return call(f"{node.op.name}_packed", data, packed(weight, order, tiling.width), *bias, **attributes)

    return function if target.machine.is_portable else rewrite_graph(function, repack)
