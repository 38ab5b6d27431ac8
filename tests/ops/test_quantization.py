"""The operators of the quantization scheme, against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from support.operators import check, refused

from tvmlite._ops.quantized import scheme

EXTREMES = np.int32([-(2**31), -(2**31) + 1, 2**31 - 1, *range(-40, 41)])


@pytest.mark.parametrize("multiplier, shift", [(2**30, -3), (2**30, 1), (1395864320, 2), (-(2**31), 30), (7, -70)])
def test_fixed_point_multiply_rounds_once_and_saturates(multiplier, shift):
    exact = [math.floor(int(x) * multiplier * Fraction(2) ** (shift - 31) + Fraction(1, 2)) for x in EXTREMES]
    expected = np.clip(exact, -(2**31), 2**31 - 1).astype("int32")
    check(lambda x: scheme.fixed_point_multiply(x, multiplier, shift), expected, EXTREMES)


def test_fixed_point_multiply_refuses():
    refused("must be int32", lambda x: scheme.fixed_point_multiply(x, 1, 0), (2,))
    refused("must fit in int32", lambda x: scheme.fixed_point_multiply(x, 2**31, 0), (2,), dtype="int32")
    refused("at most 30", lambda x: scheme.fixed_point_multiply(x, 1, 31), (2,), dtype="int32")
