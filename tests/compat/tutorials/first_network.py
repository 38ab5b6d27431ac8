"""Build, run, time, export and reload a network."""

import numpy as np
import tvm
import tvm.testing
from tvm import relay
from tvm.contrib import graph_executor, utils
from tvm.relay import testing  # noqa: F401

mod, params = relay.testing.resnet.get_workload(num_layers=8, batch_size=1, image_shape=(3, 20, 20), num_classes=10)
with tvm.transform.PassContext(opt_level=3):
    lib = relay.build(mod, tvm.target.Target("llvm"), params=params)

dev, image = tvm.cpu(), np.random.uniform(-1, 1, size=(1, 3, 20, 20)).astype("float32")
model = graph_executor.GraphModule(lib["default"](dev))
assert len(model.module.time_evaluator("run", dev, number=1, repeat=2)().results) == 2
model.set_input("data", image)
model.run()
scores = model.get_output(0, tvm.nd.empty((1, 10))).numpy()
print(model.benchmark(dev, number=1, repeat=2))
expected = relay.create_executor("debug", mod, dev, "llvm", params).evaluate()(image).numpy()
tvm.testing.assert_allclose(scores, expected, atol=1e-5)

folder = utils.tempdir()
lib.export_library(folder.relpath("net.tar"))
again = graph_executor.GraphModule(tvm.runtime.load_module(folder.relpath("net.tar"))["default"](dev))
again.run(data=tvm.nd.array(image))
assert np.array_equal(again.get_output(0).numpy(), scores)
