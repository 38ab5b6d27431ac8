"""Our own math functions are accurate over the whole range, and the same in scalars and vectors."""

import math
import re
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from support.back_ends import AVX2, SCALAR, SSE2, map_lanes
from support.emulated_arm import N1
from support.math_errors import BINARY, EXACT, arguments, exact, special_values, ulp_errors

import tvmlite
from tvmlite import te, tir
from tvmlite.target import Target

UNARY = [name for name in EXACT if name not in BINARY]
HALF_PI = Fraction("3.14159265358979323846264338327950288419716939937510") / 2

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_widths = pytest.mark.parametrize("dtype", ["float32", "float64"])
with_and_without_fma = pytest.mark.parametrize("target", [AVX2, SSE2])


@cache
def given(name, dtype):
    return arguments(name, dtype, 2**15)


@cache
def expected(name, dtype):
    return exact(name, given(name, dtype))


@cache
def evaluate(dtype, target, lanes):
    """Return the results of every function, by its name. Those of one argument share it, and one kernel."""
    results = {}
    for names in (UNARY, *([name] for name in BINARY)):
        functions = [getattr(tir, name) for name in names]
        results.update(zip(names, map_lanes(functions, given(names[0], dtype), target, lanes)))
    return results


def apply(name, dtype, target, *operands):
    (result,) = map_lanes([getattr(tir, name)], [np.array(operand, dtype) for operand in operands], target, 4)
    return result


@both_widths
@pytest.mark.parametrize(
    "target, lanes", [("llvm", 16), (AVX2, 8), (SSE2, 4), (N1, 4), ("llvm -fast-math", 8), ("c", 1)]
)
def test_each_function_is_within_4_ulp(dtype, target, lanes):
    for name, result in evaluate(dtype, target, lanes).items():
        limit = 4 if target == "c" or name in ("tanh", "sigmoid", "erf") else 2.5
        assert ulp_errors(result, expected(name, dtype)).max() <= limit, name


@both_widths
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_the_angles_nearest_to_a_quarter_turn_keep_their_accuracy(name, dtype):
    # The multiple that a float of each size comes nearest to is the denominator of a best fraction.
    scales = {size: 2 ** (np.finfo(dtype).nmant - size) for size in range(1, min(40, np.finfo(dtype).nmant))}
    hardest = [(HALF_PI * scale).limit_denominator(2**size).denominator for size, scale in scales.items()]
    x = np.array([*[float(HALF_PI * n) for n in hardest], *np.arange(2**16) * math.pi / 2], dtype)
    assert ulp_errors(apply(name, dtype, "llvm", x), exact(name, [x])).max() <= 2


@both_widths
@pytest.mark.parametrize("lanes", [3, 16])
def test_vectors_agree_with_scalars(dtype, lanes):
    for name, vector in evaluate(dtype, "llvm", lanes).items():
        np.testing.assert_array_equal(vector, evaluate(dtype, SCALAR, 1)[name], name)


@both_widths
def test_arm_agrees_with_x86(dtype):
    for name, result in evaluate(dtype, N1, 4).items():
        # Their huge angles go to different builds of libm.
        if name not in ("sin", "cos", "tan"):
            np.testing.assert_array_equal(result, evaluate(dtype, AVX2, 8)[name], name)


@both_widths
@pytest.mark.parametrize("name", BINARY)
def test_a_constant_argument_changes_nothing(name, dtype):
    function, x = getattr(tir, name), special_values(dtype)
    numbers = [0.0, -0.0, 0.5, -1.0, 5.0, math.inf, math.nan]
    constants = [tir.const(number, dtype) for number in numbers]
    first = map_lanes([lambda y, c=c: function(c, y) for c in constants], [x], "llvm", 1)
    second = map_lanes([lambda y, c=c: function(y, c) for c in constants], [x], "llvm", 1)
    varying, repeated = np.tile(x, len(numbers)), np.repeat(numbers, len(x))
    np.testing.assert_array_equal(np.concatenate(first), apply(name, dtype, "llvm", repeated, varying))
    np.testing.assert_array_equal(np.concatenate(second), apply(name, dtype, "llvm", varying, repeated))


