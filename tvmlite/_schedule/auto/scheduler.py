"""The automatic schedule. It looks at the structure of each stage, never at its name, and emits ordinary primitives."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from tvmlite._core.arith.indices import constant, distinct
from tvmlite._core.ir.expr import IntImm, PrimExpr, ProducerLoad, Reduce
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import has_effects, is_pure
from tvmlite._core.ir.operators import is_const
from tvmlite._core.ir.walk import collect, uses
from tvmlite._core.phases import phase
from tvmlite._lower.definitions.scans import stages_in_scan
from tvmlite._schedule.auto.analysis import Context, Read, axes_reusing, count_of, extent_of, loads_of, varying
from tvmlite._schedule.auto.candidates import FEW_ROWS, Ranking, may_reorder
from tvmlite._schedule.auto.decisions import Decision, Pieces, PlainLoops, Tiling, Transposition
from tvmlite._schedule.auto.elementwise import lanes_for, schedule_elementwise, vector_cycles
from tvmlite._schedule.auto.inlining import inline_stages
from tvmlite._schedule.auto.reductions import TiledReduction, across_lanes, schedule_in_order
from tvmlite._schedule.auto.threads import share_among_threads, sized
from tvmlite._schedule.storing import read_whole
from tvmlite._targets.machine import Machine
from tvmlite._targets.target import TargetLike, as_target
from tvmlite._te.operations import ComputeOp, ScanOp
from tvmlite._te.schedule import Operations, Schedule, create_schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import as_list

# Stages run row by row together only if there are enough rows to share among threads, and not too many stages.
_FEWEST_ROWS, _MOST_STAGES_BY_ROWS = 4, 32

# Picks one of the candidates for a reduction, which come likeliest first.
Choose = Callable[[Iterator[Decision]], Decision]


def auto_schedule(outputs: Operations, target: TargetLike | None = None) -> Schedule:
    """Return a fast schedule for the tensors or operations `outputs`, for `target` or else the current one."""
    with phase("schedule"):
        return schedule_by_choices(outputs, as_target(target).machine, choose=next)


def schedule_by_choices(outputs: Operations, machine: Machine, choose: Choose) -> Schedule:
    """Return the schedule that follows from the answers of `choose`. The same answers give the same schedule."""
    usual = _Scheduler(Context(create_schedule(outputs), machine), choose)
    rows = distinct(usual.unknown_rows)
    if len(rows) == 1 and not machine.is_portable:
        # Whether packing pays depends on a size, so the kernel holds both ways and picks one when it is called.
        skinny = _Scheduler(Context(create_schedule(outputs), machine, has_few_rows=True), choose)
        if not skinny.unknown_rows:
            usual.schedule.alternative = rows[0] <= FEW_ROWS, skinny.schedule
    return usual.schedule


class _Scheduler:
    """Schedules the stages that are stored, each together with those that can be computed inside its loops."""

    def __init__(self, context: Context, choose: Choose) -> None:
        self.context, self.schedule, self.choose = context, context.schedule, choose
        self.done: set[Stage] = set()
        self.tilings: dict[Stage, Tiling] = {}
        self.readers: dict[Stage, list[tuple[Stage, Read | None]]] = defaultdict(list)
        # The numbers of rows, known only at run time, for which the operand of a matrix product is packed.
        self.unknown_rows: list[PrimExpr] = []
        inline_stages(context)
        self._schedule_special_stages()
        # Decisions come first, since they may change layouts, and so the strides of readers.
        for stage in self._pending():
            if stage.op.is_reduction:
                self._store_irregular_operands(stage)
                self._decide(stage)
        self._find_readers()
        for stage in reversed(self._pending()):
            if stage not in self.done:
                self.done.add(stage)
                self._schedule_root(stage)

    def _pending(self) -> list[Stage]:
        return [s for s in self.schedule.stages if type(s.op) is ComputeOp and not s.is_inlined and s not in self.done]

    def _schedule_special_stages(self) -> None:
        """Deal with the stages whose order is not free: those in a scan, with effects, or with ranges from data."""
        schedule = self.schedule
        for scan in (stage.op for stage in schedule.stages if isinstance(stage.op, ScanOp)):
            for stage in set(stages_in_scan(schedule, scan)).intersection(self._pending()):
                self.done.add(stage)
                schedule_in_order(self.context, stage, 1)
        for stage in self._pending():
            op = stage.op
            axes = {axis.var for axis in op.root_axes()}
            if any(map(has_effects, op.body)) or any(is_const(axis.dom.extent, 0) for axis in op.root_axes()):
                self.done.add(stage)
            elif any(not is_pure(axis) or uses(axis.dom, axes) for axis in op.reduce_axis):
                self.done.add(stage)
                schedule_in_order(self.context, stage)
                outer = [axis for axis in op.axis[:1] if axis in stage.leaf_iter_vars]
                if outer:
                    share_among_threads(stage, sized(outer), count_of(op.root_axes()[1:]))

    def _decide(self, stage: Stage) -> None:
        """Have a reduction's decision chosen, and apply it. A tiling waits until its stage has a host."""
        op, schedule = stage.op, self.schedule
        match self.choose(Ranking(self.context, stage).candidates()):
            case Tiling() as tiling:
                self.tilings[stage] = tiling
                if tiling.packed and len(op.reduce_axis) == 1:
                    loads = loads_of(op)
                    rows = (extent_of(axes_reusing(loads[position], op)) for position in tiling.packed)
                    self.unknown_rows += [count for count in rows if not isinstance(count, IntImm)]
            case Transposition(axis):
                # Whoever reads the results transposes whole tiles.
                cache = schedule[schedule.cache_write(op.output(0), "global")]
                cache.transform_layout(lambda *index: [*index[:axis], *index[axis + 1 :], index[axis]])
                if not stage.is_output and stage not in read_whole(schedule):
                    stage.compute_inline()
                self.context.forget()
                self._decide(cache)
            case Pieces(axis, pieces):
                piece, _ = stage.split(op.reduce_axis[axis], nparts=pieces)
                self.done.add(stage)
                by_piece = schedule[as_list(schedule.rfactor(op.output(0), piece))[0]]
                self._store_irregular_operands(by_piece)
                self._decide(by_piece)
            case PlainLoops():
                self.done.add(stage)

    def _store_irregular_operands(self, stage: Stage) -> None:
        """Store a reshaped operand that is read many times, if inlining it would divide in the innermost loop."""
        op, context = stage.op, self.context
        inner = varying(op.reduce_axis)[-1:]
        for load in collect(op.body, ProducerLoad):
            producer = self.schedule[load.producer]
            if producer.is_inlined and axes_reusing(load, op):
                # This teaches the analyzer the ranges of the stage's axes.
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
        first = stage.op.body[0]
        loads = collect([*first.init, *first.axis], ProducerLoad) if isinstance(first, Reduce) else []
        return [self.schedule[read.tensor] for load in loads for read in self.context.expand(load).reads]

    def _producers(self, stage: Stage) -> list[Stage]:
        """Return the stored stages that `stage` reads, itself or through inlined ones."""
        return list(dict.fromkeys(self.schedule[read.tensor] for read in self.context.summary(stage).reads))

    def _schedule_root(self, stage: Stage) -> None:
        if stage in self.tilings:
            # The stage becomes a copy, and the host of its own reduction.
            axes, operands = stage.op.axis, self._own_operands(stage)
            cache = self.schedule[self.schedule.cache_write(stage.op.output(0), "local")]
            host_axes = dict(zip(varying(cache.op.axis), varying(axes)))
            self.done.update(TiledReduction(self.context, cache, self.tilings[stage], stage, host_axes).apply(operands))
            return
        for producer in self._producers(stage):
            if (matched := self._host_axes(stage, producer)) is not None:
                tiled = TiledReduction(self.context, producer, self.tilings[producer], stage, matched)
                self.done.update([producer], tiled.apply(self._own_operands(producer)))
                return
        if not self._schedule_by_rows(stage):
            schedule_elementwise(self.context, stage)

    def _may_move(self, stage: Stage) -> bool:
        return type(stage.op) is ComputeOp and stage not in self.done and not stage.is_output

    def _own_operands(self, reduction: Stage) -> dict[Stage, int]:
        """Return the elementwise stages that only `reduction` reads, with the leading axes that they share."""
        movable = (stage for stage in self._producers(reduction) if self._may_move(stage) and not stage.op.is_reduction)
        return {stage: count for stage in movable if (count := self._shared_prefix(stage, [reduction]))}

    def _host_axes(self, host: Stage, reduction: Stage) -> dict[IterVar, IterVar] | None:
        """Return the axis of `host` for each of `reduction`'s, if `host` is its only reader and reads one to one."""
        if reduction not in self.tilings or not self._may_move(reduction):
            return None
        by_variable: dict[PrimExpr, IterVar] = {axis.var: axis for axis in varying(host.op.axis)}
        host_axes: dict[IterVar, IterVar] = {}
        for reader, read in self.readers[reduction]:
            if reader is not host or read is None:
                return None
            for axis, index in zip(reduction.op.axis, read.indices):
                if is_const(axis.dom.extent, 1):
                    continue
                other = by_variable.get(index)
                if other is None or other.dom.extent is not axis.dom.extent:
                    return None
                if host_axes.setdefault(axis, other) is not other:
                    return None
        own, theirs = varying(reduction.op.axis), list(by_variable.values())
        is_one_to_one = len(set(host_axes.values())) == len(host_axes) == len(theirs)
        return host_axes if is_one_to_one and [host_axes[axis] for axis in own[-1:]] == theirs[-1:] else None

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
            for producer in self._producers(member):
                if producer in members or not self._may_move(producer) or len(members) > _MOST_STAGES_BY_ROWS:
                    continue
                prefix = self._shared_prefix(producer, members)
                shares_operands = producer in self.tilings and self._is_contraction(producer)
                if prefix and not shares_operands and (prefix >= fixed or len(members) == 1):
                    members.append(producer)
                    fixed = min(fixed, prefix)
        rows = host.op.axis[:fixed]
        if not any(member.op.is_reduction for member in members) or count_of(rows) < _FEWEST_ROWS or fixed < 1:
            return False
        vectors = extent_of(host.op.axis[fixed:]) // self.context.lanes(*host.op.dtypes)
        per_vector = sum(vector_cycles(self.context.summary(member)) for member in members)
        schedule_elementwise(self.context, host, fixed, is_root=False)
        row = share_among_threads(host, sized(rows), (vectors + 4) * per_vector)
        for member in members[1:]:
            self.done.add(member)
            self._schedule_in_row(member, fixed, host, row)
        return True

    def _schedule_in_row(self, stage: Stage, fixed: int, host: Stage, row: IterVar) -> None:
        """Compute `stage` at the loop `row`, which fixes its first axes. One row has no use for a tiling."""
        context = self.context
        stage.compute_at(host, row)
        if stage not in self.tilings:
            schedule_elementwise(context, stage, fixed, is_root=False)
        elif varying(stage.op.axis[fixed:]) or not may_reorder(stage):
            schedule_in_order(context, stage, fixed)
        elif reduced := varying(stage.op.reduce_axis):
            along = context.contiguous_axes(context.summary(stage), reduced, reduced[-1])
            lanes = context.lanes(*stage.op.dtypes)
            spread = 4 if (constant(extent_of(along)) or 0) >= 16 * lanes else 1
            across_lanes(context, stage, along, lanes_for(lanes * spread, count_of(along))).compute_at(host, row)

    def _is_contraction(self, stage: Stage) -> bool:
        """Return whether a reduction reads some operand again for each value of a data axis."""
        op, reads = stage.op, self.context.summary(stage).reads
        streamed = [read for read in reads if any(read.uses(axis) for axis in op.reduce_axis)]
        return len(streamed) > 1 and any(not read.uses(axis) for read in streamed for axis in varying(op.axis))
