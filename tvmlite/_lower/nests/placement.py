"""From a schedule to one statement on buffers.

Consumers are planned first, since their loops decide which region each producer computes. Statements are then
assembled producers first, since a producer's goes inside its consumer's.
"""

from collections import defaultdict
from collections.abc import Sequence

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import BufferLoad, PrimExpr, ProducerLoad, Var
from tvmlite._core.ir.intrinsics import message, quoted
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.stmt import NOTHING, AssertStmt, AttrStmt, Stmt, sequence
from tvmlite._core.ir.walk import rewrite
from tvmlite._lower.definitions.bodies import Definitions
from tvmlite._lower.definitions.inlining import written_size
from tvmlite._lower.definitions.scans import scan_body
from tvmlite._lower.loops import Loop
from tvmlite._lower.nests.allocation import with_shared_storage
from tvmlite._lower.nests.arguments import Arguments
from tvmlite._lower.nests.compute_stage import ComputeStage
from tvmlite._lower.nests.plan import Realization
from tvmlite._lower.nests.region import Access, Span, loops_inside, region, whole
from tvmlite._lower.nests.whole_stages import ExternStage, ScanStage
from tvmlite._te.operations import ComputeOp, PlaceholderOp, ScanOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor, producers_first

Readers = Sequence[tuple[Realization, Access]]
# The greatest `written_size` of the region of a stage that is computed at another, which is itself in a loop.
_LARGEST_REGION = 1000


