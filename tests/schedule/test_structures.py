"""The shape of the schedules for kernels that no library has. tests/fuzz/test_user_kernels.py checks their results."""

import math
import re

import numpy as np
import pytest
from support.back_ends import AVX2
from support.kernels import integers, nodes, product, run

import tvmlite
from tvmlite import te, tir, topi
from tvmlite._ops.nn.attention import attention as fused_attention
from tvmlite.target import Target

VNNI = "llvm -mcpu=cascadelake"
pytestmark = pytest.mark.skipif(not Target("llvm").machine.is_x86, reason="names x86 processors")


def lowered(classes, *args):
    return nodes(te.auto_schedule(args[-1], AVX2), list(args), classes)


def scratch_bytes(*args):
    sizes = [(node.dtype, map(int, node.extents)) for node in lowered(tir.Allocate, *args)]
    return sum(np.dtype(dtype).itemsize * math.prod(extents) for dtype, extents in sizes)


def source(target, *args, form="ll"):
    return tvmlite.build(te.auto_schedule(args[-1], target), list(args), target).get_source(form)


def test_a_pipeline_of_stencils_keeps_a_few_rows():
    A = image = te.placeholder((2000, 2000))
    for _ in range(3):
        image = te.compute(
            (image.shape[0] - 2, image.shape[1] - 2),
            lambda y, x, T=image: sum(te.sqrt(T[y + i, x + j]) for i in range(3) for j in range(3)),
        )
    assert scratch_bytes(A, image) <= 8 * 2000 * 4


def test_all_pairs_are_never_stored_whole():
    n = 4096
    X, V = te.placeholder((n, 32)), te.placeholder((n, 32))
    d, k = te.reduce_axis((0, 32)), te.reduce_axis((0, n))
    scores = te.compute((n, n), lambda i, j: te.sum(X[i, d] * X[j, d], axis=d))
    weights = te.compute((n, n), lambda i, j: te.exp(scores[i, j]))
    mixed = te.compute((n, 32), lambda i, e: te.sum(weights[i, k] * V[k, e], axis=k))
    assert scratch_bytes(X, V, mixed) < n * n * 4 / 16


def test_a_sum_down_columns_reads_along_rows():
    A, k = te.placeholder((4096, 4096), name="A"), te.reduce_axis((0, 4096), "k")
    B = te.compute((4096,), lambda j: te.sum(A[k, j], axis=k))
    innermost = [loop for loop in lowered(tir.For, A, B) if "A[" in str(loop) and "for " not in str(loop.body)]
    assert innermost and all(int(loop.extent) <= 8 for loop in innermost)


def test_the_last_block_of_columns_ends_with_the_row():
    A, k = te.placeholder((600, 2100), name="A"), te.reduce_axis((0, 600), "k")
    B = te.compute((2100,), lambda j: te.sum(A[k, j], axis=k))
    masked = [loop for loop in lowered(tir.For, A, B) if loop.loop_var.name == "j.inner.outer" and "where" in str(loop)]
    ends = [tvmlite.arith.Analyzer().simplify(loop.min + loop.extent) for loop in masked]
    assert ends and not any(isinstance(end, tir.IntImm) and end.value > 2 for end in ends)


def test_narrow_columns_of_unknown_width_keep_their_sums_in_registers():
    A = te.placeholder((te.var("m"), te.var("n")))
    condition, _ = te.auto_schedule(topi.sum(A, axis=0), AVX2).alternative
    assert "n <= 64" in str(condition)


def attention(layout):
    """`layout` has the places of the heads and of the rows."""
    shape = [2, 0, 0, 64]
    shape[layout[0]], shape[layout[1]] = 4, 1024
    Q, K, V = (te.placeholder(shape) for _ in range(3))

    def at(tensor, b, h, i, e):
        return tensor[b, h, i, e] if layout == (1, 2) else tensor[b, i, h, e]

    d, t = te.reduce_axis((0, 64)), te.reduce_axis((0, 1024))
    S = te.compute((2, 4, 1024, 1024), lambda b, h, i, j: te.sum(at(Q, b, h, i, d) * at(K, b, h, j, d), axis=d))
    P = topi.nn.softmax(S)

    def mixed(*index):
        b, h, i, e = (index[place] for place in (0, *layout, 3))
        return te.sum(P[b, h, i, t] * at(V, b, h, t, e), axis=t)

    return Q, K, V, te.compute(shape, mixed)


