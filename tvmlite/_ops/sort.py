"""Stable sorting along an axis."""

from collections.abc import Sequence

from tvmlite._ops.order import Comparator, by_comparator, by_value
from tvmlite._ops.ranking import ranked
from tvmlite._ops.registry import operator, require
from tvmlite._te.tensor import Tensor


@operator("sort")
def sort(data: Tensor, axis: int = -1, is_ascend: bool | int = 1) -> Tensor:
    """Return `data` sorted along `axis`. NaN counts as the greatest value."""
    return ranked([data], by_value(bool(is_ascend)), axis)[0]


@operator("argsort")
def argsort(
    data: Tensor, valid_count: Tensor | None = None, axis: int = -1, is_ascend: bool | int = 1, dtype: str = "float32"
) -> Tensor:
    """Return the positions that sort `data` along `axis`. Equal values keep their order, in either direction."""
    require(valid_count is None, "valid_count is not supported: slice the rows, or use topk")
    return ranked([data], by_value(bool(is_ascend)), axis, with_values=False, positions_dtype=dtype)[0]


@operator("sort_by")
def sort_by(operands: Sequence[Tensor], before: Comparator, axis: int = -1) -> list[Tensor]:
    """Return tensors of one shape, sorted together along `axis`.

    `before(a, b)` gets two tuples with one value of each operand, and says whether a must come before b. Elements of
    which neither does keep their order. If it is not a valid order, the result is some permutation.
    """
    return ranked(operands, by_comparator(before, [operand.dtype for operand in operands]), axis)
