"""A compiled module as data: bytecode, machine code and constants. It needs no compiler to run.

Its file has a JSON header and no pickle. Loading leaves the weights in the file, and generates code only on a CPU that
cannot run what the file holds.
"""

import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, cast

import numpy

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.hooks import hook
from tvmlite._core.run.staging import aligned_empty
from tvmlite._core.run.thread_pool import OwnThreads
from tvmlite._core.run.vm import Invoker, LinkedCode
from tvmlite._deploy.vm.interface import SEEDS, InfoTree, Interface, call_seeds, leaves, numpy_dtype
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.disk import AnyPath, Bytes, path_text
from tvmlite._runtime.file_format import Blob, FileFormat, MappedFile
from tvmlite._runtime.measuring.tuning_report import TuningReport
from tvmlite._runtime.program import Program

MODEL = FileFormat("model", 2, by_crc=True)
Results = list[numpy.ndarray] | None


class LinkedRoutine:
    """One routine of an executable. It takes a caller's arguments, and gives a flat list of arrays."""

    def __init__(self, executable: "Executable", number: int, interface: Interface) -> None:
        def formats(tree: InfoTree) -> list[tuple[numpy.dtype, int]]:
            return [(numpy_dtype(info.dtype), len(info.shape)) for info in leaves(tree)]

        self.interface = interface
        inputs = formats((interface.params, interface.state, (SEEDS,) if interface.takes_seeds else ()))
        outputs = formats((interface.result, interface.state))
        invoker, file = Invoker(executable.link(), number, inputs, outputs, interface.caches), executable.file
        self._run: Callable[..., Results] = partial(_run_if_unchanged, file, invoker.run) if file else invoker.run
        if interface.state:
            self._run = _Stream(self._run, executable.initial_state(interface), len(leaves(interface.params)))
        self._takes = invoker.takes
        self._seeds = call_seeds() if interface.takes_seeds else None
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
        seeds = () if self._seeds is None else (next(self._seeds),)
        results = self._run(args + seeds, timings, threads) if self._is_flat else None
        if results is None:
            results = self._run(self.interface.arrays(args, self._takes) + seeds, timings, threads)
        assert results is not None
        return results


class _Stream:
    """Runs calls one at a time, and gives each the state that the one before it made, after its `input_count` inputs.

    No call writes to its inputs, so one that fails leaves the state as it was. So does one that is there to be timed.
    """

    def __init__(self, run: Callable[..., Results], state: Sequence[numpy.ndarray], input_count: int) -> None:
        self._run, self._state, self._input_count = run, state, input_count
        self._lock = threading.Lock()

    def __call__(self, args: tuple[object, ...], timings: numpy.ndarray | None, threads: OwnThreads | None) -> Results:
        inputs, seeds, count = args[: self._input_count], args[self._input_count :], len(self._state)
        with self._lock:
            results = self._run((*inputs, *self._state, *seeds), timings, threads)
            if results is not None and timings is None:
                self._state = results[-count:]
        return results and results[:-count]


