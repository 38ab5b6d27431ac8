"""How to declare an operator for which the onnx package has no schema."""

from typing import Any, NamedTuple

import onnx
from onnx.defs import OpSchema

from tvmlite._frontends.onnx.schemas import Schema
from tvmlite._frontends.onnx.view import Converter

_OPTIONS = {"?": OpSchema.FormalParameterOption.Optional, "*": OpSchema.FormalParameterOption.Variadic}
_TYPES = {int: "INT", float: "FLOAT", str: "STRING", list[int]: "INTS", list[float]: "FLOATS", list[str]: "STRINGS"}


class Required(NamedTuple):
    """Declares an attribute of the type `kind`, which each node must give."""

    kind: object


class Extension:
    """A converter, with the inputs and attributes that its nodes may have.

    Extension(convert, "x weight bias?", epsilon=1e-5, scale=float, pads=list[int], heads=Required(int))

    An input with `?` is optional, and a last one with `*` repeats. An attribute is declared by its default, by its
    type if it has none, or as `Required`.
    """

    def __init__(self, convert: Converter, inputs: str, /, **attributes: object) -> None:
        self.convert = convert
        formals = [_input(name) for name in inputs.split()]
        declared = [_attribute(name, declaration) for name, declaration in attributes.items()]
        self.schema = Schema(OpSchema("Extension", "", 1, inputs=formals, attributes=declared))


# By the names that `operator_name` gives, such as "com.microsoft.Gelu". The standard's operator of a name comes first.
Extensions = dict[str, Extension]


def _input(name: str) -> OpSchema.FormalParameter:
    option = _OPTIONS.get(name[-1], OpSchema.FormalParameterOption.Single)
    # Our operators check the element types.
    return OpSchema.FormalParameter(name, "tensor(float)", param_option=option)


def _attribute(name: str, declaration: Any) -> OpSchema.Attribute:
    is_required = isinstance(declaration, Required)
    kind = declaration.kind if is_required else declaration
    if isinstance(kind, int | float | str | list):
        return OpSchema.Attribute(name, onnx.helper.make_attribute(name, kind))
    return OpSchema.Attribute(name, getattr(OpSchema.AttrType, _TYPES[kind]), required=is_required)
