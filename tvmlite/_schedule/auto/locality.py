"""Large intermediates are never whole: each part is computed just before the part of the result that needs it.

A *pipeline* of stencils runs row by row, and each stage keeps the few rows that its neighbours read. A group around
reductions, such as attention, runs in *bands* of rows that are tall enough for register tiles.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index
from tvmlite._core.ir.walk import collect, uses
from tvmlite._lower.loops import Loop
from tvmlite._lower.nests.region import Span, region
from tvmlite._schedule.auto.analysis import Context, varying
from tvmlite._schedule.auto.decisions import Tiling
from tvmlite._schedule.auto.readers import Readers
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor

# Here an unknown size is taken to be large, since storing too much costs more than cutting too soon.
_LARGE_SIZE = 1024
# The most rows that a stage of a pipeline keeps.
_TALLEST_WINDOW = 32
# A band pays where a reduction at least this long consumes the intermediate.
_LONG_REDUCTION = 128


class Group(NamedTuple):
    """`members` run inside the host's loops `outer` and `axis`. Each has its dimension that goes with `axis`.

    `overlap` is how many rows of a member one iteration of `axis` shares with the next, at most.
    """

    outer: list[IterVar]
    axis: IterVar
    members: dict[Stage, int]
    overlap: int = 0


def large_size(extent: PrimExpr) -> int:
    size = constant(extent)
    return _LARGE_SIZE if size is None else size


def large_bytes(tensor: Tensor) -> int:
    return math.prod(map(large_size, tensor.shape)) * get_dtype(tensor.dtype).itemsize


def is_stencil(context: Context, stage: Stage) -> bool:
    """Return whether a stage is elementwise or sums a window: no vector of an operand serves many rows."""
    axes = varying(stage.op.axis)
    moving = [read for read in context.summary(stage).reads if axes and read.uses(axes[-1])]
    return not stage.op.is_reduction or (bool(moving) and all(read.uses(axis) for read in moving for axis in axes))


class Footprints:
    """What one element of `host` needs of each producer that could run inside it."""

    def __init__(self, readers: Readers, host: Stage, may_move: Callable[[Stage], bool]) -> None:
        self.readers, self.context, self.host = readers, readers.context, host
        self.axes = varying(host.op.axis)
        self.stages = readers.group(host, may_move)[1:]
        self._boxes = {host: [Span(axis.var, as_index(1), as_index(1)) for axis in host.op.axis]}

    def _box(self, stage: Stage) -> list[Span]:
        if stage not in self._boxes:
            sweeps = [(read.indices, self._loops(reader)) for reader, read in self.readers.of[stage] if read]
            self._boxes[stage] = region(stage.op.shapes[0], sweeps, self.context.analyzer)
        return self._boxes[stage]

    def _loops(self, reader: Stage) -> list[Loop]:
        loops = [Loop(axis.var, axis.dom.min, axis.dom.extent) for axis in reader.op.reduce_axis]
        if reader is self.host:
            return loops
        return [*(Loop(axis.var, *span[:2]) for axis, span in zip(reader.op.axis, self._box(reader))), *loops]

    def _dimension(self, stage: Stage, axis: IterVar, most_rows: int = 1) -> int | None:
        """Return the one dimension of `stage` that moves with `axis` alone, if few rows of it are needed."""
        box, variables = self._box(stage), {other.var for other in self.axes}
        moving = [position for position, span in enumerate(box) if uses(span.min, axis.var)]
        if len(moving) != 1:
            return None
        span = box[moving[0]]
        is_alone = len(variables.intersection(collect(span.min, Var))) == 1
        return moving[0] if is_alone and (constant(span.extent) or math.inf) <= most_rows else None

    def _follows(self, stage: Stage, axis: IterVar) -> bool:
        """Return whether each iteration of `axis` needs a slice of `stage` that no other does."""
        position = self._dimension(stage, axis)
        if position is None:
            return False
        analyzer = self.context.analyzer
        line = analyzer.as_linear(self.context.unclamped(self._box(stage)[position].min), axis.var)
        return line is not None and bool(constant(line[0]))

    def _group(self, outer: Sequence[IterVar], axis: IterVar, admits: Callable[[Stage], bool], most_rows: int) -> Group:
        members: dict[Stage, int] = {}

        def take(stage: Stage) -> bool:
            if stage in self.stages and admits(stage) and all(self._follows(stage, other) for other in outer):
                position = self._dimension(stage, axis, most_rows)
                members.update({} if position is None else {stage: position})
            return stage in members

        self.readers.group(self.host, take)
        heights = [large_size(self._box(stage)[position].extent) for stage, position in members.items()]
        is_shared = not all(self._follows(stage, axis) for stage in members)
        return Group(list(outer), axis, members, max(max(heights, default=1) - 1, is_shared))

    def pipeline(self) -> Group | None:
        """Return the stencils that feed the host, with the outermost loop at which they stay in the cache."""
        room, found = self.context.machine.l2_bytes // 4, None
        if not is_stencil(self.context, self.host) or sum(map(_stored_bytes, self.stages)) <= room:
            return None
        for depth, axis in enumerate(self.axes[:-1] or self.axes):
            outer = self.axes[:depth]
            group = self._group(outer, axis, lambda stage: is_stencil(self.context, stage), _TALLEST_WINDOW)
            slices = math.prod(large_size(other.dom.extent) for other in outer)
            if sum(map(_stored_bytes, group.members)) <= room * slices:
                break
            found = group
            if group.overlap:
                break
        return found

    def band(self, tilings: Mapping[Stage, Tiling]) -> Group | None:
        """Return the stages around an intermediate that is larger than what it comes from, and is reduced away."""
        summed = (stage for stage in self.stages if any(reader.op.is_reduction for reader, _ in self.readers.of[stage]))
        large = [stage for stage in summed if _stored_bytes(stage) > self.context.machine.l2_bytes]
        for stage in sorted(large, key=_stored_bytes, reverse=True):
            followed = [axis for axis in self.axes if self._follows(stage, axis)]
            if not any(large_size(span.extent) >= _LONG_REDUCTION for span in self._box(stage)):
                continue
            for axis in sorted(followed, key=lambda axis: large_size(axis.dom.extent))[::-1]:
                # A few rows are one band, and without it threads can share their columns too.
                if self.context.expects_small and constant(axis.dom.extent) is None:
                    break
                outer = [other for other in followed if other is not axis]
                group = self._group(outer, axis, partial(self._follows, axis=axis), 1)
                if stage in group.members and self._gains(group, stage, tilings):
                    return group
        return None

    def fixed_axes(self, stage: Stage, group: Group) -> set[int]:
        """Return the dimensions of the host or a member that the outer loops of a group hold still."""
        return {position for axis in group.outer if (position := self._dimension(stage, axis)) is not None}

    def _gains(self, group: Group, intermediate: Stage, tilings: Mapping[Stage, Tiling]) -> bool:
        stages, size = [self.host, *group.members], _stored_bytes(intermediate)
        if not any(map(self.context.sharing_axes, stages)) and size < 4 * _stored_bytes(self.host):
            return False
        if not all(self._keeps_its_pace(stage, tilings.get(stage), group) for stage in stages):
            return False
        # Every band reads the other operands of the products again.
        reads = (read for stage in stages for read in self.context.summary(stage).reads)
        return all(large_bytes(read.tensor) <= size for read in reads)

    def _keeps_its_pace(self, stage: Stage, tiling: Tiling | None, group: Group) -> bool:
        """Return whether one iteration of the outer loops leaves a stage its vectors, and a product its rows."""
        axes, sharing = stage.op.axis, self.context.sharing_axes(stage)
        fixed = {axes[position] for position in self.fixed_axes(stage, group)}
        needed = varying(axes)[-1:]
        if tiling is not None and sharing:
            in_tile = [position for position in (tiling.row_axis, tiling.column_axis) if position is not None]
            # Bands of a batch would leave a small one to a single thread.
            if self._dimension(stage, group.axis) not in in_tile:
                return False
            needed += [axes[position] for position in in_tile]
        is_long = large_size(group.axis.dom.extent) >= _LONG_REDUCTION
        return fixed.isdisjoint(needed) and (is_long or fixed.isdisjoint(sharing))


def _stored_bytes(stage: Stage) -> int:
    return sum(map(large_bytes, stage.op.all_outputs()))
