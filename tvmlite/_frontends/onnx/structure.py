"""What can be read off a graph without converting it: an order for its nodes, what it captures, and a summary."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import onnx

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.imported import Summary, shape_text
from tvmlite._frontends.onnx.parsing import ParsedFile
from tvmlite._frontends.onnx.reading import declared_shape, type_name
from tvmlite._frontends.onnx.schemas import opsets_of, standard_domain
from tvmlite._te.tensor import producers_first


def operator_name(node: onnx.NodeProto) -> str:
    """Return the operator of `node`, after its domain unless that is the standard one."""
    # Protobuf gives bytes for a damaged name.
    return ".".join(str(part) for part in (standard_domain(node.domain), node.op_type) if part)


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """Return the branches or the body of `node`."""
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield `nodes`, and those of their subgraphs. Protobuf bounds the nesting."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def in_dependency_order(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield `nodes`, each after those whose outputs it reads. The standard asks for that, but editors break it."""
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, index) != index:
                raise TVMValueError(f"two nodes give the value {name!r}")
    needs = [{producers[name]: name for name in names_read(node) if name in producers} for node in nodes]
    done: set[int] = set()
    for index in producers_first(range(len(nodes)), lambda index: list(needs[index])):
        if late := needs[index].keys() - done:
            raise TVMValueError(f"the graph has a cycle through the value {needs[index][min(late)]!r}")
        done.add(index)
        yield nodes[index]


def nodes_giving(names: Iterable[str], nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Return those of `nodes` that the values `names` depend on."""
    wanted, needed = set(names), []
    for node in reversed(list(in_dependency_order(nodes))):
        if wanted.intersection(filter(None, node.output)):
            needed.append(node)
            wanted.update(names_read(node))
    return needed[::-1]


def names_read(node: onnx.NodeProto) -> list[str]:
    """Return the inputs of `node`, and what its subgraphs read from outside."""
    return [*node.input, *(name for graph in subgraphs(node) for name in free_names(graph))]


def free_names(graph: onnx.GraphProto) -> list[str]:
    """Return the values that `graph` reads from the graphs around it."""
    local = {value.name for value in (*graph.input, *graph.initializer)}
    local.update(tensor.values.name for tensor in graph.sparse_initializer)
    local.update(name for node in graph.node for name in node.output)
    used = [name for node in graph.node for name in names_read(node)] + [value.name for value in graph.output]
    return [name for name in dict.fromkeys(used) if name not in local]


def summarize_onnx(parsed: ParsedFile) -> Summary:
    """Return the declared inputs and outputs of a model, and how often it uses each operator."""
    model, graph = parsed.model, parsed.model.graph
    weights = {tensor.name for tensor in graph.initializer}
    opsets = [f"{domain or 'opset'} {version}" for domain, version in sorted(opsets_of(model.opset_import).items())]
    inputs = [(value.name, _type_text(value)) for value in graph.input if value.name not in weights]
    outputs = [(value.name, _type_text(value)) for value in graph.output]
    return Summary(", ".join(["ONNX", *opsets]), inputs, outputs, Counter(map(operator_name, all_nodes(graph.node))))


def _type_text(value: onnx.ValueInfoProto) -> str:
    if not value.type.HasField("tensor_type"):
        return (value.type.WhichOneof("value") or "unknown").removesuffix("_type")
    shape = declared_shape(value)
    return f"{type_name(value.type.tensor_type.elem_type)} {'of any rank' if shape is None else shape_text(shape)}"
