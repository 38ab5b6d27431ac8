"""Operators that read or replace a regular block of a tensor."""

from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, any_of, select
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.arguments import Axes, as_list, as_sizes, normalize_axes, require_rank, require_shape
from tvmlite._ops.base.dtypes import require_integers
from tvmlite._ops.base.dynamic_forms import entries, size_vector
from tvmlite._ops.base.loops import at, loop_nest, update_stage
from tvmlite._ops.base.registry import Arguments, Size, operator
from tvmlite._ops.base.requirements import check, choose, require
from tvmlite._ops.base.scalars import vector_of
from tvmlite._ops.base.shapes import HUGE, Index, replaced, simplify, stage
from tvmlite._ops.tensor.create import count_steps
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

Bounds = Sequence[Size | None] | None
STRIDE_RULE = "the stride of axis {0} must not be 0"


class Cut(NamedTuple):
    """The elements that a slice takes from one axis."""

    first: PrimExpr
    step: PrimExpr
    length: PrimExpr


def _bound(value: Size | None, extent: PrimExpr, forwards: PrimExpr, is_begin: bool) -> PrimExpr:
    """Return a slice's bound counted from the front and clamped, as in Python."""
    low, high = select(forwards, 0, as_index(-1)), select(forwards, extent, extent - 1)
    if value is None:
        return select(forwards, low, high) if is_begin else select(forwards, high, low)
    number = constant(value)
    # Exporters write the limits of int64 for "to the end".
    if number is not None and abs(number) >= HUGE:
        return high if number > 0 else low
    position = as_index(value)
    return select(position < 0, maximum(position + extent, low), minimum(position, high))


def cut_axis(
    extent: PrimExpr, begin: Size | None, end: Size | None, stride: Size | None = None, slice_mode: str = "end"
) -> Cut:
    """Return what `begin:end:stride` takes from an axis. In the mode "size", `end` is a length, or -1 for the rest."""
    step = as_index(1 if stride is None or slice_mode == "size" else stride)
    step = maximum(minimum(step, HUGE), -HUGE)
    first = _bound(begin, extent, step > 0, is_begin=True)
    if slice_mode == "size" and end is not None:
        size = as_index(end)
        return Cut(first, step, select(size < 0, extent - first, minimum(size, extent - first)))
    return Cut(first, step, count_steps(first, _bound(end, extent, step > 0, is_begin=False), step))


def cut_axes(a: Tensor, begin: Bounds, end: Bounds, strides: Bounds, axes: Axes, slice_mode: str) -> dict[int, Cut]:
    """Return the cut of each axis that the arguments of `strided_slice` name."""
    choose("slice_mode", slice_mode, ("end", "size"))
    columns = [[] if values is None else as_list(values) for values in (begin, end, strides)]
    count = max(map(len, columns))
    named = list(range(min(count, a.ndim))) if axes is None else normalize_axes(axes, a.ndim)
    require(count <= len(named), "there are bounds for {0} axes, but only {1} axes to slice", count, len(named))
    rows = zip(*(column + [None] * (count - len(column)) for column in columns))
    return {axis: cut_axis(a.shape[axis], row[0], row[1], row[2], slice_mode) for axis, row in zip(named, rows)}


def take_cuts(a: Tensor, cuts: dict[int, Cut], name: str = "T_strided_slice") -> Tensor:
    """Return the part of `a` that `cuts` describes, which must lie inside it."""

    def element(index: Index) -> PrimExpr:
        return a(*replaced(index, {axis: cut.first + index[axis] * cut.step for axis, cut in cuts.items()}))

    return stage(replaced(a.shape, {axis: cut.length for axis, cut in cuts.items()}), element, name)


def simplified(cut: Cut) -> Cut:
    return Cut(*map(simplify, cut))


def of_length(cut: Cut, length: PrimExpr, axis: int) -> Cut:
    """Return a cut whose bounds are data, with the length that it must turn out to have."""
    template = "on axis {0} the slice has length {1}, but its tensor has {2}"
    first = check(cut.first, cut.length == length, template, axis, cut.length, length)
    return Cut(check(first, cut.step != 0, STRIDE_RULE, axis), cut.step, length)


