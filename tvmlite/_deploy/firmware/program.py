"""The source file of an exported model: its kernels, its constants, and the function that launches them."""

import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from tvmlite._codegen.c.kernels import KernelUnit, StaticKernel
from tvmlite._codegen.c.statements import WORKSPACE_ALIGNMENT
from tvmlite._codegen.c.syntax import c_type, literal
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._deploy.firmware.header import Header
from tvmlite._deploy.planner import Block, lifetimes, place
from tvmlite._graph.ir.dataflow import Port
from tvmlite._graph.ir.nodes import Constant, Op
from tvmlite._graph.passes.kernels import FusedKernel, Launch, StraightLine
from tvmlite._lower.pipeline import lower_to_function
from tvmlite._runtime.abi import OVERLAPS
from tvmlite._schedule.firmware import schedule_for_c

_VALUES_PER_LINE = {1: 20, 2: 14, 4: 6, 8: 4}


def headers_for(arrays: Iterable[np.ndarray]) -> str:
    """Return the include line that the literals of `arrays` need, if any."""
    is_plain = all(np.isfinite(array).all() for array in arrays if array.dtype.name in ("float32", "float64"))
    return "" if is_plain else "#include <math.h>\n"


def constant_array(identifier: str, array: np.ndarray) -> str:
    """Return the definition of a flat const array. C has no empty array, so that gets one element."""
    dtype, flat = array.dtype.name, array.reshape(-1)
    if dtype in ("float16", "bfloat16", "bool"):
        flat = flat.view(f"uint{8 * flat.itemsize}")
    is_plain, kind = flat.dtype.kind in "iu" and flat.itemsize <= 2, get_dtype(dtype)
    texts = [str(value) if is_plain else literal(value, kind).text for value in flat.tolist()] or ["0"]
    step = _VALUES_PER_LINE[flat.itemsize]
    lines = "".join(f"    {', '.join(texts[n : n + step])},\n" for n in range(0, len(texts), step))
    return f"static const {c_type(dtype)} {identifier}[{len(texts)}] = {{\n{lines}}};"


class Drivers(NamedTuple):
    """Users' C, and the operators that call it: those that stop at a driver's status, and those of a given name."""

    sources: Sequence[str]
    with_status: Collection[Op] = ()
    symbols: Mapping[Op, str] = {}


