"""Who reads each stored stage, and so which stages can run inside another's loops."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from tvmlite._core.ir.expr import PrimExpr, ProducerLoad, Reduce
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._core.ir.walk import collect, uses
from tvmlite._schedule.auto.analysis import Context, Read, extent_of, varying
from tvmlite._te.operations import ComputeOp
from tvmlite._te.stage import Stage

# No more stages than this run inside one.
_MOST_MEMBERS = 32

# For each axis of a reduction, the axes of its host that it stands for.
HostAxes = dict[IterVar, list[IterVar]]


class Readers:
    """The reads of each stored stage by other stored ones. A read of None keeps its producer whole."""

    def __init__(self, context: Context) -> None:
        self.context, self.schedule = context, context.schedule
        self.of: dict[Stage, list[tuple[Stage, Read | None]]] = defaultdict(list)
        for stage in self.schedule.stages:
            if stage.is_inlined:
                continue
            reads = context.summary(stage).reads if isinstance(stage.op, ComputeOp) else []
            for read in reads:
                self.of[self.schedule[read.tensor]].append((stage, read))
            for producer in self._other_producers(stage):
                self.of[producer].append((stage, None))

    def _other_producers(self, stage: Stage) -> list[Stage]:
        """Return what a stage reads outside its innermost loop, as a reduction does for its init."""
        if not isinstance(stage.op, ComputeOp):
            return self.schedule.producers(stage)
        first = stage.op.body[0]
        loads = collect([*first.init, *first.axis], ProducerLoad) if isinstance(first, Reduce) else []
        return [self.schedule[read.tensor] for load in loads for read in self.context.expand(load).reads]

    def producers(self, stage: Stage) -> list[Stage]:
        """Return the stored stages that `stage` reads, itself or through inlined ones."""
        return list(dict.fromkeys(self.schedule[read.tensor] for read in self.context.summary(stage).reads))

    def are_among(self, producer: Stage, stages: Collection[Stage]) -> bool:
        return all(read is not None and reader in stages for reader, read in self.of[producer])

    def group(self, host: Stage, admits: Callable[[Stage], bool]) -> list[Stage]:
        """Return `host`, and after their readers the producers that `admits` and that nothing else reads."""
        members = [host]
        for member in members:
            for producer in self.producers(member):
                is_open = producer not in members and len(members) <= _MOST_MEMBERS
                if is_open and self.are_among(producer, members) and admits(producer):
                    members.append(producer)
        return members

    def shared_prefix(self, producer: Stage) -> int:
        """Return how many leading axes `producer` has in common with each reader."""
        count = len(producer.op.axis)
        for reader, read in self.of[producer]:
            pairs = zip(read.indices if read else (), reader.op.axis, producer.op.axis)
            same = [
                index is theirs.var or (is_const(theirs.dom.extent, 1) and is_const(own.dom.extent, 1))
                for index, theirs, own in pairs
            ]
            count = min(count, [*same, False].index(False))
        return count

    def host_axes(self, host: Stage, reduction: Stage) -> HostAxes | None:
        """Return how the axes correspond, if `host` is the only reader of `reduction` and reads it one to one."""
        own, theirs = varying(reduction.op.axis), varying(host.op.axis)
        found: HostAxes = {}
        for reader, read in self.of[reduction]:
            if reader is not host or read is None:
                return None
            for axis, index in zip(reduction.op.axis, read.indices):
                if axis in own:
                    others = [other for other in theirs if uses(index, other.var)]
                    if not self._runs_over(index, others, axis) or found.setdefault(axis, others) != others:
                        return None
        taken = [other for others in found.values() for other in others]
        is_one_to_one = len(set(taken)) == len(taken) == len(theirs)
        return found if is_one_to_one and (not own or found[own[-1]][-1] is theirs[-1]) else None

    def _runs_over(self, index: PrimExpr, axes: Sequence[IterVar], whole: IterVar) -> bool:
        """Return whether `index` counts the iterations of nested `axes`, which are as many as those of `whole`."""
        if len(axes) == 1:
            return index is axes[0].var and whole.dom.extent is axes[0].dom.extent
        position = as_index(0)
        for axis in axes:
            position = position * axis.dom.extent + axis.var
        is_equal = self.context.analyzer.can_prove_equal
        return bool(axes) and is_equal(index, position) and is_equal(extent_of(axes), whole.dom.extent)
