import numpy as np
import pytest
from support.operators import Kernel, assert_same, both_ways, check, refused, refused_when_called, sample
from support.peers import require

from tvmlite import TVMError, build, te, topi
from tvmlite._ops.selection.coordinates import sparse_reshape
from tvmlite._ops.selection.scatters import segment_sum

x = sample((3, 4, 5))


@both_ways
@pytest.mark.parametrize("k", [-9, -1, 0, 2, 2**63 - 1])
def test_trilu(k, symbolic):
    expected = [np.triu(x, min(k, 9)), np.tril(x, min(k, 9))]
    check(lambda a, n: [topi.trilu(a, n), topi.trilu(a, n, False)], expected, x, np.array(k), symbolic=symbolic)


@both_ways
@pytest.mark.parametrize("dtype", ["int8", "uint64", "float32"])
def test_sequence_mask(dtype, symbolic):
    lengths = np.array([0, 2, 9], dtype)
    expected = np.where(np.arange(4)[:, None] < lengths[:, None, None], x, np.float32(0.5))
    check(lambda a, n: topi.sequence_mask(a, n, 0.5, 1), expected, x, lengths, symbolic=symbolic)
    steps_first = x.swapaxes(0, 1).copy()
    check(lambda a, n: topi.sequence_mask(a, n, 0.5), expected.swapaxes(0, 1), steps_first, lengths)


@both_ways
@pytest.mark.parametrize("align", ["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"])
@pytest.mark.parametrize("k", [0, -2, (-1, 2), (2, 4)])
def test_matrix_set_diag(k, align, symbolic):
    low, high = np.broadcast_to(k, 2)
    places = [np.nonzero(np.eye(4, 5, number)) for number in range(high, low - 1, -1)]
    new, expected = sample((3, len(places), max(len(rows) for rows, _ in places))), x.copy()
    for n, (rows, columns) in enumerate(places):
        is_right = align.split("_")[int(high - n < 0)] == "RIGHT"
        expected[:, rows, columns] = new[:, n, -len(rows) :] if is_right else new[:, n, : len(rows)]
    given = new if low < high else new[:, 0]
    check(lambda a, d: topi.matrix_set_diag(a, d, k, align), expected, x, given, symbolic=symbolic)


@both_ways
def test_adv_index(symbolic):
    rows, columns = np.int64([[-3], [2]]), np.uint8([3, 0, 1])
    check(lambda a, *ids: topi.adv_index(a, ids), x[rows, columns], x, rows, columns, symbolic=symbolic)


@both_ways
def test_reverse_sequence_clamps_the_lengths(symbolic):
    lengths, expected = np.int32([-1, 3, 9]), np.stack([x[0], x[1][:, [2, 1, 0, 3, 4]], x[2, :, ::-1]])
    check(lambda a, n: topi.reverse_sequence(a, n, -1), expected, x, lengths, symbolic=symbolic)


@both_ways
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_scatter(axis, symbolic):
    indices, updates = sample((2, 4, 3), "int32", spread=2), sample((2, 5, 3))
    written, added = x.copy(), x.copy()
    for index in np.ndindex(indices.shape):
        place = list(index)
        place[axis] = indices[index]
        written[tuple(place)] = updates[index]
        added[tuple(place)] += updates[index]

    def both(*tensors):
        return [topi.scatter(*tensors, axis), topi.scatter_add(*tensors, axis)]

    check(both, [written, added], x, indices, updates, symbolic=symbolic)


@both_ways
def test_segment_sum(symbolic):
    expected = np.stack([x[1], 0 * x[0], x[0] + x[2], 0 * x[0]])
    check(lambda a, ids: segment_sum(a, ids, 4), expected, x, np.uint8([2, 0, 2]), symbolic=symbolic)


@both_ways
@pytest.mark.parametrize(
    "indices, values, expected",
    [(1, 3, [7, 3, 7]), ([2, 0], 3, [3, 7, 3]), ([[0, 1], [1, 0]], [1, 2], [[7, 1, 7], [2, 7, 7]])],
)
def test_sparse_to_dense(indices, values, expected, symbolic):
    arrays, dense = (np.array(indices), np.array(values, "int8")), np.int8(expected)
    check(lambda i, v: topi.sparse_to_dense(i, dense.shape, v, 7), dense, *arrays, symbolic=symbolic)


@both_ways
def test_invert_permutation(symbolic):
    order = np.uint8([3, 4, 0, 2, 1])
    check(topi.invert_permutation, np.argsort(order).astype("uint8"), order, symbolic=symbolic)


@pytest.mark.parametrize("flat", [59, [0, 17, 59], [[1, 2], [30, 41]]])
def test_unravel_index(flat):
    expected = np.array(np.unravel_index(flat, x.shape), "int32")
    check(topi.unravel_index, expected, np.array(flat, "int32"), np.int64(x.shape), symbolic=[True, False])


@both_ways
def test_sparse_reshape(symbolic):
    arrays = np.argwhere(x > 0).astype("int32", order="C"), np.int64(x.shape), np.int32([-1, 6])
    expected = [np.argwhere(x.reshape(-1, 6) > 0).astype("int32"), np.int32([10, 6])]
    kernel = Kernel(sparse_reshape, arrays, symbolic)
    assert_same(kernel(*arrays), expected)
    for shape in ([-1, 7], [-1, -1], [-2, -30], [0, -1], [5, 6]):
        with pytest.raises(TVMError, match="does not hold 60 elements"):
            kernel(*arrays[:2], np.int32(shape))


