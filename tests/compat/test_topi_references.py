"""TVM's tests compare kernels with `topi.testing`, so the two must agree."""

import numpy as np
import pytest
from support.operators import sample

import tvmlite
from tvmlite import te, topi
from tvmlite._compat import topi_references as ref

x, ids = sample((3, 4, 5)), np.int32([[2, 0, 1], [1, 3, 3]])
rows, lengths, band, new = np.sort(x), np.int32([1, 0, 9, 2]), sample((3, 3, 4)), sample((2, 3, 5))
CASES = {
    "slice": (lambda a: topi.strided_slice(a, [2], [0, 3], [-1]), [x], ref.strided_slice_python(x, [2], [0, 3], [-1])),
    "sizes": (
        lambda a: topi.strided_slice(a, [1, 1], [2, -1], None, [2, 0], "size"),
        [x],
        ref.strided_slice_python(x, [1, 1], [2, -1], None, "size", [2, 0]),
    ),
    "set": (topi.strided_set, [x, new, ids[1, :1], ids[1, 1:]], ref.strided_set_python(x, new, [1], [3, 3], None)),
    "gather": (lambda a, i: topi.gather(a, 1, i), [x[0], ids], ref.gather_python(x[0], 1, ids)),
    "gather_nd": (topi.gather_nd, [x, ids], ref.gather_nd_python(x, ids)),
    "one_hot": (lambda i: topi.one_hot(i, 5, 1, 3, 1, "int8"), [ids], ref.one_hot(ids, 5, 1, 3, 1, "int8")),
    "mask": (lambda a, n: topi.sequence_mask(a, n, 7), [x, lengths], ref.sequence_mask(x, lengths, 7, 0)),
    "band": (lambda a, d: topi.matrix_set_diag(a, d, (1, 3)), [x, band], ref.matrix_set_diag(x, band, (1, 3))),
    "search": (lambda a, b: topi.searchsorted(a, b, True), [rows, x], ref.searchsorted_ref(rows, x, True, "int64")),
}


@pytest.mark.parametrize("name", CASES)
def test_a_reference_agrees_with_its_operator(name):
    compute, inputs, expected = CASES[name]
    ref.compare_numpy_tvm(inputs, expected, "llvm", tvmlite.cpu(), compute, te.auto_schedule)


def test_a_difference_is_noticed():
    with pytest.raises(AssertionError):
        ref.compare_numpy_tvm([x], x, "llvm", tvmlite.cpu(), topi.negative, te.auto_schedule)
