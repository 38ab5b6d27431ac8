"""Operators whose output sizes depend on values: each has a size function, and is given its results."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, select
from tvmlite._core.ir.operators import as_expr, as_index, cast, const
from tvmlite._ops.base.registry import REQUIRED, Arguments, Scalar, Size, get_operator, operator
from tvmlite._ops.base.requirements import check, refuse, require
from tvmlite._ops.base.scalars import vector_of
from tvmlite._ops.base.shapes import HUGE
from tvmlite._te.tensor import Tensor

# A test, followed by the template and the values of its message, as `require` takes them.
Condition = tuple[Any, ...]


def as_size(value: Scalar, what: str) -> PrimExpr:
    """Return an element of a tensor as an index. As in TVM it may be a float, which must be whole."""
    number = as_expr(value)
    if number.type.is_bool:
        raise TVMTypeError(f"{what} must be integers, got bool")
    if not number.type.is_float:
        return as_index(number)
    whole = cast(number, "int64")
    return check(as_index(whole), cast(whole, "float64") == cast(number, "float64"), "{0} must be whole", what)


def entries(vector: Tensor, what: str) -> list[PrimExpr]:
    """Return the whole numbers of a vector or a scalar, as indices."""
    count = constant(product(vector.shape))
    if vector.ndim > 1 or count is None:
        raise refuse("{0} must be a vector of constant length, since that decides the rank", what)
    return [as_size(vector(*[n] * vector.ndim), what) for n in range(count)]


def size_vector(sizes: Sequence[Size], *conditions: Condition) -> Tensor:
    """Return the result of a size function, under conditions on values."""
    signs = (all_of(True, *(as_index(size) >= 0 for size in sizes)), "sizes must not be negative, got {0}", sizes)
    checked = list(sizes)
    if checked:
        # One entry carries the checks, since all entries are computed. The outermost is made first.
        for condition in (signs, *reversed(conditions)):
            checked[0] = check(checked[0], *condition)
    return vector_of(checked, "int64", "T_sizes")


def not_huge(sizes: Sequence[PrimExpr]) -> Condition:
    """Return the condition that the product of `sizes` does not overflow, which could make it equal anything."""
    magnitude = const(1, "float64")
    for size in sizes:
        magnitude *= select(size > 0, size, 1).astype("float64")
    return magnitude < HUGE, "the sizes {0} are too large", sizes


def register_dynamic_form(
    name: str, parameter: str, sizes: Callable[..., Tensor] | None = None, **properties: Any
) -> None:
    """Register "dyn.NAME": the operator `name` with a tensor in place of the sizes in its attribute `parameter`.

    The sizes are that tensor's entries, unless the size function `sizes` is given.
    """
    static = get_operator(name)
    parameters = dict(inspect.signature(static.define).parameters)
    parameters[parameter] = parameters[parameter].replace(annotation=Tensor, default=REQUIRED)

    def given_sizes(*args: object, **kwargs: object) -> Tensor:
        arguments: Arguments = dict(zip(parameters, args)) | kwargs
        return size_vector(entries(arguments[parameter], parameter))

    def define(*args: object, sizes: Sequence[Size], **kwargs: object) -> Tensor | list[Tensor]:
        arguments: Arguments = dict(zip(parameters, args)) | kwargs | {parameter: sizes}
        if parameter in static.scalars:
            require(len(sizes) == 1, "{0} must be a scalar", parameter)
            arguments[parameter] = sizes[0]
        return static.define(**arguments)

    define.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    operator(f"dyn.{name}", sizes or given_sizes, static_form=name, **properties)(define)
