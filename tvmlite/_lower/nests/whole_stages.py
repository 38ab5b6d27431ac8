"""The statements of the stages that always produce whole tensors: scans, extern operations and hybrid scripts."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.operators import as_index, minimum
from tvmlite._core.ir.stmt import BufferStore, Stmt, sequence
from tvmlite._core.ir.walk import collect, substitute
from tvmlite._lower.definitions.bodies import is_vouched_for
from tvmlite._lower.guards import guarded
from tvmlite._lower.loops import Loop
from tvmlite._lower.nests.allocation import with_attached
from tvmlite._lower.nests.declared_buffers import Binding
from tvmlite._lower.nests.hybrid_loops import schedule_hybrid
from tvmlite._lower.nests.nest import Nest
from tvmlite._lower.nests.plan import Reads, Realization, reads_in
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


class _Copy:
    """A copy of `source[*step, ...]` into the same place of a scan's output."""

    def __init__(
        self, owner: Realization, output: int, source: Tensor, step: list[PrimExpr], extents: list[PrimExpr],
        parent: Loop | None,
    ) -> None:  # fmt: skip
        self.loops = _loops_over(extents, parent)
        indices = [*step, *(loop.var for loop in self.loops)]
        self.value = owner.kernel.definitions.resolve(source(*indices))
        self.innermost = self.loops[-1] if self.loops else parent
        self.stmt: Stmt = BufferStore(owner.buffers[output], self.value, indices)
        for loop in reversed(self.loops):
            self.stmt = loop.around(self.stmt)


class ScanStage(Realization):
    """Copies the first steps into the states, then loops over time. The updates are stages attached to that loop."""

    nest: Nest

    def __init__(self, stage: Stage, loop: Loop | None, regions: list[list[Span]], kernel: Any) -> None:
        super().__init__(stage, loop, regions, kernel)
        op = stage.op
        self.nest = Nest(stage, {op.scan_axis: op.scan_axis.dom}, loop, self.analyzer)
        time, self.firsts, self.steps = self.nest.roots[op.scan_axis.var], [], []
        for output, (init, update) in enumerate(zip(op.init, op.update)):
            length, *rest = op.output(output).shape
            self.firsts.append(_Copy(self, output, init, [], [minimum(init.shape[0], length), *rest], loop))
            self.steps.append(_Copy(self, output, update, [time], rest, self.nest.innermost()))

    def reads(self) -> Reads:
        for copy in (*self.firsts, *self.steps):
            yield from reads_in(copy.value, copy.innermost)

    def assemble(self) -> Stmt:
        nest = self.nest
        steps = nest.around(sequence(copy.stmt for copy in self.steps), 0, len(nest.loops), with_attached)
        return sequence([*(copy.stmt for copy in self.firsts), guarded(nest.guards[0], steps)])


def _loops_of(stage: Stage) -> Stmt:
    """Return the statement of an extern operation. The operator library answers for its own concurrent loops."""
    if stage.all_iter_vars:
        return schedule_hybrid(stage)
    is_trusted = is_vouched_for(stage.op) or stage.op.attrs.get("independent")
    return stage.op.body if is_trusted else serialize_dependent_loops(stage.op.body)


class ExternStage(Realization):
    """The user's statement, with its buffers bound to the storage of whole tensors."""

    def __init__(self, stage: Stage, loop: Loop | None, regions: list[list[Span]], kernel: Any) -> None:
        super().__init__(stage, loop, regions, kernel)
        self.inputs = [kernel.definitions.stored_as(tensor) for tensor in stage.op.inputs]
        for tensor in stage.op.inputs:
            producer = kernel.schedule[tensor]
            if producer.versions[tensor.op] != len(producer.layouts):
                raise producer.refusal(f"transform_layout cannot reorder what {stage.name!r} reads through a buffer")
        body = _loops_of(stage)
        if not is_vouched_for(stage.op):
            checker = BoundsChecker(stage.name, self.analyzer)
            body = checker.statement(body)
            self.preconditions = checker.preconditions
        else:
            self.preconditions = []
        self.body = kernel.definitions.resolve(body)

    def reads(self) -> Reads:
        captured = [tensor for tensor, _ in reads_in(self.body, None)]
        for tensor in dict.fromkeys([*self.inputs, *captured]):
            loops = _loops_over(tensor.shape, self.loop)
            yield from reads_in(tensor(*(loop.var for loop in loops)), loops[-1] if loops else self.loop)

    def assemble(self) -> Stmt:
        op = self.stage.op
        tensors = [*self.inputs, *op.all_outputs()]
        known = set(collect([size for tensor in tensors for size in tensor.shape], Var)) | self.kernel.scalars
        binding = Binding(f"extern {op.name!r}", self.analyzer, self.stage.refusal, lambda var: var not in known)
        for tensor, declared in zip(tensors, (*op.input_placeholders, *op.output_placeholders)):
            parent, origin = self.kernel.locate(tensor, [as_index(0)] * tensor.ndim)
            binding.bind(declared, parent, origin, range(tensor.ndim), tensor.shape)
        body = binding.apply(self.body)
        self.kernel.preconditions += [substitute(check, binding.values) for check in self.preconditions]
        return body
