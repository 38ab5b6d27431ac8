"""A course's matrix product for a GPU, printed on a machine that has none."""

import tvm
from tvm import te

N = 256
A, B, k = te.placeholder((N, N), name="A"), te.placeholder((N, N), name="B"), te.reduce_axis((0, N), name="k")
C = te.compute((N, N), lambda y, x: te.sum(A[y, k] * B[k, x], axis=k), name="C")
s = te.create_schedule(C.op)
shared = [s.cache_read(tensor, "shared", [C]) for tensor in (A, B)]
local = [s.cache_read(tensor, "local", [C]) for tensor in shared]
sums = s.cache_write(C, "local")

block_y, block_x, y, x = s[C].tile(*s[C].op.axis, 64, 64)
thread_y, thread_x, y, x = s[C].tile(y, x, 4, 4)
tags = "blockIdx.y", "blockIdx.x", "threadIdx.y", "threadIdx.x"
for axis, tag in zip((block_y, block_x, thread_y, thread_x), tags):
    s[C].bind(axis, te.thread_axis(tag))
s[sums].compute_at(s[C], thread_x)
piece, step = s[sums].split(s[sums].op.reduce_axis[0], factor=32)
s[sums].reorder(piece, step, *s[sums].op.axis)
for copy, registers in zip(shared, local):
    s[copy].compute_at(s[sums], piece)
    s[registers].compute_at(s[sums], step)
    for axis, tag in zip(s[copy].op.axis, tags[2:]):
        s[copy].bind(s[copy].split(axis, nparts=16)[0], te.thread_axis(tag))

text = str(tvm.lower(s, [A, B, C], simple_mode=True))
assert all(name in text for name in (*tags, "A.shared", "B.shared.local")) and not tvm.cuda(0).exist
