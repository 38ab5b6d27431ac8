"""Which tensor flows into which call, seen through the tuples that only pack and unpack them."""

from typing import Any, NamedTuple

from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Call, Tuple, TupleGetItem, is_operator_call
from tvmlite._graph.ir.scopes import Scopes
from tvmlite._graph.ir.traverse import operands
from tvmlite._graph.ir.types import TensorType


class Port(NamedTuple):
    """One of the tensors in the value of a node, counted from the left."""

    node: Any
    position: int

    @property
    def type(self) -> TensorType:
        return type_of(self.node).tensors()[self.position]


class Dataflow:
    """The edges of a typed graph.

    `readers` gives the operator calls that take a node's tensors. A node is `exposed` if anything else needs them, or
    a call in another scope does.
    """

    def __init__(self, root: Any) -> None:
        self.scopes = Scopes(root)
        self.order = {node: position for position, node in enumerate(self.scopes.order)}
        self.readers: dict[Any, list[Call]] = {node: [] for node in self.order}
        self._ports: dict[Any, list[Port]] = {}
        self.exposed: set[Any] = set()
        for node in self.order:
            if isinstance(node, Tuple | TupleGetItem):
                self._ports[node] = self._route(node)
            elif is_operator_call(node):
                self.exposed.update(port.node for source in node.attrs.size_sources for port in self.ports(source))
                for producer in dict.fromkeys(port.node for port in self.inputs(node)):
                    self.readers[producer].append(node)
                    if self.scopes.of[producer] is not self.scopes.of[node]:
                        self.exposed.add(producer)
            else:
                self.exposed.update(port.node for operand in operands(node) for port in self.ports(operand))
        self.exposed.update(port.node for port in self.ports(root))

    def _route(self, node: Tuple | TupleGetItem) -> list[Port]:
        if isinstance(node, Tuple):
            return [port for field in node.fields for port in self.ports(field)]
        return self.ports(node.tuple_value)[type_of(node.tuple_value).field_slice(node.index)]

    def ports(self, node: Any) -> list[Port]:
        """Return where each tensor in the value of `node` comes from."""
        ports = self._ports.get(node)
        if ports is None:
            ports = self._ports[node] = [Port(node, position) for position in range(len(type_of(node).tensors()))]
        return ports

    def inputs(self, call: Call) -> list[Port]:
        return [port for argument in call.args for port in self.ports(argument)]
