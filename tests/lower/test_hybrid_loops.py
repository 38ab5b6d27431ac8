# ruff: noqa: F821
import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.hybrid import check_script

import tvmlite as tvm
from tvmlite import te, tir
from tvmlite.te.hybrid import script

grid = np.random.default_rng(0).integers(1, 9, (7, 10), "int32")


@script
def flat_copy(a):
    out = output_tensor((a.shape[0] * a.shape[1],), "int32")
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i * a.shape[1] + j] = a[i, j]
    return out


@script
def gram(a):
    out = output_tensor((7, 7), "int32")
    for i in range(7):
        for j in range(7):
            total = 0
            for k in range(10):
                total += a[i, k] * a[j, k]
            out[i, j] = total
    return out


@script
def total(a):
    out = output_tensor((1,), "int32")
    for i in range(7):
        for j in range(10):
            out[0] += a[i, j]
    return out


@script
def triangle(a):
    out = output_tensor(a.shape, "int32")
    for i in range(7):
        for j in range(i, 10):
            out[i, j] = a[i, j]
    return out


@script
def shifted(a, di, dj):
    out = output_tensor((11, 14), "int32")
    for i in range(2, 9):
        for j in range(2, 12):
            out[i, j] = out[i + di, j + dj] * 3 + a[i - 2, j - 2]
    return out


def tile(stage, i, j, *_):
    io, jo, _, ji = stage.tile(i, j, 3, 4)
    stage.parallel(stage.fuse(io, jo))
    stage.vectorize(ji)


def swap(stage, i, j, *_):
    stage.reorder(j, i)


def split_both(stage, i, j):
    stage.parallel(stage.split(i, nparts=2)[0])
    stage.unroll(stage.split(j, 4)[1])


@pytest.mark.parametrize(
    "function, constants, schedule",
    [
        (flat_copy, (), tile),
        (gram, (), tile),
        (gram, (), lambda stage, i, j, k: stage.unroll(stage.split(k, 3)[1])),
        (total, (), swap),
        (total, (), lambda stage, i, j: stage.split(stage.fuse(stage.fuse(), i, j), 8)),
        (triangle, (), split_both),
        (shifted, (-1, -1), swap),
        (shifted, (-1, 1), lambda stage, i, j: stage.vectorize(j)),
        (shifted, (0, -1), lambda stage, i, j: stage.parallel(i)),
    ],
)
def test_legal_schedules(function, constants, schedule):
    check_script(function, grid, *constants, schedule=schedule)


@pytest.mark.parametrize(
    "function, constants, schedule, words",
    [
        (gram, (), lambda stage, i, j, k: stage.parallel(k), "parallel of 'k'.*'total'"),
        (gram, (), lambda stage, i, j, k: stage.reorder(k, j), "reorder 'k' and 'j'"),
        (gram, (), lambda stage, i, j, k: stage.fuse(j, k), "fuse 'j' and 'k'"),
        (total, (), lambda stage, i, j: stage.vectorize(j), "vectorize of 'j'"),
        (triangle, (), swap, "bounds of 'j' depend on 'i'"),
        (triangle, (), lambda stage, i, j: stage.fuse(i, j), "bounds of 'i.j.fused'"),
        (shifted, (-1, 1), swap, "reorder.*'out'"),
        (shifted, (0, 1), lambda stage, i, j: stage.reorder(*stage.split(j, 2)[::-1]), "reorder"),
    ],
)
def test_illegal_schedules(function, constants, schedule, words):
    with pytest.raises(tvm.TVMError, match=f"(?s){words}.*test_hybrid_loops.py"):
        check_script(function, grid, *constants, schedule=schedule)


@given(st.integers(-2, 2), st.integers(-2, 2), st.data())
def test_any_schedule_keeps_the_result_or_is_refused(di, dj, data):
    def schedule(stage, *axes):
        for primitive in data.draw(st.lists(st.sampled_from(["split", "fuse", "reorder"]), max_size=3)):
            leaves = stage.leaf_iter_vars
            if primitive == "split":
                stage.split(data.draw(st.sampled_from(leaves)), data.draw(st.integers(1, 4)))
            elif primitive == "fuse":
                stage.fuse(*leaves[-2:])
            else:
                stage.reorder(*data.draw(st.permutations(leaves)))
        if data.draw(st.booleans()):
            stage.vectorize(stage.leaf_iter_vars[-1])

    with contextlib.suppress(ValueError) if di or dj else contextlib.nullcontext():
        check_script(shifted, grid, di, dj, schedule=schedule)


def test_a_tensor_that_is_plainly_filled_is_not_zeroed_and_symbolic_rows_are_independent():
    @script
    def doubled(a):
        out = output_tensor(a.shape, "int32")
        for i in parallel(a.shape[0]):
            for j in range(a.shape[1]):
                out[i, j] = a[i, j] * 2
        return out

    A = te.placeholder((te.var("m"), te.var("n")), "int32")
    for B, stores in (doubled(A), 1), (flat_copy(A), 2):
        s, nodes = te.create_schedule(B.op), []
        s[B].parallel(B.op.axis[0])
        tir.stmt_functor.post_order_visit(tvm.lower(s, [A, B])["main"].body, nodes.append)
        assert sum(isinstance(node, tir.BufferStore) for node in nodes) == stores
