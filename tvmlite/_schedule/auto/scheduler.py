"""The automatic schedule. It looks at the structure of each stage, never at its name, and emits ordinary primitives."""

from collections import defaultdict
from typing import Any

from tvmlite._core.ir.expr import IntImm, PrimExpr, ProducerLoad
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import has_effects, is_pure
from tvmlite._core.ir.operators import is_const
from tvmlite._core.ir.walk import collect, uses
from tvmlite._core.phases import phase
from tvmlite._lower.definitions.scans import stages_in_scan
from tvmlite._schedule.auto.analysis import Context, Read, count_of, varying
from tvmlite._schedule.auto.candidates import FEW_ROWS, Plan, Planner, may_reorder
from tvmlite._schedule.auto.elementwise import extent_of, fitted, schedule_elementwise, vector_cycles
from tvmlite._schedule.auto.inlining import inline_stages
from tvmlite._schedule.auto.reductions import across_lanes, schedule_in_place, schedule_tiles
from tvmlite._schedule.auto.threads import GRAIN, counted, share
from tvmlite._schedule.storing import read_whole
from tvmlite._targets.target import as_target
from tvmlite._te.operations import ComputeOp, ScanOp
from tvmlite._te.schedule import Schedule, create_schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import as_list

# A reduction with fewer results than this is cut into as many pieces, so that threads can share it.
_PIECES = 16
# Stages run row by row together only if there are enough rows to share among threads.
_FEWEST_ROWS = 4


def auto_schedule(outputs: Any, target: Any = None) -> Schedule:
    """Return a fast schedule for the tensors or operations `outputs`, for `target` or else the current one."""
    with phase("schedule"):
        machine = as_target(target).machine
        usual = _Scheduler(Context(create_schedule(outputs), machine))
        rows = usual.unknown_rows()
        if len(rows) == 1 and not machine.is_portable:
            # Whether packing pays depends on a size, so the kernel holds both ways and picks one when it is called.
            skinny = _Scheduler(Context(create_schedule(outputs), machine, has_few_rows=True))
            if not skinny.unknown_rows():
                usual.schedule.alternative = rows[0] <= FEW_ROWS, skinny.schedule
        return usual.schedule


