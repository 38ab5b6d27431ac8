import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.operators import axis_of, both_ways, check, few, refused, run, sample, shapes

from tvmlite import te, topi
from tvmlite._core.errors import TVMTypeError
from tvmlite._ops.nn import layers as nn


def standardized(x, axes):
    wide = x.astype("float64")
    return ((wide - wide.mean(axes, keepdims=True)) / np.sqrt(wide.var(axes, keepdims=True) + 1e-5)).astype(x.dtype)


def test_activations():
    x, slope = sample((2, 3, 7)) * 40, sample((3,))
    exact = np.float32(x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2)
    with np.errstate(over="ignore"):
        expected = [np.maximum(x, 0), np.where(x > 0, x, x / 4), np.where(x > 0, x, x * slope[:, None]), exact]
        expected += [x / (1 + np.exp(-x)), np.logaddexp(x, np.float32(0)), x + slope[:, None], x]
    check(
        lambda a, s: [
            topi.nn.relu(a),
            topi.nn.leaky_relu(a, 0.25),
            topi.nn.prelu(a, s),
            nn.gelu(a),
            nn.silu(a),
            nn.softplus(a),
            nn.bias_add(a, s),
            nn.dropout(a),
        ],
        expected,
        x,
        slope,
        tolerance=1e-5,
    )
    check(lambda a: nn.gelu(a, approximate=True), exact, x, tolerance=1e-3)


@few
@given(st.data(), shapes(1, max_size=20), st.booleans())
def test_softmax_and_its_logarithm(data, shape, symbolic):
    axis, x = data.draw(axis_of(len(shape))), sample(shape) * 50
    logs = x.astype("float64") - np.logaddexp.reduce(x.astype("float64"), axis, keepdims=True)
    expected = [np.exp(logs).astype("float32"), logs.astype("float32")]
    check(
        lambda a: [topi.nn.softmax(a, axis), topi.nn.log_softmax(a, axis)],
        expected,
        x,
        symbolic=symbolic,
        tolerance=1e-5,
    )


def test_the_logarithm_of_a_probability_near_one_keeps_its_digits():
    result = run(topi.nn.log_softmax, np.float32([[40, 0, 0], [40, 40, 0]]))
    np.testing.assert_allclose(result[:, 0], [-2 * np.exp(-40), -np.log(2)], rtol=1e-6)


def test_parameters_are_not_cut_to_fit_integer_data():
    check(lambda a: topi.nn.leaky_relu(a, 0.25), np.int32([-25, 7]), np.int32([-100, 7]))
    with pytest.raises(TVMTypeError, match="slope must fit the data's dtype int8, got int32"):
        topi.nn.prelu(te.placeholder((2, 3), "int8"), te.placeholder((3,), "int32"))


def test_softmax_of_a_scalar_and_of_a_long_float16_row():
    check(topi.nn.softmax, np.float32(1), np.array(3, "float32"))
    check(topi.nn.softmax, np.full(4096, 2**-12, "float16"), np.ones(4096, "float16"))


@both_ways
@pytest.mark.parametrize("axes", [(2,), (1, 2), (0,)])
def test_layer_norm_keeps_its_digits_far_from_zero(axes, symbolic):
    x = sample((4, 5, 37)) + 300
    gamma, beta = (sample([x.shape[axis] for axis in axes], seed=n) for n in (1, 2))
    spread = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    expected = standardized(x, axes) * gamma.reshape(spread) + beta.reshape(spread)
    check(lambda *xs: topi.nn.layer_norm(*xs, list(axes)), expected, x, gamma, beta, symbolic=symbolic, tolerance=1e-3)


def test_instance_and_group_norm():
    x, gamma, beta = sample((2, 6, 5)), sample((6,)), sample((6,), seed=1)
    by_group = standardized(x.reshape(2, 3, 10), 2).reshape(x.shape)
    expected = [y * gamma[:, None] + beta[:, None] for y in (standardized(x, 2), by_group)]
    check(lambda *xs: [nn.instance_norm(*xs), nn.group_norm(*xs, 3)], expected, x, gamma, beta, tolerance=1e-5)


@pytest.mark.parametrize("center, scale", [(True, True), (False, True), (True, False)])
def test_batch_norm(center, scale):
    x, (gamma, beta, mean, var) = sample((2, 5, 3)), abs(sample((4, 3)))
    expected = (x - mean) / np.sqrt(var + np.float32(0.01)) * (gamma if scale else 1) + (beta if center else 0)
    check(
        lambda *xs: topi.nn.batch_norm(*xs, -1, 0.01, center, scale),
        [expected, mean, var],
        x,
        gamma,
        beta,
        mean,
        var,
        symbolic=True,
        tolerance=1e-5,
    )


def test_bad_input():
    refused("nn.softmax: axis 2 is out of range", lambda a: topi.nn.softmax(a, 2), (2, 3))
    refused("nn.softmax: expected floats", topi.nn.softmax, (2, 3), dtype="int32")
    refused("nn.prelu: slope must have shape", topi.nn.prelu, (2, 3), (2,))
    refused("nn.layer_norm: gamma must have shape", lambda *xs: topi.nn.layer_norm(*xs, [-1]), (2, 3), (2,), (3,))
    refused("nn.batch_norm: moving_var must have shape", topi.nn.batch_norm, (2, 3), (3,), (3,), (3,), (2,))
