"""Conditions on indices: the guards that keep a tile inside its tensor, and where along a loop they hold."""

from collections.abc import Sequence

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import GE, GT, LE, LT, And, Call, IntImm, PrimExpr, Var
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.node import Node, children_of
from tvmlite._core.ir.operators import is_const
from tvmlite._core.ir.stmt import NOTHING, IfThenElse, Stmt
from tvmlite._lower.loops import Intervals

PADDING_GUARD = "tir.padding_guard"


def padding_guard(condition: PrimExpr) -> PrimExpr:
    """Mark a guard whose failing iterations would only compute elements that have room and that nothing reads."""
    return condition if isinstance(condition, IntImm) else Call(condition.type, PADDING_GUARD, [condition])


def is_guard(node: Node) -> bool:
    """Return whether `node` marks a condition that holds except at the edge of a tile."""
    return type(node) is Call and node.op.name in ("tir.likely", PADDING_GUARD)


def unmarked(condition: PrimExpr) -> PrimExpr:
    return children_of(condition)[0] if is_guard(condition) else condition


def guarded(guards: Sequence[PrimExpr], body: Stmt) -> Stmt:
    for condition in reversed(guards):
        body = NOTHING if is_const(condition, 0) else IfThenElse(condition, body)
    return body


def in_range(index: PrimExpr, size: PrimExpr) -> PrimExpr:
    return all_of(index >= 0, index < size)


def conjuncts(condition: PrimExpr) -> list[PrimExpr]:
    """Return the conditions that must all hold for `condition` to hold, from left to right."""
    found, stack = [], [condition]
    while stack:
        part = stack.pop()
        if isinstance(part, And):
            stack += part.b, part.a
        elif not (isinstance(part, IntImm) and part.value):
            found.append(part)
    return found


def as_negative(condition: PrimExpr) -> PrimExpr | None:
    """Return an index that is negative exactly when `condition` holds, if that compares indices."""
    if not isinstance(condition, LT | LE | GT | GE) or not condition.a.type.is_index:
        return None
    gap = condition.a - condition.b if isinstance(condition, LT | LE) else condition.b - condition.a
    return gap if isinstance(condition, LT | GT) else gap - 1


def first_failure(analyzer: Analyzer, condition: PrimExpr, variable: Var) -> PrimExpr | None:
    """Return the value of `variable` from which `condition` fails, if it holds for all before."""
    gap = as_negative(condition)
    line = None if gap is None else analyzer.as_linear(gap, variable)
    if line is None or (constant(line[0]) or 0) <= 0:
        return None
    slope, offset = line
    return (slope - 1 - offset) // slope


def ever(analyzer: Analyzer, condition: PrimExpr, ranges: Intervals) -> PrimExpr | None:
    """Return a condition, free of the variables of `ranges`, that must hold if a comparison does for any value."""
    gap = as_negative(unmarked(condition))
    lowest = None if gap is None else analyzer.interval_of(gap, ranges)[0]
    return None if lowest is None else lowest < 0


def always(analyzer: Analyzer, condition: PrimExpr, ranges: Intervals) -> PrimExpr | None:
    """Return a condition, free of the variables of `ranges`, under which `condition` holds for all their values."""
    parts = []
    for part in conjuncts(unmarked(condition)):
        gap = as_negative(part)
        highest = None if gap is None else analyzer.interval_of(gap, ranges)[1]
        if highest is None:
            return None
        parts.append(highest < 0)
    return analyzer.simplify(all_of(*parts)) if parts else None
