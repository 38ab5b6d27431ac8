"""TVM's three ways to run a graph: `create_executor`, `relay.vm.compile` and `relay.build`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._deploy.executors.graph_module import BuiltInWeight, GraphFactory
from tvmlite._deploy.executors.virtual_machine import as_result, tuple_object
from tvmlite._deploy.vm.compile import as_module, compile_executable, interface_of
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.interface import Interface
from tvmlite._graph.ir.infer_types import graph_functions, require_function
from tvmlite._graph.ir.nodes import Constant, Expr, Function, Tuple, Var
from tvmlite._graph.ir.traverse import as_function
from tvmlite._graph.ir.types import FuncType
from tvmlite._graph.passes.interpreter import Interpreter, arrays_in
from tvmlite._graph.passes.pipeline import Params, bind, bind_params_by_name, by_name
from tvmlite._runtime.device import Device, check_device
from tvmlite._targets.target import TargetLike

_Target = TargetLike | None
_Params = Params | None


def _is_first_order(function: Function) -> bool:
    """Return whether Python could call `function`: it neither takes nor plainly returns a function."""
    takes_function = any(isinstance(param.type_annotation, FuncType) for param in function.params)
    return not takes_function and not isinstance(function.body, Function)


def compile(mod: IRModule, target: _Target = None, target_host: object = None, params: _Params = None) -> Executable:
    """Compile the functions of a module for the virtual machine. `params` become constants of "main"."""
    module = as_module(mod)
    names = [name for name, function in graph_functions(module).items() if name == "main" or _is_first_order(function)]
    return compile_executable(module, params, target, sorted(names, key=lambda name: name != "main") or ["main"])


def build(
    ir_mod: IRModule,
    target: _Target = None,
    target_host: object = None,
    params: _Params = None,
    mod_name: str = "default",
) -> GraphFactory:
    """Compile "main" for `contrib.graph_executor`. `params` become constants."""
    if params is None and isinstance(target_host, Mapping) and "kind" not in target_host:
        params = target_host
    module = as_module(ir_mod)
    executable = compile_executable(module, params, target, ["main"])
    # As in TVM, `params` may hold more than the function takes.
    used, given = {param.name_hint for param in module["main"].params}, by_name(params or {})
    weights = {name: BuiltInWeight(name, value) if name in used else None for name, value in given.items()}
    return GraphFactory(executable, mod_name, weights)


def _as_value(argument: object) -> object:
    """Return the value of a constant expression, which TVM's executors accept as an argument."""
    if isinstance(argument, Tuple):
        return tuple(map(_as_value, argument.fields))
    return argument.array if isinstance(argument, Constant) else argument


class Executor:
    """Evaluates expressions and functions. Make one with `create_executor`."""

    def __init__(self, kind: str, mod: IRModule, target: _Target, params: _Params) -> None:
        self._kind, self._target, self.mod = kind, target, IRModule(mod.functions)
        if params:
            self.mod["main"] = bind_params_by_name(self.mod["main"], params)

    def _prepare(self, mod: IRModule, name: str) -> tuple[Interface, Callable[..., list[numpy.ndarray]]]:
        require_function(mod, name)
        if self._kind != "debug":
            routine = compile_executable(mod, None, self._target, [name]).routine(name)
            return routine.interface, routine
        interpreter = Interpreter(mod, name, self._target)
        interface = interface_of(interpreter.functions[name])

        def interpret(args: tuple[object, ...], named: Mapping[str, object]) -> list[numpy.ndarray]:
            # A result may be an argument or a constant.
            return [array.copy() for array in arrays_in(interpreter.invoke(name, interface.checked(args, named)))]

        return interface, interpret

    def evaluate(self, expr: Expr | GlobalVar | None = None, binds: Mapping[Var, Expr] | None = None) -> Any:
        """Return a Python function for a `Function`, a `GlobalVar`, or by default "main"; else the value of `expr`."""
        mod, is_function = IRModule(self.mod.functions), isinstance(expr, GlobalVar | Function | None)
        if expr is None or isinstance(expr, GlobalVar):
            name = "main" if expr is None else expr.name_hint
        else:
            name = "evaluated" + "_" * max((len(other) for other in graph_functions(mod)), default=0)
            mod[name] = bind(as_function(expr), binds or {})
            if not is_function and mod[name].params:
                free = [param.name_hint for param in mod[name].params]
                raise TVMTypeError(f"the expression has the free variables {free}: make it a relay.Function of them")
        interface, run = self._prepare(mod, name)

        def function(*args: object, **kwargs: object) -> object:
            results = run(tuple(map(_as_value, args)), {key: _as_value(value) for key, value in kwargs.items()})
            return as_result(interface.result, results, list if self._kind == "graph" else tuple_object)

        return function if is_function else function()


def create_executor(
    kind: str = "debug",
    mod: IRModule | None = None,
    device: Device | None = None,
    target: _Target = "llvm",
    params: _Params = None,
    *,
    ctx: Device | None = None,
) -> Executor:
    """Return an executor. "debug" interprets operator by operator; "vm" and "graph" use the virtual machine."""
    if kind not in ("debug", "vm", "graph"):
        raise TVMValueError(f'the kind of an executor is "debug", "vm" or "graph", got {kind!r}')
    if (ctx or device) is not None:
        check_device(ctx or device)
    return Executor(kind, IRModule() if mod is None else as_module(mod), target, params)
