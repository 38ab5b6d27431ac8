"""What kind of computation a definition is, read from its stages. Fusion goes by this, not by names."""

from collections.abc import Sequence
from enum import IntEnum

from tvmlite._core.ir.expr import IntImm, PrimExpr, ProducerLoad, Reduce, Select, Var
from tvmlite._core.ir.walk import collect
from tvmlite._te.operations import ComputeOp, PlaceholderOp
from tvmlite._te.tensor import Operation, Tensor


class Structure(IntEnum):
    """The kinds of computation, from the easiest to fuse to the hardest."""

    ELEMENTWISE = 0
    INJECTIVE = 1
    REDUCTION = 2
    CONTRACTION = 3
    OPAQUE = 4


def structure_of(outputs: Sequence[Tensor], inputs: Sequence[Tensor] = ()) -> Structure:
    """Return the hardest kind among the stages that compute `outputs` from `inputs` and placeholders."""
    seen = {tensor.op for tensor in inputs}
    pending, hardest = [tensor.op for tensor in outputs], Structure.ELEMENTWISE
    while pending:
        op = pending.pop()
        if op not in seen and not isinstance(op, PlaceholderOp):
            seen.add(op)
            hardest = max(hardest, _structure_of_stage(op))
            pending.extend(tensor.op for tensor in op.input_tensors)
    return hardest


def _structure_of_stage(op: Operation) -> Structure:
    if not isinstance(op, ComputeOp):
        return Structure.OPAQUE
    axes = {axis.var: position for position, axis in enumerate(op.axis)}
    loads = collect(op.body, ProducerLoad)
    if not isinstance(op.body[0], Reduce):
        return Structure.ELEMENTWISE if all(_keeps_axes(load, axes) for load in loads) else Structure.INJECTIVE
    reduced = {axis.var for axis in op.reduce_axis}
    operands = {load.producer for load in loads if any(var in reduced for var in collect(load, Var))}
    return Structure.CONTRACTION if len(operands) > 1 or _reuses_along_axes(loads, axes) else Structure.REDUCTION


def _keeps_axes(load: ProducerLoad, axes: dict[Var, int]) -> bool:
    """Return whether each index of `load` is a constant or an axis, with the axes in their own order."""

    def unstretched(index: PrimExpr) -> PrimExpr:
        return index.false_value if isinstance(index, Select) and isinstance(index.true_value, IntImm) else index

    moving = [unstretched(index) for index in load.indices if not isinstance(index, IntImm)]
    positions = [axes.get(index, -1) if isinstance(index, Var) else -1 for index in moving]
    return -1 not in positions and positions == sorted(set(positions))


def _reuses_along_axes(loads: Sequence[ProducerLoad], axes: dict[Var, int]) -> bool:
    """Return whether two reads depend on different axes, as in the product of a matrix with itself."""
    used = [frozenset(axes[var] for var in collect(load, Var) if var in axes) for load in loads]
    return any(a - b and b - a for a in used for b in used)
