"""What each stage computes, once its reads are checked, its inlined producers expanded and its layouts applied."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import TypeVar

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import IntImm, Let, PrimExpr, ProducerLoad, Reduce, Var
from tvmlite._core.ir.intrinsics import if_then_else
from tvmlite._core.ir.node import Node, NodeMap, children_of, has_effects, may_fail, reads_memory, with_children
from tvmlite._core.ir.operators import as_data, const, maximum
from tvmlite._core.ir.stmt import NOTHING, AssertStmt, Stmt
from tvmlite._core.ir.walk import collect, rewrite, substitute, uses
from tvmlite._core.trampoline import Steps, run
from tvmlite._lower.definitions.inlining import cuts_in_chains
from tvmlite._lower.definitions.parts import Part, is_inside, is_known_in_bounds, parts_read
from tvmlite._lower.definitions.scans import Time, check_enclosed, time_axes
from tvmlite._lower.definitions.speculation import speculated, untangled
from tvmlite._lower.safety.bounds import BoundsChecker, Limit
from tvmlite._te.operations import ComputeOp, ExternOp, ScanOp, like_reduction
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Operation, Tensor, as_list, post_order_ops

_N = TypeVar("_N", bound=Node)


class Definitions:
    """The checked definitions of a schedule's stages, and the `preconditions` that must run before any of them."""

    def __init__(
        self, schedule: Schedule, stages: Sequence[Stage], arguments: Collection[Tensor],
        broadcast: Collection[Tensor], analyzer: Analyzer,
    ) -> None:  # fmt: skip
        self.schedule, self.broadcast, self.analyzer = schedule, broadcast, analyzer
        self.preconditions: list[Stmt] = []
        self._times: dict[Operation, tuple[ScanOp, Time | None]] = {}
        # Inside a scan, a state is the scan's own output.
        self._states: dict[Operation, Tensor] = {}
        self._bodies: dict[Stage, list[PrimExpr]] = {}
        self._is_unconditional: dict[Operation, bool] = {}
        self._resolved: NodeMap[PrimExpr] = NodeMap()
        # Inlining or compute_at would repeat or drop the calls of these stages, so each is computed once, whole.
        self.effectful = {stage for stage in stages if _calls_with_effects(stage.op)}
        self._stored = self.effectful.union(*map(self._needs_stored, stages))
        self.cuts = cuts_in_chains(schedule, stages, self.is_inlined)
        self._stored |= self.cuts
        for stage in stages:
            _check_shapes(stage.op)
            self._add_requirements(stage)
            if isinstance(stage.op, ScanOp):
                self._add_scan(stage, stages)
        whole = self.effectful.union(stage for stage in stages if stage.is_output or _is_among(stage, arguments))
        originals = [stage for stage in stages if not stage.is_added]
        ops, whole_ops = [stage.origin_op for stage in originals], {stage.origin_op for stage in whole}
        self._parts = parts_read(ops, whole_ops, analyzer)
        # A tile that a part cuts cannot use its intrinsic, so padding to whole tiles stays where it is safe.
        tensorized = {stage.defined_by for stage in stages if _is_tensorized(stage)}
        if cut := [op for op in self._parts if op in tensorized]:
            proved = set(filter(self._is_all_in_bounds, post_order_ops(cut)))
            self._parts = parts_read(ops, whole_ops, analyzer, proved)
        # A stage that a primitive added comes before the one whose definition it took.
        for stage in originals:
            if isinstance(stage.origin_op, ComputeOp):
                self._check_original(stage)

    def _needs_stored(self, reader: Stage) -> list[Stage]:
        """Return the stages that `reader` reads through a buffer, or at an index that has effects."""
        tensors = list(reader.op.inputs) if isinstance(reader.op, ExternOp) else []
        if reader in self.effectful:
            tensors += [load.producer for load in collect(reader.op.body, ProducerLoad) if has_effects(load)]
        return [self.schedule[tensor] for tensor in tensors]

    def is_inlined(self, stage: Stage) -> bool:
        """Return whether `stage` has no storage."""
        if stage in self._stored or stage.is_output or type(stage.op) is not ComputeOp or stage.op.is_reduction:
            return False
        return stage.placing_stage().is_inlined

    def is_read_at(self, stage: Stage) -> PrimExpr | None:
        """Return the condition on the axes of `stage` outside which it is not checked, or None if all of it is."""
        part = self._parts.get(stage.defined_by or stage.origin_op)
        return None if part is None else stage.op.in_own_axes(is_inside(part))

    def _add_requirements(self, stage: Stage) -> None:
        for condition, text in (*stage.origin_op.requirements, *stage.split_requirements()):
            holds = self.analyzer.simplify(condition)
            if not isinstance(holds, IntImm):
                self.preconditions.append(AssertStmt(condition, text, NOTHING))
                self.analyzer.assume(condition)
            elif not holds.value:
                template, *values = children_of(text)
                raise TVMValueError(template.value.format(*map(self.analyzer.simplify, values)))

    def _add_scan(self, stage: Stage, stages: Sequence[Stage]) -> None:
        scan = stage.origin_op
        for state in map(self.schedule.__getitem__, scan.state_placeholder):
            if state.layouts:
                raise state.refusal("transform_layout cannot reorder the state of a scan, which is the scan's result")
        self._states.update((state.op, output) for state, output in zip(scan.state_placeholder, stage.op.all_outputs()))
        times = time_axes(scan)
        check_enclosed(scan, times, [other.origin_op for other in stages if not other.is_added])
        for op, time in times.items():
            self._times.setdefault(op, (scan, time))

    def _is_all_in_bounds(self, op: Operation) -> bool:
        if type(op) is not ComputeOp:
            return False
        checker = self._checker(op, op, checks_sizes=True)
        try:
            body = self._checked_body(checker, op, op, {})
        except TVMValueError:
            return False
        return not checker.preconditions and not any(map(may_fail, body))

    def _check_original(self, stage: Stage) -> None:
        op = stage.origin_op
        if is_known_in_bounds(op):
            return
        checker = self._checker(op, op, checks_sizes=True)
        body = self._checked_body(checker, op, op, self._parts.get(op, {}))
        self.preconditions += checker.preconditions
        self._is_unconditional[op] = checker.is_unconditional
        if stage.op is op:
            self._bodies[stage] = speculated(body) if checker.is_unconditional else body

    def _checker(self, op: ComputeOp, original: Operation, checks_sizes: bool) -> BoundsChecker:
        scan, time = self._times.get(original, (None, None))

        def limit_of(tensor: Tensor, axis: int) -> Limit | None:
            if tensor in self.broadcast:
                size = tensor.shape[axis]
                return Limit(if_then_else(size.equal(1), 2**62, size))
            if scan is None or axis != 0 or self.schedule.original_of(tensor) not in scan.state_placeholder:
                return None
            steps = scan.scan_axis.dom
            known = steps.min if time is None else time.known_steps(steps)
            if op.substitutions:
                # A tile in other axes may reach back into the first steps, which are all stored.
                known = maximum(op.in_own_axes(known), steps.min)
            return Limit(known, "where the steps known so far are")

        return BoundsChecker(original.name, self.analyzer, limit_of if scan or self.broadcast else None, checks_sizes)

    def _checked_body(self, checker: BoundsChecker, op: ComputeOp, original: Operation, part: Part) -> list[PrimExpr]:
        scan, time = self._times.get(original, (None, None))
        with ExitStack() as inside:
            for axis in op.axis:
                dom = part.get(axis, axis.dom)
                if scan and time and axis is time.axis:
                    dom = time.domain(scan.scan_axis.dom)
                inside.enter_context(checker.loop(axis.var, dom.min, dom.extent))
            if part and op.substitutions:
                inside.enter_context(checker.condition(op.in_own_axes(is_inside(part))))
            reduction = op.body[0]
            if not isinstance(reduction, Reduce):
                return [checker.stored(value) for value in op.body]
            init = [checker.expression(value) for value in reduction.init]
            combiner, axes = reduction.combiner, []
            identity = [checker.expression(value) for value in combiner.identity_element]
            for axis in reduction.axis:
                axes.append(checker.axis(axis))
                inside.enter_context(checker.loop(axis.var, axis.dom.min, axis.dom.extent))
            where = checker.expression(reduction.condition)
            inside.enter_context(checker.condition(reduction.condition))
            source, result = (list(map(checker.expression, values)) for values in (reduction.source, combiner.result))
            combiner = with_children(combiner, (*combiner.lhs, *combiner.rhs, *result, *identity))
            return like_reduction(op.body, source, axes, where, init, combiner)

    def _checked(self, stage: Stage) -> list[PrimExpr]:
        if stage not in self._bodies:
            # A primitive rewrote the definition. Sizes were checked on the original; data is checked here.
            original, body = stage.defined_by or stage.origin_op, stage.op.body
            if self._is_unconditional.get(original):
                body = speculated(body)
            elif original in self._is_unconditional:
                checker = self._checker(stage.op, original, checks_sizes=False)
                body = self._checked_body(checker, stage.op, original, self._parts.get(original, {}))
            if stage.defined_by is None and self._parts:
                body = [rewrite(value, ProducerLoad, self._within_checked_part) for value in body]
            self._bodies[stage] = body
        return self._bodies[stage]

    def _within_checked_part(self, load: ProducerLoad) -> PrimExpr | None:
        """A copy that a primitive made may take more of an inlined stage than the user's own readers do."""
        stage = self.schedule[load.producer]
        is_read = self.is_read_at(stage) if self.is_inlined(stage) else None
        if is_read is None:
            return None
        indices = self.schedule.stored_indices(load.producer, load.indices)
        is_read = substitute(is_read, {axis.var: index for axis, index in zip(stage.op.axis, indices)})
        return if_then_else(is_read, load, const(0, load.dtype))

    def body(self, stage: Stage) -> list[PrimExpr]:
        """Return the values of a compute stage, reading only tensors that have storage."""
        body = self._checked(stage)
        first = self._expanded(body[0])
        if isinstance(first, Reduce):
            return like_reduction(body, first.source, first.axis, first.condition, first.init, first.combiner)
        return [first, *map(self._expanded, body[1:])]

    def _expanded(self, value: PrimExpr) -> PrimExpr:
        # A broadcast input may be read beyond its shape, so its shape cannot guard the read.
        return self.resolve(value) if self.broadcast else untangled(self.resolve(value))

    def stored_as(self, tensor: Tensor) -> Tensor:
        """Return the tensor that holds `tensor`'s elements: the output of its stage's present operation."""
        return self._states.get(tensor.op) or self.schedule[tensor].op.output(tensor.value_index)

    def resolve(self, node: _N) -> _N:
        """Return `node` with each read inlined, or else made a read of the stored tensor in its stored order.

        B[i] = A[i] * 2, inlined
        C[i] = B[i] + B[i + 1]          C[i] = A[i] * 2 + A[i + 1] * 2
        """
        return run(self._resolve(node))

    def _resolve(self, node: _N) -> Steps[_N]:
        for load in collect(node, ProducerLoad):
            if load not in self._resolved:
                self._resolved[load] = yield self._resolve_load(load)
        return rewrite(node, ProducerLoad, None, self._resolved.get)

    def _resolve_load(self, load: ProducerLoad) -> Steps[PrimExpr]:
        tensor = load.producer
        stage = self.schedule[tensor]
        indices = [rewrite(index, ProducerLoad, None, self._resolved.get) for index in load.indices]
        indices = self.schedule.stored_indices(tensor, indices)
        if not self.is_inlined(stage):
            return ProducerLoad(self.stored_as(tensor), indices)
        # Simplified, the reads of a chain of stencils meet again. No fact may help: the result is shared.
        indices = [index if isinstance(index, Var | IntImm) else Analyzer().simplify(index) for index in indices]
        body = as_data(self._checked(stage)[tensor.value_index])
        values = {axis.var: index for axis, index in zip(stage.op.axis, indices)}
        # Each copy of a Let needs a variable of its own.
        fresh = {let.var: Var(let.var.name, let.var.type) for let in collect(body, Let)}
        value = yield self._resolve(substitute(body, values | fresh))
        for variable, index in values.items():
            if may_fail(index) and not uses(body, variable):
                value = Let(Var("checked", index.type), index, value)
        return value


def _is_tensorized(stage: Stage) -> bool:
    return any(attributes.tensor_intrin for attributes in stage.iter_var_attrs.values())


def _is_among(stage: Stage, tensors: Collection[Tensor]) -> bool:
    return any(tensor in tensors for tensor in stage.op.all_outputs())


def _check_shapes(op: Operation) -> None:
    for shape in op.shapes:
        if any(map(reads_memory, shape)):
            raise TVMValueError(f"the shape {shape} of {op.name!r} is read from a tensor; give its sizes as variables")


def _calls_with_effects(op: Operation) -> bool:
    return isinstance(op, ComputeOp | ExternOp) and any(map(has_effects, as_list(op.body)))
