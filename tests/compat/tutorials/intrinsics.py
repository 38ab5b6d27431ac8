"""A function of the C library, by its name and as an intrinsic of one's own."""

import numpy as np
import tvm
from tvm import te
from tvm.ir import register_intrin_lowering, register_op_attr


def lower_cube_root(call):
    assert isinstance(call, tvm.tir.Call) and call.op.name == "tir.cube_root"
    return tvm.tir.call_pure_extern(call.dtype, {"float32": "cbrtf", "float64": "cbrt"}[call.dtype], call.args[0])


register_op_attr("tir.cube_root", "TCallEffectKind", tvm.tir.CallEffectKind.Pure)
register_intrin_lowering("tir.cube_root", target="llvm", f=lower_cube_root, level=99)

n = te.var("n")
A = te.placeholder((n,), name="A")
B = te.compute(A.shape, lambda i: tvm.tir.call_pure_extern("float32", "cbrtf", A[i]), name="B")
C = te.compute(A.shape, lambda i: tvm.tir.call_intrin(A.dtype, "tir.cube_root", te.exp(B[i])), name="C")
a, c = np.float32([1, 8, 27]), tvm.nd.empty((3,))
tvm.build(te.create_schedule(C.op), [A, C], "llvm")(tvm.nd.array(a), c)
tvm.testing.assert_allclose(c.numpy(), np.cbrt(np.exp([1, 2, 3])), rtol=1e-6)
