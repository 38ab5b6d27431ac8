"""Operators that combine the elements along some axes."""

from collections.abc import Callable, Sequence
from operator import add, and_, mul, or_
from typing import Any

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import Constant, PrimExpr
from tvmlite._core.ir.intrinsics import exp, isfinite, isnan, log1p, max_value, named, select, sqrt
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import cast, const, is_const, maximum, truncdiv
from tvmlite._ops.base.arguments import Axes, as_list, as_sizes, normalize_axes, require_shape
from tvmlite._ops.base.broadcast import map_elements, require_broadcasts_to
from tvmlite._ops.base.dtypes import accumulator_dtype, position_dtype, require_floats, require_holds, summing_dtype
from tvmlite._ops.base.registry import Arguments, Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, flatten_index, reduce_axes, replaced, simplify, stage
from tvmlite._ops.base.tags import COMM_REDUCE, COMM_REDUCE_IDX
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.reshape import squeeze
from tvmlite._ops.tensor.scalar_functions import extreme_key, from_extreme_key, signed_maximum, signed_minimum
from tvmlite._te import reducers
from tvmlite._te.reducers import greatest, least
from tvmlite._te.tensor import Tensor

# `reducer(value, axis=axes)` reduces, as `te.sum` does, and `reducer(a, b)` combines two values.
Reducer = Callable[..., PrimExpr]

# By the name of the operator that combines two values.
REDUCERS: dict[str, Reducer] = {
    "add": reducers.sum,
    "multiply": reducers.comm_reducer(mul, lambda dtype: const(1, dtype), "prod"),
    "maximum": reducers.max,
    "minimum": reducers.min,
    "hlo.maximum": reducers.comm_reducer(signed_maximum, least, "max"),
    "hlo.minimum": reducers.comm_reducer(signed_minimum, greatest, "min"),
    "bitwise_and": reducers.comm_reducer(and_, lambda dtype: ~const(0, dtype), "all"),
    "bitwise_or": reducers.comm_reducer(or_, lambda dtype: const(0, dtype), "any"),
}


def identity_of(reducer: str, dtype: str) -> Constant:
    """Return what one of the `REDUCERS` gives for no elements."""
    total: Any = REDUCERS[reducer](const(0, dtype), axis=reduce_axes([1]))
    return total.combiner.identity_element[0]


def reduced_axes(data: Tensor, axis: Axes, exclude: bool = False) -> list[int]:
    """Return the axes that a reduction's attributes name, in increasing order."""
    # As in NumPy, a tensor of rank 0 can be reduced along its first or last axis.
    if axis is None or not as_list(axis) or (data.ndim == 0 and axis in (0, -1)):
        return list(range(data.ndim))
    named = normalize_axes(axis, data.ndim)
    return [position for position in range(data.ndim) if (position in named) != bool(exclude)]


def _reduction(
    shape: Sequence[PrimExpr],
    axes: Sequence[int],
    keepdims: bool,
    combine: Callable[[Index, list[IterVar]], PrimExpr],
    name: str,
    tag: str = COMM_REDUCE,
) -> Tensor:
    """Return the stage that reduces `axes` of `shape`. `combine` gets an index into that, and the reduction's axes."""
    kept = [position for position in range(len(shape)) if keepdims or position not in axes]
    # With nothing to reduce, one step still applies the reducer, so that the dtype and the rules are the same.
    loops = reduce_axes([shape[position] for position in axes] or [1])

    def element(index: Index) -> PrimExpr:
        coordinates = dict(zip(kept, index)) | {position: loop.var for position, loop in zip(axes, loops)}
        return combine([coordinates[position] for position in range(len(shape))], loops)

    return stage([1 if position in axes else shape[position] for position in kept], element, name, tag)


def reduce_with(reducer: Reducer, data: Tensor, axes: Sequence[int], keepdims: bool = False, dtype: str = "") -> Tensor:
    """Reduce exactly `axes`, in `dtype` if one is given. An empty axis gives the identity of `reducer`."""

    def combine(index: Index, loops: list[IterVar]) -> PrimExpr:
        return reducer(cast(data(*index), dtype or data.dtype), axis=loops)

    return _reduction(data.shape, axes, keepdims, combine, f"{data.name}_red")


