import numpy as np
import pytest
from support.kernels import integers, nodes, run

import tvmlite
from tvmlite import te, tir


def build(*args):
    return tvmlite.build(te.create_schedule(args[-1].op), list(args))


def checks(*args):
    found = nodes(te.create_schedule(args[-1].op), list(args), (tir.AssertStmt, tir.Call))
    return [node for node in found if isinstance(node, tir.AssertStmt) or node.op.name == "tir.checked"]


@pytest.mark.parametrize(
    "read, words",
    [
        (lambda A, i: A[i + 1, 0], "index 4 along axis 0"),
        (lambda A, i: A[-1, i], "index -1 along axis 0"),
        # The flat address would be in range.
        (lambda A, i: A[0, i + 2], "index 5 along axis 1"),
        (lambda A, i: te.if_then_else(i > 0, A[i - 2, 0], A[0, 0]), "'grid'"),
    ],
)
def test_a_certain_failure_is_refused_before_anything_is_written(read, words):
    A, out = te.placeholder((4, 5), "int32", "grid"), np.full(4, 7, "int32")
    with pytest.raises(tvmlite.TVMError, match=words):
        build(A, te.compute((4,), lambda i: read(A, i)))(integers(4, 5), out)
    assert (out == 7).all()


def test_sizes_decide_before_the_loops():
    n, m = te.var("n"), te.var("m")
    A = te.placeholder((n,), "int32", "signal")
    kernel = build(A, te.compute((m,), lambda i: A[2 * i]))
    a, out = integers(5), np.full(4, 7, "int32")
    kernel(a, out[:3])
    kernel(a[:0], out[:0])
    np.testing.assert_array_equal(out, [*a[::2], 7])
    out[:] = 7
    with pytest.raises(tvmlite.TVMError, match="'signal' out of range: index 6 along axis 0, where its size is 5"):
        kernel(a, out)
    assert (out == 7).all()


def test_what_is_proved_costs_nothing():
    n = te.var("n")
    A, index, k = te.placeholder((n,), "int32"), te.placeholder((n,), "int32"), te.reduce_axis((0, 3))
    assert not checks(A, te.compute((n - 2,), lambda i: te.sum(A[i + k], axis=k)))
    assert not checks(A, te.compute((n + 2,), lambda i: te.if_then_else(te.all(i >= 1, i <= n), A[i - 1], 0)))
    assert not checks(A, te.compute((n,), lambda i: te.sum(A[i - k], axis=k, where=k <= i)))
    table = te.placeholder((5,), "int32")
    assert not checks(table, index, te.compute((n,), lambda i: table[te.max(te.min(index[i], 4), 0)]))
    assert not checks(
        A, index, te.compute((n,), lambda i: te.if_then_else(te.all(index[i] >= 0, index[i] < n), A[index[i]], 0))
    )
    assert len(checks(A, index, te.compute((n,), lambda i: A[index[i]]))) == 1


@pytest.mark.parametrize("dtype, bad", [("int32", -1), ("int64", 2**32), ("uint8", 200), ("uint64", 2**64 - 1)])
@pytest.mark.parametrize("how", ["plain", "vector", "inline", "cache"])
def test_data_decides_in_the_loop_under_any_schedule(dtype, bad, how):
    T, index = te.placeholder((9,), "int32"), te.placeholder((11,), dtype)
    table = te.compute((9,), lambda i: T[0] + 1, "table")
    out = te.compute((11,), lambda i: table[index[i]])
    s = te.create_schedule(out.op)
    if how == "inline":
        s[table].compute_inline()
    stage = s[s.cache_write(out, "local")] if how == "cache" else s[out]
    if how != "plain":
        stage.vectorize(stage.split(stage.op.axis[0], 4)[1])
    t, picks = integers(9), np.full(11, 8, dtype)
    kernel = run(s, [T, index, out], [t, picks], np.full(11, t[0] + 1))
    picks[10] = bad
    with pytest.raises(tvmlite.TVMError, match="'table' out of range"):
        kernel(t, picks, np.empty(11, "int32"))


@pytest.mark.parametrize("is_vector", [False, True])
def test_select_and_all_guard_a_read_that_needs_it(is_vector):
    A = te.placeholder((8,), "int32")
    B = te.compute((8,), lambda i: tir.Select(i > 0, A[i - 1], 5) + te.all(i < 7, A[i + 1] > 0).astype("int32"))
    s = te.create_schedule(B.op)
    if is_vector:
        s[B].vectorize(B.op.axis[0])
    a = integers(8)
    run(s, [A, B], [a], np.r_[5, a[:-1]] + np.r_[a[1:] > 0, 0])


def test_a_sparse_product_checks_its_row_pointers():
    values, columns, starts, x = (
        te.placeholder((te.var(),), "int32", name) for name in ("values", "columns", "starts", "x")
    )

    def row(i):
        k = te.reduce_axis((starts[i], starts[i + 1]), "k")
        return te.sum(values[k] * x[columns[k]], axis=k)

    y = te.compute((starts.shape[0] - 1,), row)
    s = te.create_schedule(y.op)
    s[y].parallel(s[y].split(y.op.axis[0], 2)[0])
    s.rfactor(y, s[y].split(y.op.reduce_axis[0], 2)[1])
    inputs = [np.int32(part) for part in ([1, 2, 3, 4], [0, 2, 1, 2], [0, 3, 3, 4], [10, 20, 30])]
    kernel = run(s, [values, columns, starts, x, y], inputs, [np.int32([130, 0, 120])])
    inputs[2][3] = 5
    with pytest.raises(tvmlite.TVMError, match="'values'|'columns'"):
        kernel(*inputs, np.empty(3, "int32"))


def test_an_extern_may_not_write_outside_its_output():
    def write(ins, outs):
        ib = tir.ir_builder.create()
        source, target = ib.buffer_ptr(ins[0]), ib.buffer_ptr(outs[0])
        with ib.for_range(0, 4) as i:
            target[source[i]] = i
        return ib.get()

    A = te.placeholder((4,), "int32")
    kernel = run(None, [A, te.extern((4,), [A], write, "order")], [np.int32([3, 2, 1, 0])], np.int32([3, 2, 1, 0]))
    with pytest.raises(tvmlite.TVMError, match="writes 'order' out of range: index 4"):
        kernel(np.int32([0, 1, 2, 4]), np.empty(4, "int32"))


def test_a_name_with_braces_stays_text():
    A = te.placeholder((te.var(),), name="{0} {oops")
    with pytest.raises(tvmlite.TVMError, match=r"'\{0\} \{oops' out of range"):
        build(A, te.compute((2,), lambda i: A[i]))(np.zeros(1, "float32"), np.zeros(2, "float32"))
