"""What a call costs when the kernel does next to nothing: beside Numba on NumPy arrays, and TVM on torch tensors."""

from functools import partial

import numpy as np
import pytest

import tvmlite

TABLE = "Calls"


def define_add(te, n):
    A, B = te.placeholder((n,), "float32", name="A"), te.placeholder((n,), "float32", name="B")
    return A, B, te.compute((n,), lambda i: A[i] + B[i], name="C")


def build_add(n, parallel=False):
    A, B, C = define_add(tvmlite.te, n)
    s = tvmlite.te.create_schedule(C.op)
    outer, inner = s[C].split(C.op.axis[0], 16)
    s[C].vectorize(inner)
    if parallel:
        s[C].parallel(outer)
    return tvmlite.build(s, [A, B, C])


def checked_call(function, make_array, size):
    a, b, c = (make_array(np.full(size, value, "float32")) for value in (1, 2, 0))
    function(a, b, c)
    assert (c == 3).all()
    return partial(function, a, b, c)


def numba_add(**options):
    numba = pytest.importorskip("numba")

    @numba.njit(**options)
    def add(a, b, c):
        for i in numba.prange(len(c)):
            c[i] = a[i] + b[i]

    return add


@pytest.mark.parametrize("symbolic", [False, True])
def test_numpy_arrays(compare, symbolic):
    ours = build_add(tvmlite.te.size_var("n") if symbolic else 16)
    ours, theirs = (checked_call(function, np.asarray, 16) for function in (ours, numba_add()))
    work = "Add 16 elements, three NumPy arrays" + ", symbolic length" * symbolic
    compare(TABLE, work, ours, {"Numba": theirs}, floor=None if symbolic else 2, rounds=51)


def test_torch_tensors(compare):
    torch, tvm = pytest.importorskip("torch"), pytest.importorskip("tvm")
    theirs = tvm.compile(tvm.te.create_prim_func(define_add(tvm.te, 16)), target="llvm").jit()["main"]
    # torch's own memory is aligned to 64 bytes, as TVM needs.
    ours, theirs = (checked_call(function, torch.tensor, 16) for function in (build_add(16), theirs))
    compare(TABLE, "Add 16 elements, three torch tensors", ours, {"TVM": theirs}, floor=1, rounds=51)


@pytest.mark.parametrize("threads", [2], indirect=True)
def test_starting_a_parallel_loop(compare, threads):
    pytest.importorskip("numba").set_num_threads(threads)
    functions = build_add(1024, parallel=True), numba_add(parallel=True)
    ours, theirs = (checked_call(function, np.asarray, 1024) for function in functions)
    compare(TABLE, "Add 1,024 elements on 2 threads", ours, {"Numba": theirs})
