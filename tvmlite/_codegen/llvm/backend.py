"""Kernels to programs through LLVM, with a cache of machine code."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from tvmlite._codegen.backends import Backend
from tvmlite._codegen.llvm import machine_code
from tvmlite._codegen.llvm.imports import Import, load_import, texts_to_link
from tvmlite._codegen.llvm.known_lanes import use_known_lanes
from tvmlite._codegen.llvm.lane_factors import take_factors_from_lanes
from tvmlite._codegen.llvm.machine_code import Compilation, Job
from tvmlite._codegen.llvm.masked_terms import mask_padded_terms
from tvmlite._codegen.llvm.module import ModuleText
from tvmlite._codegen.llvm.narrow_lanes import narrow_lanes
from tvmlite._codegen.llvm.plain_loops import vectorize_plain_loops
from tvmlite._codegen.llvm.statements import emit_kernel
from tvmlite._codegen.llvm.values import quote
from tvmlite._codegen.queries import imported_sources
from tvmlite._core.errors import TVMError
from tvmlite._core.insulation import insulated
from tvmlite._core.ir.expr import StringImm
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.stmt import AttrStmt
from tvmlite._core.ir.walk import rewrite
from tvmlite._core.phases import phase
from tvmlite._core.run.thread_pool import num_threads
from tvmlite._core.workers import Workers
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._runtime.cpu import Cpu
from tvmlite._runtime.exporting.manifest import Manifest
from tvmlite._runtime.llvm import LOCK
from tvmlite._runtime.program import Program
from tvmlite._runtime.signature import Signature
from tvmlite._targets.target import Target, as_target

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

    recipe: Callable[[], bytes]
    target: Target
    signatures: dict[str, Signature]
    job: Job
    user_intrinsics: list[str]
    is_trusted: bool

    def compile(self) -> bytes:
        is_all_ours = self.is_trusted and not self.user_intrinsics and not self.job.imports
        if is_all_ours:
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
        source = partial(_named_text, self.job, [signature.name for signature in self.signatures.values()])
        return Program(self.signatures, self.job.cpu, str(self.target), source=source, code=code, recipe=self.recipe)


def _named_text(job: Job, names: list[str]) -> str:
    """The job leaves out the user's names, so that they cannot miss the cache. A reader gets them as a file name."""
    text = re.sub(r"(?m)^(; ModuleID|source_filename) = .*\n", "", machine_code.final_text(job))
    return f"source_filename = {quote(', '.join(names))}\n{text}"


