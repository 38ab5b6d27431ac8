"""The table of operators.

An operator is one function from tensors to tensors. A graph derives the type rule, the shape function and the kernel
by calling it on placeholders of symbolic shape.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.lazy import import_every_module
from tvmlite._ops.base.requirements import Definition, definition
from tvmlite._ops.base.requirements import require as require
from tvmlite._te.tensor import Tensor

# A tensor argument for which a scalar may stand.
Operand = Tensor | PrimExpr | float
# An attribute that may be an expression over size symbols.
Size = int | PrimExpr

REQUIRED: Any = inspect.Parameter.empty
_LIBRARY = ("tensor", "sorting", "nn", "image", "quantized")


class Input(NamedTuple):
    """A parameter that takes a tensor, or a list of tensors."""

    name: str
    is_list: bool
    optional: bool


@dataclass(frozen=True)
class Operator:
    """A registered definition. `sizes` computes the sizes that depend on values, as an int64 vector.

    `updates` names the input that the result equals, but for a part.
    """

    name: str
    define: Callable[..., Any]
    inputs: tuple[Input, ...]
    attributes: dict[str, Any]
    sizes: Callable[..., Tensor] | None
    updates: str | None = None


_OPERATORS: dict[str, Operator] = {}


def operator(
    name: str, sizes: Callable[..., Tensor] | None = None, updates: str | None = None
) -> Callable[[Definition], Definition]:
    """Register the decorated function as the operator `name`.

    Parameters annotated `Tensor`, `Operand`, `Tensor | None` or `Sequence[Tensor]` are its inputs, and the others its
    attributes. If output sizes depend on values, `sizes` computes them from the same arguments, and the definition
    gets them as symbols in its parameter `sizes`.

    `updates` names an input that the operator returns with a part changed, by `loops.update_stage`. Where nothing else
    needs that input, the virtual machine changes it in place.
    """

    def register(function: Definition) -> Definition:
        inputs, attributes = [], {}
        for parameter in inspect.signature(function, eval_str=True).parameters.values():
            kind = parameter.annotation
            if kind in (Tensor, Operand, Tensor | None, Sequence[Tensor]):
                inputs.append(Input(parameter.name, kind == Sequence[Tensor], parameter.default is not REQUIRED))
            elif sizes is None or parameter.name != "sizes":
                attributes[parameter.name] = parameter.default
        define = definition(name)(function)
        _OPERATORS[name] = Operator(name, define, tuple(inputs), attributes, sizes and definition(name)(sizes), updates)
        return define

    return register


@cache
def _load_library() -> None:
    for family in _LIBRARY:
        import_every_module(f"tvmlite._ops.{family}")


def get_operator(name: str) -> Operator:
    """Return the operator that is registered as `name`."""
    if name not in _OPERATORS:
        _load_library()
    if name not in _OPERATORS:
        raise TVMValueError(f'unknown operator {name!r}: expected a name such as "add" or "nn.dense"')
    return _OPERATORS[name]


def operator_names() -> list[str]:
    """Return the names of all registered operators, in alphabetical order."""
    _load_library()
    return sorted(_OPERATORS)
