"""Keeps compiled models on disk, under a digest of all that decided them. Finding one imports no compiler or reader.

Only a reader can tell which external data a model needs. So under the key of the model's own file lies either the
compiled model, or a list of those spans, whose digests then complete the key.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from tvmlite._core.errors import TVMError
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.transform.passes import PassContext
from tvmlite._deploy.fingerprints import FilePart, NoFingerprint, compiler_versions, digests, fingerprint
from tvmlite._deploy.records import applied_records
from tvmlite._deploy.store import Store
from tvmlite._deploy.vm.executable import Executable
from tvmlite._frontends.common.extras import extra_version
from tvmlite._frontends.common.files import ModelFile, Span
from tvmlite._frontends.formats import Format, format_of, format_of_contents, format_of_file
from tvmlite._targets.target import Target, TargetLike, as_target

# What a request may raise if it has no key. Compiling then reports whatever is wrong with it.
_NO_KEY = (TVMError, OSError, ValueError, RecursionError)
# What was read of some files, and its digest.
_Reads = list[tuple[Span, str]]


def load_or_compile(
    store: Store, compile: Callable[[object], Executable], source: object, options: object, target: TargetLike | None
) -> Executable:
    """Return `compile(source)`, which also depends on `options` and `target`, from the store if it is there."""
    request = None
    with suppress(*_NO_KEY):
        request = _Request(store, source, options, as_target(target))
        if found := request.load():
            return found
    if request is None:
        return compile(source)
    executable = compile(request.source)
    with suppress(*_NO_KEY):
        request.keep(executable)
    return executable


class _Request:
    """One call of `tvmlite.compile`. Its result is kept under the bytes that were read, whatever the files hold."""

    def __init__(self, store: Store, source: object, options: object, target: Target) -> None:
        self._store, self.source = store, source
        self._reads: _Reads = []
        self._format: Format | None = None
        model: object = None
        if isinstance(source, IRModule):
            model = source
        elif isinstance(source, str | os.PathLike):
            self.source = ModelFile(Path(os.fsdecode(source)), self._note)
            self._format = format_of_file(self.source.path)
        elif isinstance(source, bytes | bytearray | memoryview):
            # The caller may change a buffer between the digest and the compiler's reading.
            model = self.source = bytes(source)
            self._format = format_of_contents(model)
        else:
            self._format = format_of(source)
            model = self._format.serialize(source)
        self._versions = _versions(self._format)
        # Constants are computed on this machine, whatever the target.
        targets = list(map(_target_facts, (target, as_target(None), as_target("llvm"))))
        self._settings = fingerprint([self._versions, _context_facts(), targets, options, model])

    def _note(self, span: Span, data: memoryview) -> None:
        self._reads += zip([span], digests([data]))

    def _key(self, reads: _Reads) -> str:
        return fingerprint([self._settings, reads])

    def load(self) -> Executable | None:
        """Return the model that was compiled from what the files hold at present, if the store has it."""
        file = self.source if isinstance(self.source, ModelFile) else None
        reads = _read(file, [Span(None, 0, file.path.stat().st_size)]) if file else []
        entry = self._store.get(self._key(reads))
        if entry and file and "spans" in entry[0]:
            reads += _read(file, [Span(*fields) for fields in entry[0]["spans"]])
            entry = self._store.get(self._key(reads))
        if entry is None:
            return None
        executable = Executable.from_archive(*entry)
        executable.link_if_native()
        return executable

    def keep(self, executable: Executable) -> None:
        """Store what `source` was compiled to, unless the compiler changed meanwhile."""
        if _versions(self._format) != self._versions:
            return
        self._store.put(self._key(self._reads), *executable.to_archive())
        if external := [span for span, _ in self._reads[1:]]:
            self._store.put(self._key(self._reads[:1]), {"spans": external})


def _read(file: ModelFile, spans: list[Span]) -> _Reads:
    paths: dict[str | None, Path] = {None: file.path}
    for location in {span.location for span in spans if span.location is not None}:
        if (path := file.locate(location)) is None or not path.is_file():
            raise NoFingerprint(f"the model has no file {location!r}")
        paths[location] = path
    return list(zip(spans, digests([FilePart(paths[location], start, size) for location, start, size in spans])))


def _versions(row: Format | None) -> list[object]:
    reader = row and [row.name, row.package and extra_version(row.package, row.name)]
    return [*compiler_versions(), reader]


def _context_facts() -> Mapping[str, object]:
    """A user's passes, in `config`, have no fingerprint."""
    context = PassContext.current()
    if context.instruments or type(context) is not PassContext:
        raise NoFingerprint("a user's code watches the passes")
    if applied_records():
        raise NoFingerprint("a tuning log decides the kernels")
    return vars(context)


def _target_facts(target: Target) -> list[object]:
    machine, cpu = target.machine, target.machine.cpu
    return [str(target), cpu.triple, cpu.name, sorted(cpu.features), machine.l1_bytes, machine.l2_bytes]
