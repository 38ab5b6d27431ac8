"""Attention and rotary embeddings, and the parts that ONNX Runtime's own forms of them share."""

import math
from functools import partial, reduce
from typing import Any

import onnx

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.attention import attend, join_heads, of_rank, split_heads
from tvmlite._frontends.common.axes import along, pick, positions, reshape, section
from tvmlite._frontends.common.building import apply, cast, is_same, rank, size
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table, in_float32
from tvmlite._graph.ir.build import dtype, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size


def after_past(key: Expr, value: Expr, past_key: Maybe, past_value: Maybe) -> tuple[Expr, Expr]:
    if past_key is None and past_value is None:
        return key, value
    if past_key is None or past_value is None:
        raise TVMValueError("past_key and past_value must be given together")
    return apply("concatenate", [past_key, key], axis=2), apply("concatenate", [past_value, value], axis=2)


def query_positions(query: Expr, first: Expr | Size) -> Expr:
    """Return where each query stands among the keys, given that of the `first`, which may differ along the batch."""
    start = along(first, 0, 4) if isinstance(first, Expr) else size_tensor([first], shape=())
    return positions(shape(query)[2], 2, 4) + start


def all_of(*masks: Maybe) -> Maybe:
    given = [mask for mask in masks if mask is not None]
    return reduce(partial(apply, "logical_and"), given) if given else None


def attention(
    node: NodeView, q: Expr, k: Expr, v: Expr, attn_mask: Maybe = None, past_key: Maybe = None,
    past_value: Maybe = None, lengths: Maybe = None, *, pads_mask: bool,
) -> Any:  # fmt: skip
    query, key, value = map(split_heads, (q, k, v), (node["q_num_heads"], node["kv_num_heads"], node["kv_num_heads"]))
    key, value = after_past(key, value, past_key, past_value)
    heads = [shape(x)[1] for x in (query, key, value)]
    has_known_groups = all(isinstance(count, int) for count in heads) or all(is_same(n, heads[0]) for n in heads)
    is_widened = node["softmax_precision"] == onnx.TensorProto.DOUBLE and dtype(q) != "float64"
    if node.wants(3) or is_widened or not has_known_groups:
        # The importer then expands the standard's function.
        return NotImplemented
    keys, bias = shape(key)[2], None
    masks: list[Expr] = []
    column, first = positions(keys), 0 if past_key is None else shape(past_key)[2]
    if lengths is not None:
        lengths = apply("indexing.within", lengths, most=keys, what="nonpad_kv_seqlen")
        masks.append(column < along(lengths, 0, 4))
        first = lengths - size_tensor([shape(query)[2]], shape=()) if past_key is None else first
    row, right = query_positions(query, first), 0 if node["is_causal"] else node.get("right_window_size", -1)
    if right >= 0:
        masks.append(column <= (apply("add", row, right) if right else row))
    if (left := node.get("left_window_size", -1)) >= 0:
        masks.append(column >= apply("subtract", row, left))
    if attn_mask is not None:
        is_bool = dtype(attn_mask) == "bool"
        if pads_mask and not is_same(given := shape(attn_mask)[-1], keys):
            widths = [*[(0, 0)] * (rank(attn_mask) - 1), (0, size(keys - given))]
            attn_mask = apply("nn.pad", attn_mask, False if is_bool else -math.inf, pad_width=widths)
        masks, bias = ([*masks, attn_mask], None) if is_bool else (masks, attn_mask)
    options = {"bias": bias, "mask": all_of(*masks), "softcap": node["softcap"], "guard": "masked"}
    result = attend(query, key, value, node["scale"], **options)
    return join_heads(result) if rank(q) == 3 else result, key, value


def rotated(x: Expr, cos: Expr, sin: Expr, is_interleaved: bool) -> Expr:
    """Turn pairs of the first channels of each head, by angles of shape (batch, length, pairs)."""
    *outer, depth = shape(x)
    batch, length, pairs = shape(of_rank(cos, "the table of cosines", 3))
    cos, sin = (reshape(cast(table, dtype(x)), (batch, 1, length, pairs)) for table in (cos, sin))
    turned = size(2 * pairs)
    if isinstance(turned, int) and isinstance(depth, int) and turned > depth:
        raise TVMValueError(f"cannot rotate {turned} channels of a head that has {depth}")
    if is_interleaved:
        a, b = (apply("strided_slice", x, begin=(start,), end=(turned,), strides=(2,), axes=(3,)) for start in (0, 1))
    else:
        a, b = section(x, 3, 0, pairs), section(x, 3, pairs, turned)
    parts: list[Expr] = [a * cos - b * sin, a * sin + b * cos]
    if is_interleaved:
        parts = [reshape(apply("stack", parts, axis=4), (*outer, turned))]
    if not is_same(turned, depth):
        parts.append(section(x, 3, turned, depth))
    return reshape(apply("concatenate", parts, axis=3) if parts[1:] else parts[0], shape(x))


def angles_at(places: Expr, *tables: Expr) -> list[Expr]:
    """Return the rows of the tables of cosines and sines for the positions `places`."""
    last = size(shape(of_rank(tables[0], "cos_cache", 2))[0] - 1)
    checked = apply("indexing.within", places, most=last, what="position_ids")
    return [pick(table, checked) for table in tables]


def rotary_embedding(node: NodeView, x: Expr, cos: Expr, sin: Expr, position_ids: Maybe = None) -> Expr:
    heads = split_heads(x, node["num_heads"])
    pairs = size((node["rotary_embedding_dim"] or shape(heads)[3]) // 2)
    tables = (cos, sin) if position_ids is None else angles_at(position_ids, cos, sin)
    # The reshape costs nothing, and refuses a table that is too narrow.
    cos, sin = (reshape(section(table, -1, 0, pairs), (*shape(table)[:-1], pairs)) for table in tables)
    result = rotated(heads, cos, sin, bool(node["interleaved"]))
    return join_heads(result) if rank(x) == 3 else result


CONVERTERS: Table = {
    "Attention": {23: partial(attention, pads_mask=False), 24: partial(attention, pads_mask=True)},
    "RotaryEmbedding": in_float32(rotary_embedding),
}
