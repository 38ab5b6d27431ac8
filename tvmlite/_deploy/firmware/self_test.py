"""The main.c that runs an exported model on samples, and compares it with what the JIT gives on this machine."""

from collections.abc import Mapping, Sequence

import numpy as np

from tvmlite._codegen.c.syntax import c_literal, c_type
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._deploy.firmware.header import Argument, Header
from tvmlite._deploy.firmware.program import constant_array, headers_for
from tvmlite._deploy.vm.compile import compile_executable
from tvmlite._deploy.vm.interface import nest
from tvmlite._runtime.ndarray import as_numpy

# Float results depend on the order of sums and on the math library.
_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "float64": 1e-9}
# How C reads the bits of a 16-bit float: its fraction bits, and the exponent's bias.
_HALVES = {"float16": (10, 15), "bfloat16": (7, 127)}


def self_test(header: Header, mod: IRModule, sample_inputs: object) -> str:
    """Return the text of main.c."""
    samples = _samples(header, sample_inputs)
    count = len(samples[0]) if samples else 1
    run = compile_executable(mod, None, "llvm", ["main"]).routine("main")
    results = [run(nest(run.interface.params, (sample[n] for sample in samples)), {}) for n in range(count)]
    expected = [np.stack(arrays) for arrays in zip(*results)]
    return main_text(header, samples, expected, list(map(tolerance_for, expected)))


def tolerance_for(expected: np.ndarray) -> float:
    """Return by how much rounding may move an element."""
    magnitudes = np.abs(expected.astype("float64"))
    return float(_TOLERANCES.get(expected.dtype.name, 0) * magnitudes[np.isfinite(magnitudes)].max(initial=0))


def main_text(
    header: Header, samples: list[np.ndarray], expected: list[np.ndarray], tolerances: Sequence[float],
    includes: str = "", prologue: str = "", epilogue: str = "",
) -> str:  # fmt: skip
    """Return a main.c that compares each output with its `expected` samples. The last three are a user's lines of C."""
    dtypes = {argument.dtype for argument in header.outputs}
    definitions = [constant_array(a.identifier, array) for a, array in zip(header.inputs, samples)]
    definitions += [constant_array(f"expected_{a.identifier}", array) for a, array in zip(header.outputs, expected)]
    definitions += [f"static {c_type(a.dtype)} {a.identifier}[{max(a.size, 1)}];" for a in header.outputs]
    if any(tolerances) or dtypes & _TOLERANCES.keys():
        definitions.append(_IS_CLOSE)
    if dtypes & _HALVES.keys():
        definitions.append(_WIDEN)
    inputs = [f"{a.identifier} + sample * {a.size}" for a in header.inputs]
    return _MAIN.format(
        name=header.name,
        prefix=header.name.upper(),
        count=len(samples[0]) if samples else 1,
        headers=headers_for([*samples, *expected]),
        definitions="\n".join(definitions),
        arguments=", ".join([*inputs, *(a.identifier for a in header.outputs), "workspace"]),
        comparisons="".join(map(_comparison, header.outputs, tolerances)),
        includes=includes,
        prologue=prologue,
        epilogue=epilogue,
    )


def _samples(header: Header, given: object) -> list[np.ndarray]:
    """Return an array for each input, with the samples along its first axis."""
    labels = [argument.label for argument in header.inputs]
    if isinstance(given, Mapping):
        if set(given) != set(labels):
            raise TVMValueError(f"sample_inputs must have the keys {labels}, got {list(given)}")
        given = [given[label] for label in labels]
    arrays = given if isinstance(given, list | tuple) else [given]
    if len(arrays) != len(labels):
        raise TVMValueError(f"sample_inputs needs one array for each of the inputs {labels}, got {len(arrays)}")
    samples = []
    for argument, array in zip(header.inputs, map(as_numpy, arrays)):
        dtype, shape = argument.dtype, argument.port.type.sizes
        samples.append(array[None] if array.shape == shape else array)
        if array.dtype.name != dtype or samples[-1].shape[1:] != shape or not samples[-1].shape:
            raise TVMValueError(
                f"the samples of {argument.label!r} must be {dtype} of shape {shape}, perhaps with one more axis "
                f"in front; got {array.dtype.name} of shape {array.shape}"
            )
    counts = [len(sample) for sample in samples]
    if len(set(counts)) > 1 or 0 in counts:
        raise TVMValueError(f"every input needs the same number of samples, at least 1; got {counts}")
    return samples


def _comparison(argument: Argument, tolerance: float) -> str:
    dtype, name = argument.dtype, argument.identifier
    actual, wanted = f"{name}[i]", f"expected_{name}[sample * {argument.size} + i]"
    if dtype in _HALVES:
        actual, wanted = (f"widen({bits}, {_HALVES[dtype][0]}, {_HALVES[dtype][1]})" for bits in (actual, wanted))
    test = f"{actual} != {wanted}"
    if tolerance or dtype in _TOLERANCES:
        test = f"!is_close({actual}, {wanted}, {c_literal(tolerance, 'float64')})"
    return _COMPARISON.format(size=argument.size, test=test, name=name)


_IS_CLOSE = """
static int is_close(double actual, double expected, double tolerance) {
    if (expected != expected) return actual != actual;
    return actual == expected || (actual - expected <= tolerance && expected - actual <= tolerance);
}"""

_WIDEN = """
static double widen(uint16_t bits, int fraction_bits, int bias) {
    int exponent = (bits & 0x7fff) >> fraction_bits;
    double value = (bits & ((1 << fraction_bits) - 1)) + (exponent ? 1 << fraction_bits : 0);
    for (exponent = (exponent ? exponent : 1) - bias - fraction_bits; exponent < 0; ++exponent) value /= 2;
    for (; exponent > 0; --exponent) value *= 2;
    return bits & 0x8000 ? -value : value;
}"""

_COMPARISON = """\
    for (long i = 0; i < {size}; ++i) {{
        if ({test}) {{
            printf("sample %ld: {name}[%ld] differs\\n", sample, i);
            return 0;
        }}
    }}
"""

_MAIN = """\
/* Runs {name} on {count} samples, and returns 0 if every output is the expected one. */
{headers}#include <stdint.h>
#include <stdio.h>

#include "{name}.h"
{includes}
static uint8_t memory[{prefix}_WORKSPACE_BYTES + {prefix}_WORKSPACE_ALIGNMENT];
{definitions}

static int passes(long sample) {{
    void *workspace = memory + (0 - (uintptr_t)memory) % {prefix}_WORKSPACE_ALIGNMENT;
    int32_t status = {name}_run({arguments});
    if (status != 0) {{
        printf("sample %ld: status %ld\\n", sample, (long)status);
        return 0;
    }}
{comparisons}    return 1;
}}

int main(void) {{
{prologue}    long passed = 0;
    for (long sample = 0; sample < {count}; ++sample) passed += passes(sample);
    printf("{name}: %ld of {count} samples match\\n", passed);
{epilogue}    return passed != {count};
}}
"""
