"""TVM 0.6's way to deploy: a graph, a library and the bytes of the weights."""

from pathlib import Path

import numpy as np
import tvm
from tvm import relay
from tvm.contrib import graph_runtime, util
from tvm.relay import testing

mod, params = testing.mlp.get_workload(batch_size=2)
with relay.build_config(opt_level=3):
    graph, lib, built = relay.build_module.build(mod, "llvm", params=params)

ctx, images = tvm.cpu(), np.random.rand(2, 1, 28, 28).astype("float32")
model = graph_runtime.create(graph, lib, ctx)
model.set_input("data", images)
model.set_input(**built)
model.run()
scores = model.get_output(0, tvm.nd.empty((2, 10))).asnumpy()
logits = images.reshape(2, -1)
for number in 1, 2, 3:
    logits = np.maximum(logits, 0) @ params[f"fc{number}_weight"].asnumpy().T
tvm.testing.assert_allclose(scores, np.exp(logits) / np.exp(logits).sum(1, keepdims=True), rtol=1e-4)

folder = util.tempdir()
lib.export_library(folder.relpath("lib.tar"))
Path("graph.json").write_text(graph)
Path("weights.params").write_bytes(relay.save_param_dict(built))

again = graph_runtime.create(Path("graph.json").read_text(), tvm.module.load(folder.relpath("lib.tar")), ctx)
again.load_params(bytearray(Path("weights.params").read_bytes()))
again.run(data=tvm.nd.array(images))
assert np.array_equal(again.get_output(0).asnumpy(), scores)
