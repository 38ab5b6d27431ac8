"""Attention, as its plain definition. The scheduler runs it in bands of rows, so the scores are never whole."""

import math
from functools import partial

from tvmlite._core.arith.indices import constant
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import exp, isnan, select, tanh
from tvmlite._core.ir.operators import as_index, cast, const, maximum
from tvmlite._ops.base.arguments import agree
from tvmlite._ops.base.broadcast import broadcast_shapes, map_elements, read_broadcast, require_broadcasts_to
from tvmlite._ops.base.dtypes import accumulator_dtype, require_floats
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.shapes import Index, reduce_axes, simplify, stage
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.reduce import reduce_with
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor


@operator("nn.attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    sink: Tensor | None = None,
    scale: float = 1.0,
    softcap: float = 0.0,
    fill: float = -math.inf,
    guard: str = "none",
) -> Tensor:
    """Return softmax(where(mask, scale * query @ key.T, fill) + bias) @ value, for shapes (..., heads, length, depth).

    Leading axes broadcast, and consecutive heads of `query` may share one of `key` and `value`. A `softcap` c turns
    the scaled product s into c * tanh(s / c). `sink` is one more logit for each row, which has no value. With the
    `guard` "masked", a row whose logits are all -inf has weights of 0. With "nan", so has any whose softmax is NaN.
    """
    choose("guard", guard, ("none", "masked", "nan"))
    for tensor in query, key, value:
        require_floats(tensor)
        require(tensor.ndim >= 2, "query, key and value need at least two axes")
    if mask is not None and mask.dtype != "bool":
        raise TVMTypeError(f"the mask must be bool, got {mask.dtype}")
    dtype, group = accumulator_dtype(query.dtype), _heads_in_group(query, key, value)
    depth = agree(query.shape[-1], key.shape[-1], "the depths of query and key")
    keys = agree(key.shape[-2], value.shape[-2], "the lengths of key and value")
    modifiers, one = [tensor for tensor in (bias, mask, sink) if tensor is not None], as_index(1)
    for tensor in modifiers:
        require_broadcasts_to(tensor.shape[-1:], [one if tensor is sink else keys])
    shared = ([*x.shape[:-3], one, one] if group > 1 else [*x.shape[:-2], one] for x in (key, value))
    by_head = broadcast_shapes(query.shape[:-1], *shared, *(tensor.shape[:-1] for tensor in modifiers))
    # The heads of a group take turns along the rows, so that one pass over its keys and values serves them all.
    by_group = by_head if group == 1 else [*by_head[:-2], simplify(by_head[-2] // group), by_head[-1] * group]

    def of_head(tensor: Tensor, index: Index, length: PrimExpr) -> PrimExpr:
        *outer, row, column = index
        if group > 1:
            outer[-1], row = outer[-1] * group + row % group, row // group
        return read_broadcast(tensor, [*outer, row, column], [*by_head, length])

    def of_group(tensor: Tensor, index: Index, *inner: PrimExpr) -> PrimExpr:
        return cast(read_broadcast(tensor, [*index[:-2], *inner], [*by_group[:-1], *tensor.shape[-2:]]), dtype)

    (d,), (j,) = reduce_axes([depth], "d"), reduce_axes([keys], "j")
    queries = stage([*by_group, depth], lambda index: cast(of_head(query, index, depth), dtype), "T_queries")

    def product(index: Index) -> PrimExpr:
        return reducers.sum(queries(*index[:-1], d) * of_group(key, index, index[-1], d.var), axis=d)

    products = stage([*by_group, keys], product, "T_products")

    def logit(index: Index) -> PrimExpr:
        score = products(*index) * const(scale / (softcap or 1), dtype)
        score = tanh(score) * const(softcap, dtype) if softcap else score
        score = score if mask is None else select(of_head(mask, index, keys), score, const(fill, dtype))
        return score if bias is None else score + cast(of_head(bias, index, keys), dtype)

    sinks = None if sink is None else stage([*by_group, 1], partial(of_head, sink, length=one), "T_sinks")
    weights = _guarded_softmax(stage(products.shape, logit, "T_logits"), sinks, guard)

    def mix(index: Index) -> PrimExpr:
        return reducers.sum(weights(*index[:-1], j) * of_group(value, index, j.var, index[-1]), axis=j)

    mixed = stage([*by_group, value.shape[-1]], mix, "T_mixed")

    def result(index: Index) -> PrimExpr:
        *outer, row, column = index
        if group > 1:
            outer[-1], row = outer[-1] // group, row * group + outer[-1] % group
        return cast(mixed(*outer, row, column), query.dtype)

    return stage([*by_head, value.shape[-1]], result, "T_attention")


def _heads_in_group(query: Tensor, key: Tensor, value: Tensor) -> int:
    """Return how many heads of `query` share each of `key` and `value`."""
    heads, of_key, of_value = (constant(x.shape[-3] if x.ndim > 2 else as_index(1)) for x in (query, key, value))
    if not (heads and of_key and of_key == of_value and heads > of_key):
        return 1
    require(heads % of_key == 0, "{0} heads of the query cannot share {1} of the key", heads, of_key)
    return heads // of_key


def _guarded_softmax(logits: Tensor, sinks: Tensor | None, guard: str) -> Tensor:
    last = [logits.ndim - 1]
    peak = reduce_with(reducers.max, logits, last, keepdims=True)
    if sinks is not None:
        sinks = converted(sinks, logits.dtype)
        peak = map_elements(maximum, peak, sinks, name="T_peak")
    powers = map_elements(lambda x, shift: exp(x - shift), logits, peak, name="T_powers")
    total = reduce_with(reducers.sum, powers, last, keepdims=True)
    if sinks is not None:
        total = map_elements(lambda whole, x, shift: whole + exp(x - shift), total, sinks, peak, name="T_total")
    zero = const(0, logits.dtype)

    def factor(whole: PrimExpr, top: PrimExpr) -> PrimExpr:
        if guard == "none":
            return 1 / whole
        return select(isnan(whole) if guard == "nan" else top == -math.inf, zero, 1 / whole)

    def weight(power: PrimExpr, share: PrimExpr) -> PrimExpr:
        return power * share if guard == "none" else select(share == 0, zero, power * share)

    return map_elements(weight, powers, map_elements(factor, total, peak, name="T_factor"), name="T_weights")
