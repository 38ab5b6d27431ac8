"""Scalars and short vectors as tensors, and the size functions that are made of them."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, select
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import as_expr, as_index, cast, const
from tvmlite._ops.base.dtypes import fits, require_integers
from tvmlite._ops.base.registry import Operand
from tvmlite._ops.base.requirements import check, refuse, require
from tvmlite._ops.base.shapes import HUGE, Index, constant, product, read, stage
from tvmlite._te.tensor import Tensor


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


def not_huge(sizes: Sequence[PrimExpr]) -> tuple[Any, ...]:
    """Return the condition that the product of `sizes` does not overflow, which could make it equal anything."""
    magnitude = const(1, "float64")
    for size in sizes:
        magnitude *= select(size > 0, size, 1).astype("float64")
    return magnitude < HUGE, "the sizes {0} are too large", sizes


def sizes_from(parameter: str, position: int) -> Any:
    """Return the size function of an operator that is told its sizes outright, by the argument `parameter`."""

    def sizes(*args: Any, **kwargs: Any) -> Tensor:
        return size_vector(entries(kwargs[parameter] if parameter in kwargs else args[position], parameter))

    return sizes
