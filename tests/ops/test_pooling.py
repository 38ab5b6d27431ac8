import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.operators import Kernel, assert_same, both_ways, check, refused, sample
from support.peers import require

from tvmlite import topi


@settings(max_examples=14)
@given(st.data(), st.integers(1, 3), st.booleans(), st.booleans(), st.booleans())
def test_sliding_pools_match_torch(data, rank, ceil_mode, include, symbolic):
    torch = require("torch")
    size, stride, dilation = ([data.draw(st.integers(1, high)) for _ in range(rank)] for high in (4, 3, 2))
    padding = [data.draw(st.integers(0, k // 2)) for k in size]
    x = sample((1, 2, *((k - 1) * d + data.draw(st.integers(1, 5)) for k, d in zip(size, dilation)))) - 3
    maximum, mean = (getattr(torch.nn.functional, f"{kind}_pool{rank}d") for kind in ("max", "avg"))
    expected = [
        maximum(torch.tensor(x), size, stride, padding, dilation, ceil_mode).numpy(),
        mean(torch.tensor(x), size, stride, padding, ceil_mode, include).numpy(),
    ]
    pool = getattr(topi.nn, f"pool{rank}d")
    check(
        lambda a: [
            pool(a, size, stride, gap, padding * 2, kind, ceil_mode, count_include_pad=include)
            for kind, gap in (("max", dilation), ("avg", 1))
        ],
        expected,
        x,
        symbolic=symbolic and rank < 3,
        tolerance=1e-5,
    )


def test_a_dilated_mean_with_uneven_padding_counts_only_real_taps():
    x = sample((1, 5, 6, 3))
    padded = np.pad(x, [(0, 0), (2, 1), (0, 3), (0, 0)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (5, 4), (1, 2))[:, :, ::2, :, ::2, ::3]
    check(
        lambda a: topi.nn.pool2d(a, (3, 2), (1, 2), (2, 3), (2, 0, 1, 3), "avg", False, "NHWC", False),
        np.nanmean(windows, (4, 5)),
        x,
        tolerance=1e-5,
    )


def test_narrow_integers_neither_overflow_nor_see_the_padding():
    x = np.full((1, 1, 2, 2), -100, "int8")
    check(
        lambda a: [topi.nn.pool2d(a, 3, 1, 1, 1, kind, count_include_pad=False) for kind in ("max", "avg")], [x, x], x
    )


@both_ways
@pytest.mark.parametrize("kind, combine", [("max", np.max), ("avg", np.mean)])
def test_adaptive_and_global_pools(kind, combine, symbolic):
    def spans(n, m):
        return [slice(i * n // m, -(-(i + 1) * n // m)) for i in range(m)]

    def op(a):
        return [topi.nn.adaptive_pool(a, (3, 4), kind), topi.nn.global_pool(a, kind)]

    for x in sample((2, 2, 6, 7)), sample((1, 2, 2, 8)):
        cells = [[combine(x[:, :, i, j], (2, 3)) for j in spans(x.shape[3], 4)] for i in spans(x.shape[2], 3)]
        expected = [np.transpose(cells, (2, 3, 0, 1)), combine(x, (2, 3), keepdims=True)]
        assert_same(Kernel(op, [x], symbolic)(x), expected, 1e-5)


def test_bad_input():
    x = (1, 1, 4, 4)
    refused("nn.pool2d: a window of 5 is larger", lambda a: topi.nn.pool2d(a, 5, 1, 1, 0, "max"), x)
    refused("pool_type must be one of", lambda a: topi.nn.pool2d(a, 2, 1, 1, 0, "sum"), x)
    refused("the window must not be empty", lambda a: topi.nn.pool2d(a, 0, 1, 1, 0, "max"), x)
    refused("nn.global_pool: axis 2 is empty", lambda a: topi.nn.global_pool(a, "max"), (1, 1, 0, 4))


@pytest.mark.parametrize("symbolic", [False, True])
def test_rounding_up_lets_the_only_window_overhang(symbolic):
    x = sample((1, 2, 2))
    check(
        lambda a: [topi.nn.pool1d(a, [3], [2], [1], [0, 0], kind, True) for kind in ("max", "avg")],
        [x.max(2, keepdims=True), x.mean(2, keepdims=True)],
        x,
        symbolic=symbolic,
        tolerance=1e-5,
    )
