"""Links a model into one shared library.

The library holds the kernels' object code as it is, the runtime, and in a section of its own the file that `save` would
write. The runtime finds the bytecode and the weights in that file, where the loader has mapped it, and `tvmlite.load`
reads the same.
"""

import os
import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._deploy.c_sources import check_name, require_replaceable, sealed_source
from tvmlite._deploy.vm.executable import MODEL, Executable, model_chunks
from tvmlite._deploy.vm.library.header import header_text, library_and_layout
from tvmlite._deploy.vm.library.tables import Archive, source_text
from tvmlite._runtime.disk import AnyPath, path_text, read_file, reason_of, replace_files, write_atomically
from tvmlite._runtime.exporting.kernel_files import Linker, check_settings
from tvmlite._runtime.file_format import MAGIC, blob_starts
from tvmlite._runtime.platform import PLATFORM
from tvmlite._runtime.program import Program
from tvmlite._runtime.toolchain import check_compiler, compiler_for, run_compiler

# With these, a link adds code that makes the whole calling program take subnormal floats for zero.
_FLUSHING = ("-Ofast", "-ffast-math", "-funsafe-math-optimizations")


def export_library(
    executable: Executable, entry: str, path: AnyPath, name: str, cc: AnyPath | None, options: Sequence[str] | None
) -> None:
    """Write the library, and `name`.h beside it. On an error, write neither."""
    library = Path(path_text(path))
    header = header_beside(library, name)
    linker = _Linker(executable, cc, _checked_options(options))
    declarations = header_text(name, executable.exported[entry][1], library.name)
    _spare_other_library(header, declarations, library)
    try:
        image = linker.link(entry, name, declarations)
        # The link may have been long.
        require_replaceable(header.parent, [header.name])
        is_new = not library.exists()
        replace_files({str(header): sealed_source(declarations), str(library): MODEL.seal([image])})
        if is_new:
            _make_executable(library)
    except OSError as error:
        raise TVMError(f"cannot write {str(library)!r} and its header: {reason_of(error)}") from None


def export_without_header(
    executable: Executable,
    entry: str,
    path: AnyPath,
    link: Linker | None,
    addons: Sequence[AnyPath],
    settings: dict[str, Any],
) -> None:
    """Write the library alone, given the arguments of TVM's `export_library`."""
    if link:
        linker = _Linker(executable, None, [], addons, partial(link, **settings))
    else:
        check_settings(settings)
        linker = _Linker(executable, settings.get("cc"), _checked_options(settings.get("options")), addons)
    declarations = header_text("net", executable.exported[entry][1], Path(path_text(path)).name)
    try:
        image = linker.link(entry, "net", declarations)
    except OSError as error:
        raise TVMError(f"cannot write {path_text(path)!r}: {reason_of(error)}") from None
    write_atomically(path, *MODEL.seal([image]), executable=True)


def header_beside(library: Path, name: str) -> Path:
    """Return the path of the header, after the checks that should not wait for long work."""
    check_name(name)
    header = library.parent / f"{name}.h"
    if not os.path.isdir(library.parent) or "\0" in library.name:
        raise TVMValueError(f"cannot write {str(library)!r}: no such folder")
    if os.path.realpath(library) == os.path.realpath(header):
        raise TVMValueError(f"cannot write {str(library)!r}: that is where the library's header goes")
    require_replaceable(header.parent, [header.name])
    return header


def _spare_other_library(header: Path, declarations: str, library: Path) -> None:
    """A program that took this header for another library would read and write its tensors at the wrong places."""
    if not header.exists():
        return
    (other, layout), (own, new_layout) = map(library_and_layout, (header.read_text("utf-8"), declarations))
    if other != own and layout != new_layout and (header.parent / other).is_file():
        raise TVMValueError(
            f"cannot write {str(library)!r}: {header.name} is the header of {other}, which has other tensors. "
            "Give this library another name for its functions, or another folder"
        )


def _checked_options(options: object) -> list[str]:
    if options is not None and not isinstance(options, list | tuple):
        raise TVMTypeError(f"export_library: expected a list of options for the C compiler, got {options!r}")
    return list(map(path_text, options or ()))