def _accumulate(reducer: Reducer, data: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    return converted(reduce_with(reducer, data, axes, keepdims, accumulator_dtype(data.dtype)), data.dtype)


def _nonempty_axes(data: Tensor, axis: Axes, exclude: bool) -> list[int]:
    axes = reduced_axes(data, axis, exclude)
    for position in axes:
        require(data.shape[position] > 0, "axis {0} is empty, so there is no element to choose", position)
    return axes


def _axis_as_tuple(arguments: Arguments) -> Arguments:
    return {"axis": (arguments["axis"],)} if isinstance(arguments["axis"], int) else {}


def _permute_axes(attributes: Arguments, order: list[int]) -> Arguments | None:
    axes = attributes["axis"]
    if not (isinstance(axes, tuple) and axes):
        return None
    return attributes | {"axis": [order.index(axis % len(order)) for axis in axes]}


@operator("sum", permute=_permute_axes, spell_out=_axis_as_tuple)
def sum(data: Tensor, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """Return the sum along `axis`: one axis, a list, or None for all. `exclude` reduces the other axes."""
    return _accumulate(reducers.sum, data, reduced_axes(data, axis, exclude), keepdims)


@operator("prod", spell_out=_axis_as_tuple)
def prod(data: Tensor, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """Return the product along `axis`."""
    return _accumulate(REDUCERS["multiply"], data, reduced_axes(data, axis, exclude), keepdims)


@operator("max", permute=_permute_axes, spell_out=_axis_as_tuple)
def max(data: Tensor, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """Return the greatest element along `axis`, or NaN if there is one."""
    return reduce_with(reducers.max, data, _nonempty_axes(data, axis, exclude), keepdims)


@operator("min", permute=_permute_axes, spell_out=_axis_as_tuple)
def min(data: Tensor, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """Return the least element along `axis`, or NaN if there is one."""
    return reduce_with(reducers.min, data, _nonempty_axes(data, axis, exclude), keepdims)


@operator("all", spell_out=_axis_as_tuple)
def all(data: Tensor, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """Return whether every element along `axis` is true."""
    return reduce_with(REDUCERS["bitwise_and"], data, reduced_axes(data, axis, exclude), keepdims, "bool")


@operator("any", spell_out=_axis_as_tuple)
def any(data: Tensor, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """Return whether some element along `axis` is true."""
    return reduce_with(REDUCERS["bitwise_or"], data, reduced_axes(data, axis, exclude), keepdims, "bool")


def with_reducer(name: str, dtype: str, reduce: Callable[[Reducer], Tensor]) -> Tensor:
    """Return what `reduce` makes of elements of `dtype`, given the best form of one of the `REDUCERS`."""
    wide = accumulator_dtype(dtype)
    if name not in ("hlo.maximum", "hlo.minimum"):
        return converted(reduce(lambda value, axis: REDUCERS[name](cast(value, wide), axis=axis)), dtype)
    # Integers are quicker to compare than floats whose NaNs and zeros matter.
    is_maximum = name == "hlo.maximum"
    extreme = reducers.max if is_maximum else reducers.min
    keys = reduce(lambda value, axis: extreme(extreme_key(cast(value, wide), is_maximum), axis=axis))
    return map_elements(lambda key: cast(from_extreme_key(key, is_maximum, wide), dtype), keys, name="T_extreme")


@operator("reduce.axes")
def reduce_by_name(data: Tensor, reducer: str, axes: Sequence[int], keepdims: bool = False) -> Tensor:
    """Reduce exactly `axes` with one of the `REDUCERS`, in any order. No elements give its identity."""
    return with_reducer(reducer, data.dtype, lambda combine: reduce_with(combine, data, sorted(axes), keepdims))


def log_sum_above(x: Tensor, peak: Tensor, axes: Sequence[int]) -> Tensor:
    """Return log(sum(exp(x - peak))) along `axes`. The peak's own term, 1, is kept apart lest it absorb tiny ones."""

    def total(term: Callable[[PrimExpr], PrimExpr], name: str) -> Tensor:
        terms = map_elements(lambda value, shift: term(value - shift), x, peak, name=name)
        return reduce_with(reducers.sum, terms, axes, keepdims=True)

    rest = total(lambda gap: select(gap == 0, const(0, x.dtype), exp(gap)), "T_softmax_exp")
    peaks = total(lambda gap: cast(gap == 0, x.dtype), "T_is_peak")
    return map_elements(lambda small, ones: log1p(small + (ones - 1)), rest, peaks, name="T_log_sum")


@operator("reduce.log_sum_exp")
def log_sum_exp(data: Tensor, axis: Sequence[int], keepdims: bool) -> Tensor:
    """Return log(sum(exp(data))) over some axes, in a form that does not overflow."""
    peak = reduce_with(reducers.max, data, axis, keepdims=True)
    shift = map_elements(lambda value: select(isfinite(value), value, 0), peak, name="T_shift")
    result = map_elements(add, log_sum_above(data, shift, axis), shift, name="T_log_sum_exp")
    return result if keepdims else squeeze(result, axis)


@operator("logsumexp", spell_out=_axis_as_tuple)
def logsumexp(data: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Return log(sum(exp(data))) along `axis`, in a form that does not overflow."""
    require_floats(data)
    wide = converted(data, accumulator_dtype(data.dtype))
    return converted(log_sum_exp(wide, reduced_axes(data, axis), keepdims), data.dtype)


@operator("collapse_sum_to")
def collapse_sum_to(data: Tensor, shape: Sequence[Size]) -> Tensor:
    """Return `data` summed over the axes along which `shape` would broadcast to it."""
    target = as_sizes(shape)
    require_broadcasts_to(target, data.shape)
    leading = data.ndim - len(target)
    # Whether a symbolic size is 1 shows only at run time. Either its loop or its reduction then has one step.
    spans = [simplify(select(size == 1, whole, 1)) for size, whole in zip(target, data.shape[leading:])]
    summed = {axis: span for axis, span in enumerate([*data.shape[:leading], *spans]) if not is_const(span, 1)}
    loops = reduce_axes(summed.values() or [1])

    def element(index: Index) -> PrimExpr:
        own = [0] * leading + [0 if is_const(size, 1) else position for position, size in zip(index, target)]
        value = data(*replaced(own, {axis: loop.var + own[axis] for axis, loop in zip(summed, loops)}))
        return reducers.sum(cast(value, accumulator_dtype(data.dtype)), axis=loops)

    return converted(stage(target, element, "T_collapse_sum", COMM_REDUCE), data.dtype)


@operator("collapse_sum_like")
def collapse_sum_like(data: Tensor, collapse_type: Tensor) -> Tensor:
    """Return `data` summed to the shape of `collapse_type`, as `collapse_sum_to` does."""
    return collapse_sum_to(data, collapse_type.shape)


def wide_mean(data: Tensor, axes: Sequence[int], keepdims: bool, unbiased: bool = False) -> Tensor:
    """Return the mean along exactly `axes`, in the dtype in which it was summed. `unbiased` counts one term less."""
    total = reduce_with(reducers.sum, data, axes, keepdims, summing_dtype(data.dtype))
    terms = product(data.shape[position] for position in axes)
    count = cast(maximum(terms - 1, 0) if unbiased else terms, total.dtype)
    return map_elements(lambda value: truncdiv(value, count), total, name="T_mean")


def wide_variance(data: Tensor, centre: Tensor, axes: Sequence[int], keepdims: bool, unbiased: bool = False) -> Tensor:
    """Return the mean square of the distance from `centre`, which is a `wide_mean` with its dimensions kept."""
    # The mean of the squares less the square of the mean would take one pass, and lose digits far from zero.
    squares = map_elements(lambda x, m: (cast(x, m.dtype) - m) * (cast(x, m.dtype) - m), data, centre, name="T_square")
    return wide_mean(squares, axes, keepdims, unbiased)


@operator("mean", permute=_permute_axes, spell_out=_axis_as_tuple)
def mean(data: Tensor, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
    """Return the mean along `axis`. That of integers is rounded towards zero."""
    return converted(wide_mean(data, reduced_axes(data, axis, exclude), keepdims), data.dtype)


@operator("variance", spell_out=_axis_as_tuple)
def variance(
    data: Tensor,
    axis: Axes = None,
    keepdims: bool = False,
    exclude: bool = False,
    unbiased: bool = False,
    with_mean: Tensor | None = None,
) -> Tensor:
    """Return the mean square of the distance from the mean along `axis`. `unbiased` divides by one less.

    `with_mean` is the mean with its dimensions kept, if that is at hand.
    """
    axes = reduced_axes(data, axis, exclude)
    centre = wide_mean(data, axes, True)
    if with_mean is not None:
        require_shape(with_mean, centre.shape, "with_mean")
        centre = converted(with_mean, centre.dtype)
    return converted(wide_variance(data, centre, axes, keepdims, unbiased), data.dtype)


@operator("std", spell_out=_axis_as_tuple)
def std(
    data: Tensor, axis: Axes = None, keepdims: bool = False, exclude: bool = False, unbiased: bool = False
) -> Tensor:
    """Return the square root of `variance`, also where a narrow dtype could not hold that."""
    require_floats(data)
    axes = reduced_axes(data, axis, exclude)
    squares = wide_variance(data, wide_mean(data, axes, True), axes, keepdims, unbiased)
    return map_elements(lambda square: cast(sqrt(square), data.dtype), squares, name="T_std")


def _position_reducer(largest: bool, last: bool) -> Reducer:
    """Return a reducer of (position, value) pairs. NaN beats every number, as in NumPy, and position breaks ties."""

    def combine(a: Sequence[PrimExpr], b: Sequence[PrimExpr]) -> tuple[PrimExpr, PrimExpr]:
        wins_ties = a[0] > b[0] if last else a[0] < b[0]
        by_value = (a[1] > b[1] if largest else a[1] < b[1]) | ((a[1] == b[1]) & wins_ties)
        wins = by_value | (isnan(a[1]) & (~isnan(b[1]) | wins_ties))
        return select(wins, a[0], b[0]), select(wins, a[1], b[1])

    def identity(position: str, value: str) -> tuple[PrimExpr, PrimExpr]:
        return const(-1, position) if last else max_value(position), least(value) if largest else greatest(value)

    return reducers.comm_reducer(combine, identity, name="argmax" if largest else "argmin")


def _position_of_extreme(data: Tensor, axes: Sequence[int], keepdims: bool, reducer: Reducer, dtype: str) -> Tensor:
    extents = [data.shape[position] for position in axes]
    counter = "int32" if dtype == "int32" else position_dtype(product(extents))
    require_holds(dtype, product(extents) - 1)

    def combine(index: Index, loops: list[IterVar]) -> PrimExpr:
        flat = flatten_index([index[position] for position in axes], extents)
        return reducer((cast(flat, counter), data(*index)), axis=loops)

    positions = _reduction(data.shape, axes, keepdims, combine, f"{data.name}_red_temp", COMM_REDUCE_IDX)
    return map_elements(lambda position: cast(position, dtype), positions, name=f"{data.name}_red")


def _arg_operator(name: str, largest: bool) -> Callable[..., Tensor]:
    def apply(
        data: Tensor,
        axis: Axes = None,
        keepdims: bool = False,
        select_last_index: bool = False,
        exclude: bool = False,
        dtype: str = "int32",
    ) -> Tensor:
        reducer = _position_reducer(largest, select_last_index)
        return _position_of_extreme(data, _nonempty_axes(data, axis, exclude), keepdims, reducer, dtype)

    doc = f"Return the position of the first NaN or else the first {name[3:]}imum along the flattened axes."
    return operator(name, spell_out=_axis_as_tuple)(named(apply, name, doc))


argmax, argmin = _arg_operator("argmax", largest=True), _arg_operator("argmin", largest=False)
