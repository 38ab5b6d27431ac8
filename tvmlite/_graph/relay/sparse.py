"""Relay's operators on sparse matrices, which take the three arrays of one as a single argument."""

from typing import Any

from tvmlite._core.errors import TVMTypeError
from tvmlite._graph.ir.nodes import Expr, TupleWrapper
from tvmlite._graph.relay.signatures import publish

_dense, _add, _transpose = map(publish, ("nn.sparse_dense", "nn.sparse_add", "nn.sparse_transpose"))


def _arrays(matrix: Any) -> list[Expr]:
    if hasattr(matrix, "indptr"):
        return [matrix.data, matrix.indices, matrix.indptr]
    if not isinstance(matrix, list | tuple | TupleWrapper) or len(matrix) != 3:
        raise TVMTypeError(f"a sparse matrix is (data, indices, indptr), got {type(matrix).__name__}")
    return [matrix[position] for position in range(3)]


def sparse_dense(dense_mat: Expr, sparse_mat: Any, sparse_lhs: bool = False) -> Expr:
    """Return dense @ sparse.T, or with `sparse_lhs` sparse @ dense.T, for (data, indices, indptr) in CSR or BSR."""
    return _dense(dense_mat, *_arrays(sparse_mat), sparse_lhs)


def sparse_add(dense_mat: Expr, sparse_mat: Any) -> Expr:
    """Return the sum of a dense matrix and (data, indices, indptr) in CSR."""
    return _add(dense_mat, *_arrays(sparse_mat))


def sparse_transpose(x: Any) -> TupleWrapper:
    """Return the (data, indices, indptr) of the transpose of a square matrix in CSR."""
    return _transpose(*_arrays(x))
