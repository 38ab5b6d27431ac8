"""The operators that only graphs need: those that turn sizes into values, and that check sizes."""

from collections.abc import Sequence

from tvmlite._ops.base.registry import Size, operator, require
from tvmlite._ops.base.shapes import stage
from tvmlite._ops.tensor.create import tensor_of_sizes
from tvmlite._te.tensor import Tensor


@operator("size_tensor")
def size_tensor(values: Sequence[Size], shape: Sequence[int], dtype: str) -> Tensor:
    """Return a tensor that holds `values`, in C order."""
    return tensor_of_sizes(values, shape, dtype, "T_sizes")


@operator("check_shape")
def check_shape(data: Tensor, shape: Sequence[Size | None], subject: str) -> Tensor:
    """Return `data`, which must have `shape`. None accepts any length."""
    wanted = [given if size is None else size for given, size in zip(data.shape, shape)]
    for given, size in zip(data.shape, wanted):
        require(given.equal(size), "{0} must have the shape {1}", subject, wanted)
    return stage(wanted, lambda index: data[tuple(index)], "T_checked")
