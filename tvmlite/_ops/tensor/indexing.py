"""Operators that read or write at places that a tensor of indices gives."""

from collections.abc import Callable, Sequence
from operator import add, mul
from typing import Any, NamedTuple

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, select
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.arguments import agree, as_int, as_sizes, normalize_axis, require_shape
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import require_integers
from tvmlite._ops.base.loops import Combine, at, loop_nest, update_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import check, choose, refuse, require
from tvmlite._ops.base.shapes import Index, clamp_position, flatten_index, replaced, stage
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.reshape import flattened
from tvmlite._ops.tensor.slicing import as_position, clamped, require_fit
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

_SCATTER_MODES: dict[str, Callable[[PrimExpr, PrimExpr], PrimExpr]] = {
    "update": lambda old, new: new,
    "add": add,
    "mul": mul,
    "min": minimum,
    "max": maximum,
}


def checked_position(value: PrimExpr, extent: PrimExpr, axis: Size) -> PrimExpr:
    """Return `value` as an index into an axis of `extent`, or stop the kernel if it is none."""
    position = as_index(value)
    inside = (position >= 0) & (position < extent)
    return check(position, inside, "the index {0} is out of range for axis {1} of size {2}", position, axis, extent)


def from_start(value: PrimExpr, extent: PrimExpr) -> PrimExpr:
    """Return an index that may count from the end, counted from the start. One out of range stays so."""
    position = as_position(value)
    return select((position < 0) & (position >= -extent), position + extent, position)


@operator("indexing.within")
def within(data: Tensor, most: Size, what: str) -> Tensor:
    """Return `data`, whose integers must be from 0 to `most`."""

    def element(value: PrimExpr) -> PrimExpr:
        number = as_index(value)
        return check(value, (number >= 0) & (number <= most), "{0} must be from 0 to {1}, got {2}", what, most, number)

    return map_elements(element, data, name="T_within")


def _clipped_position(value: PrimExpr, extent: PrimExpr, axis: int) -> PrimExpr:
    if value.dtype == "uint64":
        value = minimum(value, const(2**63 - 1, "uint64"))
    return clamp_position(as_index(value), extent)


def _wrapped_position(value: PrimExpr, extent: PrimExpr, axis: int) -> PrimExpr:
    return as_index(value % cast(extent, "uint64")) if value.dtype == "uint64" else as_index(value) % extent


_TAKE_MODES = {"clip": _clipped_position, "wrap": _wrapped_position, "fast": checked_position}


def _batch_shape(a: Tensor, indices_shape: list[PrimExpr], count: int, limit: int) -> list[PrimExpr]:
    """Return the first `count` sizes, which `a` and its indices must share."""
    require(0 <= count <= min(limit, len(indices_shape)), "batch_dims is out of range, got {0}", count)
    return [agree(a.shape[axis], indices_shape[axis], f"the sizes of batch axis {axis}") for axis in range(count)]


@operator("take")
def take(a: Tensor, indices: Tensor, axis: int | None = None, batch_dims: int = 0, mode: str = "clip") -> Tensor:
    """Return the elements at `indices` along `axis`; None flattens first. The first `batch_dims` axes are shared.

    An index out of range is clamped ("clip"), taken modulo the size ("wrap"), or an error ("fast").
    """
    choose("mode", mode, _TAKE_MODES)
    require_integers(indices, "indices")
    source = flattened(a) if axis is None else a
    along, shared = normalize_axis(axis or 0, source.ndim), as_int(batch_dims, "batch_dims")
    if shared < 0:
        shared += indices.ndim
    batch = _batch_shape(source, list(indices.shape), shared, along)
    shape = [*batch, *source.shape[shared:along], *indices.shape[shared:], *source.shape[along + 1 :]]
    extent, after = source.shape[along], along + indices.ndim - shared
    if mode != "fast":
        require((extent > 0) | (product(shape) == 0), "axis {0} is empty, so there is no element to take", along)

    def element(index: Index) -> PrimExpr:
        position = _TAKE_MODES[mode](indices(*index[:shared] + index[along:after]), extent, along)
        return source(*index[:along], position, *index[after:])

    return stage(shape, element, "T_take")


def require_like_data(indices: Tensor, data: Tensor, along: int) -> None:
    """Require that each element of `indices` has its own coordinates in `data`, but for that on the axis `along`."""
    require_integers(indices, "indices")
    require(indices.ndim == data.ndim, "data and indices must have one rank")
    for other, (wanted, extent) in enumerate(zip(indices.shape, data.shape)):
        require(other == along or wanted <= extent, "on axis {0}, indices is longer than data", other)


