"""From a module of graphs to something that runs."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.run.staging import aligned
from tvmlite._deploy.records import applied_records
from tvmlite._deploy.vm.bytecode import assemble
from tvmlite._deploy.vm.caches import with_growing_caches
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.interface import InfoTree, Interface, TensorInfo, leaves, nest
from tvmlite._deploy.vm.places import culprits, nodes_of_kernels
from tvmlite._deploy.vm.translate import ModuleCode
from tvmlite._deploy.vm.variants import KernelSpace, Tuned, kernel_spaces, recorded_choices
from tvmlite._graph.ir.donation import keep_for_good
from tvmlite._graph.ir.infer_types import graph_functions
from tvmlite._graph.ir.nodes import Constant, Expr, Function, Var
from tvmlite._graph.ir.types import TensorType, TupleType, Type, size_text
from tvmlite._graph.passes.call_seeds import TAKES_SEEDS, with_call_seeds
from tvmlite._graph.passes.kernels import Kernel, Progress, compile_all
from tvmlite._graph.passes.pipeline import Params, is_fusion_on, optimize
from tvmlite._runtime.program import Program
from tvmlite._targets.target import Target, TargetLike, as_target

# A larger constant is packed, and so aligned already, or it is read too rarely to be worth a copy.
_MOST_BYTES_TO_ALIGN = 1 << 20


def _tree_of(kind: Type, name: str) -> InfoTree:
    if isinstance(kind, TupleType):
        return tuple(_tree_of(field, f"{name}.{position}") for position, field in enumerate(kind.fields))
    if not isinstance(kind, TensorType):
        raise TVMTypeError(f"{name} must hold tensors and tuples, got {kind}")
    shape = [size if isinstance(size, int) else size_text(size) for size in kind.sizes]
    return TensorInfo(name, tuple(shape), kind.dtype)


def _state_of(params: Sequence[Var], result: TupleType) -> tuple[Any, ...]:
    for param, new in zip(params, result.fields[-len(params) :]):
        if (old := param.checked_type) != new:
            raise TVMTypeError(f"the state {param.name_hint!r} must keep its type {old}, but a call makes it {new}")
    return tuple(_tree_of(param.checked_type, param.name_hint) for param in params)


def interface_of(function: Function, output_names: Sequence[str] | None = None, state_count: int = 0) -> Interface:
    takes_seeds = TAKES_SEEDS in function.attrs
    visible = function.params[: len(function.params) - state_count - takes_seeds]
    names = tuple(param.name_hint for param in visible)
    params = tuple(_tree_of(param.checked_type, param.name_hint) for param in visible)
    kind, state = function.checked_type.ret_type, ()
    if state_count:
        outputs, state = kind.fields[:-state_count], _state_of(function.params[len(visible) :][:state_count], kind)
        kind = outputs[0] if len(outputs) == 1 else TupleType(outputs)
    result = _tree_of(kind, "output")
    if output_names is not None:
        renamed = (TensorInfo(name, item.shape, item.dtype) for name, item in zip(output_names, leaves(result)))
        result = nest(result, renamed)
    return Interface(names, params, result, takes_seeds, state=state)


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


class Draft:
    """The functions `entries` of a module and what they call, optimized and cut into kernels that are yet to be built.

    `params`, `output_names` and the initial `state` belong to the first entry. Its last parameters take the state, and
    the last fields of its result give the next.
    """

    def __init__(
        self,
        mod: IRModule,
        params: Params | None,
        target: TargetLike | None,
        entries: list[str],
        output_names: Sequence[str] | None = None,
        state: Sequence[numpy.ndarray] = (),
    ) -> None:
        self.target, self.state = as_target(target), [array.copy() for array in state]
        with without_garbage_collection():
            seeded = with_call_seeds(mod, entries)
            self.functions = graph_functions(optimize(seeded, params, self.target, entries=entries))
            # The tuner compiles parts of them again.
            keep_for_good(self.functions.values())
            interfaces = {entries[0]: interface_of(self.functions[entries[0]], output_names, len(state))}
            interfaces |= {name: interface_of(self.functions[name]) for name in entries[1:]}
            self.functions, caches = with_growing_caches(self.functions, entries[0])
            interfaces[entries[0]] = replace(interfaces[entries[0]], caches=caches)
            self.code = ModuleCode(self.functions, is_fusion_on())
        self.exported = {name: (self.code.numbers[name], interface) for name, interface in interfaces.items()}
        self._programs: dict[Target, dict[Kernel, Program]] = defaultdict(dict)

    @cached_property
    def spaces(self) -> dict[Kernel, KernelSpace]:
        """The kernels that have choices to make."""
        return kernel_spaces(self.code.launches, self.target.machine)

    def finish(
        self, tuned: Tuned | None = None, progress: Progress | None = None, target: Target | None = None
    ) -> Executable:
        """Build the kernels, as `tuned` says. Those that an earlier call has built serve again."""
        code = self.code
        variants: dict[Kernel, Kernel] = {}
        weights: dict[Constant, numpy.ndarray] = {}
        for kernel, choices in (tuned or {}).items():
            variants[kernel] = self.spaces[kernel].variant(choices)
            weights |= self.spaces[kernel].weights(choices)
        kernels = [variants.get(kernel, kernel) for kernel in code.kernels]
        built = self._programs[target or self.target]
        missing = [kernel for kernel in kernels if kernel not in built]
        built.update(zip(missing, compile_all(missing, target or self.target, progress)))
        programs = [built[kernel] for kernel in kernels]
        signatures = [next(iter(program.functions.values())) for program in programs]
        with without_garbage_collection():
            words, table = assemble(code.routines, signatures)
        arrays = [weights.get(constant, constant.array) for constant in code.constants] + self.state
        arrays = [aligned(array) if array.nbytes <= _MOST_BYTES_TO_ALIGN else array for array in arrays]
        messages, triple = list(code.messages), (target or self.target).machine.cpu.triple
        executable = Executable(words, table, self.exported, programs, code.kernel_results, arrays, messages, triple)
        executable.kernel_nodes = nodes_of_kernels(code.sites, len(programs))
        executable.culprits = list(culprits(code.sites, signatures))
        executable.link_if_native()
        return executable


@insulated
def compile_executable(
    mod: IRModule,
    params: Params | None,
    target: TargetLike | None,
    entries: list[str],
    output_names: Sequence[str] | None = None,
    progress: Progress | None = None,
    state: Sequence[numpy.ndarray] = (),
) -> Executable:
    """Finish a `Draft`, with the choices of the tuning logs that are being applied."""
    draft = Draft(mod, params, target, entries, output_names, state)
    return draft.finish(recorded_choices(draft.spaces, draft.target) if applied_records() else None, progress)