def work(*args):
    """Return about how many stores a call makes."""

    def count(node):
        if isinstance(node, tir.For):
            return tvmlite.arith.Analyzer().const_int_bound(node.extent).max_value * count(node.body)
        if isinstance(node, tir.SeqStmt):
            return sum(map(count, node.seq))
        return 1 if isinstance(node, tir.BufferStore) else count(getattr(node, "body", None) or node.then_case)

    with Target(AVX2):
        return count(tvmlite.lower(te.auto_schedule(args[-1]), list(args), simple_mode=True)["main"].body)


def test_attention_takes_the_same_work_with_its_heads_after_its_rows():
    assert scratch_bytes(*attention((2, 1))) < 2 << 20
    assert work(*attention((2, 1))) < 1.2 * work(*attention((1, 2)))


@pytest.mark.parametrize("heads", [1, 2, 4])
def test_scores_with_masks_and_shared_heads_are_never_whole(heads):
    Q, K, V = (te.placeholder((1, count, 2048, 32)) for count in (4, heads, heads))
    B, causal = te.placeholder((2048, 2048)), te.compute((2048, 2048), lambda i, j: j <= i)
    Y = topi.transpose(fused_attention(Q, K, V, B, causal, scale=0.5, guard="nan"), (0, 2, 1, 3))
    assert scratch_bytes(Q, K, V, B, Y) < 3 << 20


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_a_reduction_after_a_convolution_adds_little_work(axis):
    X, W = te.placeholder((1, 16, 130, 130)), te.placeholder((128, 16, 3, 3))
    Y = topi.nn.conv2d_nchw(X, W, 1, 0, 1)
    assert work(X, W, topi.max(Y, axis)) < 1.5 * work(X, W, Y)


TERMS = {
    "a test": lambda a, b, w: (a == b).astype("int32") * 2,
    "the other branch": lambda a, b, w: tir.Select(a != b, 0, 2),
    "three factors": lambda a, b, w: (a == b).astype("int32") * (w * 0 + 1) * 2,
    "an offset": lambda a, b, w: tir.Select(a + 3 == b + 3, 2, 0),
    "a float": lambda a, b, w: tir.Select(a.astype("float32") == b, 2, 0),
}


@pytest.mark.parametrize("term", TERMS)
def test_a_histogram_visits_one_bin_for_each_term(term):
    A, k = te.placeholder((1000,), "int32", "A"), te.reduce_axis((0, 1000))
    H = te.compute((300,), lambda b: te.sum(TERMS[term](A[k], b, A[k]), axis=k))
    reading = [loop for loop in lowered(tir.For, A, H) if "A[" in str(loop)]
    assert math.prod(int(loop.extent) for loop in reading) <= 1000
    a = integers(1000) * 40
    run(te.auto_schedule(H), [A, H], [a], (a == np.arange(300)[:, None]).sum(1) * 2)


def test_a_histogram_of_pairs_and_of_fractions():
    A, B, k = te.placeholder((999,), "int32"), te.placeholder((999,)), te.reduce_axis((0, 999))
    H = te.compute((7, 8), lambda i, j: te.sum(te.all(B[k] == j, A[k] == i).astype("int32"), axis=k))
    assert work(A, B, H) < 2000
    a, b = integers(999), integers(999, dtype="float32") / 2
    b[:3] = np.nan, np.inf, -1e30
    expected = ((a == np.arange(7)[:, None, None]) & (b == np.arange(8)[:, None])).sum(2)
    run(te.auto_schedule(H), [A, B, H], [a, b], expected)


def test_a_faulty_index_is_reported_even_where_its_term_is_in_no_bin():
    (L, J, W), k = (te.placeholder((3,), "int32") for _ in range(3)), te.reduce_axis((0, 3))
    H = te.compute((64,), lambda b: te.sum((L[k] == b).astype("int32") * W[J[k]], axis=k))
    with pytest.raises(tvmlite.TVMError, match="out of range"):
        run(te.auto_schedule(H), [L, J, W, H], np.int32([[1, 2, 999], [0, 1, 99], [1, 1, 1]]), np.zeros(64))


