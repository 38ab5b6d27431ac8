"""What a plain C program sees of an exported library: a header, and one typed function for each kernel."""

import re

from tvmlite._core.array_types import split_lanes
from tvmlite._runtime.program import Program
from tvmlite._runtime.signature import ArrayParam, ScalarParam, Signature

_HEADER = """\
/* Kernels compiled by tvmlite. Each returns 0 on success, or the number of the check that failed.
   Arrays are C-contiguous unless strides are given, and an output must overlap no other array. */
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
    return _HEADER.format(declarations="\n\n".join(declarations))


def wrappers(program: Program) -> str:
    """Return C text that defines the functions of `header`."""
    parts = [_SERIAL_RUNTIME]
    for name, (symbol, signature) in zip(_function_names(program), program.functions.items()):
        givers = _scalar_symbols(signature)
        slots = [_slot(index, param) for index, param in enumerate(signature.params)]
        slots += [
            f"{{.i = a{givers[index]}}}" if index in givers else f"{{.i = n{index}}}"
            for index in range(len(signature.symbols))
        ]
        parts.append(
            f'extern Kernel code_of_{name} __asm__("{symbol}");\n'
            f"{_prototype(name, signature)} {{\n"
            f"  Slot args[] = {{{', '.join(slots) or '{0}'}}};\n"
            f"  return run(code_of_{name}, args);\n"
            "}\n"
        )
    return "\n".join(parts)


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
