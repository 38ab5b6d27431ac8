"""The way from a schedule to a module."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tvmlite._codegen.backends import backend_of
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._lower.pipeline import DEFAULT_LANES, lower_function, lower_to_function
from tvmlite._runtime.module import Module
from tvmlite._runtime.program import Program
from tvmlite._targets.target import Target, TargetLike, as_target
from tvmlite._te.schedule import Schedule


@insulated
def lower(
    inp: object, args: Sequence[object] | None = None, name: str = "main", binds: Any = None, simple_mode: bool = False
) -> IRModule:
    """Return the loop nest of a schedule, as a module whose function is `name`. Print it to read it.

    `args` lists the function's tensors, buffers and scalar variables, and `binds` maps tensors to buffers.
    `simple_mode` keeps the guards of ragged loops in place. `inp` may also be a `PrimFunc` or an `IRModule`.
    """
    current = Target.current()
    lanes = DEFAULT_LANES if current is None or current.is_gpu else current.machine.lanes("float32")
    functions = _lowered_functions(inp, args, name, binds, simple_mode, lanes)
    return IRModule({function.attrs["global_symbol"]: function for function in functions})


@insulated
def build(
    inputs: object,
    args: Sequence[object] | None = None,
    target: TargetLike | None = None,
    target_host: TargetLike | None = None,
    runtime: object = None,
    name: str = "default_function",
    binds: Any = None,
) -> Module:
    """Compile a schedule, and return a module to call with one array or number for each of `args`.

    `inputs` may also be a `PrimFunc`, an `IRModule` or a list of them; their functions are then `module[name]`.
    `target` is "llvm", which is this CPU, or "c"; by default it is the current target, or "llvm".
    """
    if isinstance(inputs, Mapping) and len(inputs) == 1:
        ((target, inputs),) = inputs.items()
    elif isinstance(args, str | Target) and target is None and not isinstance(inputs, Schedule):
        args, target = None, args
    target = as_target(target)
    if target_host is not None:
        as_target(target_host)
    items = inputs if isinstance(inputs, list | tuple) else [inputs]
    lanes = target.machine.lanes("float32")
    functions = [function for item in items for function in _lowered_functions(item, args, name, binds, False, lanes)]
    names = [function.attrs["global_symbol"] for function in functions]
    if not names or len(set(names)) < len(names):
        raise TVMValueError(f"build needs one or more functions with distinct names, got {names}")
    return Module(backend_of(target.kind.name).compile(functions, target))


@insulated
def compile_kernels(functions: Iterable[PrimFunc], target: TargetLike) -> list[Program]:
    """Return a program for each lowered function. Pass a generator, and its work overlaps with LLVM's."""
    target = as_target(target)
    return backend_of(target.kind.name).compile_each(functions, target)


def _lowered_functions(
    item: object, args: Sequence[object] | None, name: str, binds: Any, simple_mode: bool, lanes: int
) -> list[PrimFunc]:
    if not isinstance(name, str):
        raise TVMTypeError(f"a function's name must be a string, got {type(name).__name__}")
    if isinstance(item, Schedule):
        if args is None:
            raise TVMValueError("a schedule needs `args`, the list of the function's tensors, got None")
        return [lower_to_function(item, args, name, binds, simple_mode, lanes)]
    if isinstance(item, PrimFunc):
        named = {item.attrs.get("global_symbol", name): item}
    elif isinstance(item, IRModule):
        named = {var.name_hint: function for var, function in item.functions.items()}
    else:
        raise TVMTypeError(f"expected a schedule, a PrimFunc or an IRModule, got {type(item).__name__}")
    functions = []
    for key, function in named.items():
        if not isinstance(function, PrimFunc):
            raise TVMTypeError(f"the function {key!r} is a graph, not loop IR: compile it with relay.build")
        function = function.with_attr("global_symbol", function.attrs.get("global_symbol", key))
        functions.append(lower_function(function, simple_mode, lanes))
    return functions
