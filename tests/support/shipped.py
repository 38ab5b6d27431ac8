"""A kernel that uses every service of the run time, for tests that move it between files and processes."""

import numpy as np

import tvmlite as tvm
from tvmlite import te


def lookup_schedule(offset=1):
    """C[i] = A[I[i]] * scale + offset, with a size symbol, scratch memory, a parallel loop and a bounds check."""
    n, scale = te.var("n"), te.var("scale", "float32")
    A, I = te.placeholder((n,), name="A"), te.placeholder((n,), "int32", name="I")
    B = te.compute((n,), lambda i: A[i] * scale + offset, name="B")
    C = te.compute((n,), lambda i: B[I[i]], name="C")
    s = te.create_schedule(C.op)
    s[C].parallel(C.op.axis[0])
    return s, [A, I, scale, C]


def build_lookup(target="llvm", name="lookup", offset=1):
    return tvm.build(*lookup_schedule(offset), target, name=name)


def offset_of(kernel):
    """Run a lookup kernel, check the result, and return the offset that it was built with."""
    a, indices, out = np.arange(100, dtype="float32"), np.arange(100, dtype="int32")[::-1], np.empty(100, "float32")
    kernel(a, indices, 2.0, out)
    (offset,) = set((out - a[indices] * 2).tolist())
    return offset
