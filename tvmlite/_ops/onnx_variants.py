"""Operators of the library as ONNX has them, where it differs from TVM at the edges."""

from collections.abc import Sequence

from tvmlite._core.operators import is_const
from tvmlite._ops.broadcast import broadcast_shapes, read_broadcast
from tvmlite._ops.reduce import reduce_with
from tvmlite._ops.registry import Size, operator, require
from tvmlite._ops.reshape import reshape_exactly
from tvmlite._ops.shapes import as_sizes, stage
from tvmlite._ops.tags import BROADCAST
from tvmlite._ops.topk import top_values
from tvmlite._ops.transform import split_by_lengths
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
