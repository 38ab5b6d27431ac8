"""Runs a graph operator by operator, unfused and unplanned. It is the oracle for the virtual machine.

Each call takes its sizes from the arrays that it is given, so nothing here relies on what inference knows of symbols.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.expr import Var as Symbol
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._core.ir.operators import as_index
from tvmlite._core.ir.walk import substitute
from tvmlite._core.trampoline import Steps, run
from tvmlite._graph.ir.attributes import map_sizes
from tvmlite._graph.ir.definitions import Application
from tvmlite._graph.ir.infer_types import callees_first, graph_functions, infer_types, type_of
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, If, Let, Tuple, TupleGetItem, Var, is_function_call
from tvmlite._graph.ir.scopes import Scope, Scopes
from tvmlite._graph.ir.types import ANY, Type, dimensions, fresh_symbol
from tvmlite._graph.passes.inline import check_bindings, unbound
from tvmlite._graph.passes.kernels import DefinitionKernel, compile_all
from tvmlite._ops.base.registry import Arguments
from tvmlite._runtime.module import CompiledFunction
from tvmlite._runtime.ndarray import as_numpy, empty
from tvmlite._targets.target import TargetLike, as_target

# A deeper recursion is taken to be endless.
MAX_CALL_DEPTH = 200_000
# An array, a closure, or a tuple of values.
Value = Any
# The constant that each size symbol stands for.
_Sizes = dict[Symbol, Any]


def arrays_in(value: Value) -> list[numpy.ndarray]:
    """Return the arrays of a value, from left to right."""
    if isinstance(value, tuple):
        return [array for item in value for array in arrays_in(item)]
    return [value] if isinstance(value, numpy.ndarray) else []


def _extents(value: Value) -> list[int]:
    return [extent for array in arrays_in(value) for extent in array.shape]


def _evaluate(size: PrimExpr, sizes: _Sizes) -> int:
    value = Analyzer().simplify(substitute(size, sizes))
    if not isinstance(value, IntImm):
        raise TVMError(f"the size {size} has no value: it must be a whole dimension of some parameter")
    return value.value


@lru_cache(maxsize=1024)
def _compiled(kernel: DefinitionKernel, target: str) -> CompiledFunction:
    return CompiledFunction(compile_all([kernel], as_target(target))[0].link()[0])


def apply_operator(call: Call, arguments: Sequence[Value], attributes: Arguments, target: TargetLike) -> Value:
    """Return the result of a typed call for these values."""
    types = [type_of(argument) for argument in call.args]
    types = [kind.map_sizes(lambda size: size if isinstance(size, IntImm) else fresh_symbol()) for kind in types]
    application = Application(call.op, types, attributes, fresh_symbol)
    definition, arrays = application.definition, arrays_in(tuple(arguments))
    measured = zip((size for tensor in definition.inputs for size in tensor.shape), _extents(tuple(arguments)))
    sizes: _Sizes = {symbol: as_index(extent) for symbol, extent in measured if isinstance(symbol, Symbol)}

    def launch(kernel: DefinitionKernel) -> list[numpy.ndarray]:
        shapes = [[_evaluate(size, sizes) for size in tensor.shape] for tensor in kernel.outputs]
        outputs = [as_numpy(empty(shape, tensor.dtype)) for shape, tensor in zip(shapes, kernel.outputs)]
        inputs = [arrays[position] for position in kernel.inputs_read]
        _compiled(kernel, str(target))(*inputs, *outputs, *map(int, sizes.values()))
        return outputs

    if definition.sizes is not None:
        found = launch(DefinitionKernel(definition, tuple(sizes), sizes_only=True))[0]
        sizes |= dict(zip(definition.size_symbols, map(as_index, found.tolist())))
    for condition, message in definition.requirements:
        if not _evaluate(condition, sizes):
            template, *values = message.args  # type: ignore[attr-defined]
            raise TVMError(template.value.format(*(_evaluate(value, sizes) for value in values)))
    outputs = launch(DefinitionKernel(definition, tuple(sizes)))
    return tuple(outputs) if definition.is_tuple else outputs[0]


@dataclass
class _Frame:
    """The values of one call's nodes, and of the sizes that have names. `outer` is where the function was made."""

    values: dict[Expr, Value]
    sizes: _Sizes
    scopes: Scopes
    outer: "_Frame | None" = None

    def __getitem__(self, node: Any) -> Value:
        frame = self
        while node not in frame.values:
            if frame.outer is None:
                raise unbound(node)
            frame = frame.outer
        return frame.values[node]

    def check(self, values: Sequence[Value], annotations: Sequence[Type | None], subjects: Sequence[str]) -> None:
        """Bind the named sizes that have no value yet, and refuse a value that does not fit its annotation."""
        checks = [
            (size, extent, subject, annotation)
            for value, annotation, subject in zip(values, annotations, subjects)
            if annotation is not None
            for size, extent in zip(dimensions(annotation), _extents(value))
            if size is not ANY
        ]
        for size, extent, _, _ in checks:
            if isinstance(size, Symbol):
                self.sizes.setdefault(size, as_index(extent))
        for size, extent, subject, annotation in checks:
            wanted = size.value if isinstance(size, IntImm) else _evaluate(size, self.sizes)
            if extent != wanted:
                raise TVMValueError(f"{subject} must be {annotation}: expected a length of {wanted}, got {extent}")


