"""The kernels of a function and their order, chosen so that an update is the last to read the tensor that it changes.

    b = update(a, i, x)         t = a[i]
    c = update(b, j, a[i])      b = update(a, i, x)     # In place, since a dies here.
                                c = update(b, j, t)

The result is the same in any order: an update that is not the last reader works on a copy.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from typing import Any

from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._deploy.vm.closures import Closures, ports_read
from tvmlite._deploy.vm.invariants import Invariants
from tvmlite._graph.ir.dataflow import Dataflow, Port
from tvmlite._graph.ir.infer_types import definition_of, type_of
from tvmlite._graph.ir.nodes import Call, Expr, Function, Let, is_operator_call
from tvmlite._graph.ir.scopes import Scope
from tvmlite._graph.ir.traverse import operands
from tvmlite._graph.ir.types import dimensions
from tvmlite._graph.passes.fuse import is_view, partition
from tvmlite._graph.passes.kernels import updated_by


def _may_update(node: Expr) -> bool:
    if is_operator_call(node):
        return bool(definition_of(node).inputs_updated)
    return isinstance(node, GlobalVar)


class RunOrder:
    """`groups` has the kernels by their last calls, and `of` orders the nodes of a scope."""

    def __init__(self, function: Function, is_recursive: Callable[[], bool], fuse: bool) -> None:
        self.flow = Dataflow(function)
        self.closures = Closures(self.flow)
        self.invariants = Invariants(self.closures, is_recursive)
        self.flow.exposed |= self.invariants.kept_apart()
        # For each node, what it and the scopes inside it need, read and update of the things around it.
        self._needs: dict[Expr, set[Expr]] = {}
        self._reads: dict[Expr | GlobalVar, set[Port]] = defaultdict(set)
        self._updates: dict[Expr, set[Port]] = {}
        self._all_updated: set[Port] = set()
        # For a view, the tensor that owns the memory.
        self._bases: dict[Port, Port] = {}
        if any(map(_may_update, self.flow.order)):
            for node in self.flow.order:
                self._survey(node)
            self.flow.exposed.update(self._extracts())
        self.groups = partition(self.flow, fuse)
        if self._all_updated:
            for root, group in self.groups.items():
                self._reads[root] = set().union(*(self._reads.pop(call) for call in group.calls))

    def _owners(self, ports: Sequence[Port]) -> set[Port]:
        return {self._bases.get(port, port) for port in ports}

    def _survey(self, node: Expr) -> None:
        flow, updates = self.flow, set()
        needs: set[Any] = set(operands(node))
        sources = ports_read(node, flow)
        if isinstance(node, Let) or (is_operator_call(node) and is_view(node)):
            aliased = flow.inputs(node) if isinstance(node, Call) else sources
            self._bases.update((port, self._bases.get(old, old)) for port, old in zip(flow.ports(node), aliased))
        reads = self._owners(sources)
        if is_operator_call(node):
            updates = self._owners(updated_by(node, flow))
        elif isinstance(node, Call):
            callee = self.closures.callee(node)
            updates = self._owners(self._arguments_updated(node, callee))
            reads |= self._reads[callee]
            needs.add(callee)
        self._all_updated |= updates
        for inner in (inner for scope in flow.scopes.inner.get(node, ()) for inner in scope.nodes):
            needs |= self._needs[inner]
            reads |= self._reads[inner]
            if not isinstance(node, Function):
                updates |= self._updates[inner]

        def is_outside(other: Expr) -> bool:
            return flow.order[other] < flow.order[node] and flow.scopes.of[other].depth <= flow.scopes.of[node].depth

        self._needs[node] = set(filter(is_outside, needs))
        self._reads[node] = {port for port in reads if is_outside(port.node)}
        self._updates[node] = {port for port in updates if is_outside(port.node)}

    def _arguments_updated(self, call: Call, callee: Function | GlobalVar) -> list[Port]:
        arguments = self.flow.inputs(call)
        # A function is not all known at a call from inside it.
        if isinstance(callee, GlobalVar) or callee not in self._needs:
            return arguments
        params = self.flow.all_ports(callee.params)
        return [given for given, param in zip(arguments, params) if param in self._all_updated]

    def _extracts(self) -> Iterator[Call]:
        """Yield the calls that take a part of an updated tensor. Fused into a later kernel, they would keep it."""
        whole = {port.node for port in self._all_updated}
        for call in filter(is_operator_call, self.flow.order):
            sources = [port for port in ports_read(call, self.flow) if port.node in whole]
            sizes = Counter(dimensions(type_of(call)))
            if sources and (is_view(call) or any(Counter(port.type.shape) == sizes for port in sources)):
                whole.add(call)
            elif sources:
                yield call

    def of(self, scope: Scope) -> list[Expr]:
        """Return the nodes of `scope` in the order in which to run them."""
        if not self._all_updated:
            return scope.nodes
        last = scope.last()
        end = len(scope.nodes) if last is None else scope.nodes.index(last)
        return [*self._sorted(scope.nodes[:end]), *scope.nodes[end:]]

    def _sorted(self, nodes: list[Expr]) -> Iterator[Expr]:
        """Yield `nodes` in their order, but let an update wait for the other readers while anything else can run."""
        places = {node: place for place, node in enumerate(nodes)}
        awaited = {node: self._needs[node] & places.keys() for node in nodes}
        users: dict[Expr, list[Expr]] = defaultdict(list)
        readers: dict[Port, set[Expr]] = defaultdict(set)
        for node in nodes:
            for needed in awaited[node]:
                users[needed].append(node)
            for port in self._reads[node]:
                readers[port].add(node)
        # An entry says whether the node would have to copy, and its place. One may be outdated by a better one.
        ready: list[tuple[bool, int]] = []

        def offer(node: Expr) -> None:
            if not awaited[node]:
                heappush(ready, (any(len(readers[port]) > 1 for port in self._updates[node]), places[node]))

        for node in nodes:
            offer(node)
        while ready:
            node = nodes[heappop(ready)[1]]
            if awaited.pop(node, None) is None:
                continue
            yield node
            for port in self._reads[node]:
                readers[port].remove(node)
                if len(readers[port]) == 1:
                    offer(*readers[port])
            for user in users[node]:
                awaited[user].remove(node)
                offer(user)
