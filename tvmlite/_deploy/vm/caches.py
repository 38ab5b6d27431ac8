"""Finds the inputs that a model only extends and gives back, as a decoder does its keys, and lets them grow in place.

    %0 = concatenate((%past, %new), axis=2)         %0 = cache.append(%past, %new, axis=2)
    (matmul(%q, %0), %0)                            (matmul(%q, cache.filled(%0, axis=2)), %0)

The result of `cache.append` may have room to spare on that axis. Each reader fuses with a `cache.filled` of its own,
and so reads the cache where it lies. The host shows its caller the filled part, and knows that array if it comes back.
"""

from collections import ChainMap, Counter
from typing import NamedTuple

from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.transform.passes import PassContext, PassInfo
from tvmlite._graph.ir.build import shape, untyped_call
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


def _parts_joined(node: Call) -> list[Expr]:
    """Return what `cache.append` would take in place of `node`, if it can take that place."""
    if is_operator_call(node, "concatenate") and isinstance(parts := node.args[0], Tuple) and len(parts) == 2:
        return parts.fields
    return node.args if is_operator_call(node, "cache.write") and len(node.args) == 3 else []


def _find_caches(function: Function) -> dict[Call, Cache]:
    results = function.body.fields if isinstance(function.body, Tuple) else [function.body]
    joins = [node for node in results if isinstance(node, Call) and _parts_joined(node)]
    if not joins:
        return {}
    flow = Dataflow(function)
    inputs = {port.node: position for position, port in enumerate(flow.all_ports(function.params))}
    outputs, uses = [port.node for port in flow.ports(function.body)], _value_uses(flow)
    caches = {}
    for join in joins:
        past, axis = _parts_joined(join)[0], join.attrs.get("axis", 0) % len(shape(join))
        is_open = not isinstance(shape(past)[axis], int)
        if is_open and past in inputs and uses[past] == 1 and outputs.count(join) == 1:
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

    def in_place_of(join: Call, name: str, *operands: Expr, **attributes: int) -> Call:
        axis = caches[join].axis
        call = untyped_call(name, *operands, axis=axis, length=shape(join)[axis], **attributes)
        mark_place(call, place_of(join))
        return call

    def reading_filled(node: Expr) -> Expr:
        joins = [join for join in operands(node) if isinstance(join, Call) and join in caches]
        filled = {join: in_place_of(join, "cache.filled", done[join]) for join in joins}
        return with_operands(node, ChainMap(filled, done) if filled else done)

    for node in graph_nodes(function.body):
        if node in caches:
            done[node] = reading_filled(in_place_of(node, "cache.append", *_parts_joined(node), number=numbers[node]))
        else:
            done[node] = with_operands(node, done) if node is function.body else reading_filled(node)
    return Function(function.params, done[function.body], attrs=function.attrs)
