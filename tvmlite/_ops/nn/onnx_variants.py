"""Operators of the library as ONNX has them, where it differs from TVM at the edges."""

from collections.abc import Sequence
from operator import add

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import isfinite, select
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._ops.base.broadcast import broadcast_shapes, map_elements, read_broadcast
from tvmlite._ops.base.registry import Size, check, operator, require
from tvmlite._ops.base.shapes import as_sizes, stage
from tvmlite._ops.base.tags import BROADCAST
from tvmlite._ops.nn.layers import log_sum_above
from tvmlite._ops.sorting.topk import top_values
from tvmlite._ops.tensor.reduce import reduce_with
from tvmlite._ops.tensor.reshape import reshape_exactly, squeeze
from tvmlite._ops.tensor.transform import split_by_lengths
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor


@operator("onnx.expand")
def expand(data: Tensor, shape: Sequence[Size]) -> Tensor:
    """Return `data` broadcast with `shape`, in which a 1 keeps the size that the data has."""
    whole = broadcast_shapes(data.shape, as_sizes(shape))
    return stage(whole, lambda index: read_broadcast(data, index, whole), "T_expand", BROADCAST)


@operator("onnx.squeeze_all")
def squeeze_all(data: Tensor) -> Tensor:
    """Return `data` without its axes of length 1. The rank is fixed now, so no symbolic size may turn out to be 1."""
    kept = [size for size in data.shape if not is_const(size, 1)]
    for size in kept:
        require(size != 1, "a Squeeze without axes would change the rank; compile with fixed shapes for this size")
    return reshape_exactly(data, kept)


@operator("onnx.split")
def split(data: Tensor, lengths: Sequence[Size], axis: int) -> list[Tensor]:
    """Return `data` cut along `axis` into parts of the given lengths."""
    return split_by_lengths(data, lengths, axis)


@operator("onnx.top_k")
def top_k(data: Tensor, k: Size, axis: int, largest: bool) -> Tensor | list[Tensor]:
    """Return the values and positions that `topk` gives, and none at all for a k of 0."""
    return top_values(data, k, axis, "both", not largest, "int64")


@operator("onnx.max")
def greatest(data: Tensor, axis: Sequence[int], keepdims: bool) -> Tensor:
    """Return the maximum over some axes. That of no elements is the least value of the dtype."""
    return reduce_with(reducers.max, data, list(axis), keepdims)


@operator("onnx.min")
def least(data: Tensor, axis: Sequence[int], keepdims: bool) -> Tensor:
    """Return the minimum over some axes. That of no elements is the greatest value of the dtype."""
    return reduce_with(reducers.min, data, list(axis), keepdims)


@operator("onnx.log_sum_exp")
def log_sum_exp(data: Tensor, axis: Sequence[int], keepdims: bool) -> Tensor:
    """Return log(sum(exp(data))) over some axes, in a form that does not overflow."""
    peak = greatest(data, axis, keepdims=True)
    shift = map_elements(lambda value: select(isfinite(value), value, 0), peak, name="T_shift")
    result = map_elements(add, log_sum_above(data, shift, axis), shift, name="T_log_sum_exp")
    return result if keepdims else squeeze(result, axis)


@operator("onnx.within")
def within(data: Tensor, most: Size, what: str) -> Tensor:
    """Return `data`, whose integers must be from 0 to `most`."""

    def element(value: PrimExpr) -> PrimExpr:
        number = as_index(value)
        return check(value, (number >= 0) & (number <= most), "{0} must be from 0 to {1}, got {2}", what, most, number)

    return map_elements(element, data, name="T_within")