def test_a_sum_whose_range_is_data_stays_in_a_register():
    V, starts = te.placeholder((1000,)), te.placeholder((11,), "int32")
    S = te.compute((10,), lambda i: te.sum(V[k := te.reduce_axis((starts[i], starts[i + 1]))], axis=k))
    assert "phi float" in source(AVX2, V, starts, S)


@pytest.mark.parametrize("leading", [(32, 1), (16, 2), (1, 32), (te.var("batch"), te.var("length"))])
def test_a_tile_has_many_rows_whichever_leading_axis_is_long(leading):
    X, W, k = te.placeholder((*leading, 256)), te.placeholder((256, 256)), te.reduce_axis((0, 256))
    Y = te.compute((*leading, 256), lambda *index: te.sum(X(*index[:-1], k) * W[k, index[-1]], axis=k))
    assert source(AVX2, X, W, Y).count("phi <8 x float>") >= 8


@pytest.mark.parametrize("width", [41, 104, 250])
@pytest.mark.parametrize("is_reduction", [False, True])
def test_the_maximum_of_clamped_bytes_takes_no_gather_and_no_shuffle_that_llvm_never_finishes(width, is_reduction):
    X, k, steps = te.placeholder((20, width), "uint8"), te.reduce_axis((-1, 2)), (-1, 0, 1)

    def at(y, x):
        return X[y, te.min(te.max(x, 0), width - 1)]

    def element(y, x):
        return te.max(at(y, x + k), axis=k) if is_reduction else te.max(at(y, x + 1), at(y + 1, x + 1))

    Y, x = te.compute((19, width), element), np.random.default_rng(0).integers(0, 256, (20, width), "uint8")
    assert "gather" not in source(VNNI, X, Y)
    shifted = {step: np.pad(x, [(0, 0), (1, 1)], "edge")[:, 1 + step :][:, :width] for step in steps}
    terms = [shifted[step][:-1] for step in steps] if is_reduction else [shifted[1][:-1], shifted[1][1:]]
    run(te.auto_schedule(Y), [X, Y], [x], np.max(terms, axis=0))


def test_a_row_may_be_clamped_at_an_index_of_64_bits():
    X, x = te.placeholder((te.size_var("n"),), "uint8"), np.arange(200, dtype="uint8")
    Y = te.compute(X.shape, lambda i: X[te.min(i, 2**61)])
    source(VNNI, X, Y)
    run(te.auto_schedule(Y), [X, Y], [x], x)


def test_the_rows_of_a_window_share_their_loads():
    X, W, i, j = te.placeholder((260, 260)), te.placeholder((5, 5)), te.reduce_axis((0, 5)), te.reduce_axis((0, 5))
    Y = te.compute((256, 256), lambda y, x: te.sum(X[y + i, x + j] * W[i, j], axis=[i, j]))
    text = source(AVX2, X, W, Y)
    assert 2 * text.count("load <8 x float>") < text.count("call <8 x float> @llvm.fm")


def test_threads_share_one_image_of_a_batch_of_unknown_size():
    X, W = te.placeholder((te.size_var("n"), 7, 7, 256)), te.placeholder((3, 3, 256, 32))
    Y = tvmlite.topi.nn.relu(tvmlite.topi.nn.conv2d_nhwc(X, W, 1, 1, 1))
    loops = nodes(te.auto_schedule(Y, VNNI), [X, W, Y], tvmlite.tir.For)
    extents = [loop.extent for loop in loops if loop.kind == tvmlite.tir.ForKind.PARALLEL]
    for_one = [tvmlite.tir.stmt_functor.substitute(extent, {X.shape[0]: 1}) for extent in extents]
    assert max(int(tvmlite.arith.Analyzer().simplify(extent)) for extent in for_one) > 1


def test_a_window_reads_no_stale_bytes_in_its_padding_lanes():
    X, W = te.placeholder((1, 64, 14, 14)), te.placeholder((64, 1, 3, 3))
    Y = tvmlite.topi.nn.depthwise_conv2d_nchw(X, W, 1, 1, 1)
    assert re.search(r"pad_temp\[ramp\(.*\] = broadcast\(0.0", str(tvmlite.lower(te.auto_schedule(Y, VNNI), [X, W, Y])))


def narrow_product(a_dtype, b_dtype):
    A, B, k = te.placeholder((64, 99), a_dtype), te.placeholder((99, 64), b_dtype), te.reduce_axis((0, 99))
    return A, B, te.compute((64, 64), lambda i, j: te.sum(A[i, k].astype("int32") * B[k, j].astype("int32"), axis=k))


