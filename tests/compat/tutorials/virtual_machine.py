"""A graph of unknown sizes, saved and loaded for the virtual machine."""

import numpy as np
import tvm
from tvm import relay
from tvm.runtime.vm import Executable, VirtualMachine

scores = relay.var("scores", shape=(relay.ShapeVar("count"),))
kept = relay.take(scores, relay.reshape(relay.argwhere(scores > relay.const(0.5)), (-1,)))
with tvm.transform.PassContext(opt_level=3, disabled_pass=["FoldScaleAxis"]):
    executable = relay.vm.compile(tvm.IRModule.from_expr(kept), target="llvm")

code, lib = executable.save()
lib.export_library("kernels.so")
machine = VirtualMachine(Executable.load_exec(code, tvm.runtime.load_module("kernels.so")), tvm.cpu())
for count in 0, 3, 50:
    values = np.random.rand(count).astype("float32")
    machine.set_input("main", scores=values)
    assert np.array_equal(machine.run().numpy(), values[values > 0.5])
