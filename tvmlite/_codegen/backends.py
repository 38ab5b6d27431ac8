"""What a back end is, and where to find one: the kind of target "c" is served by `BACKEND` in `c/backend.py`."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module

from tvmlite._codegen.dot_products import select_dot_products
from tvmlite._core.errors import TVMValueError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.phases import phase
from tvmlite._lower.kernel import LoweredKernel, prepare_kernel
from tvmlite._runtime.abi import KERNEL_PREFIX
from tvmlite._runtime.program import Maker, Program
from tvmlite._targets.target import Target, as_target

# This machine may not even accept what these say of another.
_CPU_OPTION = re.compile(r" -(mcpu|mattr|mtriple)=\S*")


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

    def recipe_of(self, functions: Sequence[PrimFunc]) -> bytes:
        from tvmlite._codegen.recipes import write_recipe

        return write_recipe(functions)

    @insulated
    def rebuild(self, programs: Sequence[Program]) -> list[Program]:
        from tvmlite._codegen.recipes import read_recipe

        target = as_target(_CPU_OPTION.sub("", programs[0].target))
        functions = [function for program in programs for function in read_recipe(program.loop_ir())]
        results = self.compile_each(functions, target) if len(programs) > 1 else [self.compile(functions, target)]
        # A model's bytecode passes the arguments as the old signatures say.
        if list(map(_parameters, results)) != list(map(_parameters, programs)):
            raise TVMValueError("the loop IR does not fit the parameters of its kernels")
        return [replace(new, recipe=old.recipe) for new, old in zip(results, programs)]

    def prepare(self, functions: Sequence[PrimFunc], target: Target) -> dict[str, LoweredKernel]:
        """Return the kernels to emit, by their symbols."""
        kernels = [prepare_kernel(function, target.machine.lanes("float32")) for function in functions]
        with phase("emit"):
            for run_pass in (*self.passes, select_dot_products):
                kernels = [run_pass(kernel, target) for kernel in kernels]
        return {f"{KERNEL_PREFIX}{number}": kernel for number, kernel in enumerate(kernels)}


def _parameters(program: Program) -> list[object]:
    return [signature.params for signature in program.functions.values()]


@cache
def backend_of(kind: str) -> Backend:
    """Return the back end of a kind of target. Each loads when it is first used: llvmlite is slow to import."""
    found = as_target(kind).kind
    if found.is_accelerator:
        raise TVMValueError(f"{found} is an accelerator, whose code only tvm.testing.aot builds: see docs/tvm-uma.md")
    return insulated(import_module)(f"tvmlite._codegen.{found}.backend").BACKEND
