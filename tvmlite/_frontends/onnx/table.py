"""All converters in one table, and which operators we take."""

import pkgutil
from importlib import import_module

import onnx

from tvmlite._frontends.onnx import converters
from tvmlite._frontends.onnx.converters import sequences
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.schemas import OLDEST_OPSET, Opsets, Schema, find_schema, standard_domain
from tvmlite._frontends.onnx.view import Converter, Table

_FAMILIES = [import_module(f"{converters.__name__}.{file.name}") for file in pkgutil.iter_modules(converters.__path__)]
CONVERTERS: Table = {name: versions for family in _FAMILIES for name, versions in family.CONVERTERS.items()}
# What a converter refuses, for the manual.
LIMITS: dict[str, str] = {name: text for family in _FAMILIES for name, text in getattr(family, "LIMITS", {}).items()}
TAKE_SEQUENCES = frozenset(sequences.CONVERTERS)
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


def supported_schema(node: onnx.NodeProto, opsets: Opsets) -> Schema:
    """Return the schema of the operator of `node`, if we convert or expand that."""
    domain = standard_domain(node.domain)
    opset = opsets.get(domain, 0)
    schema = find_schema(domain, node.op_type, opset)
    has_converter = find_converter(domain, node.op_type, opset) is not None
    if schema is None:
        raise Unsupported(f"of opset {opset}" if has_converter else "")
    # A model of an older opset is fine as long as its operators have not changed since.
    oldest = find_schema(domain, node.op_type, OLDEST_OPSET)
    if not domain and opset < OLDEST_OPSET and (oldest is None or oldest.since != schema.since):
        raise Unsupported(f"of opset {opset}, older than {OLDEST_OPSET}")
    if not has_converter and not is_expanded(schema):
        raise Unsupported
    return schema
