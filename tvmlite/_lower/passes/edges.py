"""The iterations in which no clamp, wrap or boundary condition acts get code without them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant, distinct, extreme
from tvmlite._core.arith.simplify_stmt import simplify_stmt
from tvmlite._core.ir.expr import EQ, NE, BinaryOp, BufferLoad, Comparison, FloorMod, Max, Min, Mod, PrimExpr, Var
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.node import children_of, has_effects, is_pure, with_children
from tvmlite._core.ir.operators import as_index, cast, const, logical_not, maximum, minimum
from tvmlite._core.ir.stmt import For, ForKind, IfThenElse, Stmt, sequence
from tvmlite._core.ir.walk import collect, contains, rewrite, substitute, uses
from tvmlite._core.trampoline import Steps, run
from tvmlite._lower.guards import always, conjuncts, first_failure, in_range, is_guard
from tvmlite._lower.loops import TILE_KINDS, declared_in, intervals, serial

_CHOICES = (Min, Max, Mod, FloorMod, Comparison)
# The interior is wherever each choice goes its usual way: that of most of the iterations so many hundredths into each
# loop. That is a guess, on which only speed depends.
_SAMPLES, _USUAL = (19, 29, 41, 53, 61, 71, 83), 5
_GUESSED_SIZE = 1024
# A shorter loop is taken for a window, and lies in the interior only as a whole.
_LONG_LOOP = 16
_WIDEST_GATHER = 16


class _Versions(NamedTuple):
    """A statement twice: `interior` is right when all of `conditions` hold, which are for one of `owners` to test."""

    general: Stmt
    interior: Stmt
    conditions: Sequence[PrimExpr] = ()
    owners: frozenset[Var] = frozenset()
    # Splitting a loop around one that is split would multiply the code at each level.
    is_split: bool = False


def split_off_edges(body: Stmt, analyzer: Analyzer) -> Stmt:
    """Decide the choices between indices that vary in an innermost loop, for as many iterations as can be.

    for i in 0..n:                  for i in 0..1:
        B[i] = A[max(i - 1, 0)]         B[i] = A[max(i - 1, 0)]
                                    for i in 1..n:
                                        B[i] = A[i - 1]
    """
    if not any(map(_has_choices, collect(body, For))):
        return body
    return run(_Splitter(analyzer).visit(body)).general


def _is_choice(node: BinaryOp, variable: Var) -> bool:
    return node.a.type.is_index and node.type.lanes == 1 and is_pure(node) and uses(node, variable)


def _has_choices(loop: For) -> bool:
    if loop.kind == ForKind.UNROLLED or any(inner.kind != ForKind.UNROLLED for inner in collect(loop.body, For)):
        return False
    return any(_is_choice(node, loop.loop_var) for node in collect(loop.body, _CHOICES, is_guard))


def _gathers_widely(loop: For) -> bool:
    """Return whether a vector loop would load many lanes one by one. A serial loop is as quick, and much shorter."""
    if loop.kind != ForKind.VECTORIZED or (constant(loop.extent) or 0) <= _WIDEST_GATHER:
        return False
    indices = [index for load in collect(loop.body, BufferLoad) for index in load.indices]
    return any(_is_choice(node, loop.loop_var) for node in collect(indices, _CHOICES))


def _ways(choice: BinaryOp) -> Iterator[tuple[PrimExpr, PrimExpr]]:
    """Yield each simpler value of `choice`, after the condition under which it has it."""
    a, b = choice.a, choice.b
    if isinstance(choice, Min | Max):
        least, greatest = (a, b) if isinstance(choice, Min) else (b, a)
        yield a <= b, least
        yield a >= b, greatest
    elif isinstance(choice, Mod | FloorMod):
        yield in_range(a, b), a
        yield in_range(a - b, b), a - b
        if isinstance(choice, FloorMod):
            yield in_range(a + b, b), a + b
    elif isinstance(choice, EQ | NE):
        yield a < b, const(isinstance(choice, NE))
        yield a > b, const(isinstance(choice, NE))
    else:
        yield choice, const(True)
        yield Analyzer().simplify(logical_not(choice)), const(False)


def _guess(expr: PrimExpr, point: dict[Var, PrimExpr]) -> int:
    if not is_pure(expr):
        return 0
    values = {variable: point.get(variable, as_index(_GUESSED_SIZE)) for variable in collect(expr, Var)}
    return constant(Analyzer().simplify(substitute(expr, values))) or 0


def _point(loops: Sequence[For], hundredths: int) -> dict[Var, PrimExpr]:
    point: dict[Var, PrimExpr] = {}
    for loop in loops:
        point[loop.loop_var] = as_index(_guess(loop.min + loop.extent * hundredths // 100, point))
    return point


class _Splitter:
    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        self.around: list[For] = []

    def visit(self, node: Stmt) -> Steps[_Versions]:
        if not contains(node, For):
            return _Versions(node, node)
        if not isinstance(node, For):
            return (yield self._parts(node))
        self.around.append(node)
        versions = self._decided(node) if _has_choices(node) else (yield self._parts(node))
        self.around.pop()
        if node.loop_var not in versions.owners:
            return versions
        split = self._split(versions)
        return _Versions(split, split, is_split=True)

    def _parts(self, node: Stmt) -> Steps[_Versions]:
        parts = []
        for child in children_of(node):
            parts.append((yield self.visit(child)) if isinstance(child, Stmt) else _Versions(child, child))
        general = with_children(node, tuple(part.general for part in parts))
        if any(part.is_split for part in parts):
            return _Versions(general, general, is_split=True)
        interior = with_children(node, tuple(part.interior for part in parts))
        conditions = [condition for part in parts for condition in part.conditions]
        return _Versions(general, interior, conditions, frozenset().union(*(part.owners for part in parts)))

    def _decided(self, innermost: For) -> _Versions:
        """Return an innermost loop, also with its choices made."""
        points = [_point(self.around, hundredths) for hundredths in _SAMPLES]
        unrolled = collect(innermost.body, For)
        conditions: list[PrimExpr] = []
        owners: set[Var] = set()

        def decide(choice: BinaryOp) -> PrimExpr | None:
            depth = self._owner_depth(choice, points[len(points) // 2])
            if depth is None or not _is_choice(choice, innermost.loop_var):
                return None
            owner, inside = self.around[depth], [*self.around[depth + 1 :], *reversed(unrolled)]
            for condition, value in _ways(choice):
                holds = self._throughout(condition, inside)
                if holds is None or uses(holds, declared_in(owner.body)):
                    return None
                if sum(_guess(holds, point) for point in points) >= _USUAL:
                    conditions.extend(conjuncts(holds))
                    owners.add(owner.loop_var)
                    return cast(value, choice.type)
            return None

        # What is left of an index may be plain enough for a vector only once it is simplified.
        body = simplify_stmt(rewrite(innermost.body, _CHOICES, decide), Analyzer())
        interior = with_children(innermost, (*children_of(innermost)[:-1], body))
        is_size_unknown = bool(set(collect(conditions, Var)) - {loop.loop_var for loop in self.around})
        general = serial(innermost) if is_size_unknown and _gathers_widely(innermost) else innermost
        return _Versions(general, interior, conditions, frozenset(owners))

    def _throughout(self, condition: PrimExpr | None, loops: Sequence[For]) -> PrimExpr | None:
        """Return a condition under which `condition` holds in all iterations of `loops`."""
        for loop in reversed(loops):
            if condition is not None and uses(condition, loop.loop_var):
                condition = always(self.analyzer, condition, intervals([loop]))
        return condition if condition is not None and is_pure(condition) else None

    def _owner_depth(self, choice: PrimExpr, point: dict[Var, PrimExpr]) -> int | None:
        """Return the loop to split: of those that `choice` varies in, the innermost long one, or the longest."""
        lengths = {
            depth: min(_guess(loop.extent, point), _LONG_LOOP)
            for depth, loop in enumerate(self.around)
            if loop.kind not in TILE_KINDS and uses(choice, loop.loop_var)
        }
        return max(reversed(lengths), key=lengths.__getitem__, default=None)

    def _split(self, versions: _Versions) -> Stmt:
        loop, interior, conditions = versions.general, versions.interior, distinct(versions.conditions)
        assert isinstance(loop, For) and isinstance(interior, For)
        variable, first, end = loop.loop_var, loop.min, loop.min + loop.extent

        def part(start: PrimExpr, stop: PrimExpr, body: Stmt) -> Stmt:
            return with_children(loop, (variable, start, self.analyzer.simplify(stop - start), body))

        holds = all_of(True, *conditions)
        if not (is_pure(first) and is_pure(end)):
            # A range that data decides is tested as a whole, which takes its bounds checks out of the loop.
            throughout = None if has_effects(loop) else always(self.analyzer, holds, intervals([loop]))
            return loop if throughout is None else IfThenElse(throughout, interior, loop)
        stops = [first_failure(self.analyzer, condition, variable) for condition in conditions]
        starts = [first_failure(self.analyzer, Analyzer().simplify(~condition), variable) for condition in conditions]
        if loop.kind != ForKind.SERIAL or any(start is None and stop is None for start, stop in zip(starts, stops)):
            return part(first, end, IfThenElse(holds, interior.body, loop.body))
        start = extreme(self.analyzer, maximum, [first, *(start for start in starts if start is not None)])
        stop = extreme(self.analyzer, minimum, [end, *(stop for stop in stops if stop is not None)])
        start = self.analyzer.simplify(minimum(start, maximum(end, first)))
        stop = self.analyzer.simplify(maximum(stop, start))
        return sequence([part(first, start, loop.body), part(start, stop, interior.body), part(stop, end, loop.body)])
