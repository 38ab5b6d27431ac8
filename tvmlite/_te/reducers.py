"""Reductions: `sum`, `min`, `max`, and the means to define others."""

import functools
from collections.abc import Callable
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr, Reduce, Var
from tvmlite._core.ir.intrinsics import infinity, max_value, min_value
from tvmlite._core.ir.iteration import CommReducer, IterVar
from tvmlite._core.ir.operators import as_data, const, implicit_cast, maximum, minimum
from tvmlite._core.ir.protocols import ExprLike
from tvmlite._te.tensor import as_list, check_callable


def comm_reducer(
    fcombine: Callable[[Any, Any], object], fidentity: Callable[..., object], name: str = "reduce"
) -> Callable[..., Any]:
    """Define a reduction from a commutative, associative `fcombine(x, y)` and its `fidentity(dtype)`.

    To reduce tuples, `fcombine` takes two sequences and `fidentity` one dtype for each value.
    """
    check_callable(name, "fcombine", fcombine)
    check_callable(name, "fidentity", fidentity)

    def reducer(expr: object, *args: Any, **options: Any) -> Any:
        if args and not options and not isinstance(args[0], IterVar | list | tuple | None):
            return functools.reduce(fcombine, args, expr)
        return over_axes(expr, *args, **options)

    def over_axes(expr: object, axis: object = None, where: ExprLike | None = None, init: object = None) -> Any:
        axes, source = _reduction_axes(name, axis), [as_data(value) for value in as_list(expr)]
        is_tuple = isinstance(expr, list | tuple)
        lhs, rhs = ([Var(f"{side}{n}", value.type) for n, value in enumerate(source)] for side in "xy")
        result = as_list(fcombine(lhs, rhs) if is_tuple else fcombine(lhs[0], rhs[0]))
        identity = as_list(fidentity(*(value.dtype for value in source)))
        if not len(source) == len(result) == len(identity):
            raise TVMValueError(
                f"{name} of {len(source)} values got {len(result)} results and {len(identity)} identity elements"
            )
        combiner = CommReducer(lhs, rhs, _typed_like(name, result, source), _typed_like(name, identity, source))
        start = None if init is None else as_list(init)
        values = tuple(Reduce(combiner, source, axes, where, index, start) for index in range(len(source)))
        return values if len(values) > 1 else values[0]

    reducer.__name__ = reducer.__qualname__ = over_axes.__qualname__ = name
    reducer.__doc__ = f"""{name}(expr, axis, where=None, init=None)

    Return the {name} of `expr` over `axis`, starting from `init`, wherever `where` holds.

    If the second argument is not an axis or a list of axes, return the {name} of the arguments.
    """
    return reducer


def _reduction_axes(name: str, axis: object) -> list[IterVar]:
    axes = as_list(axis)
    for candidate in axes:
        if not isinstance(candidate, IterVar) or candidate.iter_type != IterVar.CommReduce or candidate.dom is None:
            raise TVMTypeError(f"{name} runs over axes from te.reduce_axis, got {candidate!r}")
        if axes.count(candidate) > 1:
            raise TVMValueError(f"{name} lists the axis {candidate.var.name!r} twice")
    return axes


def _typed_like(name: str, values: list[object], source: list[PrimExpr]) -> list[PrimExpr]:
    typed = [as_data(value) for value in values]
    for value, like in zip(typed, source):
        if value.type.is_float and not like.type.is_float:
            raise TVMTypeError(f"{name} of {like.dtype} values got a result or an identity of {value.dtype}")
    # A literal promotes a narrow operand; the accumulator keeps the type of what it reduces.
    return [
        implicit_cast(raw if isinstance(raw, float) else value, like.type)
        for raw, value, like in zip(values, typed, source)
    ]


def least(dtype: str) -> PrimExpr:
    """Return the identity of `max`."""
    return const(float("-inf"), dtype) if get_dtype(dtype).is_float else min_value(dtype)


def greatest(dtype: str) -> PrimExpr:
    """Return the identity of `min`."""
    return infinity(dtype) if get_dtype(dtype).is_float else max_value(dtype)


sum = comm_reducer(lambda x, y: x + y, lambda dtype: const(0, dtype), "sum")
min = comm_reducer(minimum, greatest, "min")
max = comm_reducer(maximum, least, "max")
