"""The file of a model, and the files beside it that hold its data."""

import os
import stat
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from tvmlite._core.errors import TVMValueError
from tvmlite._runtime.disk import read_open_file, reason_of


class Span(NamedTuple):
    """Some bytes of the file that a model calls `location`, or with None, of its own."""

    location: str | None
    start: int
    size: int


class ModelFile(NamedTuple):
    """Whoever reads a part of the model shows it to `on_read`. So the cache learns what was truly compiled."""

    path: Path
    on_read: Callable[[Span, memoryview], object] = lambda span, data: None

    def read(self) -> memoryview:
        """Return the contents of the model's own file."""
        try:
            mode = self.path.stat().st_mode
            if stat.S_ISREG(mode):
                with self.path.open("rb") as file:
                    data = read_open_file(file.fileno(), once=True)
        except (OSError, ValueError) as error:
            raise TVMValueError(f"cannot read the file: {reason_of(error)}") from None
        if not stat.S_ISREG(mode):
            raise TVMValueError(f"expected a model file, got {'a folder' if stat.S_ISDIR(mode) else 'a special file'}")
        self.on_read(Span(None, 0, len(data)), data)
        return data

    def locate(self, location: str) -> Path | None:
        """Return the file at `location`, or None if that, or a link on the way, leads out of the model's folder."""
        # This parser takes both kinds of slash, and models are written on Windows too.
        relative = PureWindowsPath(location)
        if relative.anchor or os.path.normpath(relative.as_posix()).split("/")[0] == "..":
            return None
        file = Path(os.path.realpath(self.path.parent / relative.as_posix()))
        # In Hugging Face's cache the model and its data are both links into one other folder.
        folders = os.path.realpath(self.path.parent), os.path.dirname(os.path.realpath(self.path))
        return file if any(map(file.is_relative_to, folders)) else None
