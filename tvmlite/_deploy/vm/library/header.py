"""The header of an exported model."""

import re
from collections.abc import Iterator, Sequence

from tvmlite._deploy.vm.interface import Interface, TensorInfo, leaves
from tvmlite._runtime import abi
from tvmlite._runtime.exporting.c_api import in_comment

_HEADER = """\
#ifndef TVMLITE_{prefix}_H
#define TVMLITE_{prefix}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* For {library}
 *
{tensors} */
#define {prefix}_INPUT_COUNT {input_count}
#define {prefix}_OUTPUT_COUNT {output_count}
#define {prefix}_MAX_RANK {max_rank}

/* Elements in row-major order, with no gaps. Of `shape`, only as many sizes count as the tensor has axes. */
typedef struct {{
  void *data;
  int64_t shape[{prefix}_MAX_RANK];
}} {name}_tensor;

/*
 * Runs the model, which only reads the inputs, and allocates the outputs. Any number of threads may call at once.
 *
 * Returns 0, or one of these, and then the data of each output is NULL:
 *    1: a check failed, as when the sizes of an input do not suit the model, or an index is out of range
 *   {abi.LACKS_INSTRUCTIONS}: this CPU lacks instructions that the code needs
 *   {abi.OUT_OF_RANGE}: a pointer is NULL or not aligned, a size is impossible, or TVMLITE_NUM_THREADS is no count
 *   {abi.NO_MEMORY}: there is no memory for a tensor or a stack
 */
int32_t {name}_run(const {name}_tensor *inputs, {name}_tensor *outputs);

/* Gives the state its initial values. If the model has one, the library keeps it between calls, which then take turns.
   A call that fails leaves it as it was. */
void {name}_reset(void);

/* Frees the data of an output, or does nothing with NULL. */
void {name}_free(void *data);

/* Describes the calling thread's last failure. The text is valid until its next. */
const char *{name}_error(void);

/* Sets how many threads share the loops of a call. With 0, TVMLITE_NUM_THREADS or the number of CPUs decides.
   Returns 0, or {abi.OUT_OF_RANGE} if the count is out of range. */
int32_t {name}_set_num_threads(int32_t count);

#ifdef __cplusplus
}}
#endif

#endif
"""


def header_text(name: str, interface: Interface, library: str) -> str:
    inputs, outputs = leaves(interface.params), leaves(interface.result)
    return _HEADER.format(
        abi=abi,
        name=name,
        library=in_comment(library),
        prefix=name.upper(),
        tensors="".join([*_described("inputs", inputs), *_described("outputs", outputs)]),
        input_count=len(inputs),
        output_count=len(outputs),
        # C has no arrays of length 0.
        max_rank=max([1, *(len(info.shape) for info in inputs + outputs)]),
    )


def library_and_layout(header: str) -> tuple[str, list[str]]:
    """Return the file that a header was written for, and the numbers that a program's arrays of tensors follow."""
    found = re.search(r"(?m)^/\* For (.*)$", header)
    return found[1] if found else "", re.findall(r"(?m)^#define \w+_(?:COUNT|RANK) (\d+)$", header)


def _described(array: str, tensors: Sequence[TensorInfo]) -> Iterator[str]:
    for position, info in enumerate(tensors):
        yield f" * {array}[{position}] is {in_comment(str(info))}, held as {abi.c_type_name(info.dtype)}\n"
