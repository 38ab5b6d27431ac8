"""A matrix product, step by step from three plain loops to the speed of BLAS.

Run it with a size: python examples/gemm.py 1024
"""

import sys

import numpy as np

import tvmlite
from tvmlite import te

# The tile must fit the vector registers with room to spare: 32 of 16 floats on AVX-512, and 16 of 8 on AVX2.
HAS_AVX512 = "avx512f" in tvmlite.target.Target("llvm").features
ROWS, COLUMNS = (4, 64) if HAS_AVX512 else (6, 16)


def define(size):
    A, B = te.placeholder((size, size), name="A"), te.placeholder((size, size), name="B")
    k = te.reduce_axis((0, size), "k")
    return A, B, te.compute((size, size), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), name="C")


def naive(A, B, C):
    """Three plain loops. The innermost walks down a column of B, and so misses the cache at every step."""
    return te.create_schedule(C.op)


def along_rows(A, B, C):
    """With j innermost, B and C are read along their rows, a vector at a time."""
    s = te.create_schedule(C.op)
    s[C].reorder(*C.op.reduce_axis, C.op.axis[1])
    s[C].vectorize(C.op.axis[1])
    return s


def in_registers(A, B, C, pack=False, threads=False):
    """A tile of C stays in registers for its whole sum, so each load serves several multiplications."""
    s = te.create_schedule(C.op)
    panel = s.cache_read(B, "local", [C]) if pack else None
    tile = s.cache_write(C, "local")
    io, jo, ii, ji = s[C].tile(*C.op.axis, ROWS, COLUMNS)
    s[C].reorder(jo, io)
    s[tile].compute_at(s[C], io)
    s[tile].reorder(*s[tile].op.reduce_axis, *s[tile].op.axis)
    for stage, row, column in (s[C], ii, ji), (s[tile], *s[tile].op.axis):
        stage.unroll(row)
        stage.vectorize(column)
    if pack:
        s[panel].compute_at(s[C], jo)
        s[panel].vectorize(s[panel].op.axis[1])
    if threads:
        s[C].parallel(jo)
    return s


def packed(A, B, C):
    """The strip of B that a column of tiles reads is first copied together, so that it stays in the cache."""
    return in_registers(A, B, C, pack=True)


def parallel(A, B, C):
    """Each thread takes columns of tiles, and packs its own strip."""
    return in_registers(A, B, C, pack=True, threads=True)


def main(size):
    a, b = np.random.default_rng(0).random((2, size, size), "float32")
    c = np.empty_like(a)
    for step in naive, along_rows, in_registers, packed, parallel:
        tensors = define(size)
        kernel = tvmlite.build(step(*tensors), list(tensors), "llvm")
        seconds = kernel.time_evaluator(kernel.entry_name, tvmlite.cpu(), number=1, repeat=3)(a, b, c).min
        np.testing.assert_allclose(c, a @ b, rtol=1e-4)
        print(f"{step.__name__:14}{2 * size**3 / seconds / 1e9:7.1f} GFLOP/s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 512)
