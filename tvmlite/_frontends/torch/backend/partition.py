"""Cuts a graph into segments for us to compile, and a graph around them for torch to run.

Views and arithmetic on sizes are repeated on whichever side reads them. So a segment gives only new tensors, and torch
makes the views of those that leave it, with the strides and the aliasing of eager mode.

    a = exp(x); b = t(a); c = eig(b)          a = segment_0(x); b = t(a); c = eig(b)
    return b, c + b                           return b, segment_1(a, c)
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._pytree import tree_leaves

_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _is_cheap(node: Node) -> bool:
    if node.op != "call_function":
        return node.op == "get_attr"
    if isinstance(node.target, torch._ops.OpOverload) and node.target.is_view:
        return True
    is_number = isinstance(node.meta.get("val"), (*_NUMBERS, int, float))
    return is_number and node.target is not torch.ops.aten._local_scalar_dense.default


class Partition:
    """Leaves the nodes `in_torch` to torch, in their order. `segments` has a graph for each run of the others."""

    def __init__(self, module: GraphModule, in_torch: Collection[Node]) -> None:
        self._module = module
        self._positions = {node: position for position, node in enumerate(module.graph.nodes)}
        self._repeated: set[Node] = set()
        self._members: dict[int, list[Node]] = defaultdict(list)
        self._homes: dict[Node, int] = {}
        # How many segments must have run before torch can have a node's value.
        self._stages: dict[Node, int] = {}
        self._place(in_torch)

        self._symbols: dict[Any, Node] = {}
        for node in self._positions:
            if isinstance(value := node.meta.get("val"), _NUMBERS) and value.node.expr.is_Symbol:
                self._symbols.setdefault(value.node.expr, node)
        insides = [self._with_repeated(members) for members in self._members.values()]
        self._inputs = list(map(self._inputs_of, insides))
        own = [node for node in self._positions if node not in self._homes and node not in self._repeated]
        wanted = [node for inputs in self._inputs for node in inputs]
        self._outside = self._with_repeated([*own, *(node for node in wanted if node not in self._homes)])
        read = {*wanted, *(source for node in self._outside for source in node.all_input_nodes)}
        self._outputs = [[node for node in members if node in read] for members in self._members.values()]
        self.segments = list(map(self._segment, self._inputs, insides, self._outputs))

    def _place(self, in_torch: Collection[Node]) -> None:
        current = 0
        for node in self._positions:
            stage = max(map(self._stages.__getitem__, node.all_input_nodes), default=0)
            if node.target is operator.getitem:
                if (whole := node.args[0]) in self._repeated:
                    self._repeated.add(node)
                elif whole in self._homes:
                    self._assign(node, self._homes[whole])
            elif node in in_torch:
                # The open segment ends only if this node needs it.
                stage = current = max(stage, current)
            elif _is_cheap(node):
                self._repeated.add(node)
            elif node.op == "call_function":
                self._assign(node, current)
                stage = current + 1
            self._stages[node] = stage

    def _assign(self, node: Node, segment: int) -> None:
        self._homes[node] = segment
        self._members[segment].append(node)

    def _with_repeated(self, nodes: Iterable[Node]) -> list[Node]:
        """Return `nodes` and the cheap ones that they read, in the order of the graph."""
        found = set(nodes)
        pending = list(found)
        while pending:
            new = self._repeated.intersection(pending.pop().all_input_nodes) - found
            found |= new
            pending += new
        return sorted(found, key=self._positions.__getitem__)

    def _inputs_of(self, nodes: Sequence[Node]) -> list[Node]:
        """Return what `nodes` read, and the numbers that their shapes are written in."""
        read = {source for node in nodes for source in node.all_input_nodes}
        values = tree_leaves([node.meta.get("val") for node in (*nodes, *read)])
        symbols = free_symbols([value for value in values if isinstance(value, (torch.Tensor, *_NUMBERS))])
        numbers = [self._symbols[symbol] for symbol in symbols if symbol in self._symbols]
        stage = max(map(self._stages.__getitem__, nodes))
        read.update(number for number in numbers if self._stages[number] < stage)
        return sorted(read.difference(nodes), key=self._positions.__getitem__)

    def _segment(self, inputs: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Node]) -> GraphModule:
        graph, copies = Graph(), {}
        for node in inputs:
            copies[node] = graph.placeholder(node.name)
            copies[node].meta["val"] = node.meta["val"]
        for node in nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output([copies[node] for node in outputs])
        return GraphModule(self._module, graph)

    def joined(self, runners: Sequence[Callable[..., Any]]) -> GraphModule:
        """Return the whole graph, with a call of a runner in place of each segment."""
        graph, copies = Graph(), dict[Node, Node]()
        stages = defaultdict(list)
        for node in self._outside[:-1]:
            stages[self._stages[node]].append(node)
        for stage in range(len(runners) + 1):
            for node in stages[stage]:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            if stage < len(runners):
                results = graph.call_function(runners[stage], tuple(copies[node] for node in self._inputs[stage]))
                for index, node in enumerate(self._outputs[stage]):
                    copies[node] = graph.call_function(operator.getitem, (results, index))
        graph.node_copy(self._outside[-1], copies.__getitem__)
        return GraphModule(self._module, graph)
