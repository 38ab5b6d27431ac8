"""Each operator gives NumPy's result when it is folded, as scalar code and as vector code, on both back ends."""

import operator

import numpy as np
import pytest
from support.back_ends import AVX2, SCALAR, SSE2, cast, map_lanes
from support.emulated_arm import A53, N1, V2

from tvmlite import te, tir

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "float32", "float64"]
FORMS = {
    **{"folded": None, "scalar": (SCALAR, 1), "vector": ("llvm", 16), "avx2": (AVX2, 4), "c": ("c", 1)},
    "neon": (N1, 8),
}
COMPARISONS = {name: (getattr(operator, name),) * 2 for name in ("lt", "le", "gt", "ge", "eq", "ne")}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def edge_values(dtype):
    if dtype in FLOATS:
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, 0.5, 1, 1.5, 2.5, 127.5, 255.9, 32768, limits.max, np.inf]
        sizes += [1 + 2**-11 + 2**-30, 2**31, 2**32, 2**63, 2**64]
        return np.array([*sizes, *(-float(size) for size in sizes), np.nan], "float64").astype(dtype)
    if dtype == "bool":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    values = [
        limits.min,
        limits.min + 1,
        -7,
        -2,
        -1,
        0,
        1,
        2,
        7,
        limits.bits - 1,
        limits.bits,
        limits.max - 1,
        limits.max,
    ]
    return np.array([value for value in values if value >= limits.min], dtype)


def check(form, cases, *arrays):
    """`cases` has, by name, a function of expressions and a function of arrays."""
    if form == "folded":
        scalars = [[tir.const(value) for value in array] for array in arrays]
        folded = {name: list(map(ours, *scalars)) for name, (ours, _) in cases.items()}
        results = {
            name: np.array([value.value for value in values], values[0].dtype)
            for name, values in folded.items()
            if all(isinstance(value, tir.IntImm | tir.FloatImm) for value in values)
        }
    else:
        results = dict(zip(cases, map_lanes([ours for ours, _ in cases.values()], arrays, *FORMS.get(form, form))))
    assert results
    for name, result in results.items():
        np.testing.assert_array_equal(result, np.asarray(cases[name][1](*arrays)).astype(result.dtype), name)


def all_pairs(dtype):
    return [grid.ravel() for grid in np.meshgrid(edge_values(dtype), edge_values(dtype))]


def exactly(function):
    """Apply a function of Python integers, and wrap the result."""
    return lambda *arrays: np.array([function(*map(int, row)) % 2**64 for row in zip(*arrays)], "uint64")


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


