"""Compile time, and run time under the same schedule, beside TVM. Also the memory that builds leave behind."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import tvmlite
from tvmlite import te

tvm = pytest.importorskip("tvm")

TABLE = "Compiling kernels"
LANES = tvmlite.target.Target("llvm").machine.lanes("float32")
TILE = (4, 64) if LANES == 16 else (6, 16)
TVM_TARGET = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})


class Add:
    @staticmethod
    def shapes(variant):
        return [(16384 + 64 * variant,)] * 3

    @staticmethod
    def define(te, shapes):
        A, B = te.placeholder(shapes[0], name="A"), te.placeholder(shapes[1], name="B")
        return [A, B, te.compute(shapes[2], lambda i: A[i] + B[i], name="C")]

    @staticmethod
    def schedule(s, C):
        s[C].vectorize(s[C].split(C.op.axis[0], LANES)[1])

    @staticmethod
    def schedule_tvm(s):
        s.vectorize(s.split(s.get_loops("C")[0], [None, LANES])[1])

    reference = staticmethod(np.add)


class Gemm:
    @staticmethod
    def shapes(variant):
        rows = TILE[0] * (48 + variant)
        return [(rows, 256), (256, 256), (rows, 256)]

    @staticmethod
    def define(te, shapes):
        A, B = te.placeholder(shapes[0], name="A"), te.placeholder(shapes[1], name="B")
        k = te.reduce_axis((0, shapes[1][0]), "k")
        return [A, B, te.compute(shapes[2], lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), name="C")]

    @staticmethod
    def schedule(s, C):
        tile = s.cache_write(C, "local")
        io, jo, ii, ji = s[C].tile(*C.op.axis, *TILE)
        s[C].reorder(jo, io, ii, ji)
        s[C].unroll(ii)
        s[C].vectorize(ji)
        s[tile].compute_at(s[C], io)
        i, j = s[tile].op.axis
        s[tile].reorder(*s[tile].op.reduce_axis, i, j)
        s[tile].unroll(i)
        s[tile].vectorize(j)

    @staticmethod
    def schedule_tvm(s):
        block = s.get_sblock("C")
        i, j, k = s.get_loops(block)
        (io, ii), (jo, ji) = s.split(i, [None, TILE[0]]), s.split(j, [None, TILE[1]])
        s.reorder(jo, io, k, ii, ji)
        copy = s.cache_write(block, 0, "local")
        s.reverse_compute_at(copy, io)
        for rows, columns in ((ii, ji), s.get_loops(copy)[-2:]):
            s.unroll(rows)
            s.vectorize(columns)
        s.decompose_reduction(block, k)

    reference = staticmethod(np.matmul)


class Softmax:
    @staticmethod
    def shapes(variant):
        return [(32 + variant, 512)] * 2

    @staticmethod
    def define(te, shapes):
        rows, columns = shapes[0]
        X = te.placeholder(shapes[0], name="X")
        k, r = te.reduce_axis((0, columns), "k"), te.reduce_axis((0, columns), "r")
        top = te.compute((rows,), lambda i: te.max(X[i, k], axis=k), name="top")
        weight = te.compute(X.shape, lambda i, j: te.exp(X[i, j] - top[i]), name="weight")
        total = te.compute((rows,), lambda i: te.sum(weight[i, r], axis=r), name="total")
        return [X, te.compute(X.shape, lambda i, j: weight[i, j] / total[i], name="Y")]

    @staticmethod
    def schedule(s, Y):
        stages = {stage.op.name: stage for stage in s.stages}
        for name in ("total", "weight", "top"):
            stages[name].compute_at(s[Y], Y.op.axis[0])
        for stage in (stages["weight"], s[Y]):
            stage.vectorize(stage.split(stage.op.axis[1], LANES)[1])

    @staticmethod
    def schedule_tvm(s):
        for name in ("total", "weight", "top"):
            s.compute_at(name, s.get_loops("Y")[0])
        for name in ("weight", "Y"):
            s.vectorize(s.split(s.get_loops(name)[-1], [None, LANES])[1])

    @staticmethod
    def reference(x):
        return np.exp(x) / np.exp(x).sum(1, keepdims=True)


KERNELS = {"add": Add, "GEMM": Gemm, "softmax": Softmax}


def build_ours(kernel, shapes, is_scheduled):
    tensors = kernel.define(te, shapes)
    s = te.create_schedule(tensors[-1].op)
    if is_scheduled:
        kernel.schedule(s, tensors[-1])
    return tvmlite.build(s, tensors, "llvm")


def build_tvm(kernel, shapes, is_scheduled):
    module = tvm.IRModule({"main": tvm.te.create_prim_func(kernel.define(tvm.te, shapes))})
    if is_scheduled:
        s = tvm.s_tir.Schedule(module)
        kernel.schedule_tvm(s)
        module = s.mod
    return tvm.tirx.build(module, TVM_TARGET)["main"]


def arrays(shapes, make_array):
    """Both sides' own array type is aligned to 64 bytes."""
    return [make_array(np.random.default_rng(0).random(shape, "float32")) for shape in shapes]


