"""Programs as files that other tools understand, and the way back."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._runtime.disk import AnyPath, Bytes, path_text, read_file, write_atomically
from tvmlite._runtime.exporting import c_api
from tvmlite._runtime.exporting.manifest import KERNELS, Manifest, find_manifests
from tvmlite._runtime.exporting.tar_files import is_tar, untar, wants_tar, write_tar
from tvmlite._runtime.file_format import MAGIC, is_sealed
from tvmlite._runtime.platform import PLATFORM
from tvmlite._runtime.program import Program
from tvmlite._runtime.toolchain import compiler_for, create_shared

Linker = Callable[..., object]

_OBJECTS = PLATFORM.object_format
_HEADER_FORM = {"h": "// "}
_ALIASES = {"obj": "o", "asm": "s"}


def save(program: Program, path: AnyPath, fmt: str = "") -> None:
    """Write the kernels in one format that needs no linker."""
    given = fmt or Path(path_text(path)).suffix.removeprefix(".")
    fmt = _ALIASES.get(given, given)
    comments = _HEADER_FORM if fmt == "h" else {**program.maker.file_forms, **_HEADER_FORM}
    if fmt not in comments:
        forms = tuple(comments)
        raise TVMValueError(
            f"save: expected one of the formats {forms}, got {given!r}. For a shared library, use export_library."
        )
    contents = c_api.header(program).encode() if fmt == "h" else _described(program, fmt)
    write_atomically(path, *KERNELS.seal([contents], comments[fmt]))


def _described(program: Program, form: str) -> bytes:
    return program.maker.render(program.maker.with_manifest(program), form)


def _sealed(image: bytes) -> list[Bytes]:
    return [image] if is_sealed(image) else KERNELS.seal([image])


def check_settings(settings: dict[str, Any]) -> None:
    """Refuse the keywords of `export_library` that the default linker does not take."""
    if unknown := settings.keys() - {"cc", "options"}:
        raise TVMValueError(f"export_library: expected the settings cc and options, got {', '.join(sorted(unknown))}")


def export_library(
    program: Program, path: AnyPath, link: Linker | None, addons: Sequence[AnyPath], settings: dict[str, Any]
) -> None:
    """Write the kernels as a shared library, with a C function for each, or unlinked in a tar file."""
    if link is None:
        check_settings(settings)
    if wants_tar(path, link):
        return write_tar(path, _unlinked(program), addons)
    image = program.code if _OBJECTS.is_shared_library(program.code) else _link(program, link, addons, settings)
    write_atomically(path, *_sealed(image), executable=True)


def _unlinked(program: Program) -> dict[str, list[Bytes]]:
    if program.source is None:
        # It came from a file, so its code describes itself.
        return {"lib0.so" if _OBJECTS.is_shared_library(program.code) else "lib0.o": _sealed(program.code)}
    form = "o" if program.code else "c"
    return {f"lib0.{form}": KERNELS.seal([_described(program, form)], program.maker.file_forms[form])}


def _link(program: Program, link: Linker | None, addons: Sequence[AnyPath], settings: dict[str, Any]) -> bytes:
    if program.options:
        settings = settings | {"options": [*program.options, *(settings.get("options") or ())]}
    if link is None and not settings.get("cc"):
        settings = settings | {"cc": compiler_for(program.cpu, settings.get("options") or ())}
    with tempfile.TemporaryDirectory() as folder:
        kernels = Path(folder, "kernels.o" if program.code else "kernels.c")
        kernels.write_bytes(program.code or program.text().encode())
        interface = Path(folder, "interface.c")
        interface.write_text(c_api.wrappers(program) + Manifest(program, is_exported=True).in_c())
        library = Path(folder, "library.so")
        inputs = [path_text(path) for path in (kernels, interface, *addons)]
        (link or create_shared)(str(library), inputs, **settings)
        return bytes(read_file(library))


@contextmanager
def unpacked(path: AnyPath) -> Iterator[AnyPath]:
    """Give the file to load for `path`: itself, the one file in a tar, or a library linked from what a tar holds."""
    if not is_tar(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        untar(path, folder)
        files = sorted(Path(folder).iterdir())
        try:
            yield files[0] if len(files) == 1 and files[0].suffix != ".c" else _linked(files, Path(folder, "linked.so"))
        except TVMError as error:
            raise TVMError(str(error).replace(folder, path_text(path))) from None


def _linked(files: Sequence[Path], library: Path) -> Path:
    options: list[str] | None = None
    for file in files:
        image, origin = bytes(read_file(file)), repr(str(file))
        for manifest in find_manifests(image, origin):
            KERNELS.check_seal(image, origin)
            options = list(manifest.program.options)
    if options is None:
        raise TVMError(
            f"{str(library.parent)!r} holds no tvmlite kernels: it is cut short, or tvmlite did not write it"
        )
    create_shared(library, files, options)
    return library


def load(path: AnyPath) -> Program:
    """Undo `save` or `export_library`. A library that the user linked may hold several programs, which become one."""
    origin, image = repr(path_text(path)), bytes(read_file(path))
    if is_sealed(image) or image.startswith(MAGIC):
        KERNELS.check_seal(image, origin)
    manifests = find_manifests(image, origin)
    if not manifests:
        raise TVMError(f"{origin} holds no tvmlite kernels: it is cut short (truncated), or tvmlite did not write it")
    # Only a library that the user linked has no seal.
    is_library = _OBJECTS.is_shared_library(image) and _OBJECTS.is_whole(image)
    if not is_library or any(manifest.is_exported for manifest in manifests):
        KERNELS.check_seal(image, origin)
    programs = [manifest.program for manifest in manifests]
    for program in programs:
        if obstacle := program.cpu.obstacle():
            raise TVMError(f"cannot load {origin}: {obstacle}. Build the kernels again for this machine.")
    first = programs[0]
    if not _OBJECTS.is_machine_code(image):
        if b"\n; tvmlite " not in image:
            raise TVMValueError(f"cannot load {origin}: expected a .so, .o or .ll file. Link it with cc.create_shared.")
        image = first.maker.render(replace(first, source=image.decode()), "o")
    functions = {symbol: signature for program in programs for symbol, signature in program.functions.items()}
    cpu = replace(first.cpu, features=frozenset().union(*(program.cpu.features for program in programs)))
    return replace(first, functions=functions, cpu=cpu, code=image)
