"""A library's product and a Python function as stages."""

import numpy as np
import tvm
from tvm import te
from tvm.contrib import cblas

assert tvm.get_global_func("tvm.contrib.cblas.matmul", allow_missing=True)
A, B = te.placeholder((12, 20), name="A"), te.placeholder((20, 7), name="B")
a, b = np.random.rand(12, 20).astype("float32"), np.random.rand(20, 7).astype("float32")


@tvm.register_func("demo.negate")
def negate(source, destination):
    tvm.nd.array(-source.numpy()).copyto(destination)


def packed_product(ins, outs):
    return tvm.tir.call_packed("tvm.contrib.cblas.matmul", *ins, outs[0], False, False)


for product in te.extern((12, 7), [A, B], packed_product, name="product"), cblas.matmul(A, B):
    shifted = te.compute((12, 7), lambda i, j: product[i, j] + 1)  # noqa: B023
    C = te.extern((12, 7), [shifted], lambda ins, outs: tvm.tir.call_packed("demo.negate", ins[0], outs[0]))
    c = tvm.nd.empty((12, 7))
    tvm.build(te.create_schedule(C.op), [A, B, C], "llvm")(tvm.nd.array(a), tvm.nd.array(b), c)
    tvm.testing.assert_allclose(c.numpy(), -(a @ b + 1), rtol=1e-5)
