"""Kernels to programs in C. The runtime compiles them when they are first called."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tvmlite._codegen.backends import Backend
from tvmlite._codegen.c.kernels import KernelUnit
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.phases import phase
from tvmlite._runtime.cpu import host_cpu
from tvmlite._runtime.exporting.manifest import Manifest
from tvmlite._runtime.program import Program
from tvmlite._targets.target import Target

# Not -ffast-math: it would drop the tests for NaN, and change the whole process's handling of subnormals.
_FAST_MATH = ("-fassociative-math", "-freciprocal-math", "-fno-signed-zeros", "-fno-trapping-math")


class CBackend(Backend):
    source_forms = ("c",)
    file_forms = {"c": "// "}

    def compile(self, functions: Sequence[PrimFunc], target: Target) -> Program:
        kernels = self.prepare(functions, target)
        with phase("emit"):
            unit = KernelUnit("tvmlite_", target.fast_math)
            signatures = {symbol: unit.add_kernel(kernel, symbol) for symbol, kernel in kernels.items()}
            names = [re.sub(r"\W", "_", signature.name, flags=re.ASCII) for signature in signatures.values()]
            source = "".join(f"/* {symbol} is {name}. */\n" for symbol, name in zip(kernels, names)) + unit.text()
        cpu = replace(host_cpu(), name="generic", features=frozenset())
        recipe = partial(self.recipe_of, tuple(functions))
        return Program(signatures, cpu, str(target), source=source, options=_compiler_options(target), recipe=recipe)

    def render(self, program: Program, form: str) -> bytes:
        return program.text().encode()

    def with_manifest(self, program: Program) -> Program:
        return replace(program, source=program.text() + Manifest(program).in_c())


def _compiler_options(target: Target) -> tuple[str, ...]:
    level = 2 if target.opt_level is None else target.opt_level
    floats = _FAST_MATH if target.fast_math else ("-ffp-contract=off",)
    return f"-O{level}", "-fno-strict-aliasing", "-fno-math-errno", *floats


BACKEND = CBackend()
