"""From a schedule to one statement on buffers.

Consumers are placed first, since their loops decide which region each producer computes. Statements are then
assembled producers first, since a producer's goes inside its consumer's. With B computed at C's loop i, and
once simplified:

    B[i] = A[i] * 2                 for i in 0..n:
    C[i] = B[i] + B[i + 1]              allocate B[2]:
                                            for j in 0..2:
                                                B[j] = A[i + j] * 2
                                            C[i] = B[0] + B[1]
"""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._core.ir.expr import BufferLoad, ProducerLoad
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.stmt import AttrStmt, Stmt, sequence
from tvmlite._core.ir.walk import rewrite
from tvmlite._lower.definitions.inlining import written_size
from tvmlite._lower.definitions.parts import is_plain_bound
from tvmlite._lower.definitions.scans import stages_in_scan
from tvmlite._lower.loops import Loop, loops_between, loops_down_to
from tvmlite._lower.nests.allocation import with_shared_storage
from tvmlite._lower.nests.arguments import Arguments
from tvmlite._lower.nests.compute_stage import ComputeStage
from tvmlite._lower.nests.plan import Demand, KernelPlan, PlacedStage
from tvmlite._lower.nests.region import Span, Sweep, region, whole
from tvmlite._lower.nests.rolling import Ring, ring_for
from tvmlite._lower.nests.threaded_stage import ThreadedStage
from tvmlite._lower.nests.whole_stages import ExternStage, ScanStage
from tvmlite._te.operations import ComputeOp, PlaceholderOp, ScanOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage

# The greatest `written_size` of the region of a stage that is computed at another, which is itself in a loop.
_LARGEST_REGION = 1000

# The stage and the loop at which another is computed, or two Nones for the root.
_Attachment = tuple[PlacedStage | None, Loop | None]


def loop_nests(schedule: Schedule, arguments: Arguments, analyzer: Analyzer, simple_mode: bool = False) -> Stmt:
    """Return the whole kernel."""
    plan = KernelPlan(schedule, arguments, analyzer, simple_mode)
    placer = _Placer(plan)
    for stage in reversed(plan.stages):
        placer.place(stage)
    order = list(reversed(plan.placed.values()))
    for placed in order:
        placed.stmt = placed.assemble()
    roots = [placed for placed in order if placed.loop is None]
    for root in roots:
        root.stmt = rewrite(root.stmt, ProducerLoad, lambda load: BufferLoad(*plan.locate(load.producer, load.indices)))
    body = sequence([*plan.preconditions, with_shared_storage(plan, roots, placer.root_of)])
    # Imported code serves the whole kernel, even if the loop that named it has since been replaced.
    for key, code in reversed(dict.fromkeys(entry for stage in plan.stages for entry in stage.imports)):
        body = AttrStmt(0, f"pragma_{key}", code, body)
    return body


