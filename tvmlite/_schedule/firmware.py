"""Schedules for exported C: scalar loops that keep as little in memory as they can without repeating work."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tvmlite._core.ir.expr import Call, Cast, FloatImm, IntImm, PrimExpr, ProducerLoad, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import reads_memory
from tvmlite._core.ir.walk import collect, uses
from tvmlite._schedule.storing import may_inline, read_whole
from tvmlite._te.operations import ComputeOp, ScanOp
from tvmlite._te.schedule import Schedule, create_schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor

# Neighbouring results of a reduction share loads and tests, and a microcontroller has registers for about four.
_BLOCKS = (4, 3, 2)
_CHEAP_OPERATIONS = 2


@dataclass
class _Place:
    """Where a stage runs: inside the first `depth` loops of `root`. `follows` gives the loop that an axis equals."""

    root: Stage
    depth: int
    follows: dict[Var, int]
    evaluations: int


# The place of a reader, and its load.
Reads = list[tuple[_Place, ProducerLoad]]


def schedule_for_c(outputs: Sequence[Tensor]) -> Schedule:
    """Inline what is cheap or read once, and compute the rest in the deepest loop that needs a part of its own."""
    schedule = create_schedule([tensor.op for tensor in outputs])
    if any(isinstance(stage.op, ScanOp) for stage in schedule.stages):
        return schedule
    for op in schedule.outputs:
        if type(op) is ComputeOp and op.is_reduction:
            schedule.cache_write(op.all_outputs(), "local")
    stored = read_whole(schedule)
    reads: dict[Stage, Reads] = defaultdict(list)
    inside: dict[Stage, list[tuple[Stage, _Place]]] = defaultdict(list)
    for stage in reversed(schedule.stages):
        if type(stage.op) is not ComputeOp:
            continue
        place = _own_place(stage) if stage.is_output or stage in stored else _place(stage, reads[stage])
        if place.root is not stage and not stage.is_inlined:
            inside[place.root].append((stage, place))
        for load in collect(stage.op.body, ProducerLoad):
            reads[schedule[load.producer]].append((place, load))
    for root, stages in inside.items():
        _attach(root, stages)
    for stage in schedule.stages:
        _share_operands(schedule, stage, reads)
    return schedule


def _count(axes: Sequence[IterVar]) -> int:
    """Return how often the loops run. A range that depends on an element counts as 2."""
    return math.prod(axis.dom.extent.value if isinstance(axis.dom.extent, IntImm) else 2 for axis in axes)


def _own_place(stage: Stage) -> _Place:
    axes = stage.op.axis
    return _Place(stage, len(axes), {axis.var: loop for loop, axis in enumerate(axes)}, _count(stage.leaf_iter_vars))


def _is_cheap(op: ComputeOp) -> bool:
    """Return whether an element takes hardly more time to compute than to load."""
    free = (ProducerLoad, Cast, IntImm, FloatImm, Var)
    nodes = [n for n in collect(op.body, PrimExpr) if not (isinstance(n, free) or n.type.is_index or n.type.is_bool)]
    work = [node for node in nodes if not (isinstance(node, Call) and node.op.name == "tir.if_then_else")]
    return len(work) <= _CHEAP_OPERATIONS and not any(isinstance(node, Call) for node in work)


def _place(stage: Stage, reads: Reads) -> _Place:
    op, root = stage.op, reads[0][0].root
    follows = {}
    for position, axis in enumerate(op.axis):
        indices = [(reader, load.indices[position]) for reader, load in reads]
        loop, *others = {reader.follows.get(index, -1) if isinstance(index, Var) else -1 for reader, index in indices}
        if loop >= 0 and not others:
            follows[axis.var] = loop
    demand = sum(reader.evaluations for reader, _ in reads)
    depth = min(reader.depth if reader.root is root else 0 for reader, _ in reads)
    loops = root.op.axis[:depth]
    is_one_to_one = demand == _count(loops) <= _count(op.axis) and not any(map(reads_memory, reads[0][1].indices))
    if not is_one_to_one:
        # Inside a loop that no axis follows, every iteration would compute the same elements.
        depth = next((n for n, loop in enumerate(loops) if n not in follows.values() and _count([loop]) > 1), depth)
    if may_inline(stage) and (demand <= _count(op.axis) or _is_cheap(op)):
        stage.compute_inline()
        return _Place(root, depth, follows, demand)
    if _count(loops[:depth]) == 1:
        return _own_place(stage)
    return _Place(root, depth, follows, _count(stage.leaf_iter_vars))


def _attach(root: Stage, stages: list[tuple[Stage, _Place]]) -> None:
    loops = root.op.axis
    last = len(loops) - 1
    block = next((size for size in _BLOCKS if _count(loops[last:]) % size == 0), None)
    innermost = [(stage, place) for stage, place in stages if place.depth > last]
    sums = [(stage, place) for stage, place in innermost if stage.op.is_reduction]
    if block and sums and not root.op.is_reduction and all(last in place.follows.values() for _, place in innermost):
        loops[last], _ = root.split(loops[last], block)
        for stage, place in sums:
            for axis in stage.op.axis:
                if place.follows.get(axis.var) == last:
                    stage.reorder(*stage.op.reduce_axis, axis)
                    stage.unroll(axis)
    for stage, place in stages:
        stage.compute_at(root, loops[place.depth - 1])


def _share_operands(schedule: Schedule, stage: Stage, reads: dict[Stage, Reads]) -> None:
    """Compute an inlined operand, such as a padded element, once for a block of sums that all use it."""
    if not stage.iter_var_attrs or not stage.op.reduce_axis:
        return
    *_, step, block = stage.leaf_iter_vars
    for load in collect(stage.op.body, ProducerLoad):
        operand = schedule[load.producer]
        if operand.is_inlined and len(reads[operand]) == 1 and not uses(load, block.var):
            operand.compute_at(stage, step)
