"""One of each kind of object that users pickle. Run as a script, this stores them in the file that is named."""

import lzma
import pickle
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np

import tvmlite as tvm
from tvmlite import relay, te, tir


def two_stages():
    A = te.placeholder((6, 8), name="A")
    B = te.compute((6, 8), lambda i, j: A[i, j] + 1, name="B", tag="first", attrs={"level": 3})
    C = te.compute((6, 8), lambda i, j: B[i, j] * 2, name="C")
    return te.create_schedule(C.op), A, B, C


def shaped_loops():
    s, A, B, C = two_stages()
    s[B].compute_inline()
    outer, inner = s[C].split(s[C].fuse(*C.op.axis), 16)
    middle, lanes = s[C].split(inner, nparts=2)
    s[C].parallel(outer)
    s[C].unroll(middle)
    s[C].vectorize(lanes)
    return s, [A, C]


def placed_stages():
    s, A, B, C = two_stages()
    copy, local = s.cache_read(A, "local", [B]), s.cache_write(C, "local")
    s[copy].transform_layout(lambda i, j: [j // 4, i, j % 4])
    s[B].storage_align(B.op.axis[0], 16, 9)
    s[local].compute_at(s[C], s[C].op.axis[0])
    s[B].reorder(*reversed(s[B].op.axis))
    return s, [A, C]


def hints():
    s, A, B, C = two_stages()
    s.create_group(B, A).compute_at(s[C], C.op.axis[0])
    s[C].prefetch(A, C.op.axis[0], 1)
    s[C].pragma(C.op.axis[1], "note", "text")
    s[C].pragma(C.op.axis[0], "import_c", "int unused(void) { return 0; }")
    return s, [A, C]


def row_sums():
    A, k = te.placeholder((te.var("n"), 8), name="A"), te.reduce_axis((0, 8), "k")
    S = te.compute(A.shape[:1], lambda i: te.sum(A[i, k], axis=k), name="S")
    return te.create_schedule(S.op), A, S


def factored():
    s, A, S = row_sums()
    s.rfactor(S, s[S].split(S.op.reduce_axis[0], 3)[1])
    return s, [A, S]


def sum_of_eight():
    row, r = te.placeholder((8,), name="row"), te.reduce_axis((0, 8), "r")
    total = te.compute((1,), lambda _: te.sum(row[r], axis=r), name="total")
    return te.decl_tensor_intrin(
        total.op, lambda ins, outs: tir.call_extern("int32", "sum8", ins[0].access_ptr("r"), outs[0].access_ptr("w"))
    )


def tensorized():
    s, A, S = row_sums()
    s[S].tensorize(S.op.reduce_axis[0], sum_of_eight())
    return s, [A, S]


def called_intrinsic():
    A, intrinsic = te.placeholder((6, 8), name="A"), sum_of_eight()
    S = te.compute((6, 1), lambda i: intrinsic(A[i, 0:8]), name="S")
    return te.create_schedule(S.op), [A, S]


def scan():
    A, state = te.placeholder((6, 8), name="A"), te.placeholder((6, 8), name="state")
    first = te.compute((1, 8), lambda _, j: A[0, j], name="first")
    sums = te.scan(first, te.compute((6, 8), lambda t, j: state[t - 1, j] + A[t, j], name="step"), state, [A])
    return te.create_schedule(sums.op), [A, sums]


@te.hybrid.script
def doubled(a):
    b = output_tensor(a.shape, a.dtype)  # noqa: F821
    for i in range(a.shape[0]):
        b[i] = a[i] * 2
    return b


def written_loops():
    A = te.placeholder((8,), name="A")
    B = doubled(A)
    C = te.extern((8,), [B], lambda ins, outs: outs[0].vstore(0, ins[0].vload(0, "float32x8")), name="C")
    s = te.create_schedule(C.op)
    s[B].split(B.op.axis[0], 2)
    return s, [A, C]


def required_sizes():
    A, B = te.placeholder((te.var("n"),), name="A"), te.placeholder((te.var("m"),), name="B")
    C = tvm.topi.concatenate([tvm.topi.reshape(A, B.shape), B])
    return te.create_schedule(C.op), [A, B, C]


SCHEDULES = [shaped_loops, placed_stages, hints, factored, tensorized, called_intrinsic, scan, written_loops]
SCHEDULES += [required_sizes]


def negation():
    return tvm.IRModule.from_expr(-relay.var("height", shape=(2,)))


def profile():
    timed = tvm.compile(negation()).profile(np.ones(2, "float32"))
    return replace(timed, kernels=tuple(kernel._replace(seconds=0.25) for kernel in timed.kernels), seconds=0.5)


def export_report():
    device = tvm.uma.Accelerator("device")

    @device.offload(relay.dataflow_pattern.is_op("negative")(relay.dataflow_pattern.wildcard()))
    def negate(call, ins, outs):
        return tir.call_extern("int32", "negate", ins[0].data, outs[0].data)

    with tempfile.TemporaryDirectory() as folder:
        return replace(tvm.aot.export(negation(), folder, accelerators=[device]), files=())


def timing():
    s, A, _, C = two_stages()
    arrays = [np.ones((6, 8), "float32") for _ in range(2)]
    return type(tvm.build(s, [A, C]).time_evaluator("default_function", tvm.cpu())(*arrays))([0.5, 0.25])


def results_of_the_machine():
    x = relay.var("x", shape=(2,))
    executable = relay.vm.compile(tvm.IRModule.from_expr(relay.Tuple([x, -x])), "llvm")
    return tvm.runtime.vm.VirtualMachine(executable, tvm.cpu()).run(np.ones(2, "float32"))


def refusal():
    text = 'func.func @main(%x: tensor<f32>) -> tensor<f32> { %0 = "stablehlo.novel"(%x) : (tensor<f32>) -> tensor<f32>'
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("novel.mlir").write_text(text + "\nreturn %0 : tensor<f32> }")
        try:
            tvm.compile("novel.mlir")
        except tvm.TVMError as error:
            return error


VALUES = {
    "bound": lambda: tvm.arith.ConstIntBound(3, 9),
    "congruence": lambda: tvm.arith.ModularSet(8, 3),
    "context": lambda: tvm.transform.PassContext(3, disabled_pass=["FoldConstant"]),
    "pass info": lambda: tvm.transform.PassInfo(1, "Mine"),
    "target": lambda: tvm.target.Target("llvm -opt-level=2", "c"),
    "device": lambda: tvm.cpu(1),
    "dtype": lambda: tvm.runtime.DataType("int16"),
    "loop kind": lambda: tir.ForKind.UNROLLED,
    "element": lambda: two_stages()[1][2, 3],
    "results of an operator": lambda: relay.split(relay.var("x", shape=(4,)), 2),
    "results of the machine": results_of_the_machine,
    "input": lambda: tvm.compile(negation()).inputs[0],
    "profile": profile,
    "timing": timing,
    "accelerator": lambda: tvm.uma.Accelerator("device", "void reset(void);"),
    "export report": export_report,
    "error": lambda: tvm.TVMError("a message"),
    "refusal": refusal,
}

if __name__ == "__main__":
    makers = VALUES | {make.__name__: make for make in SCHEDULES}
    pickles = {name: pickle.dumps(make(), 4) for name, make in makers.items()}
    Path(sys.argv[1]).write_bytes(lzma.compress(pickle.dumps(pickles, 4)))
