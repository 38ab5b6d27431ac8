"""Loops, branches, storage and checks, and the rules on which values may be shared or moved."""

import numpy as np
import pytest
from support.back_ends import as_written, before_a_guard_page, build

import tvmlite
from tvmlite import TVMError, te, tir
from tvmlite._core.ir.intrinsics import checked, message

pytestmark = pytest.mark.parametrize("target", ["llvm", "c"])
i, j, n = (tir.Var(name, "int64") for name in "ijn")
A, B = tir.decl_buffer((8,), "int32", "A"), tir.decl_buffer((8,), "int32", "B")


def loop(var, extent, *body, start=0, kind=tir.ForKind.SERIAL):
    return tir.For(var, start, extent, kind, tir.SeqStmt(body))


def kernel_of(target, *body):
    """Return a function of n and the contents of A, which gives the contents of B."""
    kernel = build(as_written([n, A, B], tir.SeqStmt(body)), target=target)

    def run(size=0, a=range(8)):
        b = np.zeros(8, "int32")
        kernel(size, before_a_guard_page(np.int32(a)), b)
        return b.tolist()

    return run


def test_a_load_stays_in_a_loop_that_writes_its_storage(target):
    run = kernel_of(target, B.vstore(1, B[0] + 5), loop(i, 8, loop(j, 1, B.vstore(i, B[0] + 1))))
    assert run() == [1, 2, 2, 2, 2, 2, 2, 2]


def test_a_store_through_another_pointer_ends_a_loaded_value(target):
    view = tir.decl_buffer((1,), "int32")
    body = loop(i, 3, B.vstore(i + 1, B[0]), view.vstore(0, view[0] + 1), B.vstore(i + 5, B[0]))
    assert kernel_of(target, tir.LetStmt(view.data, B.access_ptr("rw"), body))() == [3, 0, 1, 2, 0, 1, 2, 3]


def test_no_load_leaves_its_guard_or_an_empty_loop(target):
    beyond = tir.BufferLoad(A, [8])
    run = kernel_of(
        target,
        loop(i, 4, loop(j, n, B.vstore(0, beyond))),
        loop(i, 4, tir.IfThenElse(n > i, B.vstore(1, beyond), None)),
        loop(i, 4, B.vstore(2, tir.if_then_else(n > i, beyond, 7))),
        loop(i, 4, tir.AssertStmt(n > -2, tir.StringImm("{stop}"), B.vstore(3, tir.BufferLoad(A, [-4 * n])))),
    )
    assert run(0) == [0, 0, 7, 0, 0, 0, 0, 0]
    assert run(-1) == [0, 0, 7, 4, 0, 0, 0, 0]
    with pytest.raises(TVMError, match="{stop}"):
        run(-2)


def test_the_bounds_of_a_loop_are_read_once(target):
    body = loop(i, B[0], B.vstore(0, B[0] + 1), B.vstore(1, B[1] + i.astype("int32")), start=B[0])
    assert kernel_of(target, B.vstore(0, 3), body)()[:2] == [6, 3 + 4 + 5]


def test_a_variable_that_is_bound_again_has_its_new_value(target):
    square = (i * i).astype("int32")
    inner = tir.SeqStmt([tir.LetStmt(i, n + 1, B.vstore(0, square)), B.vstore(1, square + tir.Let(i, n + 2, square))])
    assert kernel_of(target, tir.LetStmt(i, n, inner), loop(i, 3, B.vstore(2, square)))(5)[:3] == [36, 25 + 49, 4]


