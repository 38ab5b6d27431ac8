"""The system's C compiler. Only the "c" target, `export_library` and `contrib` need one."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence

from tvmlite._core.errors import TVMError
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.disk import AnyPath, path_text, read_file, write_atomically
from tvmlite._runtime.platform import PLATFORM

_USUAL_COMPILERS = ("cc", "gcc", "clang")
_CROSS_COMPILER = re.compile(r"(\w+-linux-gnu\w*)-(gcc|g\+\+)")


def find_compiler() -> list[str] | None:
    """Return the command in $CC, or else the first usual compiler on the path."""
    if command := shlex.split(os.environ.get("CC", "")):
        return command
    return next(([name] for name in _USUAL_COMPILERS if shutil.which(name)), None)


def compiler_for(cpu: Cpu, options: Sequence[str] = ()) -> str | None:
    """Return the usual cross compiler for `cpu`, or None if the default compiler will do."""
    wanted = _architecture(cpu.triple)
    if wanted == host_cpu().architecture or (find_compiler() and _architecture_of(None, options) == wanted):
        return None
    return _cross_compiler(cpu)


def check_compiler(cc: AnyPath, cpu: Cpu, options: Sequence[str] = ()) -> None:
    """Refuse a compiler that cannot link code for `cpu`."""
    wanted, found = _architecture(cpu.triple), _architecture_of(cc, options)
    if found != wanted:
        raise TVMError(
            f"the code is for {wanted}, but the C compiler {os.fspath(cc)!r} is for {found}. "
            f"Name another, such as {_cross_compiler(cpu)}, or compile for a target with -mtriple={found}-linux-gnu"
        )


def _architecture(triple: str) -> str:
    """Return the start of a triple, as GNU tools spell it."""
    name = triple.partition("-")[0]
    return "aarch64" if name == "arm64" else re.sub(r"^(armv|thumb).*", "arm", name)


def _architecture_of(cc: AnyPath | None, options: Sequence[str]) -> str:
    return _architecture(run_compiler([*options, "-dumpmachine"], cc).strip())


def _cross_compiler(cpu: Cpu) -> str:
    return f"{_architecture(cpu.triple)}-linux-{cpu.triple.partition('-linux-')[2] or 'gnu'}-gcc"


def _where_to_get(compiler: str) -> str:
    cross = _CROSS_COMPILER.fullmatch(compiler)
    return f". Debian and Ubuntu have it in the package {cross[2]}-{cross[1].replace('_', '-')}" if cross else ""


def run_compiler(arguments: Iterable[AnyPath], cc: AnyPath | None = None) -> str:
    """Run `cc`, or the default compiler, and return what it prints. A failure is a TVMError with its own words."""
    compiler = [os.fspath(cc)] if cc else find_compiler()
    if compiler is None:
        raise TVMError(f"expected a C compiler ({', '.join(_USUAL_COMPILERS)}, or $CC), but none is installed")
    command = [*compiler, *(os.fspath(argument) for argument in arguments)]
    try:
        finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        reason = f"{error.strerror}{_where_to_get(compiler[0])}"
        raise TVMError(f"cannot run the C compiler {compiler[0]!r}: {reason}") from None
    if finished.returncode:
        raise TVMError(f"compilation failed: {shlex.join(command)}\n{finished.stdout}{finished.stderr}".rstrip())
    return finished.stdout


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
