"""Compiles C to LLVM text with clang."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._runtime.disk import AnyPath, write_atomically
from tvmlite._runtime.llvm import binding
from tvmlite._runtime.toolchain import run_compiler

_OLDEST_CLANG = 6


def find_clang(required: bool = True) -> list[str]:
    """Return the paths of the installed clangs. The first is the newest that is not ahead of our LLVM, if any is."""
    names = [f"clang-{version}" for version in range(binding.llvm_version_info[0], _OLDEST_CLANG - 1, -1)] + ["clang"]
    paths = [path for name in names if (path := shutil.which(name))]
    if required and not paths:
        raise TVMError("cannot find clang: expected `clang` or `clang-<version>` on the path")
    return paths


def create_llvm(
    inputs: AnyPath | Sequence[AnyPath],
    output: AnyPath | None = None,
    options: Sequence[str] | None = None,
    cc: AnyPath | None = None,
) -> str:
    """Return the LLVM text of source files or source texts, and write it to `output` if that is given.

    A text is C++ if it says `extern "C"`, and otherwise C.
    """
    sources = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not sources:
        raise TVMValueError("create_llvm: expected at least one source, got none")
    texts = [_compile(os.fspath(source), options or (), cc or find_clang()[0]) for source in sources]
    text = texts[0] if len(texts) == 1 else _link(texts)
    if output is not None:
        write_atomically(output, text.encode())
    return text


def _compile(source: str, options: Sequence[str], cc: AnyPath) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path, result = Path(source), Path(folder, "output.ll")
        if not os.path.isfile(source):
            path = Path(folder, "input.cc" if 'extern "C"' in source else "input.c")
            path.write_text(source, "utf-8")
        run_compiler([*options, "-S", "-emit-llvm", "-o", result, path], cc)
        return result.read_text("utf-8")


def _link(texts: Sequence[str]) -> str:
    try:
        with binding.create_context() as context, binding.parse_assembly(texts[0], context) as module:
            for text in texts[1:]:
                module.link_in(binding.parse_assembly(text, context))
            return str(module)
    except RuntimeError as error:
        raise TVMError(f"create_llvm: cannot link the sources: {error}") from None
