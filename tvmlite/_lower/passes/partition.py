"""Full tiles run without guards, and only the tiles at an edge run with them."""

from typing import Any, NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import Call, PrimExpr
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.node import children_of, is_pure, with_children
from tvmlite._core.ir.operators import is_const, logical_not, maximum, minimum
from tvmlite._core.ir.stmt import (
    Allocate,
    AssertStmt,
    AttrStmt,
    For,
    ForKind,
    IfThenElse,
    LetStmt,
    SeqStmt,
    Stmt,
    sequence,
)
from tvmlite._core.ir.walk import contains, uses
from tvmlite._core.trampoline import Steps, run
from tvmlite._lower.guards import always, as_negative, conjuncts, guarded, is_guard, unmarked
from tvmlite._lower.loops import assuming, constant, intervals


class _Versions(NamedTuple):
    """A statement twice: `edge` is always right, and `full` is right when all of `conditions` hold."""

    full: Stmt
    edge: Stmt
    conditions: tuple[PrimExpr, ...] = ()

    def settle(self, conditions: list[PrimExpr]) -> "_Versions":
        """Test some of the conditions here."""
        if not conditions:
            return self
        return _Versions(IfThenElse(all_of(*conditions), self.full, self.edge), self.edge, self.without(conditions))

    def without(self, conditions: Any) -> tuple[PrimExpr, ...]:
        return tuple(own for own in self.conditions if not _is_among(own, conditions))


def _is_among(condition: PrimExpr, conditions: Any) -> bool:
    return any(condition is other for other in conditions)


def _joined(*groups: Any) -> tuple[PrimExpr, ...]:
    return tuple({id(condition): condition for group in groups for condition in group}.values())


def partition_loops(body: Stmt, analyzer: Analyzer) -> Stmt:
    """Move guards out of loops.

    A guard on a plain loop's own variable shortens that loop. A guard on an unrolled or vector loop becomes a
    test of the whole tile, made as far out as it can be without copying unrelated loops.
    """
    versions = run(_Partitioner(analyzer).visit(body))
    return versions.settle(list(versions.conditions)).full


class _Partitioner:
    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        # The variables of the unrolled and vector loops around the present statement.
        self.tile: set[Any] = set()

    def visit(self, node: Any) -> Steps[_Versions]:
        if not contains(node, IfThenElse) or not contains(node, Call):
            return _Versions(node, node)
        if isinstance(node, For):
            return (yield self._loop(node))
        if isinstance(node, SeqStmt):
            return (yield self._sequence(node))
        if isinstance(node, IfThenElse) and node.else_case is None and self._is_tile_guard(node.condition):
            inner = yield self.visit(node.then_case)
            conditions = _joined(conjuncts(unmarked(node.condition)), inner.conditions)
            return _Versions(inner.full, IfThenElse(node.condition, inner.edge), conditions)
        full, edge, conditions = list(children_of(node)), list(children_of(node)), ()
        is_wrapper = isinstance(node, Allocate | AttrStmt | AssertStmt | LetStmt) or len(full) == 2
        for position, child in enumerate(children_of(node)):
            if isinstance(child, Stmt):
                inner = yield self.visit(child)
                local = [
                    c for c in inner.conditions if not is_wrapper or (isinstance(node, LetStmt) and uses(c, node.var))
                ]
                inner = self._settle_outside_tiles(inner, local)
                full[position], edge[position], conditions = inner.full, inner.edge, inner.conditions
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
        full, edge = (sequence([part[version] for part in parts]) for version in (0, 1))
        return _Versions(full, edge, _joined(*(part.conditions for part in parts)))

    def _loop(self, loop: For) -> Steps[_Versions]:
        is_tile = loop.kind in (ForKind.UNROLLED, ForKind.VECTORIZED)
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
            throughout: list[Any] = [always(self.analyzer, condition, intervals([loop])) for condition in own]
            if any(condition is None or is_const(condition, 0) or not is_pure(condition) for condition in throughout):
                return _Versions(edge, edge)
            return _Versions(around(body.full), edge, _joined(body.without(own), *map(conjuncts, throughout)))
        stops = [self._stop(condition, loop) for condition in own]
        if not own or loop.kind != ForKind.SERIAL or any(stop is None for stop in stops):
            body = body.settle(own)
            return _Versions(around(body.full), edge, body.conditions)
        count = loop.extent
        for stop in stops:
            count = minimum(count, stop - loop.min)
        count = self.analyzer.simplify(maximum(count, 0))
        both = [around(body.full, extent=count), around(body.edge, loop.min + count, loop.extent - count)]
        return _Versions(sequence(both), edge, body.without(own))

    def _stop(self, condition: PrimExpr, loop: For) -> PrimExpr | None:
        """Return the value of the loop's variable from which `condition` fails, if it holds for all before."""
        gap = as_negative(condition)
        line = None if gap is None or not is_pure(loop.extent) else self.analyzer.as_linear(gap, loop.loop_var)
        if line is None or (constant(line[0]) or 0) <= 0 or not is_pure(loop.min):
            return None
        return (line[0] - 1 - line[1]) // line[0]

    def _shortened(self, loop: For) -> For:
        """Return `loop` without the iterations that the guards around its whole body skip."""
        first, stop, body, kept = loop.min, loop.min + loop.extent, loop.body, []
        while isinstance(body, IfThenElse) and body.else_case is None and is_guard(body.condition):
            condition = unmarked(body.condition)
            movable = is_pure(condition) and not uses(condition, self.tile)
            end = self._stop(condition, loop) if movable else None
            start = (
                self._stop(self.analyzer.simplify(logical_not(condition)), loop) if movable and end is None else None
            )
            if end is not None:
                stop = minimum(stop, end)
            elif start is not None:
                first = maximum(first, start)
            else:
                kept.append(body.condition)
            body = body.then_case
        if first is loop.min and stop is loop.min + loop.extent:
            return loop
        extent = self.analyzer.simplify(stop - first)
        return with_children(loop, (loop.loop_var, self.analyzer.simplify(first), extent, guarded(kept, body)))
