"""Against real MXNet, which needs an environment of its own: `make test-mxnet`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.peers import require

import tvmlite as tvm
from tvmlite import te
from tvmlite.contrib.mxnet import to_mxnet_func

require("mxnet.ndarray")  # Not just "mxnet": this folder has that name too.
mx = sys.modules["mxnet"]


def reverse(dtype):
    n = te.size_var("n")
    A = te.placeholder((n,), dtype, "A")
    B = te.compute((n,), lambda i: A[n - 1 - i], name="B")
    return tvm.build(te.create_schedule(B.op), [A, B])


def test_the_binary_network_example():
    example = Path(__file__).parents[2] / "examples" / "mxnet_binary_network.py"
    output = subprocess.check_output([sys.executable, example], text=True)
    assert "int32: equal" in output and "int64: equal" in output


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64"])
def test_every_dtype_also_in_a_slice(dtype):
    values = (np.arange(7) % 3 * (2**40 + 1 if dtype == "int64" else 1)).astype(dtype)
    a, out = mx.np.array(values, dtype=dtype), mx.np.zeros(5, dtype=dtype)
    to_mxnet_func(reverse(dtype), const_loc=[0])(a[2:], out)
    np.testing.assert_array_equal(out.asnumpy(), values[:1:-1])


def test_a_call_keeps_its_place_among_asynchronous_operations():
    f = to_mxnet_func(reverse("float32"), const_loc=[0])
    a, out = mx.nd.arange(200_000), mx.nd.zeros(200_000)
    for _ in range(20):
        a += 1
    earlier_reads = [out + 1 for _ in range(20)]
    f(a, out)
    np.testing.assert_array_equal((out * 2).asnumpy(), 2 * np.arange(20, 200_020)[::-1])
    assert all((read.asnumpy() == 1).all() for read in earlier_reads)


def test_arrays_in_the_blocked_layout_of_a_convolution():
    image, weights = mx.nd.random.uniform(shape=(1, 16, 8, 8)), mx.nd.random.uniform(shape=(32, 16, 3, 3))
    features, out = (mx.nd.Convolution(image, weights, kernel=(3, 3), num_filter=32, no_bias=True) for _ in range(2))
    A = te.placeholder(features.shape)
    B = te.compute(A.shape, lambda *i: -A(*i))
    to_mxnet_func(tvm.build(te.create_schedule(B.op), [A, B]), const_loc=[0])(features, out)
    np.testing.assert_array_equal(out.asnumpy(), -features.asnumpy())


def test_bad_input():
    f, a = reverse("float32"), mx.nd.ones(4)
    for const_loc, args, cause in [
        ([1], (a, a.copy()), "'B'.*read-only"),
        ([2], (a, a), "position 2"),
        ([-1], (a, a), "const_loc"),
        (None, (a.astype("int64"), a), "float32, got int64"),
        (None, (mx.nd.ones((2, 2)).tostype("csr"), a), "dense"),
    ]:
        with pytest.raises(tvm.TVMError, match=cause):
            to_mxnet_func(f, const_loc)(*args)


def test_numpy_1_shares_memory_both_ways():
    a = np.arange(6, dtype="int64")
    reverse("int64")(a[::2], tvm.nd.from_dlpack(a[1::2].__dlpack__()))
    assert np.from_dlpack(tvm.nd.from_dlpack(a)).tolist() == [0, 4, 2, 2, 4, 0]