@dataclass
class _Closure:
    function: Function
    frame: _Frame


class _TailCall(NamedTuple):
    callee: _Closure
    arguments: list[Value]


class Interpreter:
    """Evaluates the functions of a module. Values are NumPy arrays and tuples."""

    def __init__(self, mod: IRModule, entry: str, target: TargetLike | None) -> None:
        functions = graph_functions(mod)
        needed = IRModule({name: functions[name] for name in callees_first(functions, [entry])[0]})
        self.functions, self.target = graph_functions(infer_types(needed)), as_target(target)
        for function in self.functions.values():
            check_bindings(function)
        self._globals = {name: _Closure(f, _Frame({}, {}, Scopes(f))) for name, f in self.functions.items()}

    def invoke(self, name: str, arguments: Sequence[Value]) -> Value:
        return run(self._call(self._globals[name], list(arguments), 0))

    def _call(self, callee: _Closure, arguments: list[Value], depth: int) -> Steps[Value]:
        if depth > MAX_CALL_DEPTH:
            raise TVMError(f"calls nest more than {MAX_CALL_DEPTH} deep: does a recursion never end?")
        # The annotated results that a chain of tail calls owes. A loop owes the same one again and again.
        owed: dict[Function, _Frame] = {}
        result: Value = _TailCall(callee, arguments)
        while isinstance(result, _TailCall):
            function, outer = result.callee.function, result.callee.frame
            params = function.params
            frame = _Frame(dict(zip(params, result.arguments)), dict(outer.sizes), outer.scopes, outer)
            names = [f"the argument {param.name_hint!r}" for param in params]
            frame.check(result.arguments, [param.type_annotation for param in params], names)
            if function.declared_result is not None:
                owed.setdefault(function, frame)
            result = yield self._run(frame.scopes.inner[function][0], frame, depth, is_tail=True)
        for function, frame in owed.items():
            frame.check([result], [function.declared_result], ["the result"])
        return result

    def _run(self, scope: Scope, frame: _Frame, depth: int, is_tail: bool) -> Steps[Value]:
        last = scope.last() if is_tail else None
        for node in scope.nodes:
            if isinstance(node, If):
                branch = frame.scopes.inner[node][0 if frame[node.cond] else 1]
                value = yield self._run(branch, frame, depth, node is last)
            elif is_function_call(node):
                value = _TailCall(frame[node.op], [frame[item] for item in node.args])
                if node is not last:
                    value = yield self._call(*value, depth + 1)
            elif isinstance(node, Var) and node not in frame.scopes.lets_of:
                continue
            else:
                value = self._compute(node, frame)
            if node is last:
                return value
            frame.values[node] = value
            for let in frame.scopes.lets_of.get(node, ()):
                frame.check([value], [let.var.type_annotation], [f"the value of {let.var.name_hint!r}"])
                frame.values[let.var] = value
        return frame[scope.result]

    def _compute(self, node: Expr, frame: _Frame) -> Value:
        if isinstance(node, Call):
            values = node.attrs.as_dict(lambda source: list(map(as_index, _extents(frame[source]))))
            attributes = {key: map_sizes(value, partial(_evaluate, sizes=frame.sizes)) for key, value in values.items()}
            return apply_operator(node, [frame[argument] for argument in node.args], attributes, self.target)
        if isinstance(node, Constant):
            return node.array
        if isinstance(node, Tuple):
            return tuple(frame[item] for item in node.fields)
        if isinstance(node, TupleGetItem):
            return frame[node.tuple_value][node.index]
        if isinstance(node, Function):
            return _Closure(node, frame)
        if isinstance(node, GlobalVar):
            return self._globals[node.name_hint]
        return frame[node.body if isinstance(node, Let) else node]