def _refuse_callbacks(programs: Sequence[Program]) -> None:
    for program in programs:
        if callbacks := next(iter(program.functions.values())).callbacks:
            raise TVMValueError(
                f"a library cannot hold the kernel {program.name!r}: it calls the Python function {callbacks[0].name!r}"
            )


def _compiler(executable: Executable, cc: AnyPath | None, options: Sequence[str]) -> AnyPath | None:
    """Machine code decides which compiler will do. For C, one that the user names decides what the library is for."""
    if not cc:
        return compiler_for(executable.cpu, options)
    if any(program.code for program in executable.programs):
        check_compiler(cc, executable.cpu, options)
    return cc


def _write_archive(executable: Executable, entry: str, path: Path) -> Archive:
    chunks = model_chunks(executable, entry)
    with path.open("wb") as file:
        file.writelines(chunks)
    # The first blob is the code, and the last are the constants.
    starts = blob_starts(chunks)
    return Archive(path, starts[0], starts[len(starts) - len(executable.arrays) :])


def _make_executable(path: Path) -> None:
    """Let those who can read a file run it, as a linker would."""
    mode = path.stat().st_mode
    path.chmod(mode | (mode & 0o444) >> 2)


class _Linker:
    """Makes a library's bytes in a temporary folder. `users_link(output, inputs)` takes the compiler's place."""

    def __init__(
        self,
        executable: Executable,
        cc: AnyPath | None,
        options: Sequence[str],
        addons: Sequence[AnyPath] = (),
        users_link: Linker | None = None,
    ) -> None:
        _refuse_callbacks(executable.programs)
        self._executable, self._options, self._addons, self._users_link = executable, options, addons, users_link
        self._cc = None if users_link else _compiler(executable, cc and path_text(cc), options)

    def link(self, entry: str, name: str, declarations: str) -> memoryview:
        executable = self._executable
        with tempfile.TemporaryDirectory() as folder:
            objects = [Path(folder, f"kernel_{number}.o") for number in range(len(executable.programs))]
            symbols = list(map(self._write_kernel, executable.programs, objects, count()))
            archive = _write_archive(executable, entry, Path(folder, "model.tvmlite"))
            source, library = Path(folder, "source.c"), Path(folder, "library.so")
            source.write_text(source_text(executable, entry, name, declarations, archive, symbols), "utf-8")
            self._link_files(str(library), list(map(path_text, [*_as_c(source), *objects, *self._addons])))
            image = read_file(library)
        files = PLATFORM.object_format
        if not (files.is_shared_library(image) and files.section_starting_with(image, MAGIC)):
            raise TVMError(f"expected a shared library with a section for the model, but got none with {self._options}")
        return image

    def _write_kernel(self, program: Program, path: Path, number: int) -> str:
        """Return the kernel's symbol in the library. In their own programs, all have the same."""
        suffix = f"_{number}"
        code = PLATFORM.object_format.with_private_symbols(program.code or self._compile(program, path), suffix)
        if code is None:
            raise TVMValueError(
                f"a model's library is for 64-bit little-endian {PLATFORM.name}, got code for {program.cpu.triple}"
            )
        path.write_bytes(code)
        return next(iter(program.functions)) + suffix

    def _link_files(self, library: str, inputs: list[str]) -> None:
        if self._users_link:
            self._users_link(library, inputs)
            return
        # Clang leaves a sanitizer's own functions for the program to define.
        is_sanitized = any(option.startswith("-fsanitize") for option in self._options)
        flags = [*PLATFORM.link_flags, "-O2", *([] if is_sanitized else [PLATFORM.no_undefined_flag])]
        options = [option for option in self._options if option not in _FLUSHING]
        run_compiler([*flags, "-o", library, *inputs, *options, "-lm"], self._cc)

    def _compile(self, program: Program, path: Path) -> bytes:
        source = path.with_suffix(".c")
        source.write_text(program.text(), "utf-8")
        flags = ["-c", "-fPIC", *program.options, *self._options, "-fno-lto"]
        run_compiler([*flags, "-o", path, *_as_c(source)], self._cc)
        return path.read_bytes()


def _as_c(source: Path) -> list[AnyPath]:
    """Return the arguments that make even a compiler of C++ take a file as C."""
    return ["-xc", source, "-xnone"]
