"""Sparse matrices, against their dense forms."""

import numpy as np
import pytest
from support.operators import both_ways, check, refused_when_called, sample

from tvmlite import relay, topi


def sparse(height, width, block=()):
    """Return a matrix with an empty row, and its (data, indices, indptr)."""
    present = np.random.default_rng(0).random((height, width)) < 0.5
    present[1] = False
    blocks = sample((height, width, *(block or (1, 1)))) * present[:, :, None, None]
    dense = blocks.transpose(0, 2, 1, 3).reshape(height * blocks.shape[2], -1)
    return dense, compressed(blocks.reshape(height, width, *block), present)


def compressed(entries, present):
    return [entries[present], present.nonzero()[1].astype("int32"), np.int32([0, *present.sum(1).cumsum()])]


@both_ways
@pytest.mark.parametrize("block", [(), (4, 3)])
def test_products_with_a_sparse_matrix(block, symbolic):
    weight, arrays = sparse(5, 6, block)
    x = sample((19, weight.shape[1]))

    def products(*inputs):
        return topi.nn.relu(topi.nn.sparse_dense(*inputs)), topi.nn.sparse_dense(*inputs, sparse_lhs=True)

    check(products, [np.maximum(x @ weight.T, 0), weight @ x.T], x, *arrays, symbolic=symbolic, tolerance=1e-5)


@both_ways
def test_sum_and_transpose(symbolic):
    (matrix, arrays), x = sparse(6, 6), sample((6, 6), seed=1)
    check(topi.nn.sparse_add, x + matrix, x, *arrays, symbolic=symbolic)
    check(topi.nn.sparse_transpose, compressed(matrix.T, matrix.T != 0), *arrays, symbolic=symbolic)


def test_relay_takes_a_matrix_as_one_argument():
    (matrix, arrays), x, data = sparse(6, 6), relay.var("x", shape=(6, 6)), sample((6, 6), seed=1)
    constants = list(map(relay.const, arrays))
    body = relay.nn.sparse_dense(relay.nn.sparse_add(x, constants), relay.nn.sparse_transpose(constants))
    result = relay.create_executor("graph").evaluate(relay.Function([x], body))(data)
    np.testing.assert_allclose(result.numpy(), (data + matrix) @ matrix, 1e-5, 1e-5)
    with pytest.raises(TypeError, match=r"\(data, indices, indptr\)"):
        relay.nn.sparse_dense(x, x)


@pytest.mark.parametrize(
    "op", [topi.nn.sparse_dense, topi.nn.sparse_add, lambda x, *rest: topi.nn.sparse_transpose(*rest)]
)
@pytest.mark.parametrize("array, value, text", [(1, 6, "holds 6, but there are 6 columns"), (2, 99, "to 99")])
def test_indices_are_checked(op, array, value, text):
    matrix, arrays = sparse(6, 6)
    arrays[array][-1] = value
    refused_when_called(text, op, matrix, *arrays, symbolic=False)
