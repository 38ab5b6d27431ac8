"""The folder that `TVMLITE_CACHE_DIR` names: archives by key, for one user and any number of processes.

Each entry is one file, which gets its name when it is whole, so nothing needs a lock. An entry may vanish at any
time, and no fault of the folder is an error.
"""

import os
import re
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tvmlite._core.errors import TVMError
from tvmlite._runtime.disk import Bytes
from tvmlite._runtime.file_format import Blob, FileFormat

MOST_BYTES = 4 << 30
# A small file counts as this large, which bounds the number of files too.
_LEAST_BYTES = 1 << 20
_ENTRY = FileFormat("cache entry", 2, by_crc=True)
_SUFFIX = ".tvmlite-cache"
# An entry, or a draft of one, which a process that was killed may have left.
_OUR_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{16})?" + re.escape(_SUFFIX))


class Store:
    """A key is a SHA-256 digest in hexadecimal."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @staticmethod
    def from_environment() -> "Store | None":
        """Return the user's store, if they have asked for one."""
        folder = os.environ.get("TVMLITE_CACHE_DIR")
        return Store(Path(folder)) if folder else None

    def get(self, key: str) -> tuple[Any, list[memoryview]] | None:
        """Return the header and the blobs that this user put under `key`, if they are still there and whole."""
        path = self._folder / f"{key}{_SUFFIX}"
        with suppress(OSError, TVMError), open(path, "rb", opener=_open_plainly) as file:
            # An entry may hold machine code.
            status = os.fstat(file.fileno())
            if not _is_own_file(status) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                return None
            (own_key, header), blobs = _ENTRY.load_open_file(file.fileno(), repr(str(path)))
            # A new time of writing would make all who have the entry mapped check it again.
            with suppress(OSError):
                os.utime(file.fileno(), ns=(time.time_ns(), status.st_mtime_ns))
            return (header, blobs) if own_key == key else None
        return None

    def put(self, key: str, header: object, blobs: Sequence[Blob] = ()) -> None:
        """Keep a JSON `header` and some bytes or arrays, if the folder can take them."""
        chunks = _ENTRY.chunks([key, header], blobs)
        if sum(map(len, chunks)) <= MOST_BYTES:
            with suppress(OSError):
                self._make_folder()
                self._write(key, chunks)
                self._drop_oldest()

    def _make_folder(self) -> None:
        for folder in (*reversed(self._folder.parents), self._folder):
            if not folder.exists():
                folder.mkdir(0o700, exist_ok=True)

    def _write(self, key: str, chunks: list[Bytes]) -> None:
        # Unlike `write_atomically`, this neither follows a link nor takes over the permissions of an old file.
        draft = self._folder / f"{key}.{os.urandom(8).hex()}{_SUFFIX}"
        try:
            with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
                file.writelines(chunks)
            draft.replace(self._folder / f"{key}{_SUFFIX}")
        finally:
            draft.unlink(missing_ok=True)

    def _drop_oldest(self) -> None:
        files = []
        for name in filter(_OUR_NAME.fullmatch, os.listdir(self._folder)):
            with suppress(FileNotFoundError):
                if _is_own_file(status := os.lstat(self._folder / name)):
                    files.append((status.st_atime_ns, max(status.st_size, _LEAST_BYTES), name))
        total = 0
        for _, size, name in sorted(files, reverse=True):
            total += size
            if total > MOST_BYTES:
                (self._folder / name).unlink(missing_ok=True)


def _open_plainly(path: str, flags: int) -> int:
    """Follow no link, and do not wait for the other end of a pipe."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _is_own_file(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_uid == os.geteuid()
