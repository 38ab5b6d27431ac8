"""Operators whose output sizes depend on values: each is a size function, and a definition that is given its results.

"dyn.X" names its parameters as "X" does, so a call whose tensors turn out constant becomes a call of "X".
"""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, select
from tvmlite._core.ir.operators import as_index, const
from tvmlite._ops.base.registry import Operand, Size, check, operator, refuse, require
from tvmlite._ops.base.shapes import constant, normalize_axis, product, read, require_integers, require_shape
from tvmlite._ops.nn import resize
from tvmlite._ops.sorting.topk import K_RANGE, top_values
from tvmlite._ops.tensor import create, padding, transform
from tvmlite._ops.tensor.create import HUGE, scalar_of, vector_of
from tvmlite._ops.tensor.reshape import COPY, INFER, MERGE, reshape_exactly
from tvmlite._te.tensor import Tensor

Sizes = Sequence[Size]


def entries(vector: Tensor, what: str) -> list[PrimExpr]:
    """Return the integers of a vector or a scalar, as indices."""
    require_integers(vector, what)
    count = constant(product(vector.shape))
    if vector.ndim > 1 or count is None:
        raise refuse("{0} must be a vector of constant length, since that decides the rank", what)
    return [as_index(read(vector, [n] * vector.ndim)) for n in range(count)]


def size_vector(sizes: Sequence[Any], *conditions: tuple[Any, ...]) -> Tensor:
    """Return the result of a size function. Each condition is a test followed by its message, as for `require`."""
    signs = (all_of(True, *(as_index(size) >= 0 for size in sizes)), "sizes must not be negative, got {0}", sizes)
    checked = list(sizes)
    # One entry carries the checks, since all entries are computed. The outermost is made first.
    for condition in (signs, *reversed(conditions)):
        checked[:1] = [check(size, *condition) for size in checked[:1]]
    return vector_of(checked, "int64", "T_sizes")


def _not_huge(sizes: Sequence[PrimExpr]) -> tuple[Any, ...]:
    """Return the condition that the product of `sizes` does not overflow, which could make it equal anything."""
    magnitude = const(1, "float64")
    for size in sizes:
        magnitude *= select(size > 0, size, 1).astype("float64")
    return magnitude < HUGE, "the sizes {0} are too large", sizes


def _arange_sizes(start: Tensor, stop: Tensor, step: Tensor, dtype: str = "float32") -> Tensor:
    first, stride = scalar_of(start, "start"), scalar_of(step, "step")
    length, valid = create.arange_length(first, scalar_of(stop, "stop"), stride)
    return size_vector([length], (valid, create.ARANGE_RULE), create.sequence_fits(first, stride, length, dtype))


@operator("dyn.arange", sizes=_arange_sizes)
def arange(start: Tensor, stop: Tensor, step: Tensor, dtype: str = "float32", *, sizes: Sizes) -> Tensor:
    """Return `arange` for bounds that are scalar tensors."""
    return create.arithmetic_sequence(scalar_of(start, "start"), scalar_of(step, "step"), sizes[0], dtype)


