"""The error of math functions, in units in the last place. Run it to measure: `[target] [batches] [function ...]`."""

import ctypes
import sys

import numpy as np

import tvmlite
from tvmlite import te, tir

WIDER = {"float32": np.float64, "float64": np.longdouble}
BATCH = 2**16


class LongDouble(ctypes.c_longdouble):
    """ctypes rounds a result to a Python float, but leaves one of a subclass alone."""


def erf(x):
    """NumPy has none, so this calls libm's, in long double."""
    erfl = ctypes.CDLL("libm.so.6").erfl
    erfl.argtypes, erfl.restype = [ctypes.c_longdouble], LongDouble
    return np.frombuffer(b"".join(map(bytes, map(erfl, x.astype("float64").tolist()))), np.longdouble).astype(x.dtype)


# Each takes arrays of a type that is wider than the one under test.
EXACT = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    "exp10": lambda x: 10**x,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": erf,
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "hypot": np.hypot,
    "power": np.power,
}
BINARY = ("atan2", "hypot", "power")


def exact(name, arguments):
    return EXACT[name](*(x.astype(WIDER[x.dtype.name]) for x in arguments))


def ulp_errors(result, exact):
    """Return the error of each `result`. A wrong NaN, infinity or sign has an infinite one."""
    info, nearest = np.finfo(result.dtype), exact.astype(result.dtype)
    is_finite = np.isfinite(nearest) & np.isfinite(result)
    is_same = (result == nearest) | (np.isnan(result) & np.isnan(nearest))
    errors = np.where(is_same, 0, np.inf)
    result, exact = result[is_finite], exact[is_finite]
    last_place = np.frexp(np.maximum(np.abs(exact), info.smallest_normal))[1] - info.nmant - 1
    sizes = np.ldexp(np.abs(result - exact), -last_place)
    errors[is_finite] = np.where(np.signbit(result) == np.signbit(exact), sizes, np.inf)
    return errors


def special_values(dtype):
    info = np.finfo(dtype)
    ends = [info.smallest_subnormal, 3 * info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
    whole = [2.0**info.nmant - 0.5, 2.0**info.nmant + 1, 2.0 ** (info.nmant + 1)]
    sizes = np.array([0, info.eps, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 2, 2.5, 3, *whole, *ends], dtype)
    return np.concatenate([sizes, -sizes])


def hard_places(dtype, count, random):
    """Return neighbours, at every distance, of where a function has a root, a pole, an end or a change of formula."""
    info = np.finfo(dtype)
    ends = np.array([info.max, info.smallest_normal, info.smallest_subnormal], "float64")
    places = [
        [1],
        [0.5, 2, 0.5**0.5, 2**0.5, 2**16, 2**40, 2**60],
        np.concatenate([np.log(ends), np.log2(ends), np.log10(ends), np.log(ends) + np.log(2)]),
        np.arange(1, 130) * np.log(2) / 2,
        np.arange(1, 130) * np.pi / 4,
        np.round(2 ** random.uniform(0, 41, count)) * np.pi / 2,
    ]
    centres = np.concatenate([random.choice(group, count // len(places) + 1) for group in places])[:count]
    return centres * (1 + random.choice([-1, 1], count) * 2 ** random.uniform(-info.nmant - 8, -2, count))


def samples(dtype, count, random):
    """Return bit patterns, numbers of ordinary size and hard places, with either sign."""
    patterns = np.frombuffer(random.bytes(count // 4 * np.dtype(dtype).itemsize), dtype)
    groups = [patterns, 2 ** random.uniform(-12, 11, count // 4), random.uniform(0, 2, count // 4)]
    sizes = np.concatenate([*groups, hard_places(dtype, count // 4, random)])
    return random.permutation(sizes * random.choice([-1, 1], count)).astype(dtype)


def arguments(name, dtype, count, seed=0):
    """Return an array for each parameter of a function. They begin with the special values, in all their pairs."""
    random, special = np.random.default_rng(seed), special_values(dtype)
    x, y = samples(dtype, count, random), samples(dtype, count, random)
    if name not in BINARY:
        return [np.concatenate([special, x])]
    # Unrelated arguments mostly give a trivial result.
    if name == "power":
        y[::2] = random.uniform(-1.1, 1.1, count // 2) * np.finfo(dtype).maxexp / np.log2(np.abs(x[::2]))
        y[::8] = np.round(y[::8])
    else:
        y[::2] = x[::2] * random.uniform(-4, 4, count // 2)
    return [np.concatenate([grid.ravel(), rest]) for grid, rest in zip(np.meshgrid(special, special), (x, y))]


def greatest_error(name, dtype, target, batches):
    size = te.var("n")
    inputs = [te.placeholder((size,), dtype) for _ in range(2 if name in BINARY else 1)]
    output = te.compute((size,), lambda i: getattr(tir, name)(*(tensor[i] for tensor in inputs)))
    kernel, worst = tvmlite.build(te.create_schedule(output.op), [*inputs, output], target), 0.0
    for seed in range(batches):
        given = arguments(name, dtype, BATCH, seed)
        result = np.empty_like(given[0])
        kernel(*given, result)
        worst = max(worst, ulp_errors(result, exact(name, given)).max())
    return worst


if __name__ == "__main__":
    target, batches, *names = [*sys.argv[1:], *["llvm", "16"][len(sys.argv) - 1 :]]
    with np.errstate(all="ignore"):
        for name in names or EXACT:
            errors = [f"{dtype} {greatest_error(name, dtype, target, int(batches)):.3f}" for dtype in WIDER]
            print(f"{name:8}", *errors, sep="  ")
