"""From a module of graphs to something that runs."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._deploy.vm.bytecode import assemble
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.interface import InfoTree, Interface, TensorInfo, leaves, nest
from tvmlite._deploy.vm.translate import ModuleCode
from tvmlite._graph.ir.infer_types import graph_functions
from tvmlite._graph.ir.nodes import Expr, Function
from tvmlite._graph.ir.types import TensorType, TupleType, Type, size_text
from tvmlite._graph.passes.kernels import Progress, compile_all
from tvmlite._graph.passes.pipeline import Params, is_fusion_on, optimize
from tvmlite._targets.target import TargetLike, as_target


def _tree_of(kind: Type, name: str) -> InfoTree:
    if isinstance(kind, TupleType):
        return tuple(_tree_of(field, f"{name}.{position}") for position, field in enumerate(kind.fields))
    if not isinstance(kind, TensorType):
        raise TVMTypeError(f"{name} must hold tensors and tuples, got {kind}")
    shape = [size if isinstance(size, int) else size_text(size) for size in kind.sizes]
    return TensorInfo(name, tuple(shape), kind.dtype)


def interface_of(function: Function, output_names: Sequence[str] | None = None) -> Interface:
    names = tuple(param.name_hint for param in function.params)
    params = tuple(_tree_of(param.checked_type, param.name_hint) for param in function.params)
    result = _tree_of(function.checked_type.ret_type, "output")
    if output_names is not None:
        renamed = (TensorInfo(name, item.shape, item.dtype) for name, item in zip(output_names, leaves(result)))
        result = nest(result, renamed)
    return Interface(names, params, result)


def as_module(source: object) -> IRModule:
    if not isinstance(source, IRModule | Expr):
        raise TVMTypeError(f"expected an IRModule or a relay function, got {type(source).__name__}")
    return source if isinstance(source, IRModule) else IRModule.from_expr(source)


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Work on graphs makes many objects and no cycles. Collecting would only make its time grow faster than they do."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@insulated
def compile_executable(
    mod: IRModule,
    params: Params | None,
    target: TargetLike | None,
    entries: list[str],
    output_names: Sequence[str] | None = None,
    progress: Progress | None = None,
) -> Executable:
    """Compile the functions `entries` and what they call. `params` and `output_names` belong to the first."""
    target = as_target(target)
    with without_garbage_collection():
        functions = graph_functions(optimize(mod, params, target, entries=entries))
        code = ModuleCode(functions, is_fusion_on())
    interfaces = {name: interface_of(functions[name], output_names if name == entries[0] else None) for name in entries}
    programs = compile_all(list(code.kernels), target, progress)
    with without_garbage_collection():
        words, table = assemble(code.routines, [next(iter(program.functions.values())) for program in programs])
    exported = {name: (code.numbers[name], interface) for name, interface in interfaces.items()}
    arrays = [constant.array for constant in code.constants]
    executable = Executable(words, table, exported, programs, code.kernel_results, arrays, list(code.messages))
    executable.link_if_native()
    return executable
