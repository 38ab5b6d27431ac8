"""Import a model, keep it as text and bytes, and optimize it as benchmarks do."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import tvm
from tvm import relay
from tvm.contrib import graph_executor

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 13]>
net (float[N, 2, 1, 1] image) => (float[N, 3, 1, 1] out) <float[3, 2, 1, 1] w = {1, 2, 3, 4, -5, -6}> {
  sums = Conv(image, w)
  out = Relu(sums)
}""")
image, expected = np.float64([1, 10]).reshape(1, 2, 1, 1), [21, 43, 0]

mod, params = relay.frontend.from_onnx(model, {"image": image.shape}, freeze_params=False)
with tvm.transform.PassContext(opt_level=1):
    run = relay.build_module.create_executor("graph", mod, tvm.cpu(0), "llvm", params).evaluate()
assert run(tvm.nd.array(image.astype("float32"))).numpy().ravel().tolist() == expected

Path("net.json").write_text(tvm.ir.save_json(mod))
Path("net.params").write_bytes(relay.save_param_dict(params))
mod, params = tvm.ir.load_json(Path("net.json").read_text()), relay.load_param_dict(Path("net.params").read_bytes())

transform = relay.transform
mod["main"] = relay.build_module.bind_params_by_name(mod["main"], params)
steps = [transform.RemoveUnusedFunctions(), transform.ConvertLayout({"nn.conv2d": ["NHWC", "default"]})]
steps += [transform.FastMath(), transform.CombineParallelBatchMatmul(), transform.ToMixedPrecision("float16")]
with tvm.transform.PassContext(opt_level=4):
    mod = tvm.transform.Sequential([*steps, transform.SimplifyExpr(), transform.FoldConstant()])(mod)
executor = graph_executor.GraphModule(relay.build(mod, target="llvm")["default"](tvm.cpu()))
executor.run(image=image)
assert executor.get_output(0).dtype == "float16" and executor.get_output(0).numpy().ravel().tolist() == expected
