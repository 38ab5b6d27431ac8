"""What is particular to code for AArch64. The tests of semantics, math and memory, and the fuzzers, run on it too."""

import re

import numpy as np
import pytest
from support.back_ends import as_written, build
from support.emulated_arm import A53, N1, V2, Emulated

import tvmlite
from tvmlite import TVMError, te, tir
from tvmlite._codegen.llvm import machine_code
from tvmlite._targets.aarch64 import CPUS
from tvmlite._targets.dot_products import dot_products
from tvmlite.target import Target

rng = np.random.default_rng(0)


def product(sizes, a_dtype, b_dtype, dtype):
    rows, columns, depth = (size or te.var("n") for size in sizes)
    A, B = te.placeholder((rows, depth), a_dtype), te.placeholder((depth, columns), b_dtype)
    k = te.reduce_axis((0, depth))
    return [A, B, te.compute((rows, columns), lambda i, j: te.sum(A[i, k].astype(dtype) * B[k, j].astype(dtype), k))]


def automatic(args, target):
    return tvmlite.build(te.auto_schedule(args[-1], target), args, target)


def numbers(shape, dtype):
    low, high = (-9, 9) if "float" in dtype else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return rng.integers(low, high + 1, shape).astype(dtype)


@pytest.mark.parametrize(
    "target, sizes, dtypes, instruction",
    [
        (N1, (23, 37, 43), ("float32", "float32", "float32"), r"fmla.*\.s\[3\]"),
        (A53, (None, None, None), ("float32", "float32", "float32"), r"fmla.*\.s\[3\]"),
        (N1, (23, 37, None), ("float64", "float64", "float64"), r"fmla.*\.d\[1\]"),
        (N1, (23, 37, 43), ("int8", "int8", "int32"), r"sdot.*\.4b\[3\]"),
        (N1, (23, None, None), ("uint8", "uint8", "int32"), r"udot.*\.4b\[3\]"),
        (V2, (23, 37, 43), ("uint8", "int8", "int32"), r"(us|su)dot.*\.4b\[3\]"),
        (V2, (23, 37, 43), ("int8", "uint8", "int32"), r"(us|su)dot.*\.4b\[3\]"),
        (N1, (23, 37, 43), ("uint8", "int8", "int32"), "sdot"),
        (N1, (23, 37, 43), ("int8", "uint8", "int32"), "sdot"),
        (A53, (23, 37, 43), ("int8", "int8", "int32"), "mul"),
    ],
)
def test_a_product_is_exact_and_takes_its_factors_from_lanes(target, sizes, dtypes, instruction):
    kernel = automatic(product(sizes, *dtypes), target)
    a, b, c = numbers((23, 43), dtypes[0]), numbers((43, 37), dtypes[1]), np.empty((23, 37), dtypes[2])
    Emulated(kernel)(a, b, c)
    np.testing.assert_array_equal(c, a.astype(c.dtype) @ b.astype(c.dtype))
    assert re.search(instruction, kernel.get_source("asm"))


def test_a_tile_by_hand_may_prefetch_and_read_bytes_as_words():
    instruction, steps, ib = dot_products(Target(N1).machine)[0], 11, tir.ir_builder.create()
    buffers = [tir.decl_buffer((4 * steps,), "int8"), tir.decl_buffer((16 * steps,), "int8")]
    buffers.append(tir.decl_buffer((4,), "int32"))
    A, B, C = map(ib.buffer_ptr, buffers)
    total = ib.allocate("int32x4", (1,), scope="local")
    total[0] = tir.const(0, "int32x4")
    with ib.for_range(0, steps) as k:
        ib.emit(tir.Call("int32", "tir.prefetch", [buffers[1].access_ptr("r", offset=k * 16)]))
        words = tir.Broadcast(tir.reinterpret("int32", A[tir.Ramp(k * 4, 1, 4)]), 4)
        total[0] += instruction.on_words(words, tir.reinterpret("int32x4", B[tir.Ramp(k * 16, 1, 16)]))
    C[tir.Ramp(0, 1, 4)] = total[0]
    kernel = tvmlite.build(tir.PrimFunc(buffers, ib.get()), target=N1)
    a, b, c = numbers((steps, 4), "int8"), numbers((steps, 4, 4), "int8"), np.empty(4, "int32")
    Emulated(kernel)(a.ravel(), b.ravel(), c)
    np.testing.assert_array_equal(c, np.einsum("kg,klg->l", a.astype("int32"), b.astype("int32")))
    assert re.search(r"sdot.*\.4b\[3\]", kernel.get_source("asm"))


