import copy
import functools
import pickle

import numpy as np
import pytest
from support.kernels import chain, integers, row_sums, run

import tvmlite
from tvmlite import te


def test_axes_are_named_after_the_parameters():
    def names(function, **options):
        return [axis.var.name for axis in te.compute((2, 3), function, **options).op.axis]

    assert names(lambda row, column: row) == ["row", "column"]
    assert names(lambda *index: index[0]) == ["i0", "i1"]
    assert names(lambda *index: index[0], varargs_names=["y", "x"]) == ["y", "x"]
    assert names(lambda i, j, scale=2: i * scale) == ["i", "j"]
    assert names(functools.partial(lambda scale, i, j: i * scale, 2)) == ["i", "j"]


def test_a_tuple_gives_tensors_of_one_op():
    A = te.placeholder((4,), "int32")
    P, Q = te.compute((4,), lambda i: (A[i] + 1, A[i].astype("float32")), name="C")
    assert (P.name, Q.name, Q.dtype, Q.value_index) == ("C.v0", "C.v1", "float32", 1)
    assert P.op is Q.op and P.op.output(1) == Q and P.op.input_tensors == [A]
    a = integers(4)
    run(None, [A, P, Q], [a], [a + 1, a])


def test_the_ways_to_read_a_tensor_agree():
    A, i, j = te.placeholder((3, 4)), te.var("i"), te.var("j")
    assert (A[i, j] + 1).same_as(A(i, j) + 1) and (A[i][j] + 1).same_as(A(i, j) + 1)
    scalar = te.placeholder(())
    assert (A[i, j] * scalar).same_as(A[i, j] * scalar()) and (scalar[()] + 1).same_as(scalar() + 1)


@pytest.mark.parametrize(
    "mistake, error, words",
    [
        (lambda A: A(0), ValueError, "needs 2 indices, got 1"),
        (lambda A: A[0, 0, 0], ValueError, "needs 2 indices, got 3"),
        (lambda A: A(0, 0.5), TypeError, "integer"),
        (lambda A: list(A), TypeError, "cannot be iterated"),
        (lambda A: te.placeholder((-1, 2), name="P"), ValueError, "'P'"),
        (lambda A: te.placeholder((2.5,), name="P"), TypeError, "'P'"),
        (lambda A: te.placeholder((2,), "float33"), ValueError, "float33"),
        (lambda A: te.compute((2, 2), lambda i: i), ValueError, "2 dimensions"),
        (lambda A: te.compute((2,), lambda i: None), TypeError, "NoneType"),
        (lambda A: te.compute((2,), lambda i: A[i]), ValueError, "needs 2 indices"),
        (lambda A: te.sum(A[0, 0], axis=[te.var()]), TypeError, "reduce_axis"),
        (lambda A: te.reduce_axis(5), TypeError, "begin, end"),
    ],
)
def test_a_bad_definition_is_refused(mistake, error, words):
    with pytest.raises(error, match=words) as caught:
        mistake(te.placeholder((3, 4), name="A"))
    assert isinstance(caught.value, tvmlite.TVMError)


def test_a_reduction_must_be_the_whole_body():
    A, k, _ = row_sums(3, 4)
    with pytest.raises(ValueError, match="whole body"):
        te.compute((3,), lambda i: te.sum(A[i, k], axis=k) + 1)
    with pytest.raises(ValueError, match="one call"):
        te.compute((3,), lambda i: (te.sum(A[i, k], axis=k), te.max(A[i, k], axis=k)))


def test_where_init_and_a_range_that_does_not_start_at_zero():
    A, bias, k = te.placeholder((3, 9), "int32"), te.placeholder((3,), "int32"), te.reduce_axis((2, 9))
    B = te.compute((3,), lambda i: te.sum(A[i, k], axis=k, where=A[i, k] > 0, init=bias[i]))
    a, b = integers(3, 9), integers(3)
    run(None, [A, bias, B], [a, b], np.maximum(a[:, 2:], 0).sum(1) + b)