class _Scheduler:
    """Schedules the stages that are stored, each together with those that can be computed inside its loops."""

    def __init__(self, context: Context) -> None:
        self.context, self.schedule = context, context.schedule
        self.done: set[Stage] = set()
        self.plans: dict[Stage, Plan] = {}
        self.readers: dict[Stage, list[tuple[Stage, Read | None]]] = defaultdict(list)
        inline_stages(context)
        self._schedule_special_stages()
        # Layouts come first, since they decide the strides of their readers.
        for stage in self._pending():
            if stage.op.is_reduction:
                self._plan(stage)
        self._find_readers()
        for stage in reversed(self._pending()):
            if stage not in self.done:
                self.done.add(stage)
                self._schedule_root(stage)

    def unknown_rows(self) -> list[PrimExpr]:
        """Return the numbers of rows, known only at run time, for which the operand of a matrix product is packed."""
        products = (plan for stage, plan in self.plans.items() if len(stage.origin_op.reduce_axis) == 1)
        return list(
            {id(p.rows): p.rows for plan in products for p in plan.packs if not isinstance(p.rows, IntImm)}.values()
        )

    def _pending(self) -> list[Stage]:
        return [s for s in self.schedule.stages if type(s.op) is ComputeOp and not s.is_inlined and s not in self.done]

    def _schedule_special_stages(self) -> None:
        """Deal with the stages whose order is not free: those in a scan, with effects, or with ranges from data."""
        schedule = self.schedule
        for scan in (stage.op for stage in schedule.stages if isinstance(stage.op, ScanOp)):
            for stage in set(stages_in_scan(schedule, scan)).intersection(self._pending()):
                self.done.add(stage)
                schedule_in_place(self.context, stage, 1)
        for stage in self._pending():
            op = stage.op
            axes = {axis.var for axis in op.root_axes()}
            if any(map(has_effects, op.body)) or any(is_const(axis.dom.extent, 0) for axis in op.root_axes()):
                self.done.add(stage)
            elif any(not is_pure(axis) or uses(axis.dom, axes) for axis in op.reduce_axis):
                self.done.add(stage)
                schedule_in_place(self.context, stage)
                outer = [axis for axis in op.axis[:1] if axis in stage.leaf_iter_vars]
                if outer:
                    share(stage, counted(outer), count_of(op.root_axes()[1:]))

    def _plan(self, stage: Stage) -> None:
        self._store_irregular_operands(stage)
        plan = Planner(self.context, stage).best(may_transpose=True)
        if plan is None:
            self.done.add(stage)
            return
        op, axes = stage.op, varying(stage.op.axis)
        may_be_long = plan.cycles > 8 * GRAIN or (not axes and not isinstance(extent_of(op.reduce_axis), IntImm))
        is_lopsided = count_of(axes) < _PIECES and may_be_long
        if is_lopsided and op.reduce_axis and may_reorder(op) and not stage.is_added:
            longest = max(op.reduce_axis, key=lambda axis: count_of([axis]) >= _PIECES)
            pieces, _ = stage.split(longest, nparts=_PIECES)
            self.done.add(stage)
            self._plan(self.schedule[as_list(self.schedule.rfactor(op.output(0), pieces))[0]])
        elif plan.along or plan.column_axis is axes[-1]:
            self.plans[stage] = plan
        else:
            # Store the results with the vector axis last. Whoever reads them transposes whole tiles.
            position = op.axis.index(plan.column_axis)
            cache = self.schedule[self.schedule.cache_write(op.output(0), "global")]
            cache.transform_layout(lambda *index: [*index[:position], *index[position + 1 :], index[position]])
            if not stage.is_output and stage not in read_whole(self.schedule):
                stage.compute_inline()
            self.context.forget()
            self.plans[cache] = Planner(self.context, cache).best(may_transpose=False) or plan

    def _store_irregular_operands(self, stage: Stage) -> None:
        """Store a reshaped operand that is read many times, if inlining it would divide in the innermost loop."""
        op, context = stage.op, self.context
        inner = varying(op.reduce_axis)[-1:]
        for load in collect(op.body, ProducerLoad):
            producer = self.schedule[load.producer]
            is_reused = any(not uses(load, axis.var) for axis in varying(op.axis))
            if producer.is_inlined and is_reused:
                context.summary(stage)
                if any(context.stride(read, axis) is None for read in context.expand(load).reads for axis in inner):
                    producer.compute_root()
                    context.forget()

    def _find_readers(self) -> None:
        for stage in self.schedule.stages:
            if stage.is_inlined:
                continue
            reads = self.context.summary(stage).reads if isinstance(stage.op, ComputeOp) else []
            for read in reads:
                self.readers[self.schedule[read.tensor]].append((stage, read))
            # Any other use, such as a reduction's init, keeps the producer whole.
            for producer in self._other_producers(stage):
                self.readers[producer].append((stage, None))

    def _other_producers(self, stage: Stage) -> list[Stage]:
        if not isinstance(stage.op, ComputeOp):
            return self.schedule.producers(stage)
        op: Any = stage.op
        loads = collect([*op.body[0].init, *op.reduce_axis], ProducerLoad) if op.is_reduction else []
        return [self.schedule[read.tensor] for load in loads for read in self.context.expand(load).reads]

    def _schedule_root(self, stage: Stage) -> None:
        context = self.context
        if stage in self.plans:
            plan, axes, private = self.plans[stage], stage.op.axis, self._private_operands(stage)
            cache = self.schedule[self.schedule.cache_write(stage.op.output(0), "local")]
            renamed = dict(zip(axes, cache.op.axis))
            plan = plan._replace(row_axis=renamed.get(plan.row_axis), column_axis=renamed.get(plan.column_axis))
            own = {renamed[axis]: axis for axis in varying(axes)}
            return self.done.update(schedule_tiles(context, stage, cache, own, plan, private))
        producers = dict.fromkeys(self.schedule[read.tensor] for read in context.summary(stage).reads)
        for producer in producers:
            partner = self._partner_axes(stage, producer)
            if partner is not None:
                plan, private = self.plans[producer], self._private_operands(producer)
                return self.done.update([producer], schedule_tiles(context, stage, producer, partner, plan, private))
        if not self._schedule_by_rows(stage):
            schedule_elementwise(context, stage)

    def _may_move(self, stage: Stage) -> bool:
        return type(stage.op) is ComputeOp and stage not in self.done and not stage.is_output

    def _private_operands(self, reduction: Stage) -> dict[Stage, int]:
        """Return the elementwise stages that only `reduction` reads, with the leading axes that they share."""
        producers = (self.schedule[read.tensor] for read in self.context.summary(reduction).reads)
        movable = (stage for stage in producers if self._may_move(stage) and not stage.op.is_reduction)
        return {stage: count for stage in movable if (count := self._shared_prefix(stage, [reduction]))}

    def _partner_axes(self, host: Stage, reduction: Stage) -> dict[IterVar, IterVar] | None:
        """Return the axis of `host` for each of `reduction`'s, if `host` is its only reader and reads one to one."""
        if reduction not in self.plans or not self._may_move(reduction):
            return None
        by_variable: dict[Any, IterVar] = {axis.var: axis for axis in varying(host.op.axis)}
        partner: dict[IterVar, IterVar] = {}
        for reader, read in self.readers[reduction]:
            if reader is not host or read is None:
                return None
            for axis, index in zip(reduction.op.axis, read.indices):
                other = by_variable.get(index)
                if is_const(axis.dom.extent, 1):
                    continue
                if (
                    other is None
                    or other.dom.extent is not axis.dom.extent
                    or partner.setdefault(axis, other) is not other
                ):
                    return None
        own, theirs = varying(reduction.op.axis), list(by_variable.values())
        is_one_to_one = len(set(partner.values())) == len(partner) == len(theirs)
        return partner if is_one_to_one and [partner[axis] for axis in own[-1:]] == theirs[-1:] else None

    def _shared_prefix(self, producer: Stage, members: list[Stage]) -> int:
        """Return how many leading axes `producer` has in common with each reader, if all of those are `members`."""
        count = len(producer.op.axis)
        for reader, read in self.readers[producer]:
            if read is None or reader not in members:
                return 0
            pairs = zip(read.indices, reader.op.axis, producer.op.axis)
            same = [
                index is theirs.var or (is_const(theirs.dom.extent, 1) and is_const(own.dom.extent, 1))
                for index, theirs, own in pairs
            ]
            count = min(count, [*same, False].index(False))
        return count

    def _schedule_by_rows(self, host: Stage) -> bool:
        """Compute the reductions over a row, and what lies between them, while the row is in cache."""
        members, fixed = [host], len(host.op.axis) - 1
        for member in members:
            for producer in dict.fromkeys(self.schedule[read.tensor] for read in self.context.summary(member).reads):
                if producer in members or not self._may_move(producer) or len(members) > 2 * _PIECES:
                    continue
                prefix, plan = self._shared_prefix(producer, members), self.plans.get(producer)
                shares_operands = plan is not None and self._is_contraction(producer)
                if prefix and not shares_operands and (prefix >= fixed or len(members) == 1):
                    members.append(producer)
                    fixed = min(fixed, prefix)
        rows = host.op.axis[:fixed]
        if not any(member.op.is_reduction for member in members) or count_of(rows) < _FEWEST_ROWS or fixed < 1:
            return False
        lanes = self.context.lanes(*host.op.dtypes)
        per_vector = sum(vector_cycles(self.context.summary(member)) for member in members)
        schedule_elementwise(self.context, host, fixed, is_root=False)
        row = share(host, counted(rows), (extent_of(host.op.axis[fixed:]) // lanes + 4) * per_vector)
        for member in members[1:]:
            self.done.add(member)
            member.compute_at(host, row)
            plan = self.plans.get(member)
            if plan is None:
                schedule_elementwise(self.context, member, fixed, is_root=False)
            elif varying(member.op.axis[fixed:]) or not may_reorder(member.op):
                schedule_in_place(self.context, member, fixed)
            elif reduced := varying(member.op.reduce_axis):
                along = self.context.run_ending_at(self.context.summary(member), reduced, reduced[-1])
                length, width = extent_of(along), self.context.lanes(*member.op.dtypes)
                is_long = isinstance(length, IntImm) and length.value >= 16 * width
                spread = 4 if is_long else 1
                across_lanes(self.context, member, along, fitted(width * spread, count_of(along))).compute_at(host, row)
        return True

    def _is_contraction(self, stage: Stage) -> bool:
        """Return whether a reduction reads some operand again for each value of a data axis."""
        op, reads = stage.op, self.context.summary(stage).reads
        streamed = [read for read in reads if any(read.uses(axis) for axis in op.reduce_axis)]
        return len(streamed) > 1 and any(not read.uses(axis) for read in streamed for axis in varying(op.axis))
