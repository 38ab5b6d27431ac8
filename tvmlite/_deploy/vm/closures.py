"""Makes inner functions ordinary ones: what a function uses from around it becomes further arguments."""

from collections.abc import Container
from typing import NamedTuple

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._graph.ir.dataflow import Dataflow, Port
from tvmlite._graph.ir.infer_types import application_of, definition_of, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Let, Tuple, TupleGetItem, Var, is_operator_call
from tvmlite._graph.ir.traverse import operands
from tvmlite._graph.ir.types import symbols_in


class Closure(NamedTuple):
    """A routine of the machine. After its own arguments it takes the tensors `ports` and the sizes `symbols`."""

    number: int
    ports: list[Port]
    symbols: list[PrimExpr]


def ports_read(node: Expr, flow: Dataflow) -> list[Port]:
    """Return the tensors whose memory `node` needs. To hold on to one for its shape would make an update copy it."""
    if is_operator_call(node):
        definition, inputs = definition_of(node), flow.inputs(node)
        sizing = [] if definition.sizes is None else definition.inputs_read_by([definition.sizes])
        viewed = [0] if definition.is_view else []
        return [inputs[position] for position in (*definition.inputs_read, *sizing, *viewed)]
    if isinstance(node, Tuple | TupleGetItem):
        return []
    return flow.all_ports([node.body] if isinstance(node, Let) else operands(node))


class Closures:
    """The inner functions of one function of a module."""

    def __init__(self, flow: Dataflow) -> None:
        self.flow = flow
        self.of: dict[Expr | GlobalVar, Closure] = {}
        lets = (let for group in flow.scopes.lets_of.values() for let in group)
        self._values: dict[object, Expr] = {let.var: let.value for let in lets}

    def callee(self, call: Call) -> Function | GlobalVar:
        node = call.op
        while not isinstance(node, Function | GlobalVar):
            if not isinstance(node, Let) and node not in self._values:
                raise TVMTypeError(
                    "the virtual machine must know which function each call calls: it cannot choose one in an If, "
                    'or pass one through a recursion. The "debug" executor can'
                )
            node = node.body if isinstance(node, Let) else self._values[node]
        return node

    def close(self, function: Function, number: int, known_sizes: Container[PrimExpr]) -> Closure:
        """Record what `function` captures, at the place where it is made."""
        nodes: list[Expr] = [function]
        for node in nodes:
            nodes.extend(inner for scope in self.flow.scopes.inner.get(node, ()) for inner in scope.nodes)
        # A variable has the scope of its uses, wherever it is bound.
        own = {node for node in nodes if not isinstance(node, Var)}
        own.update(param for node in nodes if isinstance(node, Function) for param in node.params)
        ports = [port for node in nodes for port in ports_read(node, self.flow) if not isinstance(port.node, Constant)]
        sizes = [type_of(node) for node in nodes]
        for node in nodes:
            if is_operator_call(node):
                sizes.extend(application_of(node).originals.values())
            elif isinstance(node, Call) and (outer := self.of.get(self.callee(node))):
                ports.extend(outer.ports)
                sizes.extend(outer.symbols)
        captured = [port for port in dict.fromkeys(ports) if port.node not in own]
        symbols = [s for s in symbols_in([*sizes, *(port.type for port in captured)]) if s in known_sizes]
        self.of[function] = Closure(number, captured, list(symbols))
        return self.of[function]
