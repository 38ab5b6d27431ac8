"""The error of float32 math, in units in the last place. Run it to measure every float: `[target] [step]`."""

import sys

import numpy as np

import tvmlite
from tvmlite import te


def erf(x):
    """NumPy has none, so this calls libm's, in float64."""
    X = te.placeholder((len(x),), "float64")
    Y = te.compute(X.shape, lambda i: tvmlite.tir.call_pure_extern("float64", "erf", X[i]))
    result = np.empty_like(x)
    tvmlite.build(te.create_schedule(Y.op), [X, Y])(x, result)
    return result


EXACT = {
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": erf,
    "sin": np.sin,
    "cos": np.cos,
}


def ulp_errors(result, exact):
    """Return the error of each float32 `result`. A wrong NaN or infinity has an infinite one."""
    nearest = exact.astype("float32")
    ulp = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 24, -149))
    errors = np.abs(result - exact) / np.where(exact == 0, 2.0**-149, ulp)
    is_same = (result == nearest) | (np.isnan(result) & np.isnan(exact))
    return np.where(np.isfinite(nearest) & np.isfinite(result), errors, np.where(is_same, 0, np.inf))


def greatest_error(name, target, step):
    """Return the greatest error of a function on every `step`th bit pattern."""
    X = te.placeholder((te.var("n"),))
    Y = te.compute(X.shape, lambda i: getattr(te, name)(X[i]))
    kernel, worst, batch = tvmlite.build(te.create_schedule(Y.op), [X, Y], target), 0.0, step << 20
    for start in range(0, 2**32, batch):
        x = np.arange(start, min(start + batch, 2**32), step).astype("uint32").view("float32")
        result = np.empty_like(x)
        kernel(x, result)
        worst = max(worst, ulp_errors(result, EXACT[name](x.astype("float64"))).max())
    return worst


if __name__ == "__main__":
    target, step = [*sys.argv[1:], *["llvm", "1"][len(sys.argv) - 1 :]]
    with np.errstate(all="ignore"):
        for name in EXACT:
            print(f"{name:8} {greatest_error(name, target, int(step)):.2f} ulp")
