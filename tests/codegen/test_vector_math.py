"""Our own float32 functions are accurate over the whole range, and the same in scalars and vectors."""

import math

import numpy as np
import pytest
from support.back_ends import AVX2, SCALAR, SSE2, map_lanes
from support.math_errors import EXACT, ulp_errors

from tvmlite import tir

SPECIAL = np.float32(
    [0, 1e-45, 1e-39, 1, 88.72283, 88.72284, 103.9, 104, 2**16, math.pi, math.pi / 2, 3e38, np.inf, np.nan]
)
# A prime step through all bit patterns, and a denser look where the functions bend.
X = np.concatenate(
    [
        SPECIAL,
        -SPECIAL,
        np.arange(0, 2**32, 50021).astype("uint32").view("float32"),
        np.linspace(-12, 12, 50001, dtype="f4"),
    ]
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def evaluate(target, lanes):
    return map_lanes([getattr(tir, name) for name in EXACT], [X], target, lanes)


@pytest.mark.parametrize("target, lanes", [("llvm", 16), (AVX2, 8), (SSE2, 4), ("llvm -fast-math", 16), ("c", 1)])
def test_each_function_is_within_4_ulp(target, lanes):
    for (name, exact), result in zip(EXACT.items(), evaluate(target, lanes)):
        expected = exact(X.astype("float64"))
        assert ulp_errors(result, expected).max() <= 4, name
        np.testing.assert_array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]), name)


@pytest.mark.parametrize("lanes", [3, 32])
def test_vectors_agree_with_scalars(lanes):
    for name, vector, scalar in zip(EXACT, evaluate("llvm", lanes), evaluate(SCALAR, 1)):
        np.testing.assert_array_equal(vector, scalar, name)


@pytest.mark.parametrize("target, lanes", [("llvm", 2), ("c", 1)])
@pytest.mark.parametrize("dtype, tolerance", [("float16", 2e-3), ("float32", 1e-6), ("float64", 1e-14)])
def test_every_other_function_agrees_with_numpy(dtype, tolerance, target, lanes):
    same_name = ["exp2", "log2", "log10", "log1p", "tan", "sinh", "cosh"]
    cases = [(getattr(tir, name), exact) for name, exact in EXACT.items()]
    cases += [(getattr(tir, name), getattr(np, name)) for name in same_name]
    cases += [
        (getattr(tir, f"a{name}"), getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    ]
    cases += [
        (tir.rsqrt, lambda x: x**-0.5),
        (tir.exp10, lambda x: 10**x),
        (lambda x: tir.power(x, x), lambda x: x**x),
        (lambda x: tir.power(x, tir.const(3, x.dtype)), lambda x: x**3),
        (lambda x: tir.hypot(x, x), lambda x: np.hypot(x, x)),
        (lambda x: tir.atan2(x, -x), lambda x: np.arctan2(x, -x)),
    ]
    x = np.array([-2, -0.25, 0, 0.5, 1, 3], dtype)
    for (_, exact), result in zip(cases, map_lanes([ours for ours, _ in cases], [x], target, lanes)):
        np.testing.assert_allclose(result, exact(x.astype("float64")), rtol=tolerance)
