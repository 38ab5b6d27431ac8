"""Which iterations of a loop nest touch the same element, one of them to write it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import Add, BufferLoad, IntImm, Max, Min, Mul, PrimExpr, Var
from tvmlite._core.ir.node import children_of, is_pure
from tvmlite._core.ir.operators import is_const
from tvmlite._core.ir.stmt import Allocate, BufferStore, For, IfThenElse, LetStmt, Stmt
from tvmlite._core.ir.walk import collect, uses
from tvmlite._lower.loops import BufferAccess, intervals

ANY_SIGN = (-1, 0, 1)

_Pair = tuple[PrimExpr, PrimExpr]


@dataclass(eq=False)
class _Access:
    """A load or a store."""

    buffer: Buffer
    indices: list[PrimExpr]
    writes: bool
    loops: tuple[For, ...]  # outermost first
    branches: int  # how many are around it
    update: type | None  # the commutative operator of a statement such as `a[i] += x`, if it is part of one


@dataclass(frozen=True)
class Dependence:
    """Two iterations that touch one element of `buffer`. `signs` are of the later one less the earlier, by loop."""

    buffer: Buffer
    signs: tuple[tuple[Var, int], ...]
    commutes: bool


def own_accesses(stmt: Stmt) -> list[BufferAccess]:
    """Return the loads of `stmt` outside its blocks, and then `stmt` itself if it is a store."""
    loads = collect([child for child in children_of(stmt) if isinstance(child, PrimExpr)], BufferLoad)
    return [*loads, stmt] if isinstance(stmt, BufferStore) else [*loads]


def _same_element(a: _Access | BufferAccess, b: _Access | BufferAccess) -> bool:
    return a.buffer is b.buffer and all(map(PrimExpr.same_as, a.indices, b.indices))


def _update_operator(store: BufferStore, loads: list[BufferAccess]) -> type | None:
    value, own = store.value, [load for load in loads if load.buffer is store.buffer]
    if not isinstance(value, Add | Mul | Min | Max) or len(own) != 1 or not _same_element(own[0], store):
        return None
    if value.a is not own[0] and value.b is not own[0]:
        return None
    other = value.b if value.a is own[0] else value.a
    return None if uses(other, store.buffer.data) else type(value)


class Accesses:
    """The loads and stores of a statement, by storage and in the order of its text."""

    def __init__(self, body: Stmt) -> None:
        self.by_storage: dict[Var, list[_Access]] = {}
        # How many loops and branches are around the declaration of each variable.
        self.depths: dict[Var, int] = {}
        self.branches: dict[Var, int] = {}
        stack: list[tuple[Stmt, tuple[For, ...], int]] = [(body, (), 0)]
        while stack:
            stmt, loops, branches = stack.pop()
            self._record(stmt, loops, branches)
            if isinstance(stmt, Allocate | LetStmt):
                variable = children_of(stmt)[0]
                self.depths[variable], self.branches[variable] = len(loops), branches
            elif isinstance(stmt, For):
                loops += (stmt,)
            elif isinstance(stmt, IfThenElse):
                branches += 1
            stack.extend((child, loops, branches) for child in reversed(children_of(stmt)) if isinstance(child, Stmt))

    def _record(self, stmt: Stmt, loops: tuple[For, ...], branches: int) -> None:
        nodes = own_accesses(stmt)
        update = _update_operator(stmt, nodes[:-1]) if isinstance(stmt, BufferStore) else None
        for node in nodes:
            operator = update if node.buffer is nodes[-1].buffer else None
            access = _Access(node.buffer, node.indices, node is stmt, loops, branches, operator)
            self.by_storage.setdefault(node.buffer.data, []).append(access)

    def is_written_before_read(self, storage: Var) -> bool:
        """Return whether the first access is a store that fills the buffer, with no read of an unfilled element."""
        first, *later = self.by_storage[storage]
        loops = first.loops[self.depths.get(storage, 0) :]
        if not first.writes or first.branches > self.branches.get(storage, 0):
            return False
        unused, analyzer = {loop.loop_var: loop for loop in loops}, Analyzer()
        for index, size in zip(first.indices, first.buffer.shape):
            loop = unused.pop(index, None) if isinstance(index, Var) else None
            start, extent = (index, 1) if loop is None else (loop.min, loop.extent)
            if not (is_const(start, 0) and analyzer.can_prove_equal(size, extent)):
                return False
        during = [access for access in later if loops and loops[0] in access.loops]
        return not unused and all(access.writes or _same_element(access, first) for access in during)

    def dependences(self, loops: set[Var]) -> Iterator[Dependence]:
        """Yield the dependences that the loops over these variables carry."""
        for storage, accesses in self.by_storage.items():
            within = [access for access in accesses if any(loop.loop_var in loops for loop in access.loops)]
            if not any(access.writes for access in within):
                continue
            for a, b in combinations_with_replacement(within, 2):
                shared = [x.loop_var for x, y in zip(a.loops, b.loops) if x is y] if a.writes or b.writes else []
                # Each iteration of the loops around an allocation has storage of its own.
                for level in range(self.depths.get(storage, 0), len(shared)):
                    if shared[level] in loops:
                        yield from self._carried(a, b, shared, level)

    def _carried(self, a: _Access, b: _Access, shared: list[Var], level: int) -> Iterator[Dependence]:
        """Yield the dependences between iterations that first differ in loop `level`."""
        varying = {variable for variable, depth in self.depths.items() if depth > level}
        signs = _Equations(a, b, shared, level, varying).solve()
        if signs is None:
            return
        commutes = a.update is not None and a.update is b.update
        for vector in product(*(signs[variable] for variable in shared[level:])):
            if vector[0]:
                yield Dependence(a.buffer, tuple(zip(shared[level:], (sign * vector[0] for sign in vector))), commutes)


class _Equations:
    """Finds what follows for the loop variables if two accesses have equal indices."""

    def __init__(self, a: _Access, b: _Access, shared: list[Var], level: int, varying: set[Var]) -> None:
        self.accesses, self.varying = (a, b), varying
        self.analyzer = Analyzer()
        self.signs: dict[Var, tuple[int, ...]] = {v: (0,) if n < level else ANY_SIGN for n, v in enumerate(shared)}
        pairs = zip(a.indices, b.indices)
        self.pairs = [pair for pair in pairs if all(is_pure(index) and not uses(index, varying) for index in pair)]

    def solve(self) -> dict[Var, tuple[int, ...]] | None:
        """Return the signs that the difference in each loop variable may have, or None if the indices never agree."""
        before = None
        while before != self.signs:
            before = dict(self.signs)
            for pair in self.pairs:
                gap = self.gap(pair)
                if gap and (self.analyzer.can_prove(gap[0] > 0) or self.analyzer.can_prove(gap[1] < 0)):
                    return None
                for variable in [variable for variable, signs in self.signs.items() if signs == ANY_SIGN]:
                    self.signs[variable] = self.signs_of(variable, pair)
        return self.signs

    def gap(self, pair: _Pair) -> _Pair | None:
        """Return the least and the greatest difference of two indices, in iterations that differ wherever they may."""
        ends = []
        for access, index in zip(self.accesses, pair):
            free = intervals(loop for loop in access.loops if self.signs.get(loop.loop_var) != (0,))
            for end in self.analyzer.interval_of(index, free):
                if end is None or uses(end, self.varying):
                    return None
                ends.append(end)
        low, high, other_low, other_high = ends
        return self.analyzer.simplify(low - other_high), self.analyzer.simplify(high - other_low)

    def signs_of(self, variable: Var, pair: _Pair) -> tuple[int, ...]:
        first, second = (self.analyzer.as_linear(index, variable) for index in pair)
        if first is None or second is None or not self.analyzer.can_prove_equal(first[0], second[0]):
            return ANY_SIGN
        step, gap = first[0], self.gap((first[1], second[1]))
        loop_variables = {loop.loop_var for access in self.accesses for loop in access.loops}
        if gap is None or uses(step, loop_variables):
            return ANY_SIGN
        # The difference in `variable`, times `step`, must make up the gap.
        if isinstance(step, IntImm) and step.value < 0:
            step, gap = -step, (-gap[1], -gap[0])
        proves = self.analyzer.can_prove
        if proves(gap[0] > -step) and proves(gap[1] < step):
            return (0,)
        if proves(step > 0) and (proves(gap[0] > 0) or proves(gap[1] < 0)):
            return (1,) if proves(gap[0] > 0) else (-1,)
        return ANY_SIGN
