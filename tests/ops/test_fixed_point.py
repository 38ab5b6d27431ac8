"""The fixed-point functions, folded on constants, against exact fractions and against floats."""

import math
from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tvmlite._core.ir.operators import const
from tvmlite._ops.quantized import fixed_point

INT32 = st.integers(-(2**31) + 1, 2**31 - 2)


def apply(function, x, *args):
    return function(const(x, "int32"), *args).value


def round_away(x):
    return int(math.copysign(math.floor(abs(x) + Fraction(1, 2)), x))


@given(x=INT32, count=st.integers(1, 31))
@example(x=-3, count=1)
@example(x=2**31 - 2, count=1)
@example(x=-(2**31) + 1, count=31)
def test_shift_right_rounds_halves_away_from_zero(x, count):
    expected = round_away(Fraction(x, 2**count))
    assert apply(fixed_point.shift_right, x, count) == expected
    assert apply(fixed_point.shift_right, x, const(count, "int32")) == expected


@given(x=st.integers(-(2**24), 2**24), factor=st.floats(1e-12, 60))
@example(x=5, factor=0.25)
def test_rescale_rounds_twice(x, factor):
    multiplier, shift = fixed_point.split_factor(factor)
    first = math.floor(Fraction(x * 2 ** max(shift, 0) * multiplier, 2**31) + Fraction(1, 2))
    assert apply(fixed_point.rescale, x, multiplier, shift) == round_away(Fraction(first, 2 ** max(-shift, 0)))
    assert multiplier * 2.0 ** (shift - 31) == pytest.approx(factor, rel=2**-31, abs=2**-32)


def test_a_multiplier_that_rounds_up_to_one_stays_in_range():
    assert fixed_point.split_factor(1 - 2**-40) == (2**30, 1)


@given(x=INT32)
@example(x=0)
def test_curves_are_near_their_float_values(x):
    real = x / 2**27
    assert apply(fixed_point.exp, -abs(x), 4) / 2**31 == pytest.approx(math.exp(-abs(real)), abs=1e-6)
    assert apply(fixed_point.sigmoid, x) / 2**31 == pytest.approx(1 / (1 + math.exp(-real)), abs=1e-6)
    assert apply(fixed_point.tanh, x) / 2**31 == pytest.approx(math.tanh(real), abs=1e-6)
