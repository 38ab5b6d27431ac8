"""A hand-scheduled matrix product beside NumPy's, and a computation of your own made fast in one line."""

import time
import timeit

import gemm
import numpy as np

import tvmlite
from tvmlite import te

SIZE = 1024


def fastest(function):
    # The threads of the other library spin for a while after their last call.
    time.sleep(0.2)
    return min(timeit.repeat(function, number=1, repeat=20))


def timed_build(schedule_of, tensors):
    start = time.perf_counter()
    kernel = tvmlite.build(schedule_of(), list(tensors))
    return kernel, 1e3 * (time.perf_counter() - start)


def matrix_product(a, b, out):
    tensors = gemm.define(SIZE)
    kernel, milliseconds = timed_build(lambda: gemm.parallel(*tensors), tensors)
    ours, numpy = fastest(lambda: kernel(a, b, out)), fastest(lambda: a @ b)
    np.testing.assert_allclose(out, a @ b, rtol=1e-4)
    print(
        f"float32 matrix product, {SIZE}³, scheduled by hand: compiled in {milliseconds:.0f} ms, checked against NumPy"
    )
    print(f"  tvmlite {2e-9 * SIZE**3 / ours:6.0f} GFLOP/s\n  NumPy   {2e-9 * SIZE**3 / numpy:6.0f} GFLOP/s")


def distances(a, b, out):
    """Manhattan distances between all pairs of rows: no BLAS has this."""
    X, Y, k = te.placeholder(a.shape), te.placeholder(b.shape), te.reduce_axis((0, a.shape[1]))
    D = te.compute(out.shape, lambda i, j: te.sum(te.abs(X[i, k] - Y[j, k]), axis=k))
    plain = tvmlite.build(te.create_schedule(D.op), [X, Y, D])
    kernel, milliseconds = timed_build(lambda: te.auto_schedule(D), [X, Y, D])  # The one line.
    before, after = fastest(lambda: plain(a, b, out)), fastest(lambda: kernel(a, b, out))
    np.testing.assert_allclose(out, abs(a[:, None] - b).sum(-1), rtol=1e-4)
    print(
        f"Manhattan distances, {len(a)} × {len(b)} pairs, te.auto_schedule: compiled in {milliseconds:.0f} ms, checked"
    )
    print(f"  unscheduled {1e3 * before:6.2f} ms\n  automatic   {1e3 * after:6.2f} ms")


def main():
    # Load LLVM first, so that the times below are those of compiling.
    one = te.compute((), lambda: 1)
    tvmlite.build(te.auto_schedule(one), [one])
    a, b = np.random.default_rng(0).random((2, SIZE, SIZE), "float32")
    matrix_product(a, b, np.empty_like(a))
    distances(a[:256, :256].copy(), b[:256, :256].copy(), np.empty((256, 256), "float32"))


if __name__ == "__main__":
    main()
