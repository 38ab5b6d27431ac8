"""A network from single layers, built with and without an external library."""

import numpy as np
import tvm
from tvm import relay
from tvm.contrib import graph_executor as runtime
from tvm.relay import testing

data = relay.var("data", relay.TensorType((1, 3, 12, 12), "float32"))
net = relay.nn.conv2d(data=data, weight=relay.var("weight"), kernel_size=(3, 3), channels=8, padding=(1, 1))
statistics = [relay.var(f"norm_{name}") for name in ("gamma", "beta", "mean", "var")]
net = relay.nn.relu(relay.nn.batch_norm(net, *statistics)[0])
net = testing.layers.dense_add_bias(relay.nn.batch_flatten(net), units=5, name="head")
mod, params = testing.create_workload(relay.Function(relay.analysis.free_vars(net), net))

image, results = np.random.uniform(-1, 1, size=(1, 3, 12, 12)).astype("float32"), []
for target in "llvm", "llvm -libs=cblas":
    model = runtime.GraphModule(relay.build_module.build(mod, target, params=params)["default"](tvm.device(target, 0)))
    model.set_input("data", image)
    model.run()
    results.append(model.get_output(0, tvm.nd.empty((1, 5))).numpy())
assert results[0].any()
tvm.testing.assert_allclose(*results, rtol=1e-5)
