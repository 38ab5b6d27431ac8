"""What a plain C program sees of an exported library: a header, and one typed function for each kernel."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from tvmlite._core.array_types import STORED_AS, split_lanes
from tvmlite._runtime.c_cpu_check import cpu_check
from tvmlite._runtime.program import Program
from tvmlite._runtime.signature import ArrayParam, ScalarParam, Signature, Symbol

LACKS_INSTRUCTIONS, OVERLAPS, OUT_OF_RANGE = -2, -3, -4
_REFUSALS = {
    LACKS_INSTRUCTIONS: "this CPU lacks instructions that the code needs",
    OVERLAPS: "an output overlaps another array",
    OUT_OF_RANGE: "a size is negative, or an integer does not fit its type",
}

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

# The kernel ABI, served without threads and without Python.
_SERIAL_RUNTIME = """\
#include <stdint.h>
#include <stdlib.h>

typedef union { void *p; int64_t i; double f; } Slot;
typedef struct Runtime Runtime;
typedef int32_t Task(void *closure, Runtime *runtime, int64_t begin, int64_t end);
typedef int32_t Kernel(Slot *args, Runtime *runtime);
struct Runtime {
  int32_t (*parallel)(Runtime *, Task *task, void *closure, int64_t count);
  void *(*allocate)(Runtime *, int64_t bytes);
  void (*release)(Runtime *, void *memory);
  int32_t (*fail)(Runtime *, int32_t check, const int64_t *values, int32_t count);
  int32_t (*callback)(Runtime *, int32_t site, Slot *slots);
  void **newest; /* Each allocation starts with the address of the one before. */
};

static int32_t parallel(Runtime *runtime, Task *task, void *closure, int64_t count) {
  return count > 0 ? task(closure, runtime, 0, count) : 0;
}

static void *allocate(Runtime *runtime, int64_t bytes) {
  void **block = bytes < 0 ? NULL : malloc((size_t)bytes + 64 + sizeof(void *));
  if (!block) return NULL;
  *block = runtime->newest;
  runtime->newest = block;
  return (char *)(block + 1) + (-(uintptr_t)(block + 1) & 63);
}

static void release(Runtime *runtime, void *memory) {
  void **block = runtime->newest;
  runtime->newest = *block;
  free(block);
}

static int32_t fail(Runtime *runtime, int32_t check, const int64_t *values, int32_t count) { return check; }

static int32_t callback(Runtime *runtime, int32_t site, Slot *slots) { return -1; }

static int32_t run(Kernel *kernel, Slot *args) {
  Runtime runtime = {parallel, allocate, release, fail, callback, NULL};
  int32_t status = kernel(args, &runtime);
  while (runtime.newest) release(&runtime, NULL);
  return status;
}
"""

# Strided arrays may interleave, so where two ranges meet, the one with the longest axis is halved until all is clear.
_OVERLAP = """\
typedef struct { int64_t size, step; } Axis;
typedef struct { uintptr_t start, block_bytes; int is_written, rank; Axis *axes; } Array;

static uintptr_t reach(const Axis *axis) { return (uintptr_t)(axis->size - 1) * (uintptr_t)llabs(axis->step); }

static int overlap(Array *a, Array *b) {
  Array *both[] = {a, b}, *halved = NULL;
  Axis *longest = NULL;
  uintptr_t first[2], end[2];
  for (int n = 0; n < 2; ++n) {
    first[n] = both[n]->start, end[n] = first[n] + both[n]->block_bytes;
    if (first[n] == end[n]) return 0;
    for (int k = 0; k < both[n]->rank; ++k) {
      Axis *axis = &both[n]->axes[k];
      if (axis->size == 0) return 0;
      if (axis->step < 0) first[n] -= reach(axis); else end[n] += reach(axis);
      if (reach(axis) > (longest ? reach(longest) : 0)) halved = both[n], longest = axis;
    }
  }
  if (end[0] <= first[1] || end[1] <= first[0]) return 0;
  if (!longest) return 1;
  const int64_t size = longest->size, half = size / 2;
  const uintptr_t start = halved->start;
  longest->size = half;
  int found = overlap(a, b);
  longest->size = size - half, halved->start += (uintptr_t)half * (uintptr_t)longest->step;
  found = found || overlap(a, b);
  longest->size = size, halved->start = start;
  return found;
}

__attribute__((unused)) static int any_overlap(Array *arrays, int count) {
  for (int i = 0; i < count; ++i)
    for (int j = 0; j < i; ++j)
      if ((arrays[i].is_written || arrays[j].is_written) && overlap(&arrays[i], &arrays[j])) return 1;
  return 0;
}
"""

_ELEMENT_TYPES = {"bool": "uint8_t", "float16": "uint16_t", "bfloat16": "uint16_t", "float32": "float"}


def _function_name(signature: Signature) -> str:
    """Return the C name of a kernel. The prefix keeps a kernel called `exp` from replacing the C library's."""
    return "tvmlite_" + "".join(
        char if char.isascii() and (char.isalnum() or char == "_") else f"_u{ord(char):x}_" for char in signature.name
    )


