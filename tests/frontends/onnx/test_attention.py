"""The operators for attention and rotary embeddings, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from support.onnx_models import assert_matches_runtime, floats

import tvmlite

MICROSOFT = "com.microsoft"


def one_node(operator, inputs, outputs=1, opset=23, is_open=False, **attributes):
    """Return a model and its inputs. None leaves an input out. If it `is_open`, only the last sizes are fixed."""
    names = [f"x{n}" if x is not None else "" for n, x in enumerate(inputs)]
    given = {name: np.asarray(x) for name, x in zip(names, inputs) if name}
    formals = [
        onnx.helper.make_tensor_value_info(
            name,
            onnx.helper.np_dtype_to_tensor_dtype(x.dtype),
            [f"n{size}" if is_open and size in (2, 3, 5, 8) else size for size in x.shape],
        )
        for name, x in given.items()
    ]
    results = [f"y{n}" for n in range(outputs)]
    domain, _, name = operator.rpartition(".")
    node = onnx.helper.make_node(name, names, results, domain=domain, **attributes)
    graph = onnx.helper.make_graph([node], "g", formals, [onnx.ValueInfoProto(name=name) for name in results])
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid(MICROSOFT, 1)]
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets), list(given.values())


def check(*arguments, tolerance=1e-4, **options):
    assert_matches_runtime(*one_node(*arguments, **options), atol=tolerance, rtol=tolerance)


def other(*shape):
    return floats(2, *shape)[1]


def flags(*shape):
    return (floats(*shape) > -0.3).astype("int32")


# A batch of 2, with 3 queries after a past of 5. There are 4 heads of 16 channels.
X, PAST = floats(2, 3, 64), [floats(2, 4, 5, 16), other(2, 4, 5, 16)]
TABLES = [floats(12, 8), other(12, 8)]
MASKS = {
    "no mask": None,
    "ends": np.int32([8, 4]),
    "ends and starts": np.int32([8, 6, 7, 1]),
    "flags": flags(2, 8),
    "empty row": np.int32([[0] * 8, [1] * 8]),
    "flags for each query": flags(2, 3, 8),
}


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_its_projection(mask, unidirectional):
    inputs = [X, floats(64, 192) / 8, floats(192), MASKS[mask], np.stack(PAST)]
    check(f"{MICROSOFT}.Attention", inputs, 2, num_heads=4, unidirectional=unidirectional, tolerance=2e-3)


def test_attention_with_other_widths_and_a_bias():
    inputs = [X, floats(64, 48) / 8, floats(48), np.int32([3, 0]), None, floats(1, 4, 3, 3)]
    options = {"qkv_hidden_sizes": [12, 12, 24], "scale": 0.7, "mask_filter_value": -3e38}
    check(f"{MICROSOFT}.Attention", inputs, num_heads=4, is_open=True, **options)


@pytest.mark.parametrize(
    "inputs, outputs, options",
    [
        ([X, floats(2, 5, 64), floats(2, 5, 32), floats(160)], 1, {"scale": 0.1}),
        ([X, floats(2, 5, 64), floats(2, 5, 32)], 1, {"unidirectional": 1}),
        ([X[:, :1], floats(2, 5, 64), floats(2, 5, 32)], 1, {"unidirectional": 1}),
        ([X, *PAST, floats(192), np.int32([5, 2])], 1, {}),
        ([X, -X, other(2, 3, 64), None, flags(2, 8), floats(2, 1, 3, 8), *PAST], 3, {"unidirectional": 1}),
        ([X, -X, X, None, None, None, PAST[0][:, :, :0], PAST[1][:, :, :0]], 3, {"is_open": True}),
    ],
    ids=["cross", "causal cross", "one query", "split keys", "past", "empty past"],
)
def test_multi_head_attention(inputs, outputs, options):
    check(f"{MICROSOFT}.MultiHeadAttention", inputs, outputs, num_heads=4, **options)


def grouped(rows, held, totals, total=None):
    """Return the inputs for `rows` new tokens that make `totals`, with a cache of `held` rows and one head."""
    batch = len(totals)
    new = [floats(batch, rows, 64), floats(batch, rows, 16), other(batch, rows, 16)]
    past = [floats(batch, 1, held, 16), other(batch, 1, held, 16)]
    return [*new, *past, np.int32(totals) - 1, np.int32(total or max(totals))]


PACKED = [floats(2, 1, 96), None, None, *grouped(1, 5, [6, 6])[3:]]
GROUPED = {
    "prompt": (grouped(3, 0, [3, 3]), {"is_open": True}),
    "padded prompt": (grouped(3, 0, [3, 2]), {}),
    "token": (grouped(1, 5, [6, 3]), {"is_open": True, "softcap": 2.0, "scale": 0.5}),
    "later chunk": (grouped(3, 5, [8]), {"local_window_size": 4}),
    "fixed cache": (grouped(1, 10, [6, 3]), {"smooth_softmax": 1}),
    "packed": ([*PACKED, *TABLES], {"do_rotary": 1}),
    "interleaved": ([*grouped(3, 5, [8]), *TABLES], {"do_rotary": 1, "rotary_interleaved": 1}),
    "positions": ([*PACKED, *TABLES, np.int64([[7], [2]])], {"do_rotary": 1}),
    "positions of a prompt": ([*grouped(3, 0, [3, 3]), *TABLES, np.int64([[7, 1, 2], [2, 9, 4]])], {"do_rotary": 1}),
    "bias and sink": ([*grouped(3, 5, [8]), None, None, None, floats(1, 4, 3, 8), floats(4)], {}),
    "both ways": (grouped(3, 0, [3, 3]), {"causal": 0}),
    "no past": ([*grouped(3, 0, [3])[:3], None, None, np.int32([2]), np.int32(3)], {}),
}


@pytest.mark.parametrize("name", GROUPED)
def test_group_query_attention(name):
    inputs, options = GROUPED[name]
    check(f"{MICROSOFT}.GroupQueryAttention", inputs, 3, num_heads=4, kv_num_heads=1, **options)


@pytest.mark.parametrize(
    "x, places, options",
    [
        (X, np.int64([4]), {}),
        (X, np.int64([[1, 2, 3], [11, 0, 5]]), {"interleaved": 1, "is_open": True}),
        (floats(2, 4, 3, 24), np.int64([4]), {"rotary_embedding_dim": 16, "num_heads": 4, "scale": 2.0}),
        (X.astype("float16"), np.int64([4]), {"tolerance": 1e-2}),
    ],
)
def test_rotary_embedding(x, places, options):
    check(f"{MICROSOFT}.RotaryEmbedding", [x, places, *(table.astype(x.dtype) for table in TABLES)], **options)


@pytest.mark.parametrize(
    "inputs, outputs, options",
    [
        ([X, X[..., :32], -X[..., :32], flags(3, 3) > 0], 1, {"q_num_heads": 4, "kv_num_heads": 2, "softcap": 2.0}),
        ([*[floats(2, 4, 3, 16)] * 3, floats(2, 1, 3, 8), *PAST], 3, {"is_causal": 1, "is_open": True}),
        ([floats(2, 4, 3, 16), *PAST, None, None, None, np.int64([5, 2])], 1, {"is_causal": 1, "opset": 24}),
        ([*[floats(2, 4, 3, 16)] * 3, None, *PAST], 4, {"qk_matmul_output_mode": 3}),
        ([floats(1, 4, 3, 16), floats(1, 2, 5, 16), other(1, 2, 5, 16)], 1, {"is_open": True}),
    ],
    ids=["groups", "past", "lengths", "weights", "unknown groups"],
)
def test_the_standard_attention(inputs, outputs, options):
    check("Attention", inputs, outputs, **options)


@pytest.mark.parametrize(
    "operator, inputs, options, message",
    [
        ("Attention", [X, floats(64, 192), floats(192)], {"do_rotary": 1}, "Attention with do_rotary"),
        ("Attention", [X, floats(64, 190)], {}, "Attention node"),
        ("MultiHeadAttention", [floats(2, 3, 4, 3, 16)], {}, "with packed keys"),
        ("MultiHeadAttention", [X, X, X, None, flags(2, 4)], {}, "does not broadcast"),
        ("GroupQueryAttention", grouped(1, 5, [6]), {"kv_num_heads": 1, "qk_output": 1}, "with qk_output"),
        ("GroupQueryAttention", grouped(1, 5, [7], 6), {"kv_num_heads": 1}, "seqlens_k must be from 0 to 5, got 6"),
        ("GroupQueryAttention", grouped(1, 5, [7]), {"kv_num_heads": 1}, "past length .* from 0 to 5, got 6"),
        ("RotaryEmbedding", [X, np.int64([10]), *TABLES], {}, "position_ids must be from 0 to 11, got 12"),
    ],
)
def test_what_is_lacking_or_wrong_is_named(operator, inputs, options, message):
    model, given = one_node(f"{MICROSOFT}.{operator}", inputs, num_heads=4, **options)
    with pytest.raises(tvmlite.TVMError, match=message):
        tvmlite.compile(model)(*given)
