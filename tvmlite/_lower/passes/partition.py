"""Full tiles run without guards, and only the tiles at an edge run with them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import assuming, constant, distinct
from tvmlite._core.ir.expr import Call, PrimExpr, Var
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.node import children_of, is_pure, with_children
from tvmlite._core.ir.operators import is_const, logical_not, maximum, minimum
from tvmlite._core.ir.stmt import For, ForKind, IfThenElse, LetStmt, SeqStmt, Stmt, sequence
from tvmlite._core.ir.walk import contains, rewrite, uses
from tvmlite._core.trampoline import Steps, run
from tvmlite._lower.guards import always, conjuncts, ever, first_failure, guarded, is_guard, unmarked
from tvmlite._lower.loops import TILE_KINDS, intervals


class _Versions(NamedTuple):
    """A statement twice: `edge` is always right, and `full` is right when all of `conditions` hold."""

    full: Stmt
    edge: Stmt
    conditions: Sequence[PrimExpr] = ()

    def settle(self, conditions: Sequence[PrimExpr]) -> "_Versions":
        """Test some of the conditions here."""
        if not conditions:
            return self
        return _Versions(IfThenElse(all_of(*conditions), self.full, self.edge), self.edge, self.without(conditions))

    def without(self, conditions: Sequence[PrimExpr]) -> list[PrimExpr]:
        return [own for own in self.conditions if not _is_among(own, conditions)]


def _is_among(condition: PrimExpr, conditions: Sequence[PrimExpr]) -> bool:
    return any(condition is other for other in conditions)


def partition_loops(body: Stmt, analyzer: Analyzer) -> Stmt:
    """Move guards out of loops.

    A guard on a plain loop's own variable shortens that loop. A guard on an unrolled or vector loop becomes a
    test of the whole tile, made as far out as it can be without copying unrelated loops.

    for i in 0..3:                              for i in 0..2:
        vectorized for j in 0..4:                   vectorized for j in 0..4:
            if likely(i * 4 + j < 10):                  B[i * 4 + j] = 0
                B[i * 4 + j] = 0                for i in 2..3:
                                                    vectorized for j in 0..4:
                                                        if likely(i * 4 + j < 10):
                                                            B[i * 4 + j] = 0
    """
    versions = run(_Partitioner(analyzer).visit(body))
    return versions.settle(versions.conditions).full


def unmark_guards(body: Stmt) -> Stmt:
    """Drop the marks from the guards that are left, so that they simplify as other conditions do.

    if likely(i < n):               if i < n:
        B[i] = 0                        B[i] = 0
    """
    return rewrite(body, Call, unmarked)


class _Partitioner:
    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        # The variables of the unrolled and vector loops around the present statement.
        self.tile: set[Var] = set()

    def visit(self, node: Stmt) -> Steps[_Versions]:
        if not contains(node, IfThenElse) or not contains(node, Call):
            return _Versions(node, node)
        if isinstance(node, For):
            return (yield self._loop(node))
        if isinstance(node, SeqStmt):
            return (yield self._sequence(node))
        if isinstance(node, IfThenElse) and node.else_case is None and self._is_tile_guard(node.condition):
            inner = yield self.visit(node.then_case)
            both = distinct([*conjuncts(unmarked(node.condition)), *inner.conditions])
            return _Versions(inner.full, IfThenElse(node.condition, inner.edge), both)
        full, edge = list(children_of(node)), list(children_of(node))
        conditions: Sequence[PrimExpr] = ()
        for position, child in enumerate(children_of(node)):
            if isinstance(child, Stmt):
                inner = yield self.visit(child)
                stuck = [condition for condition in inner.conditions if not _may_leave(condition, node)]
                full[position], edge[position], conditions = self._settle_outside_tiles(inner, stuck)
        return _Versions(with_children(node, tuple(full)), with_children(node, tuple(edge)), conditions)

    def _is_tile_guard(self, condition: PrimExpr) -> bool:
        return is_guard(condition) and is_pure(condition) and uses(condition, self.tile)

    def _settle_outside_tiles(self, versions: _Versions, conditions: list[PrimExpr]) -> _Versions:
        if any(uses(condition, self.tile) for condition in conditions):
            # A test that differs from lane to lane is no better than the guard itself.
            return _Versions(versions.edge, versions.edge)
        return versions.settle(conditions)

    def _sequence(self, node: SeqStmt) -> Steps[_Versions]:
        parts: list[_Versions] = []
        for child in node.seq:
            parts.append((yield self.visit(child)))
        loops = [part for part in parts if contains(part.edge, For)]
        for position, part in enumerate(parts):
            local = [
                condition
                for condition in part.conditions
                if not uses(condition, self.tile) and not all(_is_among(condition, loop.conditions) for loop in loops)
            ]
            parts[position] = part.settle(local)
        conditions = distinct(condition for part in parts for condition in part.conditions)
        return _Versions(sequence(part.full for part in parts), sequence(part.edge for part in parts), conditions)

    def _loop(self, loop: For) -> Steps[_Versions]:
        is_tile = loop.kind in TILE_KINDS
        if is_tile:
            self.tile.add(loop.loop_var)
        else:
            loop = self._shortened(loop)
        with assuming(self.analyzer):
            if is_pure(loop.min) and is_pure(loop.extent):
                self.analyzer.bind_range(loop.loop_var, loop.min, loop.extent)
            body = yield self.visit(loop.body)
        self.tile.discard(loop.loop_var)

        def around(inner: Stmt, first: PrimExpr = loop.min, extent: PrimExpr = loop.extent) -> Stmt:
            return with_children(loop, (loop.loop_var, first, extent, inner))

        own = [condition for condition in body.conditions if uses(condition, loop.loop_var)]
        edge = around(body.edge)
        if is_tile or any(uses(condition, self.tile) for condition in own):
            conditions = body.without(own)
            for condition in own:
                throughout = always(self.analyzer, condition, intervals([loop]))
                if throughout is None or is_const(throughout, 0) or not is_pure(throughout):
                    return _Versions(edge, edge)
                conditions += conjuncts(throughout)
            return _Versions(around(body.full), edge, distinct(conditions))
        stops = [stop for condition in own if (stop := self._stop(condition, loop)) is not None]
        if not own or loop.kind != ForKind.SERIAL or len(stops) < len(own):
            body = body.settle(own)
            return _Versions(around(body.full), edge, body.conditions)
        count = loop.extent
        for stop in stops:
            count = minimum(count, stop - loop.min)
        count = self.analyzer.simplify(maximum(count, 0))
        both = [around(body.full, extent=count), around(body.edge, loop.min + count, loop.extent - count)]
        return _Versions(sequence(both), edge, body.without(own))

    def _stop(self, condition: PrimExpr, loop: For) -> PrimExpr | None:
        is_fixed = is_pure(loop.min) and is_pure(loop.extent)
        return first_failure(self.analyzer, condition, loop.loop_var) if is_fixed else None

    def _shortened(self, loop: For) -> For:
        """Return `loop` without the iterations that the guards around its whole body skip."""
        first, stop = loop.min, loop.min + loop.extent
        body, kept = loop.body, []
        while isinstance(body, IfThenElse) and body.else_case is None and is_guard(body.condition):
            condition = unmarked(body.condition)
            if not is_pure(condition) or uses(condition, self.tile):
                kept.append(body.condition)
            elif (end := self._stop(condition, loop)) is not None:
                stop = minimum(stop, end)
            elif (start := self._stop(self.analyzer.simplify(logical_not(condition)), loop)) is not None:
                first = maximum(first, start)
            else:
                kept.append(body.condition)
            body = body.then_case
        # Only the inner part of a split can run far past the end of its axis, and that has a constant length.
        for end in self._ends_of_tiles(body, loop) if (constant(loop.extent) or 0) > 1 else ():
            stop = stop if self.analyzer.can_prove(stop <= end) else minimum(stop, end)
        if first is loop.min and stop is loop.min + loop.extent:
            return loop
        extent = self.analyzer.simplify(stop - first)
        return with_children(loop, (loop.loop_var, self.analyzer.simplify(first), extent, guarded(kept, body)))

    def _ends_of_tiles(self, body: Stmt, loop: For) -> Iterator[PrimExpr]:
        """Yield values of a loop's variable from which on the guards inside its inner loops let nothing through."""
        inner: list[For] = []
        while isinstance(body, For) or (isinstance(body, IfThenElse) and body.else_case is None):
            if isinstance(body, For):
                inner.append(body)
            elif is_guard(body.condition) and is_pure(body.condition) and uses(body.condition, loop.loop_var):
                some = ever(self.analyzer, body.condition, intervals(inner))
                if some is not None and is_pure(some) and not uses(some, self.tile):
                    yield from [end] if (end := self._stop(some, loop)) is not None else []
            body = children_of(body)[-1]


def _may_leave(condition: PrimExpr, stmt: Stmt) -> bool:
    """Return whether a condition of a block of `stmt`, which is no loop and no sequence, can be tested outside it."""
    if isinstance(stmt, LetStmt):
        return not uses(condition, stmt.var)
    return not isinstance(stmt, IfThenElse) or stmt.else_case is None
