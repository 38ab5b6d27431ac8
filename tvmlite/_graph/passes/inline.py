"""Turns calls and lets into plain dataflow, so that fusion sees through them. Only recursion is left as calls."""

from typing import Any

from tvmlite._core.errors import TVMError
from tvmlite._core.ir.expr import IntImm
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._core.ir.node import children_of
from tvmlite._core.ir.walk import uses
from tvmlite._graph.ir.build import untyped_call
from tvmlite._graph.ir.infer_types import callees_first, graph_functions, infer_types, type_of
from tvmlite._graph.ir.nodes import Call, Function, Let, Tuple, TupleGetItem, Var
from tvmlite._graph.ir.scopes import Scopes
from tvmlite._graph.ir.traverse import (
    bound_vars,
    free_vars,
    graph_nodes,
    operands,
    replace_nodes,
    rewrite_graph,
    with_operands,
)
from tvmlite._graph.ir.types import ANY, TensorType, TupleType, Type, dimensions, is_anonymous, symbols_in

# Inlining can grow a graph exponentially. It stops after this many nodes beyond those of the module.
MAX_GROWTH = 100_000


def ascribe(value: Any, given: Type, annotation: Type | None, subject: str) -> Any:
    """Return `value`, with a run-time check of whatever `annotation` says and its type `given` does not."""
    if annotation is None or all(_holds(a, b) for a, b in zip(dimensions(given), dimensions(annotation))):
        return value
    if isinstance(annotation, TensorType):
        shape = [None if size is ANY else size for size in annotation.shape]
        return untyped_call("check_shape", value, shape=shape, subject=subject)
    assert isinstance(annotation, TupleType)
    pairs = enumerate(zip(children_of(given), annotation.fields))
    return Tuple([ascribe(TupleGetItem(value, i), a, b, f"field {i} of {subject}") for i, (a, b) in pairs])


def _holds(given: Any, wanted: Any) -> bool:
    return wanted is ANY or given is wanted or (isinstance(given, IntImm) and isinstance(wanted, IntImm))


def check_bindings(function: Function) -> None:
    """Refuse a variable that is not bound, or is bound twice: a node that uses it would have no one meaning."""
    seen = set()
    for variable in bound_vars(function):
        if variable in seen:
            raise TVMError(f"the variable %{variable.name_hint} is bound twice; give each function and let its own")
        seen.add(variable)
    for variable in free_vars(function):
        raise unbound(variable)


def unbound(variable: Var) -> TVMError:
    return TVMError(f"the variable %{variable.name_hint} is used outside any function or let that binds it")


def _lets_to_keep(function: Function) -> set[Let]:
    """Return the lets whose values an inner function uses. Without them, each call would compute the value again."""
    scopes = Scopes(function)
    lets = [let for group in scopes.lets_of.values() for let in group]
    home = {let.var: scopes.of[let].function for let in lets}
    captured = {
        operand
        for node, scope in scopes.of.items()
        for operand in operands(node)
        if home.get(operand, scopes.of[operand].function)
        is not (node if isinstance(node, Function) else scope.function)
    }
    return {let for let in lets if let.var in captured or let.value in captured}


def _remove_lets(function: Function) -> Function:
    """Replace each variable of a let, in a typed function, with its value."""
    nodes = graph_nodes(function)
    lets = {node.var: node for node in nodes if isinstance(node, Let)}
    lets = {v: let for v, let in lets.items() if not (isinstance(let.value, Function) and uses(let.value, v))}
    kept = _lets_to_keep(function) if lets else set()
    done: dict[Any, Any] = {}
    for node in nodes:
        if isinstance(node, Let) and node.var in lets:
            is_needed = node in kept and not isinstance(done[node.value], Function)
            done[node] = Let(Var(node.var.name_hint), done[node.var], done[node.body]) if is_needed else done[node.body]
        elif node in lets:
            value = lets[node].value
            done[node] = ascribe(done[value], type_of(value), node.type_annotation, f"%{node.name_hint}")
        else:
            done[node] = with_operands(node, done)
        if isinstance(node, Function) and node.declared_result is not None:
            body = ascribe(done[node].body, type_of(node.body), node.declared_result, "the result")
            done[node] = done[node].with_body(body)
    return done[function]


def _instantiate(callee: Function, arguments: list[Any], types: list[Type]) -> Any:
    """Return the body of `callee` for these arguments. What it binds itself is renewed; what it captures is shared."""
    values = {
        param: ascribe(argument, kind, param.type_annotation, f"the argument %{param.name_hint}")
        for param, argument, kind in zip(callee.params, arguments, types)
    }
    for node in reversed(graph_nodes(callee.body)):
        # A binder that mentions none of the changed variables stays one shared node.
        if isinstance(node, Function | Let) and uses(node, values):
            values |= {variable: Var(variable.name_hint, variable.type_annotation) for variable in node._declared()}
    return replace_nodes(callee.body, values)


def _declares_sizes(function: Function) -> bool:
    annotations = [param.type_annotation for param in function.params if param.type_annotation is not None]
    return not all(map(is_anonymous, symbols_in(annotations)))


class _Inliner:
    def __init__(self, inlinable: dict[str, Function], budget: int) -> None:
        self.inlinable, self.budget, self.changed = inlinable, budget, False

    def run(self, function: Function) -> Function:
        done: dict[Any, Any] = {}
        for node in graph_nodes(function):
            done[node] = rebuilt = with_operands(node, done)
            if isinstance(rebuilt, Call) and (callee := self._callee(rebuilt)) is not None:
                done[node] = _instantiate(callee, rebuilt.args, [type_of(argument) for argument in node.args])
        return done[function]

    def _callee(self, call: Call) -> Function | None:
        callee = self.inlinable.get(call.op.name_hint) if isinstance(call.op, GlobalVar) else call.op
        if not isinstance(callee, Function) or _declares_sizes(callee) or self.budget <= 0:
            return None
        self.budget -= len(graph_nodes(callee))
        self.changed = True
        return callee


def forward_fields(node: Any) -> Any:
    """Rewrite the field of a tuple that is written out."""
    is_plain = isinstance(node, TupleGetItem) and isinstance(node.tuple_value, Tuple)
    return node.tuple_value[node.index] if is_plain else None


def inline(mod: IRModule, entries: list[str]) -> IRModule:
    """Return a typed module of the functions that `entries` need, without lets and calls where that is possible."""
    functions = graph_functions(mod)
    budget = MAX_GROWTH + 2 * sum(len(graph_nodes(function)) for function in functions.values())
    changed = True
    while changed:
        order, recursive = callees_first(functions, entries)
        typed = graph_functions(infer_types(IRModule({name: functions[name] for name in order})))
        functions = {name: rewrite_graph(_remove_lets(typed[name]), forward_fields) for name in order}
        functions = graph_functions(infer_types(IRModule(functions)))
        inliner = _Inliner({name: functions[name] for name in order if name not in recursive}, budget)
        functions = {name: inliner.run(function) for name, function in functions.items()}
        budget, changed = inliner.budget, inliner.changed
    for function in functions.values():
        check_bindings(function)
    return IRModule(functions)
