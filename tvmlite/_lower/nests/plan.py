"""The plan of a kernel: each stage that has been given a place, and what it reads of those that have not."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.expr import Let, PrimExpr, ProducerLoad
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._core.ir.stmt import NOTHING, ForKind, Stmt
from tvmlite._core.ir.walk import collect, uses
from tvmlite._lower.definitions.bodies import Definitions
from tvmlite._lower.loops import Loop, loops_between, loops_down_to
from tvmlite._lower.nests.arguments import Arguments
from tvmlite._lower.nests.launch import Launch
from tvmlite._lower.nests.nest import Nest, attributes_of
from tvmlite._lower.nests.region import Span, Sweep
from tvmlite._lower.nests.rolling import Ring
from tvmlite._te.operations import ComputeOp, PlaceholderOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor, producers_first

# A buffer, and the indices of one element in it.
Element = tuple[Buffer, list[PrimExpr]]


class Demand(NamedTuple):
    """A read by a placed stage, and the innermost loop around it. An index of None is unknown."""

    reader: "PlacedStage"
    indices: Sequence[PrimExpr | None]
    loop: Loop | None


class KernelPlan:
    """What the stages of one kernel share. `placement.py` fills it, from consumers to producers."""

    def __init__(self, schedule: Schedule, arguments: Arguments, analyzer: Analyzer, simple_mode: bool) -> None:
        self.schedule, self.arguments, self.analyzer, self.simple_mode = schedule, arguments, analyzer, simple_mode
        self.stages = producers_first([schedule[op] for op in schedule.outputs], schedule.producers)
        broadcast = arguments.broadcast(self.stages)
        self.definitions = Definitions(schedule, self.stages, arguments.buffers, broadcast, analyzer)
        self.preconditions = [*arguments.shape_checks(), *self.definitions.preconditions]
        self.placed: dict[Stage, PlacedStage] = {}
        # The stages computed at the start of each iteration of a loop, consumers first.
        self.attached: dict[Loop, list[PlacedStage]] = {}
        # The GPU kernel that each loop is inside, if any.
        self.launches: dict[Loop, Launch] = {}
        self.demands: dict[Tensor, list[Demand]] = defaultdict(list)

    def demands_on(self, stage: Stage) -> list[Demand]:
        return [demand for tensor in stage.op.all_outputs() for demand in self.demands[tensor]]

    def scope_of(self, stage: Stage, loop: Loop | None) -> str:
        """Return the scope of a stage at `loop`. In a GPU kernel, the default is the narrowest that holds its data."""
        if loop not in self.launches or stage.scope.partition(".")[0] not in ("", "global"):
            return stage.scope
        threads = {thread.var for thread in self.launches[loop].sharing("shared")}
        is_in_thread = any(around.var in threads for around in loops_down_to(loop))
        is_spread = any(axis.iter_type == IterVar.DataPar for axis in stage.bound_threads())
        return "local" if is_in_thread and not is_spread else "shared"

    def sweep(self, stage: Stage, loop: Loop | None, demand: Demand) -> Sweep | None:
        """Return a read with the loops over which one copy of `stage` serves it, or None if it is outside `loop`."""
        between, launch = loops_between(loop, demand.loop), demand.reader.launch
        if between is not None and launch is not None:
            threads = launch.sharing(self.scope_of(stage, loop) if loop in self.launches else "global")
            between = [*threads, *(inner for inner in between if inner.kind != ForKind.THREAD_BINDING)]
        return None if between is None else (demand.indices, between)

    def locate(self, tensor: Tensor, indices: Sequence[PrimExpr]) -> Element:
        """Return where an element of a stored tensor is."""
        if isinstance(tensor.op, PlaceholderOp):
            return self.arguments.buffers[tensor], list(indices)
        return self.placed[self.schedule[tensor]].element(tensor.value_index, indices)


class PlacedStage:
    """A stage computed over `regions`, one for each output, in each iteration of `loop`, or once if that is None."""

    nest: Nest | None = None
    ring: Ring | None = None
    launch: Launch | None = None

    def __init__(self, plan: KernelPlan, stage: Stage, loop: Loop | None, regions: list[list[Span]]) -> None:
        self.plan, self.stage, self.loop, self.regions = plan, stage, loop, regions
        self.analyzer = plan.analyzer
        given = plan.arguments.buffers if loop is None else {}
        self.buffers = [
            given.get(tensor) or self._own_buffer(tensor, spans)
            for tensor, spans in zip(stage.op.all_outputs(), regions)
        ]
        self.stmt: Stmt = NOTHING

    def _own_buffer(self, tensor: Tensor, spans: list[Span]) -> Buffer:
        stage, shape = self.stage, [span.capacity for span in spans]
        name = tensor.name if stage.is_added else stage.origin_op.output(tensor.value_index).name
        scope = self.plan.scope_of(stage, self.loop)
        return decl_buffer(shape, tensor.dtype, name, strides=self._aligned_strides(shape), scope=scope)

    def _aligned_strides(self, shape: list[PrimExpr]) -> list[PrimExpr]:
        """Return the strides that `storage_align` asks for, or none for a compact buffer."""
        axes = self.stage.op.axis if isinstance(self.stage.op, ComputeOp) else []
        asked = [attributes_of(self.stage, axis) for axis in axes]
        if not any(attributes.dim_align_factor for attributes in asked):
            return []
        strides, stride = [], as_index(1)
        for size, attributes in zip(reversed(shape), reversed(asked)):
            if attributes.dim_align_factor:
                stride = stride + (attributes.dim_align_offset - stride) % attributes.dim_align_factor
            strides.append(self.analyzer.simplify(stride))
            stride = stride * size
        return strides[::-1]

    def element(self, output: int, indices: Sequence[PrimExpr]) -> Element:
        starts = (span.min for span in self.regions[output])
        places = [at if is_const(start, 0) else at - start for at, start in zip(indices, starts)]
        if self.ring is not None:
            places[self.ring.axis] = indices[self.ring.axis] % self.ring.span.capacity
        return self.buffers[output], places

    def demand(self, values: Sequence[PrimExpr], loop: Loop | None) -> None:
        """Tell the producers that this stage evaluates `values` inside `loop`."""
        found = collect(values, (ProducerLoad, Let))
        # The variable of a Let has no value where a producer is computed, so an index that uses it may be anything.
        local = {node.var for node in found if isinstance(node, Let)}
        for load in found:
            if isinstance(load, ProducerLoad):
                indices = [None if local and uses(index, local) else index for index in load.indices]
                self.plan.demands[load.producer].append(Demand(self, indices, loop))

    def assemble(self) -> Stmt:
        """Return the statement. All producers have storage by now, and those attached here have statements."""
        raise NotImplementedError
