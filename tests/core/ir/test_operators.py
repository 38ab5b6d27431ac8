import operator

import numpy as np
import pytest

import tvmlite as tvm
from tvmlite import te, tir

x, y = te.var("x"), te.var("y")


def value_of(dtype):
    return te.var("v", dtype)


@pytest.mark.parametrize(
    "a, b, expected",
    [
        ("int8", "int16", "int16"),
        ("int32", "uint32", "uint32"),
        ("int64", "uint32", "int64"),
        ("uint8", "int32", "int32"),
        ("bool", "int8", "int8"),
        ("int64", "float16", "float16"),
        ("float16", "float64", "float64"),
        ("int32", "int64", "int64"),
        ("float32x4", "int32", "float32x4"),
        ("int8x4", "float64", "float64x4"),
    ],
)
def test_promotion(a, b, expected):
    assert (value_of(a) + value_of(b)).dtype == (value_of(b) * value_of(a)).dtype == expected


@pytest.mark.parametrize(
    "dtype, literal, expected",
    [("int8", 1, "int32"), ("int32", 2**40, "int64"), ("int32", 0.5, "float32"), ("int8", np.int8(1), "int8")],
)
def test_literals(dtype, literal, expected):
    assert (value_of(dtype) + literal).dtype == (literal - value_of(dtype)).dtype == expected


def test_a_literal_beside_a_float64_keeps_its_digits():
    assert (value_of("float64") * 0.1).b.value == 0.1 != (value_of("float32") * 0.1).b.value


@pytest.mark.parametrize(
    "value, dtype",
    [(True, "bool"), (1, "int32"), (2**31, "int64"), (2**63, "uint64"), (1.0, "float32"), (1e300, "float64")],
)
def test_a_constant_is_as_wide_as_it_must_be(value, dtype):
    assert (tir.const(value).dtype, tir.const(value).value) == (dtype, value)


def test_identities_fold_on_integers():
    for folded in x + 0, 0 + x, x - 0, x * 1, x // 1, te.min(x, x), te.if_then_else(True, x, y):
        assert folded.same_as(x)
    assert (x * 0).value == (x % 1).value == 0
    assert isinstance(x - x, tir.Sub) and isinstance((x + 1 + 2).a, tir.Add)


def test_nothing_folds_that_would_change_a_float_or_drop_an_effect():
    v, call = value_of("float32"), tir.call_extern("int32", "f")
    assert [type(node) for node in (v * 0, v + 0, 0 / v, call * 0)] == [tir.Mul, tir.Add, tir.Div, tir.Mul]


def test_comparisons_are_nodes_and_identity_tests():
    assert isinstance(x == y, tir.EQ) and isinstance(x.equal(x), tir.EQ)
    assert x + 1 == x + 1 and x != y
    assert te.placeholder((4,)).shape[0] == 4 and {4: "found"}[tir.const(4)] == "found"


@pytest.mark.parametrize(
    "mistake, error",
    [
        (lambda: x / y, RuntimeError),
        (lambda: bool(x < y), ValueError),
        (lambda: x and y, ValueError),
        (lambda: value_of("float32") // 2, TypeError),
        (lambda: value_of("float32") << 1, TypeError),
        (lambda: value_of("int8x2") + value_of("int8x4"), TypeError),
        (lambda: te.all(x), TypeError),
        (lambda: tir.const(300, "uint8"), ValueError),
        (lambda: tir.const("3"), TypeError),
        (lambda: x.astype("int7"), ValueError),
    ],
)
def test_mistakes_raise_both_types(mistake, error):
    with pytest.raises(error) as raised:
        mistake()
    assert isinstance(raised.value, tvm.TVMError)


@pytest.mark.parametrize("op", [operator.add, operator.mul, operator.lt, operator.and_, operator.rshift])
def test_axes_and_elements_act_as_expressions(op):
    axis, element = te.reduce_axis((0, 4)), te.placeholder((4,), "int32")[x]
    assert op(axis, element).same_as(op(axis.var, element.asobject()))
    assert op(np.int32(3), axis).same_as(op(3, axis.var))
