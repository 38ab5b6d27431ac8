"""What the scheduler knows of a stage: what it reads, with which strides, and what an element costs."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant, product
from tvmlite._core.ir import expr as tir
from tvmlite._core.ir.calls import MATH
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Call, Constant, IntImm, PrimExpr, ProducerLoad, Reduce, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import Node
from tvmlite._core.ir.operators import as_data, as_index, cast, is_const
from tvmlite._core.ir.walk import collect, contains, post_order, rewrite, substitute, uses
from tvmlite._schedule.auto.choices import Chooser
from tvmlite._targets.machine import Machine
from tvmlite._te.operations import ComputeOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor, producers_first

T = TypeVar("T")

# What a size that is known only at run time is taken to be.
TYPICAL_SIZE, _TYPICAL_WINDOW = 128, 3
# Arithmetic is counted in simple vector instructions.
MATH_COST, _DIVISION_COST = 20, 8
_CHEAP_MATH = {f"tir.{name}" for name in ("fabs", "floor", "ceil", "trunc", "nearbyint", "copysign", "fma")}
# Portable C has no vectors, but its compiler may find them in loops of this many iterations.
_PORTABLE_LANES = 4
# Up to this many rows, packing an operand costs about as much as it saves.
FEW_ROWS = 12
# The colours of a pixel, say.
FEW_CHANNELS = 4
# A reduction loop this short is written out.
SHORT_LOOP = 7
_DEEPEST_LOOK = 4


class Period(NamedTuple):
    """A read depends on an axis only through `axis // length`, and `in_panels` also as its last index, `axis % length`.

    The length is 0 if it depends on the axis in another way, or not at all.
    """

    length: int = 0
    in_panels: bool = False


class Read(NamedTuple):
    """A read of stored data, in terms of the reader's axes."""

    tensor: Tensor
    indices: tuple[PrimExpr, ...]

    def uses(self, axis: IterVar) -> bool:
        return any(uses(index, axis.var) for index in self.indices)

    def period(self, axis: IterVar) -> Period:
        cuts = collect(self.indices, (tir.FloorDiv, tir.FloorMod))
        lengths = {cut.b.value for cut in cuts if cut.a is axis.var and isinstance(cut.b, IntImm)}
        if len(lengths) != 1:
            return Period()
        *others, last = self.indices
        in_panels = isinstance(last, tir.FloorMod) and last.a is axis.var
        for index in others if in_panels else self.indices:
            if uses(rewrite(index, tir.FloorDiv, lambda cut: cut.b if cut.a is axis.var else None), axis.var):
                return Period()
        return Period(lengths.pop(), in_panels)


class Summary(NamedTuple):
    """A stage with its inlined producers expanded. `computed_with` has the variables that do more than address."""

    reads: list[Read]
    cost: int
    computed_with: dict[Var, None]


def size_of(extent: PrimExpr) -> int:
    """Return a constant extent, or a guess at a symbolic one."""
    return max(extent.value, 0) if isinstance(extent, IntImm) else TYPICAL_SIZE


def count_of(axes: Iterable[IterVar]) -> int:
    """Return the iterations of nested axes. Of several unknown reduction axes, all but one are taken for a window."""
    sizes = [(axis.iter_type, axis.dom.extent) for axis in axes]
    unknown = sum(kind == IterVar.CommReduce and not isinstance(size, IntImm) for kind, size in sizes)
    windows = max(unknown - 1, 0)
    return math.prod(size_of(size) for _, size in sizes) // TYPICAL_SIZE**windows * _TYPICAL_WINDOW**windows


def extent_of(axes: Iterable[IterVar]) -> PrimExpr:
    return product(axis.dom.extent for axis in axes)


def bytes_of(tensor: Tensor) -> int:
    return math.prod(map(size_of, tensor.shape)) * get_dtype(tensor.dtype).itemsize


def varying(axes: Iterable[IterVar]) -> list[IterVar]:
    """Return the axes that may be longer than 1."""
    return [axis for axis in axes if not is_const(axis.dom.extent, 1)]


def _terms_of(op: ComputeOp) -> list[PrimExpr]:
    """Return what a compute evaluates in its innermost loop."""
    first = op.body[0]
    return [*first.source, first.condition] if isinstance(first, Reduce) else op.body


def loads_of(op: ComputeOp) -> list[ProducerLoad]:
    return collect(_terms_of(op), ProducerLoad)


def axes_reusing(load: ProducerLoad, op: ComputeOp) -> list[IterVar]:
    """Return the data axes of `op` along which `load` reads the same element again."""
    return [axis for axis in varying(op.axis) if not uses(load, axis.var)]


def own_nodes(op: ComputeOp) -> list[Node]:
    """Return the nodes of a compute's arithmetic and its reads, but not those of their indices."""
    return post_order(_terms_of(op), lambda node: isinstance(node, ProducerLoad))


