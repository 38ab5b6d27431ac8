"""Turns calls and lets into plain dataflow, so that fusion sees through them. Only recursion is left as calls.

let %f = fn (%a) { exp(%a) };
%f(%x)                              exp(%x)
"""

from collections.abc import Sequence

from tvmlite._core.errors import TVMError
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._core.ir.node import children_of
from tvmlite._core.ir.walk import uses
from tvmlite._graph.ir import traverse
from tvmlite._graph.ir.build import untyped_call
from tvmlite._graph.ir.infer_types import callees_first, graph_functions, infer_types, type_of
from tvmlite._graph.ir.nodes import Call, Expr, Function, Let, Tuple, TupleGetItem, Var
from tvmlite._graph.ir.scopes import Scopes
from tvmlite._graph.ir.traverse import Rebuilt, graph_nodes, operands, with_operands
from tvmlite._graph.ir.types import ANY, TensorType, TupleType, Type, dimensions, is_anonymous, symbols_in

# Inlining can grow a graph exponentially. It stops after this many nodes beyond those of the module.
MAX_GROWTH = 100_000


def _ascribe(value: Expr, given: Type, annotation: Type | None, subject: str) -> Expr:
    """Return `value`, with a run-time check of whatever `annotation` says and its type `given` does not."""
    if annotation is None or all(_holds(a, b) for a, b in zip(dimensions(given), dimensions(annotation))):
        return value
    if isinstance(annotation, TensorType):
        shape = [None if size is ANY else size for size in annotation.shape]
        return untyped_call("check_shape", value, shape=shape, subject=subject)
    assert isinstance(annotation, TupleType)
    pairs = enumerate(zip(children_of(given), annotation.fields))
    return Tuple([_ascribe(TupleGetItem(value, i), a, b, f"field {i} of {subject}") for i, (a, b) in pairs])


def _holds(given: PrimExpr, wanted: PrimExpr) -> bool:
    return wanted is ANY or given is wanted or (isinstance(given, IntImm) and isinstance(wanted, IntImm))


def check_bindings(function: Function) -> None:
    """Refuse a variable that is not bound, or is bound twice: a node that uses it would have no one meaning."""
    seen = set()
    for variable in traverse.bound_vars(function):
        if variable in seen:
            raise TVMError(f"the variable %{variable.name_hint} is bound twice; give each function and let its own")
        seen.add(variable)
    for variable in traverse.free_vars(function):
        raise unbound(variable)


def unbound(variable: Var) -> TVMError:
    return TVMError(f"the variable %{variable.name_hint} is used outside any function or let that binds it")


def _lets_to_keep(function: Function) -> set[Let]:
    """Return the lets whose values an inner function uses. Without them, each call would compute the value again."""
    scopes = Scopes(function)
    lets = [let for group in scopes.lets_of.values() for let in group]
    home: dict[Expr, Function | None] = {let.var: scopes.of[let].function for let in lets}
    captured: set[Expr] = set()
    for node, scope in scopes.of.items():
        user = node if isinstance(node, Function) else scope.function
        captured.update(part for part in operands(node) if home.get(part, scopes.of[part].function) is not user)
    return {let for let in lets if let.var in captured or let.value in captured}


def _remove_lets(function: Function) -> Function:
    """Replace each variable of a let, in a typed function, with its value."""
    nodes = graph_nodes(function)
    lets = {node.var: node for node in nodes if isinstance(node, Let)}
    lets = {v: let for v, let in lets.items() if not (isinstance(let.value, Function) and uses(let.value, v))}
    kept = _lets_to_keep(function) if lets else set()
    done: Rebuilt = {}
    for node in nodes:
        if isinstance(node, Let) and node.var in lets:
            is_needed = node in kept and not isinstance(done[node.value], Function)
            done[node] = Let(Var(node.var.name_hint), done[node.var], done[node.body]) if is_needed else done[node.body]
        elif node in lets:
            value = lets[node].value
            done[node] = _ascribe(done[value], type_of(value), node.type_annotation, f"%{node.name_hint}")
        else:
            done[node] = with_operands(node, done)
        if isinstance(node, Function) and node.declared_result is not None:
            body = _ascribe(done[node].body, type_of(node.body), node.declared_result, "the result")
            done[node] = done[node].with_body(body)
    return done[function]


def _instantiate(callee: Function, arguments: list[Expr], types: list[Type]) -> Expr:
    """Return the body of `callee` for these arguments. What it binds itself is renewed; what it captures is shared."""
    values = {
        param: _ascribe(argument, kind, param.type_annotation, f"the argument %{param.name_hint}")
        for param, argument, kind in zip(callee.params, arguments, types)
    }
    for node in reversed(graph_nodes(callee.body)):
        # A binder that mentions none of the changed variables stays one shared node.
        if isinstance(node, Function | Let) and uses(node, values):
            values |= {old: Var(old.name_hint, old.type_annotation) for old in traverse.declared_by(node)}
    return traverse.replace_nodes(callee.body, values)


def _declares_sizes(function: Function) -> bool:
    annotations = [param.type_annotation for param in function.params if param.type_annotation is not None]
    return not all(map(is_anonymous, symbols_in(annotations)))


def _inline_calls(function: Function, inlinable: dict[str, Function], budget: int) -> tuple[Function, int]:
    """Return `function` with the bodies of its callees, while a `budget` of nodes lasts, and what is left of that."""
    done: Rebuilt = {}
    for node in graph_nodes(function):
        done[node] = rebuilt = with_operands(node, done)
        if isinstance(rebuilt, Call) and budget > 0:
            callee = inlinable.get(rebuilt.op.name_hint) if isinstance(rebuilt.op, GlobalVar) else rebuilt.op
            if isinstance(callee, Function) and not _declares_sizes(callee):
                budget -= len(graph_nodes(callee))
                done[node] = _instantiate(callee, rebuilt.args, [type_of(argument) for argument in node.args])
    return done[function], budget


def forward_fields(node: Expr) -> Expr | None:
    """Rewrite the field of a tuple that is written out."""
    if isinstance(node, TupleGetItem) and isinstance(node.tuple_value, Tuple):
        return node.tuple_value[node.index]
    return None


def inline(mod: IRModule, entries: Sequence[str]) -> IRModule:
    """Return a typed module of the functions that `entries` need, without lets and calls where that is possible."""
    functions = graph_functions(mod)
    budget = MAX_GROWTH + 2 * sum(len(graph_nodes(function)) for function in functions.values())
    budget_before = None
    while budget != budget_before:
        order, recursive = callees_first(functions, entries)
        typed = graph_functions(infer_types(IRModule({name: functions[name] for name in order})))
        functions = {name: traverse.rewrite_graph(_remove_lets(typed[name]), forward_fields) for name in order}
        functions = graph_functions(infer_types(IRModule(functions)))
        inlinable, budget_before = {name: functions[name] for name in order if name not in recursive}, budget
        for name, function in functions.items():
            functions[name], budget = _inline_calls(function, inlinable, budget)
    for function in functions.values():
        check_bindings(function)
    return IRModule(functions)
