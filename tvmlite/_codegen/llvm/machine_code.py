"""LLVM text to object code: parsing, linking, the optimiser if it is wanted, and code generation."""

import ctypes
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from llvmlite.binding import ffi, newpassmanagers

from tvmlite._core.errors import TVMError
from tvmlite._core.insulation import insulated
from tvmlite._runtime.abi import KERNEL_PREFIX
from tvmlite._runtime.children import python_child
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.llvm import LOCK, binding
from tvmlite._targets.machine import known_features


@dataclass(frozen=True)
class Job:
    """All that decides the object code. It holds none of the user's names, so equal kernels make equal jobs."""

    kernels: tuple[str, ...]
    imports: tuple[str, ...]
    cpu: Cpu
    optimize: bool
    level: int  # Of code generation.

    @property
    def size(self) -> int:
        return sum(map(len, self.kernels + self.imports))


class _ForkGate:
    """Makes `fork` wait until no thread is inside LLVM, whose own locks a child would find held for ever."""

    def __init__(self) -> None:
        self._changed, self._threads = threading.Condition(), 0
        os.register_at_fork(
            before=self._wait, after_in_parent=self._changed.release, after_in_child=self._changed.release
        )

    @contextmanager
    def held_shut(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._changed:
            self._threads += change
            self._changed.notify_all()

    def _wait(self) -> None:
        self._changed.acquire()
        self._changed.wait_for(lambda: not self._threads)


_fork_gate = _ForkGate()


class Compilation(ExitStack):
    """The LLVM objects of one job, which `close` frees. It shares none, so any thread may call `run`."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._buffer, self._error = None, ctypes.c_char_p()
        try:
            self.target_machine = self.enter_context(_target_machine(job.cpu, job.level))
            self.module = self._parse(job)
            self._passes = self._pipeline() if job.optimize else None
        except BaseException:
            self.close()
            raise

    def optimize(self) -> None:
        if self._passes is not None:
            manager, builder = self._passes
            _unlocked("RunNewModulePassManager")(manager, self.module, builder)

    @insulated
    def run(self) -> None:
        """Do the slow work, with neither the GIL nor llvmlite's lock."""
        with _fork_gate.held_shut():
            self.optimize()
            emit = _unlocked("TargetMachineEmitToMemory")
            self._buffer = emit(self.target_machine, self.module, 1, ctypes.byref(self._error))
        if self._buffer:
            self.callback(ffi.lib.LLVMPY_DisposeMemoryBuffer, self._buffer)

    def object_code(self) -> bytes:
        """Return what `run` made."""
        if not self._buffer:
            raise TVMError(f"LLVM cannot make object code: {self._error.value!r}")
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(self._buffer), ffi.lib.LLVMPY_GetBufferSize(self._buffer))

    def _parse(self, job: Job) -> binding.ModuleRef:
        # A context never frees the types and constants that it has seen, so each job has its own.
        context = self.enter_context(binding.create_context())
        with self.target_machine.target_data as layout:
            header = f'target datalayout = "{layout}"\ntarget triple = "{job.cpu.triple}"\n'
        with _as_tvm_error():
            texts = job.kernels + job.imports
            module, *others = (self.enter_context(binding.parse_assembly(header + text, context)) for text in texts)
            for other in others:
                module.link_in(other)
        if job.imports:
            for function in module.functions:
                if not function.is_declaration and not function.name.startswith(KERNEL_PREFIX):
                    function.linkage = "internal"
                    function.add_function_attribute("alwaysinline")
        return module

    def _pipeline(self) -> tuple[binding.ModulePassManager, binding.PassBuilder]:
        options = self.enter_context(binding.create_pipeline_tuning_options(speed_level=2))
        options.loop_vectorization = options.loop_interleaving = True
        builder = self.enter_context(binding.create_pass_builder(self.target_machine, options))
        manager = builder.getModulePassManager()
        # llvmlite's own close() misses this method, and would leak the whole pipeline.
        self.callback(manager.detach)
        self.callback(newpassmanagers.NewPassManager._dispose, manager)
        return manager, builder


def compile_job(job: Job, verifies: bool = False) -> bytes:
    """Return the object code of `job`. What we emit ourselves is valid, but a user's part in it must be verified."""
    with Compilation(job) as compilation:
        if verifies:
            with _as_tvm_error():
                compilation.module.verify()
        compilation.run()
        return compilation.object_code()


@insulated
def final_text(job: Job) -> str:
    """Return the text that the code of `job` is generated from."""
    if len(job.kernels) == 1 and not job.imports and not job.optimize:
        return job.kernels[0]
    with LOCK, Compilation(job) as compilation:
        compilation.optimize()
        return str(compilation.module)


def assembly(job: Job) -> str:
    """Return the code of `job` as text. The optimiser does not run."""
    with Compilation(job) as compilation:
        return compilation.target_machine.emit_assembly(compilation.module)


def exporting_only(text: str, new_names: Mapping[str, str]) -> str:
    """Return LLVM text with some of its symbols renamed, and all the others internal."""
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        for value in (*module.functions, *module.global_variables):
            if value.name in new_names:
                value.name = new_names[value.name]
            elif not value.is_declaration and value.linkage == binding.Linkage.external:
                value.linkage = "internal"
        return str(module)


def compile_apart(job: Job) -> bytes:
    """Compile in another process, because LLVM aborts on an instruction that the target lacks."""
    command, environment = python_child(_serve)
    try:
        child = subprocess.run(command, input=pickle.dumps(job), capture_output=True, env=environment)
    except OSError as error:
        raise TVMError(f"cannot start {sys.executable} to run LLVM: {error}") from None
    if child.returncode:
        lines = child.stderr.decode(errors="replace").strip().splitlines()
        raise TVMError("\n".join(lines[:6]) or f"LLVM ended with status {child.returncode}")
    return child.stdout


def _serve() -> None:
    job = pickle.load(sys.stdin.buffer)
    try:
        sys.stdout.buffer.write(compile_job(job, verifies=True))
    except TVMError as error:
        sys.exit(str(error))


@contextmanager
def _as_tvm_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TVMError(str(error).strip()) from None


@lru_cache(maxsize=8)
def _idle_machines(cpu: Cpu, level: int) -> list[binding.TargetMachine]:
    return []


@contextmanager
def _target_machine(cpu: Cpu, level: int) -> Iterator[binding.TargetMachine]:
    """Lend a target machine. A new one costs as much as a small kernel, and each serves one thread at a time."""
    idle = _idle_machines(cpu, level)
    with LOCK:
        machine = idle.pop() if idle else _new_machine(cpu, level)
    try:
        yield machine
    finally:
        idle.append(machine)


def _new_machine(cpu: Cpu, level: int) -> binding.TargetMachine:
    features = [f"+{name}" for name in sorted(cpu.features)]
    if cpu.architecture == host_cpu().architecture:
        # The CPU's name implies features of its own. The code must use none but those that it records.
        features[:0] = [f"-{name}" for name in known_features() if name not in cpu.features]
    else:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        # Here nothing lists the features to turn off, so take the name that implies none.
        if cpu.architecture == "x86_64":
            cpu = replace(cpu, name="x86-64")
    with _as_tvm_error():
        target = binding.Target.from_triple(cpu.triple)
        return target.create_target_machine(cpu.name, ",".join(features), level, "pic", "small")


def _unlocked(name: str) -> Callable[..., Any]:
    """Return a function of llvmlite without its lock. LLVM needs none between jobs that share no object."""
    return getattr(ffi.lib, f"LLVMPY_{name}")._cfn
