"""The system's C compiler. Only the "c" target, `export_library` and `contrib` need one."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence

from tvmlite._core.errors import TVMError
from tvmlite._runtime.disk import AnyPath, path_text, read_file, write_atomically
from tvmlite._runtime.platform import PLATFORM

_USUAL_COMPILERS = ("cc", "gcc", "clang")


def find_compiler() -> list[str] | None:
    """Return the command in $CC, or else the first usual compiler on the path."""
    if command := shlex.split(os.environ.get("CC", "")):
        return command
    return next(([name] for name in _USUAL_COMPILERS if shutil.which(name)), None)


def run_compiler(arguments: Iterable[AnyPath], cc: AnyPath | None = None) -> None:
    """Run `cc`, or the default compiler. A failure is a TVMError with the compiler's own words."""
    compiler = [os.fspath(cc)] if cc else find_compiler()
    if compiler is None:
        raise TVMError(f"expected a C compiler ({', '.join(_USUAL_COMPILERS)}, or $CC), but none is installed")
    command = [*compiler, *(os.fspath(argument) for argument in arguments)]
    try:
        finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise TVMError(f"cannot run the C compiler {compiler[0]!r}: {error.strerror}") from None
    if finished.returncode:
        raise TVMError(f"compilation failed: {shlex.join(command)}\n{finished.stdout}{finished.stderr}".rstrip())


def create_shared(
    output: AnyPath,
    objects: AnyPath | Sequence[AnyPath],
    options: Sequence[str] | None = None,
    cc: AnyPath | None = None,
) -> None:
    """Compile and link object or source files into the shared library `output`."""
    inputs = [objects] if isinstance(objects, str | os.PathLike) else objects
    # A linker would remove the old file first, and with it its permissions.
    with tempfile.TemporaryDirectory() as folder:
        linked = os.path.join(folder, os.path.basename(path_text(output)) or "library.so")
        run_compiler([*PLATFORM.link_flags, "-o", linked, *inputs, *(options or ()), "-lm"], cc)
        write_atomically(output, read_file(linked), executable=True)
