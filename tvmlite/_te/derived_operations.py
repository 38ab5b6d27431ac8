"""The operations into which `cache_write` and `rfactor` divide the definition of a stage."""

from collections.abc import Mapping, Sequence

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import IntImm, PrimExpr, Reduce, Var
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.iteration import IterVar, Range
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import is_const, maximum
from tvmlite._core.ir.walk import substitute, uses
from tvmlite._te.operations import ComputeOp, data_axis, like_reduction, substitute_body
from tvmlite._te.relations import AxisValues, Fuse, Singleton, Split, pass_down, pass_up
from tvmlite._te.stage import Stage


def _extents(stage: Stage, analyzer: Analyzer) -> AxisValues:
    extents = {axis: axis.dom.extent for axis in stage.op.root_axes()}
    pass_down(stage.relations, extents, analyzer)
    # An empty range may have a negative extent, which a shape may not.
    return {axis: maximum(extent, 0) if isinstance(extent, IntImm) else extent for axis, extent in extents.items()}


def _in_terms_of(
    stage: Stage, extents: AxisValues, leaves: dict[IterVar, IterVar], analyzer: Analyzer
) -> tuple[dict[Var, PrimExpr], PrimExpr]:
    """Return the root variables in terms of the axes that replace `leaves`, and when those are in range."""
    values: AxisValues = {old: new.var for old, new in leaves.items()}
    for axis in leaves.values():
        analyzer.bind_range(axis.var, axis.dom.min, axis.dom.extent)
    split = pass_up(stage.relations, extents, values)
    in_range = all_of(True, *(analyzer.simplify(values[axis] < extents[axis]) for axis in split))
    roots = [axis for axis in stage.op.root_axes() if axis in values]
    return {axis.var: analyzer.simplify(axis.dom.min + values[axis]) for axis in roots}, in_range


def _leaf_positions(stage: Stage, extents: AxisValues, leaves: Sequence[IterVar]) -> list[PrimExpr]:
    """Return the values that the data loops `leaves` have at the element `op.axis`."""
    values: AxisValues = {axis: axis.var for axis in stage.op.axis}
    for relation in stage.relations:
        if isinstance(relation, Singleton):
            values[relation.iter] = extents[relation.iter] - 1
        elif isinstance(relation, Split) and relation.parent in values:
            values[relation.outer] = values[relation.parent] // extents[relation.inner]
            values[relation.inner] = values[relation.parent] % extents[relation.inner]
        elif isinstance(relation, Fuse) and relation.outer in values:
            values[relation.fused] = values[relation.outer] * extents[relation.inner] + values[relation.inner]
    return [values[leaf] for leaf in leaves]


def _record_origins(stage: Stage, op: ComputeOp, origins: Sequence[IterVar], values: Mapping[Var, PrimExpr]) -> None:
    """Record that each axis of `op` comes from one of `stage`'s, whose root variables have `values` in `op`."""
    stage._hand_over(op, {new: [old] for new, old in zip(op.root_axes(), origins)})
    op._derive_from(stage.op, values)


def cached(stage: Stage, scope: str) -> tuple[ComputeOp, ComputeOp]:
    """Return an op that computes `stage`'s values, laid out in the order of its loops, and one that copies them."""
    op, analyzer = stage.op, Analyzer()
    extents = _extents(stage, analyzer)
    leaves = [leaf for leaf in stage._leaves if leaf.iter_type == IterVar.DataPar]
    axes = {leaf: data_axis(f"{leaf.var.name}.c", extents[leaf]) for leaf in leaves}
    values, predicate = _in_terms_of(stage, extents, axes, analyzer)
    if op.predicate is not None:
        predicate = all_of(predicate, substitute(op.predicate, values))
    name, body = f"{op.name}.{scope}", substitute_body(op.body, values)
    cache = ComputeOp(name, op.tag, op.attrs, list(axes.values()), body, None if is_const(predicate, 1) else predicate)
    position = _leaf_positions(stage, extents, leaves)
    copies = [tensor(*position) for tensor in cache.all_outputs()]
    copy = ComputeOp(op.name, op.tag, op.attrs, op.axis, copies, op.predicate)
    _record_origins(stage, cache, [*leaves, *op.reduce_axis], values)
    copy._derive_from(op, {})
    return cache, copy


def factored(stage: Stage, axis: IterVar, factor_axis: int) -> tuple[ComputeOp, ComputeOp]:
    """Return an op with a partial result for each value of the reduction loop `axis`, and one that combines them."""
    op, analyzer = stage.op, Analyzer()
    extents, reduction = _extents(stage, analyzer), op.body[0]
    if not is_pure(extents[axis]) or uses(extents[axis], {root.var for root in op.root_axes()}):
        raise stage.refusal(
            f"rfactor makes {axis.var.name!r} a dimension, but its extent {extents[axis]} varies from element to "
            "element. Split it by a factor, and factor the inner axis."
        )
    if any(uses(root.dom, {other.var for other in op.reduce_axis}) for root in op.reduce_axis):
        raise stage.refusal(
            f"rfactor of {axis.var.name!r} needs reduction axes whose ranges do not depend on each other"
        )
    if uses(reduction.combiner, {root.var for root in op.reduce_axis}):
        raise stage.refusal(f"rfactor of {axis.var.name!r} needs a reducer that does not use the reduction axes")

    # The partial results keep the data axes, so that ranges which depend on them stay valid.
    leaves = {
        leaf: IterVar(Range.from_min_extent(0, extents[leaf]), leaf.var.name, IterVar.CommReduce)
        for leaf in stage._leaves
        if leaf.iter_type == IterVar.CommReduce and leaf is not axis
    }
    remaining, lane = list(leaves.values()), data_axis(axis.var.name, extents[axis])
    values, in_range = _in_terms_of(stage, extents, {**leaves, axis: lane}, analyzer)
    source = [substitute(value, values) for value in reduction.source]
    where = all_of(in_range, substitute(reduction.condition, values))
    body = [Reduce(reduction.combiner, source, remaining, where, index) for index in range(len(source))]
    axes = [*op.axis[:factor_axis], lane, *op.axis[factor_axis:]]
    partial = ComputeOp(f"{op.name}.rf", op.tag, op.attrs, axes, body, op.predicate)

    fresh = [data_axis(f"ax{n}", old.dom.extent) for n, old in enumerate(op.axis)]
    renamed = {old.var: new.var for old, new in zip(op.axis, fresh)}
    across = IterVar(lane.dom, f"{axis.var.name}.v", IterVar.CommReduce)
    position = [*fresh[:factor_axis], across, *fresh[factor_axis:]]
    partials = [tensor(*position) for tensor in partial.all_outputs()]
    init = [substitute(value, renamed) for value in reduction.init]
    total = like_reduction(op.body, partials, [across], None, init, substitute(reduction.combiner, renamed))
    predicate = None if op.predicate is None else substitute(op.predicate, renamed)
    rest = ComputeOp(f"{op.name}.repl", op.tag, op.attrs, fresh, total, predicate)
    _record_origins(stage, rest, [*op.axis, axis], renamed)
    _record_origins(stage, partial, [*op.axis[:factor_axis], axis, *op.axis[factor_axis:], *leaves], values)
    return partial, rest