def _permute_slice(attributes: Arguments, order: list[int]) -> Arguments | None:
    axes = attributes["axes"]
    return None if axes is None else attributes | {"axes": list(map(order.index, normalize_axes(axes, len(order))))}


@operator("strided_slice", permute=_permute_slice)
def strided_slice(
    a: Tensor,
    begin: Sequence[Size | None],
    end: Sequence[Size | None],
    strides: Sequence[Size] | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
) -> Tensor:
    """Return a[begin:end:strides] on the first axes, or on `axes`, clamped as in Python.

    With `slice_mode="size"`, `end` holds lengths, -1 meaning the rest, and `strides` is ignored.
    """
    cuts = cut_axes(a, begin, end, strides, axes, slice_mode)
    for axis, cut in cuts.items():
        require(cut.step != 0, STRIDE_RULE, axis)
    return take_cuts(a, {axis: simplified(cut) for axis, cut in cuts.items()})


def _cuts(a: Tensor, begin: Tensor, end: Tensor, strides: Tensor | None, axes: Axes, slice_mode: str) -> dict[int, Cut]:
    steps = None if strides is None else entries(strides, "strides")
    return cut_axes(a, entries(begin, "begin"), entries(end, "end"), steps, axes, slice_mode)


def _slice_sizes(
    a: Tensor, begin: Tensor, end: Tensor, strides: Tensor | None = None, axes: Axes = None, slice_mode: str = "end"
) -> Tensor:
    cuts = _cuts(a, begin, end, strides, axes, slice_mode)
    moves = [(cut.step != 0, STRIDE_RULE, axis) for axis, cut in cuts.items()]
    return size_vector([cut.length for cut in cuts.values()], *moves)


@operator("dyn.strided_slice", sizes=_slice_sizes, static_form="strided_slice")
def dyn_strided_slice(
    a: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
    *,
    sizes: Sequence[Size],
) -> Tensor:
    """Return `strided_slice` for bounds that are tensors."""
    cuts = _cuts(a, begin, end, strides, axes, slice_mode).items()
    return take_cuts(a, {axis: cut._replace(length=as_index(size)) for (axis, cut), size in zip(cuts, sizes)})


@operator("strided_set", updates="a", one_dtype=("a", "v"))
def strided_set(a: Tensor, v: Tensor, begin: Tensor, end: Tensor, strides: Tensor | None = None) -> Tensor:
    """Return `a` with `v` in place of a[begin:end:strides], whose shape it must have. The bounds are vectors."""
    require_rank(v, a.ndim, "v")
    named = _cuts(a, begin, end, strides, None, "end")
    whole = {axis: cut_axis(extent, None, None) for axis, extent in enumerate(a.shape)}
    cuts = [of_length(cut, v.shape[axis], axis) for axis, cut in (whole | named).items()]
    bounds = vector_of([size for cut in cuts for size in (cut.first, cut.step)], "int64", "T_bounds")

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (block, numbers), (result,) = inputs, outputs
        pairs = [[ib.let("bound", as_index(numbers[2 * axis + n])) for n in (0, 1)] for axis in range(a.ndim)]
        with loop_nest(ib, v.shape) as index:
            place = [first + position * step for position, (first, step) in zip(index, pairs)]
            result[at(place, a)] = cast(block[at(index, v)], a.dtype)

    return update_stage([a], [v, bounds], write, "T_strided_set")[0]


