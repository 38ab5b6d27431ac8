"""Which tensor flows into which call, seen through the tuples that only pack and unpack them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Call, Expr, Tuple, TupleGetItem, is_operator_call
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

    def __init__(self, root: Expr) -> None:
        self.scopes = Scopes(root)
        self.order = {node: position for position, node in enumerate(self.scopes.order)}
        self.readers: dict[Expr, list[Call]] = {node: [] for node in self.order}
        self._ports: dict[Expr, list[Port]] = {}
        self.exposed: set[Expr] = set()
        for node in self.order:
            if isinstance(node, Tuple):
                self._ports[node] = self.all_ports(node.fields)
            elif isinstance(node, TupleGetItem):
                whole = node.tuple_value
                self._ports[node] = self.ports(whole)[type_of(whole).field_slice(node.index)]
            elif is_operator_call(node):
                self.exposed.update(port.node for source in node.attrs.size_sources for port in self.ports(source))
                for producer in dict.fromkeys(port.node for port in self.inputs(node)):
                    self.readers[producer].append(node)
                    if self.scopes.of[producer] is not self.scopes.of[node]:
                        self.exposed.add(producer)
            else:
                self.exposed.update(port.node for port in self.all_ports(operands(node)))
        self.exposed.update(port.node for port in self.ports(root))

    def ports(self, node: Expr) -> list[Port]:
        """Return where each tensor in the value of `node` comes from."""
        ports = self._ports.get(node)
        if ports is None:
            ports = self._ports[node] = [Port(node, position) for position in range(len(type_of(node).tensors()))]
        return ports

    def all_ports(self, nodes: Iterable[Expr]) -> list[Port]:
        return [port for node in nodes for port in self.ports(node)]

    def inputs(self, call: Call) -> list[Port]:
        return self.all_ports(call.args)
