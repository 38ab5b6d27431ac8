import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.operators import Kernel, assert_same, both_ways, check, few, refused, refused_when_called, sample, shapes

from tvmlite import topi


@few
@given(shapes(0, 2), shapes(2, 2, max_size=40), st.booleans())
def test_dense(batch, weight_shape, symbolic):
    x, w, b = sample((*batch, weight_shape[1])), sample(weight_shape, seed=1), sample(weight_shape[:1])
    check(topi.nn.dense, x @ w.T + b, x, w, b, symbolic=symbolic, tolerance=1e-5)


def test_dense_accumulates_in_out_dtype():
    x, w = sample((3, 70), "int8", spread=127), sample((5, 70), "int8", spread=127)
    check(lambda a, b: topi.nn.dense(a, b, out_dtype="int32"), np.int32(x) @ np.int32(w).T, x, w)


@both_ways
@pytest.mark.parametrize("left, right", [((4,), (4,)), ((3, 4), (4,)), ((4,), (2, 4, 5)), ((2, 1, 3, 4), (6, 4, 5))])
def test_matmul_follows_numpy(left, right, symbolic):
    a, b = sample(left), sample(right, seed=1)
    check(topi.matmul, a @ b, a, b, symbolic=symbolic, tolerance=1e-5)


@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
def test_batch_matmul_transposes_and_broadcasts_at_run_time(flip_a, flip_b):
    def laid(x, flip):
        return np.ascontiguousarray(x.swapaxes(1, 2)) if flip else x

    op = lambda a, b: topi.nn.batch_matmul(a, b, transpose_a=flip_a, transpose_b=flip_b)  # noqa: E731
    kernel = Kernel(op, [sample((1, 1, 1))] * 2, symbolic=True)
    for left, right in (3, 3), (1, 3), (3, 1), (0, 1):
        a, b = sample((left, 5, 7)), sample((right, 7, 19))
        assert_same(kernel(laid(a, flip_a), laid(b, flip_b)), a @ b, 1e-5)


@pytest.mark.parametrize("axes", [0, 1, (1, 2), ([2, 1], [0, 2])])
def test_tensordot(axes):
    a, b = sample((2, 3, 4), "int32"), sample((4, 5, 3), "int32")
    check(lambda x, y: topi.tensordot(x, y, axes), np.tensordot(a, b, axes), a, b)


@pytest.mark.parametrize(
    "equation, operands, symbolic",
    [
        ("ii", [(4, 4)], True),
        ("ii->i", [(4, 4)], False),
        ("ba", [(2, 3)], False),
        ("i, j", [(2,), (3,)], False),
        (",i->i", [(), (3,)], False),
        ("ij,jk", [(2, 0), (0, 3)], False),
        ("ij,jk", [(2, 1), (5, 3)], False),
        ("ij,ij->ij", [(1, 3), (2, 1)], False),
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 2)], True),
        ("i...,i...", [(3, 2), (3, 4, 1)], False),
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)], True),
        ("ab,cd,bc,de->ea", [(2, 3), (4, 5), (3, 4), (5, 6)], True),
        ("aB,Ba,a", [(2, 3), (3, 2), (1,)], False),
    ],
)
def test_einsum(equation, operands, symbolic):
    arrays = [sample(shape, "int32", seed=n) for n, shape in enumerate(operands)]
    check(lambda *xs: topi.einsum(equation, *xs), np.einsum(equation, *arrays), *arrays, symbolic=symbolic)


@pytest.mark.parametrize("axis", [None, 0])
def test_binarize_pack_puts_the_first_sign_in_the_top_bit(axis):
    x, along = sample((64, 96), "int32", spread=1).astype("float32"), -1 if axis is None else axis
    words = np.ascontiguousarray(np.packbits(np.moveaxis(x >= 0, along, -1), -1)).view(">u4").astype("uint32")
    check(lambda a: topi.nn.binarize_pack(a, axis), np.moveaxis(words, -1, along), x)


@both_ways
def test_binary_dense_is_the_product_of_signs(symbolic):
    x, w = sample((3, 96)), sample((37, 96))
    check(
        lambda a, b: topi.nn.binary_dense(*map(topi.nn.binarize_pack, (a, b))),
        np.sign(x) @ np.sign(w).T,
        x,
        w,
        symbolic=symbolic,
    )


def test_bad_input():
    refused(r"nn.dense: .* got 3 and 4; the inputs have shapes \(2, 3\) and \(5, 4\)", topi.nn.dense, (2, 3), (5, 4))
    refused("nn.dense: bias must have shape", topi.nn.dense, (2, 3), (5, 3), (4,))
    refused("matmul: .* got 1 and 4", topi.matmul, (2, 1), (4, 5))
    refused("nn.batch_matmul: the sizes 2 and 3 do not broadcast", topi.nn.batch_matmul, (2, 1, 1), (3, 1, 1))
    refused("tensordot: cannot contract 3 axes", lambda a, b: topi.tensordot(a, b, 3), (2, 2), (2, 2))
    for equation in "ij", "i,j->ii", "i,j->k", "ij,k", "i.,j", "i,i", "i,j->i->j", "...ij,k":
        refused("einsum: ", lambda a, b, text=equation: topi.einsum(text, a, b), (2,), (3,))
    refused("multiple of 32", topi.nn.binarize_pack, (2, 33))
    refused("must be uint32", topi.nn.binary_dense, (2, 3), (2, 3))
    refused_when_called("nn.dense: .* got 3 and 4", topi.nn.dense, sample((2, 3)), sample((5, 4)))
