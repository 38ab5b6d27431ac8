"""The automatic schedule. It looks at the structure of each stage, never at its name, and emits ordinary primitives."""

from tvmlite._core.arith.indices import constant, distinct
from tvmlite._core.ir.expr import ProducerLoad
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import has_effects, is_pure
from tvmlite._core.ir.operators import is_const
from tvmlite._core.ir.walk import collect, uses
from tvmlite._core.phases import phase
from tvmlite._lower.definitions.scans import stages_in_scan
from tvmlite._schedule.auto.analysis import Context, axes_reusing, count_of, extent_of, loads_of, varying
from tvmlite._schedule.auto.candidates import Ranking, may_reorder
from tvmlite._schedule.auto.choices import Chooser
from tvmlite._schedule.auto.decisions import (
    Merging,
    Pieces,
    PlainLoops,
    Scatter,
    Sweep,
    Tiling,
    Transposition,
)
from tvmlite._schedule.auto.elementwise import lanes_for, pick_lanes, schedule_elementwise, vector_cycles
from tvmlite._schedule.auto.groups import align_rows, schedule_bands, schedule_pipeline
from tvmlite._schedule.auto.inlining import inline_stages
from tvmlite._schedule.auto.locality import Footprints, Group
from tvmlite._schedule.auto.narrow_products import restate_on_words
from tvmlite._schedule.auto.readers import Readers
from tvmlite._schedule.auto.reductions import Band, TiledReduction, across_lanes, schedule_in_order
from tvmlite._schedule.auto.streaming import schedule_streamed
from tvmlite._schedule.auto.threads import share_among_threads, sized
from tvmlite._schedule.storing import read_whole
from tvmlite._targets.machine import Machine
from tvmlite._targets.target import TargetLike, as_target
from tvmlite._te.operations import ComputeOp, ScanOp
from tvmlite._te.schedule import Operations, Schedule, create_schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import as_list

# Stages run row by row together only if there are enough rows to share among threads.
_FEWEST_ROWS = 4
_PANELS_PER_BLOCK = (1, 2, 4, 8, 16, 64)


def auto_schedule(outputs: Operations, target: TargetLike | None = None) -> Schedule:
    """Return a fast schedule for the tensors or operations `outputs`, for `target` or else the current one."""
    return schedule_by_choices(create_schedule(outputs), as_target(target).machine)


def schedule_by_choices(schedule: Schedule, machine: Machine, chooser: Chooser | None = None) -> Schedule:
    """Apply the answers of `chooser` to a new schedule, and return it. The same answers give the same schedule."""
    with phase("schedule"):
        _Scheduler(usual := Context(schedule, machine, chooser))
        conditions = distinct(usual.small_if)
        if len(conditions) == 1 and not machine.is_portable:
            # What pays depends on a size, so the kernel holds both ways and picks one when it is called.
            _Scheduler(small := Context(create_schedule(schedule.outputs), machine, expects_small=True))
            if not small.small_if:
                schedule.alternative = conditions[0], small.schedule
        return schedule


