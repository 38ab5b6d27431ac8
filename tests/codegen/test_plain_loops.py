"""Loops that no schedule vectorized give the same result as scalar code."""

import numpy as np
import pytest
from support.back_ends import AVX2, SCALAR, before_a_guard_page, build

from tvmlite import te, tir


@pytest.mark.parametrize("target", ["llvm", AVX2])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_elementwise_loops_become_vectors(is_symbolic, dtype, target):
    n = te.var("n") if is_symbolic else 77
    A = te.placeholder((n,), dtype)
    B = te.compute((n,), lambda i: A[i] * A[n - 1 - i] + A[0])
    C = te.compute((n,), lambda i: te.if_then_else(i + 1 < n, B[i + 1], A[i]))
    s = te.create_schedule(C.op)
    s[B].parallel(B.op.axis[0])
    kernel = build(s, [A, C], target)
    assert (" x float>" if dtype == "float32" else " x i8>") in kernel.get_source()
    for size in (1, 64, 65, 200) if is_symbolic else (n,):
        a, c = (before_a_guard_page(np.arange(size).astype(dtype)) for _ in range(2))
        kernel(a, c)
        np.testing.assert_array_equal(c, np.r_[(a * a[::-1] + a[0])[1:], a[-1]])


@pytest.mark.parametrize(
    "statement",
    [
        lambda p, i: p.vstore(i + 1, p[i] + 1),
        lambda p, i: p.vstore(i, p[i] - p[3]),
        lambda p, i: p.vstore(i // 2, p[i // 2] * 2 + 1),
        lambda p, i: p.vstore(0, p[0] * 0.5 + p[i]),
    ],
)
def test_iterations_that_depend_on_each_other_stay_in_order(statement):
    buffer, i = tir.decl_buffer((41,)), tir.Var("i", "int32")
    function = tir.PrimFunc([buffer], tir.For(i, 0, 40, tir.ForKind.SERIAL, statement(buffer, i)))
    results = [np.arange(41, dtype="float32") ** 2 for _ in range(2)]
    for target, result in zip(("llvm", SCALAR), results):
        build(function, target=target)(result)
    np.testing.assert_array_equal(*results)
