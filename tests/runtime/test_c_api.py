"""What a C caller of an exported library is told, before the kernel could crash or give a wrong number."""

import ctypes
import itertools
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from support.shipped import build_lookup

import tvmlite as tvm
from tvmlite import te, tir
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.exporting import cpu_check
from tvmlite._targets import x86
from tvmlite._targets.machine import known_features

on_x86 = pytest.mark.skipif(not host_cpu().triple.startswith("x86_64"), reason="needs an x86 CPU")
CHECKED = [feature for bits in cpu_check._X86.values() for feature in bits]


def c_function(kernel, folder, **settings):
    """Return a function of arrays and integers that calls the library as C does."""
    kernel.export_library(folder / "kernel.so", **settings)
    function = ctypes.CDLL(str(folder / "kernel.so")).tvmlite_f
    return lambda *arguments: function(
        *(ctypes.c_int64(value if isinstance(value, int) else value.ctypes.data) for value in arguments)
    )


def shift(target):
    x = te.placeholder((64,), "int32")
    y = te.compute(x.shape, lambda i: x[i] << x[i])
    return tvm.build(te.auto_schedule(y), [x, y], target, name="f")


@on_x86
def test_each_feature_is_found_where_llvm_finds_it(tmp_path):
    features = [feature for feature in CHECKED if feature in known_features()]
    rows = [(word, bits[feature]) for feature in features for word, bits in cpu_check._X86.items() if feature in bits]
    prints = "".join(f'printf("%d ", has({", ".join(map(str, word))}, {bit}));\n' for word, bit in rows)
    check = cpu_check.cpu_check(host_cpu())
    text = f"#include <stdio.h>\n{check}int main(void) {{\n{prints}return cpu_obstacle() != 0; }}"
    (tmp_path / "main.c").write_text(text)
    subprocess.check_call(["cc", "-Wall", "-Werror", "main.c", "-o", "main"], cwd=tmp_path)
    found = subprocess.check_output(tmp_path / "main").split()
    assert {name for name, flag in zip(features, found) if flag == b"1"} == host_cpu().features & set(features)


def test_all_that_a_named_cpu_may_use_is_checked():
    assert frozenset().union(*x86.CPUS.values()) - x86.BASELINE - set(CHECKED) == {"xsave"}


@on_x86
@pytest.mark.skipif("xop" in host_cpu().features, reason="needs a CPU without XOP")
@pytest.mark.parametrize(
    ("target", "options"), [("llvm -mcpu=x86-64 -mattr=+xop", []), ("c", ["-O3", "-mxop", "-mtbm"])]
)
def test_a_cpu_that_lacks_the_instructions_gives_a_status(target, options, tmp_path):
    kernel, y = shift(target), np.zeros(64, "int32")
    call = c_function(kernel, tmp_path, options=options)
    assert [call(np.ones(64, "int32"), y) for _ in range(2)] == [-2, -2] and not y.any()
    assert "status -2: this CPU lacks" in kernel.get_source("h")


def test_features_that_no_kernel_uses_are_not_demanded():
    cpu = Cpu("x86_64-unknown-linux-gnu", "znver3", frozenset(["avx2"]))
    with_system_features = replace(cpu, features=cpu.features | {"clzero", "mwaitx", "pku"})
    assert cpu_check.cpu_check(with_system_features) == cpu_check.cpu_check(cpu)


@pytest.mark.parametrize(("capabilities", "status"), [(1 << 20 | 1 << 22, 0), (1 << 20, 1), (1 << 22, 1)])
def test_aarch64_asks_the_kernel(capabilities, status, tmp_path):
    check = cpu_check.cpu_check(Cpu("aarch64-linux-gnu", "generic", frozenset(["dotprod", "sve"])))
    stand_in = f"unsigned long getauxval(unsigned long word) {{ return word == AT_HWCAP ? {capabilities} : 0; }}"
    (tmp_path / "main.c").write_text(f"{check}{stand_in}\nint main(void) {{ return cpu_obstacle() != 0; }}")
    subprocess.check_call(["cc", "main.c", "-o", "main"], cwd=tmp_path)
    assert subprocess.run(tmp_path / "main").returncode == status


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_overlaps_and_numbers_out_of_range_give_a_status(target, tmp_path):
    n, k = te.var("n"), te.var("k", "int8")
    A, B = te.placeholder((n,), "int16"), te.placeholder((n,), "int16")
    C = te.compute((n,), lambda i: A[i] + B[n - 1 - i] + k.astype("int16"))
    call = c_function(tvm.build(te.create_schedule(C.op), [A, B, k, C], target, name="f"), tmp_path)
    memory = np.arange(12, dtype="int16")
    x = memory[4:8]
    assert [call(x, x, 0, memory[start:], 4) for start in (1, 4, 7)] == [-3] * 3
    assert [call(x, x, scalar, memory, size) for scalar, size in ((0, -1), (128, 4), (-129, 4))] == [-4] * 3
    assert call(x, x, 0, x, 0) == 0 and memory.tolist() == list(range(12))
    assert call(x, x, -128, memory, 4) == call(x, x, 127, memory[8:], 4) == 0
    assert memory.tolist() == [-117] * 4 + [4, 5, 6, 7] + [138] * 4


