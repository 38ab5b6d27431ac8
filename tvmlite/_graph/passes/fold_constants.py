"""Computes at compile time whatever does not depend on an input."""

from collections import Counter
from math import prod
from typing import Any

import numpy

from tvmlite._core.errors import TVMError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.node import children_of
from tvmlite._graph.ir.dataflow import Dataflow, Port
from tvmlite._graph.ir.infer_types import application_of, type_of
from tvmlite._graph.ir.known_values import known_array
from tvmlite._graph.ir.nodes import Call, Constant, Expr, If, Let, Tuple, TupleGetItem, Var, is_operator_call
from tvmlite._graph.ir.scopes import Scopes
from tvmlite._graph.ir.traverse import graph_nodes, operands, replace_nodes, rewrite_graph, with_operands
from tvmlite._graph.ir.types import TensorType, Type, is_dynamic
from tvmlite._graph.passes.fuse import is_sized_by_values, partition
from tvmlite._graph.passes.inline import forward_fields
from tvmlite._graph.passes.interpreter import apply_operator
from tvmlite._graph.passes.kernels import compile_all, describe
from tvmlite._runtime.module import CompiledFunction
from tvmlite._runtime.ndarray import as_numpy, empty
from tvmlite._targets.target import as_target

# A result stays a computation if it is over both limits: this many bytes, and this many times what it is made from.
SMALL_BYTES, MAX_EXPANSION = 1 << 12, 64


def _bytes(kind: Type) -> int:
    return sum(prod(tensor.sizes) * get_dtype(tensor.dtype).itemsize for tensor in kind.tensors())


def _as_constant(value: Any) -> Expr:
    return Tuple(map(_as_constant, value)) if isinstance(value, tuple) else Constant(value)


def evaluate(roots: list[Any], target: Any) -> dict[Port, numpy.ndarray]:
    """Compute nodes of static shape that depend on constants alone. One that fails is left out.

    They are fused and compiled together, so weights of one shape share a kernel.
    """
    flow = Dataflow(Tuple(roots))
    groups = partition(flow, fuse=True)
    ordered = [groups[node] for node in flow.order if node in groups]
    launches = {group: describe(group, flow, inline_scalars=False) for group in ordered if not group.is_view}
    kernels = list(dict.fromkeys(launch.kernel for launch in launches.values()))
    compiled = {
        k: CompiledFunction(program.link()[0]) for k, program in zip(kernels, compile_all(kernels, as_target(target)))
    }
    values = {Port(node, 0): node.array for node in flow.order if isinstance(node, Constant)}
    reads = {group: launches[group].inputs if group in launches else flow.inputs(group.root)[:1] for group in ordered}
    uses = Counter([*flow.ports(flow.scopes.outermost.result), *(port for ports in reads.values() for port in ports)])
    for group in ordered:
        if not all(port in values for port in reads[group]):
            continue
        inputs, ports = [values[port] for port in reads[group]], flow.ports(group.root)
        uses.subtract(reads[group])
        for port in reads[group]:
            if not uses[port]:
                values.pop(port, None)
        if group.is_view:
            values[ports[0]] = inputs[0].reshape(ports[0].type.sizes)
            continue
        outputs = [as_numpy(empty(port.type.sizes, port.type.dtype)) for port in ports]
        try:
            compiled[launches[group].kernel](*inputs, *outputs)
        except TVMError:
            # The call may stand in a branch that is never taken. If it runs, it fails then.
            continue
        values.update(zip(ports, outputs))
    return values


def _constant_weights(root: Any) -> dict[Any, int]:
    """Return the nodes that depend on constants alone, each with the bytes of those constants."""
    weights: dict[Any, int] = {}
    for node in graph_nodes(root):
        if isinstance(node, Constant):
            weights[node] = node.array.nbytes
        elif is_operator_call(node) or isinstance(node, Tuple | TupleGetItem):
            parts = dict.fromkeys(operands(node))
            is_sized = not (is_operator_call(node) and (application_of(node).originals or is_sized_by_values(node)))
            if is_sized and all(part in weights for part in parts):
                weights[node] = min(sum(weights[part] for part in parts), 1 << 60)
    return weights


def _fold_static(root: Any, target: Any) -> Any:
    weights = _constant_weights(root)
    wanted = [part for node in graph_nodes(root) if node not in weights for part in operands(node) if part in weights]
    pending, seen, chosen = [*wanted, *([root] if root in weights else [])], set(), []
    for node in pending:
        if node not in seen:
            seen.add(node)
            is_large = _bytes(type_of(node)) > max(SMALL_BYTES, MAX_EXPANSION * weights[node])
            if is_operator_call(node) and not is_large:
                chosen.append(node)
            else:
                pending.extend(operands(node))
    values = evaluate(chosen, target) if chosen else {}
    replacements = {}
    for node in chosen:
        arrays = [values.get(Port(node, position)) for position in range(len(type_of(node).tensors()))]
        if all(array is not None for array in arrays):
            replacements[node] = _as_constant(arrays[0] if isinstance(type_of(node), TensorType) else tuple(arrays))
    return rewrite_graph(replace_nodes(root, replacements), forward_fields) if replacements else root


def _fold_node(node: Any, target: Any) -> Any:
    """Fold what needs no kernel, and what must be computed before the sizes after it are known."""
    if isinstance(node, If) and isinstance(node.cond, Constant):
        taken = node.true_branch if node.cond.array else node.false_branch
        # A loop that never ends keeps its exit, which gives it a type.
        return None if isinstance(taken, Call) and isinstance(taken.op, Var) else taken
    if not is_operator_call(node):
        return forward_fields(node)
    if is_sized_by_values(node) and not children_of(node.attrs) and all(isinstance(a, Constant) for a in node.args):
        try:
            return _as_constant(apply_operator(node, [a.array for a in node.args], node.attrs.as_dict(), target))
        except TVMError:
            return None
    array = None if is_dynamic(type_of(node)) else known_array(node)
    return None if array is None else Constant(array)


def _fold_nodes(root: Any, target: Any) -> Any:
    lets_of = Scopes(root).lets_of
    done: dict[Any, Any] = {}
    for node in graph_nodes(root):
        if isinstance(node, Let) and isinstance(done[node.var], Constant):
            done[node] = done[node.body]
        elif node not in done:
            rebuilt = with_operands(node, done)
            done[node] = _fold_node(rebuilt, target) or rebuilt
        if isinstance(done[node], Constant):
            done.update(
                {let.var: done[node] for let in lets_of.get(node, ()) if type_of(let.var) == type_of(done[node])}
            )
    return done[root]


def fold_constants(root: Any, target: Any = "llvm") -> Any:
    """Return a typed graph with constants in place of the calls that depend on constants alone.

    A result far larger than its inputs, such as a broadcast, stays a computation.
    """
    while True:
        simplified = _fold_nodes(root, target)
        root = _fold_static(simplified, target)
        if root is simplified:
            return root
