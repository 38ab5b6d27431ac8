"""Operators that read or write at places that a tensor of indices gives."""

from collections.abc import Callable
from operator import add, mul
from typing import Any

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.loops import update_stage
from tvmlite._ops.base.registry import check, choose, operator, refuse, require
from tvmlite._ops.base.shapes import (
    Index,
    agree,
    as_int,
    constant,
    flatten_index,
    normalize_axis,
    product,
    read,
    replaced,
    require_integers,
    require_shape,
    stage,
)
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.reshape import flattened
from tvmlite._te.ir_builder import IRBuilder
from tvmlite._te.tensor import Tensor

_SCATTER_MODES: dict[str, Callable[[PrimExpr, PrimExpr], PrimExpr]] = {
    "update": lambda old, new: new,
    "add": add,
    "mul": mul,
    "min": minimum,
    "max": maximum,
}


def checked_position(value: PrimExpr, extent: PrimExpr, axis: int) -> PrimExpr:
    """Return `value` as an index into an axis of `extent`, or stop the kernel if it is none."""
    position = as_index(value)
    inside = (position >= 0) & (position < extent)
    return check(position, inside, "the index {0} is out of range for axis {1} of size {2}", position, axis, extent)


def _clipped_position(value: PrimExpr, extent: PrimExpr, axis: int) -> PrimExpr:
    if value.dtype == "uint64":
        value = minimum(value, const(2**63 - 1, "uint64"))
    return maximum(minimum(as_index(value), extent - 1), 0)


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
    shared += indices.ndim if shared < 0 else 0
    batch = _batch_shape(source, list(indices.shape), shared, along)
    shape = [*batch, *source.shape[shared:along], *indices.shape[shared:], *source.shape[along + 1 :]]
    extent, after = source.shape[along], along + indices.ndim - shared
    if mode != "fast":
        require((extent > 0) | (product(shape) == 0), "axis {0} is empty, so there is no element to take", along)

    def element(index: Index) -> PrimExpr:
        position = _TAKE_MODES[mode](read(indices, index[:shared] + index[along:after]), extent, along)
        return read(source, [*index[:along], position, *index[after:]])

    return stage(shape, element, "T_take")


@operator("gather")
def gather(data: Tensor, axis: int, indices: Tensor) -> Tensor:
    """Return, for each element of `indices`, the element of `data` that has it as its coordinate on `axis`."""
    require_integers(indices, "indices")
    require(indices.ndim == data.ndim, "data and indices must have one rank")
    along = normalize_axis(axis, data.ndim)
    for other, (wanted, extent) in enumerate(zip(indices.shape, data.shape)):
        require(other == along or wanted <= extent, "on axis {0}, indices is longer than data", other)

    def element(index: Index) -> PrimExpr:
        return read(data, replaced(index, {along: checked_position(read(indices, index), data.shape[along], along)}))

    return stage(indices.shape, element, "T_gather")


def _coordinate_count(indices: Tensor, available: int) -> int:
    require_integers(indices, "indices")
    count = constant(indices.shape[0]) if indices.ndim else None
    if count is None or count > available:
        raise refuse("the first axis of indices holds coordinates, so its size must be a constant up to {0}", available)
    return count


@operator("gather_nd")
def gather_nd(a: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """Return the slices of `a` whose leading coordinates lie along the first axis of `indices`."""
    # TVM takes coordinates that are floats here.
    indices = converted(indices, "int64") if get_dtype(indices.dtype).is_float else indices
    shared = as_int(batch_dims, "batch_dims")
    count = _coordinate_count(indices, a.ndim - shared)
    batch = _batch_shape(a, list(indices.shape[1:]), shared, a.ndim)
    outer = indices.ndim - 1

    def element(index: Index) -> PrimExpr:
        coordinates = [
            checked_position(read(indices, [n, *index[:outer]]), a.shape[shared + n], shared + n) for n in range(count)
        ]
        return read(a, [*index[:shared], *coordinates, *index[outer:]])

    return stage([*batch, *indices.shape[1 + shared :], *a.shape[shared + count :]], element, "T_gather_nd")


@operator("scatter_nd", updates="data")
def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, mode: str = "update") -> Tensor:
    """Return `data` with `updates` written, in order, to the slices that `gather_nd` would read.

    The modes "add", "mul", "min" and "max" combine an update with what is there.
    """
    choose("mode", mode, _SCATTER_MODES)
    count = _coordinate_count(indices, data.ndim)
    require_shape(updates, [*indices.shape[1:], *data.shape[count:]], "updates")
    slices, width = product(indices.shape[1:]), product(data.shape[count:])

    def write(ib: IRBuilder, inputs: list[Any], outputs: list[Any]) -> None:
        (places, new), (result,) = inputs, outputs
        with ib.for_range(0, slices, name="slice") as n:
            coordinates = [checked_position(places[axis * slices + n], data.shape[axis], axis) for axis in range(count)]
            start = ib.let("start", flatten_index(coordinates, data.shape) * width)
            with ib.for_range(0, width) as i:
                result[start + i] = _SCATTER_MODES[mode](result[start + i], cast(new[n * width + i], data.dtype))

    return update_stage([data], [indices, updates], write, "T_scatter_nd")[0]
