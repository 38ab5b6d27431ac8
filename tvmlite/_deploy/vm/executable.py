"""A compiled module as data: bytecode, machine code and constants. It needs no compiler to run.

Its file has a JSON header and no pickle. Loading generates no code, and the weights stay in the buffer that was read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.run.thread_pool import OwnThreads
from tvmlite._core.run.vm import Invoker, LinkedCode
from tvmlite._deploy.vm.interface import InfoTree, Interface, leaves, numpy_dtype
from tvmlite._runtime.disk import AnyPath, path_text
from tvmlite._runtime.file_format import Blob, FileFormat
from tvmlite._runtime.measuring.tuning_report import TuningReport
from tvmlite._runtime.program import Program

MODEL = FileFormat("model", 2)


class LinkedRoutine:
    """One routine of an executable. It takes a caller's arguments, and gives a flat list of arrays."""

    def __init__(self, linked: LinkedCode, number: int, interface: Interface) -> None:
        def formats(tree: InfoTree) -> list[tuple[numpy.dtype, int]]:
            return [(numpy_dtype(info.dtype), len(info.shape)) for info in leaves(tree)]

        self.interface = interface
        self._run = Invoker(linked, number, formats(interface.params), formats(interface.result)).run
        self._is_flat = not any(isinstance(param, tuple) for param in interface.params)

    def __call__(
        self,
        args: tuple[object, ...],
        named: Mapping[str, object],
        timings: numpy.ndarray | None = None,
        threads: OwnThreads | None = None,
    ) -> list[numpy.ndarray]:
        if named or len(args) != len(self.interface.names):
            args = self.interface.in_order(args, named)
        results = self._run(args, timings, threads) if self._is_flat else None
        if results is None:
            results = self._run(self.interface.arrays(args), timings, threads)
        assert results is not None
        return results


@dataclass(eq=False, repr=False)
class Executable:
    """What `relay.vm.compile` returns. Give it to a `runtime.vm.VirtualMachine`."""

    words: numpy.ndarray
    # The start and the register count of each routine, and the number and the interface of those with a name.
    routines: Sequence[tuple[int, int]]
    exported: dict[str, tuple[int, Interface]]
    # For each kernel, its code and the type of its result.
    programs: Sequence[Program]
    kernel_results: Sequence[str]
    arrays: Sequence[numpy.ndarray]
    messages: Sequence[str]
    tuning: TuningReport | None = None
    _linked: LinkedCode | None = field(default=None, init=False)

    def link(self) -> LinkedCode:
        if self._linked is None:
            entries = [program.link()[0] for program in self.programs]
            self._linked = LinkedCode(self.words, self.routines, entries, self.arrays, self.messages)
        return self._linked

    def link_if_native(self) -> None:
        """Link at once, unless the code is for another CPU. Such code can still be saved."""
        if not any(program.cpu.obstacle() for program in self.programs[:1]):
            self.link()

    def to_archive(self) -> tuple[dict[str, object], list[Blob]]:
        """Return a JSON header and blobs."""
        objects = {code: number for number, code in enumerate(dict.fromkeys(p.code for p in self.programs))}
        header = {
            "functions": self.routines,
            "exported": {name: [number, face.to_json()] for name, (number, face) in self.exported.items()},
            "kernels": [[objects[program.code], program.describe()] for program in self.programs],
            "kernel_results": self.kernel_results,
            "messages": self.messages,
            "object_count": len(objects),
            "tuning": self.tuning and self.tuning.to_json(),
        }
        return header, [self.words, *objects, *self.arrays]

    @staticmethod
    def from_archive(header: Mapping[str, Any], blobs: Sequence[memoryview]) -> "Executable":
        """Undo `to_archive`."""
        code, *blobs = blobs
        programs = [Program.from_description(description, blobs[number]) for number, description in header["kernels"]]
        words, results = numpy.frombuffer(code, "int64"), header["kernel_results"]
        exported = {name: (number, Interface.from_json(face)) for name, (number, face) in header["exported"].items()}
        arrays = [numpy.frombuffer(blob, "uint8") for blob in blobs[header["object_count"] :]]
        tuning = TuningReport.from_json(header["tuning"]) if header.get("tuning") else None
        return Executable(words, header["functions"], exported, programs, results, arrays, header["messages"], tuning)

    def routine(self, name: str) -> LinkedRoutine:
        if name not in self.exported:
            raise TVMValueError(f"there is no function {name!r}, only {list(self.exported)}")
        return LinkedRoutine(self.link(), *self.exported[name])

    @property
    def globals(self) -> list[str]:
        """The names of the functions that can be invoked."""
        return list(self.exported)

    @property
    def primitive_ops(self) -> list[str]:
        """The names of the kernels, shape functions included."""
        return [program.name for program in self.programs]

    def __reduce__(self) -> NoReturn:
        raise TVMTypeError("a compiled graph cannot be pickled: use model.save(path) and tvmlite.load(path)")

    def __repr__(self) -> str:
        return f"<Executable of {', '.join(self.exported)}: {len(self.programs)} kernels>"


def write_model(path: AnyPath, executable: Executable, entry: str) -> None:
    header, blobs = executable.to_archive()
    MODEL.save(path, {"entry": entry, **header}, blobs)


def read_model(path: AnyPath) -> tuple[Executable, str]:
    header, blobs = MODEL.load(path)
    executable = Executable.from_archive(header, blobs)
    for cpu in dict.fromkeys(program.cpu for program in executable.programs):
        if obstacle := cpu.obstacle():
            raise TVMError(f"cannot load {path_text(path)!r}: {obstacle}. Compile the model again on this machine")
    executable.link()
    return executable, header["entry"]
