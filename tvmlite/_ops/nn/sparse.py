"""Matrices in SciPy's compressed rows: CSR, and BSR, whose entries are blocks. Every index is checked."""

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import as_index, cast, const
from tvmlite._ops.base.arguments import require_rank, require_shape
from tvmlite._ops.base.dtypes import accumulator_dtype, require_holds, require_integers
from tvmlite._ops.base.loops import loop_stage, update_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import check, require
from tvmlite._ops.base.shapes import Index, flatten_index, reduce_axes, simplify, stage
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.reshape import reshape_exactly
from tvmlite._te import reducers
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor


def _row_count(indptr: Tensor) -> PrimExpr:
    require_rank(indptr, 1, "sparse_indptr")
    require_integers(indptr, "sparse_indptr")
    require(indptr.shape[0] > 0, "sparse_indptr must not be empty")
    return simplify(indptr.shape[0] - 1)


def _checked_structure(values: Tensor, indices: Tensor, indptr: Tensor, width: Size) -> tuple[Tensor, Tensor]:
    """Return the number of entries in each row, and the column of each entry, which must be one of `width`."""
    entries = values.shape[0]
    require_shape(indices, [entries], "sparse_indices")
    require_integers(indices, "sparse_indices")

    def length(index: Index) -> PrimExpr:
        begin, end = as_index(indptr(index[0])), as_index(indptr(index[0] + 1))
        is_range = (begin >= 0) & (begin <= end) & (end <= entries)
        template = "sparse_indptr gives a row the entries from {0} to {1}, of {2}"
        return cast(check(end - begin, is_range, template, begin, end, entries), "int64")

    def column(index: Index) -> PrimExpr:
        given = indices(*index)
        is_inside = (as_index(given) >= 0) & (as_index(given) < width)
        return check(given, is_inside, "sparse_indices holds {0}, but there are {1} columns", as_index(given), width)

    return stage([_row_count(indptr)], length, "T_row_length"), stage([entries], column, "T_column")


@operator("nn.sparse_dense", one_dtype=("dense_data", "sparse_data"))
def sparse_dense(
    dense_data: Tensor, sparse_data: Tensor, sparse_indices: Tensor, sparse_indptr: Tensor, sparse_lhs: bool = False
) -> Tensor:
    """Return dense @ sparse.T, or with `sparse_lhs` sparse @ dense.T. The sparse matrix is CSR or BSR."""
    require_rank(dense_data, 2, "dense_data")
    require(sparse_data.ndim in (1, 3), "sparse_data must have rank 1 (CSR) or 3 (BSR), got {0}", sparse_data.ndim)
    (count, depth), wide = dense_data.shape, accumulator_dtype(dense_data.dtype)
    # A CSR matrix has neither.
    block_height, block_width = sparse_data.shape[1:2], sparse_data.shape[2:]
    for size in block_width:
        require((size > 0) & (depth % size == 0), "{0} columns do not divide into blocks of {1}", depth, size)
    width = simplify(depth // product(block_width))
    lengths, columns = _checked_structure(sparse_data, sparse_indices, sparse_indptr, width)

    def element(index: Index) -> PrimExpr:
        item, row, *within = [index[-1], *index[:-1]] if sparse_lhs else index
        step, *across = reduce_axes([as_index(lengths(row)), *block_width])
        entry = as_index(sparse_indptr(row)) + step
        column = flatten_index([as_index(columns(entry)), *across], [width, *block_width])
        term = cast(sparse_data(entry, *within, *across), wide) * cast(dense_data(item, column), wide)
        return reducers.sum(term, axis=[step, *across])

    rows = [*lengths.shape, *block_height]
    result = stage([*rows, count] if sparse_lhs else [count, *rows], element, "T_sparse_dense", "sparse_dense")
    if block_height:
        height = simplify(product(rows))
        result = reshape_exactly(result, [height, count] if sparse_lhs else [count, height])
    return converted(result, dense_data.dtype)


@operator("nn.sparse_add", one_dtype=("dense_data", "sparse_data"), updates="dense_data")
def sparse_add(dense_data: Tensor, sparse_data: Tensor, sparse_indices: Tensor, sparse_indptr: Tensor) -> Tensor:
    """Return the sum of a dense matrix and a CSR one."""
    require_rank(dense_data, 2, "dense_data")
    require_rank(sparse_data, 1, "sparse_data")
    height, width = dense_data.shape
    require_shape(sparse_indptr, [height + 1], "sparse_indptr")
    structure = _checked_structure(sparse_data, sparse_indices, sparse_indptr, width)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values, starts, lengths, columns), (total,) = inputs, outputs
        with ib.for_range(0, height) as row, ib.for_range(0, as_index(lengths[row])) as step:
            entry = ib.let("entry", as_index(starts[row]) + step)
            place = row * width + as_index(columns[entry])
            total[place] = cast(total[place] + values[entry], total.dtype)

    return update_stage([dense_data], [sparse_data, sparse_indptr, *structure], write, "T_sparse_add")[0]


@operator("nn.sparse_transpose", count_results=lambda arguments: 3)
def sparse_transpose(sparse_data: Tensor, sparse_indices: Tensor, sparse_indptr: Tensor) -> list[Tensor]:
    """Return the data, the indices and the indptr of the transpose of a square CSR matrix."""
    require_rank(sparse_data, 1, "sparse_data")
    (entries,), size = sparse_data.shape, _row_count(sparse_indptr)
    require_holds(sparse_indices.dtype, size - 1)
    structure = _checked_structure(sparse_data, sparse_indices, sparse_indptr, size)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values, starts, lengths, columns), (new_values, new_columns, new_starts) = inputs, outputs
        # A counting sort by column. `places` counts the entries of the column before, and then says where its own go.
        places = ib.allocate("int64", (size + 1,), "places")
        with ib.for_range(0, size + 1) as i:
            places[i] = const(0, "int64")
        with ib.for_range(0, size) as row, ib.for_range(0, as_index(lengths[row])) as step:
            places[as_index(columns[as_index(starts[row]) + step]) + 1] += 1
        with ib.for_range(0, size) as i:
            places[i + 1] += places[i]
        with ib.for_range(0, size + 1) as i:
            new_starts[i] = cast(places[i], new_starts.dtype)
        with ib.for_range(as_index(places[size]), entries) as unused:
            new_values[unused], new_columns[unused] = const(0, values.dtype), const(0, columns.dtype)
        with ib.for_range(0, size) as row, ib.for_range(0, as_index(lengths[row])) as step:
            entry = ib.let("entry", as_index(starts[row]) + step)
            place = ib.let("place", places[columns[entry]])
            new_values[place], new_columns[place] = values[entry], cast(row, columns.dtype)
            places[columns[entry]] += 1

    results = [(tensor.shape, tensor.dtype) for tensor in (sparse_data, sparse_indices, sparse_indptr)]
    return loop_stage([sparse_data, sparse_indptr, *structure], results, write, "T_sparse_transpose")
