"""Every access is proved in range, or checked.

One that is certain to fail is refused now. One that sizes decide is checked before the kernel's loops, so a refused
call writes nothing. One that data decides is checked where it happens.

    for i in 0..n:                  if not n < m + 1:
        B[i] = A[i] + C[J[i]]           for i in 0..n:
                                            assert 0 <= i < m
                                    for i in 0..n:
                                        B[i] = A[i] + C[checked(0 <= J[i] < 8, ..., J[i])]

A size that becomes int32 data must fit, and is checked before the loops too.
"""

import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import assuming
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir import expr as tir
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.dtype import INDEX, INT32
from tvmlite._core.ir.expr import BufferLoad, Cast, IntImm, Let, PrimExpr, ProducerLoad, Ramp, Select, Var
from tvmlite._core.ir.intrinsics import all_of, checked, if_then_else, is_call, message, quoted
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import Node, NodeMap, children_of, has_effects, is_pure, reads_memory, with_children
from tvmlite._core.ir.operators import as_data, as_index, is_const, logical_not
from tvmlite._core.ir.stmt import NOTHING, AssertStmt, BufferStore, For, IfThenElse, LetStmt, Stmt, While
from tvmlite._core.ir.walk import collect, contains, post_order, substitute, uses
from tvmlite._core.trampoline import Steps, run
from tvmlite._lower.guards import always, in_range, unmarked
from tvmlite._lower.loops import BufferAccess, Loop, intervals
from tvmlite._te.tensor import Tensor

_SMALL_CONSTANT = 2**16
# The most loops whose first and last iterations are searched for a certain failure.
_MAX_CORNER_LOOPS = 6

_AnyAccess = ProducerLoad | BufferAccess


class Limit(NamedTuple):
    """What an index must stay below, where that is not the size of its dimension, and why."""

    bound: PrimExpr
    reason: str = "where its size is"


class _Stretch:
    """A stretch of the walk. What was proved or checked in it stays so until it closes."""

    is_open = True


def _branches(node: PrimExpr) -> list[tuple[PrimExpr | None, PrimExpr]] | None:
    """Return each operand of a node that can be made lazy, with the condition under which it is needed."""
    first, *others = children_of(node)
    if first.type.lanes > 1:
        return None
    if isinstance(node, tir.And | tir.Or):
        return [(None, first), (first if isinstance(node, tir.And) else logical_not(first), others[0])]
    return [(None, first), (first, others[0]), (logical_not(first), others[1])]


def _is_size(value: PrimExpr, axes: Container[Var]) -> bool:
    """Return whether an index that reports int32 is a size or a position, and not arithmetic such as a hash.

    It is made of variables and small constants, and multiplies none of the loops' `axes`.
    """

    def may_be_in_size(node: Node) -> bool:
        if isinstance(node, tir.Mul):
            return not any(variable in axes for variable in collect(node, Var))
        if isinstance(node, IntImm):
            return abs(node.value) <= _SMALL_CONSTANT
        return isinstance(node, Var | tir.Add | tir.Sub | tir.FloorDiv | tir.Min | tir.Max)

    return value.type is INDEX and all(map(may_be_in_size, post_order(value)))


def _is_conditional(node: Node) -> bool:
    return isinstance(node, Select | tir.And | tir.Or) or is_call(node, "tir.if_then_else")


