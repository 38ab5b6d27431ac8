"""A temporary folder, with the methods that TVM scripts call."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

from tvmlite._core.errors import TVMError
from tvmlite._runtime.disk import AnyPath


class TempDirectory:
    """A new folder that is removed by `remove`, with the last reference, or at exit, unless `keep_for_debug`."""

    def __init__(self, custom_path: AnyPath | None = None, keep_for_debug: bool | None = None) -> None:
        try:
            if custom_path is not None:
                os.mkdir(custom_path)
            self.temp_dir = os.path.abspath(custom_path or tempfile.mkdtemp())
        except OSError as error:
            raise TVMError(f"tempdir: cannot create {error.filename!r}: {error.strerror}") from None
        self._remove = weakref.finalize(self, _remove_if_ours, self.temp_dir, os.getpid())
        if keep_for_debug:
            self._remove.detach()

    @property
    def path(self) -> Path:
        """The folder."""
        return Path(self.temp_dir)

    def relpath(self, name: AnyPath) -> str:
        """Return the path of `name` in the folder."""
        return os.path.join(self.temp_dir, name)

    def listdir(self) -> list[str]:
        """Return the names in the folder."""
        return os.listdir(self.temp_dir)

    def remove(self) -> None:
        """Remove the folder and all that it holds."""
        self._remove()

    def __truediv__(self, name: AnyPath) -> Path:
        return self.path / name

    def __enter__(self) -> "TempDirectory":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _remove_if_ours(folder: str, creator: int) -> None:
    # The child of a fork must leave its parent's folder alone.
    if os.getpid() == creator:
        shutil.rmtree(folder, ignore_errors=True)


def tempdir(custom_path: AnyPath | None = None, keep_for_debug: bool | None = None) -> TempDirectory:
    """Create a temporary folder, at `custom_path` if that is given."""
    return TempDirectory(custom_path, keep_for_debug)
