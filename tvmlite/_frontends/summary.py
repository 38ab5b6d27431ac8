"""Describe a model file without compiling it."""

from collections import Counter
from pathlib import Path

from tvmlite._core.errors import TVMError
from tvmlite._frontends.common.files import ModelFile
from tvmlite._frontends.common.imported import Options, Shapes, Summary, declared_sizes, shape_text
from tvmlite._frontends.formats import read_model
from tvmlite._frontends.source import convert, naming
from tvmlite._graph.ir.infer_types import infer_types
from tvmlite._graph.ir.nodes import is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes
from tvmlite._graph.ir.types import TensorType, TupleType, Type


def summarize(path: Path, shapes: Shapes | None, entry: str | None) -> tuple[Summary, TVMError | None]:
    """Return what can be said of a model, and the error that compiling it would meet on import, if any."""
    file = ModelFile(path)
    with naming(path):
        row, model = read_model(file)
        declared = row.describe(model) if row.describe else Summary(row.name)
    try:
        with naming(path):
            imported = convert(row, model, Options(None, shapes, entry, file))
        main = infer_types(imported.module)["main"]
    except TVMError as error:
        return declared, error
    results = _leaves(main.checked_type.ret_type)
    names = imported.output_names or [f"output{number}" for number in range(len(results))]
    inputs = [(param.name_hint, _type_text(param.checked_type)) for param in main.params]
    operators = declared.operators or Counter(node.op.name for node in graph_nodes(main) if is_operator_call(node))
    return Summary(declared.kind, inputs, list(zip(names, map(_type_text, results))), operators), None


def _leaves(kind: Type) -> list[Type]:
    return [leaf for field in kind.fields for leaf in _leaves(field)] if isinstance(kind, TupleType) else [kind]


def _type_text(kind: Type) -> str:
    return f"{kind.dtype} {shape_text(declared_sizes(kind))}" if isinstance(kind, TensorType) else repr(kind)