def cost_of(nodes: Sequence[Node]) -> int:
    total = 0
    for node in nodes:
        if isinstance(node, Call) and node.op.name.removeprefix("tir.") in MATH and node.op.name not in _CHEAP_MATH:
            total += MATH_COST
        elif not isinstance(node, ProducerLoad | Var | Constant):
            total += _DIVISION_COST if isinstance(node, tir.Div) else 1
    return total


class Context:
    """A schedule in the making, the machine that it is for, and what has been worked out so far."""

    def __init__(
        self, schedule: Schedule, machine: Machine, chooser: Chooser | None = None, expects_small: bool = False
    ) -> None:
        self.schedule, self.machine, self._chooser = schedule, machine, chooser
        self._numbers = {stage.op: number for number, stage in enumerate(schedule.stages)}
        # Whether to take unknown sizes to be small, and so not worth packing an operand or sweeping for.
        self.expects_small = expects_small
        # Conditions on those sizes, under which something that was done for large ones does not pay.
        self.small_if: list[PrimExpr] = []
        self.analyzer = Analyzer()
        self._summaries: dict[ComputeOp, Summary] = {}
        self._axes: set[Var] = set()

    def pick(self, stage: Stage, topic: str, candidates: Iterable[T]) -> T:
        """Return one of the ways to settle `topic` for a stage. The first is the model's."""
        if self._chooser is None:
            return next(iter(candidates))
        number = self._numbers.get(stage.defined_by or stage.origin_op, "copy")
        return self._chooser.pick(f"{number}.{topic}", candidates)

    def note_rows(self, axes: Iterable[IterVar]) -> None:
        """Note that an operand is prepared for the sake of the rows along `axes`, whose number may be unknown."""
        if not isinstance(rows := extent_of(axes), IntImm):
            self.small_if.append(rows <= FEW_ROWS)

    def lanes(self, *dtypes: str) -> int:
        """Return how many elements of the widest of `dtypes` fill a vector."""
        if self.machine.is_portable:
            return _PORTABLE_LANES
        # 16-bit floats are computed as float32.
        return min(self.machine.lanes("float32" if "float16" in dtype else dtype) for dtype in dtypes)

    def lanes_of(self, stage: Stage) -> int:
        """Return the lanes for an elementwise stage, which follow from what it reads too."""
        return self.lanes(*stage.op.dtypes, *(read.tensor.dtype for read in self.summary(stage).reads))

    def forget(self) -> None:
        """Drop what was worked out, after a change of layout or of inlining."""
        self._summaries.clear()

    def summary(self, stage: Stage) -> Summary:
        def inlined_inputs(reader: Stage) -> list[Stage]:
            producers = self.schedule.producers(reader)
            return [producer for producer in producers if producer.is_inlined and producer.op not in self._summaries]

        if stage.op not in self._summaries:
            for member in producers_first([stage], inlined_inputs):
                self._summaries[member.op] = self._summarize(member.op)
        return self._summaries[stage.op]

    def _summarize(self, op: ComputeOp) -> Summary:
        self._learn_axes(op)
        nodes = own_nodes(op)
        cost = cost_of(nodes)
        computed_with = dict.fromkeys(node for node in nodes if isinstance(node, Var))
        reads: dict[tuple[object, ...], Read] = {}
        for load in loads_of(op):
            expanded = self.expand(load)
            cost += expanded.cost
            computed_with.update(expanded.computed_with)
            reads.update(((read.tensor, *map(id, read.indices)), read) for read in expanded.reads)
        return Summary(list(reads.values()), min(cost, 1 << 20), computed_with)

    def expand(self, load: ProducerLoad) -> Summary:
        """Return what reading one element comes to."""
        producer, indices = self.schedule[load.producer], self.schedule.stored_indices(load.producer, load.indices)
        if not producer.is_inlined:
            return Summary([Read(producer.op.output(load.producer.value_index), tuple(indices))], 0, {})
        inner = self.summary(producer)
        values = {axis.var: index for axis, index in zip(producer.op.axis, indices)}
        reads = [
            Read(read.tensor, tuple(self.analyzer.simplify(substitute(index, values)) for index in read.indices))
            for read in inner.reads
        ]
        computed_with = collect([values.get(variable, variable) for variable in inner.computed_with], Var)
        return Summary(reads, inner.cost, dict.fromkeys(computed_with))

    def sharing_axes(self, stage: Stage) -> list[IterVar]:
        """Return the data axes of a product: those along which one of its operands is read again."""
        op = stage.op
        streamed = [read for read in self.summary(stage).reads if any(map(read.uses, op.reduce_axis))]
        is_read_once = any(all(map(read.uses, varying(op.root_axes()))) for read in streamed)
        if is_read_once and not isinstance(op.body[0].source[0], tir.Mul):
            # The peak of scores plus a mask that all heads share is no product.
            return []
        return [axis for axis in varying(op.axis) if len(streamed) > 1 and not all(r.uses(axis) for r in streamed)]

    def sliding_window(self, stage: Stage, row: IterVar | None) -> list[IterVar]:
        """Return the axis of a small window, if it has one along which a step reads what the next `row` does."""
        reduced, reads = varying(stage.op.reduce_axis), self.summary(stage).reads
        if row is None or not all((constant(axis.dom.extent) or math.inf) <= SHORT_LOOP for axis in reduced):
            return []
        # At an edge, a step along the columns that is not written out takes a gather, and narrow types have none.
        narrow = [index for read in reads if get_dtype(read.tensor.dtype).bits < 32 for index in read.indices]
        if collect(narrow, (tir.Min, tir.Max, tir.FloorMod)):
            return []
        moving = [(read, stride) for read in reads if read.uses(row) and (stride := self.stride(read, row)) is not None]
        return [axis for axis in reduced for read, stride in moving if self.stride(read, axis) is stride][-1:]

    def cost_without(self, op: ComputeOp, axis: IterVar) -> int:
        """Return the cost of the part of a compute's arithmetic that does not change along `axis`."""
        nodes = [node for node in own_nodes(op) if not uses(node, axis.var)]
        return cost_of(nodes) + sum(self.expand(node).cost for node in nodes if isinstance(node, ProducerLoad))

    def written_out(self, value: PrimExpr, through: Callable[[Stage], bool], depth: int = _DEEPEST_LOOK) -> PrimExpr:
        """Return `value` with definitions in place of reads, for the nearest producers that pass `through`."""

        def definition(load: ProducerLoad) -> PrimExpr | None:
            stage = self.schedule[load.producer]
            if not through(stage) or len(loads_of(stage.op)) > 2:
                return None
            indices = self.schedule.stored_indices(load.producer, load.indices)
            values = {axis.var: index for axis, index in zip(stage.op.axis, indices)}
            body = as_data(substitute(stage.op.body[load.producer.value_index], values))
            return self.written_out(body, through, depth - 1)

        return rewrite(value, ProducerLoad, definition) if depth else value

    def unclamped(self, index: PrimExpr) -> PrimExpr:
        """Return an index as it is away from the edges of its tensor."""

        def inside(clamp: tir.Min | tir.Max) -> PrimExpr | None:
            moving = [side for side in (clamp.a, clamp.b) if uses(side, self._axes)]
            return cast(moving[0], clamp.type) if len(moving) == 1 and clamp.type.is_index else None

        return rewrite(index, (tir.Min, tir.Max), inside)

    def _learn_axes(self, op: ComputeOp) -> None:
        for axis in op.root_axes():
            if axis.var not in self._axes and isinstance(axis.dom.extent, IntImm) and axis.dom.extent.value > 0:
                self.analyzer.bind(axis.var, axis.dom)
            self._axes.add(axis.var)

    def stride(self, read: Read, axis: IterVar) -> PrimExpr | None:
        """Return how many elements `read` moves for a step along `axis`, edges aside, or None if that varies."""
        if not read.uses(axis):
            return as_index(0)
        offset = as_index(0)
        for index, size in zip(read.indices, read.tensor.shape):
            offset = offset * size + self.unclamped(index)
        line = self.analyzer.as_linear(self.analyzer.simplify(offset), axis.var)
        return None if line is None else line[0]

    def constant_stride(self, read: Read, axis: IterVar) -> int | None:
        stride = self.stride(read, axis)
        return stride.value if isinstance(stride, IntImm) else None

    def are_contiguous(self, summary: Summary, outer: IterVar, inner: IterVar) -> bool:
        """Return whether every read treats two axes as one longer axis."""
        if inner.var in summary.computed_with or self._is_clamped(summary, inner):
            return False
        # Edges are found best along an axis of their own, unless what lies inside it cannot fill a vector.
        has_edges = outer.var in summary.computed_with or self._is_clamped(summary, outer)
        if has_edges and (inner.iter_type != IterVar.DataPar or size_of(inner.dom.extent) > FEW_CHANNELS):
            return False
        for read in summary.reads:
            long, short = self.stride(read, outer), self.stride(read, inner)
            if long is None or short is None or not self.analyzer.can_prove_equal(long, short * inner.dom.extent):
                return False
        return True

    def _is_clamped(self, summary: Summary, axis: IterVar) -> bool:
        indices = (index for read in summary.reads for index in read.indices if uses(index, axis.var))
        return any(
            contains(index, (tir.Min, tir.Max)) and self.analyzer.simplify(index) is not axis.var for index in indices
        )

    def columns(self, stage: Stage, axes: Sequence[IterVar]) -> list[IterVar]:
        """Return the last of `axes` that one vector can run along."""
        free = varying(axes)
        return self.contiguous_axes(self.summary(stage), free, free[-1]) if free else []

    def contiguous_axes(self, summary: Summary, axes: Sequence[IterVar], last: IterVar) -> list[IterVar]:
        """Return the longest stretch of `axes`, up to `last`, that every read treats as one axis."""
        run = [last]
        for axis in reversed(axes[: axes.index(last)]):
            if not self.are_contiguous(summary, axis, run[0]):
                break
            run.insert(0, axis)
        return run