def _run_if_unchanged(file: MappedFile, run: Callable[..., Results], *args: object) -> Results:
    """No result comes from weights that another program wrote, before the call or during it."""
    file.check_unchanged()
    results = run(*args)
    file.check_unchanged()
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
    # The system that it is for. Its kernels say so too, if it has any.
    triple: str
    tuning: TuningReport | None = None
    # The file that `arrays` lie in, if they are mapped.
    file: MappedFile | None = None
    # JSON for the graph executor: the name of the module, and the digests of the weights that are built in.
    notes: Mapping[str, Any] = field(default_factory=dict)
    # For each kernel, the nodes of the model that it computes.
    kernel_nodes: Sequence[Sequence[str]] = ()
    # The address of a launch, a status with which it can fail, and the nodes to blame for that.
    culprits: Sequence[tuple[int, int, str]] = ()
    _linked: LinkedCode | None = field(default=None, init=False)

    @property
    def cpu(self) -> Cpu:
        """What all its kernels together need."""
        cpus = [program.cpu for program in self.programs] or [Cpu(self.triple, "generic", frozenset())]
        return replace(cpus[0], features=frozenset().union(*(cpu.features for cpu in cpus)))

    def link(self) -> LinkedCode:
        if self._linked is None:
            entries = [program.link()[0] for program in self.programs]
            self._linked = LinkedCode(self.words, self.routines, entries, self.arrays, self.messages, self.culprits)
        return self._linked

    def link_if_native(self) -> None:
        """Link at once, unless the code is for another CPU. Such code can still be saved."""
        if not any(program.cpu.obstacle() for program in self.programs):
            self.link()

    def to_archive(self) -> tuple[dict[str, object], list[Blob]]:
        """Return a JSON header and blobs. They hold the loop IR too, from which another CPU can rebuild the code."""
        if self.file is not None:
            self.file.check_unchanged()
        recipes = [zlib.compress(program.loop_ir(), 1) for program in self.programs]
        distinct = dict.fromkeys([*(program.code for program in self.programs), *recipes])
        objects = {blob: number for number, blob in enumerate(distinct)}
        header = {
            "functions": self.routines,
            "exported": {name: [number, face.to_json()] for name, (number, face) in self.exported.items()},
            "kernels": [[objects[program.code], program.describe()] for program in self.programs],
            "recipes": [objects[recipe] for recipe in recipes],
            "kernel_results": self.kernel_results,
            "messages": self.messages,
            "triple": self.triple,
            "object_count": len(objects),
            "tuning": self.tuning and self.tuning.to_json(),
            "notes": self.notes,
            "kernel_nodes": self.kernel_nodes,
            "culprits": self.culprits,
        }
        return header, [self.words, *objects, *self.arrays]

    @staticmethod
    def from_archive(header: Mapping[str, Any], blobs: Sequence[memoryview]) -> "Executable":
        """Undo `to_archive`."""
        code, *blobs = blobs
        programs = [Program.from_description(description, blobs[number]) for number, description in header["kernels"]]
        for position, number in enumerate(header.get("recipes", ())):
            programs[position] = replace(programs[position], recipe=partial(_stored_recipe, bytes(blobs[number])))
        words, results = numpy.frombuffer(code, "int64").copy(), header["kernel_results"]
        exported = {name: (number, Interface.from_json(face)) for name, (number, face) in header["exported"].items()}
        arrays = [numpy.frombuffer(blob, "uint8") for blob in blobs[header["object_count"] :]]
        tuning = TuningReport.from_json(header["tuning"]) if header.get("tuning") else None
        file = code.obj if isinstance(code.obj, MappedFile) else None
        routines, messages, triple = header["functions"], header["messages"], header.get("triple", host_cpu().triple)
        extras = tuning, file, header.get("notes", {}), header.get("kernel_nodes", ()), header.get("culprits", ())
        return Executable(words, routines, exported, programs, results, arrays, messages, triple, *extras)

    def _exported_as(self, name: str) -> tuple[int, Interface]:
        if name not in self.exported:
            raise TVMValueError(f"there is no function {name!r}, only {list(self.exported)}")
        return self.exported[name]

    def routine(self, name: str, grows_caches: bool = False) -> LinkedRoutine:
        """Each has a state of its own. Only one that `grows_caches` can give arrays that are strided or read-only."""
        number, interface = self._exported_as(name)
        return LinkedRoutine(self, number, interface if grows_caches else replace(interface, caches=()))

    def initial_state(self, interface: Interface) -> list[numpy.ndarray]:
        pairs = zip(self.arrays[len(self.arrays) - len(interface.state) :], interface.state)
        # Those of a file are plain bytes.
        return [array.ravel().view(numpy_dtype(info.dtype)).reshape(cast(Any, info.shape)) for array, info in pairs]

    @property
    def globals(self) -> list[str]:
        """The names of the functions that can be invoked."""
        return list(self.exported)

    @property
    def primitive_ops(self) -> list[str]:
        """The names of the kernels, shape functions included."""
        return [program.name for program in self.programs]

    def get_function_params(self, func_name: str) -> list[str]:
        """Return the names of a function's parameters."""
        return list(self._exported_as(func_name)[1].names)

    @property
    def mod(self) -> Any:
        """The whole executable as a module, with `export_library`. `VirtualMachine` takes it, also once loaded."""
        return hook("graph_factory")(self, next(iter(self.exported)))

    lib = mod

    def save(self) -> tuple[bytearray, Any]:
        """Return the bytes and the module that `load_exec` takes. Each of them holds everything."""
        return bytearray().join(model_chunks(self, next(iter(self.exported)))), self.mod

    @staticmethod
    def load_exec(bytecode: bytes | bytearray, lib: object = None) -> "Executable":
        """Undo `save`. The bytes hold machine code: load only those that you trust."""
        if not isinstance(bytecode, bytes | bytearray):
            raise TVMTypeError(f"load_exec: expected the bytes that `save` gave, got {type(bytecode).__name__}")
        return model_from_chunks([memoryview(bytecode)], "the executable")[0]

    def __reduce__(self) -> NoReturn:
        raise TVMTypeError("an executable cannot be pickled: pickle or save the model that tvmlite.compile returns")

    def __repr__(self) -> str:
        return f"<Executable of {', '.join(self.exported)}: {len(self.programs)} kernels>"


