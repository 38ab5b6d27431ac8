"""A cache that grows along one axis, in a tensor that has room for more. The virtual machine appends by itself."""

from collections.abc import Sequence

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import if_then_else
from tvmlite._core.ir.operators import as_index, const
from tvmlite._ops.base.arguments import require_shape
from tvmlite._ops.base.dynamic_forms import size_vector
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, replaced, stage
from tvmlite._ops.tensor.joining import concatenate
from tvmlite._ops.tensor.slicing import clamped
from tvmlite._te.tensor import Tensor


@operator("cache.write")
def write(past: Tensor, new: Tensor, starts: Tensor | None = None, axis: int = 0, length: Size = 0) -> Tensor:
    """Return `length` positions along `axis`: those of `past` up to a start, then those of `new`, then zeros.

    `starts` has one for each index of the first axis, which is clamped to `past`. By default all are at its end.
    """
    shape, held = replaced(concatenate([past, new], axis).shape, {axis: length}), past.shape[axis]
    if starts is not None:
        if starts.dtype != "int64":
            raise TVMTypeError("the starts must be int64")
        require(axis > 0, "the first axis is that of the starts")
        require_shape(starts, shape[:1], "the starts")

    def element(index: Index) -> PrimExpr:
        start = held if starts is None else clamped(starts(index[0]), 0, held)
        later = index[axis] - start
        added = if_then_else(later < new.shape[axis], new(*replaced(index, {axis: later})), const(0, new.dtype))
        return if_then_else(index[axis] < start, past(*index), added)

    return stage(shape, element, "T_write")


def _least_capacity(length: Size, **others: object) -> Tensor:
    return size_vector([length])


@operator("cache.append", sizes=_least_capacity)
def append(
    past: Tensor, new: Tensor, starts: Tensor | None = None, axis: int = 0, length: Size = 0, number: int = 0,
    *, sizes: Sequence[Size],
) -> Tensor:  # fmt: skip
    """Return a tensor that begins with what `write` gives, and may be longer. `number` counts a function's caches."""
    return write(past, new, starts, axis, sizes[0])


@operator("cache.filled")
def filled(cache: Tensor, axis: int, length: Size) -> Tensor:
    """Return the first `length` positions of `cache` along `axis`."""
    require(as_index(length) <= cache.shape[axis], "the cache has no room for {0} positions", length)
    return stage(replaced(cache.shape, {axis: length}), lambda index: cache(*index), "T_filled")
