"""Local rewrites of typed graphs: inference-only forms, static forms, common subexpressions and dead lets."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy

from tvmlite._core.errors import TVMError
from tvmlite._core.ir.node import children_of, head_of
from tvmlite._graph.ir.attributes import value_key
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.infer_types import definition_of, type_of
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, Let, Tuple, TupleGetItem, is_operator_call
from tvmlite._graph.ir.scopes import Scopes
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, operands, rewrite_graph, use_counts, with_operands
from tvmlite._graph.ir.types import erased, may_fit
from tvmlite._graph.passes.inline import forward_fields
from tvmlite._graph.passes.sharing import equal_constants
from tvmlite._ops.base.registry import find_operator, get_operator


def _batch_norm_in_steps(node: Call) -> Tuple:
    """Return the operator's own steps. Joining the mean to the shift would lose the digits of data far from zero."""
    (data, gamma, beta, mean, variance), attrs = node.args, node.attrs
    later_axes = (-1 - attrs.axis) % len(shape(data))

    def per_channel(vector: Expr) -> Expr:
        return call("expand_dims", vector, axis=1, num_newaxis=later_axes) if later_axes else vector

    factor = call("rsqrt", variance + Constant(numpy.array(attrs.epsilon, dtype(variance))))
    result = (data - per_channel(mean)) * per_channel(factor)
    result = result * per_channel(gamma) if attrs.scale else result
    return Tuple([result + per_channel(beta) if attrs.center else result, mean, variance])


def simplify_inference(function: Function) -> Function:
    """Drop dropout, and write batch norm as elementwise arithmetic whose other operands fold to constants."""

    def simplify(node: Expr) -> Expr | None:
        if is_operator_call(node, "nn.dropout"):
            return node.args[0]
        # On 16-bit floats the operator computes in a wider type than its steps would.
        if is_operator_call(node, "nn.batch_norm") and set(map(dtype, node.args)) in ({"float32"}, {"float64"}):
            # With conditions on sizes left to check, broadcasting would accept what the operator refuses.
            return None if definition_of(node).requirements else _batch_norm_in_steps(node)
        return forward_fields(node)

    return rewrite_graph(function, simplify)


def as_attribute(values: Sequence[object], extents: tuple[int, ...], element: str, is_scalar: bool) -> object:
    """Return the elements of a tensor argument as the value of an attribute."""
    if is_scalar and len(values) == 1:
        # An array keeps its dtype, in whose precision arange counts its steps.
        return numpy.array(values[0], element) if isinstance(values[0], float) else values[0]
    cells = numpy.empty(len(values), object)
    for position, value in enumerate(values):
        cells[position] = value
    return cells.reshape(extents).tolist()


def _as_static(node: Call) -> Call | None:
    dynamic = find_operator(node.op.name)
    if dynamic is None or dynamic.static_form is None:
        return None
    static, keywords = get_operator(dynamic.static_form), node.attrs.as_dict()
    for parameter, argument in zip(dynamic.inputs, node.args):
        keywords[parameter.name] = argument
        if isinstance(argument, Tuple) and not argument.fields:
            del keywords[parameter.name]
        elif parameter.name in static.attributes:
            values = known_values(argument)
            if values is None:
                return None
            is_scalar = parameter.name in static.scalars
            keywords[parameter.name] = as_attribute(values, shape(argument), dtype(argument), is_scalar)
    if not dynamic.can_be_static(keywords):
        return None
    try:
        result = call(static.name, **keywords)
    except TVMError:
        # The call may stand in a branch that is never taken. If it runs, it fails then.
        return None
    return result if may_fit(type_of(result), erased(type_of(node))) else None


def dynamic_to_static(function: Function) -> Function:
    """Make attributes of the tensor arguments whose values are known.

    dyn.reshape(%x, const([2, 3]))      reshape(%x, newshape=[2, 3])
    """
    return rewrite_graph(function, lambda node: _as_static(node) if is_operator_call(node) else None)


def _identity(node: Expr) -> object:
    """Return a key that nodes of one value share, or None."""
    if is_operator_call(node):
        return node.op, value_key(tuple(node.attrs.items())), *node.args
    return (head_of(node), *children_of(node)) if isinstance(node, Tuple | TupleGetItem) else None


def eliminate_common_subexpressions(function: Function, skips: Callable[[Expr], bool] | None = None) -> Function:
    """Make one node of equal calls that run in one branch or function, and of equal constants."""
    scopes = Scopes(function)
    first: dict[object, Expr] = {}
    done: Rebuilt = {}
    earlier = equal_constants(function)
    for node in graph_nodes(function):
        done[node] = rebuilt = earlier.get(node) or with_operands(node, done)
        key = _identity(rebuilt)
        if key is not None and not (skips and isinstance(node, Call) and skips(node)):
            # Merging across branches would run a call that both of them guard.
            done[node] = first.setdefault((key, scopes.of[node]), rebuilt)
    return done[function]


def eliminate_dead_code(function: Function) -> Function:
    """Remove each let whose variable and value nothing else uses."""
    counts, dead = use_counts(function), set()
    # A let comes after its body, so this meets the inner lets first, whose removal may free the outer ones.
    for let in [node for node in graph_nodes(function) if isinstance(node, Let)]:
        own_uses = use_counts(let.value) if isinstance(let.value, Function) else Counter()
        is_shared_call = counts[let.value] > 1 and isinstance(let.value, Call)
        if counts[let.var] == own_uses[let.var] and not is_shared_call:
            dead.add(let.var)
            released = [let.value]
            for node in released:
                counts[node] -= 1
                if counts[node] == 0:
                    released.extend([node.body] if isinstance(node, Let) and node.var in dead else operands(node))
    return rewrite_graph(function, lambda node: node.body if isinstance(node, Let) and node.var in dead else None)
