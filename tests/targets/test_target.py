import pickle

import numpy as np
import pytest

import tvmlite
from tvmlite import TVMError, te
from tvmlite._targets import x86
from tvmlite._targets.dot_products import dot_products
from tvmlite._targets.machine import known_features
from tvmlite._targets.target import as_target
from tvmlite.target import Target

ARM = "llvm -mtriple=aarch64-linux-gnu"
on_x86 = pytest.mark.skipif(not Target("llvm").machine.is_x86, reason="names x86 CPUs")


def doubling(target):
    A = te.placeholder((64,))
    B = te.compute(A.shape, lambda i: A[i] * 3)
    return tvmlite.build(te.create_schedule(B.op), [A, B], target)


@on_x86
def test_a_target_reads_text_and_dictionaries_alike():
    target = Target("llvm -mcpu=haswell -mattr=+avx512f,-bmi2 --fast-math -keys=cpu,mine")
    assert (target.kind.name, target.mcpu, target.mattr) == ("llvm", "haswell", ["+avx512f", "-bmi2"])
    assert target.keys == ["cpu", "mine"]
    assert (
        target == Target(str(target)) == Target({"kind": "llvm", **target.attrs}) == pickle.loads(pickle.dumps(target))
    )
    assert Target('{"kind": "llvm", "mcpu": "haswell"}') == Target("llvm -mcpu haswell") != target


def test_with_sets_the_default_target():
    assert Target.current() is None and as_target(None) == Target("llvm")
    with Target("c") as outer:
        with Target("llvm -fast-math"):
            assert Target.current().attrs == {"fast-math": True}
        assert Target.current() is outer
        assert "#include" in doubling(None).get_source()
    with pytest.raises(TVMError, match="no current target"):
        Target.current(allow_none=False)


def test_a_gpu_can_be_named_and_entered_but_not_built_for():
    with Target("cuda -arch=sm_80 -max_num_threads=512", host="llvm") as cuda:
        assert (cuda.keys, cuda.max_num_threads, cuda.thread_warp_size) == (["cuda", "gpu"], 512, 32)
        for target in None, cuda, "opencl":
            with pytest.raises(TVMError, match="CPUs only"):
                doubling(target)


@on_x86
@pytest.mark.parametrize(
    "target, words",
    [
        ("nvidia/geforce-rtx-3080", "CPUs only"),
        ("lvm", "unknown target 'lvm'"),
        ("", "unknown target"),
        ("llvm -mcpu=pentium9", "pentium9"),
        ("llvm -mattr=+avx9", "avx9"),
        ("llvm -mattr=-sse2", "sse2"),
        (f"{ARM} -mcpu=haswell", "haswell.*cortex-a53"),
        (f"{ARM} -mattr=+avx2", "avx2.*dotprod"),
        (f"{ARM} -mattr=-neon", "cannot turn off neon"),
        (f"{ARM} -mattr=-v8.2a", "cannot turn off v8.2a"),
        ("llvm -colour=red", "-colour"),
        ("llvm -opt-level=7", "0 to 3"),
        ('llvm -mtriple=a"b', "takes a name"),
        ("llvm haswell", "-name=value"),
        ("llvm -mtriple=nonsense", "nonsense"),
        (3, "int"),
    ],
)
def test_a_bad_target_is_refused(target, words):
    with pytest.raises(TVMError, match=words):
        doubling(target)


@on_x86
def test_the_features_decide_the_registers():
    assert all(features <= set(known_features()) for features in x86.CPUS.values())
    for target, vector_bytes, register in [
        ("llvm -mcpu=skylake-avx512", 64, "zmm"),
        ("llvm -mcpu=icelake-server -mattr=-avx512f", 32, "ymm"),
        ("llvm -mcpu=x86-64 -mattr=+avx2", 32, "ymm"),
        ("llvm -mcpu=haswell -mattr=-avx", 16, "xmm"),
    ]:
        assembly = doubling(target).get_source("asm")
        assert Target(target).machine.vector_bytes == vector_bytes
        assert next(name for name in ("zmm", "ymm", "xmm") if name in assembly) == register


@on_x86
@pytest.mark.parametrize(
    "target, words", [("llvm -mattr=+xop,+avx512fp16", "lacks"), ("llvm -mtriple=aarch64-linux-gnu", "aarch64")]
)
def test_code_for_another_cpu_is_made_but_never_run(target, words):
    kernel, a = doubling(target), np.ones(64, "float32")
    assert "mul" in kernel.get_source("asm")
    with pytest.raises(TVMError, match=words):
        kernel(a, a.copy())


@on_x86
@pytest.mark.parametrize(
    "target, lanes, registers, has_fma, masked, dot_product_count",
    [
        ("llvm -mcpu=cascadelake", 16, 32, True, ["bool", "int16", "float32"], 7),
        ("llvm -mcpu=haswell -mattr=+avx512f", 16, 32, True, ["float32"], 2),
        ("llvm -mcpu=sandybridge", 8, 16, False, ["float32"], 1),
        ("llvm -mcpu=x86-64", 4, 16, False, [], 1),
        (ARM, 4, 32, True, [], 0),
        (f"{ARM} -mcpu=cortex-a76", 4, 32, True, [], 3),
        (f"{ARM} -mcpu=apple-m2", 4, 32, True, [], 4),
        ("llvm -mtriple=riscv64-linux-gnu", 4, 32, False, [], 0),
        ("c", 1, 16, False, [], 0),
    ],
)
def test_each_architecture_describes_its_vectors(target, lanes, registers, has_fma, masked, dot_product_count):
    machine = Target(target).machine
    assert (machine.lanes("float32"), machine.vector_registers, machine.has_fma) == (lanes, registers, has_fma)
    assert list(filter(machine.masks, ["bool", "int16", "float32"])) == masked
    assert len(dot_products(machine)) == dot_product_count


@pytest.mark.parametrize(
    "options, features",
    [
        ("-mcpu=cortex-a72", ""),
        ("-mcpu=cortex-a55", "rdm dotprod fullfp16"),
        ("-mcpu=generic -mattr=+neon,+v8.2a,+dotprod", "rdm dotprod"),
        ("-mcpu=generic -mattr=+sve2", "sve2 sve fullfp16"),
        ("-mcpu=neoverse-v2 -mattr=-fullfp16", "rdm dotprod bf16 i8mm"),
    ],
)
def test_an_arm_cpu_has_the_features_of_its_name(options, features):
    assert Target(f"{ARM} {options}").features == {"fp-armv8", "neon", *features.split()}


@pytest.mark.skipif(not Target("llvm").machine.is_arm, reason="asks an Arm CPU")
def test_an_arm_host_knows_its_features():
    assert Target("llvm").features >= Target("llvm -mcpu=generic").features == {"fp-armv8", "neon"}


def test_fast_math_is_only_by_request():
    A, k = te.placeholder((256,)), te.reduce_axis((0, 256))
    total = te.compute((), lambda: te.sum(A[k], axis=k))
    a, results = np.float32([2**24] + [1] * 255), {}
    for target in ("llvm", "llvm -fast-math"):
        results[target] = np.zeros((), "float32")
        tvmlite.build(te.create_schedule(total.op), [A, total], target)(a, results[target])
    assert results["llvm"] == 2**24 < results["llvm -fast-math"]
