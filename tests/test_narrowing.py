"""A constant or a size that its integer type cannot hold is refused, wherever it is written."""

import numpy as np
import pytest
from support.graphs import ANY, module, tensor
from support.operators import check, refused_when_called

import tvmlite
from tvmlite import relay, te, tir, topi

BYTES, WORDS, k = te.placeholder((4,), "int8"), te.placeholder((4,), "uint32"), te.reduce_axis((0, 4))
SIZE = te.placeholder((300,)).shape[0]


def store(value):
    ib = tir.ir_builder.create()
    ib.allocate("int8", 1)[0] = value


@te.hybrid.script
def store_in_a_script(a, value):
    out = output_tensor((1,), a.dtype)  # noqa: F821
    out[0] = value
    return out


@te.hybrid.script
def assign_in_a_script(a, value):
    out = output_tensor((1,), a.dtype)  # noqa: F821
    x = a[0]
    for _ in range(4):
        x = value
    out[0] = x
    return out


TAKERS_OF_INT8 = {
    "tir.const": lambda value: tir.const(value, "int8"),
    "IntImm": lambda value: tir.IntImm("int8", value),
    "relay.const": lambda value: relay.const([[0, value]], "int8"),
    "relay.const of an array": lambda value: relay.const(np.int64([value]), "int8"),
    "relay.const of an NDArray": lambda value: relay.const(tvmlite.nd.array(np.int32([value])), "int8"),
    "a builder's store": store,
    "a builder's store of a size": lambda value: store(SIZE + (value - 300)),
    "BufferStore": lambda value: tir.BufferStore(tir.decl_buffer((1,), "int8"), SIZE + (value - 300), [0]),
    "a script's store": lambda value: store_in_a_script(BYTES, value),
    "a script's scalar": lambda value: assign_in_a_script(BYTES, value),
    "init": lambda value: te.sum(BYTES[k], axis=k, init=value),
    "identity": lambda value: te.comm_reducer(te.min, lambda dtype: value)(BYTES[k], axis=k),
    "full": lambda value: topi.full((2,), "int8", value),
    "full of a float": lambda value: topi.full((2,), "int8", float(value)),
    "full_like": lambda value: topi.full_like(BYTES, np.int64(value)),
    "relay.full": lambda value: relay.full(value, (2,), "int8"),
    "one_hot": lambda value: topi.one_hot(BYTES, 1, value, 3, 0, "int8"),
    "pad": lambda value: topi.nn.pad(BYTES, [1], pad_value=value),
    "dilate": lambda value: topi.nn.dilate(BYTES, [2], value),
    "clip": lambda value: topi.clip(BYTES, value, value),
    "clip by constants": lambda value: topi.clip(BYTES, np.int64(value), tir.const(value)),
    "arange from": lambda value: topi.arange(value, 0, -np.sign(value), "int8"),
    "arange to": lambda value: topi.arange(0, value + np.sign(value), np.sign(value), "int8"),
}


@pytest.mark.parametrize("name", TAKERS_OF_INT8)
def test_a_constant_must_fit(name):
    for value in -128, 127:
        TAKERS_OF_INT8[name](value)
    for value in -129, 128:
        with pytest.raises(tvmlite.TVMError, match="fit in int8|cannot hold"):
            TAKERS_OF_INT8[name](value)


@pytest.mark.parametrize("value", [2**31, [0, -(2**31) - 1], np.int64([2**40]), 2**64])
def test_a_graph_constant_must_fit_the_type_that_it_narrows_to(value):
    with pytest.raises(tvmlite.TVMError, match="cannot hold"):
        relay.const(value)


@pytest.mark.parametrize("make", [relay.const, relay.Constant, lambda array: tir.const(array[1])])
def test_a_constant_refuses_a_mask(make):
    with pytest.raises(tvmlite.TVMError, match="masked"):
        make(np.ma.array([1.0, 2.0], mask=[False, True]))


