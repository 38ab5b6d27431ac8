"""Operators that make a tensor from sizes and scalars."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.expr import PrimExpr
from tvmlite._core.intrinsics import ceil, select
from tvmlite._core.operators import as_expr, as_index, cast, const, maximum, promote
from tvmlite._ops.registry import Operand, Size, operator, require
from tvmlite._ops.shapes import (
    Index,
    as_sizes,
    normalize_axis,
    product,
    read,
    require_integers,
    simplify,
    stage,
)
from tvmlite._ops.tags import ELEMWISE
from tvmlite._te.tensor import Tensor

# No array is this long, and sums of such lengths do not overflow.
HUGE = 2**61
ARANGE_RULE = "the step must not be 0, and the bounds must be finite"


def scalar_of(value: Operand, what: str) -> Any:
    """Return a scalar as it is, and the element of a tensor that holds just one."""
    if not isinstance(value, Tensor):
        return value
    require(product(value.shape) == 1, "{0} must be a scalar, got the shape {1}", what, value.shape)
    return read(value, [0] * value.ndim)


def vector_of(values: Sequence[Any], dtype: str, name: str) -> Tensor:
    """Return a vector of a few scalar expressions."""

    def element(index: Index) -> PrimExpr:
        result = cast(values[-1] if values else 0, dtype)
        for position, value in enumerate(values[:-1]):
            result = select(index[0] == position, cast(value, dtype), result)
        return result

    return stage([len(values)], element, name)


@operator("full")
def full(fill_value: Operand, shape: Sequence[Size] = (), dtype: str = "") -> Tensor:
    """Return a tensor of `shape` that holds `fill_value`, in its own dtype unless one is given."""
    value = scalar_of(fill_value, "fill_value")
    return stage(as_sizes(shape), lambda index: cast(value, dtype or as_expr(value).dtype), "T_full", ELEMWISE)


@operator("zeros")
def zeros(shape: Sequence[Size], dtype: str) -> Tensor:
    """Return a tensor of zeros."""
    return full(0, shape, dtype)


@operator("ones")
def ones(shape: Sequence[Size], dtype: str) -> Tensor:
    """Return a tensor of ones."""
    return full(1, shape, dtype)


@operator("full_like")
def full_like(x: Tensor, fill_value: Operand) -> Tensor:
    """Return a tensor with the shape and dtype of x that holds `fill_value`."""
    return full(fill_value, x.shape, x.dtype)


@operator("zeros_like")
def zeros_like(data: Tensor) -> Tensor:
    """Return zeros with the shape and dtype of `data`."""
    return full_like(data, 0)


@operator("ones_like")
def ones_like(data: Tensor) -> Tensor:
    """Return ones with the shape and dtype of `data`."""
    return full_like(data, 1)


def count_steps(start: PrimExpr, stop: PrimExpr, step: PrimExpr) -> PrimExpr:
    """Return the length of range(start, stop, step) for indices, or 0 if `step` is 0."""
    span, stride = select(step > 0, stop - start, start - stop), select(step > 0, step, -step)
    return maximum((span - 1) // stride + 1, 0)


def arange_length(start: Any, stop: Any, step: Any) -> tuple[PrimExpr, PrimExpr]:
    """Return NumPy's length for an arange, and the condition under which there is one."""
    bounds = [const(value, "float64") if type(value) is float else as_expr(value) for value in (start, stop, step)]
    if not any(bound._type.is_float for bound in bounds):
        first, last, stride = map(as_index, bounds)
        return count_steps(first, last, stride), stride != 0
    # NumPy divides in the precision of its arguments, and that decides whether the last step counts.
    dtype = promote(promote(bounds[0], bounds[1])[0], bounds[2])[0].dtype
    first, last, stride = (cast(bound, dtype) for bound in bounds)
    steps = cast((last - first) / stride, "float64")
    return maximum(as_index(cast(ceil(steps), "int64")), 0), (stride != 0) & (steps < HUGE)


def arithmetic_sequence(start: Any, step: Any, length: Size, dtype: str) -> Tensor:
    """Return start, start + step, and so on. Each is computed in 64 bits, so that errors do not grow."""
    exact = "float64" if any(as_expr(value)._type.is_float for value in (start, step)) else "int64"
    first, stride = cast(start, exact), cast(step, exact)
    return stage([length], lambda index: cast(first + cast(index[0], exact) * stride, dtype), "T_arange")


@operator("arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: str = "float32") -> Tensor:
    """Return evenly spaced values from `start` up to `stop`, which is left out. One bound is the stop."""
    if stop is None:
        start, stop = 0, start
    step = 1 if step is None else step
    length, valid = arange_length(start, stop, step)
    require(valid, ARANGE_RULE)
    return arithmetic_sequence(start, step, simplify(length), dtype)


@operator("one_hot")
def one_hot(indices: Tensor, on_value: Operand, off_value: Operand, depth: Size, axis: int, dtype: str) -> Tensor:
    """Return a tensor with a new `axis` of length `depth` that holds `on_value` at `indices`, else `off_value`."""
    require_integers(indices, "indices")
    new = normalize_axis(axis, indices.ndim + 1)
    on, off = cast(scalar_of(on_value, "on_value"), dtype), cast(scalar_of(off_value, "off_value"), dtype)
    shape = [*indices.shape[:new], *as_sizes([depth], "depth"), *indices.shape[new:]]

    def element(index: Index) -> PrimExpr:
        return select(as_index(read(indices, index[:new] + index[new + 1 :])) == index[new], on, off)

    return stage(shape, element, "T_one_hot")


@operator("shape_of")
def shape_of(array: Tensor, dtype: str = "int32") -> Tensor:
    """Return the shape of `array`, as a vector."""
    return vector_of(array.shape, dtype, "T_shape")


@operator("ndarray_size")
def ndarray_size(array: Tensor, dtype: str = "int32") -> Tensor:
    """Return the number of elements of `array`, as a tensor of rank 0."""
    return full(product(array.shape), (), dtype)
