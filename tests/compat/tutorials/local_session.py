"""The steps of running on a board, on this machine."""

import numpy as np
import tvm
from tvm import relay, rpc, te
from tvm.contrib import graph_executor, utils
from tvm.relay import testing

size = tvm.runtime.convert(100)
A = te.placeholder((size,), name="A")
B = te.compute((size,), lambda i: A[i] - 1.0, name="B")
folder, board = utils.tempdir(), rpc.LocalSession()
tvm.build(te.create_schedule(B.op), [A, B], target="llvm", name="less_one").export_library(folder.relpath("kernel.tar"))
board.upload(folder.relpath("kernel.tar"))
kernel, dev = board.load_module("kernel.tar"), board.cpu()
a, b = (tvm.nd.array(np.arange(100, dtype=A.dtype), dev) for _ in range(2))
assert kernel.time_evaluator(kernel.entry_name, dev, number=2)(a, b).mean > 0
np.testing.assert_equal(b.numpy(), a.numpy() - 1)

mod, params = testing.mlp.get_workload(batch_size=1)
relay.build(mod["main"], tvm.target.Target("llvm"), params=params).export_library(folder.relpath("net.tar"))
board.upload(folder.relpath("net.tar"))
model = graph_executor.GraphModule(board.load_module("net.tar")["default"](board.cpu(0)))
model.set_input("data", tvm.nd.array(np.zeros((1, 1, 28, 28), "float32")))
model.run()
tvm.testing.assert_allclose(model.get_output(0).numpy(), np.full((1, 10), 0.1), rtol=1e-6)
