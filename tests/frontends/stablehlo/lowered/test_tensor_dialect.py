"""The tensor dialect against NumPy."""

import re

import numpy as np
import pytest
from support.mlir_text import assert_mlir_reads_the_same, assert_same, compiled, imported, main

from tvmlite import TVMError

X = np.arange(24, dtype="int64").reshape(4, 6)
BLOCK = "%s = tensor.extract_slice %x[0, 0] [2, 3] [1, 1] : T to <2x3>\n"


def updated(index, value):
    result = X.copy()
    result[index] = value
    return result


def spelled(body, result, kind="?x?"):
    """Return a main of the matrix %x, whose type is T, and of the index %n. <2x3> is short for a tensor type."""
    constants = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"
    text = main("%x: T, %n: index", constants + body, r=f"<{result}>").replace("T", f"<{kind}>")
    return re.sub(r"<([\dx?]+)>", r"tensor<\1xindex>", text).replace("<>", "tensor<index>")


CASES = [
    ("%e = tensor.extract %x[%n, %c1] : T\n%r = tensor.from_elements %e : <>", "", X[2, 1]),
    ("%r = tensor.insert %n into %x[%c1, %n] : T", None, updated((1, 2), 2)),
    ("%d = tensor.dim %x, %c1 : T\n%r = tensor.from_elements %d, %n, %c0, %c1 : <2x2>", "2x2", [[6, 2], [0, 1]]),
    ("%a = arith.subi %n, %c1 : index\n%d = tensor.dim %x, %a : T\n%r = tensor.splat %n[%d] : <?>", "?", [2] * 6),
    ("%r = tensor.extract_slice %x[1, 0] [2, 3] [2, 2] : T to <2x3>", "2x3", X[1::2, ::2]),
    ("%r = tensor.extract_slice %x[%n, %c1] [1, %n] [1, %n] : T to <?>", "?", X[2, 1:5:2]),
    ("%r = tensor.extract_slice %x[0, %n] [%n, 1] [1, 1] : T to <?x1>", "?x1", X[:2, 2:3]),
    ("%r = tensor.extract_slice %x[%n, 0] [%c0, 6] [1, 1] : T to <?x6>", "?x6", X[:0]),
    (
        BLOCK + "%r = tensor.insert_slice %s into %x[%n, 1] [2, 3] [1, %n] : <2x3> into T",
        None,
        updated(np.s_[2:, 1::2], X[:2, :3]),
    ),
    (
        "%s = tensor.splat %n : <4>\n%r = tensor.insert_slice %s into %x[0, %n] [4, 1] [1, 1] : <4> into T",
        None,
        updated(np.s_[:, 2], 2),
    ),
    ("%y = tensor.cast %x : T to <?x?>\n%r = tensor.collapse_shape %y [[0, 1]] : <?x?> into <?>", "?", X.ravel()),
    (
        "%y = tensor.cast %x : T to <?x?>\n%d = tensor.dim %x, %c0 : T\n"
        "%r = tensor.expand_shape %y [[0], [1, 2]] output_shape [%d, %n, 3] : <?x?> into <?x?x3>",
        "?x?x3",
        X.reshape(4, 2, 3),
    ),
    (
        "%m = arith.constant 12 : index\n%s = tensor.from_elements %n, %m : <2>\n"
        "%r = tensor.reshape %x(%s) : (T, <2>) -> <?x?>",
        "?x?",
        X.reshape(2, 12),
    ),
    ("%r = tensor.concat dim(1) %x, %x : (T, T) -> <?x?>", "?x?", np.hstack([X, X])),
    (
        "%r = tensor.pad %x low[%c1, 0] high[%c0, %n] "
        "{ ^bb0(%i: index, %j: index): tensor.yield %n : index } : T to <?x?>",
        "?x?",
        np.pad(X, [(1, 0), (0, 2)], constant_values=2),
    ),
    (
        "%r = tensor.pad %x low[%c1, %c0] high[0, 0] "
        "{ ^bb0(%i: index, %j: index): tensor.yield %j : index } : T to <?x?>",
        "?x?",
        np.vstack([np.arange(6), X]),
    ),
    (
        "%r = tensor.generate %n { ^bb0(%i: index, %j: index):\n"
        "%e = tensor.extract %x[%j, %i] : T\n tensor.yield %e : index } : <?x3>",
        "?x3",
        X[:3, :2].T,
    ),
]