def test_registers_keep_their_values_through_loops_and_branches(target):
    state = tir.decl_buffer((2,), "int32")
    halve_or_triple = tir.IfThenElse(
        state[0] % 2 == 0, state.vstore(0, state[0] // 2), state.vstore(0, state[0] * 3 + 1)
    )
    steps = tir.While(state[0] > 1, tir.SeqStmt([halve_or_triple, state.vstore(1, state[1] + 1)]))
    body = tir.SeqStmt([state.vstore(0, A[i]), state.vstore(1, 0), steps, B.vstore(i, state[1])])
    assert kernel_of(target, loop(i, 8, tir.Allocate(state.data, "int32", [2], True, body)))() == [
        0,
        0,
        1,
        7,
        2,
        5,
        8,
        16,
    ]


def test_a_parallel_loop_sees_the_values_around_it(target):
    vector, flag = tir.Var("vector", "float32x3"), tir.Var("flag", "bool")
    value = tir.Select(flag, tir.Shuffle([vector], [2]).astype("int32"), A[0]) + (i * 2 + j).astype("int32")
    nest = loop(
        i, n, loop(j, 2, B.vstore(i * 2 + j, value), kind=tir.ForKind.PARALLEL), start=1, kind=tir.ForKind.PARALLEL
    )
    run = kernel_of(
        target, tir.LetStmt(vector, A.vload(3, "int32x3").astype("float32x3"), tir.LetStmt(flag, n > 2, nest))
    )
    assert run(3) == [0, 0, 7, 8, 9, 10, 11, 12]
    assert run(1) == [0, 0, 2, 3, 0, 0, 0, 0]
    assert run(-1) == [0] * 8


def test_a_vector_check_reports_its_first_failing_lane(target):
    values = A.vload(0, "int32x7")
    store = B.vstore(0, checked(values < 50, message("got {0} with n = {1}", values, n), values))
    run = kernel_of(target, loop(i, 2, store, kind=tir.ForKind.PARALLEL))
    assert run(0, [1, 2, 3, 4, 5, 6, 7, 99]) == [1, 2, 3, 4, 5, 6, 7, 0]
    with pytest.raises(TVMError, match="got 70 with n = 3"):
        run(3, [1, 2, 70, 4, 60, 6, 7, 8])


def test_an_allocation_that_fails_or_overflows_is_an_error(target):
    scratch = tir.decl_buffer((n * n,), "int32", "scratch")
    use = tir.IfThenElse(n > 0, tir.SeqStmt([scratch.vstore(n - 1, 5), B.vstore(0, scratch[n - 1])]), None)
    run = kernel_of(target, tir.Allocate(scratch.data, "int32", [n, n], True, use))
    assert [run(size)[0] for size in (300, 0, -(2**40))] == [5, 0, 0]
    for size in (2**28, 2**31, 2**32):
        with pytest.raises(TVMError, match=f"{size} x {size} elements of int32 for 'scratch'"):
            run(size)


def test_buffers_beyond_the_frame_come_from_the_arena(target):
    buffers = [tir.decl_buffer((6000,), "int32") for _ in range(8)]
    body = tir.SeqStmt(
        [
            *(loop(i, 6000, buffer.vstore(i, A[place])) for place, buffer in enumerate(buffers)),
            *(B.vstore(place, buffer[n]) for place, buffer in enumerate(buffers)),
        ]
    )
    for buffer in buffers:
        body = tir.Allocate(buffer.data, "int32", [6000], True, body)
    assert kernel_of(target, body)(5999) == list(range(8))
    source = tvmlite.build(as_written([n, A, B], body), target=target).get_source()
    assert source.count("alloca [24000" if target == "llvm" else "[6000];") in (1, 2)


def test_many_stages_and_deep_nests_build(target):
    nest = B.vstore(0, B[0] + 1)
    for depth in range(1200):
        nest = tir.IfThenElse(n > depth, nest, None)
    run = kernel_of(target, *(loop(i, 2, B.vstore(i + 1, B[i + 1] * 3 + stage)) for stage in range(60)), nest)
    expected = int(np.uint32(sum(stage * 3 ** (59 - stage) for stage in range(60)) % 2**32).view("int32"))
    assert run(1200)[:3] == [1, expected, expected]
    assert run(1199)[0] == 0


def test_branches_that_share_an_operand_do_not_double(target):
    value = A[0]
    for depth in range(60):
        value = tir.if_then_else(n > depth, value + A[1], value - 1)
    assert kernel_of(target, B.vstore(0, value))(45)[0] == 45 - 15


@pytest.mark.parametrize("name", ["int", "runtime", "M_PI", '*/ "x" \\ ??/ %v1 @a\n#define', "", "名前\0\udc80", "{0}"])
def test_any_string_is_a_name(name, target):
    size = te.var(name)
    X, I = te.placeholder((size,), name=name), te.placeholder((size,), "int32", name=name)
    Y = te.compute((size,), lambda i: X[I[i]] + 1, name=name)
    Z = te.compute((size,), lambda i: Y[i] * 2, name=name)
    kernel, z = build(te.create_schedule(Z.op), [X, I, Z], target, name=name), np.zeros(2, "float32")
    kernel(np.float32([1, 2]), np.int32([1, 0]), z)
    assert z.tolist() == [6, 4]
    assert kernel.get_source("asm" if target == "llvm" else "c").isascii()
    with pytest.raises(TVMError) as error:
        kernel(np.float32([1, 2]), np.int32([1, 77]), z)
    assert repr(name) in str(error.value) and "77" in str(error.value)


def test_each_copy_of_a_check_reports_its_own_values(target):
    def gathered(place):
        index = A[place].astype("int64")
        return checked(tir.all(index >= 0, index < 8), message("{0} at {1}", index, place), index)

    copies = [B.vstore(place, tir.BufferLoad(A, [gathered(place)])) for place in (0, 0, 1)]
    run = kernel_of(target, tir.IfThenElse(n > 0, B.vstore(2, gathered(2).astype("int32")), None), *copies)
    assert run(0, [1, 0, -5, 0, 0, 0, 0, 0])[:3] == [0, 1, 0]
    for size, a, text in (0, [-1, 0, 0], "-1 at 0"), (0, [0, 8, 0], "8 at 1"), (1, [9, 9, -5], "-5 at 2"):
        with pytest.raises(TVMError, match=text):
            run(size, a + [0] * 5)


def test_a_check_in_a_branch_does_not_serve_after_it(target):
    check = tir.AssertStmt(n != 3, tir.StringImm("three"), tir.Evaluate(0))
    run = kernel_of(target, tir.IfThenElse(A[1] > 5, check, None), check)
    with pytest.raises(TVMError, match="three"):
        run(3)


def test_the_test_of_a_range_fails_on_both_sides(target):
    def inside(limit):
        return tir.And(tir.LE(tir.const(0, "int32"), A[i]), tir.LT(A[i], limit)).astype("int32")

    a = np.int32([-(2**31), -3, -1, 0, 1, 4, 5, 2**31 - 1])
    assert kernel_of(target, loop(i, 8, B.vstore(i, inside(tir.const(5)))))(0, a) == list((a >= 0) & (a < 5))
    assert kernel_of(target, loop(i, 8, B.vstore(i, inside(A[1]))))(0, a) == [0] * 8
