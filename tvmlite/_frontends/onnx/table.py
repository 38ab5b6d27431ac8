"""All converters in one table."""

from tvmlite._frontends.onnx.converters import (
    activations,
    control_flow,
    elementwise,
    images,
    indexing,
    normalization,
    products,
    quantized,
    recurrent,
    reductions,
    sequences,
    shapes,
    signals,
    windows,
)
from tvmlite._frontends.onnx.schemas import Schema
from tvmlite._frontends.onnx.view import Converter, Table

_FAMILIES = (
    *(activations, control_flow, elementwise, images, indexing, normalization, products, quantized),
    *(recurrent, reductions, sequences, shapes, signals, windows),
)
CONVERTERS: Table = {name: versions for family in _FAMILIES for name, versions in family.CONVERTERS.items()}
# What a converter refuses, for the manual.
LIMITS: dict[str, str] = {name: text for family in _FAMILIES for name, text in getattr(family, "LIMITS", {}).items()}
# The standard defines these as functions, but of operators that we lack.
_NOT_EXPANDED = ("Bernoulli", "SequenceMap")


def is_expanded(schema: Schema) -> bool:
    """Return whether an operator with no converter runs as the function that defines it."""
    return schema.is_function and schema.standard.name not in _NOT_EXPANDED


def find_converter(domain: str, op_type: str, opset: int) -> Converter | None:
    """Return the converter that serves `opset`, if there is one."""
    versions = None if domain else CONVERTERS.get(op_type)
    if not isinstance(versions, dict):
        return versions
    return versions[max((first for first in versions if first <= opset), default=min(versions))]


def takes_sequences(op_type: str) -> bool:
    """Return whether the converter of an operator accepts sequences of tensors."""
    return op_type in sequences.CONVERTERS
