"""Kernels as files that other tools understand, and the way back.

Signatures travel inside the code, as a constant string called the manifest. So they survive a link by the user.
"""

import base64
import hashlib
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._core.hooks import hook
from tvmlite._runtime.disk import AnyPath, path_text, read_file, write_atomically
from tvmlite._runtime.exporting import c_api
from tvmlite._runtime.files import MAGIC, FileFormat, is_sealed
from tvmlite._runtime.module import Module
from tvmlite._runtime.platform import PLATFORM
from tvmlite._runtime.program import Program
from tvmlite._runtime.toolchain import create_shared

KERNELS = FileFormat("kernels", 1)
_MANIFEST = re.compile(rb"tvmlite-manifest:([A-Za-z0-9+/]+=*);")
# How the line of the seal starts, in each format.
_COMMENTS = {"o": "", "ll": "; ", "s": "# ", "c": "// ", "h": "// "}
_ALIASES = {"obj": "o", "asm": "s"}


def save(program: Program, path: AnyPath, fmt: str = "") -> None:
    """Write the kernels in one format that needs no linker."""
    given = fmt or Path(path_text(path)).suffix.removeprefix(".")
    fmt = _ALIASES.get(given, given)
    formats = ("o", "ll", "s", "h") if program.language == "llvm" else ("c", "h")
    if fmt not in formats:
        raise TVMValueError(
            f"save: expected one of the formats {formats}, got {given!r}. For a shared library, use export_library."
        )
    contents: str | bytes
    if fmt == "h":
        contents = c_api.header(program)
    elif fmt == "c":
        contents = program.text() + _c_manifest(program, exported=False)
    else:
        contents = _self_describing_llvm(program)
        if fmt != "ll":
            contents = hook("emit_llvm")(contents, program.target, "obj" if fmt == "o" else "asm")
    data = contents.encode() if isinstance(contents, str) else contents
    write_atomically(path, *KERNELS.seal([data], _COMMENTS[fmt]))


def export_library(
    program: Program,
    path: AnyPath,
    link: Callable[..., Any] | None,
    addons: Sequence[AnyPath],
    settings: dict[str, Any],
) -> None:
    """Write the kernels as a shared library, with a C function for each."""
    if link is None and (unknown := settings.keys() - {"cc", "options"}):
        raise TVMValueError(f"export_library: expected the settings cc and options, got {', '.join(sorted(unknown))}")
    path = path_text(path)
    image = (
        program.code
        if PLATFORM.object_format.is_shared_library(program.code)
        else _link(program, link, addons, settings)
    )
    write_atomically(path, *([image] if is_sealed(image) else KERNELS.seal([image])), executable=True)


def _link(
    program: Program, link: Callable[..., Any] | None, addons: Sequence[AnyPath], settings: dict[str, Any]
) -> bytes:
    if program.options:
        settings = settings | {"options": [*program.options, *(settings.get("options") or ())]}
    with tempfile.TemporaryDirectory() as folder:
        kernels = Path(folder, "kernels.o" if program.code else "kernels.c")
        kernels.write_bytes(program.code or program.text().encode())
        interface = Path(folder, "interface.c")
        interface.write_text(c_api.wrappers(program) + _c_manifest(program, exported=True))
        library = Path(folder, "library.so")
        inputs = [path_text(path) for path in (kernels, interface, *addons)]
        (link or create_shared)(str(library), inputs, **settings)
        return bytes(read_file(library))


def load_module(path: AnyPath, fmt: str = "") -> Module:
    """Load what `export_library` wrote, an object file or LLVM text from `save`, or a library linked from those.

    The contents decide the format, so `fmt` is not needed. A file holds machine code: load only those that you trust.
    """
    origin, image = repr(path_text(path)), bytes(read_file(path))
    if is_sealed(image) or image.startswith(MAGIC):
        KERNELS.check_seal(image, origin)
    manifests = [_read_manifest(text, origin) for text in _MANIFEST.findall(image)]
    if not manifests:
        raise TVMError(f"{origin} holds no tvmlite kernels: it is cut short (truncated), or tvmlite did not write it")
    # Only a library that the user linked has no seal.
    if (
        not PLATFORM.object_format.is_shared_library(image)
        or not PLATFORM.object_format.is_whole(image)
        or any(found["exported"] for found in manifests)
    ):
        KERNELS.check_seal(image, origin)
    programs = [Program.from_description(found, b"") for found in manifests]
    for program in programs:
        if obstacle := program.cpu.obstacle():
            raise TVMError(f"cannot load {origin}: {obstacle}. Build the kernels again for this machine.")
    first = programs[0]
    if not PLATFORM.object_format.is_machine_code(image):
        if b"\n; tvmlite " not in image:
            raise TVMValueError(f"cannot load {origin}: expected a .so, .o or .ll file. Link it with cc.create_shared.")
        image = hook("emit_llvm")(image.decode(), first.target, "obj")
    functions = {symbol: signature for program in programs for symbol, signature in program.functions.items()}
    cpu = replace(first.cpu, features=frozenset().union(*(program.cpu.features for program in programs)))
    return Module(replace(first, functions=functions, cpu=cpu, code=image))


def _manifest(program: Program, exported: bool) -> tuple[str, str]:
    """Return a symbol that no other manifest has, and the manifest."""
    archive = KERNELS.pack(program.describe() | {"source": None, "exported": exported})
    symbol = f"tvmlite_manifest_{hashlib.sha256(archive).hexdigest()[:16]}"
    return symbol, f"tvmlite-manifest:{base64.b64encode(archive).decode()};"


def _read_manifest(text: bytes, origin: str) -> dict[str, Any]:
    try:
        archive = base64.b64decode(text)
    except ValueError:
        raise TVMError(f"{origin} is altered or corrupt: its list of kernels cannot be read") from None
    return KERNELS.unpack(archive, origin)[0]


def _c_manifest(program: Program, exported: bool) -> str:
    symbol, text = _manifest(program, exported)
    return f'\nconst char {symbol}[] = "{text}";\n'


def _self_describing_llvm(program: Program) -> str:
    """Return the LLVM text with a manifest, and with no global symbol that another module's file could also have."""
    from tvmlite._runtime.llvm import binding

    text = program.text()
    unique = hashlib.sha256(repr((text, program.functions)).encode("utf-8", "backslashreplace")).hexdigest()[:16]
    renamed = {symbol: f"tvmlite_code_{unique}_{index}" for index, symbol in enumerate(program.functions)}
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        for value in (*module.functions, *module.global_variables):
            if value.name in renamed:
                value.name = renamed[value.name]
            elif not value.is_declaration and value.linkage == binding.Linkage.external:
                value.linkage = "internal"
        text = str(module)
    functions = {renamed[symbol]: signature for symbol, signature in program.functions.items()}
    symbol, manifest = _manifest(replace(program, functions=functions), exported=False)
    return f'{text}\n@{symbol} = constant [{len(manifest)} x i8] c"{manifest}"\n'
