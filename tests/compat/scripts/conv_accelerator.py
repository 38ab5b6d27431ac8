"""A UMA back end for convolutions and its run, in the manner of TVM 0.10's template. The argument is the driver."""

import sys
from collections import OrderedDict

import numpy as np
import tvm
from tvm import relay, tir
from tvm.micro.testing.aot_test_utils import AOT_DEFAULT_RUNNER
from tvm.relay import transform
from tvm.relay.backend.contrib.uma import uma_available
from tvm.relay.backend.contrib.uma.api.utils import PassPhase, add_llvm_to_block  # noqa: F401
from tvm.relay.backend.contrib.uma.backend import UMABackend
from tvm.relay.dataflow_pattern import is_op, wildcard
from tvm.testing.aot import AOTTestModel, AOTTestRunner, compile_and_run, generate_ref_data


@tvm.tir.transform.prim_func_pass(opt_level=2)
class CallTheDriver:
    def transform_function(
        self, func: tvm.tir.PrimFunc, mod: tvm.ir.IRModule, ctx: tvm.ir.transform.PassContext
    ) -> tvm.tir.PrimFunc:
        names = []

        def note(op):
            if isinstance(op, tvm.tir.Block):
                names.append(op.name_hint)

        tvm.tir.stmt_functor.post_order_visit(func.body, note)
        if "conv2d_nchw" not in names:
            return func
        sch = tir.Schedule(func)
        handles = sch.get_loops(sch.get_block("conv2d_nchw"))
        assert len(handles) == 7
        loops = dict(zip(["n", "co", "h", "w", "ci", "kh", "kw"], map(sch.get, handles)))

        def replace(op):
            if op == loops["co"]:
                assert all(loop.min.value == 0 for loop in loops.values())
                pointers = [buffer.data for _, buffer in func.buffer_map.items()]
                sizes = [loops[name].extent.value for name in ("co", "w", "h", "ci", "kh", "kw")]
                irb = tvm.tir.ir_builder.create()
                irb.emit(tvm.tir.call_extern("int32", "same_conv2d", *pointers, *sizes))
                return irb.get()
            return op.seq[1] if isinstance(op, tvm.tir.SeqStmt) else op

        return func.with_body(tvm.tir.stmt_functor.ir_transform(func.body, None, replace, ["tir.For", "tir.SeqStmt"]))


class Backend(UMABackend):
    def __init__(self):
        super().__init__()
        self._register_target_attr("dimension")
        pattern = is_op("nn.conv2d")(wildcard(), wildcard()).has_attr({"strides": [1, 1], "groups": 1})
        self._register_pattern("conv2d", pattern)
        self._register_tir_pass(PassPhase.TIR_PHASE_0, CallTheDriver())
        self._register_codegen(fmt="c", includes=lambda: f'#include "{sys.argv[1]}"')

    @property
    def target_name(self):
        return "conv_accelerator"


assert uma_available()
np.random.seed(0)
shapes = OrderedDict(data=(1, 8, 6, 7), first=(4, 8, 3, 3), second=(6, 4, 1, 1), strided=(2, 6, 3, 3))
data, first, second, strided = (relay.var(name, shape=shape, dtype="float32") for name, shape in shapes.items())
# The first two merge into one function, and the CPU keeps the last.
out = relay.nn.conv2d(relay.nn.conv2d(data, first, kernel_size=(3, 3), padding=(1, 1)), second)
mod = tvm.IRModule()
mod["main"] = relay.Function([strided, second, first, data], relay.nn.conv2d(out, strided, strides=(2, 2)))
mod = transform.InferType()(mod)
inputs = OrderedDict((name, np.random.uniform(0, 1, shape).astype("float32")) for name, shape in shapes.items())
outputs = generate_ref_data(mod, inputs)

backend = Backend()
backend.register()
mod = backend.partition(mod)
runner = AOTTestRunner(**{**AOT_DEFAULT_RUNNER._asdict(), "pass_config": {"tir.usmp.enable": True}})
targets = [tvm.target.Target("c"), tvm.target.Target("conv_accelerator", host=tvm.target.Target("c"))]
model = AOTTestModel(module=mod, inputs=inputs, outputs=outputs)
compile_and_run(model, runner, interface_api="c", use_unpacked_api=True, target=targets, test_dir="exported")
