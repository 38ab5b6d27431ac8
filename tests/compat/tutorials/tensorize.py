"""A hand-written routine in place of the inner loops, first whole and then as a step of the sum."""

import numpy as np
import tvm
from tvm import te
from tvm.contrib import clang, utils

ROUTINES = """
extern "C" int add_dots(float *sums, float *vector, float *rows, int count, int length, int stride) {
  for (int row = 0; row < count; ++row)
    for (int at = 0; at < length; ++at) sums[row] += vector[at] * rows[row * stride + at];
  return 0;
}
extern "C" int clear(float *sums, int count) {
  while (count--) sums[count] = 0;
  return 0;
}
"""


def dots(count, length):
    vector, rows, k = te.placeholder((length,)), te.placeholder((count, length)), te.reduce_axis((0, length))
    sums = te.compute((count,), lambda i: te.sum(vector[k] * rows[i, k], axis=k))
    strides = {vector: [1], rows: [te.var("stride"), 1], sums: [1]}
    binds = {t: tvm.tir.decl_buffer(t.shape, t.dtype, offset_factor=1, strides=strides[t]) for t in strides}

    def statement(*call):
        builder = tvm.tir.ir_builder.create()
        builder.emit(tvm.tir.call_extern("int32", *call))
        return builder.get()

    def calls(ins, outs):
        pointers = outs[0].access_ptr("w"), ins[0].access_ptr("r"), ins[1].access_ptr("r")
        update = statement("add_dots", *pointers, count, length, ins[1].strides[0])
        return update, statement("clear", pointers[0], count), update

    return te.decl_tensor_intrin(sums.op, calls, binds=binds)


A, B, k = te.placeholder((8, 64), name="A"), te.placeholder((32, 64), name="B"), te.reduce_axis((0, 64), name="k")
C = te.compute((8, 32), lambda i, j: te.sum(A[i, k] * B[j, k], axis=k), name="C")
s = te.create_schedule(C.op)
outer, inner = s[C].split(C.op.axis[1], factor=16)
s[C].tensorize(inner, dots(16, 64))
folder = utils.tempdir()
s[C].pragma(C.op.axis[0], "import_llvm", clang.create_llvm(ROUTINES, output=folder.relpath("routines.ll")))
a, b = np.random.rand(8, 64).astype("float32"), np.random.rand(32, 64).astype("float32")


def check():
    c = tvm.nd.array(np.zeros(tvm.topi.utils.get_const_tuple(C.shape), "float32"))
    tvm.build(s, [A, B, C], target="llvm", name="dots")(tvm.nd.array(a), tvm.nd.array(b), c)
    tvm.testing.assert_allclose(c.numpy(), a @ b.T, rtol=1e-4)


check()
pieces, piece = s[C].split(k, factor=16)
s[C].reorder(outer, pieces, inner, piece)
s[C].tensorize(inner, dots(16, 16))
assert "clear" in str(tvm.lower(s, [A, B, C], simple_mode=True))
check()
