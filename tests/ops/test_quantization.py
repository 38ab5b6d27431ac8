"""The operators of the quantization scheme, against exact fractions."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from support.operators import both_ways, check, refused, sample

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


@both_ways
@pytest.mark.parametrize("axis, block_size, shape", [(1, 0, (7,)), (1, 3, (4, 3)), (0, 2, (2, 7)), (None, 0, (4, 1))])
def test_parameters_go_along_an_axis_or_by_blocks_or_broadcast(symbolic, axis, block_size, shape):
    q, zero, scale = sample((4, 7), "int8"), sample(shape, "int8"), np.float32(2.0 ** sample(shape, "int8"))
    spread = [np.repeat(x, block_size, axis)[:4, :7] if block_size else x for x in (zero, scale)]
    real, grouping = (q - spread[0]) * spread[1], {"axis": axis, "block_size": block_size}
    check(partial(scheme.dequantize, **grouping), real, q, scale, zero, symbolic=symbolic)
    check(partial(scheme.quantize, **grouping), q, real, scale, zero, symbolic=symbolic)


@pytest.mark.parametrize("rounding, halves", [("even", [-2, 0, 0, 2]), ("away", [-2, -1, 1, 2]), ("up", [-1, 0, 1, 2])])
def test_the_rounding_rule_moves_only_halves(rounding, halves):
    x = np.float32([-1.5, -0.5, 0.5, 1.5, 0.49999997, -0.50000006, np.inf, -np.inf, np.nan])
    expected = np.int8([*halves, 0, -1, 127, -128, 0])
    check(partial(scheme.quantize, rounding=rounding), expected, x, np.ones(1, "float32"))


def test_blocks_must_cover_the_axis():
    refused(r"the scale must have shape \(4, 3\)", partial(scheme.quantize, axis=1, block_size=3), (4, 7), (4, 2))
