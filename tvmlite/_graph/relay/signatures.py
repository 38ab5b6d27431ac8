"""Makes the function that users call, with Relay's signature, from the definition of an operator."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy

from tvmlite._core.array_types import exact_array
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.intrinsics import named
from tvmlite._core.ir.operators import implicit_cast
from tvmlite._graph.ir.build import untyped_call
from tvmlite._graph.ir.nodes import Constant, Expr, Tuple, TupleWrapper, const
from tvmlite._graph.passes.simplify import as_attribute
from tvmlite._ops.base.arguments import Axes
from tvmlite._ops.base.registry import Arguments, Operator, Scalar, find_dynamic_form, get_operator

_OLD_FIRST_NAMES = ("x", "a", "ary", "a_tuple", "array")


def publish(
    name: str, rename: Mapping[str, str] | None = None, omit: tuple[str, ...] = (), **defaults: object
) -> Callable[..., Any]:
    """Return the function that builds a call of the operator `name`.

    Its parameters are the definition's, without those in `omit`, under the names in `rename`, and with other
    `defaults`. The first is named `data`.
    """
    operator = get_operator(name)
    parameters = inspect.signature(operator.define).parameters
    first = next(iter(parameters))
    public_name = {first: "data" if first in _OLD_FIRST_NAMES else first, **(rename or {})}
    names = {public_name.get(own, own): own for own in parameters if own not in (*omit, "sizes")}
    parameter = partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    listed = [parameter(public, default=defaults.get(own, parameters[own].default)) for public, own in names.items()]
    signature = inspect.Signature([*listed, parameter("span", default=None)])

    def function(*args: object, **kwargs: object) -> Expr | TupleWrapper:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TVMTypeError(f"{name}{signature}: {error}") from None
        bound.apply_defaults()
        arguments = {own: bound.arguments[public] for public, own in names.items()}
        _normalize(operator, arguments)
        node = _static_or_dynamic(operator, dict(arguments))
        count = operator.count_results(arguments)
        return node if count is None else TupleWrapper(node, count)

    function.__signature__ = signature  # type: ignore[attr-defined]
    return named(function, name.rpartition(".")[2], operator.define.__doc__ or "")


def _normalize(operator: Operator, arguments: Arguments) -> None:
    """Make constants of the numbers that stand for scalar inputs, and spell out the attributes."""
    for key in operator.scalars:
        # In arithmetic, a number stays an error, as in TVM.
        if key not in operator.attributes and isinstance(arguments[key], int | float | numpy.generic):
            arguments[key] = _as_constant(key, arguments)
    if operator.spell_out is not None:
        arguments |= operator.spell_out(arguments)


def _as_constant(key: str, arguments: Arguments) -> Constant:
    value = arguments[key]
    if "dtype" in arguments:
        if not arguments["dtype"]:
            return const(value)
        implicit_cast(value, arguments["dtype"])  # It refuses now what the kernel would refuse.
    return Constant(exact_array(value, None, key))


def _static_or_dynamic(operator: Operator, keywords: Arguments) -> Expr:
    """Call the operator, or its form that is sized by values if an expression stands for an attribute."""
    name = operator.name
    for parameter in operator.inputs:
        value = keywords.get(parameter.name)
        if parameter.is_list and isinstance(value, TupleWrapper):
            keywords[parameter.name] = value.astuple()
    for key in operator.attributes:
        if isinstance(keywords.get(key), list | tuple) and any(isinstance(item, Expr) for item in keywords[key]):
            raise TVMTypeError(f"{name}: {key} is numbers or one expression, got a list with an expression; stack it")
    given = [key for key in operator.attributes if isinstance(keywords.get(key), Expr)]
    if all(isinstance(keywords[key], Constant) for key in given):
        for key in given:
            array = keywords[key].array
            keywords[key] = as_attribute(array.ravel().tolist(), array.shape, array.dtype.name, key in operator.scalars)
        return untyped_call(name, **keywords)
    dynamic = find_dynamic_form(name)
    fixed = given if dynamic is None else [key for key in given if key in dynamic.attributes]
    if dynamic is None or fixed:
        raise TVMTypeError(f"{name}: {fixed[0]} must be a constant, got an expression")
    for parameter in dynamic.inputs:
        value = keywords[parameter.name]
        if parameter.name in operator.attributes and not isinstance(value, Expr | None):
            keywords[parameter.name] = const(value, "int64" if numpy.ndim(value) else None)
    return untyped_call(dynamic.name, **keywords)


# These have other parameters than their definitions, or are made of several operators.
_arange = publish("arange")
_argmax, _argmin = map(publish, ("argmax", "argmin"))
_dense = publish("nn.dense")
_max, _mean, _segment_sum, _std, _variance = map(publish, ("max", "mean", "segment_sum", "std", "variance"))


def arange(
    start: Expr | Scalar,
    stop: Expr | Scalar | None = None,
    step: Expr | Scalar | None = None,
    dtype: str = "float32",
    span: None = None,
) -> Expr:
    """Return evenly spaced values from `start` up to `stop`, which is left out. One bound is the stop."""
    bounds = (0, start) if stop is None else (start, stop)
    return _arange(*bounds, 1 if step is None else step, dtype)


def argmax(
    data: Expr, axis: Axes = None, keepdims: bool = False, exclude: bool = False, select_last_index: bool = False
) -> Expr:
    """Return the positions of the greatest elements, as int32."""
    return _argmax(data, axis, keepdims, exclude=exclude, select_last_index=select_last_index)


def argmin(
    data: Expr, axis: Axes = None, keepdims: bool = False, exclude: bool = False, select_last_index: bool = False
) -> Expr:
    """Return the positions of the least elements, as int32."""
    return _argmin(data, axis, keepdims, exclude=exclude, select_last_index=select_last_index)


def dense(data: Expr, weight: Expr, units: int | None = None, out_dtype: str = "", span: None = None) -> Expr:
    """Return `data` times the transpose of `weight`, which has the shape (units, inputs)."""
    return _dense(data, weight, units=units, out_dtype=out_dtype or None)


def mean_variance(
    data: Expr, axis: Axes = None, keepdims: bool = False, exclude: bool = False, unbiased: bool = False
) -> TupleWrapper:
    """Return `mean` and `variance`."""
    options = (axis, keepdims, exclude)
    return TupleWrapper(Tuple([_mean(data, *options), _variance(data, *options, unbiased)]), 2)


def mean_std(data: Expr, axis: Axes = None, keepdims: bool = False, exclude: bool = False) -> TupleWrapper:
    """Return `mean` and `std`."""
    options = (axis, keepdims, exclude)
    return TupleWrapper(Tuple([_mean(data, *options), _std(data, *options)]), 2)


def segment_sum(data: Expr, segment_ids: Expr, num_segments: Expr | int | None = None) -> Expr:
    """Return the sum of the rows of each segment. By default the greatest of `segment_ids` is the last segment."""
    if num_segments is None:
        num_segments = _max(segment_ids).astype("int64") + const(1, "int64")
    return _segment_sum(data, segment_ids, num_segments)
