"""The shape of what the scheduler makes. The fuzzer and the operators' tests check its results more widely."""

import numpy as np
import pytest
from support.back_ends import AVX2
from support.kernels import chain, integers, nodes, product, run

import tvmlite
from tvmlite import te, tir, topi
from tvmlite._schedule.auto.tile_model import Loads, Problem, ranked_tiles
from tvmlite.target import Target

AVX512 = "llvm -mcpu=skylake-avx512"
pytestmark = pytest.mark.skipif(not Target("llvm").machine.is_x86, reason="names x86 processors")


def lowered(classes, *args, target=AVX512):
    return nodes(te.auto_schedule(args[-1], target), list(args), classes)


def buffers(*args):
    return [node.buffer_var.name for node in lowered(tir.Allocate, *args) if not node.buffer_var.name.endswith(".tile")]


def is_parallel(*args):
    return any(loop.kind == tir.ForKind.PARALLEL for loop in lowered(tir.For, *args))


@pytest.mark.parametrize("target, registers", [(AVX2, 16), (AVX512, 32)])
@pytest.mark.parametrize("rows, columns", [(1024, 1024), (7, 512), (None, None)])
def test_a_tile_fills_the_registers_and_fits_them(target, registers, rows, columns):
    machine = Target(target).machine
    tile = ranked_tiles(Problem(rows, columns, 512, machine.lanes("float32"), Loads(1, 1)), machine)[0]
    assert 7 <= tile.rows * tile.vectors <= registers - tile.vectors - 1


def test_a_chain_of_elementwise_stages_is_one_vector_loop():
    A, *_, E = chain((64, 48), 5, lambda T, i, j: T[i, j] * T[i, j] + 1, "float32")
    assert not buffers(A, E) and len(lowered(tir.For, A, E)) == 1
    assert {store.value.dtype for store in lowered(tir.BufferStore, A, E)} == {"float32x16"}


def test_costly_work_is_not_repeated():
    A = te.placeholder((64,))
    E = te.compute((64,), lambda i: te.exp(A[i]), "E")
    assert buffers(A, te.compute((64, 64), lambda i, j: E[i] * E[j])) == ["E"]


def test_an_epilogue_runs_on_the_register_tile():
    X, W, bias = te.placeholder((256, 256)), te.placeholder((256, 256), name="W"), te.placeholder((256,))
    Y = topi.nn.relu(topi.nn.dense(X, W) + bias)
    sizes = {node.buffer_var.name: int(node.extents[0]) for node in lowered(tir.Allocate, X, W, bias, Y)}
    assert sizes["T_dense"] <= 28 * 16 and sizes["W.packed"] % 256 == 0


def test_one_row_by_a_matrix_packs_nothing():
    X, W = te.placeholder((1, 1024)), te.placeholder((1000, 1024))
    assert not any("packed" in name for name in buffers(X, W, topi.nn.dense(X, W)))


def test_softmax_keeps_one_row_at_a_time():
    X = te.placeholder((100, 512))
    assert max(int(node.extents[0]) for node in lowered(tir.Allocate, X, topi.nn.softmax(X))) == 512


def test_threads_only_where_the_work_pays():
    assert [is_parallel(*product(size, size, size, "float32")) for size in (16, 256)] == [False, True]
    A = te.placeholder((2**22,))
    assert is_parallel(A, topi.sum(A))


def test_unknown_sizes_choose_their_way_when_the_kernel_runs():
    rows, units, depth = (te.var(name) for name in ("rows", "units", "depth"))
    X, W = te.placeholder((rows, depth)), te.placeholder((units, depth))
    Y = topi.nn.dense(X, W)
    kernel = tvmlite.build(te.auto_schedule(Y), [X, W, Y])
    for m, n, k in (0, 5, 3), (1, 131, 53), (12, 7, 0), (13, 37, 19), (150, 257, 301):
        x, w, y = integers(m, k, dtype="float32"), integers(n, k, dtype="float32"), np.full((m, n), 7, "float32")
        kernel(x, w, y)
        np.testing.assert_array_equal(y, x @ w.T)


def test_a_product_of_a_tensor_with_itself():
    A, k = te.placeholder((70, 45), "int32"), te.reduce_axis((0, 45))
    G = te.compute((70, 70), lambda i, j: te.sum(A[i, k] * A[j, k], axis=k))
    a = integers(70, 45)
    run(te.auto_schedule(G), [A, G], [a], a @ a.T)


def test_a_reducer_that_settles_ties_by_order_keeps_its_order():
    def first_greatest(x, y):
        return tir.Select(x[1] >= y[1], x[0], y[0]), te.max(x[1], y[1])

    argmax = te.comm_reducer(first_greatest, lambda index, value: (-1, te.min_value(value)))
    A, k = te.placeholder((5, 300), "int32"), te.reduce_axis((0, 300))
    position, _ = te.compute((5,), lambda i: argmax((k.var, A[i, k]), axis=k))
    a = integers(5, 300)
    run(te.auto_schedule(position), [A, position], [a], a.argmax(1))


def test_a_padded_channel_is_used_while_it_is_in_the_cache():
    X, W = te.placeholder((1, 32, 40, 40)), te.placeholder((32, 1, 3, 3))
    Y = topi.nn.depthwise_conv2d_nchw(X, W, 1, 1, 1)
    assert max(int(node.extents[0]) for node in lowered(tir.Allocate, X, W, Y)) < 2 * 42 * 42
    x, w = integers(1, 32, 40, 40, dtype="float32"), integers(32, 1, 3, 3, dtype="float32")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    run(te.auto_schedule(Y), [X, W, Y], [x, w], np.einsum("nchwij,cij->nchw", windows, w[:, 0]))


def test_a_range_may_depend_on_a_last_axis_of_length_1():
    A, N = te.placeholder((9, 5), "int32"), te.placeholder((1,), "int32")

    def head(i, j):
        k = te.reduce_axis((0, N[j]))
        return te.sum(A[i, k], k)

    B, a = te.compute((9, 1), head), np.arange(45, dtype="int32").reshape(9, 5)
    run(te.auto_schedule(B), [A, N, B], [a, np.int32([3])], a[:, :3].sum(1, keepdims=True))


def test_what_an_intrinsic_reads_is_stored():
    x = te.placeholder((4,), "int32")
    y = te.compute((4,), lambda i: x[i] * 2)

    def code(ins, outs):
        return outs[0].vstore([0], ins[0].vload([0], "int32x4") * 2)

    double, A = te.decl_tensor_intrin(y.op, code), te.placeholder((8, 4), "int32")
    B = te.compute((8, 4), lambda i, j: A[i, j] + 1)
    C, a = te.compute((8, 4), lambda i: double(B[i, 0:4])), integers(8, 4)
    run(te.auto_schedule(C), [A, C], [a], (a + 1) * 2)
