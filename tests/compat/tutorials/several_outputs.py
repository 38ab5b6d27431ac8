"""One loop with two results, and a reduction of pairs."""

import numpy as np
import tvm
from tvm import te

n, m = te.var("n"), te.var("m")
A = te.placeholder((n, m), name="A", dtype="int32")
low, high = te.compute(A.shape, lambda i, j: (A[i, j] % 16, A[i, j] // 16), name="digits")
B = te.compute(A.shape, lambda i, j: low[i, j] + 1, name="B")
s = te.create_schedule(B.op)
s[low].compute_at(s[B], B.op.axis[0])
assert "digits.v1" in str(tvm.lower(s, [A, B], simple_mode=True))


def lesser(x, y):
    return tuple(tvm.tir.Select(x[1] <= y[1], old, new) for old, new in zip(x, y))


argmin = te.comm_reducer(lesser, lambda place, value: (tvm.tir.const(-1, place), tvm.te.max_value(value)), "argmin")
k = te.reduce_axis((0, m), "k")
places, values = te.compute((n,), lambda i: argmin((k.var, A[i, k]), axis=k), name="least")
a, results = np.random.randint(99, size=(5, 7)).astype("int32"), [tvm.nd.empty((5,), "int32") for _ in range(2)]
tvm.build(te.create_schedule(places.op), [A, places, values])(tvm.nd.array(a), *results)
assert [result.numpy().tolist() for result in results] == [a.argmin(1).tolist(), a.min(1).tolist()]