class CProgram:
    """A straight line of launches as C. Status n, unless a driver gave it, means `failures[n - 1]`."""

    def __init__(self, header: Header, line: StraightLine, drivers: Drivers) -> None:
        self.header, self._line, self._unit = header, line, KernelUnit(prefix=f"{header.name}_")
        self.failures: list[str] = []
        for source in dict.fromkeys(drivers.sources):
            self._unit.add_source(source)
        self._kernels: dict[FusedKernel, tuple[StaticKernel, int]] = {}
        for kernel in dict.fromkeys(launch.kernel for launch in line.launches):
            self._add_kernel(kernel, drivers)
        self._constants: dict[tuple[str, bytes], tuple[str, np.ndarray]] = {}
        self._arguments: dict[Port, str] = {}
        for argument in (*header.inputs, *header.outputs):
            self._unit.dtypes.add(get_dtype(argument.dtype))
            self._arguments.setdefault(line.owner(argument.port), argument.identifier)
        self._offsets, size = self._plan()
        # C has no empty array to give as a workspace.
        self.workspace_bytes = max(size, WORKSPACE_ALIGNMENT)
        self._statements = [*starmap(self._call, enumerate(line.launches)), *self._copies()]
        self.constant_bytes = sum(array.nbytes for _, array in self._constants.values())

    def _add_kernel(self, fused: FusedKernel, drivers: Drivers) -> None:
        op = fused.members[-1].op
        is_offloaded = op in drivers.with_status
        inputs, outputs = fused.define()
        function = lower_to_function(schedule_for_c(outputs), [*inputs, *outputs], fused.name, lanes=1)
        # The names of an accelerator and its handler are the user's text.
        operators = "offloaded" if is_offloaded else re.sub(r"\W", "_", fused.name, flags=re.ASCII)
        name = drivers.symbols.get(op) or f"{self.header.name}_kernel{len(self._kernels)}_{operators}"
        kernel = self._unit.add_static(function, name, returns_status=is_offloaded)
        self._kernels[fused] = kernel, 0 if is_offloaded else len(self.failures)
        if not is_offloaded:
            self.failures += [re.sub(r"\{\d+\}", "...", check) for check in kernel.checks]

    def _plan(self) -> tuple[dict[Port | int, int], int]:
        """Place the inner tensors, and under its number each launch's scratch. Return offsets and their end."""
        launches = self._line.launches
        spans = lifetimes((map(self._line.owner, launch.inputs), launch.outputs) for launch in launches)
        inner = [port for port in spans if port not in self._arguments]
        blocks: dict[Port | int, Block] = {port: Block(port.type.nbytes, *spans[port]) for port in inner}
        for number, launch in enumerate(launches):
            blocks[number] = Block(self._kernels[launch.kernel][0].workspace_bytes, number, number)
        offsets, size = place(list(blocks.values()), WORKSPACE_ALIGNMENT)
        return dict(zip(blocks, offsets)), size

    def _pointer(self, port: Port) -> str:
        owner = self._line.owner(port)
        if isinstance(owner.node, Constant):
            new = f"{self.header.name}_constant{len(self._constants)}", owner.node.array
            return self._constants.setdefault((owner.type.dtype, owner.node.array.tobytes()), new)[0]
        return self._arguments.get(owner) or f"({c_type(port.type.dtype)} *)(void *)(memory + {self._offsets[owner]})"

    def _call(self, number: int, launch: Launch) -> str:
        kernel, earlier_failures = self._kernels[launch.kernel]
        pointers = [self._pointer(port) for port in (*launch.inputs, *launch.outputs)]
        call = kernel.call(pointers, f"memory + {self._offsets[number]}")
        if not kernel.can_fail:
            return f"{call};"
        return f"if ((status = {call}) != 0) return status{f' + {earlier_failures}' if earlier_failures else ''};"

    def _copies(self) -> Iterator[str]:
        """Fill the outputs that no kernel writes: an input, a constant, or another output again."""
        for output in self.header.outputs:
            if output.size and (source := self._pointer(output.port)) != output.identifier:
                yield f"for (long i = 0; i < {output.size}; ++i) {output.identifier}[i] = {source}[i];"

    def _overlap_check(self, uses_workspace: bool) -> Iterator[str]:
        """Compare each array that is written with each that follows it. The differences wrap."""
        written = {a.identifier: a.port.type.nbytes for a in self.header.outputs if a.size}
        if uses_workspace:
            written["workspace"] = self.workspace_bytes
        sizes = written | {a.identifier: a.port.type.nbytes for a in self.header.inputs if a.size}
        if written and len(sizes) > 1:
            yield f"const uintptr_t starts[] = {{{', '.join(f'(uintptr_t){name}' for name in sizes)}}};"
            yield f"static const uintptr_t bytes[] = {{{', '.join(map(str, sizes.values()))}}};"
            yield f"for (int i = 0; i < {len(written)}; ++i)"
            yield f"    for (int j = i + 1; j < {len(sizes)}; ++j)"
            yield "        if (starts[j] - starts[i] < bytes[i] || starts[i] - starts[j] < bytes[j])"
            yield f"            return {OVERLAPS};"

    def texts(self) -> dict[str, str]:
        """Return the header and the source, by the names of their files."""
        name = self.header.name
        return {f"{name}.h": self.header.text(self.workspace_bytes, self.failures), f"{name}.c": self._source()}

    def _source(self) -> str:
        header = self.header
        words = set(re.findall(r"\w+", " ".join(self._statements)))
        parameters = [argument.identifier for argument in (*header.inputs, *header.outputs)]
        statements = [
            "uint8_t *memory = workspace;" if "memory" in words else "(void)workspace;",
            *(["int32_t status;"] if "status" in words else []),
            *(f"(void){name};" for name in parameters if name not in words),
            *self._overlap_check(uses_workspace="memory" in words),
            *self._statements,
            "return 0;",
        ]
        wrap = textwrap.TextWrapper(120, " " * 4, " " * 8, break_long_words=False, break_on_hyphens=False).fill
        headers = headers_for(array for _, array in self._constants.values())
        parts = [
            f'{headers}#include "{header.name}.h"',
            self._unit.text().rstrip(),
            *(constant_array(*constant) for constant in self._constants.values()),
            "\n".join([f"{header.prototype()} {{", *map(wrap, statements), "}"]),
        ]
        return "\n\n".join(parts) + "\n"
