"""Partitioning, vectorizing, unrolling and registers: the shape of the code, as well as its result."""

import numpy as np
import pytest
from support.kernels import chain, integers, nodes, product, run

import tvmlite
from tvmlite import te, tir
from tvmlite._core.ir.walk import collect
from tvmlite._lower.kernel import prepare_kernel


def vector_add(size, lanes=8):
    A, B = chain((size,), 1, lambda T, i: T[i] + 1)
    s = te.create_schedule(B.op)
    s[B].vectorize(s[B].split(B.op.axis[0], lanes)[1])
    return s, [A, B]


@pytest.mark.parametrize("size", [100, te.var("n")])
def test_full_vectors_have_no_mask_and_the_edge_is_one_masked_vector(size):
    stores = nodes(*vector_add(size), tir.BufferStore)
    assert [(store.value.dtype, store.predicate is None) for store in stores] == [("int32x8", True), ("int32x8", False)]
    assert [store.predicate is None for store in nodes(*vector_add(size), tir.BufferStore, simple_mode=True)] == [False]


def test_a_ragged_serial_loop_is_shortened_and_not_guarded():
    A, B = chain((100,), 1, lambda T, i: T[i] + 1)
    s = te.create_schedule(B.op)
    s[B].split(B.op.axis[0], 8)
    assert not nodes(s, [A, B], tir.IfThenElse)


@pytest.mark.parametrize("size", [37, 1000, te.var("n")])
def test_a_whole_axis_of_any_length_is_vectorized(size):
    A, B = chain((size,), 1, lambda T, i: T[i] + i)
    s = te.create_schedule(B.op)
    s[B].vectorize(B.op.axis[0])
    assert all("x" in store.value.dtype for store in nodes(s, [A, B], tir.BufferStore))
    a = integers(size if isinstance(size, int) else 21)
    run(s, [A, B], [a], a + np.arange(len(a)))


def test_the_hot_loop_of_a_ragged_product_has_only_registers_and_no_masks():
    A, B, C = product(100, 100, 100, "float32")
    s = te.create_schedule(C.op)
    panel, tile = s.cache_read(B, "local", [C]), s.cache_write(C, "local")
    io, jo, ii, ji = s[C].tile(*C.op.axis, 4, 16)
    s[C].reorder(jo, io)
    s[panel].compute_at(s[C], jo)
    s[tile].compute_at(s[C], io)
    s[tile].reorder(*C.op.reduce_axis, *tile.op.axis)
    for stage, row, column in (s[C], ii, ji), (s[tile], *tile.op.axis):
        stage.unroll(row)
        stage.vectorize(column)
    s[panel].vectorize(panel.op.axis[1])
    body = prepare_kernel(tvmlite.lower(s, [A, B, C])["main"], 16).body
    (hot,) = [loop for loop in collect(body, tir.For) if loop.loop_var.name == "k"]
    assert [store.buffer.scope() for store in collect(hot, tir.BufferStore)] == ["register"] * 4
    assert all(load.predicate is None for load in collect(hot, tir.BufferLoad))
    a, b = integers(100, 100, dtype="float32"), integers(100, 100, dtype="float32")
    run(s, [A, B, C], [a, b], a @ b)


@pytest.mark.parametrize("dtype, lanes", [("int8", 16), ("float32", 8), ("float64", 4)])
def test_a_square_tile_of_gathers_becomes_plain_loads(dtype, lanes):
    A = te.placeholder((37, 32), dtype)
    B = te.compute((32, 37), lambda i, j: A[j, i])
    s = te.create_schedule(B.op)
    _, _, row, column = s[B].tile(*B.op.axis, lanes, lanes)
    s[B].unroll(row)
    s[B].vectorize(column)
    assert all(load.indices[0].stride == 1 for load in nodes(s, [A, B], tir.BufferLoad))
    a = integers(37, 32, dtype=dtype)
    run(s, [A, B], [a], a.T)


@pytest.mark.parametrize(
    "step, expected",
    [
        (lambda p, i: p.__setitem__(i + 1, p[i] + 1), np.arange(9)),
        (lambda p, i: p.__setitem__(i // 2, p[i // 2] + 1), [2, 2, 2, 2, 0, 0, 0, 0, 0]),
        (lambda p, i: p.__setitem__(0, p[0] + i), [28, 0, 0, 0, 0, 0, 0, 0, 0]),
        (lambda p, i: p.__setitem__(0, p[0] * 2 + 1), [255, 0, 0, 0, 0, 0, 0, 0, 0]),
    ],
)
def test_lanes_that_depend_on_each_other_give_the_serial_result(step, expected):
    def write(ins, outs):
        ib = tir.ir_builder.create()
        p = ib.buffer_ptr(outs[0])
        with ib.for_range(0, 9) as i:
            p[i] = 0
        with ib.for_range(0, 8, kind="vectorize") as i:
            step(p, i)
        return ib.get()

    run(None, [te.extern((9,), [], write, dtype="int32")], [], np.int32(expected))
