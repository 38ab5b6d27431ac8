"""The way back from sliding windows to the image that they cover."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, if_then_else, isnan, max_value, select
from tvmlite._core.ir.operators import cast, const
from tvmlite._ops.base.registry import Size, operator, require
from tvmlite._ops.base.shapes import (
    Index,
    agree,
    as_sizes,
    flatten_index,
    product,
    reduce_axes,
    require_rank,
    simplify,
    stage,
)  # fmt: skip
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor


@operator("onnx.max_pool_indices")
def max_pool_indices(
    data: Tensor,
    pooled: Tensor,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[Size],
    column_major: bool,
) -> Tensor:
    """Return the flat position in `data` of the first element of each window that has the value in `pooled`."""
    space = data.shape[2:]
    area, nowhere = product(space), max_value("int64")

    def first_match(index: Index) -> PrimExpr:
        taps = reduce_axes(kernel)
        place = [o * s + t * d - before for o, s, t, d, before in zip(index[2:], strides, taps, dilation, padding)]
        value = data(*index[:2], *place)
        found = select((value == pooled(*index)) | isnan(value), cast(flatten_index(place, space), "int64"), nowhere)
        inside = all_of(*((x >= 0) & (x < extent) for x, extent in zip(place, space)))
        return reducers.min(if_then_else(inside, found, nowhere), taps)

    in_plane = stage(pooled.shape, first_match, "T_first_maximum")

    def position(index: Index) -> PrimExpr:
        offset = in_plane(*index)
        if column_major:
            place = [offset // product(space[axis + 1 :]) % extent for axis, extent in enumerate(space)]
            offset = flatten_index(place[::-1], space[::-1])
        return cast(flatten_index(index[:2], data.shape[:2]) * area + offset, "int64")

    return stage(pooled.shape, position, "T_max_pool_indices")


@operator("onnx.col2im")
def col2im(
    columns: Tensor,
    image: Sequence[Size],
    kernel: Sequence[Size],
    strides: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[Size],
) -> Tensor:
    """Return the image in which each element is the sum of the entries of `columns` that were cut from it."""
    require_rank(columns, 3, "the input")
    image, kernel = as_sizes(image), as_sizes(kernel)
    require(len(image) == len(kernel), "the image {0} and the block {1} must have one rank", image, kernel)
    axes = zip(image, kernel, strides, dilation, padding, padding[len(image) :])
    blocks = [simplify((n + before + after - d * (k - 1) - 1) // s + 1) for n, k, s, d, before, after in axes]
    (batch, rows, count), area = columns.shape, product(kernel)
    agree(count, product(blocks), "the numbers of columns and of blocks")
    require((area > 0) & (rows % area == 0), "{0} rows do not divide into blocks of {1}", rows, kernel)

    def element(index: Index) -> PrimExpr:
        taps = reduce_axes(kernel)
        starts = [x + before - t * d for x, before, t, d in zip(index[2:], padding, taps, dilation)]
        hits = ((x >= 0) & (x % s == 0) & (x // s < n) for x, s, n in zip(starts, strides, blocks))
        block = flatten_index([x // s for x, s in zip(starts, strides)], blocks)
        entry = columns(index[0], index[1] * area + flatten_index(taps, kernel), block)
        return reducers.sum(if_then_else(all_of(*hits), entry, const(0, columns.dtype)), taps)

    return stage([batch, simplify(rows // area), *image], element, "T_col2im")
