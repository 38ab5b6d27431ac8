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
