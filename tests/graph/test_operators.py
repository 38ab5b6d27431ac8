"""Relay's own signatures and defaults. The definitions have their tests beside `topi`."""

import numpy as np
import pytest
from support.graphs import ANY, module, numbers, runner

import tvmlite
from tvmlite import relay

a, matrix, image = np.float32([3, 1, 3, 2]), numbers(3, 4), numbers(1, 2, 4, 4)
indices = np.int32([2, 0])

CASES = {
    "argsort": (relay.argsort, [a], np.int32([1, 3, 0, 2])),
    "topk": (lambda x: relay.topk(x, 2).astuple(), [a], (np.float32([3, 3]), np.int32([0, 2]))),
    "searchsorted": (lambda x: relay.searchsorted(relay.sort(x), x), [a], np.int32([2, 0, 2, 1])),
    "unique": (lambda x: relay.unique(x, return_counts=True)[3], [a], np.int32([3])),
    "exclude": (lambda x: relay.mean(x, 0, exclude=True), [matrix], matrix.mean(1)),
    "argmax": (lambda x: relay.argmax(x, 0, False, False, True), [a], np.int32(2)),
    "reverse": (lambda x: relay.reverse(data=x, axis=1), [matrix], matrix[:, ::-1]),
    "clip": (lambda x: relay.clip(a=x, a_min=0, a_max=1), [matrix], matrix.clip(0, 1)),
    "einsum": (lambda x: relay.einsum([x, x], "ij,kj->ik"), [matrix], matrix @ matrix.T),
    "stack": (lambda x: relay.stack(relay.split(x, 2), 1), [a], np.stack(np.split(a, 2), 1)),
    "gather": (lambda x, i: relay.gather(x, 0, i), [a, indices], a[indices]),
    "one_hot": (lambda i: relay.one_hot(i, 1, 0, 3, -1, "int8"), [indices], np.eye(3, dtype="int8")[indices]),
    "full": (lambda x: relay.full(relay.const(2), relay.shape_of(x)), [matrix], np.full((3, 4), 2, "int32")),
    "zeros": (lambda x: relay.zeros(relay.shape_of(x), "bool"), [a], np.zeros(4, "bool")),
    "arange": (lambda x: relay.arange(relay.max(x), step=relay.const(0.7)), [a], np.arange(0, 3, 0.7, "float32")),
    "std": (lambda x: relay.std(x, 1, unbiased=True), [matrix], matrix.std(1, ddof=1)),
    "with_mean": (lambda x: relay.variance(x, with_mean=relay.const([0.0])), [a], (a * a).mean()),
    "mean_variance": (lambda x: relay.mean_variance(x, 0).astuple(), [matrix], (matrix.mean(0), matrix.var(0))),
    "mean_std": (lambda x: relay.mean_std(x, 1, exclude=True)[1], [matrix], matrix.std(0)),
    "logsumexp": (lambda x: relay.logsumexp(x, -1), [matrix * 50], np.logaddexp.reduce(matrix * 50, -1)),
    "collapse_sum_like": (relay.collapse_sum_like, [image, matrix[:1]], image.sum((0, 1, 2))[None]),
    "collapse_sum_to": (lambda x: relay.collapse_sum_to(x, (2, 1, 4)), [image], image[0].sum(1, keepdims=True)),
    "collapse nothing": (relay.collapse_sum_like, [matrix, matrix], matrix),
    "slice_like": (relay.slice_like, [image[0], matrix[:1, :3].copy()], image[0, :1, :3]),
    "slice_like on axes": (lambda x, y: relay.slice_like(x, y, [-2]), [matrix, indices], matrix[:2]),
    "reverse_reshape": (lambda x: relay.reverse_reshape(x, (-1, 0)), [image], image.reshape(8, 4)),
    "reshape_like": (
        lambda x, y: relay.reshape_like(x, y, 1, -1, -2),
        [image, matrix[:2].T.copy()],
        image.reshape(1, 4, 2, 4),
    ),
    "index_rank": (lambda x, i: relay.gather_nd(x, i, index_rank=2), [matrix, indices], matrix[2, 0]),
    "scatter_nd": (
        lambda x, i: relay.scatter_nd(x, i, relay.const(9.0)),
        [matrix, indices],
        np.where(np.eye(3, 4, -2), 9, matrix),
    ),
    "adv_index": (lambda x, i: relay.adv_index([x, i, i]), [matrix, indices], matrix[indices, indices]),
    "meshgrid": (lambda x, i: relay.meshgrid([x, i])[1], [a, indices], np.tile(indices, (4, 1))),
    "trilu": (lambda x: relay.trilu(x, 1, upper=False), [matrix], np.tril(matrix, 1)),
    "scatter": (lambda x, i: relay.scatter(-x, i, x, 0), [a, indices], np.float32([1, -1, 3, -2])),
    "scatter keeps its input": (lambda x, i: relay.scatter_add(x, i, x, 0) - x, [a, indices], np.float32([1, 0, 3, 0])),
    "strided_set": (
        lambda x, v: relay.strided_set(-x, v, relay.const([1]), relay.const([3])),
        [a, a[:2]],
        np.float32([-3, 3, 1, -2]),
    ),
    "segment_sum": (relay.segment_sum, [a[:2], indices], np.float32([1, 0, 3])),
    "segments given": (lambda x, i: relay.segment_sum(x, i, 4), [a[:2], indices], np.float32([1, 0, 3, 0])),
    "sparse_to_dense": (
        lambda i, x: relay.sparse_to_dense(i, relay.shape_of(x), relay.max(x)),
        [indices, a],
        np.float32([3, 0, 3, 0]),
    ),
    "sparse_fill_empty_rows": (
        lambda *tensors: relay.sparse_fill_empty_rows(*tensors).astuple(),
        [np.int32([[1, 2], [1, 3], [3, 1]]), a[:3], np.int64([5, 4]), np.float32([9])],
        (
            np.int32([[0, 0], [1, 2], [1, 3], [2, 0], [3, 1], [4, 0]]),
            np.float32([9, 3, 1, 9, 3, 9]),
            np.array([True, False, True, False, True]),
        ),
    ),
    "stft": (lambda x: relay.stft(x, 4), [a], np.float32([[[9, 0]], [[0, 1]], [[3, 0]]])),
    "fixed_point_multiply": (lambda i: relay.fixed_point_multiply(i, 2**30, 3), [indices], indices * 4),
    "squeeze by value": (lambda x, i: relay.squeeze(x, relay.min(i)), [image, indices], image[0]),
    "expand_dims by value": (
        lambda x, i: relay.expand_dims(x, -relay.max(i), 2),
        [matrix, indices],
        matrix[:, None, None],
    ),
    "whole floats as sizes": (lambda x: relay.tile(x, relay.max(x, keepdims=True)), [a], np.tile(a, 3)),
    "pad": (lambda x: relay.nn.pad(x, [(1, 2)], pad_mode="edge"), [a], np.pad(a, (1, 2), "edge")),
    "prelu": (lambda x, s: relay.nn.prelu(x, alpha=s), [matrix, a], np.where(matrix > 0, matrix, matrix * a)),
    "matmul": (lambda x: relay.nn.matmul(x, x, transpose_a=True), [matrix], matrix.T @ matrix),
    "pool": (relay.nn.global_avg_pool2d, [image], image.mean((2, 3), keepdims=True)),
    "resize": (
        lambda x: relay.image.resize2d(
            x, (8, 8), method="nearest_neighbor", coordinate_transformation_mode="asymmetric"
        ),
        [image],
        image.repeat(2, 2).repeat(2, 3),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_on_unknown_shapes(name):
    build, arrays, expected = CASES[name]
    params = [relay.var("x", shape=[ANY] * array.ndim, dtype=array.dtype.name) for array in arrays]
    result = runner("vm", module(params, build(*params)))(*arrays)
    for got, wanted in zip(*((value if isinstance(value, tuple) else [value]) for value in (result, expected))):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, rtol=1e-6)


def test_wrong_arguments_are_named():
    x = relay.var("x", shape=(2,))
    with pytest.raises(tvmlite.TVMError, match="unexpected keyword argument 'axes'"):
        relay.sum(x, axes=0)
    with pytest.raises(tvmlite.TVMError, match="axis must be a constant"):
        relay.sum(x, axis=x)


@pytest.mark.parametrize(
    "text, build, values",
    [
        ("not distinct axes of length 1", relay.squeeze, np.int32([1])),
        ("not distinct axes of length 1", relay.squeeze, np.int32([0, -4])),
        ("axis 5 is out of range", relay.expand_dims, np.int32([5])),
        ("reps must be whole", relay.tile, np.float32([1.5])),
        ("k must be whole", lambda x, k: relay.topk(x, k)[0], np.float32([np.nan])),
    ],
)
def test_wrong_values_of_attributes_are_refused_at_run_time(text, build, values):
    params = [relay.var("x", shape=array.shape, dtype=array.dtype.name) for array in (image, values)]
    with pytest.raises(tvmlite.TVMError, match=text):
        runner("vm", module(params, build(*params)))(image, values)


@pytest.mark.parametrize("rows, text", [([1, 0], "got row 0 after 1"), ([0, 2], "index 2 is out of range")])
def test_the_rows_of_a_sparse_tensor_are_checked(rows, text):
    given = relay.var("rows", shape=(2, 1), dtype="int32")
    filled = relay.sparse_fill_empty_rows(given, *map(relay.const, ([1, 2], [2], 0)))
    with pytest.raises(tvmlite.TVMError, match=text):
        runner("vm", module([given], filled))(np.int32(rows)[:, None])


def test_the_text_of_a_transpose_shows_its_axes():
    assert "transpose(%x, axes=None)" in relay.transpose(relay.var("x")).astext()
