"""Operators that make a tensor from sizes and scalars."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.ir.expr import IntImm, PrimExpr, Var
from tvmlite._core.ir.intrinsics import ceil, message, select
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import as_expr, as_index, cast, const, maximum, promote
from tvmlite._core.ir.walk import contains
from tvmlite._ops.base.registry import Operand, Size, check, operator, require
from tvmlite._ops.base.shapes import (
    Index,
    as_sizes,
    fits,
    flatten_index,
    normalize_axis,
    product,
    read,
    require_integers,
    simplify,
    stage,
)
from tvmlite._ops.base.tags import ELEMWISE
from tvmlite._te.tensor import Tensor

# No array is this long, and sums of such lengths do not overflow.
HUGE = 2**61
ARANGE_RULE = "the step must not be 0, and the bounds must be finite and less than 2**63 apart"


def scalar_of(value: Operand, what: str) -> Any:
    """Return a scalar as it is, and the element of a tensor that holds just one."""
    if not isinstance(value, Tensor):
        return value
    require(product(value.shape) == 1, "{0} must be a scalar, got the shape {1}", what, value.shape)
    return read(value, [0] * value.ndim)


def filler(value: Operand, dtype: str, what: str) -> PrimExpr:
    """Return a scalar, or the one element of a tensor, in `dtype`. It must fit, if that is an integer type."""
    scalar = scalar_of(value, what)
    condition = fits(scalar, dtype)
    if is_pure(condition):
        require(condition, "{0} is {1}, which does not fit in {2}", what, _shown(scalar), dtype)
        return cast(scalar, dtype)
    # In a stage of its own, the check runs once and not for each element.
    return stage([], lambda _: check(cast(scalar, dtype), condition, "{0} does not fit in {1}", what, dtype), what)()


def _shown(scalar: Any) -> Any:
    """Return what stands for a scalar in a message, which can hold no float that is known only at run time."""
    return str(scalar) if as_expr(scalar).type.is_float else scalar


def vector_of(values: Sequence[Any], dtype: str, name: str) -> Tensor:
    """Return a vector of a few scalar expressions."""

    def element(index: Index) -> PrimExpr:
        result = cast(values[-1] if values else 0, dtype)
        for position, value in enumerate(values[:-1]):
            result = select(index[0] == position, cast(value, dtype), result)
        return result

    return stage([len(values)], element, name)


def tensor_of_sizes(sizes: Sequence[Size], shape: Sequence[int], dtype: str, name: str) -> Tensor:
    """Return a tensor that holds `sizes`, in C order. Each must fit in `dtype`.

    That is a condition of the stage that stores them, and not of the operator: a graph that only makes shapes of the
    result never stores it, and has the exact sizes.
    """
    vector, template = vector_of(sizes, dtype, name), f"the size {{0}} does not fit in {dtype}; pass a wider dtype"
    for size in sizes:
        condition = fits(size, dtype)
        if isinstance(condition, IntImm):
            require(condition, template, size)
        else:
            vector.op.requirements.append((condition, message(template, size)))
    return stage(shape, lambda index: read(vector, [flatten_index(index, shape)]), name)


@operator("full")
def full(fill_value: Operand, shape: Sequence[Size] = (), dtype: str = "") -> Tensor:
    """Return a tensor of `shape` that holds `fill_value`, in its own dtype unless one is given."""
    value = filler(fill_value, dtype or as_expr(scalar_of(fill_value, "fill_value")).dtype, "fill_value")
    return stage(as_sizes(shape), lambda index: value, "T_full", ELEMWISE)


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
    if not any(bound.type.is_float for bound in bounds):
        first, last, stride = map(as_index, bounds)
        span = cast(last, "float64") - cast(first, "float64")
        # Sizes are never far enough apart to overflow, and need no check.
        is_countable = contains(span, Var) or (span > -(2.0**63)) & (span < 2.0**63)
        return count_steps(first, last, stride), (stride != 0) & is_countable
    # NumPy divides in the precision of its arguments, and that decides whether the last step counts.
    dtype = promote(promote(bounds[0], bounds[1])[0], bounds[2])[0].dtype
    first, last, stride = (cast(bound, dtype) for bound in bounds)
    steps = cast((last - first) / stride, "float64")
    return maximum(as_index(cast(ceil(steps), "int64")), 0), (stride != 0) & (steps < HUGE)


def _term(start: Any, step: Any, position: Size) -> PrimExpr:
    """Return start + position * step, computed in 64 bits so that errors do not grow."""
    exact = "float64" if any(as_expr(value).type.is_float for value in (start, step)) else "int64"
    return cast(start, exact) + cast(position, exact) * cast(step, exact)


def sequence_fits(start: Any, step: Any, length: PrimExpr, dtype: str) -> tuple[PrimExpr, str, str]:
    """Return the condition that `dtype` holds each term of an arithmetic sequence, and its message."""
    ends_fit = fits(start, dtype) & fits(_term(start, step, length - 1), dtype)
    return (length == 0) | ends_fit, "the values do not fit in {0}", dtype


def arithmetic_sequence(start: Any, step: Any, length: Size, dtype: str) -> Tensor:
    """Return start, start + step, and so on."""
    return stage([length], lambda index: cast(_term(start, step, index[0]), dtype), "T_arange")


@operator("arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: str = "float32") -> Tensor:
    """Return evenly spaced values from `start` up to `stop`, which is left out. One bound is the stop."""
    if stop is None:
        start, stop = 0, start
    step = 1 if step is None else step
    length, valid = arange_length(start, stop, step)
    require(valid, ARANGE_RULE)
    require(*sequence_fits(start, step, length, dtype))
    return arithmetic_sequence(start, step, simplify(length), dtype)


@operator("one_hot")
def one_hot(indices: Tensor, on_value: Operand, off_value: Operand, depth: Size, axis: int, dtype: str) -> Tensor:
    """Return a tensor with a new `axis` of length `depth` that holds `on_value` at `indices`, else `off_value`."""
    require_integers(indices, "indices")
    new = normalize_axis(axis, indices.ndim + 1)
    on, off = filler(on_value, dtype, "on_value"), filler(off_value, dtype, "off_value")
    shape = [*indices.shape[:new], *as_sizes([depth], "depth"), *indices.shape[new:]]

    def element(index: Index) -> PrimExpr:
        return select(as_index(read(indices, index[:new] + index[new + 1 :])) == index[new], on, off)

    return stage(shape, element, "T_one_hot")


@operator("shape_of")
def shape_of(array: Tensor, dtype: str = "int32") -> Tensor:
    """Return the shape of `array`, as a vector."""
    return tensor_of_sizes(array.shape, [array.ndim], dtype, "T_shape")


@operator("ndarray_size")
def ndarray_size(array: Tensor, dtype: str = "int32") -> Tensor:
    """Return the number of elements of `array`, as a tensor of rank 0."""
    return tensor_of_sizes([product(array.shape)], [], dtype, "T_size")
