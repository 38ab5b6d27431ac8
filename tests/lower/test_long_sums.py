"""A float sum is as accurate when it is long as when it is short, under any schedule."""

import math

import numpy as np
import pytest
from support.kernels import nodes, product, row_sums, run
from support.operators import Kernel, both_ways

import tvmlite
from tvmlite import te, tir, topi

# Equal terms are the hard case: each addition rounds the same way.
TENTH = np.float32(0.1)


def tenths(*shape, dtype="float32"):
    return np.full(shape, TENTH, dtype)


def sum_by(schedule, A, B, data, target="llvm"):
    result = np.empty(len(data), data.dtype)
    tvmlite.build(schedule, [A, B], target)(data, result)
    return result


@both_ways
@pytest.mark.parametrize(
    "shape, axes",
    [
        ((3_000_001,), (0,)),
        ((3, 400_001), (1,)),
        ((400_001, 11), (0,)),
        ((200_003, 2, 3), (0, 2)),
        ((700, 2, 999), (0, 2)),
    ],
)
def test_a_sum_along_any_axes(shape, axes, symbolic):
    data = tenths(*shape)
    total = Kernel(lambda x: topi.sum(x, axes), [data], symbolic)(data)
    np.testing.assert_allclose(total, float(TENTH) * math.prod(shape[axis] for axis in axes), rtol=2e-6)


@both_ways
def test_a_deep_product(symbolic):
    a, b = tenths(5, 300_007), np.ones((300_007, 9), "float32")
    np.testing.assert_allclose(Kernel(topi.matmul, [a, b], symbolic)(a, b), float(TENTH) * 300_007, rtol=6e-6)


@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize("dtype, count", [("float16", 9_000), ("float32", 2_000_000), ("float64", 2_000_000)])
def test_the_plain_schedule_in_each_float_type(dtype, count, target):
    A, _, B = row_sums(2, te.var("n"), dtype)
    data = np.full((2, count), 0.1, dtype)
    total = sum_by(te.create_schedule(B.op), A, B, data, target)
    np.testing.assert_allclose(total, math.fsum(data[0].tolist()), rtol=8 * np.finfo(dtype).eps)


def reduction_outermost(stage, i, k):
    stage.reorder(k, i)
    stage.vectorize(i)


def rows_between_reduction_loops(stage, i, k):
    halves, rest = stage.split(k, nparts=2)
    stage.reorder(halves, i, rest)
    stage.parallel(i)


def ragged_tiles(stage, i, k):
    bands, row = stage.split(i, 2)
    steps, step = stage.split(k, 3)
    stage.reorder(bands, steps, row, step)
    stage.unroll(row)
    stage.unroll(step)


@both_ways
@pytest.mark.parametrize("arrange", [reduction_outermost, rows_between_reduction_loops, ragged_tiles])
def test_a_schedule_of_ones_own(arrange, symbolic):
    A, k, B = row_sums(*((te.var("m"), te.var("n")) if symbolic else (5, 100_003)), "float32")
    schedule = te.create_schedule(B.op)
    arrange(schedule[B], B.op.axis[0], k)
    data = tenths(5, 100_003) * np.float32([[1], [2], [3], [4], [5]])
    np.testing.assert_allclose(sum_by(schedule, A, B, data), data.sum(1, "float64"), rtol=2e-6)


def test_each_term_counts_once_at_every_length():
    m, n = te.var("m"), te.var("n")
    A, k, l = te.placeholder((m, n)), te.reduce_axis((0, m)), te.reduce_axis((1, n))
    B = te.compute((), lambda: te.sum(A[k, l], axis=[k, l], init=7.0))
    kernel, total = tvmlite.build(te.create_schedule(B.op), [A, B]), np.empty((), "float32")
    for shape in (0, 0), (1, 2), (1, 64), (1, 65), (1, 66), (9, 8), (8, 9), (3, 129), (70, 1), (70, 2), (2, 200):
        data = np.random.default_rng(shape).integers(-9, 10, shape).astype("float32")
        kernel(data, total)
        assert total == 7 + data[:, 1:].sum()


def test_ranges_that_are_read_from_a_tensor():
    ends, values = te.placeholder((4,), "int32"), te.placeholder((te.var("n"),))

    def segment(i):
        k = te.reduce_axis((ends[i], ends[i + 1]))
        return te.sum(values[k], axis=k)

    sums, result = te.compute((3,), segment), np.empty(3, "float32")
    tvmlite.build(te.auto_schedule(sums), [ends, values, sums])(
        np.int32([0, 5, 5, 10**6 + 5]), tenths(10**6 + 5), result
    )
    np.testing.assert_allclose(result, np.array([5, 0, 10**6]) * float(TENTH), rtol=2e-6)


def test_the_sums_among_the_values_of_a_reducer():
    both = te.comm_reducer(
        lambda a, b: (a[0] + b[0], te.max(a[1], b[1])), lambda s, m: (tir.const(0, s), tir.min_value(m))
    )
    A, k = te.placeholder((10**6,)), te.reduce_axis((0, 10**6))
    total, most = te.compute((), lambda: both((A[k], A[k]), axis=k))
    results = np.empty((), "float32"), np.empty((), "float32")
    tvmlite.build(te.create_schedule(total.op), [A, total, most])(tenths(10**6), *results)
    np.testing.assert_allclose(results, [10**6 * float(TENTH), TENTH], rtol=2e-6)


def test_infinities_and_nan_come_through():
    A, _, B = row_sums(5, 1000, "float32")
    data = np.ones((5, 1000), "float32")
    data[0, 3], data[1, 500], data[2, [3, 700]], data[3, 70], data[4] = np.inf, -np.inf, (np.inf, -np.inf), np.nan, 1e37
    run(None, [A, B], [data], np.float32([np.inf, -np.inf, np.nan, np.nan, np.inf]))


def test_short_sums_integers_and_the_simple_mode_keep_their_plain_loops():
    def loops(*tensors, **options):
        return len(nodes(te.create_schedule(tensors[-1].op), list(tensors), tir.For, **options))

    assert loops(*product(4, 4, 4096, "float32")) == loops(*product(4, 4, te.var("n"), "int32")) == 3
    assert loops(*product(4, 4, te.var("n"), "float32"), simple_mode=True) == 3


@both_ways
@pytest.mark.parametrize("shape, axis", [((1_000_003,), 0), ((2, 100_001, 3), 1), ((256, 2), 0), ((257,), 0)])
@pytest.mark.parametrize("exclusive", [False, True])
def test_a_running_sum(shape, axis, exclusive, symbolic):
    data = tenths(*shape)
    totals = Kernel(lambda x: topi.cumsum(x, axis, exclusive=exclusive), [data], symbolic)(data)
    np.testing.assert_allclose(totals, data.cumsum(axis, "float64") - exclusive * data.astype("float64"), rtol=3e-6)


def test_a_running_sum_stays_infinite():
    data = np.ones(1000, "float32")
    data[300] = np.inf
    np.testing.assert_array_equal(Kernel(topi.cumsum, [data])(data), data.cumsum())