@both_ways
@pytest.mark.parametrize("bounds", [([1, -1, 0], [9, -9, 5], [1, -2, 3]), ([1], [2, 3]), ([2], [1])])
def test_strided_set(bounds, symbolic):
    columns = [[*values, None, None, None][:3] for values in bounds]
    block, expected = tuple(map(slice, *columns)), x.copy()
    expected[block] = new = sample(x[block].shape, seed=1)
    flags = [symbolic, symbolic, *[False] * len(bounds)]
    check(topi.strided_set, expected, x, new, *map(np.int32, bounds), symbolic=flags)


vector = sample((3,))


@pytest.mark.parametrize(
    "text, op, arrays",
    [
        ("index 3 is out of range", lambda a, i: topi.adv_index(a, [i]), [x, np.int32([0, 3])]),
        ("index -4 is out of range", lambda a, i: topi.adv_index(a, [i]), [x, np.int32([-4])]),
        ("out of range", lambda a, i: topi.adv_index(a, [i]), [x, np.uint64([2**64 - 1])]),
        ("index -4 is out of range", topi.scatter, [vector, np.int32([0, -4, 1]), vector]),
        ("index 3 is out of range", topi.scatter_add, [vector, np.int32([0, 3, 1]), vector]),
        ("index 2 is out of range", lambda a, i: segment_sum(a, i, 2), [vector, np.int32([0, 2, 1])]),
        ("index -1 is out of range", lambda i, v: topi.sparse_to_dense(i, [4], v), [np.int32([0, -1, 1]), vector]),
        ("no permutation", topi.invert_permutation, [np.int32([0, 2, 0])]),
        (r"index 6 is out of range for \(2, 3\)", topi.unravel_index, [np.int32([6]), np.int32([2, 3])]),
        ("out of range", topi.unravel_index, [np.int32([0]), np.int32([-2, -3])]),
        ("index 3 is out of range for axis 1", sparse_reshape, [np.int32([[0, 3]]), np.int32([2, 3]), np.int32([6])]),
        ("has length 2, but its tensor has 3", topi.strided_set, [vector, vector, np.int32([1]), np.int32([3])]),
        ("has length 3, but its tensor has 0", topi.strided_set, [vector, vector[:0], np.int32([0]), np.int32([3])]),
    ],
)
def test_wrong_values_are_refused_at_run_time(text, op, arrays):
    refused_when_called(text, op, *arrays, symbolic=False)


def test_wrong_shapes_are_refused():
    refused("two axes", lambda a: topi.trilu(a, 0), (3,))
    refused("k must be an integer", lambda a: topi.trilu(a, 0.5), (3, 3))
    refused("valid_length must have shape", topi.sequence_mask, (3, 2), (3,))
    refused("diagonal must have shape", topi.matrix_set_diag, (3, 2), (3,))
    refused("seq_lengths must have shape", topi.reverse_sequence, (3, 2), (2,), dtype="int32")
    refused("does not fit", topi.scatter, (3,), (3,), (2,), dtype="int32")
    refused("indices for 2 axes", lambda a, i: topi.adv_index(a, [i, i]), (3,), (1,), dtype="int32")
    refused(
        "sparse_indices must have shape", lambda i, v: topi.sparse_to_dense(i, [2, 2], v), (3,), (3,), dtype="int32"
    )


def test_the_bounds_of_a_slice_may_be_tensors():
    a, begin = te.placeholder(x.shape), te.placeholder((2,), "int64")
    result = topi.strided_slice(a, begin, [9, 0], [1, -2]) + 1
    kernel, out = build(te.auto_schedule(result), [a, begin, result]), np.empty((2, 2, 5), "float32")
    kernel(x, np.int64([1, -1]), out)
    assert_same(out, x[1:, :0:-2] + 1)
    with pytest.raises(TVMError, match="axis 0 the slice has length 1, but its tensor has 2"):
        kernel(x, np.int64([2, -1]), out)


def test_argwhere_needs_a_row_for_each_element():
    expected = np.argwhere(x > 0).astype("int32")
    check(lambda a: topi.argwhere(te.placeholder(expected.shape), a), expected, x > 0, symbolic=True)
    refused_when_called("but there are 3 rows", lambda a: topi.argwhere((3, 3), a), x > 0)


@both_ways
@pytest.mark.parametrize("n_fft, hop, used, normalized, onesided", [(8, 2, 8, False, True), (7, 3, 4, True, False)])
def test_stft(n_fft, hop, used, normalized, onesided, symbolic):
    torch, signal, window = require("torch"), sample((2, 21)), sample((used,))
    options = {"center": False, "normalized": normalized, "onesided": onesided, "return_complex": True}
    spectra = torch.stft(torch.tensor(signal), n_fft, hop, used, torch.tensor(window), **options)
    expected = torch.view_as_real(spectra).numpy()

    def op(a, w):
        return topi.stft(a, n_fft, hop, used, w, normalized, onesided, expected.shape)

    check(op, expected, signal, window, symbolic=symbolic, tolerance=1e-5)
