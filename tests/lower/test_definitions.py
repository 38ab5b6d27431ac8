import itertools

import numpy as np
import pytest
from support.kernels import chain, integers, run

import tvmlite
from tvmlite import te, tir


@pytest.fixture
def tick():
    """A call that gives 1, then 2, and so on."""
    counter = itertools.count(1)
    tvmlite.register_func("definitions.tick", lambda: next(counter), override=True)
    return lambda: tir.call_packed("definitions.tick")


@pytest.mark.parametrize("inline", [False, True])
def test_placing_a_stage_does_not_repeat_its_effects(tick, inline):
    B = te.compute((4,), lambda i: tick(), "B")
    C = te.compute((4,), lambda i: B[i] * 10 + B[3 - i], "C")
    s = te.create_schedule(C.op)
    s[B].compute_inline() if inline else s[B].compute_at(s[C], C.op.axis[0])
    run(s, [C], [], np.array([14, 23, 32, 41]))


@pytest.mark.parametrize("inline", [False, True])
def test_an_index_with_effects_is_evaluated_once(tick, inline):
    squares = te.compute((5,), lambda i: i * i, "squares")
    C = te.compute((4,), lambda i: squares[tick()], "C")
    s = te.create_schedule(C.op)
    if inline:
        s[squares].compute_inline()
    run(s, [C], [], np.array([1, 4, 9, 16]))


LARGEST = te.comm_reducer(lambda x, y: tir.Select(x > y, x, y), lambda dtype: 0)


@pytest.mark.parametrize(
    "same",
    [
        te.abs,
        lambda x: tir.ceildiv(x * 2, 2),
        lambda x: LARGEST(x, axis=te.reduce_axis((0, 1))),
    ],
)
def test_a_formula_does_not_repeat_the_effects_of_its_operand(tick, same):
    run(None, [te.compute((3,), lambda i: same(tick()))], [], np.array([1, 2, 3]))


@pytest.mark.parametrize("vectorize", [False, True])
def test_a_long_chain_of_padded_stencils_inlines(vectorize):
    tensors = chain((8,), 20, lambda T, i: te.if_then_else(i > 0, T[i - 1], 0) + T[i])
    s = te.create_schedule(tensors[-1].op)
    te.schedule.AutoInlineInjective(s)
    if vectorize:
        s[tensors[-1]].vectorize(tensors[-1].op.axis[0])
    expected = a = integers(8)
    for _ in range(20):
        expected = expected + np.pad(expected[:-1], (1, 0))
    run(s, [tensors[0], tensors[-1]], [a], expected)


def test_branches_that_share_a_checked_operand_do_not_double():
    A = te.placeholder((4,), "int32", "A")

    def follow(i):
        place = A[i]
        for _ in range(40):
            place = te.if_then_else(A[i] > 1, A[place], place)
        return place

    B = te.compute((4,), follow)
    s = te.create_schedule(B.op)
    s[B].vectorize(B.op.axis[0])
    run(s, [A, B], [np.array([1, 0, 3, 2], "int32")], np.array([1, 0, 3, 2]))


def test_a_producer_is_placed_under_a_reader_that_has_a_let():
    A, doubled = chain((8,), 1, lambda T, i: T[i] * 2)
    even = te.var("even")
    C = te.compute((4,), lambda i: tir.Let(even, i * 2, doubled[even] + doubled[even + 1]))
    s, a = te.create_schedule(C.op), integers(8)
    s[doubled].compute_at(s[C], C.op.axis[0])
    run(s, [A, C], [a], 2 * (a[::2] + a[1::2]))


def test_imported_code_outlives_the_loop_that_named_it():
    A, B = chain((4,), 1, lambda T, i: tir.call_pure_extern("int32", "twice", T[i]))
    s, a = te.create_schedule(B.op), integers(4)
    s[B].pragma(B.op.axis[0], "import_llvm", "define i32 @twice(i32 %x) {\n %y = add i32 %x, %x\n ret i32 %y\n}")
    s.cache_write(B, "local")
    run(s, [A, B], [a], 2 * a)


def test_a_shape_that_is_read_from_a_tensor_is_refused():
    N = te.placeholder((1,), "int32", "N")
    counts = te.compute((N[0],), lambda i: i, "counts")
    first = te.compute((1,), lambda i: counts[0])
    with pytest.raises(tvmlite.TVMError, match="'counts' is read from a tensor"):
        tvmlite.lower(te.create_schedule(first.op), [N, first])


@pytest.mark.parametrize("how", ["plain", "rfactor", "cache_write", "automatic"])
def test_a_reducer_may_depend_on_the_element(how):
    A, floors, k = te.placeholder((5, 40), "int32"), te.placeholder((5,), "int32"), te.reduce_axis((0, 40))
    doubled, a, f = te.compute((5,), lambda i: floors[i] * 2), abs(integers(5, 40)), abs(integers(5))

    def row(i):
        capped_sum = te.comm_reducer(lambda x, y: te.min(x + y, doubled[i] * 20 + i), lambda dtype: te.min(i, 0))
        return capped_sum(A[i, k], axis=k)

    B = te.compute((5,), row)
    s = te.auto_schedule(B) if how == "automatic" else te.create_schedule(B.op)
    if how == "rfactor":
        s.rfactor(B, s[B].split(k, 3)[1])
    if how == "cache_write":
        s[B].split(B.op.axis[0], 2)
        s.cache_write(B, "local")
        s[doubled].compute_inline()
    run(s, [A, floors, B], [a, f], np.minimum(a.sum(1), f * 40 + np.arange(5)))


def test_a_float_in_the_shape_of_a_compute_is_truncated():
    assert [int(size) for size in te.compute((25 / 8, 2), lambda i, j: i + j).shape] == [3, 2]
    with pytest.raises(tvmlite.TVMError, match="shape"):
        te.compute((float("nan"),), lambda i: i)
