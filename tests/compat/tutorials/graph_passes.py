"""Passes on graphs: alone, in a sequence, and of one's own."""

import numpy as np
import tvm
from tvm import relay

x, w = relay.var("x", relay.TensorType((1, 16, 6, 6), "float32")), relay.var("w", shape=(16, 16, 3, 3))
offset = relay.const(np.ones((1, 16, 4, 4), "float32"))
y = relay.add(relay.nn.conv2d(x, w), relay.multiply(relay.add(offset, offset), relay.const(2, "float32")))
mod = tvm.IRModule.from_expr(relay.Function([x, w], relay.add(relay.add(y, offset), relay.add(y, offset))))
inputs = np.random.rand(1, 16, 6, 6).astype("float32"), np.random.rand(16, 16, 3, 3).astype("float32")


def result(module):
    return relay.create_executor("graph", mod=module).evaluate()(*inputs).numpy()


@relay.op.register_alter_op_layout("nn.conv2d", level=101)
def in_blocks(attrs, inputs, tinfos, out_type):
    return relay.nn.conv2d(*inputs, **{**dict(attrs), "data_layout": "NCHW16c"})


@relay.transform.function_pass(opt_level=1)
class ScaleConstants:
    def __init__(self, factor):
        self.factor = factor

    def transform_function(self, func, mod, ctx):
        factor = self.factor

        class Scale(relay.ExprMutator):
            def visit_constant(self, constant):
                return relay.multiply(factor, constant)

        return Scale().visit(func)


steps = [relay.transform.FoldConstant(), tvm.transform.PrintIR(), relay.transform.EliminateCommonSubexpr()]
sequence = tvm.transform.Sequential([*steps, relay.transform.FuseOps(fuse_opt_level=2)])
assert str(sequence(mod)).count("add(") == 4
with tvm.transform.PassContext(opt_level=3):
    assert str(sequence(mod)).count("add(") == 3
    tvm.testing.assert_allclose(result(sequence(mod)), result(mod), rtol=1e-5)
with tvm.transform.PassContext(opt_level=3, disabled_pass=["EliminateCommonSubexpr"]):
    assert str(sequence(mod)).count("add(") == 4

with tvm.transform.PassContext(opt_level=3), tvm.target.Target("llvm"):
    altered = tvm.transform.Sequential([relay.transform.AlterOpLayout()])(mod)
assert "NCHW16c" in str(altered)
tvm.testing.assert_allclose(result(altered), result(mod), rtol=1e-5)

negating = ScaleConstants(factor=relay.const(-1, "float32"))
assert negating.info.name == "ScaleConstants"
tvm.testing.assert_allclose(result(negating(mod)), result(mod) - 4, rtol=1e-5)
