"""Kernels to programs through LLVM, with a cache of machine code."""

import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from tvmlite._codegen.llvm import machine_code
from tvmlite._codegen.llvm.imports import load_import
from tvmlite._codegen.llvm.machine_code import Compilation, Job
from tvmlite._codegen.llvm.plain_loops import vectorize_plain_loops
from tvmlite._codegen.llvm.statements import emit_kernel
from tvmlite._codegen.llvm.values import quote
from tvmlite._codegen.queries import imported_sources
from tvmlite._core.errors import TVMError
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.phases import phase
from tvmlite._core.run.thread_pool import num_threads
from tvmlite._core.workers import Workers
from tvmlite._lower.kernel import prepare_kernel
from tvmlite._runtime.abi import KERNEL_PREFIX
from tvmlite._runtime.cpu import host_cpu
from tvmlite._runtime.llvm import LOCK
from tvmlite._runtime.program import Program
from tvmlite._runtime.signature import Signature
from tvmlite._targets.target import Target

MAX_CACHE_BYTES = 16 << 20
_MAX_THREADS = 4  # One Python thread cannot feed more.
# Instructions run in scalar loops. With fewer, a call takes about as long as getting to it.
_MIN_SCALAR_WORK = 256
# With more instructions in a program LLVM's optimiser takes seconds, and so does its better code generator with
# more in one function.
_MAX_OPTIMIZED_SIZE = 5_000
_MAX_SCHEDULED_SIZE = 50_000


class CodeCache:
    """Object code by job. What was used longest ago goes first."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._size = capacity, 0
        self._entries: dict[Job, bytes] = {}

    def get(self, job: Job) -> bytes | None:
        with LOCK:
            code = self._entries.pop(job, None)
            if code is not None:
                self._entries[job] = code
        return code

    def add(self, job: Job, code: bytes) -> None:
        with LOCK:
            if job not in self._entries:
                self._entries[job] = code
                self._size += job.size + len(code)
            while self._size > self._capacity:
                oldest = next(iter(self._entries))
                self._size -= oldest.size + len(self._entries.pop(oldest))


_cache = CodeCache(MAX_CACHE_BYTES)


@dataclass
class _Draft:
    """A program that lacks only its code."""

    functions: Sequence[PrimFunc]
    target: Target
    signatures: dict[str, Signature]
    job: Job
    user_intrinsics: list[str]
    is_trusted: bool

    @property
    def is_all_ours(self) -> bool:
        return self.is_trusted and not self.user_intrinsics and not self.job.imports

    def compile(self) -> bytes:
        if self.is_all_ours:
            return machine_code.compile_job(self.job)
        try:
            if not self.is_trusted:
                return machine_code.compile_apart(self.job)
            return machine_code.compile_job(self.job, verifies=True)
        except TVMError as error:
            name, calls = next(iter(self.signatures.values())).name, ", ".join(dict.fromkeys(self.user_intrinsics))
            subject = f"{name!r}, which calls {calls}," if calls else repr(name)
            raise TVMError(f"LLVM cannot compile {subject} for the target {str(self.target)!r}: {error}") from None

    def program(self, code: bytes) -> Program:
        target = str(self.target)
        source = partial(_named_text, self.job, [signature.name for signature in self.signatures.values()])
        recipe = (tuple(self.functions), target)
        return Program(self.signatures, self.job.cpu, target, language="llvm", source=source, code=code, recipe=recipe)


def _named_text(job: Job, names: list[str]) -> str:
    """The job leaves out the user's names, so that they cannot miss the cache. A reader gets them as a file name."""
    text = re.sub(r"(?m)^(; ModuleID|source_filename) = .*\n", "", machine_code.final_text(job))
    return f"source_filename = {quote(', '.join(names))}\n{text}"


def compile_program(functions: Sequence[PrimFunc], target: Target) -> Program:
    """Compile lowered functions into one program."""
    draft = _draft(functions, target)
    with phase("llvm"):
        code = _cache.get(draft.job) or draft.compile()
        _cache.add(draft.job, code)
    return draft.program(code)


def compile_each(functions: Iterable[PrimFunc], target: Target) -> list[Program]:
    """Compile each function into a program. LLVM works on other threads while this one prepares the next."""
    threads = min(num_threads(), _MAX_THREADS)
    drafts: list[_Draft] = []
    codes: dict[Job, bytes] = {}
    running: dict[Job, Compilation] = {}
    workers: Workers[Job] = Workers(threads)

    def collect_until(most_running: int) -> None:
        while len(running) > most_running:
            job = workers.next_done()
            with running.pop(job) as compilation:
                codes[job] = compilation.object_code()

    # The workers are the first to end, so that no thread still uses what `unfinished` frees after an error.
    with ExitStack() as unfinished, workers:
        for function in functions:
            drafts.append(draft := _draft([function], target))
            job = draft.job
            with phase("llvm"):
                if code := codes.get(job) or _cache.get(job) or (None if draft.is_trusted else draft.compile()):
                    codes[job] = code
                elif job not in running:
                    collect_until(2 * threads)
                    running[job] = unfinished.enter_context(Compilation(job))
                    workers.submit(job, running[job].run)
        with phase("llvm"):
            collect_until(0)
    for job, code in codes.items():
        _cache.add(job, code)
    return [draft.program(codes[draft.job]) for draft in drafts]


def _draft(functions: Sequence[PrimFunc], target: Target) -> _Draft:
    machine = target.machine
    kernels = [prepare_kernel(function, machine.lanes("float32")) for function in functions]
    level = target.attrs.get("opt-level")
    with phase("emit"):
        if level is None or level >= 2:
            kernels = [vectorize_plain_loops(kernel, machine) for kernel in kernels]
        sources = [source for kernel in kernels for source in imported_sources(kernel.body, "import_llvm")]
        imports = [load_import(source) for source in dict.fromkeys(sources)]
        symbols = [f"{KERNEL_PREFIX}{number}" for number in range(len(kernels))]
        modules = [emit_kernel(kernel, symbol, target, imports) for kernel, symbol in zip(kernels, symbols)]
        size = sum(module.size for module in modules)
        largest = max(module.largest_function for module in modules)
        is_scalar = any(module.scalar_work > max(_MIN_SCALAR_WORK, module.other_work / 4) for module in modules)
        optimize = bool(imports) or (is_scalar and size <= _MAX_OPTIMIZED_SIZE) if level is None else level >= 2
        job = Job(
            tuple(module.text() for module in modules),
            tuple(item.text for item in imports),
            machine.cpu,
            optimize,
            level if level is not None else 2 if largest <= _MAX_SCHEDULED_SIZE else 0,
        )
    signatures = {
        symbol: module.reports.complete(kernel.signature) for symbol, module, kernel in zip(symbols, modules, kernels)
    }
    is_trusted = machine.cpu.triple == host_cpu().triple and all(module.is_trusted for module in modules)
    intrinsics = [call for module in modules for call in module.user_intrinsics]
    return _Draft(functions, target, signatures, job, intrinsics, is_trusted)
