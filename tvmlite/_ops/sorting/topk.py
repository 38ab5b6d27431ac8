"""The k first elements of each row, found without sorting it."""

from collections.abc import Sequence

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import if_then_else, isfinite, select
from tvmlite._core.ir.operators import as_index, cast, const
from tvmlite._ops.base.arguments import agree, normalize_axis, require_rank
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import position_dtype, require_integers
from tvmlite._ops.base.dynamic_forms import as_size, register_dynamic_form, size_vector
from tvmlite._ops.base.registry import Arguments, Operand, Size, operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.scalars import scalar_of
from tvmlite._ops.base.shapes import Index, stage
from tvmlite._ops.sorting.order import Comparator, by_comparator, by_key, by_value
from tvmlite._ops.sorting.ranking import ranked
from tvmlite._ops.tensor import reduce
from tvmlite._ops.tensor.scalar_functions import total_order_key
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor

_K_RANGE = "k must lie between 0 and the size {0} of axis {1}, got {2}"


def _checked_k(data: Tensor, k: Size, axis: int) -> PrimExpr:
    count, along = as_index(k), normalize_axis(axis, data.ndim)
    require((count >= 0) & (count <= data.shape[along]), _K_RANGE, data.shape[along], along, count)
    return count


def top_values(data: Tensor, k: Size, axis: int, ret_type: str, is_ascend: bool, dtype: str) -> Tensor | list[Tensor]:
    """Return what `topk` does, for exactly k elements: 0 means none."""
    choose("ret_type", ret_type, ("both", "values", "indices"))
    positions_dtype = None if ret_type == "values" else dtype
    count = _checked_k(data, k, axis)
    results = ranked([data], by_value(is_ascend), axis, count, ret_type != "indices", positions_dtype)
    return results if ret_type == "both" else results[0]


@operator("topk", scalars=("k",), count_results=lambda arguments: 2 if arguments["ret_type"] == "both" else None)
def topk(
    data: Tensor, k: Size = 1, axis: int = -1, ret_type: str = "both", is_ascend: bool = False, dtype: str = "int64"
) -> Tensor | list[Tensor]:
    """Return the k largest values along `axis` in order, or the smallest, their positions, or "both" as a list.

    Ties go to the lower position, and NaN counts as the greatest value. A constant k below 1 means the whole axis.
    """
    fixed = constant(k)
    count = data.shape[normalize_axis(axis, data.ndim)] if fixed is not None and fixed < 1 else k
    return top_values(data, count, axis, ret_type, bool(is_ascend), dtype)


def topk_sizes(data: Tensor, k: Tensor, axis: int = -1, *options: object, **named_options: object) -> Tensor:
    along, count = normalize_axis(axis, data.ndim), as_size(scalar_of(k, "k"), "k")
    extent = data.shape[along]
    return size_vector([select(count < 1, extent, count)], (count <= extent, _K_RANGE, extent, along, count))


def _has_positive_k(arguments: Arguments) -> bool:
    """A k below 1 means the whole axis, which the static form knows only of a constant."""
    return isinstance(arguments["k"], int) and arguments["k"] >= 1


register_dynamic_form("topk", "k", topk_sizes, can_be_static=_has_positive_k)


@operator("sorting.top_k")
def top_k(data: Tensor, k: Size, axis: int, largest: bool) -> Tensor | list[Tensor]:
    """Return the values and positions that `topk` gives, and none at all for a k of 0."""
    return top_values(data, k, axis, "both", not largest, "int64")


@operator("hlo.top_k")
def hlo_top_k(data: Tensor, k: Size) -> list[Tensor]:
    """Return the k greatest values of each row in the total order, and their positions. Ties go to the earlier."""
    require(data.ndim > 0, "the operand needs at least one axis")
    order = by_key(lambda value: ~total_order_key(value))
    return ranked([data], order, -1, _checked_k(data, k, -1), True, "int32")


@operator("sorting.by_comparator")
def top_k_by(
    operands: Sequence[Tensor],
    before: Comparator,
    k: Size | None = None,
    axis: int = -1,
    positions_dtype: str | None = None,
) -> list[Tensor]:
    """Return what `sort_by` gives, or its first k along `axis`; and then their positions, if those have a dtype."""
    order = by_comparator(before, [operand.dtype for operand in operands])
    count = None if k is None else _checked_k(operands[0], k, axis)
    return ranked(operands, order, axis, count, positions_dtype=positions_dtype)


@operator("in_top_k", scalars=("k",))
def in_top_k(scores: Tensor, targets: Tensor, k: Operand) -> Tensor:
    """Return, for each row of `scores`, whether the class in `targets` has one of the k highest scores.

    Ties at the boundary count. A row with a score that is not finite, or a target out of range, gives false.
    """
    require_rank(scores, 2, "scores")
    require_rank(targets, 1, "targets")
    require_integers(targets, "targets")
    rows, classes = agree(scores.shape[0], targets.shape[0], "the numbers of rows and targets"), scores.shape[1]
    limit, counter = as_index(scalar_of(k, "k")), position_dtype(classes)

    def is_class(row: PrimExpr) -> PrimExpr:
        return (as_index(targets(row)) >= 0) & (as_index(targets(row)) < classes)

    def target_score(index: Index) -> PrimExpr:
        return if_then_else(is_class(*index), scores(*index, targets(*index)), const(0, scores.dtype))

    bar = stage([rows], target_score, "T_target_score")
    higher = stage(scores.shape, lambda index: cast(scores(*index) > bar(index[0]), counter), "T_is_higher")
    ahead = reduce.reduce_with(reducers.sum, higher, [1])
    finite = reduce.all(map_elements(isfinite, scores, name="T_is_finite"), axis=1)
    return stage([rows], lambda index: is_class(*index) & finite(*index) & (ahead(*index) < limit), "T_in_top_k")
