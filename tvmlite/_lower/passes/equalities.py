"""A loop in which only one iteration does anything becomes that iteration. A histogram is such a loop."""

from collections.abc import Iterator

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import EQ, Add, BufferLoad, Cast, Constant, Mul, PrimExpr, Select, Var
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.node import children_of, has_effects, is_pure
from tvmlite._core.ir.operators import as_index, const, is_const
from tvmlite._core.ir.stmt import BufferStore, For, ForKind, IfThenElse, LetStmt, Stmt
from tvmlite._core.ir.walk import collect, contains, rewrite, uses
from tvmlite._lower.guards import conjuncts, guarded, in_range, is_guard, unmarked
from tvmlite._lower.loops import declared_in


def solve_equalities(body: Stmt) -> Stmt:
    """Replace each serial loop whose effect is nil unless its variable equals some datum.

    for b in 0..n:                          let b = A[k]:
        H[b] = H[b] + int32(A[k] == b)          if 0 <= b < n:
                                                    H[b] = H[b] + int32(True)
    """
    return rewrite(body, For, _solved) if contains(body, EQ) else body


def conditions_for_nonzero(term: PrimExpr) -> list[PrimExpr]:
    """Return conditions of which each must hold, unless `term` is zero. A float times 0 may be NaN, so has none."""
    while isinstance(term, Cast):
        term = term.value
    if term.type.is_bool:
        return conjuncts(term)
    if isinstance(term, Select) or is_call(term, "tir.if_then_else"):
        condition, _, otherwise = children_of(term)
        return conjuncts(condition) if isinstance(otherwise, Constant) and otherwise.value == 0 else []
    if isinstance(term, Mul) and not term.type.is_float:
        factors = (factor for factor in (term.a, term.b) if not isinstance(factor, Mul))
        return [condition for factor in factors for condition in conditions_for_nonzero(factor)]
    return []


def pinned_to(condition: PrimExpr, variable: Var, end: PrimExpr) -> PrimExpr | None:
    """Return the datum that `variable`, which is below `end`, must equal for `condition` to hold."""
    if not isinstance(condition, EQ):
        return None
    for side, datum in (condition.a, condition.b), (condition.b, condition.a):
        if isinstance(side, Cast) and side.type.is_integer:
            # A position that becomes int32 is checked to fit. In a narrower type, several might be equal.
            is_exact = side.type.bits >= 32 or is_const(end <= side.type.max_value + 1, 1)
            side = side.value if is_exact else side
        if side is variable and not is_pure(datum) and not uses(datum, variable):
            return as_index(datum)
    return None


def _conditions_within(body: Stmt) -> Iterator[PrimExpr]:
    """Yield, in the order in which they are tested, conditions that must hold for `body` to change anything."""
    while isinstance(body, For) or (isinstance(body, IfThenElse) and body.else_case is None):
        if isinstance(body, For):
            yield body.extent > 0
        else:
            yield from [body.condition] if is_guard(body.condition) else conjuncts(body.condition)
        body = children_of(body)[-1]
    if isinstance(body, BufferStore) and isinstance(body.value, Add):
        total, term = body.value.a, body.value.b
        if isinstance(total, BufferLoad) and total is BufferLoad(body.buffer, body.indices):
            yield from conditions_for_nonzero(term)


def _given(equality: PrimExpr, body: Stmt) -> Stmt:
    return rewrite(body, EQ, lambda test: const(True) if test is equality else None)


def _solved(loop: For) -> Stmt | None:
    if loop.kind != ForKind.SERIAL or not contains(loop, EQ) or has_effects(loop) or not is_const(loop.min, 0):
        return None
    variable = loop.loop_var
    changing = declared_in(loop) | {store.buffer.data for store in collect(loop, BufferStore)}
    # The datum may be readable only under the conditions before it, so those must move out with it.
    before = [loop.extent > 0]
    guarded_inside: set[Var] = set()
    for condition in _conditions_within(loop.body):
        datum = pinned_to(condition, variable, loop.extent)
        if datum is not None and not uses(datum, changing | guarded_inside):
            one = LetStmt(variable, datum, IfThenElse(in_range(variable, loop.extent), _given(condition, loop.body)))
            return guarded([Analyzer().simplify(unmarked(test)) for test in before], one)
        if not uses(condition, changing):
            before.append(condition)
        elif is_guard(condition):
            guarded_inside.update(collect(condition, Var))
        else:
            return None
    return None
