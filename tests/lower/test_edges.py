"""Loops of a user's own schedule get an interior without clamps, wraps or conditions."""

import numpy as np
import pytest
from support.kernels import integers, nodes, run

import tvmlite
from tvmlite import te, tir

# How each boundary finds an element, under NumPy's name for it.
BOUNDARIES = {
    "edge": lambda A, i, n: A[te.min(te.max(i, 0), n - 1)],
    "wrap": lambda A, i, n: A[i % n],
    "constant": lambda A, i, n: te.if_then_else(te.all(i >= 0, i < n), A[i], 0),
}


def stencil(boundary, length, lanes=8):
    A = te.placeholder((length,), "int32", "A")
    B = te.compute(A.shape, lambda i: sum(BOUNDARIES[boundary](A, i + d, A.shape[0]) * (d + 3) for d in (-2, 0, 1)))
    s = te.create_schedule(B.op)
    if lanes > 1:
        s[B].vectorize(s[B].split(B.op.axis[0], lanes)[1])
    return s, [A, B]


def expected(boundary, a):
    padded = np.pad(a, 2, boundary)
    return padded[:-4] + padded[2:-2] * 3 + padded[3:-1] * 4


def is_plain(loop):
    text = str(loop.body)
    return not any(word in text for word in ("min(", "max(", "%", "if", "where="))


@pytest.mark.parametrize("lanes", [1, 8, 32])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_one_kernel_with_a_plain_interior_serves_every_length(boundary, lanes):
    s, args = stencil(boundary, te.var("n"), lanes)
    assert any(map(is_plain, nodes(s, args, tir.For)))
    kernel = tvmlite.build(s, args)
    for length in (*range(1, 36), 63, 64, 65, 66, 200):
        a, b = integers(length), np.empty(length, "int32")
        kernel(a, b)
        np.testing.assert_array_equal(b, expected(boundary, a))


@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize("length", [1, 7, 8, 9, 17, 100, 128])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_constant_lengths(boundary, length, target):
    a = integers(length)
    run(*stencil(boundary, length), [a], expected(boundary, a), target)


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_the_edges_of_a_constant_length_need_no_gather(boundary):
    assert "gather" not in tvmlite.build(*stencil(boundary, 1000)).get_source()


def test_a_parallel_loop_stays_one_loop():
    s, args = stencil("edge", 1000)
    s[args[1]].parallel(s[args[1]].leaf_iter_vars[0])
    assert sum(loop.kind == tir.ForKind.PARALLEL for loop in nodes(s, args, tir.For)) == 1
    a = integers(1000)
    run(s, args, [a], expected("edge", a))


def test_the_code_does_not_grow_with_the_rank():
    def stores(rank):
        A = te.placeholder([te.var(f"n{axis}") for axis in range(rank)])
        B = te.compute(A.shape, lambda *index: A(*(te.max(i - 1, 0) for i in index)))
        return len(nodes(te.create_schedule(B.op), [A, B], tir.BufferStore))

    assert stores(5) == stores(1)


def test_a_range_that_data_decides_is_still_checked():
    A, ends = te.placeholder((100,), "int32", "A"), te.placeholder((2,), "int32", "ends")
    B = te.compute((1,), lambda _: te.sum(A[k := te.reduce_axis((ends[0], ends[1]))], axis=k))
    a = integers(100)
    kernel = run(None, [A, ends, B], [a, np.int32([3, 100])], [a[3:].sum(keepdims=True)])
    for faulty in [3, 101], [-1, 50]:
        with pytest.raises(tvmlite.TVMError, match="A"):
            kernel(a, np.int32(faulty), np.empty(1, "int32"))
