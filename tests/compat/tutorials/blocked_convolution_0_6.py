"""A course's convolution on blocks of channels, with a pool and a normalization, in TVM 0.6's spelling."""

import numpy as np
import topi
import tvm

CHANNELS, SIDE, BLOCK = 8, 10, 4
X = tvm.placeholder((CHANNELS, SIDE, SIDE), name="X")
K = tvm.placeholder((CHANNELS, CHANNELS, 3, 3), name="K")


def padded_element(c, y, x, lane):
    outside = tvm.any(y < 1, y > SIDE, x < 1, x > SIDE)
    return tvm.if_then_else(outside, 0, X[c * BLOCK + lane, y - 1, x - 1])


padded = tvm.compute((CHANNELS // BLOCK, SIDE + 2, SIDE + 2, BLOCK), padded_element, name="padded")
source, down, right = (tvm.reduce_axis((0, extent)) for extent in (CHANNELS, 3, 3))
blocks = tvm.compute(
    (CHANNELS // BLOCK, SIDE, SIDE, BLOCK),
    lambda c, y, x, lane: tvm.sum(
        padded[source // BLOCK, y + down, x + right, source % BLOCK] * K[c * BLOCK + lane, source, down, right],
        axis=[source, down, right],
    ),
)
Y = tvm.compute(X.shape, lambda c, y, x: blocks[c // BLOCK, y, x, c % BLOCK], name="Y")
pooled = topi.nn.pool(topi.expand_dims(Y, 0), (2, 2), (2, 2), (0, 0, 0, 0), "max")
scale = tvm.placeholder((CHANNELS, 1, 1), name="scale")
Z = (pooled - 1.0) / topi.sqrt(scale + 1e-5)

s = tvm.create_schedule(Z.op)
cached = s.cache_write(blocks, "local")
across, _ = s[blocks].split(blocks.op.axis[2], factor=5)
s[blocks].parallel(s[blocks].fuse(*blocks.op.axis[:2]))
s[cached].compute_at(s[blocks], across)
*_, column, lane = s[cached].op.axis
s[cached].reorder(*s[cached].op.reduce_axis, column, lane)
s[cached].unroll(column)
s[cached].vectorize(lane)
tvm.schedule.AutoInlineInjective(s)

x, k, divisor = (np.random.rand(*topi.util.get_const_tuple(t.shape)).astype("float32") for t in (X, K, scale))
z = tvm.nd.empty((1, CHANNELS, SIDE // 2, SIDE // 2))
tvm.build(s, [X, K, scale, Z], "llvm")(*map(tvm.nd.array, (x, k, divisor)), z)
windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
y = np.einsum("cyxij,ocij->oyx", windows, k).reshape(CHANNELS, 5, 2, 5, 2).max((2, 4))
np.testing.assert_allclose(z.asnumpy()[0], (y - 1) / np.sqrt(divisor + 1e-5), rtol=1e-4)
