"""Normalization layers. Beside its result, each gives the statistics that its gradient needs."""

import math
from collections.abc import Sequence

from tvmlite._frontends.common.axes import flat, reshape
from tvmlite._frontends.common.building import apply, cast, full, rank, size
from tvmlite._frontends.torch.promotion import in_full
from tvmlite._frontends.torch.view import NodeView, Table
from tvmlite._graph.ir.build import dtype, fields_of, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size

Maybe = Expr | None


def _moments(x: Expr, axes: Sequence[int]) -> tuple[Expr, Expr]:
    """Return the mean and the variance, with their axes kept."""
    mean = apply("mean", x, axis=tuple(axes), keepdims=True)
    centred = x - mean
    return mean, apply("mean", centred * centred, axis=tuple(axes), keepdims=True)


def _reciprocal_deviation(variance: Expr, epsilon: float) -> Expr:
    return apply("rsqrt", apply("add", variance, epsilon))


def _affine(x: Expr, sizes: Sequence[Size], weight: Maybe, bias: Maybe) -> tuple[Expr, Expr]:
    """Return the scale and the shift in the dtype of `x`. One that is absent changes nothing."""
    scale = full(sizes, 1, dtype(x)) if weight is None else cast(weight, dtype(x))
    return scale, full(sizes, 0, dtype(x)) if bias is None else cast(bias, dtype(x))


def normalized_rows(x: Expr, count: int, weight: Maybe, bias: Maybe, epsilon: float) -> Expr:
    """Return the layer normalization over the last `count` axes."""
    options = {"axis": tuple(range(-count, 0)), "scale": weight is not None, "center": bias is not None}
    return apply("nn.layer_norm", x, *_affine(x, shape(x)[-count:], weight, bias), epsilon=epsilon, **options)


def layer_norm(
    node: NodeView, x: Expr, sizes: Sequence[Size], weight: Maybe, bias: Maybe, epsilon: float
) -> tuple[Maybe, ...]:
    result = normalized_rows(in_full(x), len(sizes), weight, bias, epsilon)
    if not (node.wants(1) or node.wants(2)):
        return result, None, None
    mean, variance = _moments(in_full(x), range(rank(x) - len(sizes), rank(x)))
    return result, mean, _reciprocal_deviation(variance, epsilon)


def group_norm(
    node: NodeView, x: Expr, weight: Maybe, bias: Maybe, batch: Size, channels: Size, area: Size, groups: int,
    epsilon: float,
) -> tuple[Maybe, ...]:  # fmt: skip
    x, options = in_full(x), {"scale": weight is not None, "center": bias is not None}
    parameters = _affine(x, shape(x)[1:2], weight, bias)
    result = apply("nn.group_norm", x, *parameters, num_groups=groups, epsilon=epsilon, **options)
    if not (node.wants(1) or node.wants(2)):
        return result, None, None
    mean, variance = _moments(reshape(x, (batch, groups, size(channels // groups * area))), [2])
    return result, reshape(mean, (batch, groups)), reshape(_reciprocal_deviation(variance, epsilon), (batch, groups))


def batch_norm(
    node: NodeView, x: Expr, weight: Maybe, bias: Maybe, running_mean: Maybe, running_variance: Maybe,
    is_training: bool, momentum: float, epsilon: float,
) -> list[Expr]:  # fmt: skip
    """Return the result, the statistics of the batch, and the next running ones if there are any."""
    x = in_full(x)
    running = [cast(vector, dtype(x)) for vector in (running_mean, running_variance) if vector is not None]
    mean, variance = map(flat, _moments(x, [0, *range(2, rank(x))])) if is_training else running
    parameters = *_affine(x, shape(x)[1:2], weight, bias), mean, variance
    options = {"scale": weight is not None, "center": bias is not None}
    result = fields_of(apply("nn.batch_norm", x, *parameters, axis=1, epsilon=epsilon, **options))[0]
    if not is_training:
        return [result, *(full(sizes, 0, dtype(x)) for sizes in node.shapes[1:3]), *running]
    count = cast(size_tensor([size(math.prod(shape(x)[2:]) * shape(x)[0])], shape=()), dtype(x))
    unbiased = variance * (count / apply("subtract", count, 1))
    following = [
        apply("multiply", old, 1 - momentum) + apply("multiply", new, momentum)
        for old, new in zip(running, (mean, unbiased))
    ]
    return [result, mean, _reciprocal_deviation(variance, epsilon), *following]


def batch_norm_in_inference(
    node: NodeView, x: Expr, weight: Maybe, bias: Maybe, mean: Expr, variance: Expr, momentum: float, epsilon: float
) -> list[Expr]:
    return batch_norm(node, x, weight, bias, mean, variance, False, momentum, epsilon)[:3]


CONVERTERS: Table = {
    "_native_batch_norm_legit.no_stats": lambda node, x, w, b, *others: batch_norm(node, x, w, b, None, None, *others),
    "_native_batch_norm_legit_functional": batch_norm,
    "_native_batch_norm_legit_no_training": batch_norm_in_inference,
    "native_group_norm": group_norm,
    "native_layer_norm": layer_norm,
}