SIDES = [(build_ours, tvmlite.nd.array), (build_tvm, tvm.runtime.tensor)]
# Each build has sizes of its own, so that no cache answers.
VARIANTS = itertools.count(1)


def time_builds(compare, name, is_scheduled):
    kernel = KERNELS[name]

    def side(build, make_array):
        def make_inputs():
            shapes = kernel.shapes(next(VARIANTS) % 128)
            return shapes, arrays(shapes, make_array)

        def build_and_call(shapes, arguments):
            function = build(kernel, shapes, is_scheduled)
            function(*arguments)
            return function

        return make_inputs, build_and_call

    ours, theirs = (side(*pair) for pair in SIDES)
    work = f"Definition to first call: {name}{'' if is_scheduled else ', unscheduled'}"
    return compare(TABLE, work, ours, {"TVM": theirs})


def test_definition_to_first_call(compare, report):
    rows = [time_builds(compare, name, True) for name in KERNELS]
    report.mean(TABLE, "Definition to first call: geometric mean", rows, floor=7, goal=10)


def test_definition_to_first_call_without_a_schedule(compare):
    for name in KERNELS:
        time_builds(compare, name, False)


@pytest.mark.parametrize("is_scheduled", [True, False], ids=["scheduled", "unscheduled"])
@pytest.mark.parametrize("name", KERNELS)
def test_run_time(compare, name, is_scheduled):
    kernel, sides = KERNELS[name], []
    for build, make_array in SIDES:
        function, arguments = build(kernel, kernel.shapes(0), is_scheduled), arrays(kernel.shapes(0), make_array)
        function(*arguments)
        *inputs, result = (argument.numpy() for argument in arguments)
        np.testing.assert_allclose(result, kernel.reference(*inputs), rtol=1e-4)
        sides.append(lambda function=function, arguments=arguments: function(*arguments))
    work = f"Run time: {name}{'' if is_scheduled else ', unscheduled'}"
    compare(TABLE, work, sides[0], {"TVM": sides[1]}, floor=0.9, rounds=25)


BUILD_MANY = """
import gc, os, numpy, tvmlite
from tvmlite import te

for count in range(1, 2001):
    A = te.placeholder((1024,))
    B = te.compute(A.shape, lambda i: A[i] * count + 1)
    s = te.create_schedule(B.op)
    if count % 4:
        s[B].vectorize(s[B].split(B.op.axis[0], 16)[1])
    tvmlite.build(s, [A, B])(numpy.zeros(1024, "float32"), numpy.zeros(1024, "float32"))
    if count in (100, 2000):
        gc.collect()
        print(int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE"))
"""


def test_memory_after_many_kernels(report):
    early, late = map(int, subprocess.check_output([sys.executable, "-c", BUILD_MANY], text=True).split())
    report.record(TABLE, "Memory growth from 100 to 2,000 kernels", late - early, 50e6, "limit", unit="B", floor=1)
