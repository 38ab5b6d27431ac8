"""TOPI: operators on whole tensors, and their schedules."""

import numpy as np
import tvm
from tvm import te, topi

A, B = te.placeholder((6, 5, 5), name="A"), te.placeholder((5, 5), name="B")
total = topi.sum(topi.elemwise_sum([A + B, A * B]) / 2.0)
with tvm.target.Target("llvm"):
    s = topi.x86.schedule_reduce(total)
print(tvm.lower(s, [A, B], simple_mode=True), s.stages)
a, b, out = np.random.rand(6, 5, 5).astype("float32"), np.random.rand(5, 5).astype("float32"), tvm.nd.empty(())
tvm.build(s, [A, B, total], "llvm")(tvm.nd.array(a), tvm.nd.array(b), out)
tvm.testing.assert_allclose(out.numpy(), (a + b + a * b).sum() / 2, rtol=1e-5)

image, filters = te.placeholder((1, 3, 16, 16)), te.placeholder((4, 3, 5, 5))
with tvm.target.Target("llvm"):
    features = topi.nn.relu(topi.nn.conv2d_nchw(image, filters, 1, 2, 1))
    s = topi.generic.schedule_conv2d_nchw([features])
assert "max" in str(tvm.lower(s, [image, filters], simple_mode=True))
assert "exp" in str(tvm.lower(topi.x86.schedule_softmax(topi.nn.softmax(B)), [B], simple_mode=True))
