"""ONNX Runtime's forms of attention, as its CPU provider computes them."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.operators import as_index, maximum, minimum
from tvmlite._frontends.common.attention import attend, join_heads, of_rank, split_heads
from tvmlite._frontends.common.axes import along, flat, pick, positions, reshape, scalar, section
from tvmlite._frontends.common.building import apply, cast, constant, full, rank, size, where
from tvmlite._frontends.onnx.converters.attention import (
    after_past,
    all_of,
    angles_at,
    query_positions,
    rotary_embedding,
    rotated,
)
from tvmlite._frontends.onnx.converters.products import matmul
from tvmlite._frontends.onnx.extension import Extension, Extensions, Required
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import Maybe, NodeView, in_float32
from tvmlite._graph.ir.build import dtype, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size


def _refuse(**options: object) -> None:
    """Refuse the inputs, attributes and outputs that are set."""
    for name, given in options.items():
        if isinstance(given, Expr) or given:
            raise Unsupported(f"with {name}")


def _parts(x: Expr, widths: Sequence[Size]) -> list[Expr]:
    """Return the queries, keys and values that lie side by side in the last axis."""
    ends = list(map(size, accumulate(widths, initial=0)))
    if len(widths) != 3:
        raise TVMValueError(f"there must be three hidden sizes, got {list(widths)}")
    whole = reshape(x, (*shape(x)[:-1], ends[-1]))
    return [section(whole, -1, begin, end) for begin, end in pairwise(ends)]


def _unpadded(mask: Expr, batch: Size, keys: Size) -> Expr:
    """Return which keys count, of rank 4, from flags or from each sequence's end and perhaps its start."""
    sizes = shape(of_rank(mask, "the mask", 1, 2, 3))
    if len(sizes) > 1:
        return apply("greater", reshape(mask, (sizes[0], 1, 1 if len(sizes) == 2 else sizes[1], sizes[-1])), 0)
    # Only a call may tell the two forms apart, so each end is followed by a start of 0 in case there is none.
    rows = size(sizes[0] // maximum(as_index(batch), 1))
    if isinstance(rows, int) and rows > 2:
        raise Unsupported("with a mask of 3 * batch + 2 positions")
    given = reshape(cast(mask, "int64"), (size(minimum(as_index(rows), 2)), batch))
    bounds = apply("concatenate", [given, full((1, batch), 0, "int64")], axis=0)
    end, start = (along(pick(bounds, row), 0, 4) for row in (0, 1))
    return apply("logical_and", positions(keys) < end, positions(keys) >= start)


def masked_attention(node: NodeView, query: Expr, key: Expr, value: Expr, past: Size, mask: Maybe, bias: Maybe) -> Expr:
    """Attend, for heads that are split. A masked key gets a finite penalty, so a row of nothing else is not empty."""
    (batch, _, rows, _), keys, penalty = shape(query), shape(key)[2], None
    zero = constant(0, dtype(query))
    if mask is not None:
        penalty = where(_unpadded(mask, batch, keys), zero, node["mask_filter_value"])
    if node["unidirectional"]:
        # The last query sees all the keys, even those beyond it.
        row = query_positions(query, past)
        is_seen = apply("logical_or", positions(keys) <= row, row >= size_tensor([size(past + rows - 1)], shape=()))
        penalty = where(is_seen, zero if penalty is None else penalty, float(np.finfo(dtype(query)).min))
    if penalty is not None:
        bias = penalty if bias is None else bias + penalty
    return join_heads(attend(query, key, value, node["scale"] or None, bias=bias))


def projected_attention(node: NodeView, projected: Expr, mask: Maybe, past: Maybe, bias: Maybe) -> tuple[Expr, ...]:
    """Return the outputs of Attention, given the product of its input and its weights, plus its bias."""
    _refuse(do_rotary=node["do_rotary"], past_present_share_buffer=node["past_present_share_buffer"])
    widths = node["qkv_hidden_sizes"] or [size(shape(projected)[-1] // 3)] * 3
    query, key, value = (split_heads(x, node["num_heads"]) for x in _parts(of_rank(projected, "input", 3), widths))
    if past is not None:
        past = reshape(past, (2, *shape(of_rank(past, "past", 5))[1:]))
        key, value = after_past(key, value, pick(past, 0), pick(past, 1))
    result = masked_attention(node, query, key, value, 0 if past is None else shape(past)[3], mask, bias)
    return (result, apply("stack", [key, value], axis=0)) if node.wants(1) else (result,)


def attention(
    node: NodeView, x: Expr, weights: Expr, bias: Maybe = None, mask: Maybe = None, past: Maybe = None,
    attention_bias: Maybe = None, past_sequence_length: Maybe = None,
) -> tuple[Expr, ...]:  # fmt: skip
    projected = matmul(x, of_rank(weights, "weights", 2))
    projected = projected if bias is None else apply("nn.bias_add", projected, bias, axis=-1)
    return projected_attention(node, projected, mask, past, attention_bias)


def multi_head_attention(
    node: NodeView, query: Expr, key: Maybe = None, value: Maybe = None, bias: Maybe = None, mask: Maybe = None,
    attention_bias: Maybe = None, past_key: Maybe = None, past_value: Maybe = None, past_length: Maybe = None,
    indirection: Maybe = None,
) -> tuple[Expr, ...]:  # fmt: skip
    _refuse(past_sequence_length=past_length, cache_indirection=indirection, qk=node.wants(3))
    if key is None or value is None:
        raise Unsupported("with packed keys and values")
    operands = [of_rank(query, "query", 3), key, value]
    if bias is not None:
        widths = [shape(x)[2] if rank(x) == 3 else shape(x)[1] * shape(x)[-1] for x in operands]
        # Keys and values whose heads are split have their bias already.
        operands = [x + part if rank(x) == 3 else x for x, part in zip(operands, _parts(bias, widths))]
    query, key, value = (split_heads(x, node["num_heads"]) for x in operands)
    key, value = after_past(key, value, past_key, past_value)
    past = 0 if past_key is None else shape(past_key)[2]
    return masked_attention(node, query, key, value, past, mask, attention_bias), key, value


def _cache_with(new: Expr, past: Maybe, starts: Expr, room: Size) -> Expr:
    """Return `room` rows of each sequence: `past` up to its start, then `new`, then zeros."""
    held = section(new, 2, 0, 0) if past is None else past
    return apply("cache.write", held, new, starts, axis=2, length=room)


def _counting_from(first: Expr, length: Size) -> Expr:
    """Return positions of shape (1, length)."""
    return reshape(positions(length), (1, length)) + scalar(cast(first, "int64"))


def group_query_attention(
    node: NodeView, query: Expr, key: Maybe, value: Maybe, past_key: Maybe, past_value: Maybe, last_keys: Expr,
    total_length: Expr, cos: Maybe = None, sin: Maybe = None, position_ids: Maybe = None, bias: Maybe = None,
    sink: Maybe = None, *others: Maybe,
) -> tuple[Expr, ...]:  # fmt: skip
    _refuse(**dict(zip(_RARE_INPUTS, others)), sliding_window_cache=node["sliding_window_cache"])
    _refuse(qk_output=node["qk_output"], k_quant_type=node["k_quant_type"] != "NONE")
    _refuse(v_quant_type=node["v_quant_type"] != "NONE")
    if (past_key is None) != (past_value is None) or (key is None) != (value is None):
        raise TVMValueError("keys and values must be given together")
    counts = node["num_heads"], node["kv_num_heads"], node["kv_num_heads"]
    batch, rows, width = shape(of_rank(query, "query", 3))
    operands: list[Any] = [query, key, value]
    if key is None:
        operands = _parts(query, [count * (width // sum(counts)) for count in counts])
    query, key, value = map(split_heads, operands, counts)
    (total,), held = node.sizes(total_length), 0 if past_key is None else shape(of_rank(past_key, "past_key", 4))[2]
    last = apply("indexing.within", reshape(cast(last_keys, "int64"), (batch,)), most=size(total - 1), what="seqlens_k")
    # A prompt starts at 0, even if it is padded on the right.
    starts = apply("maximum", last - size_tensor([size(rows - 1)], shape=()), 0)
    starts = apply("indexing.within", starts, most=held, what="the past length that seqlens_k implies")
    row = query_positions(query, starts)
    if node["do_rotary"]:
        if cos is None or sin is None:
            raise TVMValueError("do_rotary needs cos_cache and sin_cache")
        places = reshape(row, (batch, rows))
        if position_ids is not None:
            # Of a prompt's positions only the first counts.
            is_prompt = apply("equal", size_tensor([size(total - rows)], shape=()), 0)
            places = where(is_prompt, _counting_from(pick(flat(position_ids), 0), rows), position_ids)
        angles = angles_at(places, cos, sin)
        query, key = (rotated(x, angles[0], angles[1], bool(node["rotary_interleaved"])) for x in (query, key))
    room = size(maximum(as_index(total), held))
    present = _cache_with(key, past_key, starts, room), _cache_with(value, past_value, starts, room)
    key, value = (reshape(section(x, 2, 0, total), (*shape(x)[:2], total, shape(x)[3])) for x in present)
    column, window = positions(total), node["local_window_size"]
    end = apply("minimum", row, along(last, 0, 4)) if node["causal"] else along(last, 0, 4)
    mask = all_of(column <= end, column > apply("subtract", end, window) if window >= 0 else None)
    if sink is None and node["smooth_softmax"] == 1:
        sink = constant([0], dtype(query))
    sink = None if sink is None else along(sink, 0, 3)
    options = {"bias": bias, "mask": mask, "sink": sink, "softcap": node["softcap"], "guard": "masked"}
    return join_heads(attend(query, key, value, node["scale"] or None, **options)), *present


def rotary_embedding_from(node: NodeView, x: Expr, position_ids: Expr, cos: Expr, sin: Expr) -> Expr:
    """Unlike the standard's, this one may be told only the first position, and can count the heads itself."""
    _refuse(is_packed_batching=node["is_packed_batching"])
    if rank(position_ids) < 2:
        position_ids = _counting_from(position_ids, shape(x)[-2])
    heads = node["num_heads"] or size(shape(x)[-1] // (2 * shape(cos)[-1]))
    return rotary_embedding(NodeView({**node.attributes, "num_heads": heads}, node.outputs), x, cos, sin, position_ids)


_RARE_INPUTS = ("k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens")
# The attributes that `masked_attention` reads, and those that `projected_attention` does.
MASKED = {"num_heads": Required(int), "scale": 0.0, "mask_filter_value": -10000.0, "unidirectional": 0}
PROJECTED = MASKED | {"do_rotary": 0, "past_present_share_buffer": 0}

EXTENSIONS: Extensions = {
    "com.microsoft.Attention": Extension(
        in_float32(attention),
        "input weights bias? mask_index? past? attention_bias? past_sequence_length?",
        **PROJECTED,
        qkv_hidden_sizes=list[int],
        rotary_embedding_dim=0,
    ),
    "com.microsoft.MultiHeadAttention": Extension(
        in_float32(multi_head_attention),
        "query key? value? bias? key_padding_mask? attention_bias? past_key? past_value? past_sequence_length? "
        "cache_indirection?",
        **MASKED,
    ),
    "com.microsoft.GroupQueryAttention": Extension(
        in_float32(group_query_attention),
        "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? sin_cache? position_ids? "
        "attention_bias? head_sink? " + " ".join(f"{name}?" for name in _RARE_INPUTS),
        **dict.fromkeys(("num_heads", "kv_num_heads"), Required(int)),
        **dict.fromkeys(("do_rotary", "rotary_interleaved", "qk_output", "sliding_window_cache"), 0),
        **dict.fromkeys(("k_quant_type", "v_quant_type"), "NONE"),
        **dict.fromkeys(("q_norm_epsilon", "k_norm_epsilon"), float),
        scale=0.0,
        softcap=0.0,
        causal=1,
        local_window_size=-1,
        smooth_softmax=-1,
        kv_cache_bit_width=int,
        qk_norm_epsilon=1e-6,
    ),
    "com.microsoft.RotaryEmbedding": Extension(
        in_float32(rotary_embedding_from),
        "input position_ids cos_cache sin_cache",
        **dict.fromkeys(("num_heads", "rotary_embedding_dim", "interleaved", "is_packed_batching"), 0),
        scale=1.0,
    ),
}
LIMITS = {
    "com.microsoft.Attention": "No `do_rotary`, `past_present_share_buffer` or mask of rank 4.",
    "com.microsoft.MultiHeadAttention": "No packed keys, `past_sequence_length`, `cache_indirection` or output `qk`.",
    "com.microsoft.GroupQueryAttention": "No quantized or windowed cache, `query_seqlens`, norms or `qk_output`.",
    "com.microsoft.RotaryEmbedding": "No `is_packed_batching`.",
}
