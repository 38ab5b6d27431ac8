"""Kernels to programs in C. The runtime compiles them when they are first called."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tvmlite._codegen.c.statements import CUnit
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.phases import phase
from tvmlite._lower.kernel import prepare_kernel
from tvmlite._runtime.abi import KERNEL_PREFIX
from tvmlite._runtime.cpu import host_cpu
from tvmlite._runtime.program import Program
from tvmlite._targets.target import Target

# Not -ffast-math: it would drop the tests for NaN, and change the whole process's handling of subnormals.
_FAST_MATH = ("-fassociative-math", "-freciprocal-math", "-fno-signed-zeros", "-fno-trapping-math")


def compile_program(functions: Sequence[PrimFunc], target: Target) -> Program:
    """Translate lowered functions into one program."""
    kernels = [prepare_kernel(function, 1) for function in functions]
    with phase("emit"):
        unit = CUnit("tvmlite_", target.fast_math)
        symbols = [f"{KERNEL_PREFIX}{number}" for number in range(len(kernels))]
        signatures = {symbol: unit.add_kernel(kernel, symbol) for symbol, kernel in zip(symbols, kernels)}
        names = [re.sub(r"\W", "_", signature.name, flags=re.ASCII) for signature in signatures.values()]
        source = "".join(f"/* {symbol} is {name}. */\n" for symbol, name in zip(symbols, names)) + unit.text()
    floats = _FAST_MATH if target.fast_math else ("-ffp-contract=off",)
    options = (f"-O{target.attrs.get('opt-level', 2)}", "-fno-strict-aliasing", "-fno-math-errno", *floats)
    cpu = replace(host_cpu(), name="generic", features=frozenset())
    recipe = (tuple(functions), str(target))
    return Program(signatures, cpu, str(target), language="c", source=source, options=options, recipe=recipe)
