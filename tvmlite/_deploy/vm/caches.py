"""Finds the inputs that a model only extends and gives back, as a decoder does its keys, and lets them grow in place.

    %0 = concatenate((%past, %new), axis=2)         %0 = cache.append(%past, %new, axis=2)
    (matmul(%q, %0), %0)                            (matmul(%q, cache.filled(%0, %past, %new, axis=2)), %0)

The result of `cache.append` may have room to spare on that axis. Each reader fuses with a `cache.filled` of its own,
and so reads the cache where it lies. The host shows its caller the filled part, and knows that array if it comes back.
"""

from collections import ChainMap, Counter
from typing import NamedTuple

from tvmlite._core.ir.expr import IntImm
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.transform.passes import PassContext, PassInfo
from tvmlite._graph.ir.build import untyped_call
from tvmlite._graph.ir.dataflow import Dataflow
from tvmlite._graph.ir.infer_types import callees, definition_of, graph_functions, infer_types
from tvmlite._graph.ir.nodes import Call, Expr, Function, Tuple, is_operator_call
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, mark_place, operands, place_of, with_operands

_GROW_CACHES = PassInfo(2, "GrowCaches")


class Cache(NamedTuple):
    """The positions of a cache among the tensors that a function takes and gives, and the axis along which it grows."""

    input: int
    output: int
    axis: int


def _value_uses(flow: Dataflow) -> Counter[Expr]:
    """Return how often the elements of each node are needed. Its sizes are free."""
    uses: Counter[Expr] = Counter()
    for node in flow.order:
        if is_operator_call(node):
            inputs = flow.inputs(node)
            uses.update(inputs[position].node for position in definition_of(node).inputs_read)
        elif not isinstance(node, Tuple):
            uses.update(port.node for port in flow.all_ports(operands(node)))
    return uses


def _find_caches(function: Function) -> dict[Call, Cache]:
    results = function.body.fields if isinstance(function.body, Tuple) else [function.body]
    joins = [node for node in results if is_operator_call(node, "concatenate") and isinstance(node.args[0], Tuple)]
    if not joins:
        return {}
    flow = Dataflow(function)
    inputs = {port.node: position for position, port in enumerate(flow.all_ports(function.params))}
    outputs, uses = [port.node for port in flow.ports(function.body)], _value_uses(flow)
    caches = {}
    for join in joins:
        past, *others = join.args[0].fields
        if len(others) == 1 and past in inputs and uses[past] == 1 and outputs.count(join) == 1:
            shape = flow.ports(past)[0].type.shape
            axis = join.attrs.get("axis", 0) % len(shape)
            if not isinstance(shape[axis], IntImm):
                caches[join] = Cache(inputs[past], outputs.index(join), axis)
    return caches


def with_growing_caches(functions: dict[str, Function], entry: str) -> tuple[dict[str, Function], list[Cache]]:
    """Return typed functions whose `entry` has such caches, and those. Only a host knows what to do with them."""
    caches = _find_caches(functions[entry]) if PassContext.current().enables(_GROW_CACHES) else {}
    if not caches or any(entry in callees(function) for function in functions.values()):
        return functions, []
    changed = IRModule(functions | {entry: _appending(functions[entry], caches)})
    return graph_functions(infer_types(changed)), list(caches.values())


def _appending(function: Function, caches: dict[Call, Cache]) -> Function:
    numbers = {join: number for number, join in enumerate(caches)}
    done: Rebuilt = {}

    def filled(join: Call) -> Call:
        part = untyped_call("cache.filled", done[join], *done[join].args, axis=caches[join].axis)
        mark_place(part, place_of(join))
        return part

    for node in graph_nodes(function.body):
        parts = {} if node is function.body else {part: filled(part) for part in operands(node) if part in caches}
        if node in caches:
            done[node] = untyped_call("cache.append", *done[node.args[0]], axis=caches[node].axis, number=numbers[node])
            mark_place(done[node], place_of(node))
        else:
            done[node] = with_operands(node, ChainMap(parts, done) if parts else done)
    return Function(function.params, done[function.body], attrs=function.attrs)