DIVISIONS = {
    "floordiv": (operator.floordiv, exactly(lambda a, b: a // b if b else 0)),
    "floormod": (operator.mod, exactly(lambda a, b: a % b if b else 0)),
    "truncdiv": (tir.truncdiv, exactly(truncated)),
    "truncmod": (tir.truncmod, exactly(lambda a, b: a - b * truncated(a, b) if b else 0)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators_wrap_and_never_trap(dtype, form):
    bits = np.iinfo(dtype).bits
    cases = {
        **{name: (getattr(operator, name),) * 2 for name in ("add", "sub", "mul", "and_", "or_", "xor")},
        **COMPARISONS,
        **DIVISIONS,
        "min": (te.min, np.minimum),
        "max": (te.max, np.maximum),
        "left": (operator.lshift, exactly(lambda a, b: a << b if 0 <= b < bits else 0)),
        "right": (operator.rshift, exactly(lambda a, b: a >> (b if 0 <= b < bits else bits))),
        "invert": (lambda a, b: ~a,) * 2,
        "negate": (lambda a, b: -a,) * 2,
        "abs": (lambda a, b: tir.abs(a), lambda a, b: np.abs(a)),
        "popcount": (lambda a, b: tir.popcount(a), exactly(lambda a, b: (a % 2**bits).bit_count())),
        "clz": (lambda a, b: tir.clz(a), exactly(lambda a, b: bits - (a % 2**bits).bit_length())),
    }
    for name, (ours, theirs) in DIVISIONS.items():
        for divisor in (0, 7, 8, *((-1, -3) if dtype.startswith("int") else ())):
            cases[f"{name} by {divisor}"] = (
                lambda a, b, ours=ours, divisor=divisor: ours(a, tir.const(divisor, a.dtype)),
                lambda a, b, theirs=theirs, divisor=divisor: theirs(a, np.full_like(a, divisor)),
            )
    check(form, cases, *all_pairs(dtype))


@pytest.mark.parametrize("form", [*FORMS, (SSE2, 4), (A53, 1), (V2, 4)], ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operators_are_strict_and_keep_nan(dtype, form):
    def of_first(ours, theirs):
        return lambda a, b: ours(a), lambda a, b: theirs(a)

    cases = {
        **{name: (getattr(operator, name),) * 2 for name in ("add", "sub", "mul", "truediv")},
        **COMPARISONS,
        **{name: (getattr(tir, name), getattr(np, name)) for name in ("fmod", "copysign", "nextafter")},
        **{name: of_first(getattr(tir, name), getattr(np, name)) for name in ("floor", "ceil", "trunc", "sqrt", "abs")},
        **{name: of_first(getattr(tir, name), getattr(np, name)) for name in ("isnan", "isinf", "isfinite")},
        "min": (te.min, np.minimum),
        "max": (te.max, np.maximum),
        "relu": of_first(lambda a: te.max(a, tir.const(0, a.dtype)), lambda a: np.maximum(a, 0)),
        "at most": of_first(lambda a: te.min(tir.const(1, a.dtype), a), lambda a: np.minimum(1, a)),
        "nearbyint": of_first(tir.nearbyint, np.rint),
        "round": of_first(tir.round, lambda a: np.where(abs(a - np.trunc(a)) == 0.5, a + np.sign(a) / 2, np.rint(a))),
        "no contraction": (lambda a, b: a * b - a * b,) * 2,
    }
    check(form, cases, *all_pairs(dtype))


@pytest.mark.parametrize("form", [*list(FORMS)[1:], (A53, 1)], ids=str)
def test_of_two_zeros_min_and_max_give_the_first(form):
    def of_sign(function):
        return lambda a, b: tir.copysign(tir.const(1, a.dtype), function(a, b))

    cases = {}
    for extreme in te.min, te.max:
        cases[extreme.__name__] = of_sign(extreme), lambda a, b: np.copysign(1, a)
        for zero in 0.0, -0.0:
            second = of_sign(lambda a, b, extreme=extreme, zero=zero: extreme(a, tir.const(zero, a.dtype)))
            cases[f"{extreme.__name__} with {zero}"] = second, lambda a, b: np.copysign(1, a)
    check(form, cases, np.float32([0.0, 0.0, -0.0, -0.0]), np.float32([0.0, -0.0, 0.0, -0.0]))


@pytest.mark.parametrize("form", FORMS)
def test_a_long_integer_is_rounded_once_to_float32(form):
    cases = {"cast": (lambda a: cast(a, "float32"), lambda a: np.float32([2**60 + 2**37]))}
    check(form, cases, np.int64([2**60 + 2**36 + 1]))


def converted(array, dtype):
    if array.dtype.kind != "f" or dtype not in INTEGERS:
        return array.astype(dtype)
    limits = np.iinfo(dtype)
    return np.array([0 if x != x else int(max(limits.min, min(x, limits.max))) for x in array.tolist()], dtype)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("source", ["bool", *INTEGERS, *FLOATS])
def test_casts_wrap_or_saturate(source, form):
    cases = {
        dtype: (lambda a, dtype=dtype: cast(a, dtype), lambda a, dtype=dtype: converted(a, dtype))
        for dtype in ["bool", *INTEGERS, *FLOATS]
    }
    check(form, cases, edge_values(source))


@pytest.mark.parametrize("form", FORMS)
def test_bfloat16_rounds_once_to_the_nearest_even(form):
    def nearest(x):
        fraction, exponent = np.frexp(x)
        return np.ldexp(np.rint(fraction * 256) / 256, exponent).astype("float32")

    x = np.array(
        [0, -1, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-40, 1 + 3 * 2**-8 - 2**-40, 3.4e38, np.nan, -np.inf, 0.1]
    )
    cases = {
        "cast": (lambda a: cast(cast(a, "bfloat16"), "float32"), nearest),
        "product": (
            lambda a: cast(cast(a, "bfloat16") * cast(a, "bfloat16"), "float32"),
            lambda a: nearest(nearest(a) ** 2),
        ),
    }
    check(form, cases, x)


@pytest.mark.parametrize("form", list(FORMS)[1:])
def test_any_byte_but_zero_is_true(form):
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.uint8([0, 1, 2, 255])] * 2))
    functions = [lambda a, b: a & b, lambda a, b: a ^ b, lambda a, b: ~a, lambda a, b: cast(a, "int32")]
    results = map_lanes(functions, [a.view(bool), b.view(bool)], *FORMS[form])
    a, b = a != 0, b != 0
    for result, expected in zip(results, [a & b, a ^ b, ~a, a]):
        assert result.tobytes() == expected.astype(result.dtype).tobytes()


@pytest.mark.parametrize("form", [("llvm", 8), ("c", 8)], ids=str)
def test_reinterpret_keeps_the_bytes(form):
    def through(*dtypes):
        def function(value):
            for dtype in dtypes:
                value = tir.reinterpret(dtype, value)
            return value

        return function

    cases = {
        "float": (through("float32x8"), lambda a: a.view("float32")),
        "narrower": (
            lambda a: through("int32x8")(through("uint8x32")(a) >> tir.const(1, "uint8")),
            lambda a: (a.view("u1") >> 1).view("i4"),
        ),
        "wider": (lambda a: through("int32x8")(through("int64x4")(a) + 1), lambda a: (a.view("i8") + 1).view("i4")),
    }
    check(form, cases, np.int32([0, 1, -1, 2**31 - 1, -(2**31), 0x3F800000, 12345, -7]))
