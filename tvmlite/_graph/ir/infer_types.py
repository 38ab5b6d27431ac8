"""Type inference. A node keeps its type, so typing a graph that grows costs only the new nodes.

A variable is typed once. One that takes its type from its surroundings is therefore replaced by a typed copy, which
is why inference returns a graph.
"""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import Any
from weakref import WeakSet

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.expr import Var as Symbol
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._core.ir.node import children_of
from tvmlite._core.ir.walk import uses
from tvmlite._core.trampoline import Steps, run
from tvmlite._graph.ir import types
from tvmlite._graph.ir.definitions import Application, Definition
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, If, Let, Op, Tuple, TupleGetItem, Var, known_type
from tvmlite._graph.ir.printer import describe_place
from tvmlite._graph.ir.symbols import introduce, origin_of, replace_symbols
from tvmlite._graph.ir.traverse import Rebuilt, declared_by, graph_nodes, operands, with_operands
from tvmlite._graph.ir.types import ANY, FuncType, TensorType, TupleType, Type, dimensions, is_anonymous, symbols_in
from tvmlite._ops.base.registry import Operator, find_operator
from tvmlite._te.tensor import producers_first

# The result of a recursive call while the function's own result is not known yet. It spreads up to an If.
PENDING = TupleType([])
CONDITION = TensorType((), "bool")
# Threads may compile one graph at once, and must not give a node two sets of symbols.
_LOCK = threading.RLock()
os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)
# Results of inference that call no other function, so that it would find nothing new in them.
_SELF_CONTAINED: WeakSet[Function] = WeakSet()
# The type of each function of a module so far. It is None for a recursive one whose parameters have none.
_Signatures = dict[str, FuncType | None]


def type_of(expr: Expr) -> Any:
    """Return the type of an expression whose free variables have types. Its class is the caller's to know."""
    if getattr(expr, "_checked", None) is None:
        with _LOCK:
            _type_new_nodes(expr)
    return expr._checked


def _type_new_nodes(expr: Expr) -> None:
    stack = [expr]
    while stack:
        node = stack[-1]
        if known_type(node) is not None:
            stack.pop()
        elif isinstance(node, Function | Let) or (isinstance(node, Call) and isinstance(node.op, Function)):
            typed = known_type(_Inference(expr).run(node, trusts_types=True))
            if known_type(node) is None:
                node._checked = _instantiate(_outside(typed), node)
        elif waiting := [operand for operand in operands(node) if known_type(operand) is None]:
            stack.extend(reversed(waiting))
        else:
            _Inference(expr).settle(node, node)


def application_of(call: Call) -> Application:
    """Return the definition that a call of an operator applies, with the sizes that it has there."""
    type_of(call)
    return call._application


def definition_of(call: Call) -> Definition:
    return application_of(call).definition


def operator_of(call: Call) -> Operator:
    """Return the operator that a call applies, to ask for its properties."""
    return definition_of(call).operator


def _instantiate(kind: Type, origin: Expr) -> Type:
    """Return `kind` with a new symbol for each Any()."""
    return kind.map_sizes(lambda size: introduce(origin) if size is ANY else size) if ANY in symbols_in(kind) else kind


def _keeping(kind: Type, keeps: Callable[[Symbol], bool]) -> Type:
    """Return `kind` with Any() for each dimension that has a symbol which is not to be kept."""
    return kind.map_sizes(lambda size: size if all(map(keeps, symbols_in(size))) else ANY)


def _outside(kind: Type, bound: Var | None = None) -> Type:
    """Return `kind` with only the symbols that no rewrite changes: those of variables, except that of `bound`."""

    def is_stable(symbol: Symbol) -> bool:
        origin = origin_of(symbol)
        return not is_anonymous(symbol) or (isinstance(origin, Var) and origin is not bound)

    return _keeping(kind, is_stable)


def _join(a: Type, b: Type) -> Type:
    """Return what is known of a value that has one of two types of the same structure."""
    others = iter(dimensions(b))
    return a.map_sizes(lambda size: size if size is next(others) else ANY)


def _result_of_call(callee: FuncType, arguments: Sequence[Type]) -> Type:
    values: dict[Symbol, PrimExpr] = {}
    for wanted, given in zip(callee.arg_types, arguments):
        for symbol, size in zip(dimensions(wanted), dimensions(given)):
            if isinstance(symbol, Symbol):
                values.setdefault(symbol, size)
    result = _keeping(callee.ret_type, lambda symbol: symbol in values or not is_anonymous(symbol))
    return result.map_sizes(lambda size: replace_symbols(size, values))


