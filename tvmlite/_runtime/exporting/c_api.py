"""What a plain C program sees of an exported library: a header, and one typed function for each kernel."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tvmlite._core.array_types import STORED_AS, split_lanes
from tvmlite._runtime import abi
from tvmlite._runtime.exporting.c_runtime import self_contained
from tvmlite._runtime.exporting.cpu_check import cpu_check
from tvmlite._runtime.platform import PLATFORM
from tvmlite._runtime.program import Program
from tvmlite._runtime.signature import ArrayParam, ScalarParam, Signature, Symbol

_HEADER = """\
/* Kernels compiled by tvmlite. Arrays are C-contiguous unless strides are given.
   Each returns 0 on success, the number of the check that failed, or, before it touches any array:
   {refusals} */
#pragma once
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{declarations}

#ifdef __cplusplus
}}
#endif
"""

_REFUSALS = {
    abi.LACKS_INSTRUCTIONS: "this CPU lacks instructions that the code needs",
    abi.OVERLAPS: "an output overlaps another array",
    abi.OUT_OF_RANGE: "a size is negative, or an integer does not fit its type",
    abi.NO_MEMORY: "the thread's stack is too small, and there is no memory for another",
}


def in_comment(text: str) -> str:
    """Return `text` as one line of ASCII that cannot end a comment, start one or form a trigraph."""
    return re.sub(r"[^ -~]|\*(?=/)|/(?=\*)|\?(?=\?)", " ", text)


def header(program: Program) -> str:
    """Return the C header of an exported library."""
    declarations = []
    for name, signature in zip(_function_names(program), program.functions.values()):
        notes = [_describe(index, param, signature) for index, param in enumerate(signature.params)]
        notes += [f"n{index}: the size {signature.symbols[index]}" for index in _free_symbols(signature)]
        notes += [f"status {number}: {check}" for number, check in enumerate(signature.checks, 1)]
        if signature.callbacks:
            notes.append(f"status {abi.PYTHON_RAISED}: the kernel needs Python, for call_packed")
        comment = "\n   ".join(map(in_comment, notes))
        declarations.append(f"/* {comment} */\n{_prototype(name, signature)};")
    refusals = "\n   ".join(f"status {status}: {reason}" for status, reason in _REFUSALS.items())
    return _HEADER.format(refusals=refusals, declarations="\n\n".join(declarations))


def wrappers(program: Program) -> str:
    """Return C text that defines the functions of `header`."""
    parts = [self_contained(Path(__file__).with_name("kernel_library.c")), cpu_check(program.cpu)]
    for name, (symbol, signature) in zip(_function_names(program), program.functions.items()):
        arguments = [f"a{index}" for index in range(len(signature.params))]
        arguments += [f"n{index}" for index in _free_symbols(signature)]
        body = "".join(f"  {statement}\n" for statement in _checked_call(f"code_of_{name}", signature))
        parts.append(
            f'int32_t code_of_{name}(Slot *, Runtime *) __asm__("{PLATFORM.symbol_prefix}{symbol}");\n'
            f"__attribute__((noinline)) static {_prototype(f'call_{name}', signature)} {{\n{body}}}\n"
            f"PORTABLE {_prototype(name, signature)} {{\n"
            f"  return cpu_obstacle() ? {abi.LACKS_INSTRUCTIONS} : call_{name}({', '.join(arguments)});\n"
            "}\n"
        )
    return "\n".join(parts)


def _checked_call(code: str, signature: Signature) -> Iterator[str]:
    """Yield the statements that check the arguments and run the kernel."""
    givers = _scalar_symbols(signature)
    symbols = [f"a{givers[index]}" if index in givers else f"n{index}" for index in range(len(signature.symbols))]
    if faults := list(dict.fromkeys(_range_faults(signature, symbols))):
        yield f"if ({' || '.join(faults)}) return {abi.OUT_OF_RANGE};"
    params = list(enumerate(signature.params))
    if arrays := [_array(index, param, symbols) for index, param in params if isinstance(param, ArrayParam)]:
        yield f"Array arrays[] = {{{', '.join(arrays)}}};"
        yield f"if (any_overlap(arrays, {len(arrays)})) return {abi.OVERLAPS};"
    slots = [*(_slot(index, param) for index, param in params), *(f"{{.i = {symbol}}}" for symbol in symbols)]
    yield f"Slot args[] = {{{', '.join(slots) or '{0}'}}};"
    yield f"return launch_from_c({code}, args);"


def _range_faults(signature: Signature, symbols: Sequence[str]) -> Iterator[str]:
    for index, param in enumerate(signature.params):
        if isinstance(param, ArrayParam):
            yield from (f"{symbols[size.index]} < 0" for size in param.shape if isinstance(size, Symbol))
        elif param.dtype == "bool":
            yield f"a{index} < 0 || a{index} > 1"
        elif param.symbol is None and "int" in param.dtype and (limits := np.iinfo(param.dtype)).bits < 64:
            yield f"a{index} < {limits.min} || a{index} > {limits.max}"


def _array(index: int, param: ArrayParam, symbols: Sequence[str]) -> str:
    """Return the initializer of an Array. A contiguous one is a single block."""
    element, lanes = split_lanes(param.dtype)
    item_bytes = f"(uintptr_t){lanes * STORED_AS[element].itemsize}"
    sizes = _spelled(param.shape, symbols)
    if not param.strides:
        return f"{{(uintptr_t)a{index}, {' * '.join([item_bytes, *sizes])}, {param.writes:d}, 0, NULL}}"
    strides = _spelled(param.strides, symbols)
    axes = ", ".join(f"{{{size}, (int64_t)({item_bytes} * {stride})}}" for size, stride in zip(sizes, strides))
    return f"{{(uintptr_t)a{index}, {item_bytes}, {param.writes:d}, {len(sizes)}, (Axis[]){{{axes}}}}}"


def _spelled(sizes: Sequence[int | Symbol], symbols: Sequence[str]) -> list[str]:
    return [symbols[size.index] if isinstance(size, Symbol) else str(size) for size in sizes]


def _function_names(program: Program) -> list[str]:
    """Return the C name of each kernel. The prefix keeps a kernel called `exp` from replacing the C library's."""
    taken, names = set(program.functions), []
    for signature in program.functions.values():
        name = "tvmlite_" + re.sub(r"\W", lambda found: f"_u{ord(found[0]):x}_", signature.name, flags=re.ASCII)
        while name in taken:
            name += "_"
        taken.add(name)
        names.append(name)
    return names