@pytest.mark.parametrize("combine", [te.max, lambda a, b: a > b, lambda a, b: b // a, lambda a, b: a + b])
def test_a_negative_literal_is_refused_beside_wide_unsigned_data(combine):
    with pytest.raises(tvmlite.TVMError, match="-1 does not fit in uint32"):
        combine(WORDS[0], -1)


@pytest.mark.parametrize("limits", [(-1000, 1000), (np.int64(-129), tir.const(300)), (-np.inf, 1e9)])
def test_a_limit_that_cannot_be_reached_changes_nothing(limits):
    x = np.int8([-128, 0, 127])
    check(lambda a: topi.clip(a, *limits), x, x)


FILLERS = {
    "full": (lambda x, value: relay.full(value, (2,), "int8"), [-7, -7]),
    "full_like": (relay.full_like, [-7, -7]),
    "pad": (lambda x, value: relay.nn.pad(x, [(1, 0)], value), [-7, 0, 1]),
    "one_hot": (lambda x, value: relay.one_hot(x, value, 0, 1, 0, "int8"), [[-7, 0]]),
    "arange": (lambda x, value: relay.arange(value, relay.const(-5, "int64"), dtype="int8"), [-7, -6]),
}


@pytest.mark.parametrize("name", FILLERS)
def test_a_value_that_fills_a_tensor_is_checked_when_it_is_known(name):
    (fill, expected), x, value = FILLERS[name], tensor("x", 2, dtype="int8"), tensor("value", dtype="int64")
    model = tvmlite.compile(module([x, value], fill(x, value)))
    assert model(np.int8([0, 1]), np.int64(-7)).tolist() == expected
    with pytest.raises(tvmlite.TVMError, match="fit in int8"):
        model(np.int8([0, 1]), np.int64(-129))
    with pytest.raises(tvmlite.TVMError, match="fit in int8"):
        tvmlite.compile(module([x], fill(x, relay.const(-129, "int64"))))(np.int8([0, 1]))


@pytest.mark.parametrize(
    "op",
    [
        lambda a: topi.shape(a, "int8"),
        lambda a: topi.ndarray_size(a, "int8"),
        lambda a: topi.full((1,), "int8", a.shape[0]),
        lambda a: topi.arange(1, a.shape[0] + 1, dtype="int8"),
    ],
)
def test_a_symbolic_size_must_fit(op):
    refused_when_called("fit in int8", op, np.zeros(128, "float32"))


@pytest.mark.parametrize("length", [2**31, ANY])
def test_shape_of_refuses_a_size_beyond_int32(length):
    x, huge = tensor("x", length, 0), np.zeros((2**31, 0), "float32")
    assert tvmlite.compile(module([x], relay.shape_of(x, "int64")))(huge).tolist() == [2**31, 0]
    with pytest.raises(tvmlite.TVMError, match="2147483648 does not fit in int32"):
        tvmlite.compile(module([x], relay.shape_of(x)))(huge)


@te.hybrid.script
def length_in_a_script(a):
    out = output_tensor((1,), "int32")  # noqa: F821
    out[0] = a.shape[0]
    return out


def last_position(a):
    k = te.reduce_axis((a.shape[0] - 1, a.shape[0] + 1))
    return te.compute((1,), lambda _: te.max(k.var, axis=k))


def stored_length(a):
    return te.compute((1,), lambda _: a.shape[0])


@pytest.mark.parametrize("length_of", [stored_length, length_in_a_script, last_position])
def test_a_size_that_becomes_data_must_fit(length_of):
    A, out = te.placeholder((te.var("n"), 0)), np.zeros(1, "int32")
    B = length_of(A)
    kernel = tvmlite.build(te.create_schedule(B.op), [A, B])
    kernel(np.zeros((2**31 - 1, 0), "float32"), out)
    assert out == 2**31 - 1
    with pytest.raises(tvmlite.TVMError, match="int32 data of the size or position 2147483648"):
        kernel(np.zeros((2**31, 0), "float32"), out)


def test_arithmetic_on_positions_wraps_when_it_is_stored():
    check(lambda: te.compute((5,), lambda i: i * 1103515245), np.arange(5, dtype="int32") * np.int32(1103515245))


def test_an_arange_too_wide_to_count_is_refused():
    start, stop, step = (relay.var(name, "int64") for name in ("start", "stop", "step"))
    model = tvmlite.compile(tvmlite.IRModule.from_expr(relay.arange(start, stop, step, "int64")))
    assert model(-(2**61), 2**62, 2**61).tolist() == [-(2**61), 0, 2**61]
    with pytest.raises(tvmlite.TVMError, match="apart"):
        model(-(2**62) - 5, 2**62, 2**62)
    with pytest.raises(tvmlite.TVMError, match="apart"):
        topi.arange(-(2**62) - 5, 2**62, 2**62, "int64")


@pytest.mark.parametrize("formula", [lambda n, i: n - 1 - i, lambda n, i: n * 2, lambda n, i: te.max(n, 1) + i])
def test_a_size_must_fit_after_small_arithmetic(formula):
    n = te.size_var("n")
    empty, sizes = te.placeholder((n, 0), "int8"), te.compute((2,), lambda i: formula(n, i))
    kernel, out = tvmlite.build(te.create_schedule(sizes.op), [empty, sizes]), np.zeros(2, "int32")
    kernel(np.zeros((9, 0), "int8"), out)
    assert out.tolist() == [int(formula(9, i)) for i in range(2)]
    with pytest.raises(tvmlite.TVMError, match="int32"):
        kernel(np.zeros((2**31 + 7, 0), "int8"), out)


def test_a_product_of_an_axis_wraps():
    squares, out = te.compute((50_000,), lambda i: i * i), np.zeros(50_000, "int32")
    tvmlite.build(te.create_schedule(squares.op), [squares])(out)
    np.testing.assert_array_equal(out, np.arange(50_000, dtype="int32") ** 2)


def test_a_mask_behind_an_objects_own_conversion_is_refused():
    class Column:
        def __array__(self, dtype=None, copy=None):
            return np.ma.array([1.0, 2.0], mask=[False, True])

    with pytest.raises(tvmlite.TVMError, match="masked"):
        tvmlite.nd.array(Column())
