import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.operators import axis_of, both_ways, check, few, refused, refused_when_called, sample, shapes

from tvmlite import topi
from tvmlite._ops.tensor import reduce


@few
@given(st.data(), shapes(), st.booleans(), st.booleans(), st.sampled_from(["float32", "int32"]))
def test_reductions_match_numpy(data, shape, keepdims, symbolic, dtype):
    axis = (
        data.draw(st.none() | st.lists(st.sampled_from(range(len(shape))), min_size=1, unique=True)) if shape else None
    )
    x, axes = sample(shape, dtype, spread=2), axis and tuple(axis)
    names = ["sum", "prod", "all", "any"] + ["max", "min"] * (0 not in shape)
    expected = [getattr(np, name)(x, axes, keepdims=keepdims) for name in names]
    expected[:2] = [np.asarray(total).astype(dtype) for total in expected[:2]]
    check(
        lambda a: [getattr(topi, name)(a, axis, keepdims) for name in names],
        expected,
        x,
        symbolic=symbolic,
        tolerance=1e-5,
    )


@few
@given(st.data(), shapes(1, min_size=1, max_size=40), st.booleans(), st.booleans())
def test_argmax_and_argmin_order_nan_and_ties_as_numpy_does(data, shape, last, symbolic):
    axis = data.draw(st.none() | axis_of(len(shape)))
    pool = data.draw(st.sampled_from([[-np.inf], [np.inf], [0, -0.0, 1, -1], [np.nan, np.inf, -np.inf, 0, 1, 2, 3]]))
    x = np.random.default_rng(0).choice(np.float32(pool), shape)
    count = x.size if axis is None else shape[axis]
    expected = [np.int32(count - 1 - f(np.flip(x, axis), axis) if last else f(x, axis)) for f in (np.argmax, np.argmin)]
    check(lambda a: [f(a, axis, False, last) for f in (topi.argmax, topi.argmin)], expected, x, symbolic=symbolic)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64"])
def test_argmax_over_several_axes_counts_through_them(dtype):
    x = sample((3, 4, 5), dtype)
    expected = np.int32(x.transpose(1, 0, 2).reshape(4, 15).argmax(1)).reshape(1, 4, 1)
    check(lambda a: topi.argmax(a, [0, 2], keepdims=True), expected, x)


def test_rank_zero_and_an_empty_list_of_axes():
    check(
        lambda a: [topi.sum(a, 0), topi.max(a), topi.argmin(a)], [np.float32(2)] * 2 + [np.int32(0)], np.array(2, "f")
    )
    check(lambda a: topi.sum(a, []), np.int32(6), np.ones((2, 3), "int32"))


@both_ways
def test_mean_variance_and_exclude(symbolic):
    x = sample((3, 4, 5)) + 100
    expected = [x.mean((0, 2)), x.astype("float64").var(2, keepdims=True).astype("float32"), x]
    check(
        lambda a: [
            reduce.mean(a, 1, exclude=True),
            reduce.variance(a, -1, True),
            reduce.sum(a, [0, 1, 2], exclude=True),
        ],
        expected,
        x,
        symbolic=symbolic,
        tolerance=1e-5,
    )


def test_narrow_types_are_summed_in_wider_ones():
    check(topi.sum, np.float16(5000), np.ones(5000, "float16"))
    check(reduce.mean, np.int8(100), np.full(50, 100, "int8"))


@few
@given(st.data(), shapes(), st.booleans(), st.booleans())
def test_running_sums_and_products(data, shape, exclusive, symbolic):
    axis = data.draw(st.none() | axis_of(len(shape))) if shape else None
    x = sample(shape, "int8", spread=3)

    def oracle(function, identity):
        whole = np.insert(x.ravel() if axis is None else x, 0, identity, axis or 0)
        return np.delete(function(whole, axis or 0, "int64"), -1 if exclusive else 0, axis or 0)

    expected = [oracle(np.cumsum, 0), oracle(np.cumprod, 1)]
    check(
        lambda a: [f(a, axis, "int64", exclusive) for f in (topi.cumsum, topi.cumprod)], expected, x, symbolic=symbolic
    )


def test_a_large_running_sum_is_shared_among_threads():
    x = sample((101, 1000), "int32")
    check(lambda a: topi.cumsum(a, 1), x.cumsum(1, "int32"), x)


def test_bad_input():
    refused(r"sum: axis 2 is out of range .* \(2, 3\)", lambda a: topi.sum(a, 2), (2, 3))
    refused("max: the axes .* twice", lambda a: topi.max(a, [1, -1]), (2, 3))
    refused("cumsum: axis -3 is out of range", lambda a: topi.cumsum(a, -3), (2, 3))
    refused("argmax: axis 1 is empty", lambda a: topi.argmax(a, 1), (2, 0))
    refused_when_called("min: axis 0 is empty", topi.min, sample((0,)))


def test_a_deviation_fits_float16_where_its_square_does_not():
    check(reduce.std, np.float16(1000), np.float16([-1000, 1000]))
