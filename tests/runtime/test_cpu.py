"""Code asks for the features that it can use, and for no others."""

import re
from dataclasses import replace

import pytest
from support.shipped import build_lookup

import tvmlite
from tvmlite import te, tir
from tvmlite._runtime.cpu import host_cpu
from tvmlite._runtime.program import Program
from tvmlite._targets import x86
from tvmlite.target import Target

pytestmark = pytest.mark.skipif(host_cpu().architecture != "x86_64", reason="names x86 features")
HASWELL = x86.CPUS["haswell"]
EXTRAS = frozenset("aes clzero pclmul rdpru rdseed sha sse4a vaes vpclmulqdq wbnoinvd".split())  # noqa: SIM905


def zen(options=""):
    """Return the default target of an AMD machine."""
    target = Target(f"llvm -mcpu=znver3 {options}")
    target.machine = replace(target.machine, cpu=replace(target.machine.cpu, features=HASWELL | EXTRAS))
    return target


def build(make, dtype, target):
    source, out = tir.decl_buffer((1,), dtype), tir.decl_buffer((1,), make(te.var("x", dtype)).dtype)
    return tvmlite.build(tir.PrimFunc([source, out], out.vstore(0, make(source[0]))), target=target)


def calling(name, *more):
    return lambda x: tir.call_llvm_pure_intrin(x.dtype, f"llvm.x86.{name}", 0, x, x, *more)


def as_old(program):
    """Return the features that a program asks for in a file which lists all those of its CPU."""
    description = replace(program, cpu=zen().machine.cpu).describe()
    del description["asks_only_for_needs"]
    return Program.from_description(description, program.code).cpu.features


def test_what_amd_builds_asks_for_nothing_that_intel_lacks():
    program = build_lookup(zen())._program
    assert program.cpu.features == HASWELL and as_old(program) == HASWELL | {"aes", "pclmul"}


def test_llvm_gets_no_feature_that_the_code_does_not_ask_for():
    def shuffle(x):
        return tir.Shuffle([x, tir.const(0, "int8x16")], [1, 2, 3, 16, 16, 16, 16, 16])

    plain, asked = (build(shuffle, "int8x16", zen(options)) for options in ("", "-mattr=+sse4a"))
    assert [bool(re.search("extrq|insertq", kernel.get_source("asm"))) for kernel in (plain, asked)] == [False, True]
    assert "sse4a" in asked._program.cpu.features & as_old(asked._program)


@pytest.mark.parametrize(
    ("make", "dtype", "needed"),
    [
        (calling("avx2.pavg.b"), "int8x32", ""),
        (calling("aesni.aesenc"), "int64x2", "aes"),
        (calling("aesni.aesenc.256"), "int64x4", "aes vaes"),
        (calling("pclmulqdq.256", tir.const(0, "int8")), "int64x4", "pclmul vpclmulqdq"),
        (calling("sha256msg1"), "int32x4", "sha"),
        (calling("sse4a.insertq"), "int64x2", "sse4a"),
    ],
)
def test_an_intrinsic_brings_its_features_and_old_code_shows_them(make, dtype, needed):
    program = build(make, dtype, zen())._program
    assert program.cpu.features == HASWELL.union(needed.split())
    assert as_old(program) == HASWELL.union(["aes", "pclmul"], needed.split())


@pytest.mark.parametrize("text", ["call void @llvm.x86.clzero(ptr %p)", 'call void asm "rdpru", ""()'])
def test_what_is_not_known_may_need_any_feature(text):
    assert zen().machine.cpu.for_llvm_text(text).features == HASWELL | EXTRAS


def test_a_default_build_asks_for_no_feature_of_the_system():
    assert build_lookup()._program.cpu.features.isdisjoint(EXTRAS | {"invpcid", "fsgsbase", "pku", "xsaves"})


@pytest.mark.parametrize("dtype, lacking", [("float32", set()), ("uint8", {"avx512vbmi", "avx512vbmi2", "gfni"})])
def test_a_kernel_asks_for_an_extension_only_if_its_types_can_gain_from_it(dtype, lacking):
    A, target = te.placeholder((256,), dtype), "llvm -mtriple=x86_64-linux-gnu -mcpu={}"
    B = te.compute(A.shape, lambda i: A[i] + A[i])
    kernel = tvmlite.build(
        te.auto_schedule(B, target.format("sapphirerapids")), [A, B], target.format("sapphirerapids")
    )
    assert kernel._program.cpu.features - Target(target.format("skylake-avx512")).features == lacking