def test_strided_arrays_overlap_just_where_numpy_says_so(tmp_path):
    A = te.placeholder((te.var("rows"), te.var("columns")), "int32")
    B = te.compute(A.shape, lambda i, j: A[i, j] + 1)
    binds = {x: tir.decl_buffer(x.shape, x.dtype, strides=[te.var("s"), te.var("t")]) for x in (A, B)}
    kernel = tvm.build(te.create_schedule(B.op), [A, B], binds=binds, name="f")
    call, grid = c_function(kernel, tmp_path), np.zeros((6, 6), "int32")
    lines = [np.s_[:3], np.s_[3:], np.s_[::2], np.s_[1::2], np.s_[::-2], np.s_[2:5]]
    views = [grid[rows, columns] for rows in lines for columns in lines]
    for a, b in itertools.product([*views, *(view.T for view in views[::5])], repeat=2):
        strides = [stride // 4 for stride in (*a.strides, *b.strides)]
        assert call(a, b, 3, 3, *strides) == (-3 if np.shares_memory(a, b) else 0)


ON_A_SMALL_STACK = """
#include <limits.h>
#include <pthread.h>
#include "f.h"
static float x[8000], y[8000];
static void *call(void *status) { *(int32_t *)status = tvmlite_f(x, y); return 0; }
int main(void) {
  pthread_t thread;
  pthread_attr_t attributes;
  int32_t status = 9;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN + (8 << 10));
  pthread_create(&thread, &attributes, call, &status);
  pthread_join(thread, 0);
  return status || y[0] != 1 || y[7999] != 1;
}
"""


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_a_thread_with_a_small_stack_gets_the_result(target, tmp_path):
    x = te.placeholder((8000,))
    on_the_stack = te.compute(x.shape, lambda i: x[i] + 1)
    y = te.compute(x.shape, lambda i: on_the_stack[7999 - i])
    kernel = tvm.build(te.create_schedule(y.op), [x, y], target, name="f")
    kernel.export_library(tmp_path / "libf.so")
    kernel.save(tmp_path / "f.h")
    (tmp_path / "main.c").write_text(ON_A_SMALL_STACK)
    subprocess.check_call(["cc", "-pthread", "main.c", "-L.", "-lf", "-Wl,-rpath,$ORIGIN", "-o", "main"], cwd=tmp_path)
    assert subprocess.run(tmp_path / "main").returncode == 0


@pytest.mark.parametrize("cc", [name for name in ("gcc", "clang") if shutil.which(name)])
def test_the_wrappers_compile_without_a_warning(cc, tmp_path):
    build_lookup().export_library(tmp_path / "f.so", cc=cc, options=["-std=c99", "-Wall", "-Werror", "-O2"])
    assert tvm.runtime.load_module(tmp_path / "f.so").type_key == "library"


COUNTING_THREADS = """
#include <dirent.h>
#include <stdio.h>
#include "lookup.h"
static float a[1000], out[1000];
static int32_t indices[1000];
int main(void) {
  for (int i = 0; i < 1000; ++i) a[i] = i, indices[i] = 999 - i;
  int wrong = tvmlite_lookup(a, indices, 2, out, 1000), threads = 0;
  for (int i = 0; i < 1000; ++i) wrong |= out[i] != 2 * (999 - i) + 1;
  for (DIR *tasks = opendir("/proc/self/task"); readdir(tasks);) ++threads;
  printf("%d", threads);
  return wrong;
}
"""


def test_parallel_loops_get_the_threads_that_the_environment_asks_for(tmp_path):
    kernel = build_lookup()
    kernel.export_library(tmp_path / "libf.so")
    kernel.save(tmp_path / "lookup.h")
    (tmp_path / "main.c").write_text(COUNTING_THREADS)
    subprocess.check_call(["cc", "main.c", "-L.", "-lf", "-Wl,-rpath,$ORIGIN", "-o", "main"], cwd=tmp_path)
    one, four = (subprocess.check_output(tmp_path / "main", env={"TVMLITE_NUM_THREADS": count}) for count in "14")
    assert int(four) - int(one) == 3


@on_x86
def test_a_missing_cross_compiler_is_named_with_its_package(tmp_path, monkeypatch):
    kernel = build_lookup("llvm -mtriple=aarch64-unknown-linux-gnu")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(tvm.TVMError, match="'aarch64-linux-gnu-gcc'.* package gcc-aarch64-linux-gnu"):
        kernel.export_library(tmp_path / "f.so")
