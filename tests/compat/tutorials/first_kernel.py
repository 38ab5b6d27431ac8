"""Define, schedule, time, save and reload a kernel."""

import numpy as np
import tvm
import tvm.testing
from tvm import te, testing
from tvm.contrib import cc, utils

testing.utils.install_request_hook(depth=3)

target = tvm.target.Target(target="llvm", host="llvm")
dev = tvm.device(target.kind.name, 0)
size = te.var("size")
X, Y = te.placeholder((size,), name="X"), te.placeholder((size,), name="Y")
Z = te.compute(X.shape, lambda i: X[i] * 2 - Y[i], name="Z")

s = te.create_schedule(Z.op)
outer, inner = s[Z].split(Z.op.axis[0], factor=8)
s[Z].parallel(outer)
s[Z].vectorize(inner)
assert "parallel" in str(tvm.lower(s, [X, Y, Z], simple_mode=True))
kernel = tvm.build(s, [X, Y, Z], target, name="twice_less")
assert "define" in kernel.get_source() and not kernel.imported_modules

x, y = (tvm.nd.array(np.random.uniform(size=1001).astype(X.dtype), dev) for _ in range(2))


def check(function):
    z = tvm.nd.array(np.zeros(1001, Z.dtype), dev)
    function(x, y, z)
    tvm.testing.assert_allclose(z.numpy(), x.numpy() * 2 - y.numpy(), atol=1e-6)


check(kernel)
assert kernel.time_evaluator(kernel.entry_name, dev, number=3)(x, y, tvm.nd.empty((1001,))).mean > 0

folder = utils.tempdir()
kernel.save(folder.relpath("kernel.o"))
cc.create_shared(folder.relpath("kernel.so"), [folder.relpath("kernel.o")])
kernel.export_library(folder.relpath("packed.so"))
for name in "kernel.so", "packed.so":
    check(tvm.runtime.load_module(folder.relpath(name)))