class LlvmBackend(Backend):
    passes = (vectorize_plain_loops, mask_padded_terms, use_known_lanes, narrow_lanes, take_factors_from_lanes)
    source_forms = ("ll", "asm", "s")
    file_forms = {"o": "", "ll": "; ", "s": "# "}

    def compile(self, functions: Sequence[PrimFunc], target: Target) -> Program:
        draft = self._draft(functions, target)
        with phase("llvm"):
            code = _cache.get(draft.job) or draft.compile()
            _cache.add(draft.job, code)
        return draft.program(code)

    def compile_each(self, functions: Iterable[PrimFunc], target: Target) -> list[Program]:
        """LLVM works on other threads while this one prepares the next function."""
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
                draft = self._draft([function], target)
                drafts.append(draft)
                job = draft.job
                with phase("llvm"):
                    if code := codes.get(job) or _cache.get(job):
                        codes[job] = code
                    elif not draft.is_trusted:
                        codes[job] = draft.compile()
                    elif job not in running:
                        collect_until(2 * threads)
                        running[job] = unfinished.enter_context(Compilation(job))
                        workers.submit(job, running[job].run)
            with phase("llvm"):
                collect_until(0)
        for job, code in codes.items():
            _cache.add(job, code)
        return [draft.program(codes[draft.job]) for draft in drafts]

    @insulated
    def render(self, program: Program, form: str) -> bytes:
        if form == "ll":
            return program.text().encode()
        job = Job((program.text(),), (), program.cpu, optimize=False, level=_usual_level(as_target(program.target)))
        return machine_code.compile_job(job) if form == "o" else machine_code.assembly(job).encode()

    def with_manifest(self, program: Program) -> Program:
        """The text also keeps no global symbol that another program's file could have."""
        text = program.text()
        unique = hashlib.sha256(repr((text, program.functions)).encode("utf-8", "backslashreplace")).hexdigest()[:16]
        renamed = {symbol: f"tvmlite_code_{unique}_{index}" for index, symbol in enumerate(program.functions)}
        program = replace(program, functions=dict(zip(renamed.values(), program.functions.values())))
        symbol, manifest = Manifest(program).spelled()
        constant = f'@{symbol} = constant [{len(manifest)} x i8] c"{manifest}"'
        return replace(program, source=f"{machine_code.exporting_only(text, renamed)}\n{constant}\n")

    def _draft(self, functions: Sequence[PrimFunc], target: Target) -> _Draft:
        kernels = self.prepare(functions, target)
        with phase("emit"):
            sources = [source for kernel in kernels.values() for source in imported_sources(kernel.body, "import_llvm")]
            imports = {source: load_import(source) for source in dict.fromkeys(sources)}
            modules, optimize = _emit(kernels, target, list(imports.values()))
            texts = tuple(module.text() for module in modules)
            imported = texts_to_link(imports.values())
            is_plain = all(module.is_trusted for module in modules)
            cpu = _cpu_for(target, texts + imported, is_plain and not imported)
            job = Job(texts, imported, cpu, optimize, _level(target, modules))
        signatures = {
            symbol: module.reports.complete(kernels[symbol].signature) for symbol, module in zip(kernels, modules)
        }
        is_trusted = target.machine.is_familiar and is_plain
        intrinsics = [call for module in modules for call in module.user_intrinsics]
        whole = [_holding(imports, function) if imports else function for function in functions]
        return _Draft(partial(self.recipe_of, whole), target, signatures, job, intrinsics, is_trusted)


def _holding(imports: Mapping[str, Import], function: PrimFunc) -> PrimFunc:
    """Return `function` with the text of each import. On another machine its file may be missing, or differ."""

    def with_text(note: AttrStmt) -> AttrStmt | None:
        if note.attr_key == "pragma_import_llvm" and isinstance(note.value, StringImm):
            return AttrStmt(note.node, note.attr_key, imports[note.value.value].text, note.body)
        return None

    return rewrite(function, AttrStmt, with_text)


def _cpu_for(target: Target, texts: Sequence[str], is_all_ours: bool) -> Cpu:
    """Return all that LLVM gets of the target's CPU. So the code holds no instruction that it does not ask for."""
    wanted = [change.lstrip("+") for change in target.mattr]
    narrowed = target.machine.cpu.for_own_text if is_all_ours else target.machine.cpu.for_llvm_text
    return narrowed("\n".join(texts), wanted)


def _emit(
    kernels: dict[str, LoweredKernel], target: Target, imports: Sequence[Import]
) -> tuple[list[ModuleText], bool]:
    """Return a module for each kernel, and whether to run LLVM's optimiser on them."""

    def emit(is_final: bool) -> list[ModuleText]:
        return [emit_kernel(kernel, symbol, target, imports, is_final) for symbol, kernel in kernels.items()]

    must_optimize = bool(imports) if target.opt_level is None else target.opt_level >= 2
    if not must_optimize:
        # The emitter's counters suit x86's addresses.
        modules = emit(is_final=target.machine.is_x86)
        if target.opt_level is not None or not _is_worth_optimizing(modules):
            return modules, False
    return emit(is_final=False), True


def _is_worth_optimizing(modules: Sequence[ModuleText]) -> bool:
    is_scalar = any(module.scalar_work > max(_MIN_SCALAR_WORK, module.other_work / 4) for module in modules)
    return is_scalar and sum(module.size for module in modules) <= _MAX_OPTIMIZED_SIZE


def _level(target: Target, modules: Sequence[ModuleText]) -> int:
    """Return the level of LLVM's code generator."""
    if target.opt_level is not None:
        return target.opt_level
    return _usual_level(target) if max(module.largest_function for module in modules) <= _MAX_SCHEDULED_SIZE else 0


def _usual_level(target: Target) -> int:
    # Level 2 orders the instructions once more, which an x86 does for itself.
    return 1 if target.machine.is_x86 else 2


BACKEND = LlvmBackend()
