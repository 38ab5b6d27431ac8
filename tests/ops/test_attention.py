"""The operator nn.attention, against NumPy."""

from functools import partial

import numpy as np
import pytest
from support.operators import Kernel, assert_same, check, refused, sample

from tvmlite._ops.nn.attention import attention


def plain(q, k, v, bias=0.0, mask=True, scale=1.0, softcap=0.0, fill=-np.inf, guard="none"):
    if q.ndim > 2 and k.ndim > 2 and q.shape[-3] > k.shape[-3]:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    with np.errstate(all="ignore"):
        scores = q.astype("float64") @ k.swapaxes(-1, -2) * scale
        logits = np.where(mask, softcap * np.tanh(scores / softcap) if softcap else scores, fill) + bias
        peak = logits.max(-1, keepdims=True, initial=-np.inf)
        weights = np.exp(logits - peak) / np.exp(logits - peak).sum(-1, keepdims=True)
        is_zero = {"none": False, "masked": peak == -np.inf, "nan": np.isnan(weights)}[guard]
        return (np.where(is_zero, 0, weights) @ v).astype(q.dtype)


def operands(query, key, value, dtype="float32"):
    return [sample(shape, dtype, seed) for seed, shape in enumerate((query, key, value))]


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 4), (7, 4), (7, 3)],
        [(2, 6, 5, 8), (2, 2, 19, 8), (2, 2, 19, 4)],
        [(2, 3, 1, 16), (1, 1, 40, 16), (2, 1, 40, 16)],
        [(1, 1, 4, 8), (2, 3, 6, 8), (6, 5)],
        [(1, 4, 3, 8), (1, 2, 0, 8), (1, 2, 0, 8)],
        [(1, 4, 0, 8), (1, 2, 3, 8), (1, 2, 3, 8)],
        [(1, 4, 410, 16), (1, 2, 700, 16), (1, 2, 700, 20)],
    ],
    ids=["matrices", "groups", "one head", "broadcast", "no keys", "no queries", "bands"],
)
def test_heads_are_shared_and_broadcast(shapes):
    arrays = operands(*shapes)
    check(partial(attention, scale=0.3), plain(*arrays, scale=0.3), *arrays, tolerance=1e-5)


@pytest.mark.parametrize("dtype, tolerance", [("float16", 2e-3), ("float64", 1e-12)])
def test_other_floats(dtype, tolerance):
    arrays = operands((4, 3, 8), (2, 9, 8), (2, 9, 8), dtype)
    check(attention, plain(*arrays), *arrays, tolerance=tolerance)


def test_every_size_may_be_unknown():
    options = {"scale": 0.5, "softcap": 2.0, "fill": -3.0}

    def arrays(rows, keys, bias, mask):
        return [*operands((2, rows, 4), (2, keys, 4), (2, keys, 3)), sample(bias), sample(mask, "bool")]

    calls = [arrays(1, 9, (2, 1, 9), (1, 1)), arrays(70, 33, (1, 1, 1), (70, 33)), arrays(1, 5, (1, 3, 5), (1, 5))]
    kernel = Kernel(partial(attention, **options), calls[0], symbolic=True)
    for call in calls:
        assert_same(kernel(*call), plain(*call, **options), 1e-5)


@pytest.mark.parametrize("guard", ["none", "masked", "nan"])
def test_infinities_and_masked_rows_give_what_the_steps_do(guard):
    q, k, v = operands((6, 5, 4), (3, 20, 4), (3, 20, 4))
    bias = np.zeros((5, 20), "float32")
    bias[0], bias[1, 3], bias[2, 4], bias[3, :19] = -np.inf, np.inf, np.nan, -np.inf
    v[1, 7, 0], v[2] = np.inf, 3e38
    check(partial(attention, guard=guard), plain(q, k, v, bias, guard=guard), q, k, v, bias, tolerance=1e-5)


def test_sizes_that_do_not_fit_are_refused():
    refused("5 heads of the query cannot share 2", attention, (5, 3, 4), (2, 3, 4), (2, 3, 4))
    refused("depths of query and key", attention, (3, 4), (3, 5), (3, 4))
    refused("lengths of key and value", attention, (3, 4), (3, 4), (2, 4))
    refused("does not broadcast", attention, (3, 4), (3, 4), (3, 4), (3, 2))
    refused("mask must be bool", attention, (3, 4), (3, 4), (3, 4), (3, 3), (3, 3))
