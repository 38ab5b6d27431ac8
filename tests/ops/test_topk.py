import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.operators import Kernel, assert_same, axis_of, both_ways, check, few, refused, sample, shapes

import tvmlite as tvm
from tvmlite import te, topi
from tvmlite._ops.sorting.topk import top_k_by


def reference(x, k, axis=-1, ascend=False):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(ranks if ascend else -ranks, axis, kind="stable").take(range(k), axis)
    return [np.take_along_axis(x, order, axis), order]


@few
@given(st.data(), shapes(1, 2, max_size=150), st.sampled_from(["float32", "int8", "float64"]), st.booleans())
def test_topk_on_any_axis(data, shape, dtype, ascend):
    axis, x = data.draw(axis_of(len(shape))), sample(shape, dtype)
    k = data.draw(st.integers(0, min(shape[axis], 9)) | st.integers(0, shape[axis]))
    check(lambda a: topi.topk(a, k, axis, is_ascend=ascend), reference(x, k or shape[axis], axis, ascend), x)


@pytest.mark.parametrize(("shape", "k", "axis"), [((3000,), 2000, 0), ((30, 100), 20, 0), ((300, 7), 2, 1)])
def test_most_of_each_row_of_a_large_tensor(shape, k, axis):
    x = sample(shape, "int32", spread=50)
    check(lambda a: topi.topk(a, k, axis), reference(x, k, axis), x)


def test_k_as_a_tensor_for_many_short_rows():
    data, k, x = te.placeholder((500, 6)), te.placeholder((), "int32"), sample((500, 6))
    values = topi.topk(data, k, ret_type="values")
    kernel, result = tvm.build(te.auto_schedule(values), [data, k, values]), np.empty((500, 3), "float32")
    kernel(x, np.array(3, "int32"), result)
    assert_same(result, reference(x, 3)[0])


def test_values_or_indices_alone():
    x = sample((3, 100))
    values, indices = reference(x, 4)
    check(
        lambda a: [topi.topk(a, 4, ret_type="values"), topi.topk(a, 4, ret_type="indices", dtype="int32")],
        [values, np.int32(indices)],
        x,
    )


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_one_kernel_takes_every_k_and_every_kind_of_row(target):
    k, data = te.var("k"), te.placeholder((te.var("rows"), te.var("n")))
    outputs = topi.topk(data, k)
    kernel = tvm.build(te.auto_schedule(outputs), [data, *outputs], target)
    for n in 0, 1, 8, 31, 32, 33, 41, 100, 3000:
        noise, ties = sample((n,)), np.random.default_rng(n).choice([np.nan, np.inf, -np.inf, 0, -0.0, 1], n)
        x = np.float32([noise, np.sort(noise), -np.sort(noise), ties, np.zeros(n), np.full(n, -np.inf)])
        for count in {0, min(1, n), min(5, n), n // 3, n // 2, n}:
            results = [np.empty((len(x), count), dtype) for dtype in ("float32", "int64")]
            kernel(x, *results)
            assert_same(results, reference(x, count))
    with pytest.raises(tvm.TVMError, match="topk: k must lie between 0 and the size 2 of axis 1, got 3"):
        kernel(sample((1, 2)), np.empty((1, 3), "float32"), np.empty((1, 3), "int64"))


def test_k_as_a_tensor_must_match_the_results():
    data, k, x = te.placeholder((9,)), te.placeholder((), "int32"), sample((9,))
    values = topi.topk(data, k, ret_type="values")
    kernel, result = tvm.build(te.auto_schedule(values), [data, k, values]), np.empty(3, "float32")
    kernel(x, np.array(3, "int32"), result)
    assert_same(result, reference(x, 3)[0])
    with pytest.raises(tvm.TVMError, match="k is 4, but the results have length 3"):
        kernel(x, np.array(4, "int32"), result)


def test_top_k_by_is_the_front_of_a_stable_sort():
    keys, payload = sample((2, 500), "int32", spread=40), sample((2, 500))
    order = np.argsort(abs(keys), kind="stable")[:, :20]
    check(
        lambda *xs: top_k_by(xs, lambda a, b: te.abs(a[1]) < te.abs(b[1]), 20),
        [np.take_along_axis(x, order, 1) for x in (payload, keys)],
        payload,
        keys,
    )


@pytest.mark.parametrize("before", [lambda a, b: True, lambda a, b: (a[0] * 7 + b[0] * 13) % 3 == 0])
def test_top_k_by_a_comparator_that_is_no_order_gives_distinct_elements(before):
    x = np.arange(300, dtype="int32")
    result = Kernel(lambda a: top_k_by([a], before, 10), [x])(x)
    assert len(set(result) & set(x)) == 10


@both_ways
@pytest.mark.parametrize("k", [0, 1, 3, 50])
def test_in_top_k(k, symbolic):
    scores, targets = sample((40, 20), "int32").astype("float32"), np.arange(-2, 38) % 23 - 1
    scores[5, 0], scores[6, 19], scores[7, 3] = np.nan, np.inf, -np.inf
    expected = [0 <= t < 20 and np.isfinite(row).all() and (row > row[t]).sum() < k for row, t in zip(scores, targets)]
    check(lambda s, t: topi.in_top_k(s, t, k), np.array(expected), scores, targets, symbolic=symbolic)


def test_in_top_k_of_no_classes_with_k_as_a_tensor():
    check(topi.in_top_k, np.zeros(2, "bool"), sample((2, 0)), np.int32([0, 1]), np.array(1, "int32"))


def test_bad_input():
    refused(r"topk: k must lie between 0 and the size 3 of axis 1, got 4.* \(2, 3\)", lambda a: topi.topk(a, 4), (2, 3))
    refused("topk: ret_type must be one of", lambda a: topi.topk(a, ret_type="all"), (2, 3))
    refused("topk: an index or a size must be an integer", lambda a: topi.topk(a, 1.5), (2, 3))
    refused("in_top_k: the numbers of rows", lambda s, t: topi.in_top_k(s, t, 1), (2, 3), (3,), dtype="int32")
