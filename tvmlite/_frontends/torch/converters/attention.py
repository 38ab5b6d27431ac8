"""Attention, its gradient, and the fused layers of `torch.nn` that contain it."""

import math

from tvmlite._frontends.common.attention import attend, join_heads, split_heads
from tvmlite._frontends.common.axes import move_axis, positions, reshape, section
from tvmlite._frontends.common.building import apply, cast, full, is_same, rank, size, where
from tvmlite._frontends.torch.converters.normalization import Maybe, normalized_rows
from tvmlite._frontends.torch.converters.products import linear, matmul
from tvmlite._frontends.torch.promotion import in_full
from tvmlite._frontends.torch.view import NodeView, Table, Unsupported
from tvmlite._graph.ir.build import dtype, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size


def _modifiers(query: Expr, key: Expr, dropout: float, is_causal: bool, given: Maybe) -> dict[str, Maybe]:
    """Return the `bias` and the `mask` of `nn.attention`."""
    if dropout:
        raise Unsupported("with dropout")
    mask = positions(shape(key)[-2]) <= positions(shape(query)[-2], 0, 2) if is_causal else None
    if given is None or dtype(given) != "bool":
        return {"bias": given, "mask": mask}
    return {"bias": None, "mask": given if mask is None else apply("logical_and", mask, given)}


