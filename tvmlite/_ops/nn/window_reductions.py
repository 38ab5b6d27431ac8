"""Reductions over windows that slide along every axis, with any reducer."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.operators import as_index, maximum
from tvmlite._ops.base.arguments import as_sizes, require_shape
from tvmlite._ops.base.loops import Cell, Combine, at, loop_nest, loop_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, product, read, reduce_axes, simplify, stage
from tvmlite._ops.tensor.fold import fold_elements
from tvmlite._ops.tensor.reduce import Reducer, with_reducer
from tvmlite._te.ir_builder import IRBuilder
from tvmlite._te.tensor import Tensor


class _Windows:
    """The places that a window takes in a shape."""

    def __init__(
        self, shape: Sequence[PrimExpr], sizes: Sequence[Size], strides: Sequence[Size], dilations: Sequence[Size]
    ) -> None:
        self.sizes, self._strides, self._dilations = as_sizes(sizes), as_sizes(strides), as_sizes(dilations)
        for value in (*self.sizes, *self._strides, *self._dilations):
            require(value > 0, "the window's sizes, strides and dilations must be positive, got {0}", value)
        axes = zip(shape, self.sizes, self._strides, self._dilations)
        self.counts = [simplify(maximum((n - (size - 1) * gap - 1) // step + 1, 0)) for n, size, step, gap in axes]

    def tap(self, place: Index, offset: Index) -> Index:
        """Return the index that the window at `place` reads with its element `offset`."""
        return [i * step + k * gap for i, k, step, gap in zip(place, offset, self._strides, self._dilations)]


@operator("reduce.windows")
def reduce_window(
    data: Tensor, reducer: str, sizes: Sequence[Size], strides: Sequence[Size], dilations: Sequence[Size]
) -> Tensor:
    """Reduce each window of `data` with one of the `REDUCERS`."""
    windows = _Windows(data.shape, sizes, strides, dilations)
    moving = [axis for axis, size in enumerate(windows.sizes) if size is not as_index(1)]
    loops = reduce_axes([windows.sizes[axis] for axis in moving] or [1])

    def over_windows(combine: Reducer) -> Tensor:
        def element(index: Index) -> PrimExpr:
            offset: Index = [loops[moving.index(axis)].var if axis in moving else 0 for axis in range(data.ndim)]
            return combine(read(data, windows.tap(index, offset)), axis=loops)

        return stage(windows.counts, element, "T_reduce_window")

    return with_reducer(reducer, data.dtype, over_windows)


@operator("fold.windows")
def fold_window(
    operands: Sequence[Tensor],
    starts: Sequence[Tensor],
    combine: Combine,
    sizes: Sequence[Size],
    strides: Sequence[Size],
    dilations: Sequence[Size],
) -> list[Tensor]:
    """Reduce each window of several tensors together with a function, from the scalars `starts` on."""
    windows = _Windows(operands[0].shape, sizes, strides, dilations)
    return fold_elements(operands, starts, combine, windows.counts, windows.sizes, windows.tap)


@operator("hlo.select_and_scatter")
def select_and_scatter(
    data: Tensor,
    source: Tensor,
    start: Tensor,
    keeps: Combine,
    combine: Combine,
    sizes: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[Sequence[int]],
) -> Tensor:
    """Combine each element of `source` into the place that `keeps` chooses in its window of `data`.

    `keeps(chosen, next)` says whether the element chosen so far stays. The other places hold the scalar `start`.
    """
    padded = [n + low + high for n, (low, high) in zip(data.shape, padding)]
    windows = _Windows(padded, sizes, strides, [1] * data.ndim)
    require_shape(source, windows.counts, "the source")
    require_shape(start, (), "the initial value")

    def write(ib: IRBuilder, inputs: list[Any], outputs: list[Any]) -> None:
        (values, updates, initial), (result,) = inputs, outputs
        with ib.for_range(0, product(data.shape)) as i:
            result[i] = initial[0]
        with loop_nest(ib, windows.counts) as place:
            chosen = Cell(ib, "chosen", -1)
            with loop_nest(ib, windows.sizes) as offset:
                index = [i - low for i, (low, _) in zip(windows.tap(place, offset), padding)]
                with ib.if_scope(all_of(True, *((i >= 0) & (i < n) for i, n in zip(index, data.shape)))):
                    here = at(index, data)
                    (stays,) = keeps([values[maximum(as_index(chosen.value), 0)]], [values[here]])
                    with ib.if_scope((chosen.value < 0) | ~stays):
                        chosen.set(here)
            with ib.if_scope(chosen.value >= 0):
                (result[chosen.value],) = combine([result[chosen.value]], [updates[at(place, source)]])

    return loop_stage([data, source, start], [(data.shape, start.dtype)], write, "T_select_and_scatter")[0]