class _Scheduler:
    """Schedules the stages that are stored, each together with those that can be computed inside its loops."""

    def __init__(self, context: Context) -> None:
        self.context, self.schedule = context, context.schedule
        self.done: set[Stage] = set()
        self.tilings: dict[Stage, Tiling] = {}
        self.streamed: dict[Stage, Sweep | Scatter] = {}
        self.bands: dict[Stage, Band] = {}
        for stage in self._pending():
            restate_on_words(context, stage)
        inline_stages(context)
        self._schedule_special_stages()
        # Decisions come first, since they may change layouts, and so the strides of readers.
        for stage in self._pending():
            if stage.op.is_reduction:
                self._store_irregular_operands(stage)
                self._decide(stage)
        self.readers = Readers(context)
        for stage in reversed(self._pending()):
            if stage not in self.done:
                self.done.add(stage)
                self._schedule_root(stage)
        for stage, band in self.bands.items():
            align_rows(context, stage, band)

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
                # Each vector of columns reads the range's data again, so it is as wide as the registers allow.
                schedule_in_order(self.context, stage, vectors=self.context.machine.vector_registers // 2)
                outer = [axis for axis in op.axis[:1] if axis in stage.leaf_iter_vars]
                if outer:
                    share_among_threads(self.context, stage, sized(outer), count_of(op.root_axes()[1:]))

    def _decide(self, stage: Stage) -> None:
        """Have a reduction's decision chosen, and apply it. A tiling waits until its stage has a host."""
        op, schedule = stage.op, self.schedule
        match self.context.pick(stage, "way", Ranking(self.context, stage).candidates()):
            case Tiling() as tiling:
                self.tilings[stage] = self._in_blocks(stage, tiling)
                if tiling.packed and len(op.reduce_axis) == 1:
                    for position in tiling.packed:
                        self.context.note_rows(axes_reusing(loads_of(op)[position], op))
            case Transposition(axis):
                # Whoever reads the results transposes whole tiles.
                cache = self._moved(stage)
                cache.transform_layout(lambda *index: [*index[:axis], *index[axis + 1 :], index[axis]])
                self._decide(cache)
            case Merging(axes):
                stage.merge(*(op.axis[position] for position in axes))
                self._decide(self._moved(stage))
            case Sweep() | Scatter() as streamed:
                self.streamed[stage] = streamed
            case Pieces(axis, pieces):
                piece, _ = stage.split(op.reduce_axis[axis], nparts=pieces)
                self.done.add(stage)
                by_piece = schedule[as_list(schedule.rfactor(op.output(0), piece))[0]]
                if count_of(op.axis) >= self.context.lanes(*op.dtypes):
                    schedule_in_order(self.context, stage)
                self._store_irregular_operands(by_piece)
                self._decide(by_piece)
            case PlainLoops():
                self.done.add(stage)

    def _in_blocks(self, stage: Stage, tiling: Tiling) -> Tiling:
        panels = 1 if tiling.column_axis is None else -(-count_of([stage.op.axis[tiling.column_axis]]) // tiling.width)
        counts = (tiling.panels_per_block, *(min(count, max(panels, 1)) for count in _PANELS_PER_BLOCK))
        return tiling.in_blocks(self.context.pick(stage, "panels", counts))

    def _moved(self, stage: Stage) -> Stage:
        """Return a new stage with the definition of `stage`, which readers then reach directly if they can."""
        cache = self.schedule[self.schedule.cache_write(stage.op.output(0), "global")]
        if not stage.is_output and stage not in read_whole(self.schedule):
            stage.compute_inline()
        self.context.forget()
        return cache

    def _store_irregular_operands(self, stage: Stage) -> None:
        """Store a reshaped operand that is read many times, if inlining it would divide in the innermost loop."""
        op, context = stage.op, self.context
        inner = varying(op.reduce_axis)[-1:]
        for load in collect(op.body, ProducerLoad):
            producer = self.schedule[load.producer]
            if producer.is_inlined and axes_reusing(load, op):
                # This teaches the analyzer the ranges of the stage's axes.
                context.summary(stage)
                reads = [r for r in context.expand(load).reads if not any(r.period(a).in_panels for a in op.axis[-1:])]
                if any(context.stride(read, axis) is None for read in reads for axis in inner):
                    producer.compute_root()
                    context.forget()

    def _schedule_root(self, stage: Stage) -> None:
        if stage in self.streamed:
            schedule_streamed(self.context, stage, self.streamed[stage])
            return
        if stage.attach_stage is None and self._schedule_group(stage):
            return
        band = self.bands.get(stage)
        if stage in self.tilings:
            # The stage becomes a copy, and the host of its own reduction.
            axes, operands = stage.op.axis, self._own_operands(stage)
            cache = self.schedule[self.schedule.cache_write(stage.op.output(0), "local")]
            host_axes = {own: [theirs] for own, theirs in zip(varying(cache.op.axis), varying(axes))}
            tiled = TiledReduction(self.context, cache, self.tilings[stage], stage, host_axes)
            self.done.update(tiled.apply(operands, band))
            return
        for producer in self.readers.producers(stage):
            may_host = producer in self.tilings and self._may_move(producer)
            matched = self.readers.host_axes(stage, producer) if may_host else None
            if matched is not None and self.context.pick(stage, "epilogue", self._epilogue_answers(producer)):
                tiled = TiledReduction(self.context, producer, self.tilings[producer], stage, matched)
                self.done.update([producer], tiled.apply(self._own_operands(producer), self.bands.get(producer)))
                return
        if not self._schedule_by_rows(stage):
            schedule_elementwise(self.context, stage)

    def _epilogue_answers(self, reduction: Stage) -> tuple[bool, bool]:
        """Running in bands of its own is worth more to a reduction than an epilogue."""
        is_free = reduction.attach_stage is None
        has_bands = is_free and Footprints(self.readers, reduction, self._may_move).band(self.tilings) is not None
        return not has_bands, has_bands

    def _may_move(self, stage: Stage) -> bool:
        is_free = stage not in self.done and stage not in self.streamed
        return type(stage.op) is ComputeOp and is_free and not stage.is_output

    def _own_operands(self, reduction: Stage) -> dict[Stage, int]:
        """Return the elementwise stages that only `reduction` reads, with the leading axes that they share."""
        readers = self.readers
        movable = (stage for stage in readers.producers(reduction) if self._may_move(stage))
        own = (stage for stage in movable if not stage.op.is_reduction and readers.are_among(stage, [reduction]))
        return {stage: count for stage in own if (count := readers.shared_prefix(stage))}

    def _schedule_group(self, host: Stage) -> bool:
        """Compute the large intermediates before `host` a part at a time, if there are any."""
        footprints = Footprints(self.readers, host, self._may_move)
        if (group := footprints.band(self.tilings)) and self.context.pick(host, "in bands", (True, False)):
            self._schedule_in_bands(host, group, footprints)
            return True
        group = footprints.pipeline()
        # Where no rows are shared, a reduction's own loops take its producers as well.
        if group is None or (not group.overlap and any(stage.op.is_reduction for stage in (host, *group.members))):
            return False
        if not self.context.pick(host, "pipeline", (True, False)):
            return False
        schedule_pipeline(self.context, host, group)
        self.done.update(group.members)
        return True

    def _schedule_in_bands(self, host: Stage, group: Group, footprints: Footprints) -> None:
        """The host becomes a copy, and its definition one more member."""
        rows, heights = {host: host.op.axis.index(group.axis), **group.members}, []
        for stage in (stage for stage in rows if stage in self.tilings):
            self.tilings[stage] = self.tilings[stage].in_band(footprints.fixed_axes(stage, group))
            heights.append(self.tilings[stage].extent_along(rows[stage]))
        inner = self.schedule[self.schedule.cache_write(host.op.output(0), "band")]
        if host in self.tilings:
            self.tilings[inner] = self.tilings.pop(host)
        members = {inner: rows[host], **group.members}
        self.bands |= schedule_bands(self.context, host, group._replace(members=members), heights)
        self.readers = Readers(self.context)
        self.done.add(inner)
        self._schedule_root(inner)

    def _schedule_by_rows(self, host: Stage) -> bool:
        """Compute the reductions over a row, and what lies between them, while the row is in cache."""
        fixed, is_first = len(host.op.axis) - 1, True

        def admits(producer: Stage) -> bool:
            nonlocal fixed, is_first
            prefix = self.readers.shared_prefix(producer) if self._may_move(producer) else 0
            if not prefix or self._is_product(producer) or (prefix < fixed and not is_first):
                return False
            fixed, is_first = min(fixed, prefix), False
            return True

        members = self.readers.group(host, admits)
        rows = host.op.axis[:fixed]
        if not any(member.op.is_reduction for member in members) or count_of(rows) < _FEWEST_ROWS or fixed < 1:
            return False
        if not self.context.pick(host, "by rows", (True, False)):
            return False
        vectors = extent_of(host.op.axis[fixed:]) // self.context.lanes(*host.op.dtypes)
        per_vector = sum(vector_cycles(self.context.summary(member)) for member in members)
        schedule_elementwise(self.context, host, fixed)
        row = share_among_threads(self.context, host, sized(rows), (vectors + 4) * per_vector)
        for member in members[1:]:
            self.done.add(member)
            self._schedule_in_row(member, fixed, host, row)
        return True

    def _schedule_in_row(self, stage: Stage, fixed: int, host: Stage, row: IterVar) -> None:
        """Compute `stage` at the loop `row`, which fixes its first axes. One row has no use for a tiling."""
        context = self.context
        stage.compute_at(host, row)
        if stage not in self.tilings:
            schedule_elementwise(context, stage, fixed)
        elif varying(stage.op.axis[fixed:]) or not may_reorder(stage):
            schedule_in_order(context, stage, fixed)
        elif reduced := varying(stage.op.reduce_axis):
            along = context.contiguous_axes(context.summary(stage), reduced, reduced[-1])
            lanes = context.lanes(*stage.op.dtypes)
            spread = 4 if (constant(extent_of(along)) or 0) >= 16 * lanes else 1
            lanes = pick_lanes(context, stage, lanes_for(lanes * spread, count_of(along)), along)
            across_lanes(context, stage, along, lanes).compute_at(host, row)

    def _is_product(self, stage: Stage) -> bool:
        """Return whether a stage has a tiling, and reads some operand again for each value of a data axis."""
        return stage in self.tilings and bool(self.context.sharing_axes(stage))
