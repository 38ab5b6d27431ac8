import copy
import pickle
import sys

import numpy as np
import pytest
from support.peers import require

import tvmlite as tvm
from tvmlite import nd


def test_array_and_numpy_copy():
    source = np.arange(6, dtype="int16").reshape(2, 3).T
    a = nd.array(source, tvm.cpu(0))
    source[0, 0] = a.numpy()[0, 1] = 9
    assert (a.shape, a.dtype, a.device) == ((3, 2), "int16", tvm.cpu())
    assert a.asnumpy().tolist() == [[0, 3], [1, 4], [2, 5]]
    assert np.asarray(a).ctypes.data % 64 == 0


@pytest.mark.parametrize("value", [3, 2.5, True, [], [[1, 2]], np.float32(1), np.zeros((2, 0), "uint8")])
def test_array_keeps_what_numpy_would_make(value):
    np.testing.assert_array_equal(nd.array(value).numpy(), np.array(value), strict=True)
    np.testing.assert_array_equal(nd.array(nd.array(value), ctx=tvm.cpu()).numpy(), np.array(value), strict=True)


def test_empty_takes_shapes_and_dtypes_in_every_spelling():
    assert nd.empty([tvm.runtime.const(2), np.int64(3)]).shape == (2, 3)
    assert nd.empty(4, np.int8).dtype == nd.empty((), np.dtype("i1")).dtype == "int8"
    assert nd.empty((2,), "uint1").dtype == "bool"
    assert nd.empty((2,), "int8x4").numpy().shape == (2, 4)


def test_copyfrom_casts_and_copyto_does_not():
    a, b = nd.empty((2,), "int32"), nd.empty((2,), "int32")
    assert a.copyfrom([1.5, 2.5]) is a
    assert a.copyto(b) is b and b.numpy().tolist() == [1, 2]
    b[:] = np.array([3, 4], ">i8")
    a[:] = b
    moved = a.copyto(tvm.cpu())
    assert moved.numpy().tolist() == [3, 4] and not np.shares_memory(moved, a)


@pytest.mark.parametrize(
    "dtype, values",
    [("int8", [128]), ("uint8", np.int8([-1])), ("int32", [np.nan]), ("int64", np.float32([2**63])), ("float32", [1j])],
)
def test_copyfrom_refuses_what_the_dtype_cannot_hold_and_writes_nothing(dtype, values):
    a = nd.array(np.ones(1, dtype))
    for source in (values, nd.array(values)):
        with pytest.raises(tvm.TVMError, match="cannot hold"):
            a[:] = source
    assert a.numpy() == 1


def test_a_list_keeps_its_integers():
    assert nd.array([2**64 - 1, 1]).numpy().tolist() == [2**64 - 1, 1]
    with pytest.raises(tvm.TVMError, match="cannot hold"):
        nd.array([2**63 + 1, -1])


def test_numpy_views_share_memory_unless_they_must_not():
    a = nd.array([1, 2])
    np.asarray(a)[0] = 5
    np.array(a)[1] = a.__array__("float64")[1] = 7
    assert a.numpy().tolist() == [5, 2]
    assert str(a) == "[5 2]" and "shape=(2,), cpu(0)" in repr(a)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8x4"])
def test_pickle_and_copy(dtype):
    a = nd.empty((2, 3), dtype).copyfrom(np.full((2, 3, 4) if "x" in dtype else (2, 3), 7, "uint16"))
    assert b"tvmlite._" not in pickle.dumps(a)
    for b in (pickle.loads(pickle.dumps(a)), copy.deepcopy(a)):
        assert (b.dtype, b.shape, b.numpy().tobytes()) == (dtype, (2, 3), a.numpy().tobytes())


def test_bfloat16_is_values_with_ml_dtypes_and_bits_without(monkeypatch):
    a = nd.array(np.array([1.5, -2], require("ml_dtypes").bfloat16))
    assert a.dtype == "bfloat16" and np.asarray(a).astype("float32").tolist() == [1.5, -2]
    assert a.copyfrom([1, 2]).numpy().astype("float32").tolist() == [1, 2]
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert a.numpy().tolist() == [0x3F80, 0x4000]
    for cast in (lambda: a.copyfrom([1.0, 2.0]), lambda: nd.empty((2,)).copyfrom(a)):
        with pytest.raises(tvm.TVMError, match="ml_dtypes"):
            cast()


@pytest.mark.parametrize(
    "action, message",
    [
        (lambda: nd.array(np.zeros(2, ">f4")), "byte order"),
        (lambda: nd.array(["a"]), "needs numbers"),
        (lambda: nd.array([[1], [1, 2]]), "equal lengths"),
        (lambda: nd.array([1], tvm.device("cuda")), r"cuda\(0\)"),
        (lambda: nd.array([1], "cpu"), "expected a device"),
        (lambda: nd.empty((-1,)), "negative"),
        (lambda: nd.empty((2.5,)), "constant integers"),
        (lambda: nd.empty((2,), "float31"), "float31"),
        (lambda: nd.empty((2**40, 2**40)), "cannot allocate"),
        (lambda: nd.empty((2**55,)), "cannot allocate"),
        (lambda: nd.empty((2,)).copyfrom(np.zeros(1)), r"\(2,\), got \(1,\)"),
        (lambda: nd.empty((1,)).copyfrom(np.array(["a"])), "cannot cast"),
        (lambda: nd.empty((2,)).copyto(nd.empty((2,), "int32")), "float32.*int32"),
        (lambda: nd.empty((2,)).copyto(np.zeros(2)), "ndarray"),
        (lambda: nd.empty((2,)).__setitem__(0, 1), "whole"),
        (lambda: nd.from_dlpack(3), "got int"),
        (lambda: nd.NDArray(), "nd.array"),
        (lambda: tvm.device("abacus"), "abacus"),
        (lambda: tvm.cpu(-1), "dev_id"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(tvm.TVMError, match=message):
        action()


def test_devices():
    assert tvm.device("cpu") == tvm.device("llvm -mcpu=skylake") == tvm.device(1) == tvm.cpu()
    assert tvm.cpu().exist and not tvm.device("cuda").exist and str(tvm.cpu(1)) == "cpu(1)"
    assert tvm.runtime.enabled("llvm") and not tvm.runtime.enabled("cuda")


def test_a_pickled_device_names_no_private_module():
    data = pickle.dumps(tvm.cpu(1))
    assert pickle.loads(data) == tvm.cpu(1) and b"tvmlite._" not in data
