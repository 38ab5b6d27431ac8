"""Sums in parts, across threads and over windows, and a reducer of one's own."""

import numpy as np
import tvm
from tvm import te

n, m = te.var("n"), te.var("m")
A, k = te.placeholder((n, m), name="A"), te.reduce_axis((0, m), "k")
a = np.random.uniform(0.9, 1.1, (9, 37)).astype("float32")


def run(s, result, shape):
    out = tvm.nd.empty(shape)
    tvm.build(s, [A, result])(tvm.nd.array(a), out)
    return out.numpy()


totals = te.compute((n,), lambda i: te.sum(A[i, k], axis=k), name="totals")
s = te.create_schedule(totals.op)
parts = s.rfactor(totals, s[totals].split(k, factor=16)[1])
print(s[totals].op.body)
tvm.testing.assert_allclose(run(s, totals, (9,)), a.sum(1), rtol=1e-5)

blocks, lines = s[totals].split(s[totals].op.axis[0], factor=32)
across = te.thread_axis("threadIdx.x")
s[totals].bind(blocks, te.thread_axis("blockIdx.x"))
s[totals].bind(lines, te.thread_axis("threadIdx.y"))
s[totals].bind(s[totals].op.reduce_axis[0], across)
s[parts].compute_at(s[totals], s[totals].op.reduce_axis[0])
s[totals].set_store_predicate(across.var.equal(0))
assert "threadIdx.y" in str(tvm.lower(s, [A, totals], simple_mode=True))

down, right = te.reduce_axis((0, 3), name="down"), te.reduce_axis((0, 3), name="right")
boxes = te.compute((n - 2, m - 2), lambda i, j: te.sum(A[i + down, j + right], axis=[down, right]))
windows = np.lib.stride_tricks.sliding_window_view(a, (3, 3))
tvm.testing.assert_allclose(run(te.create_schedule(boxes.op), boxes, (7, 35)), windows.sum((2, 3)), rtol=1e-5)

multiply = te.comm_reducer(lambda x, y: x * y, lambda dtype: tvm.tir.const(1, dtype=dtype), name="multiply")
products = te.compute((n,), lambda i: multiply(A[i, k], axis=k))
tvm.testing.assert_allclose(run(te.create_schedule(products.op), products, (9,)), a.prod(1), rtol=1e-5)
