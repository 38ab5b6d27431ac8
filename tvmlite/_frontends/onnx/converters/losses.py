"""The losses of classifiers."""

from tvmlite._frontends.common.building import apply, cast, full, pick, reshape, size, where
from tvmlite._frontends.onnx.view import NodeView, Table, in_float32
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr

_REDUCTIONS = {name: name for name in ("none", "sum", "mean")}


def likelihood_loss(node: NodeView, scores: Expr, targets: Expr, weights: Expr | None = None) -> Expr:
    (batch, classes, *space), reduction = shape(scores), node.choice("reduction", _REDUCTIONS)
    targets = reshape(cast(targets, "int64"), (batch, *space))
    ignored = node["ignore_index"]
    counts = full(shape(targets), True, "bool") if ignored is None else apply("not_equal", targets, ignored)
    targets = apply("indexing.within", where(counts, targets, 0), most=size(classes - 1), what="each target")
    chosen = apply("gather", scores, indices=apply("expand_dims", targets, axis=1), axis=1)
    shares = cast(counts, dtype(scores))
    if weights is not None:
        shares = where(counts, pick(reshape(weights, (classes,)), targets), 0)
    losses = where(counts, -apply("squeeze", chosen, axis=(1,)) * shares, 0)
    if reduction == "none":
        return losses
    return apply("sum", losses) if reduction == "sum" else apply("sum", losses) / apply("sum", shares)


def cross_entropy_loss(node: NodeView, scores: Expr, *others: Expr) -> tuple[Expr, Expr]:
    logarithms = apply("nn.log_softmax", scores, axis=1)
    return likelihood_loss(node, logarithms, *others), logarithms


CONVERTERS: Table = {
    "NegativeLogLikelihoodLoss": in_float32(likelihood_loss),
    "SoftmaxCrossEntropyLoss": in_float32(cross_entropy_loss),
}
