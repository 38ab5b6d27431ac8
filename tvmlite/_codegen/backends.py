"""What a back end is, and where to find one: the kind of target "c" is served by `BACKEND` in `c/backend.py`."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib import import_module

from tvmlite._codegen.dot_products import select_dot_products
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.phases import phase
from tvmlite._lower.kernel import LoweredKernel, prepare_kernel
from tvmlite._runtime.abi import KERNEL_PREFIX
from tvmlite._runtime.program import Maker, Program
from tvmlite._targets.target import Target, as_target

# The lowered functions of a program, and its target. Pickled modules hold it.
Recipe = tuple[tuple[PrimFunc, ...], str]


class Backend(Maker):
    """Makes programs of lowered functions. `passes` are its own, and follow those of lowering.

    Its limits are in its row of `_targets/kinds.py`, where scheduling and lowering can see them.
    """

    passes: Sequence[Callable[[LoweredKernel, Target], LoweredKernel]] = ()

    @abstractmethod
    def compile(self, functions: Sequence[PrimFunc], target: Target) -> Program:
        """Return one program of all the functions."""

    def compile_each(self, functions: Iterable[PrimFunc], target: Target) -> list[Program]:
        """Return a program for each function."""
        return [self.compile([function], target) for function in functions]

    @insulated
    def rebuild(self, recipe: Recipe) -> Program:
        functions, target = recipe
        return self.compile(functions, as_target(target).on_this_cpu())

    def prepare(self, functions: Sequence[PrimFunc], target: Target) -> dict[str, LoweredKernel]:
        """Return the kernels to emit, by their symbols."""
        kernels = [prepare_kernel(function, target.machine.lanes("float32")) for function in functions]
        with phase("emit"):
            for run_pass in (*self.passes, select_dot_products):
                kernels = [run_pass(kernel, target) for kernel in kernels]
        return {f"{KERNEL_PREFIX}{number}": kernel for number, kernel in enumerate(kernels)}


@cache
def backend_of(kind: str) -> Backend:
    """Return the back end of a kind of target. Each loads when it is first used: llvmlite is slow to import."""
    return insulated(import_module)(f"tvmlite._codegen.{as_target(kind).kind}.backend").BACKEND
