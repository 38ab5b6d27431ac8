"""Stable sorting along an axis."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import max_value, select
from tvmlite._ops.base.arguments import normalize_axis
from tvmlite._ops.base.dtypes import require_integers
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.shapes import Index, stage
from tvmlite._ops.sorting.order import Comparator, Order, by_value
from tvmlite._ops.sorting.ranking import ranked
from tvmlite._ops.sorting.topk import top_k_by
from tvmlite._ops.tensor.reshape import reshape_exactly
from tvmlite._te.tensor import Tensor


@operator("sort")
def sort(data: Tensor, axis: int = -1, is_ascend: bool | int = 1) -> Tensor:
    """Return `data` sorted along `axis`. NaN counts as the greatest value."""
    return ranked([data], by_value(bool(is_ascend)), axis)[0]


def _masked_keys(data: Tensor, order: Order, valid_count: Tensor, axis: int) -> Tensor:
    """Return the keys of `order`, with the greatest key past the count of each row, which a stable sort leaves last."""
    rows = [*data.shape[:axis], *data.shape[axis + 1 :]]
    require_integers(valid_count, "valid_count")
    counts = reshape_exactly(valid_count, rows)

    def element(index: Index) -> PrimExpr:
        (key,) = order.keys([data(*index)])
        return select(index[axis] < counts(*index[:axis], *index[axis + 1 :]), key, max_value(key.dtype))

    return stage(data.shape, element, "T_sort_key")


@operator("argsort")
def argsort(
    data: Tensor, valid_count: Tensor | None = None, axis: int = -1, is_ascend: bool | int = 1, dtype: str = "float32"
) -> Tensor:
    """Return the positions that sort `data` along `axis`. Equal values keep their order, in either direction.

    `valid_count` holds, for each row, how many of its first elements to sort. The others stay in their places.
    """
    data = data if data.ndim else reshape_exactly(data, [1])
    order = by_value(bool(is_ascend))
    if valid_count is not None:
        data = _masked_keys(data, order, valid_count, normalize_axis(axis, data.ndim))
        order = by_value(ascending=True)
    return ranked([data], order, axis, with_values=False, positions_dtype=dtype)[0]


@operator("sort_by", count_results=lambda arguments: len(arguments["operands"]))
def sort_by(operands: Sequence[Tensor], before: Comparator, axis: int = -1) -> list[Tensor]:
    """Return tensors of one shape, sorted together along `axis`.

    `before(a, b)` gets two tuples with one value of each operand, and says whether a must come before b. Elements of
    which neither does keep their order. If it is not a valid order, the result is some permutation.
    """
    return top_k_by(operands, before, axis=axis)
