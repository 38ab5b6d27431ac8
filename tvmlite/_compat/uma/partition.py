"""Moves the matches of a back end's patterns into global functions.

def @main(%x, %w) {                 def @main(%x, %w) { exp(@tvmgen_default_npu_main_0(%x, %w)) }
  exp(nn.dense(%x, %w))             def @tvmgen_default_npu_main_0(%i0, %i1, Compiler="npu") {
}                                     fn (%a, %b, Composite="npu.dense") { nn.dense(%a, %b) }(%i0, %i1)
                                    }
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter
from itertools import count

from tvmlite._compat.uma.description import Description
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._graph.ir.infer_types import infer_types, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, If, Let, Tuple, TupleGetItem, Var
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, operands, with_operands
from tvmlite._graph.ir.types import erased
from tvmlite._graph.passes.pipeline import host_functions

# A node and one that reads it.
_Edge = tuple[Expr, Expr]


def partition_module(mod: IRModule, compiler: str, backend: Description) -> IRModule:
    """Return the partition of a typed module, with its types."""
    for label, pattern, predicate in backend.patterns:
        for name, function in host_functions(mod).items():
            mod[name] = pattern.partition(function, {"Composite": f"{compiler}.{label}"}, predicate)
        mod = infer_types(mod)
    for name, function in host_functions(mod).items():
        stem = re.sub(r"\W", "_", f"tvmgen_default_{compiler}_{name}", flags=re.ASCII)
        symbols = (symbol for number in count() if (symbol := f"{stem}_{number}") not in mod)
        mod[name] = _Partition(function, compiler, backend.merges_regions).lift(mod, symbols)
    return infer_types(mod)


def _is_match(node: Expr, compiler: str) -> bool:
    callee = node.op if isinstance(node, Call) else None
    return isinstance(callee, Function) and str(callee.attrs.get("Composite")).startswith(f"{compiler}.")


def _opens_scope(node: Expr) -> bool:
    return isinstance(node, If | Let) or (isinstance(node, Function) and "Composite" not in node.attrs)


class _Partition:
    """The nodes of a function in groups. A group is a region of the accelerator, or one node of the host."""

    def __init__(self, function: Function, compiler: str, merges: bool) -> None:
        self._function, self._compiler = function, compiler
        self._nodes = graph_nodes(function.body)
        self._edges = [(operand, node) for node in self._nodes for operand in operands(node)]
        self._offloaded = {node for node in self._nodes if _is_match(node, compiler)}
        self._leaders = {node: node for node in self._nodes}
        # A region runs as a whole, so it must not reach into a branch or a closure.
        if merges and not any(map(_opens_scope, self._nodes)):
            for whole, field in self._edges:
                if whole in self._offloaded and isinstance(field, TupleGetItem):
                    self._offloaded.add(field)
            self._merge(self._edges)
            # A region that waits for no reader may still join a later one.
            self._merge([(reader, node) for node, reader in self._edges])

    def _leader(self, node: Expr) -> Expr:
        """Return the node that stands for the group of `node`."""
        leaders = self._leaders
        while leaders[node] is not node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    def _in_order(self, edges: Iterable[_Edge]) -> Iterator[tuple[Expr, list[Expr]]]:
        """Yield each group after, and with, those that have edges to it."""
        sources: dict[Expr, list[Expr]] = {self._leader(node): [] for node in self._nodes}
        for start, end in edges:
            if self._leader(start) is not self._leader(end):
                sources[self._leader(end)].append(self._leader(start))
        return ((group, sources[group]) for group in TopologicalSorter(sources).static_order())

    def _merge(self, edges: list[_Edge]) -> None:
        """Join neighbours before which the paths have left the accelerator equally often.

        A path between them through the host would leave it once more, so they form no cycle.
        """
        exits: dict[Expr, int] = {}
        for group, sources in self._in_order(edges):
            is_host = group not in self._offloaded
            exits[group] = max((exits[s] + (is_host and s in self._offloaded) for s in sources), default=0)
        for edge in filter(self._offloaded.issuperset, edges):
            start, end = map(self._leader, edge)
            if exits[start] == exits[end]:
                self._leaders[end] = start

    def lift(self, mod: IRModule, symbols: Iterator[str]) -> Function:
        """Add a function for each region to `mod`, and return the one that calls them."""
        regions = defaultdict(list)
        for node in filter(self._offloaded.__contains__, self._nodes):
            regions[self._leader(node)].append(node)
        names = dict(zip(regions, map(GlobalVar, symbols)))
        needed = {node for node, reader in self._edges if self._leader(node) is not self._leader(reader)}
        needed.add(self._function.body)
        done: Rebuilt = {}
        for group, _ in self._in_order(self._edges):
            if group not in regions:
                done[group] = with_operands(group, done)
                continue
            name, results = names[group], [node for node in regions[group] if node in needed]
            mod[name], inputs = self._region(name.name_hint, regions[group], results)
            call = Call(name, [done[node] for node in inputs])
            done.update(zip(results, [call] if len(results) == 1 else (TupleGetItem(call, n) for n in count())))
        return self._function.with_body(done[self._function.body])

    def _region(self, symbol: str, members: list[Expr], results: list[Expr]) -> tuple[Function, list[Expr]]:
        """Return the function of a region, and the nodes that it takes. Constants move into it."""
        inside = set(members)
        read = dict.fromkeys(node for member in members if isinstance(member, Call) for node in member.args)
        inputs = [node for node in read if node not in inside and not isinstance(node, Constant)]
        stem = symbol.removeprefix("tvmgen_default_")
        params = [Var(f"{stem}_i{n}", erased(type_of(node))) for n, node in enumerate(inputs)]
        done: Rebuilt = dict(zip(inputs, params))
        for member in members:
            done[member] = with_operands(member, done)
        body = done[results[0]] if len(results) == 1 else Tuple(done[node] for node in results)
        attrs = {"Inline": 1, "Compiler": self._compiler, "global_symbol": symbol, "Primitive": 1}
        return Function(params, body, attrs=attrs), inputs
