"""Makes the function that users call, with Relay's signature, from the definition of an operator."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy

from tvmlite._core.array_types import exact_array
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.operators import implicit_cast
from tvmlite._graph.ir.build import untyped_call
from tvmlite._graph.ir.nodes import Constant, Expr, Op, TupleWrapper, const
from tvmlite._graph.passes.simplify import as_attribute
from tvmlite._ops.base.registry import Operand, get_operator, operator_names

_OLD_FIRST_NAMES = ("x", "a", "ary", "a_tuple", "array")


def publish(
    name: str,
    rename: Mapping[str, str] | None = None,
    omit: tuple[str, ...] = (),
    results: Callable[[dict[str, Any]], int | None] | None = None,
    **defaults: Any,
) -> Callable[..., Any]:
    """Return the function that builds a call of the operator `name`.

    Its parameters are the definition's, without those in `omit`, under the names in `rename`, and with other
    `defaults`. The first is named `data`. `results` counts the results from the arguments, if there are several.
    """
    definition = get_operator(name).define
    parameters = inspect.signature(definition, eval_str=True).parameters
    first = next(iter(parameters))
    public_name = {first: "data" if first in _OLD_FIRST_NAMES else first, **(rename or {})}
    names = {public_name.get(own, own): own for own in parameters if own not in (*omit, "sizes")}
    takes_numbers = {own for own, parameter in parameters.items() if parameter.annotation == Operand}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    listed = [
        inspect.Parameter(p, kind, default=defaults.get(own, parameters[own].default)) for p, own in names.items()
    ]
    signature = inspect.Signature([*listed, inspect.Parameter("span", kind, default=None)])

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TVMTypeError(f"{name}{signature}: {error}") from None
        bound.apply_defaults()
        keywords = {own: bound.arguments[public] for public, own in names.items()}
        for own in takes_numbers & keywords.keys():
            keywords[own] = _as_operand(keywords[own], own, keywords)
        node = _static_or_dynamic(name, keywords | _spelt_out(name, keywords))
        count = results(keywords) if results else None
        return node if count is None else TupleWrapper(node, count)

    function.__name__ = function.__qualname__ = name.rpartition(".")[2]
    function.__doc__, function.__signature__ = definition.__doc__, signature  # type: ignore[attr-defined]
    return function


def _as_operand(value: Any, name: str, keywords: dict[str, Any]) -> Any:
    """Return a constant for a number that only fills a tensor. In arithmetic, a number stays an error, as in TVM."""
    if not (name.endswith("_value") or name == "k") or not isinstance(value, int | float | numpy.generic):
        return value
    if "dtype" in keywords and not keywords["dtype"]:
        return const(value)
    if name != "k" and "dtype" in keywords:
        implicit_cast(value, keywords["dtype"])  # It refuses now what the kernel would refuse.
    return Constant(exact_array(value, None, name))


def _spelt_out(name: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that TVM stores in their long form, so that passes and patterns meet only that."""
    defaults, changed = get_operator(name).attributes, {}
    if "exclude" in defaults and isinstance(keywords["axis"], int):
        changed["axis"] = (keywords["axis"],)
    if "padding" in defaults:
        rank = len(defaults["strides"])
        for key in {"strides", "dilation", "padding", "output_padding", "pool_size", "kernel_size"} & keywords.keys():
            value = (keywords[key],) * rank if isinstance(keywords[key], int) else keywords[key]
            is_short = key == "padding" and isinstance(value, list | tuple) and len(value) == rank
            changed[key] = value * 2 if is_short else value
    return changed


def _static_or_dynamic(name: str, keywords: dict[str, Any]) -> Expr:
    """Call the operator, or its form that is sized by values if an expression stands for an attribute."""
    operator = get_operator(name)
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
            keywords[key] = as_attribute(key, array.ravel().tolist(), array.shape, array.dtype.name)
        return untyped_call(name, **keywords)
    dynamic = get_operator(f"dyn.{name}").inputs if f"dyn.{name}" in operator_names() else ()
    for key in set(given).difference(parameter.name for parameter in dynamic):
        raise TVMTypeError(f"{name}: {key} must be a constant, got an expression")
    for parameter in dynamic:
        value = keywords[parameter.name]
        if parameter.name in operator.attributes and not isinstance(value, Expr | None):
            keywords[parameter.name] = const(value, "int64" if numpy.ndim(value) else None)
    return untyped_call(Op.get(f"dyn.{name}"), **keywords)
