"""Random kernels of the kinds that users write, each with its inputs and NumPy's result. All their values are exact."""

from itertools import product

import numpy as np

from tvmlite import te, tir

LENGTHS = (0, 1, 2, 3, 5, 8, 17, 31, 33, 47, 64, 70, 129, 150)
# How each boundary condition finds the element for a position, and NumPy's name for it.
EDGES = {
    "edge": lambda i, n: te.min(te.max(i, 0), n - 1),
    "wrap": lambda i, n: i % n,
    "symmetric": lambda i, n: te.min(te.max(tir.Select(i < 0, -1 - i, tir.Select(i >= n, 2 * n - 1 - i, i)), 0), n - 1),
    "constant": None,
}


class Draw:
    """The inputs of one kernel. Each length is constant or symbolic by chance."""

    def __init__(self, random):
        self.random, self.numbers = random, np.random.default_rng(random.getrandbits(32))
        self.tensors, self.arrays = [], []
        self.symbolic = random.choice([0, 0, 0.5, 1])

    def length(self, least=0, most=150):
        """Return a length, and what the kernel is told of it."""
        value = self.random.choice([n for n in LENGTHS if least <= n <= most])
        return value, te.var("n") if self.random.random() < self.symbolic else value

    def input(self, lengths, dtype, low=-4, high=5):
        array = self.numbers.integers(low, high, [value for value, _ in lengths]).astype(dtype)
        self.tensors.append(te.placeholder([told for _, told in lengths], dtype))
        self.arrays.append(array)
        return self.tensors[-1], array

    def integers(self, lengths, dtype):
        """Return an input that reaches both ends of its type."""
        limits = np.iinfo(dtype)
        tensor, array = self.input(lengths, dtype, limits.min, limits.max + 1)
        array[self.numbers.random(array.shape) < 0.2] = self.random.choice([limits.min, limits.max])
        return tensor, array


def _reader(tensor, edge):
    def read(*index):
        if edge != "constant":
            return tensor(*(EDGES[edge](i, n) for i, n in zip(index, tensor.shape)))
        is_inside = te.all(*(te.all(i >= 0, i < n) for i, n in zip(index, tensor.shape)))
        return te.if_then_else(is_inside, tensor(*index), tir.const(0, tensor.dtype))

    return read


