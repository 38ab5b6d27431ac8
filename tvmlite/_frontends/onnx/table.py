"""All converters in one table, and which operators we take."""

import pkgutil
from importlib import import_module
from types import ModuleType
from typing import Any

import onnx

from tvmlite._frontends.onnx import converters, extensions
from tvmlite._frontends.onnx.converters import sequences
from tvmlite._frontends.onnx.extension import Extensions
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.schemas import OLDEST_OPSET, Opsets, Schema, find_schema, standard_domain
from tvmlite._frontends.onnx.structure import operator_name
from tvmlite._frontends.onnx.view import Converter, Table, in_opset


def _merged(table: str, *folders: ModuleType) -> dict[str, Any]:
    """Return the rows of the dicts named `table` in all files of `folders`."""
    files = [f"{folder.__name__}.{file.name}" for folder in folders for file in pkgutil.iter_modules(folder.__path__)]
    return {name: row for file in files for name, row in getattr(import_module(file), table, {}).items()}


CONVERTERS: Table = _merged("CONVERTERS", converters)
EXTENSIONS: Extensions = _merged("EXTENSIONS", extensions)
# What a converter refuses, for the manual.
LIMITS: dict[str, str] = _merged("LIMITS", converters, extensions)
TAKE_SEQUENCES = frozenset([*sequences.CONVERTERS, "Loop"])
# ONNX Runtime's highest level of optimization writes these domains.
_ADVICE = dict.fromkeys(
    ("com.microsoft.nchwc", "com.ms.internal.nhwc"),
    "in one machine's private layout (use the original model, or optimize it with ORT_ENABLE_EXTENDED)",
)


def find_operator(node: onnx.NodeProto, opsets: Opsets) -> tuple[Schema, Converter | None]:
    """Return the schema of the operator of `node`, and its converter unless it is expanded. Raise if we lack it."""
    domain = standard_domain(node.domain)
    opset = opsets.get(domain, 0)
    schema = find_schema(domain, node.op_type, opset)
    if schema is None and (extension := EXTENSIONS.get(operator_name(node))):
        return extension.schema, extension.convert
    convert = in_opset(CONVERTERS[node.op_type], opset) if not domain and node.op_type in CONVERTERS else None
    if schema is None:
        raise Unsupported(f"of opset {opset}" if convert else _ADVICE.get(domain, ""))
    # A model of an older opset is fine as long as its operators have not changed since.
    oldest = find_schema(domain, node.op_type, OLDEST_OPSET)
    if not domain and opset < OLDEST_OPSET and (oldest is None or oldest.since != schema.since):
        raise Unsupported(f"of opset {opset}, older than {OLDEST_OPSET}")
    if not convert and not schema.is_function:
        raise Unsupported
    return schema, convert
