"""Reductions over windows that slide along every axis, with any reducer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.operators import as_index, is_const, maximum
from tvmlite._ops.base.arguments import as_sizes, require_shape
from tvmlite._ops.base.loops import Cell, Combine, at, loop_nest, loop_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Coordinate, Index, reduce_axes, replaced, simplify, stage
from tvmlite._ops.nn.windows import Window
from tvmlite._ops.tensor.fold import fold_elements
from tvmlite._ops.tensor.reduce import Reducer, with_reducer
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor


def _windows(sizes: Sequence[Size], strides: Sequence[Size], dilations: Sequence[Size]) -> list[Window]:
    columns = as_sizes(sizes), as_sizes(strides), as_sizes(dilations)
    for value in chain(*columns):
        require(value > 0, "the window's sizes, strides and dilations must be positive, got {0}", value)
    return list(map(Window, *columns))


def _counts(windows: Sequence[Window], shape: Sequence[PrimExpr]) -> list[PrimExpr]:
    """Return the shape of the result, which is empty if a window does not fit."""
    return [simplify(maximum(window.places(extent), 0)) for window, extent in zip(windows, shape)]


def _positions(windows: Sequence[Window], place: Index, offset: Sequence[Coordinate]) -> Index:
    return list(map(Window.position, windows, place, offset))


@operator("reduce.windows")
def reduce_window(
    data: Tensor, reducer: str, sizes: Sequence[Size], strides: Sequence[Size], dilations: Sequence[Size]
) -> Tensor:
    """Reduce each window of `data` with one of the `REDUCERS`."""
    windows = _windows(sizes, strides, dilations)
    moving = [axis for axis, window in enumerate(windows) if not is_const(window.size, 1)]
    loops = reduce_axes([windows[axis].size for axis in moving] or [1])
    offset = replaced([0] * data.ndim, dict(zip(moving, loops)))

    def over_windows(combine: Reducer) -> Tensor:
        def element(index: Index) -> PrimExpr:
            return combine(data(*_positions(windows, index, offset)), axis=loops)

        return stage(_counts(windows, data.shape), element, "T_reduce_window")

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
    windows = _windows(sizes, strides, dilations)
    shape = _counts(windows, operands[0].shape)
    return fold_elements(operands, starts, combine, shape, as_sizes(sizes), partial(_positions, windows))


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
    plain = _windows(sizes, strides, [1] * data.ndim)
    windows = [replace(window, before=low, after=high) for window, (low, high) in zip(plain, padding)]
    counts = _counts(windows, data.shape)
    require_shape(source, counts, "the source")
    require_shape(start, (), "the initial value")

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values, updates, initial), (result,) = inputs, outputs
        with ib.for_range(0, product(data.shape)) as i:
            result[i] = initial[0]
        with loop_nest(ib, counts) as place:
            chosen = Cell(ib, "chosen", -1)
            with loop_nest(ib, sizes) as offset:
                index = _positions(windows, place, offset)
                with ib.if_scope(all_of(True, *((i >= 0) & (i < n) for i, n in zip(index, data.shape)))):
                    here = at(index, data)
                    (stays,) = keeps([values[maximum(as_index(chosen.value), 0)]], [values[here]])
                    with ib.if_scope((chosen.value < 0) | ~stays):
                        chosen.set(here)
            with ib.if_scope(chosen.value >= 0):
                (result[chosen.value],) = combine([result[chosen.value]], [updates[at(place, source)]])

    return loop_stage([data, source, start], [(data.shape, start.dtype)], write, "T_select_and_scatter")[0]
