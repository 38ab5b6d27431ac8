"""LLVM text to object code: parsing, linking, the optimiser if it is wanted, and code generation."""

import ctypes
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from llvmlite.binding import ffi, newpassmanagers

from tvmlite._codegen.machine import known_features
from tvmlite._codegen.reports import SYMBOL_PREFIX
from tvmlite._codegen.target import as_target
from tvmlite._core.errors import TVMError
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.llvm import LOCK, binding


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


def compile_job(job: Job) -> bytes:
    """Return the object code of `job`."""
    with ExitStack() as resources:
        return start_job(job, resources)()


def start_job(job: Job, resources: ExitStack) -> Callable[[], bytes]:
    """Parse `job`, and return a function that does the rest. Any thread may call that while `resources` is open."""
    machine = resources.enter_context(_target_machine(job.cpu, job.level))
    module = _parse(job, machine, resources)
    run_passes = _passes(job, machine, module, resources)

    def finish() -> bytes:
        run_passes()
        return _emit_object(machine, module)

    return finish


def final_text(job: Job) -> str:
    """Return the text that the code of `job` is generated from."""
    if len(job.kernels) == 1 and not job.imports and not job.optimize:
        return job.kernels[0]
    with ExitStack() as resources:
        machine = resources.enter_context(_target_machine(job.cpu, job.level))
        module = _parse(job, machine, resources)
        _passes(job, machine, module, resources)()
        return str(module)


def emit_llvm(text: str, target: str, fmt: str) -> str | bytes:
    """Generate "asm" or "obj" from a `final_text`."""
    job = Job((text,), (), as_target(target)._machine.cpu, False, 2)
    if fmt == "obj":
        return compile_job(job)
    with ExitStack() as resources:
        machine = resources.enter_context(_target_machine(job.cpu, job.level))
        return machine.emit_assembly(_parse(job, machine, resources))


def verify(job: Job) -> None:
    """Raise an error if LLVM finds fault with `job`. What we emit ourselves needs no such check."""
    with ExitStack() as resources:
        module = _parse(job, resources.enter_context(_target_machine(job.cpu, job.level)), resources)
        with _as_tvm_error():
            module.verify()


def compile_apart(job: Job) -> bytes:
    """Compile in another process, because LLVM aborts on an instruction that the target lacks."""
    command = [sys.executable, "-c", f"import {__name__} as module; module._serve()"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    try:
        child = subprocess.run(command, input=pickle.dumps(job), capture_output=True, env=environment)
    except OSError as error:
        raise TVMError(f"cannot start {sys.executable} to run LLVM: {error}") from None
    if child.returncode:
        lines = child.stderr.decode(errors="replace").strip().splitlines()
        raise TVMError("\n".join(lines[:6]) or f"LLVM ended with status {child.returncode}")
    return child.stdout


def _serve() -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    job = pickle.load(sys.stdin.buffer)
    try:
        verify(job)
        sys.stdout.buffer.write(compile_job(job))
    except TVMError as error:
        sys.exit(str(error))


@contextmanager
def _as_tvm_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TVMError(str(error).strip()) from None


@lru_cache(maxsize=8)
def _idle_machines(cpu: Cpu, level: int) -> list[Any]:
    return []


@contextmanager
def _target_machine(cpu: Cpu, level: int) -> Iterator[Any]:
    """Lend a target machine. A new one costs as much as a small kernel, and each serves one thread at a time."""
    idle = _idle_machines(cpu, level)
    with LOCK:
        machine = idle.pop() if idle else _new_machine(cpu, level)
    try:
        yield machine
    finally:
        idle.append(machine)


def _new_machine(cpu: Cpu, level: int) -> Any:
    features = [f"+{name}" for name in sorted(cpu.features)]
    if cpu.triple.partition("-")[0] == host_cpu().triple.partition("-")[0]:
        # The CPU's name implies features of its own. The code must use none but those that it records.
        features[:0] = [f"-{name}" for name in known_features() if name not in cpu.features]
    else:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    with _as_tvm_error():
        target = binding.Target.from_triple(cpu.triple)
        return target.create_target_machine(cpu.name, ",".join(features), level, "pic", "small")


def _parse(job: Job, machine: Any, resources: ExitStack) -> Any:
    # A context never frees the types and constants that it has seen, so each job has its own.
    context = resources.enter_context(binding.create_context())
    with machine.target_data as data:
        header = f'target datalayout = "{data}"\ntarget triple = "{job.cpu.triple}"\n'
    with _as_tvm_error():
        module, *others = (
            resources.enter_context(binding.parse_assembly(header + text, context))
            for text in job.kernels + job.imports
        )
        for other in others:
            module.link_in(other)
    for function in module.functions if job.imports else ():
        if not function.is_declaration and not function.name.startswith(SYMBOL_PREFIX):
            function.linkage = "internal"
            function.add_function_attribute("alwaysinline")
    return module


def _passes(job: Job, machine: Any, module: Any, resources: ExitStack) -> Callable[[], None]:
    if not job.optimize:
        return lambda: None
    options = resources.enter_context(binding.create_pipeline_tuning_options(speed_level=2))
    options.loop_vectorization = options.loop_interleaving = True
    builder = resources.enter_context(binding.create_pass_builder(machine, options))
    manager = resources.enter_context(builder.getModulePassManager())
    # llvmlite's own close() misses this method, and would leak the whole pipeline.
    resources.callback(lambda: (newpassmanagers.NewPassManager._dispose(manager), manager.detach()))
    return lambda: _unlocked("RunNewModulePassManager")(manager, module, builder)


def _emit_object(machine: Any, module: Any) -> bytes:
    error = ctypes.c_char_p()
    buffer = _unlocked("TargetMachineEmitToMemory")(machine, module, 1, ctypes.byref(error))
    if not buffer:
        raise TVMError(f"LLVM cannot make object code: {error.value!r}")
    try:
        return ctypes.string_at(_unlocked("GetBufferStart")(buffer), _unlocked("GetBufferSize")(buffer))
    finally:
        _unlocked("DisposeMemoryBuffer")(buffer)


def _unlocked(name: str) -> Any:
    """Return a function of llvmlite without its lock. LLVM needs none between jobs that share no object."""
    return getattr(ffi.lib, f"LLVMPY_{name}")._cfn
