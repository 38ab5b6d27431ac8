"""Reductions by any function. It need not be commutative, so it gets the elements in row-major order."""

from collections.abc import Callable, Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._ops.base.arguments import require_shape
from tvmlite._ops.base.loops import Cell, Combine, at, loop_nest, loop_stage, share_of
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.shapes import Index, unflatten_index
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor


def fold_elements(
    operands: Sequence[Tensor],
    starts: Sequence[Tensor],
    combine: Combine,
    shape: Sequence[PrimExpr],
    extents: Sequence[PrimExpr],
    source: Callable[[Index, Index], Index],
) -> list[Tensor]:
    """Return tensors of `shape`. Each element combines those at `source(its index, k)`, for each k in `extents`."""
    for operand, start in zip(operands, starts):
        require_shape(operand, operands[0].shape, "every operand")
        require_shape(start, (), "an initial value")

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        with share_of(ib, product(shape), product(extents)) as share, ib.for_range(*share, name="result") as flat:
            totals = [Cell(ib, "total", start[0], start.dtype) for start in inputs[len(outputs) :]]
            with loop_nest(ib, extents) as offset:
                place = at(source(unflatten_index(flat, shape), offset), operands[0])
                values = combine([total.value for total in totals], [data[place] for data in inputs[: len(outputs)]])
                for total, value in zip(totals, [ib.let("combined", value) for value in values]):
                    total.set(value)
            for output, total in zip(outputs, totals):
                output[flat] = total.value

    return loop_stage([*operands, *starts], [(shape, start.dtype) for start in starts], write, "T_fold")


@operator("fold.axes")
def fold(operands: Sequence[Tensor], starts: Sequence[Tensor], combine: Combine, axes: Sequence[int]) -> list[Tensor]:
    """Reduce `axes` of several tensors together with a function, from the scalars `starts` on."""
    shape, folded = operands[0].shape, sorted(axes)
    kept = [axis for axis in range(len(shape)) if axis not in axes]

    def source(index: Index, offset: Index) -> Index:
        coordinates = dict(zip([*kept, *folded], [*index, *offset]))
        return [coordinates[axis] for axis in range(len(shape))]

    extents = [shape[axis] for axis in folded]
    return fold_elements(operands, starts, combine, [shape[axis] for axis in kept], extents, source)
