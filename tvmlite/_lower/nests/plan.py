"""The plan of a kernel: each stage that has been given a place, and what it reads of those that have not."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.buffer import Buffer, decl_buffer
from tvmlite._core.ir.expr import Let, PrimExpr, ProducerLoad
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._core.ir.stmt import NOTHING, Stmt
from tvmlite._core.ir.walk import collect, uses
from tvmlite._lower.definitions.bodies import Definitions
from tvmlite._lower.loops import Loop
from tvmlite._lower.nests.arguments import Arguments
from tvmlite._lower.nests.nest import Nest, attributes_of
from tvmlite._lower.nests.region import Span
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
        self.definitions = Definitions(schedule, self.stages, arguments.broadcast(self.stages), analyzer)
        self.preconditions = [*arguments.shape_checks(), *self.definitions.preconditions]
        self.placed: dict[Stage, PlacedStage] = {}
        # The stages computed at the start of each iteration of a loop, consumers first.
        self.attached: dict[Loop, list[PlacedStage]] = {}
        self.demands: dict[Tensor, list[Demand]] = defaultdict(list)

    def demands_on(self, stage: Stage) -> list[Demand]:
        return [demand for tensor in stage.op.all_outputs() for demand in self.demands[tensor]]

    def locate(self, tensor: Tensor, indices: Sequence[PrimExpr]) -> Element:
        """Return where an element of a stored tensor is."""
        if isinstance(tensor.op, PlaceholderOp):
            return self.arguments.buffers[tensor], list(indices)
        return self.placed[self.schedule[tensor]].element(tensor.value_index, indices)


class PlacedStage:
    """A stage computed over `regions`, one for each output, in each iteration of `loop`, or once if that is None."""

    nest: Nest | None = None
    ring: Ring | None = None

    def __init__(self, plan: KernelPlan, stage: Stage, loop: Loop | None, regions: list[list[Span]]) -> None:
        self.plan, self.stage, self.loop, self.regions = plan, stage, loop, regions
        self.analyzer = plan.analyzer
        self.buffers = [
            plan.arguments.buffers.get(tensor) or self._own_buffer(tensor, spans)
            for tensor, spans in zip(stage.op.all_outputs(), regions)
        ]
        self.stmt: Stmt = NOTHING

    def _own_buffer(self, tensor: Tensor, spans: list[Span]) -> Buffer:
        stage, shape = self.stage, [span.capacity for span in spans]
        name = tensor.name if stage.is_added else stage.origin_op.output(tensor.value_index).name
        return decl_buffer(shape, tensor.dtype, name, strides=self._aligned_strides(shape), scope=stage.scope)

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
