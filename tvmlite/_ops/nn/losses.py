"""Losses, which compare a network's results with targets."""

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import if_then_else
from tvmlite._core.ir.operators import as_index, cast, const
from tvmlite._ops.base.arguments import as_int, require_shape
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import accumulator_dtype, require_floats, require_integers
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.requirements import check, choose, require
from tvmlite._ops.base.shapes import Index, stage
from tvmlite._ops.tensor import reduce
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._te.tensor import Tensor


@operator("nn.nll_loss", one_dtype=("predictions", "weights"))
def nll_loss(
    predictions: Tensor, targets: Tensor, weights: Tensor, reduction: str = "mean", ignore_index: int | None = -100
) -> Tensor:
    """Return -predictions[n, target, ...] * weights[target] for each target, or the "sum" or the weighted "mean"."""
    choose("reduction", reduction, ("none", "sum", "mean"))
    require_floats(predictions)
    require_integers(targets, "targets")
    require(predictions.ndim > 0, "predictions needs an axis for the classes")
    axis, wide = min(predictions.ndim - 1, 1), accumulator_dtype(predictions.dtype)
    classes = predictions.shape[axis]
    require_shape(targets, [*predictions.shape[:axis], *predictions.shape[axis + 1 :]], "targets")
    require_shape(weights, [classes], "weights")

    def weighted(index: Index, is_loss: bool) -> PrimExpr:
        given = as_index(targets(*index))
        is_class = (given >= 0) & (given < classes)
        target = check(given, is_class, "each target must be from 0 to {0}, got {1}", classes - 1, given)
        share = cast(weights(target), wide)
        value = -cast(predictions(*index[:axis], target, *index[axis:]), wide) * share if is_loss else share
        counts = ignore_index is None or given != as_int(ignore_index, "ignore_index")
        return if_then_else(counts, value, const(0, wide))

    result = stage(targets.shape, lambda index: weighted(index, is_loss=True), "T_nll_loss")
    if reduction != "none":
        result = reduce.sum(result)
    if reduction == "mean":
        shares = reduce.sum(stage(targets.shape, lambda index: weighted(index, is_loss=False), "T_target_weight"))
        result = map_elements(lambda loss, share: loss / share, result, shares, name="T_mean")
    return converted(result, predictions.dtype)
