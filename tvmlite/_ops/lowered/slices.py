"""Elements and slices at places that scalars give. Unlike XLA's they are not moved to fit: one outside is an error."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, any_of
from tvmlite._core.ir.operators import as_index
from tvmlite._ops.base.arguments import as_sizes
from tvmlite._ops.base.loops import at, loop_nest, update_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import check, require
from tvmlite._ops.base.shapes import Index, stage
from tvmlite._ops.tensor.indexing import checked_position
from tvmlite._ops.tensor.slicing import Cut, as_position, take_cuts
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor


def _cuts(data: Tensor, starts: Index, sizes: Sequence[Size], strides: Sequence[Size]) -> list[Cut]:
    require(len(starts) == len(sizes) == len(strides) == data.ndim, "a slice needs bounds for {0} axes", data.ndim)
    lengths, cuts = as_sizes(sizes), []
    is_empty = any_of(False, *(length == 0 for length in lengths))
    for axis, (start, length, step, extent) in enumerate(zip(starts, lengths, map(as_index, strides), data.shape)):
        # With this no product overflows.
        is_moderate = (length <= 1) | ((step <= extent // (length - 1)) & (-step <= extent // (length - 1)))
        require(is_empty | is_moderate, "axis {0} has no {1} elements that lie {2} apart", axis, length, step)
        first = as_position(start)
        ends = first, first + (length - 1) * step
        inside = is_empty | all_of(*((end >= 0) & (end < extent) for end in ends))
        template = "the slice from {0} to {1} is out of range for axis {2} of size {3}"
        cuts.append(Cut(check(first, inside, template, *ends, axis, extent), step, length))
    return cuts


def _index(data: Tensor, positions: Index) -> Index:
    require(len(positions) == data.ndim, "there must be {0} indices, got {1}", data.ndim, len(positions))
    return list(map(checked_position, positions, data.shape, range(data.ndim)))


@operator("slices.element")
def element(data: Tensor, indices: Sequence[Tensor]) -> Tensor:
    """Return the element at the scalars `indices`."""
    return stage([], lambda _: data(*_index(data, [position() for position in indices])), "T_element")


@operator("slices.with_element", updates="data")
def with_element(data: Tensor, value: Tensor, indices: Sequence[Tensor], after: Sequence[Tensor] = ()) -> Tensor:
    """Return `data` with the scalar `value` at the scalars `indices`. `after` is not read, only computed first."""

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        new, *positions = (scalar[0] for scalar in inputs)
        outputs[0][at(_index(data, positions), data)] = new

    return update_stage([data], [value, *indices], write, "T_with_element")[0]


@operator("slices.extract")
def extract(data: Tensor, starts: Sequence[Tensor], sizes: Sequence[Size], strides: Sequence[Size]) -> Tensor:
    """Return `sizes` elements along each axis, `strides` apart, from the scalars `starts` on."""
    return take_cuts(data, dict(enumerate(_cuts(data, [start() for start in starts], sizes, strides))), "T_slice")


@operator("slices.insert", updates="data")
def insert(
    data: Tensor, update: Tensor, starts: Sequence[Tensor], strides: Sequence[Size], after: Sequence[Tensor] = ()
) -> Tensor:
    """Return `data` with `update` in place of what `extract` would take. `after` is not read, only computed first."""

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (block, *scalars), (result,) = inputs, outputs
        cuts = _cuts(data, [start[0] for start in scalars], update.shape, strides)
        first: PrimExpr = ib.let("first", at([cut.first for cut in cuts], data))
        with loop_nest(ib, update.shape) as index:
            result[first + at([i * cut.step for i, cut in zip(index, cuts)], data)] = block[at(index, update)]

    return update_stage([data], [update, *starts], write, "T_insert_slice")[0]