@operator("gather")
def gather(data: Tensor, axis: int, indices: Tensor) -> Tensor:
    """Return, for each element of `indices`, the element of `data` that has it as its coordinate on `axis`."""
    along = normalize_axis(axis, data.ndim)
    require_like_data(indices, data, along)

    def element(index: Index) -> PrimExpr:
        return data(*replaced(index, {along: checked_position(indices(*index), data.shape[along], along)}))

    return stage(indices.shape, element, "T_gather")


def _coordinate_count(indices: Tensor, available: int, index_rank: int | None = None) -> int:
    require_integers(indices, "indices")
    count = constant(indices.shape[0]) if indices.ndim else None
    if indices.ndim and index_rank is not None:
        count = as_int(index_rank, "index_rank")
        agree(indices.shape[0], count, "the first size of indices and the number of coordinates")
    if count is None or not 0 <= count <= available:
        raise refuse("the first axis of indices holds coordinates, so its size must be a constant up to {0}", available)
    return count


@operator("gather_nd")
def gather_nd(a: Tensor, indices: Tensor, batch_dims: int = 0, index_rank: int | None = None) -> Tensor:
    """Return the slices of `a` whose leading coordinates lie along the first axis of `indices`.

    `index_rank` is the size of that axis, for where it is symbolic.
    """
    # TVM takes coordinates that are floats here.
    indices = converted(indices, "int64") if get_dtype(indices.dtype).is_float else indices
    shared = as_int(batch_dims, "batch_dims")
    count = _coordinate_count(indices, a.ndim - shared, index_rank)
    batch = _batch_shape(a, list(indices.shape[1:]), shared, a.ndim)
    outer = indices.ndim - 1

    def element(index: Index) -> PrimExpr:
        coordinates = [
            checked_position(indices(n, *index[:outer]), a.shape[shared + n], shared + n) for n in range(count)
        ]
        return a(*index[:shared], *coordinates, *index[outer:])

    return stage([*batch, *indices.shape[1 + shared :], *a.shape[shared + count :]], element, "T_gather_nd")


@operator("scatter_nd", updates="data")
def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, mode: str = "update") -> Tensor:
    """Return `data` with `updates` written, in order, to the slices that `gather_nd` would read.

    The modes "add", "mul", "min" and "max" combine an update with what is there.
    """
    choose("mode", mode, _SCATTER_MODES)
    is_symbolic = indices.ndim > 0 and constant(indices.shape[0]) is None
    count = _coordinate_count(indices, data.ndim, data.ndim + indices.ndim - 1 - updates.ndim if is_symbolic else None)
    require_shape(updates, [*indices.shape[1:], *data.shape[count:]], "updates")
    slices, width = product(indices.shape[1:]), product(data.shape[count:])

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (places, new), (result,) = inputs, outputs
        with ib.for_range(0, slices, name="slice") as n:
            coordinates = [checked_position(places[axis * slices + n], data.shape[axis], axis) for axis in range(count)]
            start = ib.let("start", flatten_index(coordinates, data.shape) * width)
            with ib.for_range(0, width) as i:
                result[start + i] = _SCATTER_MODES[mode](result[start + i], cast(new[n * width + i], data.dtype))

    return update_stage([data], [indices, updates], write, "T_scatter_nd")[0]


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

    def locate(self, operand: Tensor, indices: Tensor, index: Index) -> tuple[Index, dict[int, list[Size]]]:
        """Return the operand's index for starts of 0, and for each indexed axis where the indices hold its start."""
        batch = dict(zip(self.batch_axes(indices), (i for axis, i in enumerate(index) if axis not in self.window)))
        offsets = dict(zip(self.sliced_axes(operand), (index[axis] for axis in sorted(self.window))))
        offsets |= {ours: batch[theirs] for ours, theirs in zip(self.operand_batch, self.indices_batch)}
        starts = {own: [batch.get(axis, n) for axis in range(indices.ndim)] for n, own in enumerate(self.indexed)}
        return [as_index(offsets.get(axis, 0)) for axis in range(operand.ndim)], starts


@operator("hlo.gather")
def gather_slices(data: Tensor, indices: Tensor, axes: Sequence[Any], sizes: Sequence[Size]) -> Tensor:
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
            places[axis] += clamped(indices(*source), spans[axis], data.shape[axis])
        return data(*places)

    return stage(shape, element, "T_gather")


@operator("hlo.scatter", updates="operands")
def scatter_slices(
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

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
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
