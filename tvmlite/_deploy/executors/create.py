"""TVM's three ways to run a graph: `create_executor`, `relay.vm.compile` and `relay.build`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._deploy.executors.graph_factory import GraphFactory
from tvmlite._deploy.executors.virtual_machine import as_result, tuple_object
from tvmlite._deploy.executors.weights import built_in_weights
from tvmlite._deploy.vm.compile import as_module, compile_executable, interface_of
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.interface import InfoTree, Interface, call_seeds, cast_to
from tvmlite._graph.ir.infer_types import graph_functions, require_function
from tvmlite._graph.ir.nodes import Constant, Expr, Function, Tuple, Var, const
from tvmlite._graph.ir.traverse import as_function
from tvmlite._graph.ir.types import FuncType
from tvmlite._graph.passes.call_seeds import with_call_seeds
from tvmlite._graph.passes.interpreter import Interpreter, arrays_in
from tvmlite._graph.passes.pipeline import Params, bind, bind_params_by_name, by_name
from tvmlite._graph.relay.optional_passes import optimize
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


class VMCompiler:
    """`compile`, in TVM's steps: `set_params`, `lower`, `codegen` and `get_exec`."""

    def __init__(self) -> None:
        self._params: dict[str, object] = {}
        self._executable: Executable | None = None

    def set_params(self, params: Params) -> None:
        """Keep arrays that become constants of "main"."""
        self._params |= by_name(params)

    def get_params(self) -> dict[str, object]:
        """Return the arrays of `set_params`."""
        return dict(self._params)

    def optimize(
        self, mod: IRModule, target: _Target = None, target_host: object = None, params: _Params = None
    ) -> tuple[IRModule, Mapping[str, object]]:
        """Keep `params` too, and return what `relay.optimize` does."""
        self.set_params(params or {})
        return optimize(mod, target, self._params)

    def lower(self, mod: IRModule, target: _Target = None, target_host: object = None) -> None:
        """Compile a module."""
        self._executable = compile(mod, target, target_host, self._params)

    def codegen(self) -> None:
        """Check that `lower` has run. That generated the code too."""
        self.get_exec()

    def get_exec(self) -> Executable:
        """Return what `lower` compiled."""
        if self._executable is None:
            raise TVMError("nothing is compiled yet: call lower first")
        return self._executable


def build(
    ir_mod: IRModule,
    target: _Target = None,
    target_host: object = None,
    params: _Params = None,
    mod_name: str = "default",
    *,
    executor: object = "graph",
    runtime: object = "cpp",
) -> GraphFactory:
    """Compile "main" for `contrib.graph_executor`. `params` become constants."""
    if (str(executor), str(runtime)) != ("graph", "cpp"):
        raise TVMValueError(
            f'relay.build: expected the executor "graph" and the runtime "cpp", got "{executor}" and "{runtime}". '
            "For C that needs no runtime, use tvmlite.aot.export"
        )
    if params is None and isinstance(target_host, Mapping) and "kind" not in target_host:
        params = target_host
    module = as_module(ir_mod)
    executable = compile_executable(module, params, target, ["main"])
    weights = built_in_weights(by_name(params or {}), {param.name_hint for param in module["main"].params})
    executable.notes = {"name": mod_name, "weights": weights}
    return GraphFactory(executable, "main")


def _as_argument(tree: InfoTree, value: object, casts_arrays: bool) -> object:
    """Convert what TVM's executors accept beyond the machine: constant expressions, and numbers of any type."""
    if isinstance(tree, tuple):
        parts = value.fields if isinstance(value, Tuple) else value
        if not isinstance(parts, list | tuple) or len(parts) != len(tree):
            return parts
        return tuple(_as_argument(*pair, casts_arrays) for pair in zip(tree, parts))
    value = value.array if isinstance(value, Constant) else value
    return cast_to(tree, value) if casts_arrays or isinstance(value, numpy.generic) else value


def _as_expression(value: object) -> Expr:
    if isinstance(value, Expr):
        return value
    return const(value, value.dtype.name if isinstance(value, numpy.ndarray) else None)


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
        interpreter = Interpreter(with_call_seeds(mod, [name]), name, self._target)
        interface = interface_of(interpreter.functions[name])
        seeds = call_seeds()

        def interpret(args: tuple[object, ...], named: Mapping[str, object]) -> list[numpy.ndarray]:
            values = [*interface.checked(args, named), *([next(seeds)] if interface.takes_seeds else [])]
            # A result may be an argument or a constant.
            return [array.copy() for array in arrays_in(interpreter.invoke(name, values))]

        return interface, interpret

    def evaluate(self, expr: Expr | GlobalVar | None = None, binds: Mapping[Var, object] | None = None) -> Any:
        """Return a Python function for a `Function`, a `GlobalVar`, or by default "main"; else the value of `expr`."""
        mod, is_function = IRModule(self.mod.functions), isinstance(expr, GlobalVar | Function | None)
        if expr is None or isinstance(expr, GlobalVar):
            name = "main" if expr is None else expr.name_hint
        else:
            name = "evaluated" + "_" * max((len(other) for other in graph_functions(mod)), default=0)
            mod[name] = bind(as_function(expr), {var: _as_expression(value) for var, value in (binds or {}).items()})
            if not is_function and mod[name].params:
                free = [param.name_hint for param in mod[name].params]
                raise TVMTypeError(f"the expression has the free variables {free}: make it a relay.Function of them")
        interface, run = self._prepare(mod, name)
        is_graph = self._kind == "graph"

        def function(*args: object, **kwargs: object) -> object:
            pairs = zip(interface.params, interface.in_order(args, kwargs))
            results = run(tuple(_as_argument(tree, value, is_graph) for tree, value in pairs), {})
            return as_result(interface.result, results, list if is_graph else tuple_object)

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
    """Return an executor. "debug" interprets operator by operator; "vm" and "graph" use the virtual machine.

    "graph" converts arrays to the dtypes of the parameters, as `GraphModule.set_input` does.
    """
    if kind not in ("debug", "vm", "graph"):
        raise TVMValueError(f'the kind of an executor is "debug", "vm" or "graph", got {kind!r}')
    if (ctx or device) is not None:
        check_device(ctx or device)
    return Executor(kind, IRModule() if mod is None else as_module(mod), target, params)
