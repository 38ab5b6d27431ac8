"""The layer of binary_network.py on MXNet's arrays, with 32-bit and 64-bit words.

MXNet 1.9.1 needs NumPy 1.23, so run this in an environment of its own: `make test-mxnet` creates one.
"""

import mxnet as mx
import numpy as np
from binary_network import BATCH, FEATURES, UNITS, build_dense, build_pack, random_signs

from tvmlite.contrib.mxnet import to_mxnet_func


def pack(signs, dtype):
    rows = signs.shape[0]
    packed = mx.nd.empty((rows, FEATURES // (np.dtype(dtype).itemsize * 8)), dtype=dtype)
    to_mxnet_func(build_pack(rows, FEATURES, dtype), const_loc=[0])(signs, packed)
    return packed


def main():
    x, w = mx.nd.array(random_signs(BATCH, seed=0)), mx.nd.array(random_signs(UNITS, seed=1))
    expected = mx.nd.dot(x, w, transpose_b=True)
    for dtype in ("int32", "int64"):
        dense = to_mxnet_func(build_dense(BATCH, FEATURES, UNITS, dtype), const_loc=[0, 1])
        y = mx.nd.empty((BATCH, UNITS))
        dense(pack(x, dtype), pack(w, dtype), y)
        np.testing.assert_array_equal(y.asnumpy(), expected.asnumpy())
        print(f"{dtype}: equal to MXNet's float product")


if __name__ == "__main__":
    main()