@operator("slice_like")
def slice_like(data: Tensor, shape_like: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Return the start of `data`, as long as `shape_like` is on `axes`, or on all the axes that both have."""
    named = range(min(data.ndim, shape_like.ndim)) if axes is None else normalize_axes(axes, data.ndim)
    for axis in named:
        require(axis < shape_like.ndim, "shape_like has no axis {0}", axis)
    shape = replaced(data.shape, {axis: shape_like.shape[axis] for axis in named})
    require_fit(shape, data)
    return stage(shape, lambda index: data(*index), "T_slice_like")


@operator("slicing.exact")
def static_slice(data: Tensor, starts: Sequence[Size], limits: Sequence[Size], strides: Sequence[Size]) -> Tensor:
    """Return data[start:limit:stride] on every axis. The bounds must lie inside it."""
    cuts = {}
    for axis, bounds in enumerate(zip(starts, limits, strides, data.shape)):
        start, limit, stride, extent = map(as_index, bounds)
        is_valid = all_of(start >= 0, start <= limit, limit <= extent, stride > 0)
        require(is_valid, "axis {0} has no slice {1}:{2}:{3}", axis, start, limit, stride)
        cuts[axis] = Cut(start, stride, simplify((limit - start + stride - 1) // stride))
    return take_cuts(data, cuts, "T_slice")


@operator("slicing.strided")
def as_strided(vector: Tensor, shape: Sequence[Size], strides: Sequence[Size], offset: Size) -> Tensor:
    """Return the tensor of `shape` whose element at `index` is vector[offset + sum(index * strides)]."""
    sizes, steps = as_sizes(shape), as_sizes(strides, "the strides")
    require_rank(vector, 1, "the storage")
    require(len(steps) == len(sizes), "there must be a stride for each of the {0} axes", len(sizes))

    def position(index: Index) -> PrimExpr:
        return sum((i * step for i, step in zip(index, steps)), start=as_index(offset))

    first, last = as_index(offset), position([size - 1 for size in sizes])
    fits = any_of((first >= 0) & (last < vector.shape[0]), *(size == 0 for size in sizes))
    require(fits, "the elements from {0} to {1} are not all in the storage", first, last)
    return stage(sizes, lambda index: vector(position(index)), "T_as_strided")


def as_position(value: PrimExpr) -> PrimExpr:
    """Return an integer of any dtype as an index, to which another can be added without wrapping."""
    if value.type.bits < 64:
        return as_index(value)
    capped = minimum(value, const(HUGE, value.dtype))
    return as_index(maximum(capped, const(-HUGE, value.dtype)) if value.type.is_signed else cast(capped, "int64"))


def clamped(start: PrimExpr, span: Size, extent: PrimExpr) -> PrimExpr:
    """Return the nearest position to `start` at which `span` elements fit in an axis of `extent`."""
    return maximum(minimum(as_position(start), extent - span), 0)


def require_fit(spans: Sequence[Size], data: Tensor) -> None:
    """Require that a block of the shape `spans` fits in `data`."""
    template = "a slice of the shape {0} does not fit in {1}"
    require(len(spans) == data.ndim, template, spans, data.shape)
    for span, extent in zip(spans, data.shape):
        require(span <= extent, template, spans, data.shape)


def _require_starts(data: Tensor, starts: Sequence[Tensor], spans: Sequence[Size]) -> None:
    require_fit(spans, data)
    require(len(starts) == data.ndim, "there must be a start index for each of the {0} axes", data.ndim)
    for start in starts:
        require_integers(start, "a start index")
        require_shape(start, (), "a start index")


@operator("hlo.dynamic_slice")
def dynamic_slice(data: Tensor, starts: Sequence[Tensor], sizes: Sequence[Size], strides: Sequence[Size]) -> Tensor:
    """Return `sizes` elements along each axis, `strides` apart, from the scalars `starts` on."""
    lengths, steps = as_sizes(sizes), as_sizes(strides, "the strides")
    spans = [simplify(maximum((length - 1) * step + 1, minimum(length, 1))) for length, step in zip(lengths, steps)]
    _require_starts(data, starts, spans)
    firsts = [clamped(start(), span, extent) for start, span, extent in zip(starts, spans, data.shape)]
    cuts = map(Cut, firsts, steps, lengths)
    return take_cuts(data, dict(enumerate(cuts)), "T_dynamic_slice")


@operator("hlo.dynamic_update_slice", updates="data")
def dynamic_update_slice(data: Tensor, update: Tensor, starts: Sequence[Tensor]) -> Tensor:
    """Return `data` with `update` in place of the block that begins at the scalars `starts`."""
    _require_starts(data, starts, update.shape)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (block, *scalars), (result,) = inputs, outputs
        bounds = zip(scalars, update.shape, data.shape)
        first = ib.let("first", at([clamped(start[0], span, extent) for start, span, extent in bounds], data))
        with loop_nest(ib, update.shape) as index:
            result[first + at(index, data)] = block[at(index, update)]

    return update_stage([data], [update, *starts], write, "T_dynamic_update_slice")[0]
