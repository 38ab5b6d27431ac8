import numpy as np
import pytest
from support.kernels import chain, integers, run

import tvmlite
from tvmlite import te, tir, topi


def test_a_size_is_solved_from_a_formula_and_checked():
    n = te.size_var("n")
    A = te.placeholder((2 * n + 1,), "int32", "A")
    B = te.compute((n + 1,), lambda i: A[2 * i] + n, "B")
    a = integers(7)
    kernel = run(None, [A, B], [a], a[::2] + 3)
    with pytest.raises(tvmlite.TVMError, match=r"argument 'A'.* 5, got 6"):
        kernel(a[:6], np.empty(3, "int32"))
    with pytest.raises(tvmlite.TVMError, match=r"argument 'B'.* 4, got 5"):
        kernel(a, np.empty(5, "int32"))


def test_a_scalar_argument_may_also_be_a_size():
    n, scale = te.var("n"), te.var("scale", "float32")
    A = te.placeholder((n,))
    a = integers(5, dtype="float32")
    kernel = run(None, [n, scale, A, te.compute((n,), lambda i: A[i] * scale + n)], [5, 0.5, a], a / 2 + 5)
    with pytest.raises(tvmlite.TVMError, match="n"):
        kernel(4, 0.5, a, np.empty(5, "float32"))


def test_a_variable_without_a_value_is_named():
    A, k = te.placeholder((4,)), te.reduce_axis((0, 4), "stray")
    for body, name in (lambda i: A[i] * te.var("gain", "float32"), "gain"), (lambda i: A[i] + k, "stray"):
        B = te.compute((4,), body)
        with pytest.raises(tvmlite.TVMError, match=name):
            tvmlite.build(te.create_schedule(B.op), [A, B])


def test_bound_buffers_take_strides_and_broadcast():
    shapes = [[te.var() for _ in range(2)] for _ in range(3)]
    A, B = (te.placeholder(shape, "int32") for shape in shapes[:2])
    C = te.compute(shapes[2], lambda i, j: A[i, j] + B[i, j])
    binds = {
        A: tir.decl_buffer(A.shape, "int32", strides=[te.var(), te.var()]),
        B: tir.decl_buffer(B.shape, "int32", buffer_type="auto_broadcast"),
    }
    s = te.create_schedule(C.op)
    s[C].vectorize(C.op.axis[1])
    kernel, a, out = tvmlite.build(s, [A, B, C], binds=binds), integers(4, 3).T, np.empty((3, 4), "int32")
    for shape in (3, 4), (1, 4), (3, 1):
        b = integers(*shape)
        kernel(a, b, out)
        np.testing.assert_array_equal(out, a + b)
    with pytest.raises(tvmlite.TVMError):
        kernel(a, integers(2, 4), out)


def test_tensors_of_vectors():
    A, _, C = chain((3,), 2, lambda T, i: T[i] * 2 + 1, "float32x4")
    a, out = integers(3, 4, dtype="float32"), np.empty((3, 4), "float32")
    tvmlite.build(te.create_schedule(C.op), [A, C])(a, out)
    np.testing.assert_array_equal(out, a * 4 + 3)


def test_a_tensor_of_more_than_two_billion_elements():
    shape = (2**16 + 1, 2**15)
    A = te.placeholder(shape, "int8")
    B = te.compute((2,), lambda i: A[shape[0] - 1, shape[1] - 1 - i])
    # Pages that are never touched take no memory.
    a = np.zeros(shape, "int8")
    a[-1, -2:] = 5, 6
    run(None, [A, B], [a], np.int8([6, 5]))


@pytest.mark.parametrize("size", [2**25, 2**40])
def test_an_allocation_that_fails_is_an_error(size):
    n = te.var("n", "int64")
    huge = te.compute((n, n), lambda i, j: (i + j).astype("int32"), "huge")
    B = te.compute((1,), lambda _: huge[0, 0] + huge[n - 1, n - 1])
    kernel = run(None, [n, B], [3], np.int32([4]))
    with pytest.raises(tvmlite.TVMError, match="huge"):
        kernel(size, np.empty(1, "int32"))


def test_an_operator_refuses_its_inputs_before_the_size_of_its_output_is_checked():
    A = te.placeholder((1, 1, te.var("n")))
    B = topi.nn.pool1d(A, 5, 1, 1, (0, 0), "max")
    kernel, out = tvmlite.build(te.create_schedule(B.op), [A, B]), np.empty((1, 1, 1), "float32")
    with pytest.raises(tvmlite.TVMError, match="pool1d: a window of 5"):
        kernel(np.ones((1, 1, 2), "float32"), out)
    with pytest.raises(tvmlite.TVMError, match="axis 2 must be"):
        kernel(np.ones((1, 1, 6), "float32"), out)
