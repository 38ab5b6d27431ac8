"""Put a graph's nodes in an order in which they can run. The standard asks for one, but graph editors break it."""

from collections.abc import Iterable, Iterator, Sequence

import onnx

from tvmlite._core.errors import TVMValueError


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """Return the branches or the body of `node`."""
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yield `nodes`, and those of their subgraphs. Protobuf bounds the nesting."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def in_dependency_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Return `nodes`, each after those whose outputs it reads, and otherwise as given."""
    nodes = list(nodes)
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, index) != index:
                raise TVMValueError(f"two nodes give the value {name!r}")
    ordered, entered, placed = [], set(), set()
    stack = list(reversed(range(len(nodes))))
    while stack:
        index = stack[-1]
        if index in entered:
            stack.pop()
            if index not in placed:
                placed.add(index)
                ordered.append(nodes[index])
            continue
        entered.add(index)
        for name in _reads(nodes[index]):
            producer = producers.get(name)
            if producer is not None and producer not in placed:
                if producer in entered:
                    raise TVMValueError(f"the graph has a cycle through the value {name!r}")
                stack.append(producer)
    return ordered


def _reads(node: onnx.NodeProto) -> list[str]:
    return [*node.input, *(name for graph in subgraphs(node) for name in free_names(graph))]


def free_names(graph: onnx.GraphProto) -> list[str]:
    """Return the values that `graph` reads from the graphs around it."""
    local = {value.name for value in (*graph.input, *graph.initializer)}
    local.update(tensor.values.name for tensor in graph.sparse_initializer)
    local.update(name for node in graph.node for name in node.output)
    used = [name for node in graph.node for name in _reads(node)] + [value.name for value in graph.output]
    return [name for name in dict.fromkeys(used) if name not in local]
