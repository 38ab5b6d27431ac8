"""Operators that work out coordinates, and then are `scatter_nd`."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import cast
from tvmlite._ops.base.arguments import as_sizes, normalize_axis, require_rank, require_shape
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import accumulator_dtype, require_integers
from tvmlite._ops.base.dynamic_forms import register_dynamic_form
from tvmlite._ops.base.registry import Operand, Size, operator
from tvmlite._ops.base.requirements import check
from tvmlite._ops.base.scalars import one_of
from tvmlite._ops.base.shapes import Index, replaced, same_size, stage
from tvmlite._ops.tensor.create import full, iota
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.indexing import from_start, require_like_data, scatter_nd
from tvmlite._ops.tensor.reshape import expand_dims
from tvmlite._ops.tensor.slicing import slice_like
from tvmlite._ops.tensor.transform import broadcast_to
from tvmlite._te.tensor import Tensor


def _scatter_along(data: Tensor, indices: Tensor, updates: Tensor, axis: int, mode: str) -> Tensor:
    along = normalize_axis(axis, data.ndim)
    require_like_data(indices, data, along)
    require_rank(updates, data.ndim, "updates")
    used = updates if all(map(same_size, updates.shape, indices.shape)) else slice_like(updates, indices)

    def coordinate(index: Index) -> PrimExpr:
        number, *own = index
        return one_of(replaced(own, {along: from_start(indices(*own), data.shape[along])}), number, "int64")

    return scatter_nd(data, stage([data.ndim, *indices.shape], coordinate, "T_coordinates"), used, mode)


@operator("scatter", updates="data", one_dtype=("data", "updates"))
def scatter(data: Tensor, indices: Tensor, updates: Tensor, axis: int = 0) -> Tensor:
    """Return `data` with `updates` written, in order, where `gather` would read. An index may count from the end."""
    return _scatter_along(data, indices, updates, axis, "update")


@operator("scatter_add", updates="data", one_dtype=("data", "updates"))
def scatter_add(data: Tensor, indices: Tensor, updates: Tensor, axis: int = 0) -> Tensor:
    """Return `data` with `updates` added where `scatter` would write them."""
    return _scatter_along(data, indices, updates, axis, "add")


@operator("segment_sum", scalars=("num_segments",))
def segment_sum(data: Tensor, segment_ids: Tensor, num_segments: Size) -> Tensor:
    """Return, for each segment, the sum of the rows of `data` that `segment_ids` gives to it, in any order."""
    require_shape(segment_ids, data.shape[: segment_ids.ndim], "segment_ids")
    shape = [*as_sizes([num_segments], "num_segments"), *data.shape[segment_ids.ndim :]]
    totals = scatter_nd(full(0, shape, accumulator_dtype(data.dtype)), expand_dims(segment_ids, 0), data, "add")
    return converted(totals, data.dtype)


@operator("sparse_to_dense", scalars=("default_value",))
def sparse_to_dense(
    sparse_indices: Tensor, output_shape: Sequence[Size], sparse_values: Tensor, default_value: Operand = 0
) -> Tensor:
    """Return a tensor that holds `sparse_values` at `sparse_indices`, and `default_value` elsewhere.

    The indices are a row of coordinates for each value or, for a result of rank 1, a vector or a scalar.
    """
    shape = as_sizes(output_shape)
    rows = sparse_indices if sparse_indices.ndim > 1 else expand_dims(sparse_indices, -1, 2 - sparse_indices.ndim)
    require_shape(rows, [rows.shape[0], len(shape)], "as a matrix, sparse_indices")
    coordinates = stage([len(shape), rows.shape[0]], lambda index: rows(*index[::-1]), "T_coordinates")
    values = broadcast_to(sparse_values, rows.shape[:1])
    return scatter_nd(full(default_value, shape, values.dtype), coordinates, values)


@operator("invert_permutation")
def invert_permutation(data: Tensor) -> Tensor:
    """Return the position of each of 0, 1, 2 and so on in a vector that holds them all."""
    require_rank(data, 1, "data")
    require_integers(data, "data")
    places = scatter_nd(full(-1, data.shape, "int64"), expand_dims(data, 0), iota(data.shape, 0, "int64"))

    def found(place: PrimExpr) -> PrimExpr:
        return check(cast(place, data.dtype), place >= 0, "the input holds a number twice, and so is no permutation")

    return map_elements(found, places, name="T_invert_permutation")


register_dynamic_form("segment_sum", "num_segments")
register_dynamic_form("sparse_to_dense", "output_shape")