def _widen(assumed: FuncType, found: FuncType) -> FuncType | None:
    """Return the next guess at the type of a recursive function, or None if `assumed` holds."""
    if found.ret_type is PENDING:
        return None
    own = set(symbols_in(assumed.arg_types))
    result = _keeping(found.ret_type, lambda symbol: symbol in own or not is_anonymous(symbol))
    if assumed.ret_type is not PENDING:
        if not types.same_structure(assumed.ret_type, result):
            raise TVMTypeError(f"a recursive function returns both {assumed.ret_type} and {result}")
        result = _join(assumed.ret_type, result)
        if all(a is b for a, b in zip(dimensions(result), dimensions(assumed.ret_type))):
            return None
    return FuncType(assumed.arg_types, result)


def _first_guess(function: Function) -> FuncType | None:
    if any(param.type_annotation is None for param in function.params):
        return None
    return FuncType([type_of(param) for param in function.params], function.declared_result or PENDING)


def _variables_typed_by(node: Expr) -> list[Var]:
    """Return the variables that typing `node` may bind anew."""
    if isinstance(node, Let):
        return [node.var]
    if not isinstance(node, Call):
        return []
    params = node.op.params if isinstance(node.op, Function) else []
    return [x for x in (*params, *node.args) if isinstance(x, Var) and x.type_annotation is None]


def _weight_type(call: Call, weight: Var, data: Type) -> Type | None:
    """Return the type of an argument after `data`, or None if the call does not determine it."""
    operator = find_operator(call.op.name, len(call.args))
    if operator is None or operator.weight_shape is None or not isinstance(data, TensorType):
        return None
    try:
        shape = operator.weight_shape(call.attrs.as_dict(), data.sizes)
        if isinstance(shape, dict):
            shape = shape[operator.inputs[call.args.index(weight)].name]
    except (LookupError, ValueError):
        return None
    return None if shape is None else _keeping(TensorType(shape, data.dtype), lambda symbol: not is_anonymous(symbol))


