"""The `topi` functions on plain tensors that Relay lacks, or has with other parameters."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any

from tvmlite._core.ir.expr import PrimExpr, SizeVar
from tvmlite._core.ir.operators import as_index
from tvmlite._ops.base.arguments import as_list, as_sizes, normalize_axes, require_shape
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dynamic_forms import entries
from tvmlite._ops.base.registry import Scalar, Size
from tvmlite._ops.base.requirements import check, definition, require
from tvmlite._ops.base.shapes import stage
from tvmlite._ops.base.tags import BROADCAST
from tvmlite._ops.selection import lookups
from tvmlite._ops.signals import fourier
from tvmlite._ops.sorting import search
from tvmlite._ops.tensor import slicing
from tvmlite._ops.tensor.cumulative import running
from tvmlite._ops.tensor.elementwise import erf, exp, tanh
from tvmlite._ops.tensor.reshape import reshape_exactly
from tvmlite._te.tensor import Tensor

# TVM's are polynomials that vectorize, which these are already.
fast_exp, fast_tanh, fast_erf = exp, tanh, erf


@definition("elemwise_sum")
def elemwise_sum(xs: Sequence[Tensor]) -> Tensor:
    """Return the sum of one or more tensors, as one new stage."""
    return map_elements(lambda *values: reduce(add, values), *xs, name="T_elemwise_sum")


@definition("expand_like")
def expand_like(a: Tensor, shape_like: Tensor, axis: Sequence[int]) -> Tensor:
    """Return `a` repeated along the new axes `axis`, to the shape of `shape_like`."""
    new = normalize_axes(axis, shape_like.ndim)
    kept = [position for position in range(shape_like.ndim) if position not in new]
    source = a if kept else reshape_exactly(a, [])
    require_shape(source, [shape_like.shape[position] for position in kept], "the input")
    return stage(shape_like.shape, lambda index: source(*[index[n] for n in kept]), "T_expand_like", BROADCAST)


@definition("strided_slice")
def strided_slice(
    a: Tensor,
    begin: slicing.Bounds | Tensor,
    end: slicing.Bounds | Tensor,
    strides: slicing.Bounds | Tensor = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
) -> Tensor:
    """Return a[begin:end:strides] on the first axes, or on `axes`, clamped as in Python.

    With `slice_mode="size"`, `end` holds lengths, -1 meaning the rest, and `strides` is ignored. The bounds may be
    tensors; the array passed for the result must then have the shape that they give.
    """
    given: tuple[Any, ...] = (begin, end, strides)
    firsts, stops, steps = (entries(bounds, "a bound") if isinstance(bounds, Tensor) else bounds for bounds in given)
    if not any(isinstance(bounds, Tensor) for bounds in given):
        return slicing.strided_slice(a, firsts, stops, steps, axes, slice_mode)
    cuts = slicing.cut_axes(a, firsts, stops, steps, axes, slice_mode)
    confirmed = {axis: slicing.of_length(cut, SizeVar(f"dim{axis}", "int32"), axis) for axis, cut in cuts.items()}
    return slicing.take_cuts(a, confirmed)


@definition("adv_index")
def adv_index(data: Tensor, indices: Sequence[Tensor]) -> Tensor:
    """Return NumPy's data[i, j, ...] for tensors of integers, which broadcast, and may count from the end."""
    return lookups.adv_index([data, *indices])


@definition("argwhere")
def argwhere(output_shape: Tensor | Sequence[Size], condition: Tensor) -> Tensor:
    """Return the int32 coordinates of the elements that are not zero, one row for each, in row-major order.

    `output_shape` is the shape of the result, or a tensor or a type of that shape. It must have a row for each.
    """
    shape = as_sizes(getattr(output_shape, "shape", output_shape))
    require(len(shape) == 2 and shape[1] == condition.ndim, "output_shape must be (rows, rank), got {0}", shape)
    found, template = as_index(search.count_true(condition)(0)), "{0} elements are not zero, but there are {1} rows"
    rows = search.argwhere(condition, sizes=shape[:1])
    return map_elements(lambda value: check(value, found == shape[0], template, found, shape[0]), rows, name="T_rows")


@definition("scanop")
def scanop(
    data: Tensor,
    binop: Callable[[PrimExpr, PrimExpr], PrimExpr],
    identity_value: Scalar,
    op_name: str,
    axis: int | None = None,
    dtype: str | None = None,
    exclusive: bool | None = None,
) -> Tensor:
    """Return what `cumsum` does, with `binop` in place of the sum."""
    return running(data, axis, dtype, bool(exclusive), binop, identity_value, op_name)


@definition("stft")
def stft(
    data: Tensor,
    n_fft: int,
    hop_length: int,
    win_length: int,
    window: Tensor,
    normalized: bool,
    onesided: bool,
    output_shape: Sequence[Size],
) -> Tensor:
    """Return the Fourier transform of each frame of a signal, in the shape (..., frequency, frame, 2 parts)."""
    result = fourier.stft(data, n_fft, hop_length, win_length, window, normalized, onesided)
    require_shape(result, as_list(output_shape), "by output_shape, the result")
    return result
