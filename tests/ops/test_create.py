import numpy as np
import pytest
from support.operators import both_ways, check, refused, sample

from tvmlite import topi


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_full(shape):
    check(lambda: topi.full(shape, "float64", 0.1), np.full(shape, 0.1))


@pytest.mark.parametrize("bounds", [(5,), (9, 2, -3), (3, 3), (4, 1), (0, 1, 0.1), (1.5, -2.25, -0.4), (1, 1.3, 0.1)])
def test_arange_has_numpys_length_and_values(bounds):
    check(lambda: topi.arange(*bounds), np.arange(*bounds).astype("float32"), tolerance=1e-7)


def test_arange_over_a_symbolic_size():
    x = sample((8,))
    check(lambda a: topi.arange(1, a.shape[0], 3, "int64"), np.arange(1, 8, 3), x, symbolic=True)


@both_ways
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot_leaves_an_index_out_of_range_off(axis, symbolic):
    indices = np.int64([[0, 2, -1], [3, 1, 2**32]])
    expected = np.moveaxis(np.where(indices[..., None] == np.arange(3), 5, -1).astype("int8"), -1, axis)
    check(lambda a: topi.one_hot(a, 5, -1, 3, axis, "int8"), expected, indices, symbolic=symbolic)


@pytest.mark.parametrize("shape", [(), (4, 0, 3)])
def test_shape_and_size(shape):
    x = sample(shape)
    check(lambda a: [topi.shape(a), topi.ndarray_size(a, "int64")], [np.int32(shape), x.size], x, symbolic=True)


def test_bad_input():
    refused("arange: the step must not be 0", lambda: topi.arange(0, 4, 0))
    refused("arange: .* finite", lambda: topi.arange(0, np.inf))
    refused("arange: a size must not be read from a tensor", topi.arange, (), dtype="int32")
    refused("full: a shape must not be negative", lambda: topi.full((2, -1), "int32", 0))
    refused("full: fill_value must be a scalar", lambda a: topi.full((2,), "int32", a), (2,))
    refused("one_hot: indices must be integers", lambda a: topi.one_hot(a, 1, 0, 3, -1, "int32"), (2,))