class _Inference:
    """One walk over one function. `done` maps each node to its typed form.

    Where only the root's type is wanted, it `trusts_types`: it does not enter the nodes that have one.
    """

    def __init__(self, root: Expr, signatures: _Signatures | None = None, name: str | None = None) -> None:
        self.root, self.signatures, self.name = root, signatures, name
        self.trusts_types = False
        self.done: Rebuilt = {}
        self.guesses: dict[Let, FuncType] = {}

    def run(self, node: Expr, trusts_types: bool = False) -> Any:
        self.trusts_types = trusts_types
        with _LOCK:
            return run(self.visit(node))

    def visit(self, node: Expr) -> Steps[Expr]:
        if node not in self.done:
            if self.trusts_types and known_type(node) is not None:
                self.done[node] = node
            elif isinstance(node, Function):
                self.done[node] = yield self._function(node)
            elif isinstance(node, Let):
                self.done[node] = yield self._let(node)
            else:
                self.done[node] = yield self._ordinary(node)
        return self.done[node]

    def _ordinary(self, node: Any) -> Steps[Expr]:
        callee = node.op if isinstance(node, Call) else None
        # A function that is called on the spot takes the types of its parameters from the arguments.
        in_order = [*node.args, *operands(node)] if isinstance(callee, Function) else operands(node)
        for operand in in_order:
            if isinstance(operand, Var) and isinstance(callee, Op):
                self._infer_weight(operand, node)
            elif operand is callee and isinstance(callee, Function):
                self._infer_params(callee, node)
            if operand not in self.done:
                yield self.visit(operand)
        typed = with_operands(node, self.done)
        if typed is node and isinstance(callee, GlobalVar):
            typed = Call(callee, node.args, node.attrs)
        if known_type(typed) is None or isinstance(typed, GlobalVar):
            self.settle(typed, node)
        return typed

    def _infer_weight(self, weight: Var, call: Call) -> None:
        if weight in self.done or weight.type_annotation is not None or known_type(weight) is not None:
            return
        data = self.done.get(call.args[0]) if call.args else None
        if data is not None and (kind := _weight_type(call, weight, known_type(data))) is not None:
            self._bind(weight, Var(weight.name_hint, kind), kind)

    def _infer_params(self, function: Function, call: Call) -> None:
        for param, argument in zip(function.params, call.args):
            given = known_type(self.done[argument])
            if param.type_annotation is None and param not in self.done and given is not PENDING:
                kind = _keeping(given, lambda _: False)
                self._bind(param, Var(param.name_hint, kind), kind)

    def _bind(self, variable: Var, typed: Var, kind: Type) -> None:
        # The types that were worked out with the variable's old one may no longer hold.
        self.trusts_types &= known_type(variable) is None
        typed._checked = _instantiate(kind, typed)
        self.done[variable] = typed

    def _function(self, function: Function) -> Steps[Function]:
        body = yield self.visit(function.body)
        for param in function.params:
            yield self.visit(param)
        typed, result = with_operands(function, self.done), known_type(body)
        if function.declared_result is not None and result is not PENDING:
            self._expect(result, function.declared_result, "the result of the function", function)
            declared = iter(dimensions(function.declared_result))
            result = result.map_sizes(lambda size: size if (wanted := next(declared)) is ANY else wanted)
        if known_type(typed) is None:
            typed._checked = FuncType([known_type(param) for param in typed.params], result)
        return typed

    def _let(self, let: Let) -> Steps[Let]:
        variable, value = let.var, let.value
        assumed = _first_guess(value) if isinstance(value, Function) and uses(value, variable) else None
        # If a guess around it has widened, it goes on from its own last one.
        assumed = self.guesses.get(let, assumed)
        while assumed is not None:
            # A recursive function is typed again until the guess at its result holds.
            mark, self.guesses[let] = len(self.done), assumed
            self._bind(variable, Var(variable.name_hint, variable.type_annotation), assumed)
            assumed = _widen(assumed, known_type((yield self.visit(value))))
            if assumed is not None:
                self._forget_users(variable, list(islice(reversed(self.done), len(self.done) - mark)))
        kind = known_type((yield self.visit(value)))
        if variable.type_annotation is not None and kind is not PENDING:
            self._expect(kind, variable.type_annotation, f"the value of %{variable.name_hint}", let)
            yield self.visit(variable)
        elif variable not in self.done or not isinstance(value, Function):
            self._bind(variable, Var(variable.name_hint), kind if kind is PENDING else _outside(kind))
        body = yield self.visit(let.body)
        typed = with_operands(let, self.done)
        if known_type(typed) is None:
            # An attribute may name the node that gives a size, and must not reach into the let from outside.
            result = known_type(body)
            typed._checked = result if result is PENDING else _instantiate(_outside(result, typed.var), typed)
        return typed

    def _forget_users(self, variable: Var, nodes: Sequence[Any]) -> None:
        """Drop those of `nodes` that depend on `variable`. To type all again would double with each nested loop."""
        users: dict[Expr, list[Expr]] = {}
        for node in nodes:
            for operand in (*operands(node), *declared_by(node)):
                users.setdefault(operand, []).append(node)
            users.setdefault(node, []).extend(_variables_typed_by(node))
        stale: list[Expr] = [variable]
        recent = set(nodes)
        for node in stale:
            if node in recent:
                recent.remove(node)
                del self.done[node]
                stale.extend(users.get(node, ()))

    def _expect(self, given: Type, wanted: Type, subject: str, place: Expr) -> None:
        if not types.may_fit(given, wanted):
            raise self._error(f"{subject} must be {wanted}, got {given}", place)

    def _error(self, text: str, place: Expr) -> TVMTypeError:
        return TVMTypeError(f"{text}\n{describe_place(self.root, place, self.name)}")

    def settle(self, node: Expr, place: Expr) -> None:
        """Type a node whose operands are typed. `place` is the node that the user wrote."""
        kinds = [known_type(operand) for operand in operands(node)]
        try:
            if not isinstance(node, If) and any(kind is PENDING for kind in kinds):
                node._checked = PENDING
            else:
                node._checked = self._rule(node, kinds)
        except TVMError as error:
            text = str(error)
            if isinstance(node, Call) and node.args:
                text += f"\n  the argument types are {', '.join(repr(known_type(item)) for item in node.args)}"
            raise self._error(text, place) from error.__cause__

    def _rule(self, node: Any, kinds: list[Type]) -> Type:
        if isinstance(node, Call):
            return self._call(node, [known_type(argument) for argument in node.args])
        if isinstance(node, Constant):
            return TensorType(node.array.shape, node.array.dtype)
        if isinstance(node, Tuple):
            return TupleType(kinds)
        if isinstance(node, TupleGetItem):
            if not isinstance(kinds[0], TupleType) or not 0 <= node.index < len(children_of(kinds[0])):
                raise TVMTypeError(f"{kinds[0]} has no field {node.index}")
            return children_of(kinds[0])[node.index]
        if isinstance(node, If):
            return self._if(node, *kinds)
        if isinstance(node, GlobalVar):
            return self._signature(node)
        if node.type_annotation is None:
            raise TVMTypeError(f"the type of %{node.name_hint} cannot be inferred: give it a shape or a type")
        return _instantiate(node.type_annotation, node)

    def _call(self, call: Call, arguments: list[Type]) -> Type:
        if isinstance(call.op, Op):
            call._application = Application(call.op, arguments, call.attrs.as_dict(), lambda: introduce(call))
            return call._application.result_type()
        callee = known_type(call.op)
        if not isinstance(callee, FuncType):
            raise TVMTypeError(f"only a function can be called, got {callee}")
        if len(arguments) != len(callee.arg_types) or not all(map(types.may_fit, arguments, callee.arg_types)):
            raise TVMTypeError(f"the arguments do not fit the function, which is {callee}")
        return PENDING if callee.ret_type is PENDING else _instantiate(_result_of_call(callee, arguments), call)

    def _if(self, node: If, condition: Type, a: Type, b: Type) -> Type:
        if condition is not PENDING and condition != CONDITION:
            raise TVMTypeError(f"the condition of an If must be a bool of rank 0, got {condition}")
        if a is PENDING or b is PENDING:
            return a if b is PENDING else b
        if not types.same_structure(a, b):
            raise TVMTypeError(f"the branches of an If must agree in ranks and dtypes, got {a} and {b}")
        return _instantiate(_join(a, b), node)

    def _signature(self, variable: GlobalVar) -> Type:
        name = variable.name_hint
        signature = known_type(variable) if self.signatures is None else self.signatures.get(name)
        if signature is None:
            if self.signatures is not None and name in self.signatures:
                raise TVMTypeError(f"@{name} is recursive, so each of its parameters needs a type")
            raise TVMTypeError(f"@{name} is not defined in the module, or InferType has not run on it")
        return signature