class _Placer:
    """Finds where each stage runs and over what region, or refuses the schedule."""

    def __init__(self, plan: KernelPlan) -> None:
        self.plan = plan
        # For a stage at any depth, the root stage whose statement holds it.
        self.root_of: dict[PlacedStage, PlacedStage] = {}
        # The stages that are stored whole to cut a chain, and those that had to leave their loops to feed them.
        self._displaced = set(plan.definitions.cuts)
        self._scan_around: dict[Stage, ScanStage] = {}
        # An intrinsic counts on the sizes and the strides that the schedule plainly gives.
        attributes = (each for stage in plan.stages for each in stage.iter_var_attrs.values())
        self._has_intrinsics = any(each.tensor_intrin for each in attributes)

    def place(self, stage: Stage) -> None:
        """Add `stage` to the plan, which has all its consumers."""
        plan, demands = self.plan, self.plan.demands_on(stage)
        is_argument = any(tensor in plan.arguments.buffers for tensor in stage.op.all_outputs())
        if isinstance(stage.op, PlaceholderOp):
            if demands and not is_argument:
                reader = demands[0].reader.stage
                raise TVMValueError(f"{reader.name!r} reads the placeholder {stage.name!r}, which is not in args")
            return
        if plan.definitions.is_inlined(stage):
            if is_argument:
                self._leave_unwritten(stage, "cannot inline a tensor that is in args, which must be stored")
            return
        host, loop = self._attachment(stage, is_argument, demands)
        regions = self._regions(stage, loop, demands)
        if host is not None and host.loop is not None and _is_overgrown(regions[0], loop):
            self._displaced.add(stage)
            host, loop = self._attachment(stage, is_argument, demands)
            regions = self._regions(stage, loop, demands)
        if is_argument and host is not None:
            self._leave_unwritten(stage, f"{_cannot_attach(stage)}: a tensor that is in args must be stored whole")
        placed = plan.placed[stage] = self._placed(stage, host, loop, regions)
        self.root_of[placed] = placed if host is None else self.root_of[host]
        if loop is not None:
            plan.attached.setdefault(loop, []).append(placed)

    def _leave_unwritten(self, stage: Stage, reason: str) -> None:
        self.plan.arguments.unwritten.append(str(stage.refusal(reason, stage.placing_stage().placed_at)))

    def _placed(
        self, stage: Stage, host: PlacedStage | None, loop: Loop | None, regions: list[list[Span]]
    ) -> PlacedStage:
        is_threaded = loop in self.plan.launches or bool(stage.bound_threads())
        if isinstance(stage.op, ComputeOp) and is_threaded:
            return ThreadedStage(self.plan, stage, loop, regions)
        if loop in self.plan.launches:
            reason = f"{_cannot_attach(stage)}: among GPU threads, a stage must be one that te.compute defines"
            raise stage.refusal(reason, stage.placing_stage().placed_at)
        if stage.store_predicate is not None:
            raise stage.refusal("a store predicate picks a GPU thread, but this stage has none", stage.predicated_at)
        if isinstance(stage.op, ComputeOp):
            return ComputeStage(self.plan, stage, loop, regions, self._ring(host, loop, regions[0]))
        if not isinstance(stage.op, ScanOp):
            return ExternStage(self.plan, stage, loop, regions)
        scan = ScanStage(self.plan, stage, loop, regions)
        self._scan_around.update(dict.fromkeys(stages_in_scan(self.plan.schedule, stage.op), scan))
        return scan

    def _ring(self, host: PlacedStage | None, loop: Loop | None, box: list[Span]) -> Ring | None:
        ring = ring_for(box, host.nest, loop) if isinstance(host, ComputeStage) and loop is not None else None
        return None if self._has_intrinsics else ring

    def _regions(self, stage: Stage, loop: Loop | None, demands: list[Demand]) -> list[list[Span]]:
        """Return what `stage` must compute of each output, in an iteration of `loop`."""
        shapes = stage.op.shapes
        sweeps = [] if loop is None else [self._sweep(stage, loop, demand) for demand in demands]
        if not isinstance(stage.op, ComputeOp):
            return [whole(shape) for shape in shapes]
        box = self._root_region(stage, demands) if loop is None else region(shapes[0], sweeps, self.plan.analyzer)
        return [box] * len(shapes)

    def _root_region(self, stage: Stage, demands: list[Demand]) -> list[Span]:
        """Return the whole of a stage that is computed once, unless sizes alone show that less of it is read."""
        shape = stage.op.shapes[0]
        if self._has_intrinsics or self.plan.definitions.is_read_at(stage) is None:
            return whole(shape)
        sweeps = [self._sweep(stage, None, demand) for demand in demands]
        box = region(shape, sweeps, self.plan.analyzer)
        variables = {loop.var for _, loops in sweeps for loop in loops}
        return box if all(is_plain_bound(bound, variables) for span in box for bound in span) else whole(shape)

    def _sweep(self, stage: Stage, loop: Loop | None, demand: Demand) -> Sweep:
        sweep = self.plan.sweep(stage, loop, demand)
        if sweep is None:
            assert loop is not None
            host = stage.placing_stage().attach_stage or self._scan_around[stage].stage
            raise stage.refusal(
                f"cannot compute_at {loop.var.name!r} of {host.name!r}: its consumer {demand.reader.stage.name!r} "
                "reads it outside that loop, where the data cannot be seen",
                stage.placing_stage().placed_at,
            )
        return sweep

    def _attachment(self, stage: Stage, is_argument: bool, demands: list[Demand]) -> _Attachment:
        placing, scan = stage.placing_stage(), self._scan_around.get(stage)
        parent, axis = placing.attach_stage, placing.attach_ivar
        if parent is not None and any(demand.reader.stage in self._displaced for demand in demands):
            self._displaced.add(stage)
        is_whole = stage in self.plan.definitions.effectful or stage in self._displaced
        leaves_its_group = placing is not stage and (stage.is_output or parent is stage)
        if parent is None or axis is None or is_whole or leaves_its_group:
            if scan is not None and (is_argument or stage.is_output):
                raise stage.refusal(f"it is one step of {scan.stage.name!r}; pass the scan's result in its place")
            return scan, None if scan is None else scan.nest.innermost()

        def refusal(reason: str) -> TVMError:
            return stage.refusal(f"{_cannot_attach(stage)}: {reason}", placing.placed_at)

        places = self._loops_for(parent, axis)
        if not places:
            raise refusal(self._why_no_loop(parent, axis))
        host, loop = next((place for place in places if _encloses(place[1], demands)), places[0])
        if scan is not None and loops_between(scan.nest.innermost(), loop) is None:
            raise refusal(f"it needs the state of {scan.stage.name!r}, so it must stay inside that scan's time loop")
        return host, loop

    def _loops_for(self, parent: Stage, axis: IterVar) -> list[tuple[PlacedStage, Loop]]:
        """Return the planned loops that stand for `axis` of `parent`, each with its stage."""
        places = []
        for owner, leaf in self.plan.schedule.loops_for(parent, axis):
            host = self.plan.placed.get(owner)
            if host is not None and host.nest is not None:
                places.append((host, host.nest.loops[host.nest.leaves.index(leaf)]))
        return places

    def _why_no_loop(self, parent: Stage, axis: IterVar) -> str:
        host = self.plan.placed.get(parent)
        if host is not None:
            return "the loops of a hybrid script take no other stage" if host.nest is None else parent.why_absent(axis)
        return "that stage is inlined" if self.plan.definitions.is_inlined(parent) else "that stage does not read it"


def _cannot_attach(stage: Stage) -> str:
    placing: Any = stage.placing_stage()
    return f"cannot compute_at {placing.attach_ivar.var.name!r} of {placing.attach_stage.name!r}"


def _encloses(loop: Loop, demands: list[Demand]) -> bool:
    return all(loops_between(loop, demand.loop) is not None for demand in demands)


def _is_overgrown(box: Sequence[Span], loop: Loop | None) -> bool:
    """Return whether a region's formulas have multiplied along a chain of stages, as inlined indices can."""
    variables = {around.var for around in loops_down_to(loop)}
    return written_size([bound for span in box for bound in (span.min, span.extent)], variables) > _LARGEST_REGION
