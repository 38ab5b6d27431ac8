"""StableHLO's gather and scatter, which relate the elements of two tensors through the same kind of index map."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.operators import as_index
from tvmlite._ops.base.loops import update_stage
from tvmlite._ops.base.registry import Size, operator, require
from tvmlite._ops.base.shapes import Index, agree, as_sizes, product, read, require_integers, require_shape, stage
from tvmlite._ops.tensor.hlo_loops import Combine, at, loop_nest
from tvmlite._ops.tensor.hlo_movement import as_position, clamped, require_fit
from tvmlite._te.ir_builder import IRBuilder
from tvmlite._te.tensor import Tensor


class IndexMap(NamedTuple):
    """How the slices of an operand lie in one tensor: the result of a gather, or the updates of a scatter."""

    # The axes of that tensor which run inside a slice. Its others run over the indices.
    window: Sequence[int]
    # The axes of the operand that a slice leaves out.
    collapsed: Sequence[int]
    # Axes of the operand, and the axes of the indices that run along with them.
    operand_batch: Sequence[int]
    indices_batch: Sequence[int]
    # The axis of the operand that each entry of an index vector refers to.
    indexed: Sequence[int]
    # The axis of the indices that holds the vectors. Their rank stands for vectors of one entry.
    vector_axis: int

    def sliced_axes(self, operand: Tensor) -> list[int]:
        return [axis for axis in range(operand.ndim) if axis not in (*self.collapsed, *self.operand_batch)]

    def batch_axes(self, indices: Tensor) -> list[int]:
        return [axis for axis in range(indices.ndim) if axis != self.vector_axis]

    def check(self, operand: Tensor, indices: Tensor) -> None:
        require_integers(indices, "the indices")
        require(0 <= self.vector_axis <= indices.ndim, "the indices have no index_vector_dim {0}", self.vector_axis)
        batch = self.batch_axes(indices)
        for axes, allowed, what in (
            ([*self.collapsed, *self.operand_batch], range(operand.ndim), "the operand"),
            ([*self.indexed, *self.operand_batch], range(operand.ndim), "the operand"),
            (self.indices_batch, batch, "the indices"),
            (self.window, range(len(batch) + len(self.window)), "the slices"),
        ):
            is_valid = len(set(axes).intersection(allowed)) == len(axes)
            require(is_valid, "{0} are not distinct axes of {1}", list(axes), what)
        count = len(self.sliced_axes(operand))
        require(len(self.window) == count, "a slice has {0} axes, but {1} are named for it", count, self.window)
        require(len(self.operand_batch) == len(self.indices_batch), "the batching axes must come in pairs")
        for ours, theirs in zip(self.operand_batch, self.indices_batch):
            agree(operand.shape[ours], indices.shape[theirs], "the sizes of paired batching axes")
        length = indices.shape[self.vector_axis] if self.vector_axis < indices.ndim else 1
        agree(length, len(self.indexed), "the index vector's length and its axes")

    def shape(self, indices: Tensor, spans: Sequence[Size]) -> list[Size]:
        """Return the shape of the tensor that holds a slice of `spans` for each index vector."""
        outer, inner = (indices.shape[axis] for axis in self.batch_axes(indices)), iter(spans)
        rank = len(self.batch_axes(indices)) + len(spans)
        return [next(inner) if axis in self.window else next(outer) for axis in range(rank)]

    def locate(self, operand: Tensor, indices: Tensor, index: Index) -> tuple[Index, dict[int, Index]]:
        """Return the operand's index for starts of 0, and for each indexed axis where the indices hold its start."""
        batch = dict(zip(self.batch_axes(indices), (i for axis, i in enumerate(index) if axis not in self.window)))
        offsets = dict(zip(self.sliced_axes(operand), (index[axis] for axis in sorted(self.window))))
        offsets |= {ours: batch[theirs] for ours, theirs in zip(self.operand_batch, self.indices_batch)}
        starts = {own: [batch.get(axis, n) for axis in range(indices.ndim)] for n, own in enumerate(self.indexed)}
        return [as_index(offsets.get(axis, 0)) for axis in range(operand.ndim)], starts


@operator("hlo.gather")
def gather(data: Tensor, indices: Tensor, axes: Sequence[Any], sizes: Sequence[Size]) -> Tensor:
    """Return a slice of `sizes` for each index vector, moved to fit if need be. `axes` holds an `IndexMap`."""
    layout, spans = IndexMap(*axes), as_sizes(sizes)
    layout.check(data, indices)
    require_fit(spans, data)
    shape = layout.shape(indices, [spans[axis] for axis in layout.sliced_axes(data)])
    for axis in layout.collapsed:
        require((spans[axis] == 1) | (product(shape) == 0), "the collapsed axis {0} needs a slice size of 1", axis)

    def element(index: Index) -> PrimExpr:
        places, starts = layout.locate(data, indices, index)
        for axis, source in starts.items():
            places[axis] += clamped(read(indices, source), spans[axis], data.shape[axis])
        return read(data, places)

    return stage(shape, element, "T_gather")


@operator("hlo.scatter", updates="operands")
def scatter(
    operands: Sequence[Tensor], indices: Tensor, updates: Sequence[Tensor], axes: Sequence[Any], combine: Combine
) -> list[Tensor]:
    """Return `operands` with each update combined in, in order. A window that is not wholly inside is dropped."""
    layout, first, given = IndexMap(*axes), operands[0], updates[0]
    layout.check(first, indices)
    require(all(axis < given.ndim for axis in layout.window), "the updates lack some of the axes {0}", layout.window)
    spans = dict(zip(layout.sliced_axes(first), (given.shape[axis] for axis in sorted(layout.window))))
    shape = layout.shape(indices, list(spans.values()))
    for operand, update in zip(operands, updates):
        require_shape(operand, first.shape, "every operand")
        require_shape(update, shape, "the updates")

    def write(ib: IRBuilder, inputs: list[Any], outputs: list[Any]) -> None:
        vectors, *news = inputs
        with loop_nest(ib, shape) as index:
            places, starts = layout.locate(first, indices, index)
            fits = []
            for axis, extent in enumerate(first.shape):
                start = ib.let("start", as_position(vectors[at(starts[axis], indices)])) if axis in starts else 0
                places[axis] += start
                fits += [start >= 0, start + spans.get(axis, 1) <= extent]
            with ib.if_scope(all_of(True, *fits)):
                target = at(places, first)
                values = combine([output[target] for output in outputs], [new[at(index, given)] for new in news])
                for output, value in zip(outputs, [ib.let("combined", value) for value in values]):
                    output[target] = value

    return update_stage(operands, [indices, *updates], write, "T_scatter")
