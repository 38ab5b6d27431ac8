"""A binary dense layer: signs packed into words, then xor and popcount in place of multiply and add.

For vectors of +1 and -1, a dot product is the length less twice the number of places where they differ.
"""

import numpy as np

import tvmlite as tvm
from tvmlite import te

BATCH, FEATURES, UNITS = 1, 1024, 1000


def build_pack(rows, features, dtype):
    """Return a kernel that packs the signs of each row into words of `dtype`, the first sign in the top bit."""
    bits = np.dtype(dtype).itemsize * 8
    X = te.placeholder((rows, features), name="X")
    b = te.reduce_axis((0, bits), "bit")

    def word(row, column):
        sign = (X[row, column * bits + b] >= 0).astype(dtype)
        return te.sum(sign << (bits - 1 - b).astype(dtype), axis=b)

    P = te.compute((rows, features // bits), word, name="P")
    s = te.create_schedule(P.op)
    s[P].parallel(P.op.axis[0])
    return tvm.build(s, [X, P], name="pack")


def build_dense(batch, features, units, dtype):
    """Return a kernel that multiplies packed inputs by the transpose of packed weights."""
    words = features // (np.dtype(dtype).itemsize * 8)
    X, W = te.placeholder((batch, words), dtype, "X"), te.placeholder((units, words), dtype, "W")
    k = te.reduce_axis((0, words), "k")
    D = te.compute((batch, units), lambda i, j: te.sum(te.popcount(X[i, k] ^ W[j, k]), axis=k), name="D")
    Y = te.compute((batch, units), lambda i, j: (features - 2 * D[i, j].astype("int32")).astype("float32"), name="Y")

    s = te.create_schedule(Y.op)
    # Each vector lane counts the differences in its own words, and the lanes are added at the end.
    _, lane = s[D].split(k, factor=words // 2)
    lanes = s.rfactor(D, lane, factor_axis=2)
    s[lanes].reorder(*s[lanes].op.reduce_axis, s[lanes].op.axis[2])
    s[lanes].vectorize(s[lanes].op.axis[2])
    s[lanes].compute_at(s[Y], Y.op.axis[1])
    s[D].compute_at(s[Y], Y.op.axis[1])
    return tvm.build(s, [X, W, Y], name="binary_dense")


def random_signs(rows, seed):
    return np.random.default_rng(seed).choice(np.float32([-1, 1]), (rows, FEATURES))


def main():
    x, w = random_signs(BATCH, seed=0), random_signs(UNITS, seed=1)
    for dtype in ("uint32", "uint64"):
        words = FEATURES // (np.dtype(dtype).itemsize * 8)
        packed_x, packed_w = np.empty((BATCH, words), dtype), np.empty((UNITS, words), dtype)
        y = np.empty((BATCH, UNITS), "float32")
        build_pack(BATCH, FEATURES, dtype)(x, packed_x)
        build_pack(UNITS, FEATURES, dtype)(w, packed_w)
        dense = build_dense(BATCH, FEATURES, UNITS, dtype)
        dense(packed_x, packed_w, y)
        np.testing.assert_array_equal(y, x @ w.T)
        seconds = dense.time_evaluator(dense.entry_name, tvm.cpu(), number=100, repeat=3)(packed_x, packed_w, y).min
        print(
            f"{dtype}: equal to the float product, in {seconds * 1e6:.1f} us, from {packed_w.nbytes} bytes of weights"
        )


if __name__ == "__main__":
    main()
