"""The lesser functions of `contrib.cc` and `contrib.utils`."""

import fcntl
from collections.abc import Callable, Sequence
from functools import partial
from shutil import which as which
from typing import Any

from tvmlite._runtime.disk import AnyPath
from tvmlite._runtime.toolchain import create_shared


def cross_compiler(
    compile_func: str | Callable[..., object],
    options: Sequence[str] | None = None,
    output_format: str | None = None,
    get_target_triple: object = None,
    add_files: Sequence[AnyPath] | None = None,
) -> Callable[..., None]:
    """Return an `fcompile` for `export_library`, from a compiler's name or a function like `create_shared`."""
    link = partial(create_shared, cc=compile_func) if isinstance(compile_func, str) else compile_func

    def fcompile(output: AnyPath, objects: Sequence[AnyPath], **settings: Any) -> None:
        settings["options"] = [*(options or ()), *(settings.get("options") or ())]
        link(output, [*objects, *(add_files or ())], **settings)

    return fcompile


class FileLock:
    """Waits until no other process holds the lock on a file, and holds it until `release`."""

    def __init__(self, path: AnyPath) -> None:
        self._file = open(path, "ab")  # noqa: SIM115
        fcntl.lockf(self._file, fcntl.LOCK_EX)

    def release(self) -> None:
        self._file.close()