@both_widths
@with_and_without_fma
def test_familiar_values_are_exact(dtype, target):
    info, pi = np.finfo(dtype), math.pi
    octaves = np.arange(info.minexp - info.nmant, info.maxexp)
    decades = np.arange(int(math.log10(info.smallest_normal)), int(math.log10(info.max)) + 1)
    whole_decades = [n for n in range(30) if 5**n < 2 ** (info.nmant + 1)]
    cases = [
        ("exp", [0], [1]),
        ("cos", [0], [1]),
        ("cosh", [0], [1]),
        ("log", [1], [0]),
        ("sigmoid", [0, 50], [0.5, 1]),
        ("tanh", [25, -np.inf], [1, -1]),
        ("erf", [6, -np.inf], [1, -1]),
        ("expm1", [-50, -np.inf], [-1, -1]),
        ("exp2", octaves, np.ldexp(1.0, octaves)),
        ("log2", np.ldexp(1.0, octaves), octaves),
        ("exp10", whole_decades, [float(10**n) for n in whole_decades]),
        ("log10", [float(f"1e{n}") for n in decades], decades),
        ("asin", [1, -1], [pi / 2, -pi / 2]),
        ("acos", [1, 0, -1], [0, pi / 2, pi]),
        ("atan", [1, np.inf], [pi / 4, pi / 2]),
        ("atan2", [0, 7, 7, 7, 0, -7], [7, 7, 0, -7, -7, 0], [0, pi / 4, pi / 2, 3 * pi / 4, pi, -pi / 2]),
        ("hypot", [3, 5, 0.1], [4, -12, 0], [5, 13, 0.1]),
    ]
    for name, *operands, wanted in cases:
        np.testing.assert_array_equal(apply(name, dtype, target, *operands), np.array(wanted, dtype), name)


@both_widths
@with_and_without_fma
def test_a_power_is_exact_if_a_float_can_hold_it(dtype, target):
    info = np.finfo(dtype)
    cases = [(x, y, x**y) for x in range(-300, 300) for y in range(54) if abs(x**y) < 2 ** (info.nmant + 1)]
    cases += [(x * x, 0.5, x) for x in range(4000)]
    cases += [(2, y, 2.0**y) for y in range(info.minexp - info.nmant, info.maxexp)]
    cases += [(x, 1, x) for x in given("exp", dtype)[0].tolist()]
    x, y, wanted = zip(*cases)
    np.testing.assert_array_equal(apply("power", dtype, target, x, y), np.array(wanted, dtype))


@both_widths
@pytest.mark.parametrize("cpu", ["haswell", "skylake-avx512"])
def test_a_plain_loop_calls_libm_only_for_huge_angles(dtype, cpu):
    if not Target("llvm").machine.is_x86:
        pytest.skip("these CPUs are x86")
    X = te.placeholder((64,), dtype)
    Y = te.compute(X.shape, lambda i: sum(getattr(tir, name)(*[X[i]] * (1 + (name in BINARY))) for name in EXACT))
    text = tvmlite.build(te.create_schedule(Y.op), [X, Y], f"llvm -mcpu={cpu}").get_source()
    declared = re.findall(r"^declare .* @(\w+?)f?\(", text, re.MULTILINE)
    assert sorted(declared) == ["cos", "sin", "tan"]
    assert "llvm.fma.v" in text


@pytest.mark.parametrize("target, lanes", [("llvm", 2), ("c", 1)])
@pytest.mark.parametrize("dtype, tolerance", [("float16", 2e-3), ("float32", 1e-6), ("float64", 1e-14)])
def test_every_type_and_every_other_function_agrees_with_numpy(dtype, tolerance, target, lanes):
    cases = [(getattr(tir, name), EXACT[name]) for name in UNARY]
    cases += [
        (tir.rsqrt, lambda x: x**-0.5),
        (lambda x: tir.power(x, x), lambda x: x**x),
        (lambda x: tir.power(x, tir.const(3, x.dtype)), lambda x: x**3),
        (lambda x: tir.hypot(x, x), lambda x: np.hypot(x, x)),
        (lambda x: tir.atan2(x, -x), lambda x: np.arctan2(x, -x)),
    ]
    x = np.array([-2, -0.25, 0, 0.5, 1, 3], dtype)
    for (_, oracle), result in zip(cases, map_lanes([ours for ours, _ in cases], [x], target, lanes)):
        np.testing.assert_allclose(result, oracle(x.astype("float64")), rtol=tolerance)
