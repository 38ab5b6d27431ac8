"""A cache that grows along one axis, in a tensor that has room for more. The virtual machine appends by itself."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import if_then_else
from tvmlite._core.ir.operators import const
from tvmlite._ops.base.dynamic_forms import size_vector
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, replaced, stage
from tvmlite._ops.tensor.joining import concatenate
from tvmlite._te.tensor import Tensor


def _least_capacity(past: Tensor, new: Tensor, axis: int, number: int) -> Tensor:
    return size_vector([past.shape[axis] + new.shape[axis]])


@operator("cache.append", sizes=_least_capacity)
def append(past: Tensor, new: Tensor, axis: int, number: int, *, sizes: Sequence[Size]) -> Tensor:
    """Return a tensor that begins with the two joined, and may be longer. `number` counts a function's caches."""
    joined = concatenate([past, new], axis)

    def element(index: Index) -> PrimExpr:
        return if_then_else(index[axis] < joined.shape[axis], joined(*index), const(0, joined.dtype))

    return stage(replaced(joined.shape, {axis: sizes[0]}), element, "T_append")


@operator("cache.filled")
def filled(cache: Tensor, past: Tensor, new: Tensor, axis: int) -> Tensor:
    """Return the part of `cache` that `append` has filled with the other two, of which it reads just the shapes."""
    shape = concatenate([past, new], axis).shape
    for size, capacity in zip(shape, cache.shape):
        require(size <= capacity, "the cache has no room for {0}", shape)
    return stage(shape, lambda index: cache(*index), "T_filled")
