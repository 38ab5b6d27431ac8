"""Keeps a hand-written loop parallel, or a vector, only if each iteration has its own part of all that is written.

That part is a stretch of one coordinate, which moves by a fixed step: an index, the offset in storage, or that offset
modulo a stride. Each access is judged once, so the time is linear in the length of the loop's body.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import distinct, extreme
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import Let, Mul, PrimExpr, Ramp, Var
from tvmlite._core.ir.intrinsics import all_of, is_call
from tvmlite._core.ir.node import children_of, is_pure
from tvmlite._core.ir.operators import as_index, is_const, logical_not, maximum, minimum
from tvmlite._core.ir.stmt import BufferStore, For, ForKind, IfThenElse, LetStmt, Stmt
from tvmlite._core.ir.walk import collect, post_order, rewrite, substitute, uses
from tvmlite._lower.guards import unmarked
from tvmlite._lower.loops import BufferAccess, Loop, declared_in, intervals, serial
from tvmlite._lower.safety.dependences import own_accesses

_CONCURRENT = (ForKind.PARALLEL, ForKind.VECTORIZED)
_MOST_STRIDES = 4


@dataclass(eq=False)
class _Scope:
    """The loops and the conditions around a statement, where data does not decide them. Each loop counts from 0."""

    loops: tuple[Loop, ...] = ()
    conditions: tuple[PrimExpr, ...] = ()
    # The loops around it that ask to be concurrent, whatever decides their ranges.
    concurrent: tuple["_Iterations", ...] = ()
    _by_buffer: dict[Buffer, "_Scope"] = field(default_factory=dict, init=False)

    @cached_property
    def analyzer(self) -> Analyzer:
        analyzer = Analyzer()
        for loop in self.loops:
            analyzer.bind_range(loop.var, loop.min, loop.extent)
        for condition in self.conditions:
            analyzer.assume(condition)
        return analyzer

    def looping(self, var: Var, extent: PrimExpr) -> "_Scope":
        loops = (*self.loops, Loop(var, as_index(0), extent)) if is_pure(extent) else self.loops
        return _Scope(loops, self.conditions, self.concurrent)

    def assuming(self, condition: PrimExpr) -> "_Scope":
        return _Scope(self.loops, (*self.conditions, condition), self.concurrent) if is_pure(condition) else self

    def touching(self, buffer: Buffer) -> "_Scope":
        """Add that `buffer` is not empty, since an access to it is in range."""
        if buffer not in self._by_buffer:
            sizes = post_order(buffer.shape, lambda size: not isinstance(size, Mul))
            self._by_buffer[buffer] = self.assuming(all_of(True, *(size > 0 for size in sizes)))
        return self._by_buffer[buffer]


@dataclass(eq=False)
class _Touch:
    """A load or a store of one element. `offset` counts from the start of the storage, and is None if unknown."""

    buffer: Buffer
    indices: list[PrimExpr | None]
    offset: PrimExpr | None
    writes: bool
    scope: _Scope


# One number for each of some touches, equal for any two that reach the same element.
_Coordinate = dict[_Touch, PrimExpr]


@dataclass(eq=False)
class _Iterations:
    """What the body of a loop touches, by storage. None stands for a pointer to anywhere."""

    var: Var
    extent: PrimExpr
    # The loop's variable, and all that is declared inside it.
    locals: set[Var]
    touches: dict[Var | None, list[_Touch]] = field(default_factory=lambda: defaultdict(list))

    def are_independent(self) -> bool:
        written = [touches for touches in self.touches.values() if any(touch.writes for touch in touches)]
        if is_const(self.extent, 1) or not written:
            return True
        return None not in self.touches and all(map(self._is_divided, written))

    def _is_divided(self, touches: list[_Touch]) -> bool:
        """Return whether no element of one storage is written by one iteration and touched by another."""
        remaining = set(touches)
        for coordinate in self._coordinates(touches):
            remaining.difference_update(self._reads_apart(coordinate))
            if self._moves_clear({touch: value for touch, value in coordinate.items() if touch in remaining}):
                return True
        return False

    def _coordinates(self, touches: list[_Touch]) -> Iterator[_Coordinate]:
        first = touches[0]
        # A view that is declared inside the loop may lie elsewhere in each iteration, and strides may overlap.
        is_fixed = all(map(self._is_invariant, (first.buffer.elem_offset, *first.buffer.all_strides())))
        is_fixed = is_fixed and not _may_overlap_itself(first.buffer, first.scope.analyzer)
        if is_fixed and all(touch.buffer is first.buffer for touch in touches):
            for axis in range(len(first.indices)):
                yield from _known({touch: touch.indices[axis] for touch in touches})
        if all(touch.buffer.dtype == first.buffer.dtype for touch in touches):
            for offsets in _known({touch: touch.offset for touch in touches}):
                yield offsets
                for stride in self._strides(offsets):
                    yield {touch: offset % stride for touch, offset in offsets.items()}

    def _strides(self, offsets: _Coordinate) -> list[PrimExpr]:
        """Return the likely lengths of a row, if the loop runs along rows."""
        strides = []
        for touch, offset in offsets.items():
            for loop in touch.scope.loops:
                step = self._step(touch, offset, loop.var)
                if step is not None and not is_const(step, 0):
                    strides.append(step * self.extent if loop.var is self.var else step)
        return list(filter(self._is_invariant, distinct(strides)))[:_MOST_STRIDES]

    def _step(self, touch: _Touch, value: PrimExpr, var: Var) -> PrimExpr | None:
        line = touch.scope.analyzer.as_linear(value, var)
        return line[0] if line is not None and self._is_invariant(line[0]) else None

    def _is_invariant(self, value: PrimExpr) -> bool:
        return is_pure(value) and not uses(value, self.locals)

    def _bound(self, coordinate: _Coordinate, side: int, pick: Callable[..., PrimExpr]) -> PrimExpr | None:
        """Return the least (side 0) or the greatest (side 1) value of `coordinate` in all iterations."""
        analyzer, bounds = Analyzer(), []
        for touch, value in coordinate.items():
            inner = intervals(loop for loop in touch.scope.loops if loop.var in self.locals)
            bound = analyzer.interval_of(touch.scope.analyzer.simplify(value), inner)[side]
            if bound is None or not self._is_invariant(bound):
                return None
            bounds.append(bound)
        return extreme(analyzer, pick, bounds)

    def _reads_apart(self, coordinate: _Coordinate) -> Iterator[_Touch]:
        """Yield the reads that lie outside all that the loop writes."""
        stores = {touch: value for touch, value in coordinate.items() if touch.writes}
        if len(stores) == len(coordinate):
            return
        low, high = self._bound(stores, 0, minimum), self._bound(stores, 1, maximum)
        for touch, value in coordinate.items():
            if touch.writes:
                continue
            proves = touch.scope.analyzer.can_prove
            if (low is not None and proves(value < low)) or (high is not None and proves(value > high)):
                yield touch

    def _moves_clear(self, coordinate: _Coordinate) -> bool:
        """Return whether `coordinate` stays within a stretch that each iteration moves by its whole length."""
        first, value = next(iter(coordinate.items()))
        step = self._step(first, value, self.var)
        if step is None:
            return False
        rests = {touch: value - step * self.var for touch, value in coordinate.items()}
        low = self._bound(rests, 0, minimum)
        length = -step if first.scope.analyzer.can_prove(step < 0) else step
        return low is not None and all(
            touch.scope.analyzer.can_prove(all_of(rest >= low, rest < low + length)) for touch, rest in rests.items()
        )


def _may_overlap_itself(buffer: Buffer, analyzer: Analyzer) -> bool:
    """Return whether two indices may name one element. A stride that a call supplies has been checked by then."""
    reaches = [*(stride * size for stride, size in zip(buffer.strides[1:], buffer.shape[1:])), as_index(1)]
    pairs = zip(buffer.strides, reaches)
    return not all(isinstance(stride, Var) or analyzer.can_prove(stride >= reach) for stride, reach in pairs)


def _known(values: dict[_Touch, PrimExpr | None]) -> Iterator[_Coordinate]:
    coordinate = {touch: value for touch, value in values.items() if value is not None}
    if len(coordinate) == len(values):
        yield coordinate


class _Survey:
    """Finds what each concurrent loop of a statement touches."""

    def __init__(self, body: Stmt) -> None:
        self.loops: list[_Iterations] = []
        # What each variable stands for, in terms of loops that count from 0.
        self._values: dict[Var, PrimExpr] = {}
        self._pointers = {let.var: let.value for let in collect(body, (LetStmt, Let)) if let.var.type.is_handle}
        stack = [(body, _Scope())]
        while stack:
            stmt, scope = stack.pop()
            if scope.concurrent:
                for access in own_accesses(stmt):
                    self._record(access, scope)
            blocks = [child for child in children_of(stmt) if isinstance(child, Stmt)]
            stack.extend(reversed(list(zip(blocks, self._scopes(stmt, scope, len(blocks))))))

    def _resolved(self, expr: PrimExpr) -> PrimExpr:
        return substitute(expr, self._values)

    def _scopes(self, stmt: Stmt, scope: _Scope, count: int) -> Sequence[_Scope]:
        """Return the scope of each block of `stmt`."""
        if isinstance(stmt, IfThenElse):
            holds = self._resolved(unmarked(stmt.condition))
            return scope.assuming(holds), scope.assuming(logical_not(holds))
        if isinstance(stmt, For):
            return [self._loop_scope(stmt, scope)]
        if isinstance(stmt, LetStmt):
            value = self._resolved(stmt.value)
            self._values[stmt.var] = value if is_pure(value) and value.type.is_index else stmt.var
        return [scope] * count

    def _loop_scope(self, loop: For, scope: _Scope) -> _Scope:
        var, first, extent = loop.loop_var, self._resolved(loop.min), self._resolved(loop.extent)
        self._values[var] = first + var if is_pure(first) else var
        inside = scope.looping(var, extent) if is_pure(first) else replace(scope)
        if loop.kind in _CONCURRENT:
            self.loops.append(_Iterations(var, extent, declared_in(loop)))
            inside.concurrent += (self.loops[-1],)
        return inside

    def _record(self, access: BufferAccess, scope: _Scope) -> None:
        buffer, lane = access.buffer, Var("lane", "int32")
        scope = scope.touching(buffer)
        indices: list[PrimExpr | None] = []
        for index in map(self._resolved, access.indices):
            if isinstance(index, Ramp):
                scope = scope.looping(lane, as_index(index.lanes))
                index = index.base + lane * index.stride
            indices.append(index if index.type.lanes == 1 else None)
        offset: PrimExpr | None = self._resolved(buffer.elem_offset)
        for place, stride in zip(indices, buffer.all_strides()):
            offset = None if offset is None or place is None else offset + place * self._resolved(stride)
        storage: Var | None = buffer.data
        if storage in self._pointers:
            storage, start = self._target(self._pointers[storage], buffer.dtype)
            indices = [None] * len(indices)
            offset = None if start is None or offset is None else start + offset
        touch = _Touch(buffer, indices, offset, isinstance(access, BufferStore), scope)
        for iterations in scope.concurrent:
            iterations.locals.add(lane)
            if storage not in iterations.locals:
                iterations.touches[storage].append(touch)

    def _target(self, pointer: PrimExpr, dtype: str) -> tuple[Var | None, PrimExpr | None]:
        """Return the storage that `pointer` points into, and how many elements of `dtype` into it."""
        if not is_call(pointer, "tir.tvm_access_ptr"):
            return None, None
        element, storage, offset = children_of(pointer)
        if not isinstance(storage, Var) or storage in self._pointers:
            return None, None
        return storage, self._resolved(offset) if element.value == dtype else None


def serialize_dependent_loops(body: Stmt) -> Stmt:
    """Make serial each parallel or vector loop whose iterations are not provably independent.

    parallel for i in 0..8:         parallel for i in 0..8:
        B[i] = A[i + 1]                 B[i] = A[i + 1]
    parallel for j in 0..8:         for j in 0..8:
        A[j] = A[j + 1]                 A[j] = A[j + 1]
    """
    if not any(loop.kind in _CONCURRENT for loop in collect(body, For)):
        return body
    dependent = {found.var for found in _Survey(body).loops if not found.are_independent()}

    def serialize(loop: For) -> Stmt | None:
        return serial(loop) if loop.kind in _CONCURRENT and loop.loop_var in dependent else None

    return rewrite(body, For, serialize) if dependent else body
