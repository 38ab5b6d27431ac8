"""Timing passes, and counting what each of them changes."""

import tvm
from tvm import relay
from tvm.contrib.download import download_testdata  # noqa: F401
from tvm.ir.instrument import PassTimingInstrument, pass_instrument
from tvm.relay.build_module import bind_params_by_name
from tvm.relay.testing import resnet

mod, params = resnet.get_workload(num_layers=8, batch_size=1, image_shape=(3, 16, 16))
print(mod.astext(show_meta_data=False))

timer = PassTimingInstrument()
with tvm.transform.PassContext(instruments=[timer]):
    mod = relay.transform.FoldScaleAxis()(relay.transform.InferType()(mod))
    assert "InferType" in timer.render()

context = tvm.transform.PassContext.current()
context.override_instruments([timer])
relay.transform.FoldConstant()(mod)
assert "FoldConstant" in timer.render() and "InferType" not in timer.render()
context.override_instruments([])


@pass_instrument
class CountTransposes:
    def __init__(self):
        self.counts = {}

    def should_run(self, mod, info):
        return info.name != "DeadCodeElimination"

    def run_after_pass(self, mod, info):
        names = []
        relay.analysis.post_order_visit(
            mod["main"], lambda node: isinstance(node, relay.expr.Call) and names.append(node.op.name)
        )
        self.counts[info.name] = names.count("transpose")


counter, mod["main"] = CountTransposes(), bind_params_by_name(mod["main"], params)
convert = relay.transform.ConvertLayout({"nn.conv2d": ["NHWC", "default"]})
with tvm.transform.PassContext(opt_level=3, instruments=[counter]):
    tvm.transform.Sequential([convert, relay.transform.DeadCodeElimination(), relay.transform.FoldConstant()])(mod)
assert counter.counts["ConvertLayout"] > counter.counts["FoldConstant"] and "DeadCodeElimination" not in counter.counts