@pytest.mark.parametrize(
    "dtype, lanes", [("uint8", 64), ("uint8", 2), ("int16", 11), ("float32", 4), ("float32", 21), ("float64", 2)]
)
def test_a_ragged_edge_of_any_length_touches_only_its_lanes(dtype, lanes):
    """Row n has n - 1 lanes on. Those of the second load end with the array."""
    n, rows = tir.Var("n", "int32"), lanes + 3
    source, packed, kept = (tir.decl_buffer((size,), dtype) for size in (3 * lanes, rows * lanes, rows * lanes))
    mask, row = tir.Ramp(n - n, 1, lanes) < n - 1, tir.Ramp(n * lanes, 1, lanes)
    last = tir.Ramp(3 * lanes + 2 - 3 * te.min(n - 1, lanes), 3, lanes)
    body = [
        tir.BufferStore(kept, tir.BufferLoad(source, [tir.Ramp(n - n, 1, lanes)], mask), [row], mask),
        tir.BufferStore(packed, tir.BufferLoad(source, [last], mask), [row]),
    ]
    kernel = tvmlite.build(as_written([source, packed, kept], tir.For(n, 0, rows, 0, tir.SeqStmt(body))), target=A53)
    data, results = np.arange(1, 3 * lanes + 1).astype(dtype), np.full((2, rows, lanes), 99, dtype)
    Emulated(kernel)(data, results[0].ravel(), results[1].ravel())
    for number in range(rows):
        on = np.clip(number - 1, 0, lanes)
        np.testing.assert_array_equal(results[0, number], np.r_[data[2::3][lanes - on :], [0] * (lanes - on)])
        np.testing.assert_array_equal(results[1, number], np.r_[data[:on], [99] * (lanes - on)])
    assert "llvm.masked" not in kernel.get_source()


def test_a_cpu_that_lacks_an_instruction_refuses_the_library():
    kernel = Emulated(automatic(product((8, 8, 8), "int8", "int8", "int32"), N1), cpu="cortex-a72")
    with pytest.raises(AssertionError, match="status -2"):
        kernel(np.ones((8, 8), "int8"), np.ones((8, 8), "int8"), np.ones((8, 8), "int32"))


def test_a_feature_that_is_turned_off_is_not_used():
    A = te.placeholder((16,), "int64")
    args = [A, te.compute(A.shape, lambda i: A[i] * A[i])]
    assert "z0.d" in automatic(args, V2).get_source("asm")
    assert "z0.d" not in automatic(args, f"{V2} -mattr=-sve").get_source("asm")


def test_llvm_knows_each_cpu_and_needs_no_child_for_it(monkeypatch, capfd):
    monkeypatch.delattr(machine_code, "compile_apart")
    A = te.placeholder((4,))
    B = te.compute(A.shape, lambda i: A[i] + 1)
    for name in CPUS:
        tvmlite.build(te.create_schedule(B.op), [A, B], f"llvm -mtriple=aarch64-linux-gnu -mcpu={name}")
    automatic(product((8, 8, 8), "int8", "int8", "int32"), N1)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("target, dtype", [(A53, "int32x4"), (N1, "int64x2")])
def test_a_dot_product_that_the_cpu_lacks_is_an_error(target, dtype):
    totals, factors = tir.decl_buffer((4,), dtype.partition("x")[0]), tir.decl_buffer((16,), "int8")
    operands = totals.vload(0, dtype), factors.vload(0, "int8x16"), factors.vload(0, "int8x16")
    body = totals.vstore(0, tir.call_llvm_pure_intrin(dtype, "llvm.aarch64.neon.sdot", 0, *operands))
    with pytest.raises(TVMError, match="cannot compile"):
        build(as_written([totals, factors], body), target=target)
