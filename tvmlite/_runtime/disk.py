"""Reads files whole, and writes them so that a reader sees the old or the new, and nobody gains or loses access."""

import mmap
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

import numpy as np

from tvmlite._core.errors import TVMError, TVMTypeError
from tvmlite._core.run.staging import aligned_empty
from tvmlite._runtime.platform import PLATFORM

AnyPath = str | os.PathLike[str]
Bytes = bytes | memoryview
Piece = TypeVar("Piece")
Result = TypeVar("Result")

PIECE_BYTES = 4 << 20  # Checksums depend on it.
_MOST_THREADS = 8
_MOST_LINKS = 40


class TVMFileNotFoundError(TVMError, FileNotFoundError):
    """A file to read does not exist."""


def path_text(path: AnyPath) -> str:
    """Return `path` as a string, or refuse it."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TVMTypeError(f"expected the path of a file, got {type(path).__name__}")
    return os.fsdecode(path)


def reason_of(error: OSError | ValueError) -> str:
    """Return what went wrong, without the number and the path that an OSError prints."""
    return getattr(error, "strerror", None) or str(error)


def read_file(path: AnyPath) -> memoryview:
    """Return the contents of a file, in writable memory that is aligned to 64 bytes."""
    with reading(path) as descriptor:
        return read_open_file(descriptor)


@contextmanager
def reading(path: AnyPath) -> Iterator[int]:
    """Open a regular file, and give its descriptor. An OSError becomes a TVMError that names the file."""
    name = path_text(path)
    if not os.path.exists(name):
        raise TVMFileNotFoundError(f"cannot read {name!r}: no such file")
    if not os.path.isfile(name):
        raise TVMError(f"cannot read {name!r}: it is a folder or a device, not a regular file")
    try:
        with open(name, "rb") as file:
            yield file.fileno()
    except OSError as error:
        raise TVMError(f"cannot read {name!r}: {error.strerror}") from None


class _Pages(mmap.mmap):
    """Memory that is read once, and given back piece by piece."""


def read_open_file(descriptor: int, once: bool = False) -> memoryview:
    """Return what `read_file` does, for a regular file that is open. What is read `once` can go by `move`."""
    size = os.fstat(descriptor).st_size
    if once and size > PIECE_BYTES:
        contents = memoryview(_Pages(-1, size, flags=mmap.MAP_PRIVATE))
    else:
        contents = aligned_empty([size], np.dtype("uint8")).data
    starts = range(0, len(contents), PIECE_BYTES)
    counts = map_pieces(lambda at: os.preadv(descriptor, [contents[at : at + PIECE_BYTES]], at), starts)
    return contents[: sum(counts)]


def move(piece: memoryview, target: np.ndarray) -> None:
    """Copy bytes that are not needed again. If they were read `once`, the pages that hold only them are given back."""
    source = np.frombuffer(piece, "uint8")
    np.copyto(target, source)
    if isinstance(pages := piece.obj, _Pages):
        start = source.ctypes.data - np.frombuffer(pages, "uint8").ctypes.data
        first, end = start + -start % mmap.PAGESIZE, (start + len(piece)) // mmap.PAGESIZE * mmap.PAGESIZE
        if first < end:
            pages.madvise(PLATFORM.discard_advice, first, end - first)


def map_pieces(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """Return `work` of each piece of a file, on several cores. Reading and hashing both release the GIL."""
    if len(pieces) < 2:
        return [work(piece) for piece in pieces]
    from tvmlite._core.workers import Workers

    results: dict[int, Result] = {}

    def run(position: int) -> None:
        results[position] = work(pieces[position])

    with Workers[int](min(PLATFORM.cpu_count(), _MOST_THREADS)) as workers:
        for position in range(len(pieces)):
            workers.submit(position, partial(run, position))
    for _ in pieces:
        workers.next_done()  # It raises what a piece raised.
    return [results[position] for position in range(len(pieces))]


def write_atomically(path: AnyPath, *chunks: Bytes, executable: bool = False) -> None:
    """Write a file so that a reader sees the old one or the new one, and never a part. It keeps its permissions."""
    name = path_text(path)
    try:
        replace_files({name: chunks}, 0o777 if executable else 0o666)
    except (OSError, ValueError) as error:
        raise TVMError(f"cannot write {name!r}: {reason_of(error)}") from None


def replace_files(contents: Mapping[str, Iterable[Bytes]], new_mode: int = 0o666) -> None:
    """Write every file under a temporary name before any gets its own. A new file gets `new_mode` less the umask."""
    drafts: dict[str, str] = {}
    try:
        for name, chunks in contents.items():
            path = _follow_links(name)
            draft = os.path.join(os.path.dirname(path), f".tvmlite-{os.urandom(8).hex()}.tmp")
            drafts[draft] = path
            _write_draft(draft, path, chunks, new_mode)
        for draft, path in drafts.items():
            os.replace(draft, path)
    except BaseException:
        for draft in drafts:
            with suppress(OSError):
                os.remove(draft)
        raise


def _follow_links(path: str) -> str:
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(os.path.dirname(path))
        # /dev/stdout leads here. If its file were replaced, the stream would go on writing to the old one.
        if re.fullmatch(PLATFORM.stream_folders, folder):
            raise OSError("it is an open stream, not a regular file")
        if not os.path.islink(path):
            return os.path.join(folder, os.path.basename(path))
        path = os.path.join(folder, os.readlink(path))
    raise OSError("too many levels of symbolic links")


def _write_draft(draft: str, path: str, chunks: Iterable[Bytes], new_mode: int) -> None:
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError("it is a folder or a device, not a regular file")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else new_mode), "wb") as file:
        file.writelines(chunks)
        file.flush()
        if old:
            _copy_access(path, old, file.fileno())


def _copy_access(path: str, old: os.stat_result, draft: int) -> None:
    """Give `draft` the owner, the group and the permissions of `path`, as far as this user and file system allow."""
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError):
            os.fchown(draft, owner, group)
    new, mode = os.fstat(draft), stat.S_IMODE(old.st_mode)
    # The folder may have handed down a list that the old file did not have.
    with suppress(OSError):
        os.removexattr(draft, PLATFORM.access_list)
    if new.st_uid != old.st_uid:
        mode &= ~stat.S_ISUID
    if new.st_gid == old.st_gid:
        with suppress(OSError):
            os.setxattr(draft, PLATFORM.access_list, os.getxattr(path, PLATFORM.access_list))
    else:
        # Another group gets no more than everyone had.
        everyone = (mode & stat.S_IRWXO) << 3
        mode &= ~(stat.S_ISGID | stat.S_IRWXG) | everyone
    with suppress(OSError):
        os.fchmod(draft, mode)