def _reshape_sizes(a: Tensor, newshape: Tensor, allowzero: bool = False) -> Tensor:
    given, total = entries(newshape, "newshape"), product(a.shape)

    def extent(place: PrimExpr) -> PrimExpr:
        return sum((select(place == axis, size, 0) for axis, size in enumerate(a.shape)), start=as_index(0))

    # As in the static operator, a size taken from the input cancels, so that one of 0 does not hide the inferred size.
    place, divisor, rest, known, inside = as_index(0), as_index(1), list(a.shape), [], []
    for size in given:
        copies, merges = const(False) if allowzero else size == COPY, size == MERGE
        takes, following = copies | merges, place + select(merges, 2, as_index(1))
        known.append(select(takes, extent(place) * select(merges, extent(place + 1), 1), size))
        rest = [select(takes & (place <= axis) & (following > axis), 1, old) for axis, old in enumerate(rest)]
        inside.append(~takes | (following <= a.ndim))
        place, divisor = following, divisor * select(takes | (size == INFER), 1, size)
    sizes = [select(size == INFER, product(rest) // divisor, other) for size, other in zip(given, known)]
    gaps = sum((select(size == INFER, 1, as_index(0)) for size in given), start=as_index(0))
    fits = all_of(gaps <= 1, product(sizes) == total, *(size >= 0 for size in sizes), *inside)
    return size_vector(sizes, (fits, "the new shape {0} does not hold {1} elements", given, total), _not_huge(sizes))


@operator("dyn.reshape", sizes=_reshape_sizes)
def reshape(a: Tensor, newshape: Tensor, allowzero: bool = False, *, sizes: Sizes) -> Tensor:
    """Return `reshape` for a new shape that is a tensor, which may hold the codes 0, -1 and -3."""
    return reshape_exactly(a, sizes)


def _cuts(a: Tensor, begin: Tensor, end: Tensor, strides: Tensor | None, *options: Any) -> dict[int, transform.Cut]:
    steps = None if strides is None else entries(strides, "strides")
    return transform.cut_axes(a, entries(begin, "begin"), entries(end, "end"), steps, *options)


def _slice_sizes(
    a: Tensor, begin: Tensor, end: Tensor, strides: Tensor | None = None, axes: Any = None, slice_mode: str = "end"
) -> Tensor:
    cuts = _cuts(a, begin, end, strides, axes, slice_mode)
    moves = [(cut.step != 0, transform.STRIDE_RULE, axis) for axis, cut in cuts.items()]
    return size_vector([cut.length for cut in cuts.values()], *moves)


@operator("dyn.strided_slice", sizes=_slice_sizes)
def strided_slice(
    a: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
    *,
    sizes: Sizes,
) -> Tensor:
    """Return `strided_slice` for bounds that are tensors."""
    cuts = _cuts(a, begin, end, strides, axes, slice_mode).items()
    return transform.take_cuts(a, {axis: cut._replace(length=as_index(size)) for (axis, cut), size in zip(cuts, sizes)})


def _tile_sizes(a: Tensor, reps: Tensor) -> Tensor:
    counts = entries(reps, "reps")
    positive = (all_of(True, *(count >= 0 for count in counts)), "reps must not be negative, got {0}", counts)
    sizes = transform.tiled_shape(a.shape, counts)
    return size_vector(sizes[len(sizes) - len(counts) :], positive, _not_huge([*a.shape, *counts]))


@operator("dyn.tile", sizes=_tile_sizes)
def tile(a: Tensor, reps: Tensor, *, sizes: Sizes) -> Tensor:
    """Return `tile` for counts that are a tensor."""
    return transform.tile_to(a, [*a.shape[: max(a.ndim - len(sizes), 0)], *map(as_index, sizes)])


def _sizes_from(parameter: str, position: int) -> Any:
    """Return the size function of an operator that is told its sizes outright, by the argument `parameter`."""

    def sizes(*args: Any, **kwargs: Any) -> Tensor:
        return size_vector(entries(kwargs[parameter] if parameter in kwargs else args[position], parameter))

    return sizes


@operator("dyn.full", sizes=_sizes_from("shape", 1))
def full(fill_value: Operand, shape: Tensor, dtype: str = "", *, sizes: Sizes) -> Tensor:
    """Return `full` for a shape that is a tensor."""
    return create.full(fill_value, sizes, dtype)


@operator("dyn.zeros", sizes=_sizes_from("shape", 0))
def zeros(shape: Tensor, dtype: str, *, sizes: Sizes) -> Tensor:
    """Return `zeros` for a shape that is a tensor."""
    return create.zeros(sizes, dtype)


@operator("dyn.ones", sizes=_sizes_from("shape", 0))
def ones(shape: Tensor, dtype: str, *, sizes: Sizes) -> Tensor:
    """Return `ones` for a shape that is a tensor."""
    return create.ones(sizes, dtype)


@operator("dyn.broadcast_to", sizes=_sizes_from("shape", 1))
def broadcast_to(data: Tensor, shape: Tensor, *, sizes: Sizes) -> Tensor:
    """Return `broadcast_to` for a shape that is a tensor."""
    return transform.broadcast_to(data, sizes)


@operator("dyn.one_hot", sizes=_sizes_from("depth", 3))
def one_hot(
    indices: Tensor, on_value: Operand, off_value: Operand, depth: Tensor, axis: int, dtype: str, *, sizes: Sizes
) -> Tensor:
    """Return `one_hot` for a depth that is a tensor."""
    require(len(sizes) == 1, "depth must be a scalar")
    return create.one_hot(indices, on_value, off_value, sizes[0], axis, dtype)


@operator("dyn.image.resize2d", sizes=_sizes_from("size", 1))
def resize2d(
    data: Tensor,
    size: Tensor,
    roi: Sequence[float] | None = None,
    layout: str = "NCHW",
    method: str = "linear",
    coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "",
    cubic_alpha: float = -0.5,
    cubic_exclude: bool = False,
    extrapolation_value: float = 0.0,
    out_dtype: str | None = None,
    *,
    sizes: Sizes,
) -> Tensor:
    """Return `image.resize2d` for a size that is a tensor."""
    modes = (method, coordinate_transformation_mode, rounding_method)
    return resize.resize2d(data, sizes, roi, layout, *modes, cubic_alpha, cubic_exclude, extrapolation_value, out_dtype)


def topk_sizes(data: Tensor, k: Tensor, axis: int = -1, *options: Any, **named_options: Any) -> Tensor:
    along, count = normalize_axis(axis, data.ndim), as_index(scalar_of(k, "k"))
    extent = data.shape[along]
    return size_vector([select(count < 1, extent, count)], (count <= extent, K_RANGE, extent, along, count))


@operator("dyn.topk", sizes=topk_sizes)
def topk(
    data: Tensor,
    k: Tensor,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: str = "int64",
    *,
    sizes: Sizes,
) -> Tensor | list[Tensor]:
    """Return `topk` for a k that is a tensor."""
    return top_values(data, sizes[0], axis, ret_type, bool(is_ascend), dtype)


def _pad_widths(data: Tensor, pad_width: Tensor, side: int) -> list[PrimExpr]:
    require_integers(pad_width, "pad_width")
    require_shape(pad_width, [data.ndim, 2], "pad_width")
    return [as_index(pad_width(axis, side)) for axis in range(data.ndim)]


def _pad_sizes(data: Tensor, pad_width: Tensor, *options: Any, **named_options: Any) -> Tensor:
    before, after = _pad_widths(data, pad_width, 0), _pad_widths(data, pad_width, 1)
    moderate = all_of(True, *((width > -HUGE) & (width < HUGE) for width in (*before, *after)))
    sizes = [extent + a + b for extent, a, b in zip(data.shape, before, after)]
    return size_vector(sizes, (moderate, "the widths {0} and {1} are too large", before, after))


@operator("dyn.nn.pad", sizes=_pad_sizes)
def pad(data: Tensor, pad_width: Tensor, pad_value: Operand = 0, pad_mode: str = "constant", *, sizes: Sizes) -> Tensor:
    """Return `nn.pad` for widths that are a tensor of shape (rank, 2)."""
    shape = [as_index(size) for size in sizes]
    return padding.pad_to(data, _pad_widths(data, pad_width, 0), shape, pad_value, pad_mode)
