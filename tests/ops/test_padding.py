import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.operators import both_ways, check, few, refused, sample, shapes

from tvmlite import topi
from tvmlite._ops.tensor.padding import pad

MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


@few
@given(st.data(), shapes(1, 2, min_size=1), st.booleans())
def test_pad_modes_match_numpy(data, shape, symbolic):
    x, widths = sample(shape), [data.draw(shapes(2, 2, max_size=8)) for _ in shape]
    expected = [np.pad(x, widths, mode) for mode in MODES]
    check(lambda a: [pad(a, widths, 0, mode) for mode in MODES], expected, x, symbolic=symbolic)


@both_ways
@pytest.mark.parametrize("shape", [(3, 4), (0, 4)])
def test_topi_pad_with_a_value_and_with_a_crop(shape, symbolic):
    x = sample(shape, "int8")
    expected = [np.pad(x, [(1, 1), (2, 2)], constant_values=7), np.pad(x[:, 1:], [(0, 1), (0, 2)])]
    check(
        lambda a: [topi.nn.pad(a, [1, 2], pad_value=7), topi.nn.pad(a, [0, -1], [1, 2])], expected, x, symbolic=symbolic
    )


@both_ways
def test_dilate(symbolic):
    x, expected = sample((2, 3)), np.full((3, 7), 5, "float32")
    expected[::2, ::3] = x
    check(lambda a: topi.nn.dilate(a, [2, 3], 5), expected, x, symbolic=symbolic)


def test_bad_input():
    refused("nn.pad: there must be padding for each of the 2 axes", lambda a: topi.nn.pad(a, [1]), (2, 3))
    refused("negative size", lambda a: topi.nn.pad(a, [-2]), (3,))
    refused("pad_mode must be one of", lambda a: pad(a, [(1, 1)], 0, "mirror"), (3,))
    refused("axis 0 is empty", lambda a: pad(a, [(1, 1)], 0, "edge"), (0,))
