"""StableHLO's reductions over axes and over windows.

A common reducer, given by name, may take the elements in any order. Any other is a function, which gets them in
row-major order because it need not be commutative.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.operators import as_index, cast, const, maximum
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.loops import Cell, Rows, loop_stage, share_of
from tvmlite._ops.base.registry import Size, operator, require
from tvmlite._ops.base.shapes import (
    Index,
    accumulator_dtype,
    as_sizes,
    product,
    read,
    reduce_axes,
    require_shape,
    simplify,
    stage,
    unflatten_index,
)
from tvmlite._ops.tensor import hlo_elementwise
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.hlo_elementwise import extreme_key, from_extreme_key
from tvmlite._ops.tensor.hlo_loops import Combine, at, loop_nest
from tvmlite._ops.tensor.reduce import multiply_all, reduce_with
from tvmlite._te import reducers
from tvmlite._te.ir_builder import IRBuilder
from tvmlite._te.tensor import Tensor

# By the name of the operator that combines two values.
REDUCERS: dict[str, Any] = {
    "add": reducers.sum,
    "multiply": multiply_all,
    "maximum": reducers.max,
    "minimum": reducers.min,
    "hlo.maximum": reducers.comm_reducer(hlo_elementwise.maximum, reducers.least, "max"),
    "hlo.minimum": reducers.comm_reducer(hlo_elementwise.minimum, reducers.greatest, "min"),
    "bitwise_and": reducers.comm_reducer(lambda a, b: a & b, lambda dtype: ~const(0, dtype), "all"),
    "bitwise_or": reducers.comm_reducer(lambda a, b: a | b, lambda dtype: const(0, dtype), "any"),
}


def identity_of(reducer: str, dtype: str) -> Any:
    """Return the constant that one of the `REDUCERS` gives for no elements."""
    return REDUCERS[reducer](const(0, dtype), axis=reduce_axes([1])).combiner.identity_element[0]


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


def _reduced(data: Tensor, reducer: str, apply: Callable[[Any], Tensor]) -> Tensor:
    """Return what `apply(combine)` makes of `data`, where `combine(element, axis)` stands for one of the `REDUCERS`."""
    wide = accumulator_dtype(data.dtype)

    def combine(value: PrimExpr, axis: Any) -> PrimExpr:
        return REDUCERS[reducer](cast(value, wide), axis=axis)

    if reducer not in ("hlo.maximum", "hlo.minimum"):
        return converted(apply(combine), data.dtype)
    # Integers are quicker to compare than floats whose NaNs and zeros matter.
    is_maximum = reducer == "hlo.maximum"

    def combine_keys(value: PrimExpr, axis: Any) -> PrimExpr:
        return (reducers.max if is_maximum else reducers.min)(extreme_key(cast(value, wide), is_maximum), axis=axis)

    keys = apply(combine_keys)
    return map_elements(lambda key: cast(from_extreme_key(key, is_maximum, wide), data.dtype), keys, name="T_extreme")


@operator("hlo.reduce")
def reduce(data: Tensor, reducer: str, axes: Sequence[int]) -> Tensor:
    """Reduce exactly `axes` with one of the `REDUCERS`. No elements give its identity."""
    return _reduced(data, reducer, lambda combine: reduce_with(combine, data, sorted(axes)))


@operator("hlo.reduce_window")
def reduce_window(
    data: Tensor, reducer: str, sizes: Sequence[Size], strides: Sequence[Size], dilations: Sequence[Size]
) -> Tensor:
    """Reduce each window of `data` with one of the `REDUCERS`."""
    windows = _Windows(data.shape, sizes, strides, dilations)
    moving = [axis for axis, size in enumerate(windows.sizes) if size is not as_index(1)]
    loops = reduce_axes([windows.sizes[axis] for axis in moving] or [1])

    def over_windows(combine: Any) -> Tensor:
        def element(index: Index) -> PrimExpr:
            offset: Index = [loops[moving.index(axis)].var if axis in moving else 0 for axis in range(data.ndim)]
            return combine(read(data, windows.tap(index, offset)), axis=loops)

        return stage(windows.counts, element, "T_reduce_window")

    return _reduced(data, reducer, over_windows)


def _fold(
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

    def write(ib: IRBuilder, inputs: list[Any], outputs: list[Any]) -> None:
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


@operator("hlo.fold")
def fold(operands: Sequence[Tensor], starts: Sequence[Tensor], combine: Combine, axes: Sequence[int]) -> list[Tensor]:
    """Reduce `axes` of several tensors together with a function, from the scalars `starts` on."""
    shape, folded = operands[0].shape, sorted(axes)
    kept = [axis for axis in range(len(shape)) if axis not in axes]

    def source(index: Index, offset: Index) -> Index:
        coordinates = dict(zip([*kept, *folded], [*index, *offset]))
        return [coordinates[axis] for axis in range(len(shape))]

    return _fold(operands, starts, combine, [shape[axis] for axis in kept], [shape[axis] for axis in folded], source)


@operator("hlo.fold_window")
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
    return _fold(operands, starts, combine, windows.counts, windows.sizes, windows.tap)


@operator("hlo.scan")
def scan(data: Tensor, reducer: str, axis: int) -> Tensor:
    """Return, for each element, the reduction of those up to it along `axis` with one of the `REDUCERS`."""
    rows, length = Rows.along(data.shape, axis), data.shape[axis]

    def write(ib: IRBuilder, inputs: list[Any], outputs: list[Any]) -> None:
        with share_of(ib, rows.total, length) as share, ib.for_range(*share, name="row") as row:
            total = Cell(ib, "total", identity_of(reducer, data.dtype), data.dtype)
            with ib.for_range(0, length, name="step") as step:
                here = rows.start(row, length) + step * rows.stride
                total.set(REDUCERS[reducer](total.value, inputs[0][here]))
                outputs[0][here] = total.value

    return loop_stage([data], [(data.shape, data.dtype)], write, "T_scan")[0]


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
