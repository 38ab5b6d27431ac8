"""A loop in which only one iteration does anything becomes that iteration. A histogram is such a loop."""

from collections.abc import Iterator
from operator import is_

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import EQ, NE, Add, BufferLoad, Cast, Constant, Mul, Not, PrimExpr, ProducerLoad, Select, Var
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.node import children_of, has_effects, is_pure, may_fail
from tvmlite._core.ir.operators import as_index, cast, const, is_const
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
    return rewrite(body, For, None, _solved) if contains(body, (EQ, NE)) else body


def conditions_for_nonzero(term: PrimExpr) -> list[PrimExpr]:
    """Return conditions of which each must hold, unless `term` is zero. A float times 0 may be NaN, so has none."""
    conditions, factors = [], [term]
    while factors:
        factor = factors.pop()
        if factor.type.is_bool:
            conditions += conjuncts(factor)
        elif isinstance(factor, Cast):
            factors.append(factor.value)
        elif isinstance(factor, Mul) and not factor.type.is_float and not _may_be_out_of_range(factor):
            factors += factor.b, factor.a
        elif isinstance(factor, Select) or is_call(factor, "tir.if_then_else"):
            condition, then, otherwise = children_of(factor)
            if _is_zero(otherwise):
                conditions += conjuncts(condition)
            elif _is_zero(then) and isinstance(condition, NE):
                conditions.append(Not(condition))
    return conditions


def _is_zero(value: PrimExpr) -> bool:
    return isinstance(value, Constant) and value.value == 0


def _may_be_out_of_range(product: Mul) -> bool:
    """A product reads all its factors, so a faulty index must be reported even where the other factor is zero."""
    reads = collect(product, (BufferLoad, ProducerLoad))
    return may_fail(product) or not all(is_pure(index) for read in reads for index in read.indices)


def _equal_sides(condition: PrimExpr) -> tuple[PrimExpr, ...]:
    if isinstance(condition, Not) and isinstance(condition.a, NE):
        return children_of(condition.a)
    return children_of(condition) if isinstance(condition, EQ) else ()


def pinned_to(condition: PrimExpr, variable: Var, end: PrimExpr) -> PrimExpr | None:
    """Return the only value of `variable`, which is below `end`, for which `condition` may hold, if data decides it."""
    sides = _equal_sides(condition)
    for side, datum in zip(sides, reversed(sides)):
        offset = _offset(side, variable, constant(end))
        if offset is not None and not is_pure(datum) and not uses(datum, variable):
            return as_index(cast(datum, "int32") if datum.type.is_float else datum) - offset
    return None


def _offset(side: PrimExpr, variable: Var, count: int | None) -> int | None:
    """Return how much `side` exceeds `variable`, which runs up to `count`, if it does so in every iteration."""
    if isinstance(side, Cast) and side.value is variable:
        # A position that becomes int32 is checked to fit. In a narrower type, or a float, several might be equal.
        dtype = side.type
        distinct = (2**24 if dtype.bits >= 32 else 0) if dtype.is_float else dtype.max_value + 1
        return 0 if distinct >= 2**31 or (count is not None and count <= distinct) else None
    index = side.value if isinstance(side, Cast) and side.dtype in ("int32", "int64") else side
    offset = constant(Analyzer().simplify(index - variable)) if index.type.is_index and is_pure(index) else None
    return offset if not offset or (count is not None and count + abs(offset) < 2**31) else None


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
    """A float may lie between two positions, so its test stays."""

    def decided(test: EQ | NE) -> PrimExpr | None:
        is_known = all(map(is_, children_of(test), _equal_sides(equality))) and not test.a.type.is_float
        return const(isinstance(test, EQ)) if is_known else None

    return solve_equalities(rewrite(body, (EQ, NE), decided))


def _solved(loop: For) -> Stmt | None:
    if loop.kind != ForKind.SERIAL or not contains(loop, (EQ, NE)) or has_effects(loop) or not is_const(loop.min, 0):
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