def _for_each_head(x: Expr, heads: Size) -> Expr:
    """Return keys or values with a copy for each of the `heads` that share them."""
    *outer, own, length, depth = shape(x)
    if is_same(own, heads):
        return x
    copies = (*outer, own, size(heads // own), length, depth)
    return reshape(
        apply("broadcast_to", apply("expand_dims", x, axis=-3), shape=copies), (*outer, heads, length, depth)
    )


def attention(
    node: NodeView, query: Expr, key: Expr, value: Expr, mask: Maybe, dropout: float, is_causal: bool,
    scale: float | None, has_groups: bool,
) -> Expr:  # fmt: skip
    if has_groups and rank(query) > 2:
        heads, of_key, of_value = (shape(x)[-3] for x in (query, key, value))
        if not (isinstance(heads, int) and isinstance(of_key, int) and is_same(of_key, of_value)):
            key, value = _for_each_head(key, heads), _for_each_head(value, heads)
    if is_same(shape(key)[-2], 0):
        return full(node.shape, 0, node.dtype)
    return attend(query, key, value, scale, guard="masked", **_modifiers(query, key, dropout, is_causal, mask))


def _scaled(x: Expr, query: Expr, scale: float | None) -> Expr:
    if scale is not None:
        return apply("multiply", x, scale)
    return x * apply("rsqrt", cast(size_tensor(shape(query)[-1:], shape=()), dtype(x)))


def _logits(query: Expr, key: Expr, scale: float | None, bias: Maybe = None, mask: Maybe = None) -> Expr:
    scores = _scaled(matmul(query, move_axis(_for_each_head(key, shape(query)[-3]), -1, -2)), query, scale)
    scores = scores if mask is None else where(mask, scores, -math.inf)
    return scores if bias is None else scores + cast(bias, dtype(scores))


def flash_attention(
    node: NodeView, query: Expr, key: Expr, value: Expr, dropout: float, is_causal: bool, mask: Maybe,
    scale: float | None,
) -> tuple[Expr, Maybe]:  # fmt: skip
    """The second result is the logarithm of each softmax's divisor, or 0 for a row that is all masked."""
    result = attention(node, query, key, value, mask, dropout, is_causal, scale, has_groups=True)
    if not node.wants(1):
        return result, None
    logits = _logits(query, key, scale, **_modifiers(query, key, dropout, is_causal, mask))
    totals = apply("logsumexp", logits, axis=(-1,))
    return result, where(apply("equal", totals, -math.inf), 0, totals)


def flash_attention_backward(
    node: NodeView, gradient: Expr, query: Expr, key: Expr, value: Expr, result: Expr, totals: Expr, dropout: float,
    is_causal: bool, mask: Maybe, scale: float | None,
) -> tuple[Expr, ...]:  # fmt: skip
    batch, heads, *_ = shape(query)

    def gathered(factors: Expr, rows: Expr, shared: Expr) -> Expr:
        """Return the gradient of keys or values, to which all the heads that share them add."""
        by_head, (_, own, *matrix) = matmul(move_axis(factors, -1, -2), rows), shape(shared)
        if is_same(own, heads):
            return by_head
        return apply("sum", reshape(by_head, (batch, own, size(heads // own), *matrix)), axis=(2,))

    logits = _logits(query, key, scale, **_modifiers(query, key, dropout, is_causal, mask))
    weights = apply("exp", logits - apply("expand_dims", totals, axis=-1))
    of_weights = matmul(gradient, move_axis(_for_each_head(value, heads), -1, -2))
    average = apply("sum", in_full(gradient) * in_full(result), axis=(-1,), keepdims=True)
    of_scores = _scaled(weights * (of_weights - average), query, scale)
    of_query = matmul(of_scores, _for_each_head(key, heads))
    return of_query, gathered(of_scores, query, key), gathered(weights, gradient, value)


def multi_head_attention(
    node: NodeView, query: Expr, key: Expr, value: Expr, width: int, heads: int, weight: Expr, bias: Expr,
    out_weight: Expr, out_bias: Expr, hidden: Maybe, needs_weights: bool, averages: bool, mask_type: int | None,
) -> tuple[Expr, Maybe]:  # fmt: skip
    """Whatever is not 0 in `hidden` masks a key. With `mask_type` 1 it has a row for each item of the batch."""

    def projected(x: Expr, number: int) -> Expr:
        own = (section(parameter, 0, number * width, (number + 1) * width) for parameter in (weight, bias))
        return split_heads(linear(x, *own), heads)

    query, key, value = map(projected, (query, key, value), range(3))
    mask = None if hidden is None else apply("logical_not", cast(hidden, "bool"))
    if mask is not None and mask_type == 1:
        mask = reshape(mask, (shape(mask)[0], 1, 1, shape(mask)[1]))
    result = linear(join_heads(attend(query, key, value, None, mask=mask)), out_weight, out_bias)
    if not (needs_weights and node.wants(1)):
        return result, None
    weights = apply("nn.softmax", _logits(query, key, None, mask=mask), axis=-1)
    return result, apply("mean", weights, axis=(1,)) if averages else weights


def encoder_layer(
    node: NodeView, x: Expr, width: int, heads: int, weight: Expr, bias: Expr, out_weight: Expr, out_bias: Expr,
    uses_gelu: bool, is_norm_first: bool, epsilon: float, scale_1: Expr, shift_1: Expr, scale_2: Expr, shift_2: Expr,
    weight_1: Expr, bias_1: Expr, weight_2: Expr, bias_2: Expr, hidden: Maybe, mask_type: int | None,
) -> Expr:  # fmt: skip
    def attended(x: Expr) -> Expr:
        parameters = width, heads, weight, bias, out_weight, out_bias
        return multi_head_attention(node, x, x, x, *parameters, hidden, False, False, mask_type)[0]

    def fed_forward(x: Expr) -> Expr:
        return linear(apply("nn.gelu" if uses_gelu else "nn.relu", linear(x, weight_1, bias_1)), weight_2, bias_2)

    x = in_full(x)
    for block, scale, shift in (attended, scale_1, shift_1), (fed_forward, scale_2, shift_2):
        if is_norm_first:
            x = x + block(normalized_rows(x, 1, scale, shift, epsilon))
        else:
            x = normalized_rows(x + block(x), 1, scale, shift, epsilon)
    return x


CONVERTERS: Table = {
    "_native_multi_head_attention": multi_head_attention,
    "_scaled_dot_product_flash_attention_for_cpu": flash_attention,
    "_scaled_dot_product_flash_attention_for_cpu_backward": flash_attention_backward,
    "_transformer_encoder_layer_fwd": encoder_layer,
    "scaled_dot_product_attention": attention,
}
