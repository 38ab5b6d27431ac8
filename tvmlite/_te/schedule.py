"""A schedule: a stage for each operation, and the primitives that add stages."""

from collections.abc import Sequence
from copy import deepcopy
from typing import TYPE_CHECKING

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import PrimExpr, ProducerLoad
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import has_effects
from tvmlite._core.ir.walk import collect
from tvmlite._core.portable import Portable
from tvmlite._te.derived_operations import cached, factored
from tvmlite._te.operations import ComputeOp, ExternOp, ScanOp, data_axis
from tvmlite._te.relations import innermost_part
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Operation, Results, Tensor, as_list, as_operation, post_order_ops, producers_first

if TYPE_CHECKING:
    from tvmlite._runtime.measuring.tuning_report import TuningReport

Tensors = Tensor | Sequence[Tensor]
# A tensor stands for its operation.
Operations = Operation | Tensor | Sequence[Operation | Tensor]


class Schedule(Portable):
    """How and where each operation behind `outputs` runs. Make one with `create_schedule`."""

    # What tuning gained, if `auto_schedule` was given time for it.
    tuning: "TuningReport | None" = None

    def __init__(self, outputs: Sequence[Operation]) -> None:
        self.outputs = list(outputs)
        self.stage_map = {op: Stage(op) for op in post_order_ops(outputs)}
        self.stages = list(self.stage_map.values())
        self.groups: list[Stage] = []
        # Another schedule of the same outputs, and the condition on sizes under which that one runs instead.
        self.alternative: tuple[PrimExpr, Schedule] | None = None
        for op in outputs:
            self.stage_map[op].is_output = True

    def __getitem__(self, key: Tensor | Operation) -> Stage:
        op = as_operation(key)
        stage = self.stage_map.get(op)
        if stage is None:
            # transform_layout makes an op without the schedule's knowledge.
            stage = next((known for known in self.stages if op in known.versions), None)
        if stage is None:
            names = [output.name for output in self.outputs]
            raise TVMValueError(
                f"{op.name!r} has no stage in this schedule, since none of its outputs {names} reads it"
            )
        self.stage_map[op] = stage
        return stage

    def __repr__(self) -> str:
        return f"Schedule({[op.name for op in self.outputs]})"

    def _add(self, op: Operation, beside: Stage, offset: int) -> Stage:
        stage = self.stage_map[op] = Stage(op)
        stage.group, stage.is_added = beside.group, True
        self.stages.insert(self.stages.index(beside) + offset, stage)
        if stage.group is not None:
            stage.group.num_child_stages += 1
        return stage

    def producers(self, stage: Stage) -> list[Stage]:
        """Return the stage of each tensor that `stage` reads."""
        return [self[tensor] for tensor in stage.op.input_tensors]

    def stored_indices(self, tensor: Tensor, indices: list[PrimExpr]) -> list[PrimExpr]:
        """Return where an element of `tensor` is after the changes of layout that its stage has had since."""
        stage = self[tensor]
        for layout in stage.layouts[stage.versions[tensor.op] :]:
            indices = layout.apply(indices)
        return indices

    def loops_for(self, stage: Stage, axis: IterVar) -> list[tuple[Stage, IterVar]]:
        """Return the loops that stand for `axis` of `stage` after all later primitives, the nearest of kin first."""
        places = [(stage, axis)]
        for owner, old in places:
            for replacement in owner._replacements:
                heir = replacement.heir(old)
                if heir is not None and (self[replacement.op], heir) not in places:
                    places.append((self[replacement.op], heir))
        loops = ((owner, innermost_part(owner.relations, old)) for owner, old in places)
        return [(owner, loop) for owner, loop in loops if loop in owner._leaves]

    def original_of(self, tensor: Tensor) -> Tensor:
        """Return the tensor of which `cache_read` made `tensor` a copy, or else `tensor`."""
        while (stage := self[tensor]).is_added and tensor.op is stage.origin_op and _is_copy(stage.origin_op):
            (tensor,) = stage.origin_op.input_tensors
        return tensor

    def cache_read(self, tensor: Tensor, scope: str, readers: Operations) -> Tensor:
        """Add a copy of `tensor`, which `readers` read in its place. Return the copy."""
        if not isinstance(tensor, Tensor):
            raise TVMTypeError(f"cache_read needs a tensor, got {type(tensor).__name__}")
        source, stages = self[tensor], list(dict.fromkeys(self[reader] for reader in as_list(readers)))

        def is_source(read: Tensor) -> bool:
            versions = source.versions
            return versions.get(read.op) == versions[tensor.op] and read.value_index == tensor.value_index

        for stage in stages:
            if not any(map(is_source, stage.op.input_tensors)):
                inputs = [read.name for read in stage.op.input_tensors]
                raise stage.refusal(f"cache_read needs a reader of {tensor.name!r}, but this stage reads {inputs}")
        copy = self._add_copy(tensor, scope)
        for stage in stages:
            self._redefine(stage, stage.op._with_inputs(lambda read: copy if is_source(read) else read))
        return copy

    def cache_load(self, reader: Stage, position: int, scope: str) -> Tensor:
        """Do as `cache_read` for one of the reads, since a product of a tensor with itself reads it in two orders."""
        load = collect(reader.op.body, ProducerLoad)[position]
        copy = self._add_copy(load.producer, scope)
        self._redefine(reader, reader.op._with_loads(lambda other: copy(*load.indices) if other is load else None))
        return copy

    def restate(self, stage: Stage, op: ComputeOp) -> None:
        """Give `stage` another definition of the same values. A new input gets a stage, with no bounds checks."""
        for source in dict.fromkeys(tensor.op for tensor in op.input_tensors if tensor.op not in self.stage_map):
            self._add(source, stage, 0).defined_by = None
        op._derive_from(stage.op, {})
        stage._restart(op)
        self.stage_map[op] = stage

    def _add_copy(self, tensor: Tensor, scope: str) -> Tensor:
        axes = [data_axis(f"ax{n}", size) for n, size in enumerate(tensor.shape)]
        copy = ComputeOp(f"{tensor.name}.{scope}", "", None, axes, [tensor(*axes)])
        stage = self._add(copy, self[tensor], 1)
        stage.scope, stage.defined_by = scope, None
        return copy.output(0)

    def _redefine(self, stage: Stage, op: Operation) -> None:
        stage._redefine(op)
        self.stage_map[op] = stage

    def _computing_stage(self, primitive: str, tensor: Tensors) -> Stage:
        tensors = as_list(tensor)
        if not tensors or not all(isinstance(one, Tensor) for one in tensors):
            raise TVMTypeError(f"{primitive} needs a tensor, or a list of one op's outputs, got {tensor!r}")
        stage = self[tensors[0]]
        if any(self[one] is not stage for one in tensors):
            raise stage.refusal(f"{primitive} needs outputs of one op, got {[one.name for one in tensors]}")
        if not isinstance(stage.op, ComputeOp):
            raise stage.refusal(f"{primitive} needs a stage that te.compute defines")
        return stage

    def _move_definition(self, stage: Stage, moved: ComputeOp, rest: ComputeOp) -> Stage:
        added = self._add(moved, stage, 0)
        added.defined_by, stage.defined_by = stage.defined_by, None
        # The loops are gone, but the sizes that they were split by must still be valid.
        moved.requirements = stage.split_requirements()
        stage._restart(rest)
        self.stage_map[rest] = stage
        return added

    def cache_write(self, tensor: Tensors, scope: str) -> Results:
        """Compute `tensor` in a new stage, laid out in the order of its present loops, and copy it from there.

        Return the new tensor, or a list of them for a list of one op's outputs.
        """
        stage = self._computing_stage("cache_write", tensor)
        cache, copy = cached(stage, scope)
        self._move_definition(stage, cache, copy).scope = scope
        if isinstance(tensor, Tensor):
            return cache.output(tensor.value_index)
        return [cache.output(one.value_index) for one in tensor]

    def rfactor(self, tensor: Tensors, axis: IterVar, factor_axis: int = 0) -> Results:
        """Turn the reduction loop `axis` into dimension `factor_axis` of a tensor of partial results.

        Return that tensor, or a list for a reduction of tuples. `tensor`'s stage then combines the partial results.
        """
        stage = self._computing_stage("rfactor", tensor)
        stage._position("rfactor", axis)
        if axis.iter_type != IterVar.CommReduce:
            raise stage.refusal(f"rfactor needs a reduction axis, but {axis.var.name!r} is a data axis")
        factor_axis = stage._integer("the factor_axis of rfactor", factor_axis)
        places = len(stage.op.axis) + 1
        if not -places <= factor_axis < places:
            raise stage.refusal(
                f"rfactor of {axis.var.name!r} needs a factor_axis from {-places} to {places - 1}, got {factor_axis}"
            )
        partial, total = factored(stage, axis, factor_axis % places)
        self._move_definition(stage, partial, total)
        return partial._results()

    def create_group(self, outputs: Operations, inputs: Operations, include_inputs: bool = False) -> Stage:
        """Return a stage that stands for all those between `inputs` and `outputs`, to place them together."""
        boundary = {self[tensor] for tensor in as_list(inputs)}
        inside = set(boundary)
        members = []
        roots = [self[tensor] for tensor in as_list(outputs)]
        for stage in producers_first(roots, lambda stage: [] if stage in boundary else self.producers(stage)):
            if stage in boundary and not include_inputs:
                continue
            if stage in boundary or any(producer in inside for producer in self.producers(stage)):
                inside.add(stage)
                members.append(stage)
        group = Stage(None)
        group.group = self._adopt_into(group, members)
        self.groups.append(group)
        for around in group, *group._groups()[:1]:
            around.num_child_stages = sum(member.group is around for member in (*self.stages, *self.groups))
        return group

    def _adopt_into(self, group: Stage, members: list[Stage]) -> Stage | None:
        """Make `group` the parent of `members`, or of the groups that they fill. Return the group around them all."""
        chains = [[member, *member._groups()] for member in members]
        others = {around for stage in self.stages if stage not in members for around in stage._groups()}
        tops = [next(link for link in reversed(chain) if link not in others) for chain in chains]
        parents = {top.group for top in tops}
        if len(parents) > 1:
            raise members[0].refusal("create_group would overlap another group; groups must nest")
        for top in tops:
            top.group = group
        return parents.pop() if parents else None

    def normalize(self) -> "Schedule":
        """Return a copy that can be changed without changing this schedule."""
        return deepcopy(self)


def _is_copy(op: ComputeOp) -> bool:
    sources = op.input_tensors
    return len(sources) == 1 and sources[0].ndim == len(op.axis) and op.body[0] is sources[0](*op.axis)


def create_schedule(ops: Operations) -> Schedule:
    """Return the default schedule of an operation or a list of them: each in turn, with its loops in order."""
    outputs = list(dict.fromkeys(as_operation(op) for op in as_list(ops)))
    if not outputs:
        raise TVMValueError("create_schedule needs at least one operation")
    return Schedule(outputs)


def AutoInlineInjective(sch: Schedule) -> None:
    """Inline every stage that is not a reduction, unless it is an output, is scheduled already or must be stored."""
    keep = {stage.attach_stage for stage in sch.stages}
    for stage in sch.stages:
        if isinstance(stage.op, ExternOp | ScanOp):
            keep.update(sch.producers(stage))
    for stage in sch.stages:
        is_scheduled = stage.relations or stage.iter_var_attrs or stage.placed_at or stage.reordered_at
        if type(stage.op) is not ComputeOp or stage.is_output or is_scheduled or stage in keep:
            continue
        if not stage.op.is_reduction and not any(map(has_effects, stage.op.body)):
            stage.compute_inline()
