"""The table of operators.

An operator is one function from tensors to tensors. A graph derives the type rule, the shape function and the kernel
by calling it on placeholders of symbolic shape. What cannot be derived, the operator states, and passes ask for.
"""

import inspect
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._ops.base.requirements import Decorated, definition
from tvmlite._te.tensor import Tensor

Scalar = PrimExpr | float
# A tensor argument for which a scalar may stand.
Operand = Tensor | Scalar
# An attribute that may be an expression over size symbols.
Size = int | PrimExpr
# The arguments of one call, or just its attributes, by the names of the definition's parameters.
Arguments = dict[str, Any]

REQUIRED = inspect.Parameter.empty
_INPUT_TYPES = (Tensor, Operand, Tensor | None, Sequence[Tensor])


class Input(NamedTuple):
    """A parameter that takes a tensor, or a list of tensors."""

    name: str
    is_list: bool
    optional: bool


@dataclass(frozen=True)
class Operator:
    """A definition and its parameters. The fields after `attributes` are its properties: arguments of `@operator`."""

    name: str
    define: Callable[..., Any]
    inputs: tuple[Input, ...]
    attributes: Arguments
    # Computes the output sizes that depend on values, as an int64 vector, from the arguments of the definition. That
    # gets them as symbols, in its parameter `sizes`.
    sizes: Callable[..., Tensor] | None = None
    # The input that the result equals but for a part, by `update_stage`. Where nothing else needs it, it is reused.
    updates: str | None = None
    # The result is the bytes of the first input, and so needs no kernel: always, or for some arguments.
    is_view: bool | Callable[[Arguments], bool] = False
    # Each element of the result depends only on the values of the broadcast inputs there, and not on its position.
    is_elementwise: bool = False
    # Its two inputs can change places.
    commutes: bool = False
    # The inputs that a graph must give one dtype, although the definition would promote them.
    one_dtype: tuple[str, ...] = ()
    # Given the attributes and a new order of the axes, returns the attributes that do the same on data in that order,
    # and give the result in it; or None if there are none.
    permute: Callable[[Arguments, list[int]], Arguments | None] | None = None
    # Its one input may have its axes in any order.
    ignores_order: bool = False
    # Given the attributes and the shape of the first input, returns the shape of the others, if it follows; or a dict
    # of them by name.
    weight_shape: Callable[[Arguments, Sequence[Size]], Sequence[Size] | Arguments | None] | None = None
    # Its second input is a weight cut into panels: this axis counts them, and the last runs across one. Any width does,
    # since the attribute `channels` says how many of them all count.
    panel_axis: int | None = None
    # The operator with the same parameters, which has attributes in place of the inputs that decide the sizes.
    static_form: str | None = None
    # Whether the static form means the same for these arguments.
    can_be_static: Callable[[Arguments], bool] = lambda arguments: True
    # The parameters that hold one number. Relay converts between that and a tensor of one element.
    scalars: tuple[str, ...] = ()
    # Returns the attributes that TVM stores in a long form, in that form, since its users' patterns expect it.
    spell_out: Callable[[Arguments], Arguments] | None = None
    # Counts the results without knowing any type, so that Relay can unpack them. None is a tensor, not a tuple.
    count_results: Callable[[Arguments], int | None] = lambda arguments: None


_OPERATORS: dict[str, Operator] = {}
_DYNAMIC_FORMS: dict[str, Operator] = {}


def operator(
    name: str, sizes: Callable[..., Tensor] | None = None, **properties: Any
) -> Callable[[Decorated], Decorated]:
    """Register the decorated function as the operator `name`, with the properties that `Operator` lists.

    Parameters annotated `Tensor`, `Operand`, `Tensor | None` or `Sequence[Tensor]` are its inputs, and the others its
    attributes.
    """

    def register(function: Decorated) -> Decorated:
        inputs, attributes = [], {}
        for parameter in inspect.signature(function).parameters.values():
            kind = parameter.annotation
            if kind in _INPUT_TYPES:
                inputs.append(Input(parameter.name, kind == Sequence[Tensor], parameter.default is not REQUIRED))
            elif sizes is None or parameter.name != "sizes":
                attributes[parameter.name] = parameter.default
        define = definition(name)(function)
        size_function = None if sizes is None else definition(name)(sizes)
        entry = _OPERATORS[name] = Operator(name, define, tuple(inputs), attributes, size_function, **properties)
        if entry.static_form is not None:
            _DYNAMIC_FORMS[entry.static_form] = entry
        return define

    return register


@cache
def _folders() -> list[str]:
    """Return the folders that define operators. In this order, `tensor`, which every program needs, comes first."""
    names = [folder.name for folder in pkgutil.iter_modules(import_module("tvmlite._ops").__path__)]
    return [f"tvmlite._ops.{name}" for name in sorted(names, reverse=True) if name != "topi"]


@cache
def _load(folder: str) -> None:
    for module in pkgutil.iter_modules(import_module(folder).__path__):
        import_module(f"{folder}.{module.name}")


def find_operator(name: str, argument_count: int = 0) -> Operator | None:
    """Return the library's operator `name`, if there is one: the one that a call of so many arguments means."""
    for folder in _folders():
        if name in _OPERATORS:
            break
        _load(folder)
    found = _OPERATORS.get(name)
    # TVM's qnn operators have the names of TFLite's, and more operands.
    if found is not None and argument_count > len(found.inputs):
        return find_operator(f"relay.{name}") or found
    return found


def get_operator(name: str, argument_count: int = 0) -> Operator:
    """Return the library's operator `name`."""
    found = find_operator(name, argument_count)
    if found is None:
        raise TVMValueError(f'unknown operator {name!r}: expected a name such as "add" or "nn.dense"')
    return found


def find_dynamic_form(name: str) -> Operator | None:
    """Return the operator whose `static_form` is `name`, if there is one. One module defines both."""
    get_operator(name)
    return _DYNAMIC_FORMS.get(name)
