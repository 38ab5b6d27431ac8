import numpy as np
import pytest

import tvmlite as tvm
from tvmlite import te, tir


def run(write, a, shape=None):
    """Run the statements that `write(ib, source, target)` emits."""

    def body(ins, outs):
        ib = tir.ir_builder.create()
        write(ib, ib.buffer_ptr(ins[0]), ib.buffer_ptr(outs[0]))
        return ib.get()

    A = te.placeholder(a.shape, a.dtype.name, "A")
    B = te.extern(shape or a.shape, [A], body, name="B")
    b = np.zeros(shape or a.shape, a.dtype)
    tvm.build(te.create_schedule(B.op), [A, B])(a, b)
    return b


@pytest.mark.parametrize("kind", ["serial", "parallel", "vectorize", "unroll"])
def test_one_index_is_flat_at_any_rank(kind):
    def write(ib, source, target):
        with ib.for_range(1, 12, kind=kind) as i:
            target[i] = source[i // 4, i % 4] + i

    a = np.arange(12, dtype="int32").reshape(3, 4)
    np.testing.assert_array_equal(run(write, a), a * 2)


def test_while_branches_and_local_storage():
    def collatz_steps(ib, source, target):
        with ib.for_range(0, 4) as i:
            value = ib.allocate("int32", 1, scope="local")
            value[0], target[i] = source[i], 0
            with ib.while_loop(value[0] > 1):
                with ib.if_scope(value[0] % 2):
                    value[0] = 3 * value[0] + 1
                with ib.else_scope():
                    value[0] //= 2
                target[i] += 1

    assert run(collatz_steps, np.int32([1, 6, 7, 27])).tolist() == [0, 8, 16, 111]


def test_let_holds_a_value_across_a_store():
    def write(ib, source, target):
        target[0] = source[0]
        held = ib.let("held", target[0])
        target[0] = 5
        target[1] = held

    assert run(write, np.float32([3, 0])).tolist() == [5, 3]


def test_a_pointer_reads_what_it_is_bound_to():
    def write(ib, source, target):
        rest = ib.pointer("float32")
        ib.emit(lambda body: tir.LetStmt(rest.asobject().data, source.asobject().access_ptr("r", offset=2), body))
        target[0] = rest[1]

    assert run(write, np.float32([0, 1, 2, 3]), (1,)).tolist() == [3]


def test_an_access_out_of_range_names_the_tensor():
    def write(ib, source, target):
        target[0] = source[source[0]]

    with pytest.raises(tvm.TVMError, match="'A'"):
        run(write, np.int32([[4, 0], [0, 0]]))


def test_new_scope_ends_an_allocation_and_loops_name_themselves():
    ib = tir.ir_builder.create()
    with ib.new_scope():
        ib.allocate("int8", 4)[0] = 1
    with ib.for_range(0, 2) as i, ib.for_range(0, 2) as j:
        ib.emit(tir.call_extern("int32", "f", i, j))
    assert [type(stmt) for stmt in ib.get()] == [tir.Allocate, tir.For]
    assert (i.name, j.name) == ("i", "j")


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda ib, p: p.__setitem__(0, 0.5), "int32.*float32"),
        (lambda ib, p: p.__setitem__(0, tir.const(1, "int8")), "int32.*int8"),
        (lambda ib, p: p[0, 0, 0], "2 indices, got 3"),
        (lambda ib, p: ib.for_range(0, 1, kind="fast"), "fast"),
        (lambda ib, p: ib.else_scope(), "if_scope"),
        (lambda ib, p: ib.scope_attr(te.thread_axis("thread"), "thread_extent", 4), "GPU"),
        (lambda ib, p: list(p), "for_range"),
    ],
)
def test_mistakes_are_named(mistake, words):
    ib = tir.ir_builder.create()
    with pytest.raises(tvm.TVMError, match=words):
        mistake(ib, ib.allocate("int32", (2, 2)))


def test_a_bare_pointer_as_a_parameter_takes_an_array_of_any_length():
    ib, count = tir.ir_builder.create(), te.var("count")
    out = ib.pointer("int32", "out")
    with ib.for_range(0, count) as i:
        out[i] = i
    kernel, array = tvm.build(tir.PrimFunc([out, count], ib.get())), np.zeros(4, "int32")
    kernel(array, 3)
    assert array.tolist() == [0, 1, 2, 0]
    with pytest.raises(tvm.TVMError, match="'out' out of range"):
        kernel(array, 5)


def test_a_function_keeps_the_handles_of_its_buffer_map():
    handle, buffer = tir.Var("a", "handle"), tir.decl_buffer((1,), "int32")
    function = tir.PrimFunc([handle], buffer.vstore(0, 7), buffer_map={handle: buffer}).with_attr("global_symbol", "f")
    assert function.params[0] is handle and function.buffer_map[handle] is buffer and function.span is None
    array = np.zeros(1, "int32")
    tvm.build(function)(array)
    assert array[0] == 7
