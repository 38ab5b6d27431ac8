"""Operators sized by values, called as a graph calls them: first the size function, then the definition."""

import itertools

import numpy as np
import pytest
from support.operators import Kernel, assert_same, sample

import tvmlite as tvm
from tvmlite import te, topi
from tvmlite._ops.base.registry import get_operator

X = sample((2, 3, 4))


def sized(name, *examples, **attributes):
    """Return a function of arrays like `examples`. It is given the sizes as the shape of one more array."""
    op = get_operator(name)
    sizes = Kernel(lambda *xs: op.sizes(*xs, **attributes), examples)
    marker = np.empty((1,) * int(sizes.outputs[0].shape[0]), "bool")
    flags = [False] * len(examples) + [True]
    kernel = Kernel(lambda *xs: op.define(*xs[:-1], **attributes, sizes=xs[-1].shape), [*examples, marker], flags)
    return lambda *arrays: kernel(*arrays, np.empty(sizes(*arrays), "bool"))


def scalars(values, dtype):
    return [np.array(value, dtype) for value in values]


def test_integer_arange():
    arange = sized("dyn.arange", *scalars((0, 0, 0), "int8"), dtype="int32")
    for bounds in (0, 7, 2), (9, 2, -3), (3, 3, 1), (5, 0, 1), (-128, 127, 100):
        assert_same(arange(*scalars(bounds, "int8")), np.arange(*bounds, dtype="int32"))
    with pytest.raises(tvm.TVMError, match="arange: the step must not be 0"):
        arange(*scalars((0, 4, 0), "int8"))


def test_float_arange():
    arange = sized("dyn.arange", *scalars((0, 0, 0), "float32"))
    for bounds in (0, 1, 0.1), (0, 1, 0.3), (2, -1, -0.7), (0, 0.3, 0.1), (1, 0, 0.5):
        assert_same(arange(*scalars(bounds, "float32")), np.arange(*bounds).astype("float32"), 1e-6)
    for bounds in (0, 1, 0), (0, np.inf, 1), (np.nan, 1, 1):
        with pytest.raises(tvm.TVMError, match="finite"):
            arange(*scalars(bounds, "float32"))


def test_reshape():
    reshape = sized("dyn.reshape", X, np.int64([0, 0]))
    for codes, shape in ((4, 6), (4, 6)), ((0, -1), (2, 12)), ((-1, 0), (8, 3)), ((-1, 1), (24, 1)):
        assert_same(reshape(X, np.int64(codes)), X.reshape(shape))
    for codes in (5, 5), (-1, -1), (5, -1), (-4, -6), (2**61 + 3, 8):
        with pytest.raises(tvm.TVMError, match="reshape: the (new shape|sizes)"):
            reshape(X, np.int64(codes))


def test_reshape_of_an_empty_tensor():
    x, codes = sample((0, 3, 4)), np.int32([0, -1])
    assert sized("dyn.reshape", x, codes)(x, codes).shape == (0, 12)


def test_strided_slice():
    cut = sized("dyn.strided_slice", X, *[np.int64([0])] * 3, axes=[2])
    limits = [-(2**63), -5, -1, 0, 2, 4, 2**63 - 1]
    for begin, end, step in itertools.product(limits, limits, [1, 3, -1, -2, -(2**63)]):
        assert_same(cut(X, *(np.int64([n]) for n in (begin, end, step))), X[:, :, begin:end:step])
    with pytest.raises(tvm.TVMError, match="the stride of axis 2 must not be 0"):
        cut(X, *[np.int64([0])] * 3)


@pytest.mark.parametrize(
    "name, arguments, attributes, expected",
    [
        ("dyn.tile", [X, np.int32([2, 0])], {}, np.tile(X, (2, 0))),
        ("dyn.tile", [X, np.int32([2, 1, 2, 3])], {}, np.tile(X, (2, 1, 2, 3))),
        ("dyn.full", [np.array(7, "int8"), np.int64([2, 3])], {}, np.full((2, 3), 7, "int8")),
        ("dyn.zeros", [np.int64([0, 3])], {"dtype": "bool"}, np.zeros((0, 3), "bool")),
        ("dyn.ones", [np.int64([])], {"dtype": "float64"}, np.ones(())),
        ("dyn.broadcast_to", [X[:, :1], np.int64([5, 2, 3, 4])], {}, np.broadcast_to(X[:, :1], (5, 2, 3, 4))),
        ("dyn.topk", [X, np.array(2, "int32")], {"ret_type": "values"}, -np.sort(-X)[..., :2]),
        ("dyn.topk", [X, np.int64([0])], {"ret_type": "values"}, -np.sort(-X)),
        (
            "dyn.nn.pad",
            [X[0], np.int64([[1, 0], [2, 3]])],
            {"pad_mode": "edge"},
            np.pad(X[0], [(1, 0), (2, 3)], "edge"),
        ),
        ("dyn.nn.pad", [X[0], np.int64([[-1, 0], [2, 3]])], {}, np.pad(X[0, 1:], [(0, 0), (2, 3)])),
        (
            "dyn.one_hot",
            [np.int32([2, 0]), *scalars((1, 0, 3), "int32")],
            {"axis": -1, "dtype": "int32"},
            np.eye(3, dtype="int32")[[2, 0]],
        ),
        (
            "dyn.image.resize2d",
            [X[None], np.int32([6, 4])],
            {"method": "nearest_neighbor", "coordinate_transformation_mode": "asymmetric"},
            X[None].repeat(2, 2),
        ),
        ("argwhere", [X > 0], {}, np.int32(np.argwhere(X > 0))),
        ("argwhere", [np.float32([0, np.nan, -0.0, 2])], {}, np.int32([[1], [3]])),
        ("argwhere", [np.array(3, "int32")], {}, np.empty((1, 0), "int32")),
    ],
)
def test_results(name, arguments, attributes, expected):
    assert_same(sized(name, *arguments, **attributes)(*arguments), expected)


@pytest.mark.parametrize(
    "name, arguments, text",
    [
        ("dyn.tile", [X, np.int32([-1])], "reps must not be negative"),
        ("dyn.tile", [X, np.int64([2**62])], "too large"),
        ("dyn.full", [np.array(7, "int8"), np.int64([2, -3])], r"sizes must not be negative, got \(2, -3\)"),
        ("dyn.broadcast_to", [X, np.int64([2, 3, 5])], "does not broadcast"),
        ("dyn.topk", [X, np.array(5, "int32")], "k must lie between 0 and the size 4"),
    ],
)
def test_bad_values(name, arguments, text):
    function = sized(name, *arguments)
    with pytest.raises(tvm.TVMError, match=text):
        function(*arguments)


def test_a_shape_of_unknown_length_is_refused():
    with pytest.raises(tvm.TVMError, match="newshape must be a vector of constant length"):
        get_operator("dyn.reshape").sizes(topi.full((4,), "int32", 0), te.placeholder((te.var("n"),), "int64"))
