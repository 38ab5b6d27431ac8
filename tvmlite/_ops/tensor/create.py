"""Operators that make a tensor from sizes and scalars."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.intrinsics import ceil, select
from tvmlite._core.ir.operators import as_expr, as_index, cast, const, maximum, promote
from tvmlite._core.ir.walk import contains
from tvmlite._ops.base.arguments import as_sizes, normalize_axis
from tvmlite._ops.base.dtypes import fits, require_holds, require_integers
from tvmlite._ops.base.dynamic_forms import register_dynamic_form, size_vector
from tvmlite._ops.base.registry import Operand, Scalar, Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.scalars import filler, scalar_of
from tvmlite._ops.base.shapes import HUGE, Index, simplify, stage
from tvmlite._ops.base.tags import ELEMWISE
from tvmlite._te.tensor import Tensor

ARANGE_RULE = "the step must not be 0, and the bounds must be finite and less than 2**63 apart"


@operator("full", scalars=("fill_value",))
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


@operator("full_like", scalars=("fill_value",))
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


def arange_length(start: Scalar, stop: Scalar, step: Scalar) -> tuple[PrimExpr, PrimExpr]:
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


def _term(start: Scalar, step: Scalar, position: Size) -> PrimExpr:
    """Return start + position * step, computed in 64 bits so that errors do not grow."""
    exact = "float64" if any(as_expr(value).type.is_float for value in (start, step)) else "int64"
    return cast(start, exact) + cast(position, exact) * cast(step, exact)


def sequence_fits(start: Scalar, step: Scalar, length: PrimExpr, dtype: str) -> tuple[PrimExpr, str, str]:
    """Return the condition that `dtype` holds each term of an arithmetic sequence, and its message."""
    ends_fit = fits(start, dtype) & fits(_term(start, step, length - 1), dtype)
    return (length == 0) | ends_fit, "the values do not fit in {0}", dtype


def arithmetic_sequence(start: Scalar, step: Scalar, length: Size, dtype: str) -> Tensor:
    """Return start, start + step, and so on."""
    return stage([length], lambda index: cast(_term(start, step, index[0]), dtype), "T_arange")


@operator("arange", scalars=("start", "stop", "step"))
def arange(start: Scalar, stop: Scalar | None = None, step: Scalar | None = 1, dtype: str = "float32") -> Tensor:
    """Return evenly spaced values from `start` up to `stop`, which is left out. One bound is the stop."""
    if stop is None:
        start, stop = 0, start
    step = 1 if step is None else step
    length, valid = arange_length(start, stop, step)
    require(valid, ARANGE_RULE)
    require(*sequence_fits(start, step, length, dtype))
    return arithmetic_sequence(start, step, simplify(length), dtype)


def _arange_sizes(start: Tensor, stop: Tensor, step: Tensor, dtype: str = "float32") -> Tensor:
    first, stride = scalar_of(start, "start"), scalar_of(step, "step")
    length, valid = arange_length(first, scalar_of(stop, "stop"), stride)
    return size_vector([length], (valid, ARANGE_RULE), sequence_fits(first, stride, length, dtype))


@operator("dyn.arange", sizes=_arange_sizes, static_form="arange")
def dyn_arange(start: Tensor, stop: Tensor, step: Tensor, dtype: str = "float32", *, sizes: Sequence[Size]) -> Tensor:
    """Return `arange` for bounds that are scalar tensors."""
    return arithmetic_sequence(scalar_of(start, "start"), scalar_of(step, "step"), sizes[0], dtype)


@operator("create.iota")
def iota(shape: Sequence[Size], axis: int, dtype: str) -> Tensor:
    """Return a tensor in which each element is its own position along `axis`."""
    sizes = as_sizes(shape)
    # XLA wraps a narrower type, but int32 is how its programs count positions.
    if dtype == "int32":
        require_holds(dtype, sizes[axis] - 1)
    return stage(sizes, lambda index: cast(index[axis], dtype), "T_iota")


@operator("one_hot", scalars=("on_value", "off_value", "depth"))
def one_hot(indices: Tensor, on_value: Operand, off_value: Operand, depth: Size, axis: int, dtype: str) -> Tensor:
    """Return a tensor with a new `axis` of length `depth` that holds `on_value` at `indices`, else `off_value`."""
    require_integers(indices, "indices")
    new = normalize_axis(axis, indices.ndim + 1)
    on, off = filler(on_value, dtype, "on_value"), filler(off_value, dtype, "off_value")
    shape = [*indices.shape[:new], *as_sizes([depth], "depth"), *indices.shape[new:]]

    def element(index: Index) -> PrimExpr:
        return select(as_index(indices(*index[:new] + index[new + 1 :])) == index[new], on, off)

    return stage(shape, element, "T_one_hot")


register_dynamic_form("full", "shape")
register_dynamic_form("zeros", "shape")
register_dynamic_form("ones", "shape")
register_dynamic_form("one_hot", "depth")
