"""The C of an exported model: `model_library.c`, with the tables that describe this one."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from tvmlite._codegen.c.syntax import string_literal
from tvmlite._core.array_types import STORED_AS
from tvmlite._core.run.staging import ALIGNMENT
from tvmlite._deploy.vm.executable import Executable
from tvmlite._deploy.vm.interface import TensorInfo, leaves
from tvmlite._runtime.exporting.c_runtime import self_contained
from tvmlite._runtime.exporting.cpu_check import cpu_check
from tvmlite._runtime.platform import PLATFORM
from tvmlite._runtime.signature import Signature

_HUGE_PAGE = 2 << 20
_TABLES = """\
#pragma GCC visibility push(default)
{header}
#pragma GCC visibility pop
#define PUBLIC(name) {name}_##name

{cpu_check}
__asm__({embedding});

#pragma GCC visibility push(hidden)
extern const char tvmlite_archive[];
{prototypes}
#pragma GCC visibility pop

static State states[] = {{{states}}};

static const Model model = {{
  .code.words = (const int64_t *)(tvmlite_archive + {words}),
  .code.routines = {routines},
  .code.constants = {constants},
  .code.kernels = {kernels},
  .code.kernel_count = {kernel_count},
  .code.most_slots = {most_slots},
  .entry = {entry},
  .result_registers = {result_registers},
  .inputs = {inputs},
  .outputs = {outputs},
  .input_count = {input_count},
  .output_count = {output_count},
  .takes_seeds = {takes_seeds},
  .messages = {messages},
  .first_messages = {first_messages},
  .culprits = {culprits},
}};
"""


class Archive(NamedTuple):
    """The file of a saved model, and where in it the words of the code and each constant start."""

    path: Path
    words: int
    constants: Sequence[int]


def source_text(
    executable: Executable, entry: str, name: str, header: str, archive: Archive, symbols: Sequence[str]
) -> str:
    """Return all the C of a library, whose kernels have these `symbols`."""
    routine, interface = executable.exported[entry]
    inputs, outputs = leaves(interface.params), leaves(interface.result)
    signatures = [next(iter(program.functions.values())) for program in executable.programs]
    templates = [executable.messages, *map(_templates, signatures)]
    initial_state = archive.constants[len(archive.constants) - len(interface.state) :]
    tables = _TABLES.format(
        header=header,
        name=name,
        cpu_check=cpu_check(executable.cpu),
        embedding=string_literal(_embedding(archive.path)),
        prototypes="\n".join(f"int32_t {symbol}(Slot *, Runtime *);" for symbol in symbols),
        states=", ".join([*map(_state, interface.state, initial_state), "{0}"]),
        words=archive.words,
        routines=_array("int64_t", (number for row in executable.routines for number in row)),
        constants=_array("void *const", (f"tvmlite_archive + {start}" for start in archive.constants)),
        kernels=_array("LinkedKernel", (f"{{.function = {symbol}}}" for symbol in symbols)),
        kernel_count=len(symbols),
        most_slots=max((len(signature.params) + len(signature.symbols) for signature in signatures), default=0),
        entry=routine,
        result_registers=sum(1 + len(info.shape) for info in leaves((interface.result, interface.state))),
        inputs=_array("Port", map(_port, inputs)),
        outputs=_array("Port", map(_port, outputs)),
        input_count=len(inputs),
        output_count=len(outputs),
        takes_seeds=int(interface.takes_seeds),
        messages=_array("char *const", (string_literal(template) for group in templates for template in group)),
        first_messages=_array("int", accumulate(map(len, templates))),
        culprits=_array("Culprit", [*(f"{{{a}, {s}, {string_literal(n)}}}" for a, s, n in executable.culprits), "{0}"]),
    )
    return self_contained(Path(__file__).with_name("model_library.c")).replace("#include <tables.h>", tables)


def _embedding(path: Path) -> str:
    # The system can then map large weights in huge pages, which is worth the padding.
    alignment = _HUGE_PAGE if path.stat().st_size >= 8 * _HUGE_PAGE else ALIGNMENT
    return PLATFORM.embedding.format(symbol="tvmlite_archive", file=string_literal(str(path)), alignment=alignment)


def _templates(signature: Signature) -> list[str]:
    name = signature.name.replace("{", "{{").replace("}", "}}")
    return [f"{name}: {check}" for check in signature.checks]


def _port(info: TensorInfo) -> str:
    return f"{{{string_literal(repr(info.name))}, {len(info.shape)}, {STORED_AS[info.dtype].itemsize}}}"


def _state(info: Any, start: int) -> str:
    size, shape = math.prod(info.shape) * STORED_AS[info.dtype].itemsize, _array("int64_t", info.shape)
    return f"{{.initial = tvmlite_archive + {start}, .rank = {len(info.shape)}, .shape = {shape}, .bytes = {size}}}"


def _array(element_type: str, items: Iterable[object]) -> str:
    lines = "".join(f"    {item},\n" for item in items)
    return f"(const {element_type}[]){{\n{lines}  }}" if lines else "NULL"
