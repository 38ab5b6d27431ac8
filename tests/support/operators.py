"""Builds an operator for some arrays and compares it with an oracle, on constant or on symbolic shapes."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st

import tvmlite as tvm
from tvmlite import te
from tvmlite._core.ir.walk import substitute

GUARD = 16
few = settings(max_examples=12)
both_ways = pytest.mark.parametrize("symbolic", [False, True], ids=["constant", "symbolic"])


def shapes(min_rank=0, max_rank=3, min_size=0, max_size=5):
    sizes = st.integers(1, max_size) | st.integers(min_size, max_size)
    return st.lists(sizes, min_size=min_rank, max_size=max_rank).map(tuple)


def axis_of(rank):
    return st.integers(-rank, rank - 1)


def sample(shape, dtype="float32", seed=0, spread=9):
    """Return normal floats, or small integers with many ties."""
    rng, kind = np.random.default_rng([seed, *shape]), np.dtype(dtype).kind
    if kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    return np.asarray(rng.integers(-spread if kind == "i" else 0, 2 if kind == "b" else spread + 1, shape), dtype)


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


class Kernel:
    """An operator built once. With `symbolic`, a bool or one for each input, every size is a variable of its own."""

    def __init__(self, op, arrays, symbolic=False, target="llvm"):
        flags = symbolic if isinstance(symbolic, list) else [symbolic] * len(arrays)
        self.inputs = [
            te.placeholder([te.var("n") for _ in a.shape] if flag else a.shape, a.dtype)
            for a, flag in zip(arrays, flags)
        ]
        self.outputs = listed(op(*self.inputs))
        self.built = tvm.build(te.auto_schedule(self.outputs), self.inputs + self.outputs, target)

    def __call__(self, *arrays):
        pairs = [pair for tensor, a in zip(self.inputs, arrays) for pair in zip(tensor.shape, a.shape)]
        known = {size: value for size, value in pairs if isinstance(size, tvm.tir.Var)}
        padded, results = [], []
        for tensor in self.outputs:
            shape = [max(int(tvm.arith.Analyzer().simplify(substitute(size, known))), 0) for size in tensor.shape]
            padded.append(np.full(int(np.prod(shape)) + 2 * GUARD, 77, tensor.dtype))
            results.append(padded[-1][GUARD:-GUARD].reshape(shape))
        self.built(*arrays, *results)
        for whole in padded:
            untouched = np.full(GUARD, 77, whole.dtype)
            assert np.array_equal(whole[:GUARD], untouched) and np.array_equal(whole[-GUARD:], untouched)
        return results if len(results) > 1 else results[0]


def run(op, *arrays, symbolic=False):
    return Kernel(op, arrays, symbolic)(*arrays)


def assert_same(actual, expected, tolerance=0.0):
    """Compare shapes, dtypes and values."""
    actual, expected = listed(actual), [np.asarray(array) for array in listed(expected)]
    assert [(a.shape, a.dtype) for a in actual] == [(a.shape, a.dtype) for a in expected]
    for ours, theirs in zip(actual, expected):
        if tolerance and ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)


def check(op, expected, *arrays, symbolic=False, tolerance=0.0):
    assert_same(run(op, *arrays, symbolic=symbolic), expected, tolerance)


def refused(pattern, op, *shapes, dtype="float32"):
    """Assert that `op` refuses placeholders of these shapes."""
    with pytest.raises(tvm.TVMError, match=pattern):
        op(*(te.placeholder(shape, dtype) for shape in shapes))


def refused_when_called(pattern, op, *arrays, symbolic=True):
    kernel = Kernel(op, arrays, symbolic)
    with pytest.raises(tvm.TVMError, match=pattern):
        kernel(*arrays)
