"""What an ONNX model says of itself, which can be shown even if it cannot be imported."""

from collections import Counter

import onnx

from tvmlite._frontends.common.imported import Summary, shape_text
from tvmlite._frontends.onnx.importer import operator_name
from tvmlite._frontends.onnx.ordering import all_nodes
from tvmlite._frontends.onnx.reading import declared_shape, type_name
from tvmlite._frontends.onnx.schemas import opsets_of


def summarize_onnx(model: onnx.ModelProto) -> Summary:
    """Return the declared inputs and outputs of `model`, and how often it uses each operator."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    opsets = [f"{domain or 'opset'} {version}" for domain, version in sorted(opsets_of(model.opset_import).items())]
    return Summary(
        ", ".join(["ONNX", *opsets]),
        [(value.name, _type_text(value)) for value in graph.input if value.name not in weights],
        [(value.name, _type_text(value)) for value in graph.output],
        Counter(map(operator_name, all_nodes(graph.node))),
    )


def _type_text(value: onnx.ValueInfoProto) -> str:
    if not value.type.HasField("tensor_type"):
        return (value.type.WhichOneof("value") or "unknown").removesuffix("_type")
    shape = declared_shape(value)
    return f"{type_name(value.type.tensor_type.elem_type)} {'of any rank' if shape is None else shape_text(shape)}"