def test_a_reducer_on_two_expressions_is_elementwise():
    A = te.placeholder((9,), "int32")
    a = integers(9)
    run(None, [A, te.compute((9,), lambda i: te.max(A[i], 2, -A[i]))], [a], np.maximum(abs(a), 2))


def test_a_reducer_keeps_the_type_of_what_it_reduces():
    product = te.comm_reducer(lambda x, y: x * y, lambda dtype: 1, "product")
    A, k = te.placeholder((5,), "int8"), te.reduce_axis((0, 5))
    a = np.int8([7, -9, 5, 3, 8])
    run(None, [A, te.compute((), lambda: product(A[k], axis=k))], [a], a.prod(dtype="int8"))


def test_a_tag_scope_tags_and_does_not_nest():
    @te.tag_scope("decorated")
    def declare():
        return te.compute((1,), lambda i: i)

    assert declare().op.tag == declare().op.tag == "decorated"
    with te.tag_scope("outer"):
        assert te.compute((1,), lambda i: i).op.tag == "outer"
        with pytest.raises(ValueError, match="nest"):
            declare()
        with pytest.raises(ValueError, match="own"):
            te.compute((1,), lambda i: i, tag="own")
    assert te.compute((1,), lambda i: i).op.tag == ""


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_schedule_is_duplicated_with_its_tensors(duplicate):
    A, B, C = chain((10,), 2, lambda T, i: T[i] * 2)
    s = te.create_schedule(C.op)
    s[B].compute_at(s[C], s[C].split(C.op.axis[0], 4)[0])
    s.cache_read(A, "local", [B])
    a = integers(10)
    run(*duplicate((s, [A, C])), [a], a * 4)


def test_a_chain_of_gathers_may_be_deep():
    A = te.placeholder((4,), "int32", "A")
    B = te.compute((4,), lambda i: functools.reduce(lambda place, _: A[place], range(5000), i))
    assert B.op.input_tensors == [A]


def test_integer_attributes_are_constants():
    attrs = te.compute((1,), lambda i: i, attrs={"one": 1, "sizes": [10, 12], "layout": "NCHW"}).op.attrs
    assert (attrs["one"].value, attrs["sizes"][1].value, attrs["layout"]) == (1, 12, "NCHW")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda A, k, B, s: te.sum(A[0, k], axis=0),
        lambda A, k, B, s: te.sum(A[0, k], axis=k.var),
        lambda A, k, B, s: te.sum(A[0, k]),
        lambda A, k, B, s: te.comm_reducer(3, 4),
        lambda A, k, B, s: te.compute((1,), lambda i: i, attrs=3),
        lambda A, k, B, s: te.extern((1,), [A], None),
        lambda A, k, B, s: te.extern((1,), [A], print, in_buffers=[3]),
        lambda A, k, B, s: te.decl_tensor_intrin(B.op, print, binds={A: 3}),
        lambda A, k, B, s: tvmlite.lower(s, [A, B], binds=[A]),
        lambda A, k, B, s: s[B].storage_align(B.op.axis[0], "4", 0),
        lambda A, k, B, s: s[B].pragma(k, 3),
        lambda A, k, B, s: s[B].pragma(k, "auto_unroll_max_step", "many"),
        lambda A, k, B, s: s.rfactor(B, k, 0.5),
    ],
)
def test_an_argument_of_the_wrong_type_is_our_error(mistake):
    A, k, B = row_sums(2, 3)
    with pytest.raises(TypeError) as caught:
        mistake(A, k, B, te.create_schedule(B.op))
    assert isinstance(caught.value, tvmlite.TVMError)


def test_an_operation_has_the_scalars_of_the_intrinsic_that_it_calls():
    X, scale = te.placeholder((4,), "int32"), te.var("scale")
    Y = te.compute((4,), lambda i: X[i] * scale)
    scaled = te.decl_tensor_intrin(Y.op, lambda ins, outs: 0, scalar_params=[scale])
    A = te.placeholder((3, 4), "int32")
    B = te.compute((3, 4), lambda i: scaled(A[i, 0:4], 7))
    assert B.op.intrinsic_scalars[scale].value == 7 and not Y.op.intrinsic_scalars
