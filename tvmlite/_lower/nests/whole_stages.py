"""The statements of the stages that always produce whole tensors: scans, extern operations and hybrid scripts."""

from collections.abc import Sequence
from functools import partial

from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import PrimExpr, ProducerLoad, Var
from tvmlite._core.ir.operators import as_index, minimum
from tvmlite._core.ir.stmt import BufferStore, Stmt, sequence
from tvmlite._core.ir.walk import collect, substitute
from tvmlite._lower.definitions.parts import is_known_in_bounds
from tvmlite._lower.guards import guarded
from tvmlite._lower.loops import Loop, nested
from tvmlite._lower.nests.allocation import with_attached
from tvmlite._lower.nests.declared_buffers import Binding
from tvmlite._lower.nests.hybrid_loops import schedule_hybrid
from tvmlite._lower.nests.nest import Nest
from tvmlite._lower.nests.plan import KernelPlan, PlacedStage
from tvmlite._lower.nests.region import Span
from tvmlite._lower.safety.bounds import BoundsChecker
from tvmlite._lower.safety.independence import serialize_dependent_loops
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor


def _loops_over(extents: Sequence[PrimExpr], parent: Loop | None) -> list[Loop]:
    loops: list[Loop] = []
    for axis, extent in enumerate(extents):
        loops.append(Loop(Var(f"ax{axis}", "int32"), as_index(0), extent, parent=loops[-1] if loops else parent))
    return loops


class ScanStage(PlacedStage):
    """Copies the first steps into the states, then loops over time. The updates are stages attached to that loop.

    S = scan(init, update)          for j in 0..m:
                                        S[0, j] = init[0, j]
                                    for t in 1..n:
                                        the stages of one step, which end in update
                                        for j in 0..m:
                                            S[t, j] = update[0, j]
    """

    nest: Nest

    def __init__(self, plan: KernelPlan, stage: Stage, loop: Loop | None, regions: list[list[Span]]) -> None:
        super().__init__(plan, stage, loop, regions)
        op = stage.op
        self.nest = Nest(stage, {op.scan_axis: op.scan_axis.dom}, loop, self.analyzer)
        time = self.nest.roots[op.scan_axis.var]
        self.firsts = [
            self._copy(init, buffer, [], [minimum(init.shape[0], length), *rest], loop)
            for init, buffer, (length, *rest) in zip(op.init, self.buffers, op.shapes)
        ]
        self.steps = [
            self._copy(update, buffer, [time], shape[1:], self.nest.innermost())
            for update, buffer, shape in zip(op.update, self.buffers, op.shapes)
        ]

    def _copy(
        self, source: Tensor, state: Buffer, step: list[PrimExpr], extents: list[PrimExpr], parent: Loop | None
    ) -> Stmt:
        """Return a copy of `source[*step, ...]` into the same place of `state`."""
        loops = _loops_over(extents, parent)
        indices = [*step, *(loop.var for loop in loops)]
        value = self.plan.definitions.resolve(source(*indices))
        self.demand([value], loops[-1] if loops else parent)
        return nested(loops, BufferStore(state, value, indices))

    def assemble(self) -> Stmt:
        nest = self.nest
        steps = nest.around(sequence(self.steps), 0, len(nest.loops), partial(with_attached, self.plan))
        return sequence([*self.firsts, guarded(nest.guards[0], steps)])


def _loops_of(stage: Stage) -> Stmt:
    """Return the statement of an extern operation. The operator library answers for its own concurrent loops."""
    if stage.all_iter_vars:
        return schedule_hybrid(stage)
    is_trusted = is_known_in_bounds(stage.op) or stage.op.attrs.get("independent")
    return stage.op.body if is_trusted else serialize_dependent_loops(stage.op.body)


class ExternStage(PlacedStage):
    """The user's statement, with its buffers bound to the storage of whole tensors."""

    def __init__(self, plan: KernelPlan, stage: Stage, loop: Loop | None, regions: list[list[Span]]) -> None:
        super().__init__(plan, stage, loop, regions)
        self.inputs = [plan.definitions.stored_as(tensor) for tensor in stage.op.inputs]
        for tensor in stage.op.inputs:
            producer = plan.schedule[tensor]
            if producer.versions[tensor.op] != len(producer.layouts):
                raise producer.refusal(f"transform_layout cannot reorder what {stage.name!r} reads through a buffer")
        body, checker = _loops_of(stage), BoundsChecker(stage.name, self.analyzer)
        self.body = plan.definitions.resolve(body if is_known_in_bounds(stage.op) else checker.statement(body))
        self.preconditions = checker.preconditions
        captured = [load.producer for load in collect(self.body, ProducerLoad)]
        for tensor in dict.fromkeys([*self.inputs, *captured]):
            loops = _loops_over(tensor.shape, loop)
            self.demand([tensor(*(inner.var for inner in loops))], loops[-1] if loops else loop)

    def assemble(self) -> Stmt:
        op = self.stage.op
        tensors = [*self.inputs, *op.all_outputs()]
        known = set(collect([size for tensor in tensors for size in tensor.shape], Var))
        known.update(param for param in self.plan.arguments.params if isinstance(param, Var))
        binding = Binding(f"extern {op.name!r}", self.analyzer, self.stage.refusal, lambda var: var not in known)
        for tensor, declared in zip(tensors, (*op.input_placeholders, *op.output_placeholders)):
            corner = self.plan.locate(tensor, [as_index(0)] * tensor.ndim)
            binding.bind(declared, corner, range(tensor.ndim), tensor.shape)
        body = binding.apply(self.body)
        self.plan.preconditions += [substitute(check, binding.values) for check in self.preconditions]
        return body
