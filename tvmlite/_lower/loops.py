"""Loops before they are statements, and small tools that the passes share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import GE, GT, LE, LT, And, Call, IntImm, PrimExpr, Var
from tvmlite._core.ir.node import Node
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._core.ir.stmt import NOTHING, For, ForKind, IfThenElse, Stmt

# Beyond these, LLVM needs more than seconds.
MAX_LANES = 4096
MAX_COPIES = 4096
# A wider vector runs as a loop over vectors of the target.
WIDEST_VECTOR = 256

Spans = dict[Var, tuple[PrimExpr, PrimExpr]]


@dataclass(eq=False)
class Loop:
    """One loop of the kernel. `parent` is the loop around it, which may be another stage's."""

    var: Var
    min: PrimExpr
    extent: PrimExpr
    kind: ForKind = ForKind.SERIAL
    parent: "Loop | None" = None
    # How many times unrolling and wide vectors repeat a statement in this loop.
    copies: int = 1
    # The stages computed at the start of each iteration, consumers first.
    attached: list[Any] = field(default_factory=list)

    def around(self, body: Stmt) -> Stmt:
        return For(self.var, self.min, self.extent, self.kind, body)


def spans(loops: Iterable[Loop | For]) -> Spans:
    """Return the first and last value of each loop's variable."""
    return {
        loop.var if isinstance(loop, Loop) else loop.loop_var: (loop.min, loop.min + loop.extent - 1) for loop in loops
    }


def product(factors: Iterable[PrimExpr]) -> PrimExpr:
    result = as_index(1)
    for factor in factors:
        result = result * factor
    return result


def constant(expr: PrimExpr) -> int | None:
    return expr.value if isinstance(expr, IntImm) else None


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


def padding_guard(condition: PrimExpr) -> PrimExpr:
    """Mark a guard whose failing iterations would only compute elements that have room and that nothing reads."""
    return condition if isinstance(condition, IntImm) else Call(condition.type, "tir.padding_guard", [condition])


def is_guard(node: Node) -> bool:
    """Return whether `node` marks a condition that holds except at the edge of a tile."""
    return type(node) is Call and node.op.name in ("tir.likely", "tir.padding_guard")


def unmarked(condition: Any) -> PrimExpr:
    return condition.args[0] if is_guard(condition) else condition


@contextmanager
def assuming(analyzer: Analyzer, conditions: Iterable[PrimExpr] = ()) -> Iterator[None]:
    """Open a scope of `analyzer` in which `conditions` hold."""
    analyzer.open_scope()
    try:
        for condition in conditions:
            analyzer.assume(condition)
        yield
    finally:
        analyzer.close_scope()


def as_negative(condition: PrimExpr) -> PrimExpr | None:
    """Return an index that is negative exactly when `condition` holds, if that compares indices."""
    if not isinstance(condition, LT | LE | GT | GE) or not condition.a.type.is_index:
        return None
    gap = condition.a - condition.b if isinstance(condition, LT | LE) else condition.b - condition.a
    return gap if isinstance(condition, LT | GT) else gap - 1


def always(analyzer: Analyzer, condition: Any, ranges: Spans) -> PrimExpr | None:
    """Return a condition, free of the variables of `ranges`, under which `condition` holds for all their values."""
    result = None
    for part in conjuncts(unmarked(condition)):
        gap = as_negative(part)
        highest = None if gap is None else analyzer.interval_of(gap, ranges)[1]
        if highest is None:
            return None
        result = highest < 0 if result is None else result & (highest < 0)
    return None if result is None else analyzer.simplify(result)


def guarded(guards: Sequence[PrimExpr], body: Stmt) -> Stmt:
    for condition in reversed(guards):
        body = NOTHING if is_const(condition, 0) else IfThenElse(condition, body)
    return body