def infer_expr(expr: Expr) -> Expr:
    """Return an expression in which every node has its type."""
    return _Inference(expr).run(expr)


def graph_functions(mod: IRModule) -> dict[str, Function]:
    return {name.name_hint: function for name, function in mod.functions.items() if isinstance(function, Function)}


def require_function(mod: IRModule, name: str) -> None:
    if name not in graph_functions(mod):
        raise TVMValueError(f"the module has no graph function {name!r}; it has {list(graph_functions(mod))}")


def with_functions(mod: IRModule, functions: dict[str, Function]) -> IRModule:
    """Return a copy of `mod` in which some functions are replaced."""
    return IRModule({name: functions.get(name.name_hint, function) for name, function in mod.functions.items()})


def callees(function: Function) -> list[str]:
    return [node.name_hint for node in graph_nodes(function) if isinstance(node, GlobalVar)]


def callees_first(functions: dict[str, Function], roots: Sequence[str]) -> tuple[list[str], set[str]]:
    """Return the functions that `roots` reach, each after its callees, and those that a cycle leads back to."""
    called_by = cache(lambda name: [callee for callee in callees(functions[name]) if callee in functions])
    order = producers_first([root for root in roots if root in functions], called_by)
    place = {name: position for position, name in enumerate(order)}
    return order, {callee for name in order for callee in called_by(name) if place[callee] >= place[name]}


def infer_types(mod: IRModule) -> IRModule:
    """Return a module in which every node has its type."""
    functions = graph_functions(mod)
    if all(function in _SELF_CONTAINED for function in functions.values()):
        return with_functions(mod, {})
    order, recursive = callees_first(functions, list(functions))
    signatures = {name: _first_guess(functions[name]) for name in recursive}
    typed: dict[str, Function] = {}
    settled = False
    while not settled:
        settled = True
        for name in order:
            typed[name] = _Inference(functions[name], signatures, name).run(functions[name])
            assumed, found = signatures.get(name), known_type(typed[name])
            if name not in recursive or assumed is None:
                signatures[name] = found
            elif (wider := _widen(assumed, found)) is not None:
                signatures[name], settled = wider, False
    for name, function in typed.items():
        if known_type(function).ret_type is PENDING:
            raise TVMTypeError(f"@{name} never returns, so its result has no type: give the function a ret_type")
        mod.get_global_var(name)._checked = signatures[name]
        if len(typed) == 1 and not recursive:
            _SELF_CONTAINED.add(function)
    return with_functions(mod, typed)
