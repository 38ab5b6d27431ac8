"""Stores the constant weights of products and convolutions in the panels that their register tiles read."""

from typing import Any

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.walk import uses
from tvmlite._graph.ir.build import call
from tvmlite._graph.ir.infer_types import application_of
from tvmlite._graph.ir.nodes import Constant, Expr, Function, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._ops.nn.packed import LAYERS, pack
from tvmlite._schedule.auto.analysis import Context, count_of, varying
from tvmlite._schedule.auto.candidates import Planner
from tvmlite._schedule.auto.inlining import inline_stages
from tvmlite._targets.target import Target
from tvmlite._te.schedule import create_schedule

# With fewer output channels, vectors are better laid along the sum.
_FEWEST_CHANNELS = 4


def pack_weights(function: Function, target: Target) -> Function:
    """Pack once, now, what each run of a layer would otherwise pack again."""
    layouts: dict[Any, tuple[tuple[int, ...], int] | None] = {}
    packed: dict[Any, Constant] = {}

    def repack(node: Any) -> Expr | None:
        if not is_operator_call(node, *LAYERS) or not isinstance(node.args[1], Constant) or node.attrs._sources:
            return None
        data, weight, *bias = node.args
        definition = application_of(node).definition
        if definition not in layouts:
            layouts[definition] = _layout_for(definition, target)
        if (layout := layouts[definition]) is None:
            return None
        if (weight, layout) not in packed:
            packed[weight, layout] = Constant(pack(weight.array, *layout))
        attributes = {"order": layout[0], "channels": weight.array.shape[layout[0][0]], "options": node.attrs.items()}
        return call(f"{node.op.name}_packed", data, packed[weight, layout], *bias, **attributes)

    return function if target.machine.is_portable else rewrite_graph(function, repack)


def _layout_for(definition: Any, target: Target) -> tuple[tuple[int, ...], int] | None:
    """Return the order of the weight's axes in a panel, channels first, and the panel's width; None not to pack."""
    context, weight = Context(create_schedule(definition.outputs), target.machine), definition.inputs[1]
    inline_stages(context)
    stages = [stage for stage in context.schedule.stages if getattr(stage.op, "is_reduction", False)]
    if len(stages) != 1 or not get_dtype(weight.dtype).is_float or not count_of(stages[0].op.root_axes()):
        return None
    op, reads = stages[0].op, [read for read in context.summary(stages[0]).reads if read.tensor is weight]
    if len(reads) != 1 or not varying(op.axis) or count_of(op.axis[-1:]) < _FEWEST_CHANNELS:
        return None
    loops: list[IterVar] = [op.axis[-1], *op.reduce_axis]
    places = [
        next((n for n, loop in enumerate(loops) if uses(index, loop.var)), len(loops)) for index in reads[0].indices
    ]
    order = tuple(sorted(range(weight.ndim), key=places.__getitem__))
    if places.count(0) != 1 or reads[0].indices[order[0]] is not op.axis[-1].var:
        return None
    plan = Planner(context, stages[0]).along_data(op.axis[-1], packed=weight)
    return None if plan is None else (order, plan.width)
