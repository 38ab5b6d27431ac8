"""What a loop would compute again on each trip. The machine computes it when first needed, and keeps it until the end.

Moving it in front of the loop would not do: with no trips, or in a branch that none takes, it must not run or fail.
"""

from collections import defaultdict
from collections.abc import Callable
from math import inf

from tvmlite._core.ir.expr import Var as Symbol
from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._deploy.vm.closures import Closures
from tvmlite._graph.ir.dataflow import Port
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Call, Expr, Function, If, is_function_call, is_operator_call
from tvmlite._graph.ir.traverse import operands
from tvmlite._graph.ir.types import is_anonymous, symbols_in
from tvmlite._graph.passes.fuse import Kind, kind_of

_MOVING = (Kind.VIEW, Kind.INJECTIVE)


def _long_axes(port: Port) -> int:
    return sum(not isinstance(size, int) or size > 1 for size in port.type.sizes)


def _named_sizes(function: Function) -> set[Symbol]:
    return {symbol for symbol in symbols_in(list(map(type_of, function.params))) if not is_anonymous(symbol)}


class Invariants:
    """`loop_of` gives, for a node, the outermost loop during which its value stays the same.

    A loop is an inner function that calls itself, and from which no call leads back to the code around it: so only one
    run of it is under way at a time. `is_recursive` says whether a call of the module's functions may lead back here.
    """

    def __init__(self, closures: Closures, is_recursive: Callable[[], bool]) -> None:
        self._closures, self._flow = closures, closures.flow
        self.loop_of: dict[Expr, Function] = {}
        # For each function, those around it and then itself.
        self._nests: dict[Function | None, list[Function]] = {None: []}
        for node in reversed(self._flow.order):
            if isinstance(node, Function):
                self._nests[node] = [*self._around(node), node]
        if any(len(nest) > 1 for nest in self._nests.values()):
            self._find_invariants(self._find_loops(is_recursive))
        self._loops = {loop for node, loop in self.loop_of.items() if isinstance(node, Call | If)}

    def _around(self, node: Expr) -> list[Function]:
        return self._nests[self._flow.scopes.of[node].function]

    def starts_loop(self, call: Call) -> bool:
        """Return whether `call` begins a loop with invariants, which must be forgotten after it."""
        callee = self._closures.callee(call)
        return isinstance(callee, Function) and callee in self._loops and not self._is_inside(call, callee)

    def _is_inside(self, call: Call, callee: Function) -> bool:
        return self._flow.order[call] < self._flow.order[callee]

    def _find_loops(self, is_recursive: Callable[[], bool]) -> set[Function]:
        order, recursive = self._flow.order, set()
        # For each function, the place of the last one that its calls reach. Those around it come after it.
        reach: dict[Function | None, float] = defaultdict(int)
        for node in order:
            caller = self._flow.scopes.of[node].function
            if isinstance(node, Function):
                reach[caller] = max(reach[caller], reach[node])
            elif is_function_call(node):
                callee = self._closures.callee(node)
                if isinstance(callee, GlobalVar):
                    reach[caller] = inf if is_recursive() else reach[caller]
                elif self._is_inside(node, callee):
                    recursive.add(callee)
                    reach[caller] = max(reach[caller], order[callee])
                else:
                    reach[caller] = max(reach[caller], reach[callee])
        return {function for function in recursive if reach[function] <= order[function]}

    def _find_invariants(self, loops: set[Function]) -> None:
        functions = [function for function in self._nests if function is not None]
        bit = {function: 1 << len(self._around(function)) for function in functions}
        # For each node, a bit for each function around it on whose call its value depends.
        depends: dict[Expr, int] = {param: bit[function] for function in functions for param in function.params}
        # Any node may use a size that the parameters of an inner function name.
        outer_sizes = _named_sizes(functions[0])
        sizing: dict[Function | None, int] = {None: 0}
        for function in functions:
            own = 0 if _named_sizes(function) <= outer_sizes else bit[function]
            sizing[function] = own | sizing[self._flow.scopes.of[function].function]
        for node in self._flow.order:
            mask = depends.get(node, 0) | sizing[self._flow.scopes.of[node].function]
            for operand in operands(node):
                mask |= depends[operand]
            if isinstance(node, Function):
                mask &= bit[node] - 1
            elif is_function_call(node) and isinstance(callee := self._closures.callee(node), Function):
                mask |= bit[callee] if self._is_inside(node, callee) else depends[callee]
            depends[node] = mask
            loop = next((function for function in self._around(node)[mask.bit_length() :] if function in loops), None)
            if loop is not None:
                self.loop_of[node] = loop

    def kept_apart(self) -> set[Call]:
        """Return the calls that fusion must not join with their readers, which run more often."""
        apart: set[Call] = set()
        absorbed: set[Call] = set()
        for call in filter(is_operator_call, reversed(self.loop_of)):
            loop = self.loop_of[call]
            readers = [r for r in self._flow.readers[call] if r in absorbed or self.loop_of.get(r) is not loop]
            if readers:
                (absorbed if self._is_cheaper_inside(call, readers) else apart).add(call)
        return apart

    def _is_cheaper_inside(self, call: Call, readers: list[Call]) -> bool:
        """Return whether `call` is a view, a scalar or a broadcast, or is light and perhaps read only in part."""
        if kind_of(call) not in (*_MOVING, Kind.ELEMENTWISE):
            return False
        rank = _long_axes(self._flow.ports(call)[0])
        spreads = all(_long_axes(port) < rank for port in self._flow.inputs(call))
        return kind_of(call) is Kind.VIEW or not rank or spreads or any(kind_of(r) in _MOVING for r in readers)

    def stretches(self, nodes: list[Expr]) -> list[tuple[Function | None, list[Expr]]]:
        """Divide the nodes of a scope by the loop in which they stay the same: outermost first, and None last."""
        parts: dict[Function | None, list[Expr]] = defaultdict(list)
        for node in nodes:
            parts[self.loop_of.get(node)].append(node)
        return sorted(parts.items(), key=lambda part: inf if part[0] is None else len(self._nests[part[0]]))
