"""What each stage computes, once its reads are checked, its inlined producers expanded and its layouts applied."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import Any

from tvmlite._core.analyzer import Analyzer
from tvmlite._core.errors import TVMValueError
from tvmlite._core.expr import Call, IntImm, Let, PrimExpr, ProducerLoad, Reduce, Select, Var
from tvmlite._core.intrinsics import if_then_else
from tvmlite._core.node import NodeMap, has_effects, may_fail
from tvmlite._core.operators import as_data
from tvmlite._core.stmt import NOTHING, AssertStmt, Stmt
from tvmlite._core.trampoline import Steps, run
from tvmlite._core.walk import collect, contains, rewrite, substitute, uses
from tvmlite._lower.check_bounds import BoundsChecker, Limit
from tvmlite._lower.scans import time_variables
from tvmlite._te.operations import ComputeOp, ExternOp, ScanOp, like_reduction
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Operation, Tensor


def is_vouched_for(op: Operation) -> bool:
    """Return whether the operator library promises that `op` stays in bounds."""
    return bool(op.attrs.get("in_bounds"))


class Definitions:
    """The checked definitions of a schedule's stages, and the `preconditions` that must run before any of them."""

    def __init__(
        self, schedule: Schedule, stages: Sequence[Stage], broadcast: Collection[Tensor], analyzer: Analyzer
    ) -> None:
        self.schedule, self.broadcast, self.analyzer = schedule, broadcast, analyzer
        self.preconditions: list[Stmt] = []
        self._times: dict[Operation, tuple[ScanOp, Var | None]] = {}
        # Inside a scan, a state is the scan's own output.
        self._states: dict[Operation, Tensor] = {}
        self._bodies: dict[Stage, list[PrimExpr]] = {}
        self._is_unconditional: dict[Operation, bool] = {}
        self._resolved: NodeMap[PrimExpr] = NodeMap()
        self._stored = {
            source for stage in stages if isinstance(stage.op, ExternOp) for source in self._read_whole(stage)
        }
        for stage in stages:
            self._add_requirements(stage)
            if isinstance(stage.op, ScanOp):
                self._add_scan(stage)
        # A stage that a primitive added comes before the one whose definition it took.
        for stage in stages:
            if not stage._is_added and isinstance(stage.origin_op, ComputeOp):
                self._check_original(stage)

    def _read_whole(self, stage: Stage) -> list[Stage]:
        return [self.schedule[tensor] for tensor in stage.op.inputs]

    def is_inlined(self, stage: Stage) -> bool:
        """Return whether `stage` has no storage. One that an extern operation reads must have it."""
        if stage in self._stored or stage.is_output or type(stage.op) is not ComputeOp or stage.op._is_reduction:
            return False
        return stage._placer()._is_inlined

    def _add_requirements(self, stage: Stage) -> None:
        for condition, text in (*stage.origin_op._requirements, *stage._split_requirements()):
            holds = self.analyzer.simplify(condition)
            if not isinstance(holds, IntImm):
                self.preconditions.append(AssertStmt(condition, text, NOTHING))
                self.analyzer._assume(condition)
            elif not holds.value:
                template, *values = text._children
                raise TVMValueError(template.value.format(*map(self.analyzer.simplify, values)))

    def _add_scan(self, stage: Stage) -> None:
        scan = stage.origin_op
        self._states.update(
            (state.op, output) for state, output in zip(scan.state_placeholder, stage.op._all_outputs())
        )
        for op, time in time_variables(scan).items():
            self._times.setdefault(op, (scan, time))

    def is_state(self, stage: Stage) -> bool:
        return stage.origin_op in self._states

    def _check_original(self, stage: Stage) -> None:
        op = stage.origin_op
        if is_vouched_for(op):
            return
        checker = self._checker(op, op, checks_sizes=True)
        body = self._checked_body(checker, op, op)
        self.preconditions += checker.preconditions
        self._is_unconditional[op] = checker.is_unconditional
        if stage.op is op:
            self._bodies[stage] = _speculated(body) if checker.is_unconditional else body

    def _checker(self, op: ComputeOp, original: Operation, checks_sizes: bool) -> BoundsChecker:
        scan, time = self._times.get(original, (None, None))

        def limit_of(tensor: Tensor, axis: int) -> Limit | None:
            size = tensor.shape[axis]
            if tensor in self.broadcast:
                return Limit(if_then_else(size.equal(1), 2**62, size), "where its size is")
            if scan is not None and axis == 0 and tensor in scan.state_placeholder and op is original:
                return Limit(scan.scan_axis.dom.min if time is None else time, "where the steps known so far are")
            return None

        return BoundsChecker(original.name, self.analyzer, limit_of if scan or self.broadcast else None, checks_sizes)

    def _checked_body(self, checker: BoundsChecker, op: ComputeOp, original: Operation) -> list[PrimExpr]:
        scan, time = self._times.get(original, (None, None))
        with ExitStack() as inside:
            for axis in op.axis:
                dom = scan.scan_axis.dom if scan is not None and axis.var is time else axis.dom
                inside.enter_context(checker.loop(axis.var, dom.min, dom.extent))
            reduction = op.body[0]
            if not isinstance(reduction, Reduce):
                return [checker.expression(value) for value in op.body]
            init, axes = [checker.expression(value) for value in reduction.init], []
            for axis in reduction.axis:
                axes.append(checker.axis(axis))
                inside.enter_context(checker.loop(axis.var, axis.dom.min, axis.dom.extent))
            where = checker.expression(reduction.condition)
            inside.enter_context(checker.condition(reduction.condition))
            return like_reduction(op.body, [checker.expression(value) for value in reduction.source], axes, where, init)

    def _checked(self, stage: Stage) -> list[PrimExpr]:
        if stage not in self._bodies:
            # A primitive rewrote the definition. Sizes were checked on the original; data is checked here.
            original, body = stage._defined_by or stage.origin_op, stage.op.body
            if self._is_unconditional.get(original):
                body = _speculated(body)
            elif original in self._is_unconditional:
                body = self._checked_body(self._checker(stage.op, original, checks_sizes=False), stage.op, original)
            self._bodies[stage] = body
        return self._bodies[stage]

    def body(self, stage: Stage) -> list[PrimExpr]:
        """Return the values of a compute stage, reading only tensors that have storage."""
        body = self._checked(stage)
        first = self.resolve(body[0])
        if isinstance(first, Reduce):
            return like_reduction(body, first.source, first.axis, first.condition, first.init)
        return [first, *map(self.resolve, body[1:])]

    def stored_as(self, tensor: Tensor) -> Tensor:
        """Return the tensor that holds `tensor`'s elements: the output of its stage's present operation."""
        return self._states.get(tensor.op) or self.schedule[tensor].op.output(tensor.value_index)

    def resolve(self, node: Any) -> Any:
        """Return `node` with each read inlined, or else made a read of the stored tensor in its stored order."""
        return run(self._resolve(node))

    def _resolve(self, node: Any) -> Steps[Any]:
        for load in collect(node, ProducerLoad):
            if load not in self._resolved:
                self._resolved[load] = yield self._resolve_load(load)
        return rewrite(node, ProducerLoad, None, self._resolved.get)

    def _resolve_load(self, load: ProducerLoad) -> Steps[PrimExpr]:
        tensor = load.producer
        stage = self.schedule[tensor]
        indices = [rewrite(index, ProducerLoad, None, self._resolved.get) for index in load.indices]
        for layout in stage._layouts[stage._versions[tensor.op] :]:
            indices = layout.apply(indices)
        if not self.is_inlined(stage):
            return ProducerLoad(self.stored_as(tensor), indices)
        # Simplified, the reads of a chain of stencils meet again. No fact may help: the result is shared.
        indices = [index if isinstance(index, Var | IntImm) else Analyzer().simplify(index) for index in indices]
        body = as_data(self._checked(stage)[tensor.value_index])
        values = {axis.var: index for axis, index in zip(stage.op.axis, indices)}
        # Each copy of a Let needs a variable of its own.
        fresh = {let.var: Var(let.var.name, let.var._type) for let in collect(body, Let)}
        value = yield self._resolve(substitute(body, values | fresh))
        for variable, index in values.items():
            if may_fail(index) and not uses(body, variable):
                value = Let(Var("checked", index._type), index, value)
        return value


def _speculated(body: list[PrimExpr]) -> list[PrimExpr]:
    """Evaluate both sides of each branch, since no read needs its guard. Vectors then need no masks."""
    if not any(contains(value, Call) for value in body) or any(has_effects(v) or may_fail(v) for v in body):
        return body
    names = {call.op.name for call in collect(body, Call)}
    if "tir.if_then_else" not in names or "tir.call_pure_extern" in names:
        return body

    def eager(call: Call) -> PrimExpr | None:
        return Select(*call.args) if call.op.name == "tir.if_then_else" else None

    return [rewrite(value, Call, eager) for value in body]
