"""Standalone C kernels. The other tests here run C through the runtime."""

import subprocess

import numpy as np
import pytest
from support.back_ends import STRICT_C

import tvmlite
from tvmlite import TVMError, te, tir
from tvmlite._codegen.c.kernels import KernelUnit
from tvmlite._codegen.c.syntax import c_literal
from tvmlite._runtime.toolchain import find_compiler


def lowered(*tensors):
    return tvmlite.lower(te.create_schedule(tensors[-1].op), tensors)["main"]


def dense(rows=40):
    X, W, k = te.placeholder((8,), "int8", "x"), te.placeholder((rows, 8), "int8", "w"), te.reduce_axis((0, 8), "k")
    sums = te.compute((rows,), lambda i: te.sum(X[k].astype("int32") * W[i, k].astype("int32"), axis=k), "sums")
    return lowered(X, W, te.compute((rows,), lambda i: te.max(sums[i] // 3, 0), "y"))


def run_main(unit, body, folder):
    (folder / "main.c").write_text(f"{unit.text()}\n#include <stdio.h>\nint main(void) {{\n{body}\nreturn 0;\n}}\n")
    flags = [*STRICT_C, "-O2", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run([*find_compiler(), *flags, "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
    return [
        int(word) for word in subprocess.check_output(folder / "main", env={"ASAN_OPTIONS": "detect_leaks=0"}).split()
    ]


def test_scratch_lies_in_the_workspace_and_indices_have_32_bits(tmp_path):
    unit, rng = KernelUnit("net_"), np.random.default_rng(0)
    kernel = unit.add_static(dense(), "net_dense")
    x, w = rng.integers(-128, 128, 8), rng.integers(-128, 128, (40, 8))
    body = f"""
        static const int8_t x[] = {{{", ".join(map(str, x))}}}, w[] = {{{", ".join(map(str, w.ravel()))}}};
        static int32_t y[40], workspace[{kernel.workspace_bytes // 4}];
        {kernel.call(["x", "w", "y"], "(uint8_t *)workspace")};
        for (int i = 0; i < 40; ++i) printf("%d ", (int)y[i]);"""
    assert run_main(unit, body, tmp_path) == np.maximum(w @ x // 3, 0).tolist()
    assert (kernel.workspace_bytes, kernel.can_fail) == (160, False)
    assert not any(word in unit.text() for word in ("int64_t", "runtime", "alloc", "float", "min_"))


def test_checks_and_drivers_return_a_status(tmp_path):
    X, I = te.placeholder((2,), "int32", "x"), te.placeholder((1,), "int32", "i")
    picked = te.compute((1,), lambda i: X[I[i]])
    Y = te.extern((1,), [picked], lambda ins, outs: tir.call_extern("int32", "driver", ins[0].data, outs[0].data))
    unit = KernelUnit()
    unit.add_source("static int32_t driver(int32_t *in, int32_t *out) { *out = 1; return *in; }")
    kernel = unit.add_static(lowered(X, I, Y), "pick", returns_status=True)
    body = 'const int32_t x[] = {0, 42};\nfor (int32_t i = 0, y; i < 3; ++i) printf("%d ", (int)pick(x, &i, &y));'
    assert run_main(unit, body, tmp_path) == [0, 42, 1]
    assert "'x'" in kernel.checks[0]


def test_the_text_is_the_same_each_time():
    units = [KernelUnit(), KernelUnit()]
    for unit in units:
        unit.add_static(dense(), "dense")
    assert units[0].text() == units[1].text()


def test_an_index_beyond_32_bits_is_wide():
    unit, X = KernelUnit(), te.placeholder((3, 2**30), "int8")
    unit.add_static(lowered(X, te.compute((3,), lambda i: X[i, 5])), "column")
    assert "(int64_t)i_0 * 1073741824" in unit.text()


def test_what_needs_the_runtime_is_refused():
    X = te.placeholder((te.var("n"),))
    with pytest.raises(TVMError, match="constant shapes"):
        KernelUnit().add_static(lowered(X, te.compute(X.shape, lambda i: X[i])), "copy")
    with pytest.raises(TVMError, match="call_packed"):
        KernelUnit().add_static(
            lowered(te.extern((1,), [], lambda _, outs: tir.call_packed("f", *outs), dtype="int8")), "call"
        )


@pytest.mark.parametrize(
    "value, dtype, text",
    [(0.1, "float32", "0.1f"), (1, "float16", "15360"), (1, "bfloat16", "16256"), (-(2**31), "int32", "INT32_MIN")],
)
def test_a_literal_is_what_memory_holds(value, dtype, text):
    assert c_literal(value, dtype) == text
