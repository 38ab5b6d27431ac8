"""Operators on the coordinates of elements, as a sparse tensor lists them."""

from collections.abc import Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, if_then_else, select
from tvmlite._core.ir.operators import as_index, cast, maximum
from tvmlite._ops.base.arguments import require_rank, require_shape
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import fits, require_integers
from tvmlite._ops.base.dynamic_forms import entries, not_huge, size_vector
from tvmlite._ops.base.loops import Cell, loop_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import check, require
from tvmlite._ops.base.scalars import one_of
from tvmlite._ops.base.shapes import HUGE, Index, stage, unflatten_index
from tvmlite._ops.tensor import reduce
from tvmlite._ops.tensor.cumulative import cumprod
from tvmlite._ops.tensor.elementwise import converted, equal, where
from tvmlite._ops.tensor.indexing import checked_position
from tvmlite._ops.tensor.transform import flip
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor


@operator("unravel_index")
def unravel_index(indices: Tensor, shape: Tensor) -> Tensor:
    """Return, along a new first axis, the coordinates in `shape` of the row-major positions `indices`."""
    require_integers(indices, "indices")
    sizes = entries(shape, "shape")

    def element(index: Index) -> PrimExpr:
        flat = as_index(indices(*index[1:]))
        inside = all_of(flat >= 0, flat < product(sizes), *(size > 0 for size in sizes))
        flat = check(check(flat, inside, "the index {0} is out of range for {1}", flat, sizes), *not_huge(sizes))
        return one_of(unflatten_index(flat, sizes), index[0], indices.dtype)

    return stage([len(sizes), *indices.shape], element, "T_unravel_index")


def _require_coordinates(sparse_indices: Tensor, shape: Tensor, what: str) -> None:
    require_integers(sparse_indices, "sparse_indices")
    require_rank(sparse_indices, 2, "sparse_indices")
    require_integers(shape, what)
    require_shape(shape, sparse_indices.shape[1:], what)


def _strides(shape: Tensor) -> Tensor:
    return flip(cumprod(flip(shape), dtype="int64", exclusive=True))


def _completed(new_shape: Tensor, prev_shape: Tensor) -> Tensor:
    """Return `new_shape` with the size that a -1 stands for. The shapes are values, and may be of any length."""
    is_gap = equal(new_shape, cast(-1, "int64"))
    known = where(is_gap, cast(1, "int64"), new_shape)
    total, count, gaps = reduce.prod(prev_shape)(), reduce.prod(known)(), reduce.sum(converted(is_gap, "int64"))()
    missing = select(gaps == 1, total // maximum(count, 1), 1)
    # Floats do not wrap, as a product that is too large would.
    is_moderate = [reduce.prod(converted(shape, "float64"))() < HUGE for shape in (known, prev_shape)]
    holds_all = all_of(gaps <= 1, count * missing == total, *is_moderate)

    def size(given: PrimExpr) -> PrimExpr:
        result = select(given == -1, missing, given)
        return check(result, holds_all & (result >= 0), "new_shape does not hold {0} elements", as_index(total))

    return map_elements(size, new_shape, name="T_new_shape")


@operator("sparse_reshape", count_results=lambda arguments: 2)
def sparse_reshape(sparse_indices: Tensor, prev_shape: Tensor, new_shape: Tensor) -> list[Tensor]:
    """Return the coordinates that the elements of a sparse tensor have in `new_shape`, and that shape with no -1."""
    _require_coordinates(sparse_indices, prev_shape, "prev_shape")
    require_integers(new_shape, "new_shape")
    require_rank(new_shape, 1, "new_shape")
    shape = _completed(converted(new_shape, "int64"), converted(prev_shape, "int64"))
    old_strides, new_strides = _strides(prev_shape), _strides(shape)

    def offset(index: Index) -> PrimExpr:
        axis = index[1]
        return old_strides(axis) * checked_position(sparse_indices(*index), as_index(prev_shape(axis)), axis)

    def narrowed(value: PrimExpr, dtype: str) -> PrimExpr:
        return check(cast(value, dtype), fits(value, dtype), "{0} does not fit in {1}", as_index(value), dtype)

    def coordinate(index: Index) -> PrimExpr:
        return narrowed(flat(index[0]) // new_strides(index[1]) % shape(index[1]), sparse_indices.dtype)

    flat = reduce.sum(stage(sparse_indices.shape, offset, "T_offsets"), axis=1)
    coordinates = stage([*flat.shape, *shape.shape], coordinate, "T_sparse_reshape")
    return [coordinates, map_elements(lambda size: narrowed(size, new_shape.dtype), shape, name="T_shape")]


def _filled_sizes(sparse_indices: Tensor, sparse_values: Tensor, dense_shape: Tensor, default_value: Tensor) -> Tensor:
    _require_coordinates(sparse_indices, dense_shape, "dense_shape")
    require(dense_shape.shape[0] > 0, "dense_shape must not be empty")
    rows = as_index(dense_shape(0))

    def repeats_row(index: Index) -> PrimExpr:
        row = checked_position(sparse_indices(index[0], 0), rows, 0)
        before = if_then_else(index[0] > 0, as_index(sparse_indices(index[0] - 1, 0)), as_index(-1))
        template = "the elements must be in the order of their rows, got row {0} after {1}"
        return check(cast(row == before, "int64"), row >= before, template, row, before)

    repeats = reduce.sum(stage(sparse_indices.shape[:1], repeats_row, "T_repeats_row"))
    return size_vector([rows + as_index(repeats()), rows])


@operator("sparse_fill_empty_rows", sizes=_filled_sizes, count_results=lambda arguments: 3)
def sparse_fill_empty_rows(
    sparse_indices: Tensor, sparse_values: Tensor, dense_shape: Tensor, default_value: Tensor, *, sizes: Sequence[Size]
) -> list[Tensor]:
    """Return a sparse tensor's indices and values, with `default_value` first in each empty row, and which were empty.

    The elements must be in the order of their rows.
    """
    (given, rank), (count, rows) = sparse_indices.shape, sizes
    require_shape(sparse_values, [given], "sparse_values")
    require(product(default_value.shape) == 1, "default_value must be a scalar")

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (indices, values, default), (new_indices, new_values, is_empty) = inputs, outputs
        read, written = Cell(ib, "read", 0), Cell(ib, "written", 0)
        with ib.for_range(0, rows, name="row") as row:
            is_in_row = if_then_else(read.value < given, as_index(indices[read.value * rank]) == row, False)
            is_empty[row] = ~is_in_row
            with ib.if_scope(is_empty[row]):
                with ib.for_range(0, rank) as axis:
                    new_indices[written.value * rank + axis] = cast(select(axis == 0, row, 0), indices.dtype)
                new_values[written.value] = cast(default[0], values.dtype)
                written.add(1)
            with ib.while_loop(is_in_row):
                with ib.for_range(0, rank) as axis:
                    new_indices[written.value * rank + axis] = indices[read.value * rank + axis]
                new_values[written.value] = values[read.value]
                read.add(1)
                written.add(1)

    results = [([count, rank], sparse_indices.dtype), ([count], sparse_values.dtype), ([rows], "bool")]
    return loop_stage([sparse_indices, sparse_values, default_value], results, write, "T_fill_empty_rows")
