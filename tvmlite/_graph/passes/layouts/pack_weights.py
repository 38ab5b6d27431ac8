"""Stores the constant weights of products and convolutions in the panels that their register tiles read.

nn.dense(%x, const(64 × 10))        nn.dense_packed(%x, const(4 × 10 × 16), channels=64)
"""

from collections.abc import Sequence
from functools import cache

from tvmlite._graph.ir.build import call, shape
from tvmlite._graph.ir.definitions import Definition
from tvmlite._graph.ir.donation import rewrite_layers
from tvmlite._graph.ir.infer_types import definition_of
from tvmlite._graph.ir.nodes import Constant, Expr, Function, is_operator_call
from tvmlite._ops.nn.packed import LAYERS, pack
from tvmlite._schedule.auto import Panels, weight_panels
from tvmlite._targets.target import Target


def pack_weights(function: Function, target: Target) -> Function:
    """Pack once, now, what each run of a layer would otherwise pack again."""
    return _pack(function, target, LAYERS)


def pack_transposed_weights(function: Function, target: Target) -> Function:
    """Pack the weights that `nn.dense` reads, before folding would compile a kernel to copy each transposed one."""
    return _pack(function, target, ["nn.dense"])


def untransposed(value: Expr, axes: Sequence[int] | None = None) -> tuple[Expr, tuple[int, ...]]:
    """Return what `value` is a transpose of, and for each of its `axes`, by default all, the axis of that."""
    axes = range(len(shape(value))) if axes is None else axes
    while is_operator_call(value, "transpose"):
        order = value.attrs.get("axes") or range(len(axes))[::-1]
        value, axes = value.args[0], [order[axis] % len(axes) for axis in axes]
    return value, tuple(axes)


def _pack(function: Function, target: Target, layers: Sequence[str]) -> Function:
    @cache
    def panels_for(layer: Definition) -> Panels | None:
        return next(weight_panels(layer.outputs, layer.inputs[1], target.machine), None)

    # A weight's first layer decides its panels, and the others read those: the panels, and the order of the axes.
    packed: dict[Expr, tuple[Constant, list[int]]] = {}

    def repack(node: Expr) -> Expr | None:
        if not is_operator_call(node, *layers) or node.attrs.size_sources:
            return None
        data, weight, *bias = node.args
        source, axes = untransposed(weight)
        if not isinstance(source, Constant) or (wanted := panels_for(definition_of(node))) is None:
            return None
        if source not in packed:
            stored = [axes[axis] for axis in wanted.order]
            packed[source] = Constant(pack(source.array, stored, wanted.tiling.width)), stored
        panels, stored = packed[source]
        order = tuple(map(axes.index, stored))
        attributes = {"order": order, "channels": source.array.shape[stored[0]], "options": node.attrs.items()}
        return call(f"{node.op.name}_packed", data, panels, *bias, **attributes)

    return function if target.machine.is_portable else rewrite_layers(function, repack)
