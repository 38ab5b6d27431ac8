"""TVM's three ways to run a graph: `create_executor`, `relay.vm.compile` and `relay.build`."""

from collections.abc import Callable, Mapping
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._deploy.executors.built_in_weights import BuiltInWeights
from tvmlite._deploy.executors.graph_module import GraphFactory
from tvmlite._deploy.executors.virtual_machine import as_result, tuple_object
from tvmlite._deploy.vm.compile import as_module, compile_executable, interface_of
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.interface import Interface, nest
from tvmlite._graph.ir.infer_types import graph_functions
from tvmlite._graph.ir.nodes import Constant, Function, Tuple
from tvmlite._graph.ir.traverse import as_function
from tvmlite._graph.ir.types import FuncType
from tvmlite._graph.passes.interpreter import Interpreter, arrays_in
from tvmlite._graph.passes.pipeline import bind, bind_params_by_name
from tvmlite._runtime.device import check_device

Params = Mapping[str, Any] | None


def _is_first_order(function: Function) -> bool:
    """Return whether Python could call `function`: it neither takes nor plainly returns a function."""
    takes_function = any(isinstance(param.type_annotation, FuncType) for param in function.params)
    return not takes_function and not isinstance(function.body, Function)


def compile(mod: IRModule, target: Any = None, target_host: Any = None, params: Params = None) -> Executable:
    """Compile the functions of a module for the virtual machine. `params` become constants of "main"."""
    module = as_module(mod)
    names = [name for name, function in graph_functions(module).items() if name == "main" or _is_first_order(function)]
    return compile_executable(module, params, target, sorted(names, key=lambda name: name != "main") or ["main"])


def build(
    ir_mod: IRModule, target: Any = None, target_host: Any = None, params: Params = None, mod_name: str = "default"
) -> GraphFactory:
    """Compile "main" for `contrib.graph_executor`. `params` become constants."""
    if params is None and isinstance(target_host, Mapping) and "kind" not in target_host:
        params = target_host
    module = as_module(ir_mod)
    executable = compile_executable(module, params, target, ["main"])
    return GraphFactory(executable, mod_name, BuiltInWeights(module["main"], params or {}))


def _as_value(argument: Any) -> Any:
    """Return the value of a constant expression, which TVM's executors accept as an argument."""
    if isinstance(argument, Tuple):
        return tuple(map(_as_value, argument.fields))
    return argument.array if isinstance(argument, Constant) else argument


class Executor:
    """Evaluates expressions and functions. Make one with `create_executor`."""

    def __init__(self, kind: str, mod: IRModule, target: Any, params: Params) -> None:
        self._kind, self._target, self.mod = kind, target, IRModule(mod.functions)
        if params:
            self.mod["main"] = bind_params_by_name(self.mod["main"], params)

    def _prepare(self, mod: IRModule, name: str) -> tuple[Interface, Callable[..., Any]]:
        if self._kind != "debug":
            function = compile_executable(mod, None, self._target, [name])._function(name)
            return function.interface, function
        interpreter = Interpreter(mod, name, self._target)
        interface = interface_of(interpreter.functions[name])

        def interpret(args: tuple[Any, ...], named: Mapping[str, Any]) -> list[Any]:
            values = nest(interface.params, iter(interface.arrays(interface.in_order(args, named))))
            # A result may be an argument or a constant.
            return [array.copy() for array in arrays_in(interpreter.invoke(name, values))]

        return interface, interpret

    def evaluate(self, expr: Any = None, binds: Mapping[Any, Any] | None = None) -> Any:
        """Return a Python function for a `Function`, a `GlobalVar`, or by default "main"; else the value of `expr`."""
        mod, name = IRModule(self.mod.functions), "main" if expr is None else getattr(expr, "name_hint", "")
        is_function = expr is None or isinstance(expr, GlobalVar | Function)
        if expr is not None and not isinstance(expr, GlobalVar):
            name = "evaluated" + "_" * max((len(other) for other in graph_functions(mod)), default=0)
            mod[name] = bind(as_function(expr), binds or {})
            if not is_function and mod[name].params:
                free = [param.name_hint for param in mod[name].params]
                raise TVMTypeError(f"the expression has the free variables {free}: make it a relay.Function of them")
        if name not in graph_functions(mod):
            raise TVMValueError(f"the module has no graph function {name!r}; it has {list(graph_functions(mod))}")
        interface, run = self._prepare(mod, name)

        def function(*args: Any, **kwargs: Any) -> Any:
            results = run(tuple(map(_as_value, args)), {key: _as_value(value) for key, value in kwargs.items()})
            return as_result(interface.result, results, list if self._kind == "graph" else tuple_object)

        return function if is_function else function()


def create_executor(
    kind: str = "debug",
    mod: IRModule | None = None,
    device: Any = None,
    target: Any = "llvm",
    params: Params = None,
    *,
    ctx: Any = None,
) -> Executor:
    """Return an executor. "debug" interprets operator by operator; "vm" and "graph" use the virtual machine."""
    if kind not in ("debug", "vm", "graph"):
        raise TVMValueError(f'the kind of an executor is "debug", "vm" or "graph", got {kind!r}')
    if (ctx or device) is not None:
        check_device(ctx or device)
    return Executor(kind, IRModule() if mod is None else as_module(mod), target, params)