def model_chunks(executable: Executable, entry: str) -> list[Bytes]:
    """Return the contents of a model's file, in pieces that share the memory of the weights."""
    header, blobs = executable.to_archive()
    return MODEL.chunks({"entry": entry, **header}, blobs)


def model_from_chunks(chunks: Sequence[Bytes], origin: str) -> tuple[Executable, str]:
    """Undo `model_chunks`. The weights are copied, to memory that is aligned and that nobody else can change."""
    pieces = [numpy.frombuffer(chunk, "uint8") for chunk in chunks]
    whole = numpy.concatenate(pieces, out=aligned_empty([sum(map(len, pieces))], numpy.dtype("uint8")))
    return _opened(*MODEL.unpack(whole.data, origin), origin)


def read_model(path: AnyPath) -> tuple[Executable, str]:
    return _opened(*MODEL.load(path), repr(path_text(path)))


def read_model_as_it_is(path: AnyPath) -> tuple[Executable, str]:
    """Return a saved model with the code that its file holds, which this CPU may be unable to run."""
    header, blobs = MODEL.load(path)
    return Executable.from_archive(header, blobs), header["entry"]


def _opened(header: Mapping[str, Any], blobs: Sequence[memoryview], origin: str) -> tuple[Executable, str]:
    executable = Executable.from_archive(header, blobs)
    if foreign := [program for program in executable.programs if program.cpu.obstacle()]:
        native = dict(zip(foreign, _rebuilt(foreign, origin)))
        executable.programs = [native.get(program, program) for program in executable.programs]
    executable.link()
    return executable, header["entry"]


def _stored_recipe(blob: bytes) -> bytes:
    """Return a kernel's loop IR. Earlier files hold that JSON as it is."""
    return blob if blob[:1] in (b"{", b"") else zlib.decompress(blob)


def _rebuilt(programs: Sequence[Program], origin: str) -> list[Program]:
    from tvmlite._deploy.vm.rebuild import rebuilt

    problem = f"cannot load {origin}: {programs[0].cpu.obstacle()}"
    if not all(program.loop_ir() for program in programs):
        cause = "a file of format 1 has no loop IR"
        raise TVMError(f"{problem}. It cannot be rebuilt: {cause}. Compile the model again")
    try:
        return rebuilt(programs)
    except TVMError as error:
        raise TVMError(f"{problem}. It cannot be rebuilt: {error}") from None
