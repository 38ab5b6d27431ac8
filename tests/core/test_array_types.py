"""Numbers, lists and arrays become an array of a dtype with their values intact, or are refused."""

import numpy as np
import pytest

from tvmlite import TVMError
from tvmlite._core.array_types import exact_array

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_an_integer_type_takes_its_limits_and_nothing_beyond(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    array = exact_array([low, high, 1.0], dtype, "x")
    assert (array.dtype, array.tolist()) == (dtype, [low, high, 1])
    for beyond in (low - 1, high + 1, [0, high + 1], [[low - 1], [0.0]], np.float32([high + 1]), 2**70):
        with pytest.raises(TVMError, match="x cannot hold"):
            exact_array(beyond, dtype, "x")


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64"])
@pytest.mark.parametrize("value", [0.5, [1, np.nan], [2**60, 0.5], [np.inf], np.float16([-np.inf]), 1j, -200])
def test_an_integer_type_refuses_what_is_no_such_integer(dtype, value):
    with pytest.raises(TVMError, match="x cannot hold"):
        exact_array(value, dtype, "x")


def test_a_float_type_rounds():
    assert exact_array([0.1, 2**70, 1e300], "float32", "x").tolist() == [float(np.float32(0.1)), 2.0**70, np.inf]


def test_without_a_dtype_no_integer_is_rounded():
    assert exact_array([np.uint64(2**64 - 1), np.int64(1)], None, "x").tolist() == [2**64 - 1, 1]
    assert exact_array([1e300, 1], None, "x").dtype == "float64"
    for value in ([2**63 + 1, -1], 2**64):
        with pytest.raises(TVMError, match="x cannot hold"):
            exact_array(value, None, "x")


def test_a_mask_is_refused_if_it_hides_something():
    hiding = np.ma.array([1, 2], mask=[False, True])
    for value in (hiding, [[hiding], [[3, 4]]], (1.0, np.ma.masked), np.ma.masked):
        with pytest.raises(TVMError, match="x has masked elements"):
            exact_array(value, "float32", "x")
    plain = exact_array(np.ma.array([1, 2], mask=False), None, "x")
    assert (type(plain), plain.tolist()) == (np.ndarray, [1, 2])


@pytest.mark.parametrize("value", ["1", [1, None], {1: 2}, np.array(["2020"], "datetime64[Y]")])
def test_what_is_no_number_is_refused(value):
    with pytest.raises(TVMError, match="x needs numbers"):
        exact_array(value, "int64", "x")
