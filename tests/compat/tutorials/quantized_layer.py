"""A dense layer in eight bits, beside the same in floats."""

import numpy as np
import tvm
from tvm import relay
from tvm.contrib import graph_executor
from tvm.relay import const, qnn

rng = np.random.default_rng(0)
x, w = rng.uniform(0, 2, (3, 16)).astype("float32"), rng.integers(-100, 100, (5, 16), "int8")
data = relay.var("data", shape=x.shape)
steps = qnn.op.quantize(data, const(0.01), const(20), out_dtype="uint8")
sums = qnn.op.dense(steps, const(w), const(20), const(0), const(0.01), const(0.02), units=5)
narrow = qnn.op.requantize(sums, const(0.01 * 0.02), const(0), const(0.25), const(-3), out_dtype="int8")
mod = tvm.IRModule.from_expr(qnn.op.dequantize(narrow, const(0.25), const(-3)))

mod = qnn.transform.CanonicalizeOps()(qnn.transform.Legalize()(relay.transform.InferType()(mod)))
with tvm.transform.PassContext(opt_level=3):
    model = graph_executor.GraphModule(relay.build(mod, "llvm")["default"](tvm.cpu(0)))
model.run(data=x)
tvm.testing.assert_allclose(model.get_output(0).numpy(), x @ (w.T * 0.02), atol=0.2)
