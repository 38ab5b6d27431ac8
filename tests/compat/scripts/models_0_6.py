"""TOPI and Relay in the style of TVM 0.6."""

import numpy as np
import topi
import tvm
from tvm import relay
from tvm.contrib import graph_runtime

image, weight = np.random.uniform(size=(1, 2, 4, 4)).astype("float32"), np.ones((3, 2, 1, 1), "float32")
expected = np.repeat(image.sum(1, keepdims=True).reshape(1, 1, 2, 2, 2, 2).max((3, 5)), 3, 1)

assert topi.nn.util.get_pad_tuple("SAME", (2, 3)) == (1, 1, 0, 1)
X, W = tvm.placeholder(image.shape), tvm.placeholder(weight.shape)
with tvm.target.create("llvm"):
    assert str(tvm.target.current_target()).startswith("llvm")
    Y = topi.nn.pool(topi.nn.conv2d(X, W, 1, 0, 1, layout="NCHW"), (2, 2), (2, 2), (0, 0, 0, 0), "max")
    f = tvm.build(topi.generic.schedule_pool(Y, "NCHW"), [X, W, Y])
y = tvm.nd.empty(topi.util.get_const_tuple(Y.shape))
f(tvm.nd.array(image), tvm.nd.array(weight), y)
tvm.testing.assert_allclose(y.asnumpy(), expected, rtol=1e-5)

x, w = relay.var("x", shape=image.shape), relay.var("w", shape=weight.shape)
net = relay.nn.max_pool2d(relay.nn.conv2d(x, w), pool_size=(2, 2), strides=(2, 2))
mod = relay.Module.from_expr(relay.Function(relay.analysis.free_vars(net), net))
with relay.transform.PassContext(opt_level=3):
    folded = relay.transform.Sequential([relay.transform.InferType(), relay.transform.FoldConstant()])(mod)
assert relay.analysis.alpha_equal(folded["main"].body.op, mod["main"].body.op)

with relay.build_config(opt_level=3):
    graph, lib, params = relay.build_module.build(mod, "llvm", params={"w": weight})
module = graph_runtime.create(graph, lib, ctx=tvm.cpu())
module.set_input("x", tvm.nd.array(image))
module.set_input(**params)
module.run()
tvm.testing.assert_allclose(module.get_output(0).asnumpy(), expected, rtol=1e-5)

result = relay.create_executor("graph", mod, ctx=tvm.cpu(), target="llvm").evaluate()(image, weight)
tvm.testing.assert_allclose(result.asnumpy(), expected, rtol=1e-5)
