"""Each primitive, and the loops that it prints."""

import tvm
from tvm import te

rows, columns = te.var("rows"), te.var("columns")
A = te.placeholder((rows, columns), name="A")
B = te.compute(A.shape, lambda i, j: A[i, j] + 3, name="B")
C = te.compute(A.shape, lambda i, j: B[i, j] * 5, name="C")


def printed(change):
    s = te.create_schedule(C.op)
    change(s)
    return str(tvm.lower(s, [A, B, C], simple_mode=True))


def bind(s):
    blocks, threads = s[C].split(C.op.axis[1], factor=64)
    s[C].bind(blocks, te.thread_axis("blockIdx.x"))
    s[C].bind(threads, te.thread_axis("threadIdx.x"))


def back_to_the_root(s):
    s[B].compute_at(s[C], C.op.axis[0])
    s[B].compute_root()


plain = printed(lambda s: None)
assert "i.outer" in printed(lambda s: s[B].split(B.op.axis[0], nparts=4))
assert "fused" in printed(lambda s: s[C].fuse(*s[C].tile(*C.op.axis, x_factor=10, y_factor=5)[2:]))
assert "threadIdx.x" in printed(bind)
assert printed(lambda s: s[C].reorder(*reversed(C.op.axis))) != plain
assert printed(lambda s: s[B].compute_at(s[C], C.op.axis[0])).count("for ") == 3
assert printed(lambda s: s[B].compute_inline()).count("for ") == 2
assert printed(back_to_the_root) == plain
