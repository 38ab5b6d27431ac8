"""The source file of an exported model: its kernels, its constants, and the function that runs the steps."""

import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tvmlite._codegen.c.kernels import KernelUnit, StaticKernel
from tvmlite._codegen.c.statements import WORKSPACE_ALIGNMENT
from tvmlite._codegen.c.syntax import c_literal, c_type
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._deploy.firmware.header import Header
from tvmlite._deploy.firmware.straight_line import Step, StraightLine, Value
from tvmlite._deploy.planner import Block, lifetimes, place
from tvmlite._graph.ir.nodes import Op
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
    is_plain = flat.dtype.kind in "iu" and flat.itemsize <= 2
    texts = [str(value) if is_plain else c_literal(value, dtype) for value in flat.tolist()] or ["0"]
    step = _VALUES_PER_LINE[flat.itemsize]
    lines = "".join(f"    {', '.join(texts[n : n + step])},\n" for n in range(0, len(texts), step))
    return f"static const {c_type(dtype)} {identifier}[{len(texts)}] = {{\n{lines}}};"


class CProgram:
    """A straight line of steps as C. Status n, unless a driver gave it, means `failures[n - 1]`."""

    def __init__(self, header: Header, line: StraightLine, offloaded: Collection[Op], sources: Sequence[str]) -> None:
        self._header, self._unit = header, KernelUnit(prefix=f"{header.name}_")
        self.failures: list[str] = []
        for source in dict.fromkeys(sources):
            self._unit.add_source(source)
        self._kernels: dict[Any, tuple[StaticKernel, int]] = {}
        for step in line.steps:
            if step.key not in self._kernels:
                self._add_kernel(step, is_offloaded=step.calls[-1].op in offloaded)
        self._constants: dict[tuple[str, bytes], tuple[str, np.ndarray]] = {}
        self._arguments: dict[Value, str] = {}
        for argument in (*header.inputs, *header.outputs):
            self._unit.dtypes.add(get_dtype(argument.value.dtype))
            if argument.value.storage.constant is None:
                self._arguments.setdefault(argument.value.storage, argument.identifier)
        self._offsets, size = self._plan(line.steps)
        # C has no empty array to give as a workspace.
        self.workspace_bytes = max(size, WORKSPACE_ALIGNMENT)
        self._statements = [*(self._call(number, step) for number, step in enumerate(line.steps)), *self._copies()]
        self.constant_bytes = sum(array.nbytes for _, array in self._constants.values())

    def _add_kernel(self, step: Step, is_offloaded: bool) -> None:
        inputs, outputs = step.define()
        function = lower_to_function(schedule_for_c(outputs), [*inputs, *outputs], step.name, lanes=1)
        # The names of an accelerator and its handler are the user's text.
        operators = "offloaded" if is_offloaded else re.sub(r"\W", "_", step.name, flags=re.ASCII)
        name = f"{self._header.name}_kernel{len(self._kernels)}_{operators}"
        kernel = self._unit.add_static(function, name, returns_status=is_offloaded)
        self._kernels[step.key] = kernel, 0 if is_offloaded else len(self.failures)
        self.failures += [] if is_offloaded else [re.sub(r"\{\d+\}", "...", check) for check in kernel.checks]

    def _plan(self, steps: Sequence[Step]) -> tuple[dict[Value | int, int], int]:
        """Place the intermediate values, and under its number each step's scratch. Return offsets and their end."""

        def inner(values: Sequence[Value]) -> list[Value]:
            return [v.storage for v in values if v.storage.constant is None and v.storage not in self._arguments]

        spans = lifetimes([(inner(step.inputs), inner(step.outputs)) for step in steps])
        blocks: dict[Value | int, Block] = {value: Block(value.nbytes, *span) for value, span in spans.items()}
        for number, step in enumerate(steps):
            blocks[number] = Block(self._kernels[step.key][0].workspace_bytes, number, number)
        offsets, size = place(list(blocks.values()), WORKSPACE_ALIGNMENT)
        return dict(zip(blocks, offsets)), size

    def _pointer(self, value: Value) -> str:
        storage = value.storage
        if storage.constant is not None:
            new = f"{self._header.name}_constant{len(self._constants)}", storage.constant
            return self._constants.setdefault((storage.dtype, storage.constant.tobytes()), new)[0]
        return self._arguments.get(storage) or f"({c_type(value.dtype)} *)(void *)(memory + {self._offsets[storage]})"

    def _call(self, number: int, step: Step) -> str:
        kernel, earlier_failures = self._kernels[step.key]
        pointers = [self._pointer(value) for value in (*step.inputs, *step.outputs)]
        call = kernel.call(pointers, f"memory + {self._offsets[number]}")
        if not kernel.can_fail:
            return f"{call};"
        return f"if ((status = {call}) != 0) return status{f' + {earlier_failures}' if earlier_failures else ''};"

    def _copies(self) -> Iterator[str]:
        """Fill the outputs that no step writes: an input, a constant, or another output again."""
        for output in self._header.outputs:
            if output.size and (source := self._pointer(output.value)) != output.identifier:
                yield f"for (long i = 0; i < {output.size}; ++i) {output.identifier}[i] = {source}[i];"

    def _overlap_check(self, uses_workspace: bool) -> Iterator[str]:
        """Compare each array that is written with each that follows it. The differences wrap."""
        written = {a.identifier: a.value.nbytes for a in self._header.outputs if a.size}
        if uses_workspace:
            written["workspace"] = self.workspace_bytes
        sizes = written | {a.identifier: a.value.nbytes for a in self._header.inputs if a.size}
        if written and len(sizes) > 1:
            yield f"const uintptr_t starts[] = {{{', '.join(f'(uintptr_t){name}' for name in sizes)}}};"
            yield f"static const uintptr_t bytes[] = {{{', '.join(map(str, sizes.values()))}}};"
            yield f"for (int i = 0; i < {len(written)}; ++i)"
            yield f"    for (int j = i + 1; j < {len(sizes)}; ++j)"
            yield "        if (starts[j] - starts[i] < bytes[i] || starts[i] - starts[j] < bytes[j])"
            yield f"            return {OVERLAPS};"

    def text(self) -> str:
        header = self._header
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