@pytest.mark.parametrize("kind", ["4x6", "?x?"])
@pytest.mark.parametrize(("body", "result", "expected"), CASES)
def test_an_operation(body, result, expected, kind):
    assert_same(compiled(spelled(body, kind if result is None else result, kind))(X, 2), expected)


@pytest.mark.parametrize(("body", "result", "expected"), CASES)
def test_mlir_prints_the_same_operation(body, result, expected):
    assert_mlir_reads_the_same(spelled(body, "?x?" if result is None else result))


def test_the_spellings_of_2022():
    text = """func @f(%view: !hal.buffer_view) -> !hal.buffer_view {
      %n = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
      %x = hal.tensor.import %view : !hal.buffer_view -> tensor<?xi32>{%n}
      %one = arith.constant 1 : i32
      %empty = linalg.init_tensor [%n, 2] : tensor<?x2xi32>
      %ones = linalg.fill(%one, %empty) : i32, tensor<?x2xi32> -> tensor<?x2xi32>
      %y = "tensor.insert_slice"(%x, %ones, %n) {operand_segment_sizes = dense<[1, 1, 0, 1, 0]> : vector<5xi32>,
        static_offsets = [0, 1], static_sizes = [-1, 1], static_strides = [1, 1]}
        : (tensor<?xi32>, tensor<?x2xi32>, index) -> tensor<?x2xi32>
      %z = linalg.tensor_expand_shape %y [[0, 1], [2]] : tensor<?x2xi32> into tensor<2x?x2xi32>
      %r = hal.tensor.export %z : tensor<2x?x2xi32>{%n} -> !hal.buffer_view
      return %r : !hal.buffer_view
    }"""
    assert compiled(text)(np.int32([5, 6, 7, 8])).tolist() == [[[1, 5], [1, 6]], [[1, 7], [1, 8]]]


@pytest.mark.parametrize(
    ("body", "result", "message"),
    [
        ("%e = tensor.extract %x[%n, %c1] : T\n%r = tensor.from_elements %e : <>", "", "out of range for axis 0"),
        ("%r = tensor.insert %n into %x[%c1, %n] : T", "?x?", "out of range for axis 1 of size 6"),
        ("%r = tensor.extract_slice %x[0, %n] [1, 2] [1, 1] : T to <2>", "2", "out of range for axis 1"),
        ("%r = tensor.extract_slice %x[0, 0] [1, 3] [1, %n] : T to <3>", "3", "lie .* apart|negative"),
        (BLOCK + "%r = tensor.insert_slice %s into %x[%n, 1] [2, 3] [1, 1] : <2x3> into T", "?x?", "out of range"),
        ("%d = tensor.dim %x, %n : T\n%r = tensor.from_elements %d : <>", "", "out of range"),
    ],
)
def test_a_place_outside_is_an_error(body, result, message):
    model = compiled(spelled(body, result))
    for n in -1, 6, 2**32, 2**63 - 1, -(2**63):
        with pytest.raises(TVMError, match=message):
            model(X, n)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%r = tensor.extract %x[%n] : T", "index operands must be 2, got 1"),
        ("%r = tensor.extract_slice %x[3, 0] [2, 6] [1, 1] : T to <2x6>", "axis 0 has no slice 3:5:1"),
        ("%r = tensor.extract_slice %x[0, 0] [2, 3] [1, 1] : T to <6>", r"sizes \(2, 3\) cannot have the shape \(6\)"),
        ("%r = tensor.collapse_shape %x [[1, 0]] : T into <24>", "must divide 2 axes into 1 runs"),
        ("%r = tensor.expand_shape %x [[0], [1, 2]] : T into <4x2x2>", r"must have the shape \(4, 4\)"),
        ("%r = tensor.from_elements %n : <2>", "needs 2 elements, got 1"),
        ("%r = tensor.empty() : <?>", "index operands must be 1, got 0"),
    ],
)
def test_a_wrong_operation_is_named_with_its_place(body, message):
    with pytest.raises(TVMError, match=rf"^line 4, column 6: tensor\.\w+: .*{message}"):
        imported(spelled(f"{body} \n%s = tensor.cast %x : T to T", "4x6", "4x6").replace("return %r", "return %s"))
