"""Scalars and short vectors, to and from tensors."""

from collections.abc import Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import select
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import as_expr, cast
from tvmlite._ops.base.dtypes import fits
from tvmlite._ops.base.registry import Operand, Scalar, Size
from tvmlite._ops.base.requirements import check, require
from tvmlite._ops.base.shapes import stage
from tvmlite._te.tensor import Tensor


def scalar_of(value: Operand, what: str) -> Scalar:
    """Return a scalar as it is, and the element of a tensor that holds just one."""
    if not isinstance(value, Tensor):
        return value
    require(product(value.shape) == 1, "{0} must be a scalar, got the shape {1}", what, value.shape)
    return value(*[0] * value.ndim)


def filler(value: Operand, dtype: str, what: str) -> PrimExpr:
    """Return a scalar, or the one element of a tensor, in `dtype`. It must fit, if that is an integer type."""
    scalar = scalar_of(value, what)
    condition = fits(scalar, dtype)
    if is_pure(condition):
        require(condition, "{0} is {1}, which does not fit in {2}", what, _shown(scalar), dtype)
        return cast(scalar, dtype)
    # In a stage of its own, the check runs once and not for each element.
    return stage([], lambda _: check(cast(scalar, dtype), condition, "{0} does not fit in {1}", what, dtype), what)()


def _shown(scalar: Scalar) -> Scalar | str:
    """Return what stands for a scalar in a message, which can hold no float that is known only at run time."""
    return str(scalar) if as_expr(scalar).type.is_float else scalar


def one_of(values: Sequence[Size], position: PrimExpr, dtype: str) -> PrimExpr:
    """Return `values[position]` in `dtype`, for a few scalar expressions."""
    result = cast(values[-1] if values else 0, dtype)
    for number, value in enumerate(values[:-1]):
        result = select(position == number, cast(value, dtype), result)
    return result


def vector_of(values: Sequence[Size], dtype: str, name: str) -> Tensor:
    """Return a vector of a few scalar expressions."""
    return stage([len(values)], lambda index: one_of(values, index[0], dtype), name)