class KernelPlan:
    """Where each stage of a schedule runs, over what region, and in what storage."""

    def __init__(self, schedule: Schedule, arguments: Arguments, analyzer: Analyzer, simple_mode: bool = False) -> None:
        self.schedule, self.argument_buffers, self.analyzer = schedule, arguments.buffers, analyzer
        self.simple_mode = simple_mode
        self.scalars = {param for param in arguments.params if isinstance(param, Var)}
        self.preconditions = self._bound_shape_checks()
        self.stages = producers_first([schedule[op] for op in schedule.outputs], schedule.producers)
        self.definitions = Definitions(schedule, self.stages, self._broadcast_inputs(), analyzer)
        self.preconditions += self.definitions.preconditions
        self.accesses: dict[Tensor, list[tuple[Realization, Access]]] = defaultdict(list)
        self._realized: dict[Stage, Realization] = {}
        # The stages that are stored whole to cut a chain, and those that had to leave their loops to feed them.
        self._displaced = set(self.definitions.cuts)
        self._scan_around: dict[Stage, Stage] = {}
        # For a stage at any depth, the root stage whose statement holds it.
        self._root_of: dict[Realization, Realization] = {}
        for stage in self.stages:
            if isinstance(stage.op, ScanOp):
                updates, states = ([schedule[t] for t in ts] for ts in (stage.op.update, stage.op.state_placeholder))
                for member in scan_body(updates, states, schedule.producers):
                    self._scan_around.setdefault(member, stage)
        for stage in reversed(self.stages):
            self._plan(stage)

    def _bound_shape_checks(self) -> list[Stmt]:
        checks: list[Stmt] = []
        for tensor, buffer in self.argument_buffers.items():
            for axis, (size, given) in enumerate(zip(tensor.shape, buffer.shape)):
                if size is not given:
                    text = f"argument {quoted(tensor.name)} must have size {{0}} along axis {axis}, got {{1}}"
                    checks.append(AssertStmt(size.equal(given), message(text, size, given), NOTHING))
        return checks

    def _broadcast_inputs(self) -> set[Tensor]:
        broadcast = {tensor for tensor, buffer in self.argument_buffers.items() if buffer.buffer_type}
        for stage in self.stages if broadcast else ():
            copies = stage.is_added and stage.defined_by is None and broadcast.intersection(stage.op.input_tensors)
            if copies or (stage.layouts and stage.op.output(0) in broadcast):
                raise stage.refusal("an auto_broadcast argument has no shape of its own to cache or to transform")
        return broadcast

    def locate(self, tensor: Tensor, indices: Sequence[PrimExpr]) -> tuple[Buffer, list[PrimExpr]]:
        """Return the buffer that holds `tensor`, and where in it the element at `indices` is."""
        if isinstance(tensor.op, PlaceholderOp):
            return self.argument_buffers[tensor], list(indices)
        return self._realized[self.schedule[tensor]].place_of(tensor.value_index, indices)

    def is_inside(self, tensor: Tensor, loop: Loop) -> bool:
        """Return whether `tensor` is computed inside `loop`."""
        realized = self._realized.get(self.schedule[tensor])
        return realized is not None and loops_inside(loop, Access((), realized.loop)) is not None

    def _plan(self, stage: Stage) -> None:
        outputs = stage.op.all_outputs()
        is_argument = any(tensor in self.argument_buffers for tensor in outputs)
        readers = [entry for tensor in outputs for entry in self.accesses.get(tensor, ())]
        if isinstance(stage.op, PlaceholderOp):
            if readers and not is_argument:
                raise TVMValueError(
                    f"{readers[0][0].stage.name!r} reads the placeholder {stage.name!r}, which is not in args"
                )
            return
        if self.definitions.is_inlined(stage):
            if is_argument:
                raise stage.refusal(
                    "cannot inline a tensor that is in args, which must be stored", stage.placing_stage().placed_at
                )
            return
        parent, loop = self._attachment(stage, is_argument, readers)
        regions = self._regions(stage, loop, readers)
        if parent is not None and parent.loop is not None and _is_overgrown(regions[0], loop):
            self._displaced.add(stage)
            parent, loop = self._attachment(stage, is_argument, readers)
            regions = self._regions(stage, loop, readers)
        kind = (
            ScanStage
            if isinstance(stage.op, ScanOp)
            else ComputeStage
            if isinstance(stage.op, ComputeOp)
            else ExternStage
        )
        realized = self._realized[stage] = kind(stage, loop, regions, self)
        self._root_of[realized] = realized if parent is None else self._root_of[parent]
        if loop is not None:
            loop.attached.append(realized)
        for tensor, access in realized.reads():
            self.accesses[tensor].append((realized, access))

    def _regions(self, stage: Stage, loop: Loop | None, readers: Readers) -> list[list[Span]]:
        """Return what `stage` must compute of each output, in an iteration of `loop`."""
        outputs = stage.op.all_outputs()
        accesses = [] if loop is None else [self._within(stage, loop, *entry) for entry in readers]
        if loop is None or not isinstance(stage.op, ComputeOp):
            return [whole(tensor.shape) for tensor in outputs]
        return [region(outputs[0].shape, accesses, self.analyzer)] * len(outputs)

    def _attachment(self, stage: Stage, is_argument: bool, readers: Readers) -> tuple[Realization | None, Loop | None]:
        """Return the stage and the loop at which `stage` is computed."""
        placer, scan = (
            stage.placing_stage(),
            self._realized[self._scan_around[stage]] if stage in self._scan_around else None,
        )
        if placer.attach_stage and any(reader.stage in self._displaced for reader, _ in readers):
            self._displaced.add(stage)
        is_whole = stage in self.definitions.effectful or stage in self._displaced
        parent, axis = None if is_whole else placer.attach_stage, placer.attach_ivar
        if parent is None or axis is None or (placer is not stage and (stage.is_output or parent is stage)):
            if scan is not None and (is_argument or stage.is_output):
                raise stage.refusal(f"it is one step of {scan.stage.name!r}; pass the scan's result in its place")
            return (None, None) if scan is None or scan.nest is None else (scan, scan.nest.innermost())

        def refusal(reason: str) -> TVMError:
            where = f"cannot compute_at {axis.var.name!r} of {parent.name!r}"
            return stage.refusal(f"{where}: {reason}", placer.placed_at)

        if is_argument:
            raise refusal("a tensor that is in args must be stored whole")
        places = self._places(parent, axis)
        if not places:
            raise refusal(self._why_no_place(parent, axis))
        host, loop = next((place for place in places if _encloses(place[1], readers)), places[0])
        if scan is not None and scan.nest is not None and loops_inside(scan.nest.innermost(), Access((), loop)) is None:
            raise refusal(f"it needs the state of {scan.stage.name!r}, so it must stay inside that scan's time loop")
        return host, loop

    def _places(self, parent: Stage, axis: IterVar) -> list[tuple[Realization, Loop]]:
        """Return the planned loops that stand for `axis` of `parent`, each with its stage."""
        places = []
        for owner, leaf in self.schedule.loops_for(parent, axis):
            host = self._realized.get(owner)
            if host is not None and host.nest is not None:
                places.append((host, host.nest.loops[host.nest.leaves.index(leaf)]))
        return places

    def _why_no_place(self, parent: Stage, axis: IterVar) -> str:
        host = self._realized.get(parent)
        if host is None:
            return "that stage is inlined" if self.definitions.is_inlined(parent) else "that stage does not read it"
        return "the loops of a hybrid script take no other stage" if host.nest is None else parent.why_absent(axis)

    def _within(
        self, stage: Stage, loop: Loop, reader: Realization, access: Access
    ) -> tuple[Sequence[PrimExpr | None], list[Loop]]:
        """Return the indices of an access, and the loops between it and `loop`, where its producer is computed."""
        between = loops_inside(loop, access)
        if between is None:
            host = stage.placing_stage().attach_stage or self._scan_around[stage]
            raise stage.refusal(
                f"cannot compute_at {loop.var.name!r} of {host.name!r}: its consumer {reader.stage.name!r} reads it "
                "outside that loop, where the data cannot be seen",
                stage.placing_stage().placed_at,
            )
        return access.indices, between

    def statement(self) -> Stmt:
        """Return the whole kernel."""
        order = [self._realized[stage] for stage in self.stages if stage in self._realized]
        for realized in order:
            realized.stmt = realized.assemble()
        roots = {realized: place for place, realized in enumerate(order) if realized.loop is None}
        last_reader = {}
        for realized in roots:
            readers = (reader for t in realized.stage.op.all_outputs() for reader, _ in self.accesses.get(t, ()))
            last_reader[realized] = max(
                map(self._root_of.__getitem__, readers), key=roots.__getitem__, default=realized
            )
            realized.stmt = rewrite(realized.stmt, ProducerLoad, self._load)
        arguments = {buffer.data for buffer in self.argument_buffers.values()}
        body = sequence([*self.preconditions, with_shared_storage(list(roots), last_reader, arguments, self.analyzer)])
        return self._with_imports(body)

    def _load(self, load: ProducerLoad) -> PrimExpr:
        return BufferLoad(*self.locate(load.producer, load.indices))

    def _with_imports(self, body: Stmt) -> Stmt:
        """Imported code serves the whole kernel, even if the loop that named it has since been replaced."""
        imports = dict.fromkeys(entry for stage in self.stages for entry in stage.imports)
        for key, code in reversed(imports):
            body = AttrStmt(0, f"pragma_{key}", code, body)
        return body


def _encloses(loop: Loop, readers: Readers) -> bool:
    return all(loops_inside(loop, access) is not None for _, access in readers)


def _is_overgrown(box: Sequence[Span], loop: Loop | None) -> bool:
    """Return whether a region's formulas have multiplied along a chain of stages, as inlined indices can."""
    variables = {around.var for around in loops_inside(None, Access((), loop)) or ()}
    return written_size([bound for span in box for bound in (span.min, span.extent)], variables) > _LARGEST_REGION
