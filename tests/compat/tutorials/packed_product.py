"""A matrix product in tiles, with a packed operand and a cache for the sums."""

import numpy as np
import tvm
from tvm import te

M, K, N, TILE = 96, 64, 128, 32
k = te.reduce_axis((0, K), "k")
A, B = te.placeholder((M, K), name="A"), te.placeholder((K, N), name="B")
panels = te.compute((N / TILE, K, TILE), lambda p, r, c: B[r, p * TILE + c], name="panels")
C = te.compute((M, N), lambda m, n: te.sum(A[m, k] * panels[n // TILE, k, tvm.tir.indexmod(n, TILE)], axis=k), name="C")

s = te.create_schedule(C.op)
sums = s.cache_write(C, "global")
rows, columns, _, lanes = s[C].tile(*C.op.axis, TILE, TILE)
s[sums].compute_at(s[C], columns)
row, column = s[sums].op.axis
steps, step = s[sums].split(s[sums].op.reduce_axis[0], factor=4)
s[sums].reorder(steps, row, step, column)
s[sums].unroll(step)
s[sums].vectorize(column)
s[C].vectorize(lanes)
s[C].parallel(rows)
s[panels].vectorize(s[panels].op.axis[2])
s[panels].parallel(s[panels].op.axis[0])
print(tvm.lower(s, [A, B, C], simple_mode=True))

a, b, c = np.random.rand(M, K).astype("float32"), np.random.rand(K, N).astype("float32"), tvm.nd.empty((M, N))
product = tvm.build(s, [A, B, C], target="llvm", name="product")
assert product
product(tvm.nd.array(a), tvm.nd.array(b), c)
tvm.testing.assert_allclose(c.numpy(), a @ b, rtol=1e-5)
