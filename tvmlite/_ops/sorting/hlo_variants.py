"""Sorting and products as StableHLO states them."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import as_index
from tvmlite._ops.base.registry import Size, operator, require
from tvmlite._ops.sorting.order import Comparator, Order, by_comparator
from tvmlite._ops.sorting.ranking import ranked
from tvmlite._ops.sorting.topk import K_RANGE
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.hlo_elementwise import total_order_key
from tvmlite._ops.tensor.products import Term, contract
from tvmlite._te.tensor import Tensor


def _count(data: Tensor, k: Size, axis: int) -> PrimExpr:
    require((as_index(k) >= 0) & (k <= data.shape[axis]), K_RANGE, data.shape[axis], axis, k)
    return as_index(k)


@operator("hlo.sort")
def sort(
    operands: Sequence[Tensor], before: Comparator, axis: int, positions_dtype: str | None, k: Size | None = None
) -> list[Tensor]:
    """Return what `sort_by` does, or its first k along `axis`; and then their positions, if those have a dtype."""
    order = by_comparator(before, [operand.dtype for operand in operands])
    return ranked(operands, order, axis, None if k is None else _count(operands[0], k, axis), True, positions_dtype)


@operator("hlo.top_k")
def top_k(data: Tensor, k: Size) -> list[Tensor]:
    """Return the k greatest values of each row in the total order, and their positions. Ties go to the earlier."""
    require(data.ndim > 0, "the operand needs at least one axis")
    order = Order(lambda values: [~total_order_key(values[0])], lambda a, b: a[0] < b[0])
    return ranked([data], order, -1, _count(data, k, data.ndim - 1), True, "int32")


@operator("hlo.dot")
def dot(a: Tensor, b: Tensor, left: Sequence[str], right: Sequence[str], output: Sequence[str], dtype: str) -> Tensor:
    """Return the product of two tensors whose axes have the labels `left` and `right`, summed to those of `output`."""
    return converted(contract([Term(a, left), Term(b, right)], output, dtype, "T_dot", "matmul"), dtype)
