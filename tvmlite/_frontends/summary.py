"""Describe a model file without compiling it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from tvmlite._core.errors import TVMError
from tvmlite._frontends.common.imported import Imported, Shapes, Summary, shape_text
from tvmlite._frontends.formats import Format
from tvmlite._frontends.source import import_source, naming, read_model_file
from tvmlite._graph.ir.infer_types import infer_types
from tvmlite._graph.ir.nodes import is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes
from tvmlite._graph.ir.types import TensorType, Type, is_unknown


def summarize(path: Path, shapes: Shapes | None, entry: str | None) -> tuple[Summary, TVMError | None]:
    """Return what can be said of a model, and the error that compiling it would meet on import, if any."""
    declared = _declared(path)
    try:
        found = _of_graph(declared.kind, import_source(path, shapes=shapes, entry=entry))
    except TVMError as error:
        return declared, error
    return replace(found, operators=declared.operators or found.operators), None


def _declared(path: Path) -> Summary:
    with naming(path):
        data, kind = read_model_file(path)
        if kind is not Format.ONNX:
            return Summary(kind.value)
        from tvmlite._frontends.onnx.entry import summarize_onnx
        from tvmlite._frontends.onnx.reading import parse_model

        return summarize_onnx(parse_model(data))


def _of_graph(kind: str, imported: Imported) -> Summary:
    main = infer_types(imported.module)["main"]
    results = main.checked_type.ret_type._tensors()
    names = imported.output_names or [f"output{number}" for number in range(len(results))]
    return Summary(
        kind,
        [(param.name_hint, _type_text(param.checked_type)) for param in main.params],
        list(zip(names, map(_type_text, results))),
        Counter(node.op.name for node in graph_nodes(main) if is_operator_call(node)),
    )


def _type_text(kind: Type) -> str:
    if not isinstance(kind, TensorType):
        return repr(kind)
    return f"{kind.dtype} {shape_text(None if is_unknown(raw) else size for raw, size in zip(kind.shape, kind.sizes))}"
