"""Keeps narrow weights narrow. What would widen one stays a computation, which fuses into the layer that reads it."""

from tvmlite._core.ir import expr as tir
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.walk import post_order
from tvmlite._graph.ir.build import call, dtype, fields_of
from tvmlite._graph.ir.dataflow import Dataflow
from tvmlite._graph.ir.infer_types import definition_of, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Tuple, is_operator_call
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, operands, with_operands
from tvmlite._graph.ir.types import TensorType
from tvmlite._graph.passes.fuse import Kind, kind_of, only_widens, widens_for_free

HALVES = ("float16", "bfloat16")
# Padding adds less than this to a weight, and any wider integer more.
_MOST_GROWTH = 1.5


def is_narrow(constant: Constant) -> bool:
    return constant.array.itemsize < 4 and constant.array.dtype != bool


def widens(result: Expr, source_bytes: int) -> bool:
    """Return whether `result` is a wide form of narrow constants. Vectors, such as biases, are too small to count."""
    tensors = list(type_of(result).tensors())
    has_matrix = any(sum(size > 1 for size in tensor.sizes) > 1 for tensor in tensors)
    has_floats = any(tensor.dtype in ("float32", "float64") for tensor in tensors)
    return has_matrix and (has_floats or sum(tensor.nbytes for tensor in tensors) > _MOST_GROWTH * source_bytes)


def halves_of(value: Expr) -> Expr | None:
    """Return the 16-bit floats that `value` is a wider cast of."""
    if not is_operator_call(value, "cast") or dtype(value) != "float32":
        return None
    return value.args[0] if dtype(value.args[0]) in HALVES else None


def _only_moves(node: Call) -> bool:
    """Return whether a call gives only float32 values that it got."""
    if any(tensor.dtype != "float32" for tensor in type_of(node).tensors()):
        return False
    if kind_of(node) not in (Kind.VIEW, Kind.INJECTIVE, Kind.ELEMENTWISE):
        return False
    definition = definition_of(node)
    for output in definition.outputs:
        for part in post_order(getattr(output.op, "body", [])):
            if isinstance(part, tir.ProducerLoad):
                if part.producer not in definition.inputs:
                    return False
            elif part.type.is_float and not (isinstance(part, tir.Select) or is_call(part, "tir.if_then_else")):
                return False
    return True


def widen_last(node: Call) -> Expr | None:
    """Return a call that rearranges widened constants or looks them up, as one that does so first.

    transpose(cast(%halves, "float32"))         cast(transpose(%halves), "float32")
    """
    data, *others = node.args or [node]
    parts = data.fields if isinstance(data, Tuple) else [data]
    halves = [source for part in parts if isinstance(source := halves_of(part), Constant)]
    if not halves or len(halves) < len(parts) or any(isinstance(x, Tuple) for x in others):
        return None
    floats = {dtype(x) for x in (*halves, *others) if get_dtype(dtype(x)).is_float}
    if len(floats) > 1 or node.attrs.size_sources or is_operator_call(node, "cast") or not _only_moves(node):
        return None
    moved = call(node.op, halves if isinstance(data, Tuple) else halves[0], *others, **node.attrs.as_dict())
    if isinstance(type_of(moved), TensorType):
        return call("cast", moved, dtype="float32")
    return Tuple(call("cast", field, dtype="float32") for field in fields_of(moved))


def repeat_widenings(function: Function) -> Function:
    """Give each reader of a widened tensor a call of its own, which fuses with it. Only the narrow tensor is stored.

    %0 = cast(%bytes, "float32")            %0 = max(cast(%bytes, "float32"))
    (max(%0), exp(%0))                      (%0, exp(cast(%bytes, "float32")))
    """
    flow = Dataflow(function)
    repeated = {
        node
        for node, readers in flow.readers.items()
        if len(readers) > 1 and is_operator_call(node) and node not in flow.exposed
        if only_widens(node) and all(map(widens_for_free, readers))
    }
    done: Rebuilt = {}
    for node in graph_nodes(function) if repeated else ():
        own = {x: Call(done[x].op, done[x].args, done[x].attrs) for x in operands(node) if x in repeated}
        done[node] = with_operands(node, {x: done[x] for x in operands(node)} | own if own else done)
    return done.get(function, function)
