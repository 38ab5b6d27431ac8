"""A stage that is neither an output nor an argument is checked and computed only where it is read."""

from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from support.kernels import chain, integers, nodes, run
from support.lowered import check_lowered
from support.schedules import Chain

import tvmlite
from tvmlite import te, tir, topi


def differences(n):
    """Return tensors of which the middle two are out of range in their first and last rows and columns."""
    A, k = te.placeholder((n, 6), "int32", "A"), te.reduce_axis((-1, 2), "k")
    B = te.compute((n, 6), lambda i, j: A[i + 1, j] - A[i - 1, j], "B")
    C = te.compute((n, 6), lambda i, j: te.sum(B[i, j + k], axis=k), "C")
    return A, B, te.compute((n - 2, 4), lambda i, j: C[i + 1, j + 1], "D")


@pytest.mark.parametrize("seed", range(80))
def test_no_schedule_evaluates_the_rest(seed):
    a, n = integers(7, 6), te.var("n")
    A, _, D = differences(n if seed % 2 else 7)
    computation = SimpleNamespace(outputs=[SimpleNamespace(tensor=D)], symbols=[], triangular=())
    schedule = Chain(computation, Random(seed), is_wild=False).apply()
    expected = sum((a[2:] - a[:-2])[:, k : k + 4] for k in range(3))
    check_lowered(tvmlite.lower(schedule, [A, D]), [a], expected, {n: 7})


def test_a_copy_of_an_inlined_stage_leaves_out_the_rest():
    A, a = te.placeholder((8,), "int32"), integers(8)
    B = te.compute((8,), lambda i: A[i - 1])
    C = te.compute((7,), lambda i: B[i + 1])
    s = te.create_schedule(C.op)
    s.cache_read(B, "local", [C])
    s[B].compute_inline()
    check_lowered(tvmlite.lower(s, [A, C]), [a], a[:7])


def test_what_is_read_or_passed_is_still_checked():
    A, B, D = differences(7)
    with pytest.raises(tvmlite.TVMError, match="'B' reads 'A' out of range"):
        tvmlite.lower(te.create_schedule(D.op), [A, B, D])
    n = te.var("n")
    shifted = te.compute((7,), lambda i: A[i + 1, 0], "shifted")
    head, a = te.compute((n,), lambda i: shifted[i]), integers(7, 6)
    kernel = run(None, [A, head], [a], a[1:, 0])
    with pytest.raises(tvmlite.TVMError, match="'shifted' reads 'A' out of range"):
        kernel(a, np.empty(7, "int32"))


def test_the_need_passes_through_the_operator_library_and_saves_the_memory():
    A, a = te.placeholder((8,), "int32"), integers(8)
    B = topi.strided_slice(te.compute((2**40,), lambda i: A[i - 3]) + 1, [3], [11])
    run(None, [A, B], [a], a + 1)
    assert [int(block.extents[0]) for block in nodes(te.create_schedule(B.op), [A, B], tir.Allocate)] == [8, 8]


def test_the_bounds_do_not_grow_along_a_chain():
    def length_of_text(links):
        n = te.var("n")
        tensors = chain((n,), links, lambda T, i: T[te.min(i + 1, n - 1)])
        return len(str(tvmlite.lower(te.create_schedule(tensors[-1].op), [tensors[0], tensors[-1]])))

    assert length_of_text(80) < 2.5 * length_of_text(40)


def test_an_index_from_data_is_checked_only_where_it_is_read():
    A, J = te.placeholder((4,), "int32"), te.placeholder((3,), "int32")
    B = te.compute((3,), lambda i: A[J[i]])
    C, a = te.compute((2,), lambda i: B[i]), integers(4)
    run(None, [A, J, C], [a, np.int32([3, 1, 99])], a[[3, 1]])


def test_a_scan_cell_may_read_the_previous_row_of_a_shorter_input():
    X, state, x = te.placeholder((5, 3), "int32"), te.placeholder((6, 3), "int32"), integers(5, 3)
    doubled = te.compute((6, 3), lambda t, i: X[t - 1, i] * 2)
    update = te.compute((6, 3), lambda t, i: state[t - 1, i] + doubled[t, i])
    sums = te.scan(te.compute((1, 3), lambda _, i: 0), update, state, [X])
    expected = np.vstack([[0, 0, 0], 2 * x.cumsum(0)])
    for place in lambda s: None, lambda s: s[doubled].compute_at(s[sums], sums.op.scan_axis):
        place(s := te.create_schedule(sums.op))
        check_lowered(tvmlite.lower(s, [X, sums]), [x], expected)


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("is_guarded", [True, False])
def test_padding_to_whole_tiles_keeps_its_intrinsic_where_it_is_in_range(is_guarded, is_cached):
    x = te.placeholder((4,), "int32")
    plus_one = te.decl_tensor_intrin(
        te.compute((4,), lambda i: x[i] + 1).op,
        lambda ins, outs: outs[0].vstore([0], ins[0].vload([0], "int32x4") + 1),
        default_buffer_params={"offset_factor": 1},
    )
    A, a = te.placeholder((6,), "int32"), integers(6)
    padded = te.compute((8,), lambda i: te.if_then_else(i < 6, A[i], 0) if is_guarded else A[i])
    B = te.compute((8,), lambda i: padded[i] + 1, "B")
    C = te.compute((6,), lambda i: B[i])
    s = te.create_schedule(C.op)
    tiled = s[s.cache_write(B, "local") if is_cached else B]
    tiled.tensorize(tiled.split(tiled.op.axis[0], 4)[1], plus_one)
    check_lowered(tvmlite.lower(s, [A, C]), [a], a + 1, {})
    sums = [store.value for store in nodes(s, [A, C], tir.BufferStore) if isinstance(store.value, tir.Add)]
    assert {value.dtype for value in sums} == ({"int32x4"} if is_guarded else {"int32x4", "int32"})