def _scalar_symbols(signature: Signature) -> dict[int, int]:
    """Map each symbol that a scalar parameter gives to the position of that parameter."""
    scalars = [(index, param) for index, param in enumerate(signature.params) if isinstance(param, ScalarParam)]
    return {param.symbol: index for index, param in scalars if param.symbol is not None}


def _free_symbols(signature: Signature) -> list[int]:
    given = _scalar_symbols(signature)
    return [index for index in range(len(signature.symbols)) if index not in given]


def _prototype(name: str, signature: Signature) -> str:
    params = [f"{_c_type(param)}a{index}" for index, param in enumerate(signature.params)]
    params += [f"int64_t n{index}" for index in _free_symbols(signature)]
    return f"int32_t {name}({', '.join(params) or 'void'})"


def _c_type(param: ArrayParam | ScalarParam) -> str:
    """Return all of a parameter's declaration but its name."""
    if isinstance(param, ScalarParam):
        widened = abi.c_type_name(abi.slot_member(param.dtype).dtype)
        return widened if param.dtype == "handle" else f"{widened} "
    element = abi.c_type_name(split_lanes(param.dtype)[0])
    return f"{element} *" if param.writes else f"const {element} *"


def _slot(index: int, param: ArrayParam | ScalarParam) -> str:
    if isinstance(param, ArrayParam):
        return f"{{.p = (void *)a{index}}}"
    return f"{{.{abi.slot_member(param.dtype).name} = a{index}}}"


def _describe(index: int, param: ArrayParam | ScalarParam, signature: Signature) -> str:
    text = f"a{index}: {param.name}, {param.dtype}"
    if isinstance(param, ArrayParam):
        for label, sizes in ((" ", param.shape), (", strides ", param.strides)):
            if sizes is not None:
                text += f"{label}[{', '.join(_spelled(sizes, signature.symbols))}]"
    return text