def _stencil(draw, tensor, array, spatial):
    random, edge = draw.random, draw.random.choice(list(EDGES))
    reach = [random.choice([0, 1, 1, 2]) if axis < spatial else 0 for axis in range(array.ndim)]
    steps = [random.choice([1] * 6 + [2]) if axis < spatial else 1 for axis in range(array.ndim)]
    shape = [(size + step - 1) // step for size, step in zip(tensor.shape, steps)]
    wide, read = "float32" if tensor.dtype == "float32" else "int32", _reader(tensor, edge)
    offsets = list(product(*(range(-r, r + 1) for r in reach)))
    is_sum = random.random() < 0.35
    taps = dict.fromkeys(offsets, 1) if is_sum else {random.choice(offsets): random.randint(-2, 3) for _ in range(5)}

    def element(*index):
        def at(offset):
            return read(*(i * step + d for i, step, d in zip(index, steps, offset))).astype(wide)

        if not is_sum:
            return sum(at(offset) * weight for offset, weight in taps.items())
        axes = {axis: te.reduce_axis((-r, r + 1)) for axis, r in enumerate(reach) if r or not axis}
        return te.sum(at([axes.get(axis, 0) for axis in range(len(index))]), axis=list(axes.values()))

    padded = np.pad(array.astype(wide), [(r, r) for r in reach], edge)
    windows = {o: tuple(slice(r + d, r + d + n, s) for r, d, n, s in zip(reach, o, array.shape, steps)) for o in taps}
    return te.compute(shape, element), sum(padded[windows[offset]] * weight for offset, weight in taps.items())


def _back_to(dtype, draw, tensor, array):
    """Return 32-bit results as a narrow type, in one of the ways that image code does so."""
    low, high, shift = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max), draw.random.randint(0, 4)
    forms = [
        (lambda x: x >> shift, lambda x: x >> shift),
        (lambda x: te.min(te.max(x, low), high), lambda x: x.clip(low, high)),
        (lambda x: te.abs(x) // 9, lambda x: abs(x) // 9),
        (lambda x: (x << shift) % 7 ^ (x & 21), lambda x: (x << shift) % 7 ^ (x & 21)),
        (lambda x: tir.Select(x > 100, x - 300, 255), lambda x: np.where(x > 100, x - 300, 255)),
    ]
    ours, theirs = draw.random.choice(forms)
    return te.compute(tensor.shape, lambda *i: ours(tensor(*i)).astype(dtype)), theirs(array).astype(dtype)


def pipeline(draw):
    random = draw.random
    spatial, dtype = random.choice([1, 2, 2, 2, 3]), random.choice(["float32", "uint8", "uint8", "int8", "uint16"])
    lengths = [draw.length(2, 33 if spatial == 3 else 150) for _ in range(spatial)]
    lengths += [(3, 3)] if spatial < 3 and random.random() < 0.25 else []
    values = [draw.input(lengths, dtype) if dtype == "float32" else draw.integers(lengths, dtype)]
    for _ in range(random.randint(1, 3)):
        tensor, array = _stencil(draw, *values[-1], spatial)
        other, other_array = random.choice(values)
        if random.random() < 0.4 and other_array.shape == array.shape:
            tensor = te.compute(tensor.shape, lambda *i, a=tensor, b=other: a(*i) - b(*i).astype(a.dtype))
            array = array - other_array.astype(array.dtype)
        values.append((tensor, array) if dtype == "float32" else _back_to(dtype, draw, tensor, array))
        if min(array.shape) < 2:
            break
    return values[-1]


def all_pairs(draw):
    """Attention, with integers in place of exponentials."""
    heads, rows, columns, depth = draw.length(1, 8), draw.length(), draw.length(129), draw.length(1, 17)
    (Q, q), (K, k), (V, v) = (draw.input([heads, n, depth], "float32", -2, 3) for n in (rows, columns, columns))
    d, m, t = (te.reduce_axis((0, size)) for _, size in (depth, columns, columns))
    S = te.compute((*Q.shape[:2], columns[1]), lambda h, i, j: te.sum(Q[h, i, d] * K[h, j, d], axis=d))
    P = te.compute(Q.shape[:2], lambda h, i: te.max(S[h, i, m], axis=m))
    scores = q @ k.transpose(0, 2, 1)
    if draw.random.random() < 0.25:
        return P, scores.max(2)
    W = te.compute(S.shape, lambda h, i, j: te.abs(S[h, i, j] - P[h, i]) * 2 + 1)
    M = te.compute(Q.shape, lambda h, i, e: te.sum(W[h, i, t] * V[h, t, e], axis=t))
    mixed = (abs(scores - scores.max(2, keepdims=True)) * 2 + 1) @ v
    if draw.random.random() < 0.5:
        return M, mixed
    return te.compute(M.shape, lambda h, i, e: M[h, i, e] - P[h, i]), mixed - scores.max(2, keepdims=True)


def narrow_product(draw):
    random = draw.random
    leading = [draw.length(0, 17) for _ in range(random.randint(1, 3))]
    depth, columns, is_transposed = draw.length(), draw.length(0, 70), random.random() < 0.5
    dtypes = [random.choice(["int8", "uint8", "int16", "uint16"]) for _ in range(2)]
    A, a = draw.integers([*leading, depth], dtypes[0])
    B, b = draw.integers([columns, depth] if is_transposed else [depth, columns], dtypes[1])
    k, zero = te.reduce_axis((0, depth[1])), random.choice([0, 0, 3, -128])

    def element(*index):
        right = B[index[-1], k] if is_transposed else B[k, index[-1]]
        return te.sum((A(*index[:-1], k).astype("int32") - zero) * right.astype("int32"), axis=k)

    C = te.compute((*A.shape[:-1], columns[1]), element)
    c = (a.astype("int32") - zero) @ (b.T if is_transposed else b).astype("int32")
    if random.random() < 0.5:
        return C, c
    rows = np.arange(len(c), dtype="int32").reshape(-1, *[1] * (c.ndim - 1))
    return te.compute(C.shape, lambda *i: C(*i) + i[0].astype("int32")), c + rows


def histogram(draw):
    random = draw.random
    batch, count, channels = draw.length(1, 3), draw.length(), draw.length(1, 17)
    bins, dtype = random.choice([24, 100, 256, 300]), random.choice(["uint8", "int32", "int64"])
    (I, places), (X, x) = draw.input([batch, count], dtype, -9, 310), draw.input([count, channels], "float32")
    k, form = te.reduce_axis((0, count[1])), random.randrange(4)
    is_in_bin = places[:, None, :] == np.arange(bins)[:, None]
    if form == 0:
        counts = te.compute((batch[1], bins), lambda n, b: te.sum((I[n, k] == b).astype("int32"), axis=k))
        return counts, is_in_bin.sum(2, dtype="int32")
    if form == 1:
        # In eight bits, two bins may have the same number.
        def in_bytes(n, b):
            return te.sum((I[n, k].astype("uint8") == b.astype("uint8")).astype("int32") * 3, axis=k)

        same = places.astype("uint8")[:, None, :] == np.arange(bins).astype("uint8")[:, None]
        return te.compute((batch[1], bins), in_bytes), same.sum(2, dtype="int32") * 3

    def segment(n, b, c):
        if form == 2:
            return te.sum(te.if_then_else(b == I[n, k], X[k, c], 0.0), axis=k)
        return te.sum(X[k, c], axis=k, where=te.all(k >= 0, I[n, k] == b))

    return te.compute((batch[1], bins, channels[1]), segment), is_in_bin.astype("float32") @ x


def down_columns(draw):
    random = draw.random
    batch, columns = draw.length(1, 3), draw.length(64)
    rows = (1100, random.choice([1100, te.var("rows")])) if random.random() < 0.3 else draw.length(31)
    (A, a), (W, w) = (
        draw.input([batch, rows, columns], random.choice(["float32", "float64"])),
        draw.input([rows], "int8"),
    )
    k = te.reduce_axis((0, rows[1]))
    if random.random() < 0.3:
        return te.compute((batch[1], columns[1]), lambda n, j: te.max(A[n, k, j], axis=k)), a.max(1)
    sums = te.compute((batch[1], columns[1]), lambda n, j: te.sum(A[n, k, j] * W[k].astype(A.dtype), axis=k))
    return sums, w.astype(a.dtype) @ a


def sparse_product(draw):
    rows, inner, columns = draw.length(), draw.length(1), draw.length(1, 70)
    counts = [draw.random.choice([0, 1, 2, 9, 20, 600]) for _ in range(rows[0])]
    total = (sum(counts), te.var("total") if draw.symbolic else sum(counts))
    (V, v), (J, j) = draw.input([total], "float32"), draw.input([total], "int32", 0, inner[0])
    (S, starts), (X, x) = draw.input([(rows[0] + 1,) * 2], "int64"), draw.input([inner, columns], "float32")
    starts[:] = np.cumsum([0, *counts])

    def element(row, column):
        k = te.reduce_axis((S[row], S[row + 1]))
        return te.sum(V[k] * X[J[k], column], axis=k)

    expected = np.zeros((rows[0], columns[0]), "float32")
    np.add.at(expected, np.repeat(np.arange(rows[0]), counts), v[:, None] * x[j])
    return te.compute((rows[0], columns[1]), element), expected


KINDS = [pipeline] * 5 + [all_pairs, narrow_product, narrow_product, histogram, down_columns, sparse_product]