def header(program: Program) -> str:
    """Return the C header of an exported library."""
    declarations = []
    for name, signature in zip(_function_names(program), program.functions.values()):
        notes = [_describe(index, param, signature) for index, param in enumerate(signature.params)]
        notes += [f"n{index}: the size {signature.symbols[index]}" for index in _free_symbols(signature)]
        notes += [f"status {number}: {check}" for number, check in enumerate(signature.checks, 1)]
        notes += ["status -1: the kernel needs Python, for call_packed"] if signature.callbacks else []
        comment = "\n   ".join(re.sub(r"[^ -~]|\*(?=/)|/(?=\*)|\?(?=\?)", " ", note) for note in notes)
        declarations.append(f"/* {comment} */\n{_prototype(name, signature)};")
    refusals = "\n   ".join(f"status {status}: {reason}" for status, reason in _REFUSALS.items())
    return _HEADER.format(refusals=refusals, declarations="\n\n".join(declarations))


def wrappers(program: Program) -> str:
    """Return C text that defines the functions of `header`."""
    parts = [_SERIAL_RUNTIME, _OVERLAP, cpu_check(program.cpu, is_compiled_with_code=not program.code)]
    for name, (symbol, signature) in zip(_function_names(program), program.functions.items()):
        arguments = [f"a{index}" for index in range(len(signature.params))]
        arguments += [f"n{index}" for index in _free_symbols(signature)]
        body = "".join(f"  {statement}\n" for statement in _checked_call(f"code_of_{name}", signature))
        parts.append(
            f'extern Kernel code_of_{name} __asm__("{symbol}");\n'
            f"__attribute__((noinline)) static {_prototype(f'call_{name}', signature)} {{\n{body}}}\n"
            f"PORTABLE {_prototype(name, signature)} {{\n"
            f"  return cpu_will_do() ? call_{name}({', '.join(arguments)}) : {LACKS_INSTRUCTIONS};\n"
            "}\n"
        )
    return "\n".join(parts)


def _checked_call(code: str, signature: Signature) -> Iterator[str]:
    """Yield the statements that check the arguments and run the kernel."""
    givers = _scalar_symbols(signature)
    symbols = [f"a{givers[index]}" if index in givers else f"n{index}" for index in range(len(signature.symbols))]
    if faults := list(dict.fromkeys(_range_faults(signature, symbols))):
        yield f"if ({' || '.join(faults)}) return {OUT_OF_RANGE};"
    params = list(enumerate(signature.params))
    if arrays := [_array(index, param, symbols) for index, param in params if isinstance(param, ArrayParam)]:
        yield f"Array arrays[] = {{{', '.join(arrays)}}};"
        yield f"if (any_overlap(arrays, {len(arrays)})) return {OVERLAPS};"
    slots = [*(_slot(index, param) for index, param in params), *(f"{{.i = {symbol}}}" for symbol in symbols)]
    yield f"Slot args[] = {{{', '.join(slots) or '{0}'}}};"
    yield f"return run({code}, args);"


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

    def spelled(sizes: Sequence[int | Symbol]) -> list[str]:
        return [symbols[size.index] if isinstance(size, Symbol) else str(size) for size in sizes]

    element, lanes = split_lanes(param.dtype)
    item_bytes = f"(uintptr_t){lanes * STORED_AS[element].itemsize}"
    if not param.strides:
        return f"{{(uintptr_t)a{index}, {' * '.join([item_bytes, *spelled(param.shape)])}, {param.writes:d}, 0, NULL}}"
    sizes, strides = spelled(param.shape), spelled(param.strides)
    axes = ", ".join(f"{{{size}, (int64_t)({item_bytes} * {stride})}}" for size, stride in zip(sizes, strides))
    return f"{{(uintptr_t)a{index}, {item_bytes}, {param.writes:d}, {len(sizes)}, (Axis[]){{{axes}}}}}"


def _function_names(program: Program) -> list[str]:
    taken, names = set(program.functions), []
    for signature in program.functions.values():
        name = _function_name(signature)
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
    if isinstance(param, ScalarParam):
        return "void *" if param.dtype == "handle" else "double " if "float" in param.dtype else "int64_t "
    element = split_lanes(param.dtype)[0]
    c_type = "double" if element == "float64" else _ELEMENT_TYPES.get(element, f"{element}_t")
    return f"{c_type} *" if param.writes else f"const {c_type} *"


def _slot(index: int, param: ArrayParam | ScalarParam) -> str:
    if isinstance(param, ArrayParam) or param.dtype == "handle":
        return f"{{.p = (void *)a{index}}}"
    return f"{{.{'f' if 'float' in param.dtype else 'i'} = a{index}}}"


def _describe(index: int, param: ArrayParam | ScalarParam, signature: Signature) -> str:
    text = f"a{index}: {param.name}, {param.dtype}"
    if isinstance(param, ArrayParam):
        for label, sizes in ((" ", param.shape), (", strides ", param.strides)):
            if sizes is not None:
                names = [str(size) if isinstance(size, int) else signature.symbols[size.index] for size in sizes]
                text += f"{label}[{', '.join(names)}]"
    return text