@pytest.mark.parametrize(
    "target, dtypes, instruction",
    [
        (AVX2, ("int8", "int8"), "vpmaddwd"),
        (AVX2, ("int16", "int16"), "vpmaddwd"),
        (VNNI, ("uint8", "int8"), "vpdpbusd"),
        (VNNI, ("int8", "uint8"), "vpdpbusd"),
        (VNNI, ("int8", "int8"), "vpdpbusd"),
        (VNNI, ("uint8", "uint8"), "vpdpbusd"),
        (AVX2, ("uint16", "int8"), "vpmaddwd"),
        (VNNI, ("int16", "int8"), "vpdpwssd"),
    ],
)
def test_narrow_products_use_a_dot_instruction(target, dtypes, instruction):
    assert instruction in source(target, *narrow_product(*dtypes), form="asm")


@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize("dtypes", [("uint8", "int8"), ("int16", "int16"), ("uint16", "int16")])
def test_a_narrow_product_wraps_and_never_saturates(dtypes, target):
    A, B, C = narrow_product(*dtypes)
    a = np.full((64, 99), np.iinfo(dtypes[0]).min or np.iinfo(dtypes[0]).max, dtypes[0])
    b = np.full((99, 64), np.iinfo(dtypes[1]).min, dtypes[1])
    run(te.auto_schedule(C, VNNI), [A, B, C], [a, b], a.astype("int32") @ b.astype("int32"), target)


def test_a_narrow_product_converts_no_operand_of_which_it_reads_little():
    A, B, k = te.placeholder((100_000, 64), "int8"), te.placeholder((64, 64), "int8"), te.reduce_axis((0, 64))
    C = te.compute((100, 64), lambda i, j: te.sum(A[i + 9, k].astype("int32") * B[k, j].astype("int32"), axis=k))
    assert scratch_bytes(A, B, C) < 100_000


def test_a_narrow_product_with_a_range_that_depends_on_another():
    A, B, k = te.placeholder((20, 33), "int8"), te.placeholder((33, 24), "int8"), te.reduce_axis((0, 33))
    q = te.reduce_axis((0, k + 1))
    C = te.compute((20, 24), lambda i, j: te.sum(A[i, k].astype("int32") * B[k, j].astype("int32"), axis=[k, q]))
    a, b = integers(20, 33, dtype="int8"), integers(33, 24, dtype="int8")
    run(te.auto_schedule(C), [A, B, C], [a, b], a * np.arange(1, 34) @ b)


@pytest.mark.parametrize("dtypes", [("uint16", "int16"), ("int8", "uint16"), ("int8", "int8"), ("uint8", "uint8")])
@pytest.mark.parametrize("zero_point", [0, 3])
def test_a_factor_that_is_shifted_to_fit_an_instruction_gives_the_exact_sum(dtypes, zero_point):
    x, w = (
        np.random.default_rng(0).choice([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], shape).astype(dtype)
        for dtype, shape in zip(dtypes, [(42, 37), (20, 3, 37)])
    )
    X, W, r, c = *(te.placeholder(a.shape, a.dtype) for a in (x, w)), te.reduce_axis((0, 3)), te.reduce_axis((0, 37))

    def element(i, f):
        return te.sum((X[i + r, c].astype("int32") - zero_point) * W[f, r, c].astype("int32"), axis=[r, c], init=7)

    Y = te.compute((40, 20), element)
    expected = sum((x[r : r + 40].astype("int64") - zero_point) @ w[:, r].T for r in range(3)) + 7
    run(te.auto_schedule(Y), [X, W, Y], [x, w], expected.astype("int32"))


def test_wide_products_are_left_as_they_are():
    assert "pmadd" not in source(AVX2, *product(64, 64, 64))


def test_bytes_are_widened_no_further_than_their_values_need():
    A = te.placeholder((1025,), "uint8")
    mean = te.compute((1024,), lambda i: ((A[i].astype("int32") + A[i + 1].astype("int32") + 1) >> 1).astype("uint8"))
    assert "x i32> %" not in source(AVX2, A, mean)
    a = np.random.default_rng(0).integers(0, 256, 1025).astype("uint8")
    run(te.auto_schedule(mean), [A, mean], [a], (a[:-1].astype(int) + a[1:] + 1) >> 1)