class BoundsChecker:
    """Checks the accesses of one operation, on its definition."""

    def __init__(
        self, owner: str, analyzer: Analyzer, limit_of: Callable[[Tensor, int], Limit | None] | None = None,
        checks_sizes: bool = True,
    ) -> None:  # fmt: skip
        self.owner, self.analyzer, self.limit_of, self.checks_sizes = owner, analyzer, limit_of, checks_sizes
        # Statements to run before any loop.
        self.preconditions: list[Stmt] = []
        # Whether each access so far is in range even where a condition keeps it from happening.
        self.is_unconditional = True
        # The loops and conditions around the present place. None stands for one that data decides.
        self._path: list[Loop | PrimExpr | None] = []
        self._data_variables: set[Var] = set()
        self._stretch = _Stretch()
        self._done: NodeMap[tuple[Node, _Stretch]] = NodeMap()
        self._risky: NodeMap[bool] = NodeMap()
        self._narrowed: NodeMap[bool] = NodeMap()

    @contextmanager
    def _inside(self, entry: Loop | PrimExpr | None) -> Iterator[None]:
        outer, self._stretch = self._stretch, _Stretch()
        self._path.append(entry)
        try:
            with assuming(self.analyzer):
                yield
        finally:
            self._path.pop()
            self._stretch.is_open = False
            self._stretch = outer

    def _is_data(self, expr: PrimExpr) -> bool:
        return not is_pure(expr) or bool(self._data_variables and uses(expr, self._data_variables))

    @contextmanager
    def loop(self, var: Var, first: PrimExpr, extent: PrimExpr) -> Iterator[None]:
        """Check what follows as the body of a loop."""
        is_data = self._is_data(first) or self._is_data(extent)
        if is_data:
            self._data_variables.add(var)
        with self._inside(None if is_data else Loop(var, first, extent)):
            if is_pure(first) and is_pure(extent):
                self.analyzer.bind_range(var, first, extent)
            yield

    @contextmanager
    def condition(self, holds: PrimExpr, lasts: bool = True) -> Iterator[None]:
        """Check what follows as running only if `holds`. It `lasts` unless a store can change what it read."""
        with self._inside(None if self._is_data(holds) else holds):
            if lasts or is_pure(holds):
                self.analyzer.assume(unmarked(holds))
            yield

    def expression(self, root: PrimExpr) -> PrimExpr:
        """Return `root` with the checks that it needs, and with its guards of unproved reads made lazy."""
        if self.checks_sizes and contains(root, Cast):
            self._check_narrowed_sizes(root)
        if not reads_memory(root):
            return root
        unproved = [load for load in collect(root, (ProducerLoad, BufferLoad)) if any(self._doubts(load))]
        if not unproved:
            return root
        self.is_unconditional = False
        self._risky = NodeMap()
        for load in unproved:
            self._risky[load] = True
        for node in post_order(root, lambda node: not reads_memory(node)):
            if any(child in self._risky for child in children_of(node)):
                self._risky[node] = True
        return run(self._visit(root))

    def stored(self, value: PrimExpr) -> PrimExpr:
        """Do as `expression` for a value that is stored, and so is narrowed to data if it is an index."""
        if self.checks_sizes and value.type.is_index:
            self._check_narrowed_sizes(as_data(value))
        return self.expression(value)

    def _check_narrowed_sizes(self, root: PrimExpr) -> None:
        """Check before the loops that each size or position which becomes int32 data fits. Arithmetic may wrap."""
        nodes = collect(root, (Cast, Let))
        local = {node.var for node in nodes if isinstance(node, Let)}
        loops = intervals(entry for entry in self._path if isinstance(entry, Loop))
        for size in (node.value for node in nodes if isinstance(node, Cast) and node.type is INT32):
            if not _is_size(size, loops) or self._is_data(size) or uses(size, local):
                continue
            for end in Analyzer().interval_of(size, loops):
                if end is not None:
                    self._require_int32(end)

    def _require_int32(self, size: PrimExpr) -> None:
        template = f'{quoted(self.owner)} makes int32 data of the size or position {{0}}; use astype("int64") first'
        fits = Analyzer().simplify(all_of(size >= INT32.min_value, size <= INT32.max_value))
        if is_const(fits, 0):
            raise TVMValueError(template.format(size))
        if not is_const(fits, 1) and size not in self._narrowed:
            self._narrowed[size] = True
            self.preconditions.append(AssertStmt(fits, message(template, size), NOTHING))

    def _result(self, node: Node) -> Any:
        if node not in self._risky:
            return node
        result, stretch = self._done.get(node, (None, None))
        return result if stretch is not None and stretch.is_open else None

    def _visit(self, root: PrimExpr) -> Steps[PrimExpr]:
        for node in post_order(root, self._is_leaf):
            if self._result(node) is not None:
                continue
            if isinstance(node, Let):
                self._data_variables.add(node.var)
                result = Let(node.var, (yield self._visit(node.value)), (yield self._visit(node.body)))
            elif _is_conditional(node):
                result = yield self._conditional(node)
            else:
                result = with_children(node, tuple(map(self._result, children_of(node))))
                if isinstance(node, ProducerLoad | BufferLoad):
                    result = self._access(node, result)
            self._done[node] = result, self._stretch
        return self._result(root)

    def _is_leaf(self, node: Node) -> bool:
        return self._result(node) is not None or isinstance(node, Let) or _is_conditional(node)

    def _needed_by_both(self, first: PrimExpr, second: PrimExpr) -> list[PrimExpr]:
        in_first = set(map(id, post_order(first, self._is_leaf)))
        in_second = post_order(second, lambda node: id(node) in in_first or self._is_leaf(node))
        return [node for node in in_second if id(node) in in_first]

    def _conditional(self, node: PrimExpr) -> Steps[PrimExpr]:
        branches, operands = _branches(node), []
        if branches is not None and len(branches) == 3:
            # Checked once for each branch, a chain of branches that share an operand would double at each link.
            for shared in self._needed_by_both(*children_of(node)[1:]):
                yield self._visit(shared)
        for condition, operand in branches or [(None, child) for child in children_of(node)]:
            if condition is None or operand not in self._risky:
                operands.append((yield self._visit(operand)))
                continue
            with self.condition(condition):
                operands.append((yield self._visit(operand)))
        if branches is None or not any(operand in self._risky for _, operand in branches[1:]):
            return with_children(node, tuple(operands))
        if isinstance(node, tir.And):
            operands.append(False)
        elif isinstance(node, tir.Or):
            operands.insert(1, True)
        return if_then_else(*operands)

    def _limit(self, access: _AnyAccess, axis: int) -> Limit:
        limit = self.limit_of(access.producer, axis) if self.limit_of and isinstance(access, ProducerLoad) else None
        return limit or Limit(_source(access).shape[axis])

    def _doubts(self, access: _AnyAccess) -> Iterator[bool]:
        """Yield for each index whether it cannot be proved to be in range."""
        for axis, index in enumerate(access.indices):
            yield not self.analyzer.can_prove(_lanes_in_range(index, self._limit(access, axis).bound))

    def _access(self, original: _AnyAccess, access: _AnyAccess) -> Any:
        """Return `access`, which is `original` with its operands checked already, with its own indices checked."""
        indices = access.indices
        for axis, is_doubtful in enumerate(self._doubts(original)):
            if is_doubtful and has_effects(indices[axis]):
                # The check names the index several times, and must not repeat its effects.
                once = Var("index", indices[axis].type)
                indices[axis] = Let(once, indices[axis], self._checked_index(access, axis, once, is_data=True))
            elif is_doubtful:
                indices[axis] = self._checked_index(access, axis, indices[axis])
        if isinstance(access, ProducerLoad):
            return ProducerLoad(access.producer, indices)
        if isinstance(access, BufferLoad):
            return BufferLoad(access.buffer, indices, access.predicate)
        return BufferStore(access.buffer, access.value, indices, access.predicate)

    def _checked_index(self, access: _AnyAccess, axis: int, index: PrimExpr, is_data: bool = False) -> PrimExpr:
        """Return `index` inside its check, or as it is if a precondition covers it."""
        bound, reason = self._limit(access, axis)
        verb = "writes" if isinstance(access, BufferStore) else "reads"
        template = f"{quoted(self.owner)} {verb} {quoted(_source(access).name)} out of range: "
        template += f"index {{0}} along axis {axis}, {reason} {{1}}"
        shown = if_then_else(index.base < 0, index.base, _last_lane(index)) if isinstance(index, Ramp) else index
        condition, text = _lanes_in_range(index, bound), message(template, shown, bound)
        if not isinstance(access, ProducerLoad) and access.predicate is not None:
            return checked(~access.predicate | in_range(index, bound), text, index)
        if not is_data and not self._depends_on_data(condition):
            if self.checks_sizes:
                self._add_precondition(condition, text)
            return index
        if isinstance(index, Ramp):
            return Ramp(checked(condition, text, index.base), index.stride, index.lanes)
        return checked(condition, text, index)

    def _depends_on_data(self, condition: PrimExpr) -> bool:
        return self._is_data(condition) or condition.type.lanes > 1 or any(entry is None for entry in self._path)

    def _add_precondition(self, condition: PrimExpr, text: PrimExpr) -> None:
        """Check an access before the kernel's loops, by running those of them that decide it."""
        check: Stmt = AssertStmt(condition, text, NOTHING)
        loops: list[Loop] = []
        path = [entry for entry in self._path if entry is not None]
        for entry in reversed(path):
            if not isinstance(entry, Loop):
                check = IfThenElse(unmarked(entry), check)
            elif uses(check, entry.var):
                check = entry.around(check)
                loops.insert(0, entry)
            else:
                check = IfThenElse(entry.extent > 0, check)
        # The loops around the check may be empty, so nothing that they imply may be assumed.
        analyzer = Analyzer()
        reached = (entry.extent > 0 if isinstance(entry, Loop) else unmarked(entry) for entry in path)
        if len(loops) <= _MAX_CORNER_LOOPS:
            _refuse_certain_failure(analyzer, all_of(True, *reached, logical_not(condition)), text, loops)
        plainly = always(analyzer, condition, intervals(loops))
        self.preconditions.append(check if plainly is None else IfThenElse(logical_not(plainly), check))

    def axis(self, axis: IterVar) -> IterVar:
        """Return `axis`, with the checks that the reads in its range need."""
        if not reads_memory(axis):
            return axis
        dom = with_children(axis.dom, tuple(map(self.expression, children_of(axis.dom))))
        return with_children(axis, (axis.var, dom))

    def statement(self, root: Stmt) -> Stmt:
        """Return `root` with the checks that it needs."""
        return run(self._statement(root))

    def _statement(self, node: Stmt) -> Steps[Stmt]:
        # A store may come between two equal reads, so what was checked for one statement does not serve the next.
        self._done = NodeMap()
        children = [self.expression(child) if isinstance(child, PrimExpr) else child for child in children_of(node)]
        if isinstance(node, BufferStore):
            return self._access(node, with_children(node, tuple(children)))
        blocks = [position for position, child in enumerate(children) if isinstance(child, Stmt)]
        for position, context in zip(blocks, self._contexts(node, len(blocks))):
            with context:
                children[position] = yield self._statement(children_of(node)[position])
        return with_children(node, tuple(children))

    def _contexts(self, node: Stmt, count: int) -> Sequence[AbstractContextManager[None]]:
        """Return what holds inside each block of a statement."""
        if isinstance(node, For):
            return [self.loop(node.loop_var, node.min, node.extent)]
        if isinstance(node, IfThenElse | AssertStmt):
            holds = unmarked(node.condition)
            return [self.condition(holds, lasts=False), self.condition(logical_not(holds), lasts=False)]
        if isinstance(node, While):
            return [self._inside(None)]
        if isinstance(node, LetStmt):
            if node.var.type.is_index and not self._is_data(node.value):
                return [self.loop(node.var, node.value, as_index(1))]
            self._data_variables.add(node.var)
        return [nullcontext()] * count


def _last_lane(ramp: Ramp) -> PrimExpr:
    return ramp.base + ramp.stride * (ramp.lanes - 1)


def _lanes_in_range(index: PrimExpr, size: PrimExpr) -> PrimExpr:
    if isinstance(index, Ramp):
        return all_of(in_range(index.base, size), in_range(_last_lane(index), size))
    return in_range(index, size)


def _source(access: _AnyAccess) -> Tensor | Buffer:
    return access.producer if isinstance(access, ProducerLoad) else access.buffer


def _refuse_certain_failure(analyzer: Analyzer, fails: PrimExpr, text: PrimExpr, loops: list[Loop]) -> None:
    """Raise the message `text` if `fails` surely holds in a first or last iteration of `loops`."""
    for corner in itertools.product((False, True), repeat=len(loops)):
        point: dict[Var, PrimExpr] = {}
        for loop, is_last in zip(loops, corner):
            point[loop.var] = substitute(loop.min + loop.extent - 1 if is_last else loop.min, point)
        if analyzer.can_prove(substitute(fails, point)):
            template, *values = children_of(text)
            shown = (analyzer.simplify(substitute(value, point)) for value in values)
            raise TVMValueError(template.value.format(*(v.value if isinstance(v, IntImm) else v for v in shown)))
