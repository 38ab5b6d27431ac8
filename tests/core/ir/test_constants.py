"""Folding agrees with NumPy."""

import itertools
import operator

import numpy as np
import pytest

from tvmlite import te, tir

INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
COMMON = [(op, op) for op in (operator.add, operator.sub, operator.mul, operator.lt, operator.ge, operator.eq)]
COMMON += [(te.min, np.minimum), (te.max, np.maximum)]
INTEGER_ONLY = [operator.floordiv, operator.mod, operator.and_, operator.xor, operator.lshift, operator.rshift]


def samples(dtype):
    if dtype in FLOATS:
        limits = np.finfo(dtype)
        return np.array([0, 1, -2.5, 0.1, 3, limits.max, limits.smallest_subnormal, np.inf, -np.inf, np.nan], dtype)
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.min + 1, limits.max, limits.bits - 1, limits.bits, 0, 1, 3]
    return np.array(edges + [-1, -7] * (limits.min < 0), dtype)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_arithmetic(dtype):
    others = [operator.truediv] if dtype in FLOATS else INTEGER_ONLY
    a, b = np.array(list(itertools.product(samples(dtype), repeat=2)), dtype).T
    for ours, numpys in COMMON + [(op, op) for op in others]:
        with np.errstate(all="ignore"):
            expected = numpys(a, b)
        folded = [ours(tir.const(p), tir.const(q)) for p, q in zip(a, b)]
        assert {constant.dtype for constant in folded} == {expected.dtype.name}
        np.testing.assert_array_equal(np.array([c.value for c in folded], expected.dtype), expected, str(ours))


@pytest.mark.parametrize("source", INTEGERS + FLOATS)
def test_casts(source):
    for target in ["bool", *FLOATS, *(INTEGERS if source in INTEGERS else [])]:
        with np.errstate(all="ignore"):
            expected = samples(source).astype(target)
        folded = [tir.const(value).astype(target).value for value in samples(source)]
        np.testing.assert_array_equal(np.array(folded, target), expected, target)


def test_float_to_integer_saturates():
    folded = [tir.const(value).astype("int8").value for value in (np.nan, np.inf, -1e9, -3.9, 3.9)]
    assert folded == [0, 127, -128, -3, 3]


def test_the_division_family():
    a, b = tir.const(-7), tir.const(2)
    assert [f(a, b).value for f in (tir.truncdiv, tir.truncmod, tir.floordiv, tir.floormod)] == [-3, -1, -4, 1]


def test_an_index_is_exact_where_data_wraps():
    (size,) = te.placeholder((2**30,)).shape
    assert ((size * 8).value, (tir.const(2**30) * 8).value) == (2**33, 0)
