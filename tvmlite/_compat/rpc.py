"""TVM's session with another machine, for the one case in which that is this process."""

import os
from functools import partial
from typing import Any

import tvmlite
from tvmlite._core.errors import TVMError, TVMValueError
from tvmlite._runtime.contrib.temp_directory import tempdir
from tvmlite._runtime.disk import AnyPath, path_text, read_file, write_atomically
from tvmlite._runtime.module import load_module


class LocalSession:
    """A private folder for files, and the devices and functions of this process. It opens no socket."""

    cpu, get_function = staticmethod(tvmlite.cpu), staticmethod(tvmlite.get_global_func)
    device = context = staticmethod(tvmlite.device)
    cuda = gpu = staticmethod(partial(tvmlite.device, "cuda"))
    cl = staticmethod(partial(tvmlite.device, "opencl"))

    def __init__(self) -> None:
        self._folder = tempdir()

    def _place_of(self, name: AnyPath) -> str:
        if os.path.basename(name := path_text(name)) != name:
            raise TVMValueError(f"a session knows its files by their base names, got {name!r}")
        return self._folder.relpath(name)

    def upload(self, data: AnyPath | bytearray, target: str | None = None) -> None:
        """Copy a file, or bytes, to the name `target`. A file's default is its base name."""
        if not isinstance(data, bytearray):
            write_atomically(self._place_of(target or os.path.basename(path_text(data))), read_file(data))
        elif target:
            write_atomically(self._place_of(target), memoryview(data))
        else:
            raise TVMValueError("upload: expected a target to name these bytes, got none")

    def download(self, path: AnyPath) -> bytearray:
        return bytearray(read_file(self._place_of(path)))

    def remove(self, path: AnyPath) -> None:
        try:
            os.remove(self._place_of(path))
        except OSError as error:
            raise TVMError(f"cannot remove {path!r}: {error.strerror}") from None

    def load_module(self, path: AnyPath) -> Any:
        """Load an uploaded file by its name. As in TVM, an absolute path needs no upload."""
        return load_module(path if os.path.isabs(path_text(path)) else self._place_of(path))
