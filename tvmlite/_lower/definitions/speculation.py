"""Evaluating both sides of a lazy branch, where that is safe and pays."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import Call, PrimExpr, ProducerLoad, Select
from tvmlite._core.ir.intrinsics import all_of, if_then_else, is_call
from tvmlite._core.ir.node import Node, NodeMap, children_of, has_effects, may_fail
from tvmlite._core.ir.operators import const
from tvmlite._core.ir.walk import collect, contains, post_order, rewrite
from tvmlite._lower.guards import in_range

# Lazy branches stay unless writing them out would repeat each more often than this, on average.
_MAX_REPEATS = 16


def _harmless_branches(values: Sequence[PrimExpr]) -> list[Call]:
    """Return the lazy branches of `values`, or none if one might guard something other than a read."""
    if not any(contains(value, Call) for value in values) or any(has_effects(v) or may_fail(v) for v in values):
        return []
    calls = collect(values, Call)
    if any(is_call(call, "tir.call_pure_extern") for call in calls):
        return []
    return [call for call in calls if is_call(call, "tir.if_then_else")]


def _eager(call: Call) -> PrimExpr | None:
    return Select(*call.args) if is_call(call, "tir.if_then_else") else None


def speculated(body: list[PrimExpr]) -> list[PrimExpr]:
    """Evaluate both sides of each branch, given that no read needs its guard. Vectors then need no masks.

    if_then_else(i < 4, A[i], 0)        select(i < 4, A[i], 0)
    """
    return [rewrite(value, Call, _eager) for value in body] if _harmless_branches(body) else body


def untangled(value: PrimExpr) -> PrimExpr:
    """Guard each read on its own, and make all other branches eager, if branches share too many of their operands.

    What a lazy branch computes cannot be reused outside it, so a chain of padded stencils doubles at each link.
    """
    count = len(_harmless_branches([value]))
    if count <= _MAX_REPEATS or not _has_more_paths(value, count * _MAX_REPEATS):
        return value

    def relax(node: Call | ProducerLoad) -> PrimExpr | None:
        if isinstance(node, Call):
            return _eager(node)
        is_inside = all_of(True, *map(in_range, node.indices, node.producer.shape))
        return if_then_else(is_inside, node, const(0, node.dtype))

    return rewrite(value, (Call, ProducerLoad), relax)


def _has_more_paths(root: Node, limit: int) -> bool:
    """Return whether `root`, written out as a tree, has more than `limit` lazy branches."""
    branches: NodeMap[int] = NodeMap()
    for node in post_order(root, lambda node: not contains(node, Call)):
        branches[node] = is_call(node, "tir.if_then_else") + sum(branches.get(child, 0) for child in children_of(node))
        if branches[node] > limit:
            return True
    return False
