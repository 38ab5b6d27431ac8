"""Computes at compile time whatever does not depend on an input.

%0 = transpose(const([[1, 2]]))
add(%x, %0)                         add(%x, const([[1], [2]]))
"""

from contextlib import suppress
from typing import NamedTuple

import numpy

from tvmlite._core.errors import TVMError
from tvmlite._core.ir.node import children_of
from tvmlite._graph.ir.dataflow import Dataflow, Port
from tvmlite._graph.ir.infer_types import application_of, type_of
from tvmlite._graph.ir.known_values import known_array
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, If, Let, Tuple, TupleGetItem, Var, is_operator_call
from tvmlite._graph.ir.scopes import Scopes
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, operands, replace_nodes, rewrite_graph, with_operands
from tvmlite._graph.ir.types import TensorType, is_dynamic
from tvmlite._graph.passes.fuse import is_sized_by_values
from tvmlite._graph.passes.inline import forward_fields
from tvmlite._graph.passes.interpreter import apply_operator, arrays_in
from tvmlite._graph.passes.kernels import StraightLine, compile_all
from tvmlite._graph.passes.widening import is_narrow, widen_last, widens
from tvmlite._runtime.module import CompiledFunction
from tvmlite._runtime.ndarray import as_numpy, empty
from tvmlite._targets.target import as_target

# A result stays a computation if it is over both limits: this many bytes, and this many times what it is made from.
SMALL_BYTES, MAX_EXPANSION = 1 << 12, 64


def _evaluate(roots: list[Expr]) -> dict[Expr, Expr]:
    """Return the constants for calls of static shape that depend on constants alone. One that fails is left out.

    They are fused and compiled together, so weights of one shape share a kernel.
    """
    flow = Dataflow(Tuple(roots))
    line = StraightLine(flow, fuse=True, inline_scalars=False)
    kernels = list(dict.fromkeys(launch.kernel for launch in line.launches))
    programs = compile_all(kernels, as_target("llvm"))
    compiled = {kernel: CompiledFunction(program.link()[0]) for kernel, program in zip(kernels, programs)}
    values = {Port(node, 0): node.array for node in flow.order if isinstance(node, Constant)}

    def arrays_of(ports: list[Port]) -> list[numpy.ndarray] | None:
        if not all(line.owner(port) in values for port in ports):
            return None
        return [values[line.owner(port)].view(port.type.dtype).reshape(port.type.sizes) for port in ports]

    last_readers = {line.owner(port): launch for launch in line.launches for port in launch.inputs}
    wanted = set(map(line.owner, flow.all_ports(roots)))
    for launch in line.launches:
        if (inputs := arrays_of(launch.inputs)) is None:
            continue
        for port in set(map(line.owner, launch.inputs)) - wanted:
            if last_readers[port] is launch:
                del values[port]
        outputs = [as_numpy(empty(port.type.sizes, port.type.dtype)) for port in launch.outputs]
        # The call may stand in a branch that is never taken. If it runs, it fails then.
        with suppress(TVMError):
            compiled[launch.kernel](*inputs, *outputs)
            values.update(zip(launch.outputs, outputs))
    found = {root: arrays_of(flow.ports(root)) for root in roots}
    return {root: _as_constant(root, arrays) for root, arrays in found.items() if arrays is not None}


def _as_constant(call: Expr, arrays: list[numpy.ndarray]) -> Expr:
    return Constant(arrays[0]) if isinstance(type_of(call), TensorType) else Tuple(map(Constant, arrays))


class _Sources(NamedTuple):
    """The constants that a node is made from: their bytes, and whether the largest part has a narrow type."""

    nbytes: int
    is_narrow: bool

    def allow(self, result: Expr) -> bool:
        """Return whether `result` is small enough to be stored in their place."""
        size = sum(tensor.nbytes for tensor in type_of(result).tensors())
        is_larger = size > MAX_EXPANSION * self.nbytes or (self.is_narrow and widens(result, self.nbytes))
        return size <= SMALL_BYTES or not is_larger


def _constant_sources(root: Expr) -> dict[Expr, _Sources]:
    """Return the nodes that depend on constants alone."""
    sources: dict[Expr, _Sources] = {}
    for node in graph_nodes(root):
        if isinstance(node, Constant):
            sources[node] = _Sources(node.array.nbytes, is_narrow(node))
        elif is_operator_call(node) or isinstance(node, Tuple | TupleGetItem):
            parts = dict.fromkeys(operands(node))
            is_sized = not (is_operator_call(node) and (application_of(node).originals or is_sized_by_values(node)))
            if is_sized and all(part in sources for part in parts):
                own = [sources[part] for part in parts]
                sources[node] = _Sources(min(sum(one.nbytes for one in own), 1 << 60), bool(own) and max(own).is_narrow)
    return sources


def _fold_static(root: Function) -> Function:
    sources = _constant_sources(root)
    pending = [part for node in graph_nodes(root) if node not in sources for part in operands(node) if part in sources]
    seen = set()
    chosen: list[Expr] = []
    for node in pending:
        if node not in seen:
            seen.add(node)
            if is_operator_call(node) and sources[node].allow(node):
                chosen.append(node)
            else:
                pending.extend(operands(node))
    replacements = _evaluate(chosen) if chosen else {}
    return rewrite_graph(replace_nodes(root, replacements), forward_fields) if replacements else root


def _fold_node(node: Expr) -> Expr | None:
    """Fold what needs no kernel, and what must be computed before the sizes after it are known."""
    if isinstance(node, If) and isinstance(node.cond, Constant):
        taken = node.true_branch if node.cond.array else node.false_branch
        # A loop that never ends keeps its exit, which gives it a type.
        return None if isinstance(taken, Call) and isinstance(taken.op, Var) else taken
    if not is_operator_call(node):
        return forward_fields(node)
    if is_sized_by_values(node) and not children_of(node.attrs) and all(isinstance(a, Constant) for a in node.args):
        try:
            value = apply_operator(node, list(map(known_array, node.args)), node.attrs.as_dict(), "llvm")
            return _as_constant(node, arrays_in(value))
        except TVMError:
            return None
    array = None if is_dynamic(type_of(node)) else known_array(node)
    return widen_last(node) if array is None else Constant(array)


def _fold_nodes(root: Function) -> Function:
    lets_of = Scopes(root).lets_of
    done: Rebuilt = {}
    for node in graph_nodes(root):
        if isinstance(node, Let) and isinstance(done[node.var], Constant):
            done[node] = done[node.body]
        elif node not in done:
            rebuilt = with_operands(node, done)
            done[node] = _fold_node(rebuilt) or rebuilt
        if isinstance(done[node], Constant):
            for let in lets_of.get(node, ()):
                if type_of(let.var) == type_of(done[node]):
                    done[let.var] = done[node]
    return done[root]


def fold_constants(root: Function) -> Function:
    """Return a typed graph with constants in place of the calls that depend on constants alone.

    A result far larger than its inputs, such as a broadcast, stays a computation. So does a widened weight.
    """
    while True:
        simplified = _fold_nodes(root)
        root = _fold_static(simplified)
        if root is simplified:
            return root
