"""Operators that keep the elements at some positions, and replace the others."""

from collections.abc import Sequence

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import if_then_else, select
from tvmlite._core.ir.operators import as_expr, cast, const, minimum
from tvmlite._ops.base.arguments import as_int, as_list, require_shape
from tvmlite._ops.base.registry import Operand, Scalar, operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.scalars import filler, scalar_of
from tvmlite._ops.base.shapes import Index, simplify, stage
from tvmlite._ops.tensor.slicing import as_position
from tvmlite._te.tensor import Tensor


@operator("trilu", scalars=("k",))
def trilu(data: Tensor, k: Operand, upper: bool = True) -> Tensor:
    """Return the upper or the lower triangle of each matrix, from diagonal k on, with zeros elsewhere.

    Diagonal 0 is the main one, and 1 lies above it.
    """
    require(data.ndim >= 2, "the input needs at least two axes")
    offset = as_expr(scalar_of(k, "k"))
    if not offset.type.is_integer:
        raise TVMTypeError(f"k must be an integer, got {offset.dtype}")

    def element(index: Index) -> PrimExpr:
        diagonal, edge = index[-1] - index[-2], as_position(offset)
        return select(diagonal >= edge if upper else diagonal <= edge, data(*index), const(0, data.dtype))

    return stage(data.shape, element, "T_trilu")


@operator("sequence_mask")
def sequence_mask(data: Tensor, valid_length: Tensor, mask_value: Scalar = 0, axis: int = 0) -> Tensor:
    """Return `data` with `mask_value` past the length of each sequence.

    `axis`, which is 0 or 1, counts the steps, and the other of the two counts the sequences.
    """
    steps = as_int(axis, "axis")
    require(data.ndim >= 2, "the input needs at least two axes")
    require(steps in (0, 1), "axis must be 0 or 1, got {0}", steps)
    require_shape(valid_length, [data.shape[1 - steps]], "valid_length")
    mask = filler(mask_value, data.dtype, "mask_value")

    def element(index: Index) -> PrimExpr:
        length = valid_length(index[1 - steps])
        end = cast(length, "float64") if length.type.is_float else as_position(length)
        return select(index[steps] < end, data(*index), mask)

    return stage(data.shape, element, "T_sequence_mask")


@operator("matrix_set_diag", one_dtype=("data", "diagonal"))
def matrix_set_diag(data: Tensor, diagonal: Tensor, k: int | Sequence[int] = 0, align: str = "RIGHT_LEFT") -> Tensor:
    """Return the matrices of `data` with a new diagonal k, or with new ones from k[0] to k[1].

    Several are the rows of a matrix, the highest first. `align` says at which end of its row a short one lies: first
    for those above the main diagonal, and then for those below.
    """
    choose("align", align, ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"))
    band = [as_int(bound, "k") for bound in as_list(k)]
    require(len(band) in (1, 2) and band[0] <= band[-1], "k must be a number or a rising pair, got {0}", band)
    require(data.ndim >= 2, "the input needs at least two axes")
    low, high, (*batch, rows, columns) = band[0], band[-1], data.shape
    longest = simplify(minimum(rows + min(high, 0), columns - max(low, 0)))
    require_shape(diagonal, [*batch, *([high - low + 1] if low < high else []), longest], "diagonal")

    def element(index: Index) -> PrimExpr:
        *matrix, row, column = index
        number = column - row
        above = row + (longest - minimum(rows, columns - number) if align.startswith("RIGHT") else 0)
        below = column + (longest - minimum(rows + number, columns) if align.endswith("RIGHT") else 0)
        new = diagonal(*matrix, *([high - number] if low < high else []), select(number >= 0, above, below))
        return if_then_else((number >= low) & (number <= high), cast(new, data.dtype), data(*index))

    return stage(data.shape, element, "T_matrix_set_diag")
