"""The format of what tvmlite stores: it ends in a seal with a version and a checksum.

The seal is one line of text, so it can follow a shared library, or be a comment after source code:

    tvmlite <kind> format <version> sha256 <digest of all that comes before the digest>

The digest is the SHA-256 of the SHA-256 digests of each 4 MiB in turn, so that several cores can check a large file.
If "crc32" stands before the seal, it is the SHA-256 of their CRC-32s, which take less than half as long.

An archive is `MAGIC`, the length of a JSON index, the index, blobs at multiples of 64 bytes, and a seal.
"""

import hashlib
import json
import mmap
import os
import re
import struct
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tvmlite._core.errors import TVMError
from tvmlite._core.run.staging import ALIGNMENT
from tvmlite._runtime.disk import (
    PIECE_BYTES,
    AnyPath,
    Bytes,
    map_pieces,
    path_text,
    read_open_file,
    reading,
    write_atomically,
)
from tvmlite._runtime.platform import PLATFORM

Blob = Bytes | np.ndarray

MAGIC = b"TVMLITE\0"
_HEAD = struct.Struct("<8sQ")
_SEAL = re.compile(rb"(crc32 )?tvmlite ([ -~]{1,40}) format (\d{1,9}) sha256 ([0-9a-f]{64})\n\Z")
_LONGEST_SEAL = 146
# A smaller file is read. Sharing it would save little, and a mapped one holds descriptors and can be overwritten.
SMALLEST_MAPPED = 256 << 10


def _sha256(parts: list[memoryview]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def _crc32(parts: list[memoryview]) -> bytes:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum.to_bytes(4, "little")


def _digest(chunks: Iterable[Bytes], by_crc: bool) -> str:
    pieces: list[list[memoryview]] = []
    room = 0
    for chunk in chunks:
        rest = memoryview(chunk)
        while rest:
            if not room:
                pieces.append([])
                room = PIECE_BYTES
            part, rest = rest[:room], rest[room:]
            pieces[-1].append(part)
            room -= len(part)
    return hashlib.sha256(b"".join(map_pieces(_crc32 if by_crc else _sha256, pieces))).hexdigest()


def _seal_of(data: Bytes) -> re.Match[bytes] | None:
    return _SEAL.search(bytes(data[-_LONGEST_SEAL:]))


def _fits(seal: re.Match[bytes], data: Bytes) -> bool:
    digest = seal[4].decode()
    return _digest([memoryview(data)[: -len(digest) - 1]], by_crc=bool(seal[1])) == digest


def is_sealed(data: Bytes) -> bool:
    """Tell whether `data` ends in a seal, right or wrong."""
    return _seal_of(data) is not None


def sealed_kind(path: AnyPath) -> str | None:
    """Return the kind of thing that a file says it is, or None if it ends in no seal."""
    with reading(path) as descriptor:
        seal = _seal_of(os.pread(descriptor, _LONGEST_SEAL, max(os.fstat(descriptor).st_size - _LONGEST_SEAL, 0)))
    return seal[2].decode() if seal else None


class MappedFile(mmap.mmap):
    """A sealed file in pages that all its readers share. They show what another program writes there in place."""

    def __new__(cls, descriptor: int, origin: str) -> Self:
        return super().__new__(cls, descriptor, 0, mmap.MAP_PRIVATE, mmap.PROT_READ)  # type: ignore[call-arg]

    def __init__(self, descriptor: int, origin: str) -> None:
        self._descriptor, self._origin = os.dup(descriptor), origin
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._written_at = os.fstat(descriptor).st_mtime_ns
        self._seal = _seal_of(memoryview(self))

    def check_unchanged(self) -> None:
        """Raise if the contents are not those that were mapped. That is one system call, unless the time is new."""
        try:
            status = os.fstat(self._descriptor)
        except OSError as error:
            raise TVMError(f"cannot read {self._origin}, which is in use: {error.strerror}") from None
        # The size comes first, since reading past the end of the file would end the process.
        if status.st_size != len(self) or (status.st_mtime_ns != self._written_at and not self._is_whole()):
            raise TVMError(
                f"{self._origin} was overwritten while in use: load it again. "
                "To replace such a file, write another and rename that, as `save` and `mv` do"
            )
        self._written_at = status.st_mtime_ns

    def _is_whole(self) -> bool:
        return self._seal is not None and _fits(self._seal, memoryview(self))


@dataclass(frozen=True)
class FileFormat:
    """One kind of stored thing. `version` is the one that is written, and the latest that is read."""

    kind: str
    version: int
    by_crc: bool = False

    def seal(self, chunks: Sequence[Bytes], comment: str = "") -> list[Bytes]:
        """Return `chunks` and their seal, which `comment` starts."""
        label = f"\n{comment}{'crc32 ' * self.by_crc}tvmlite {self.kind} format {self.version} sha256 ".encode()
        return [*chunks, label, _digest([*chunks, label], self.by_crc).encode(), b"\n"]

    def check_seal(self, data: Bytes, origin: str) -> None:
        """Refuse `data` unless it is whole, unaltered, of this kind, and of a version that we can read."""
        seal = _seal_of(data)
        if seal is None:
            raise TVMError(f"{origin} is cut short (truncated) or altered: it does not end in its checksum")
        kind, version = seal[2].decode(), int(seal[3])
        if version > self.version and kind == self.kind:
            raise TVMError(
                f"{origin} is from a later version of tvmlite: expected {kind} format version {self.version} "
                f"or earlier, got version {version}"
            )
        if not _fits(seal, data):
            raise TVMError(f"{origin} is altered or corrupt: its checksum does not match its contents")
        if kind != self.kind:
            raise TVMError(f"{origin}: expected a tvmlite {self.kind} file, got a {kind} file")

    def chunks(self, header: object, blobs: Sequence[Blob] = ()) -> list[Bytes]:
        """Return an archive of a JSON `header` and some bytes or arrays, in chunks that share their memory."""
        return self.seal(list(_archive(header, blobs)))

    def pack(self, header: object, blobs: Sequence[Blob] = ()) -> bytes:
        """Return an archive in one piece."""
        return b"".join(self.chunks(header, blobs))

    def unpack(self, data: Bytes, origin: str) -> tuple[Any, list[memoryview]]:
        """Undo `pack`, or find the archive in a sealed library. Errors speak of `origin`."""
        data = memoryview(data)
        is_library = PLATFORM.object_format.is_shared_library(data)
        if not (is_library or MAGIC.startswith(data[: len(MAGIC)]) or is_sealed(data)):
            raise TVMError(f"{origin} is not a tvmlite {self.kind} file: it starts with {bytes(data[:8])!r}")
        self.check_seal(data, origin)
        if is_library:
            data = PLATFORM.object_format.section_starting_with(data, MAGIC)
        header, places = _read_index(data)
        return header, [data[place] for place in places]

    def save(self, path: AnyPath, header: object, blobs: Sequence[Blob] = ()) -> None:
        """Write an archive to a file."""
        write_atomically(path, *self.chunks(header, blobs))

    def load(self, path: AnyPath) -> tuple[Any, list[memoryview]]:
        """Undo `save`. The blobs are aligned to 64 bytes. Those of a large file are views of a `MappedFile`."""
        with reading(path) as descriptor:
            return self.load_open_file(descriptor, repr(path_text(path)))

    def load_open_file(self, descriptor: int, origin: str) -> tuple[Any, list[memoryview]]:
        """Return what `load` does, for a regular file that is open."""
        if os.fstat(descriptor).st_size < SMALLEST_MAPPED:
            return self.unpack(read_open_file(descriptor), origin)
        return self.unpack(memoryview(MappedFile(descriptor, origin)), origin)


def _read_index(archive: Bytes) -> tuple[Any, list[slice]]:
    """Return the header, and the place of each blob."""
    end = _HEAD.size + _HEAD.unpack_from(archive)[1]
    index, places = json.loads(bytes(archive[_HEAD.size : end])), []
    for size in index["sizes"]:
        start = end + -end % ALIGNMENT
        end = start + size
        places.append(slice(start, end))
    return index["header"], places


def blob_starts(chunks: Sequence[Bytes]) -> list[int]:
    """Return where each blob starts in the file that the `chunks` of an archive make."""
    return [place.start for place in _read_index(chunks[0])[1]]


def _archive(header: object, blobs: Sequence[Blob]) -> Iterator[Bytes]:
    contents = [_as_bytes(blob) for blob in blobs]
    index = json.dumps({"header": header, "sizes": [len(blob) for blob in contents]}, separators=(",", ":")).encode()
    yield _HEAD.pack(MAGIC, len(index)) + index
    end = _HEAD.size + len(index)
    for blob in contents:
        yield bytes(-end % ALIGNMENT)
        yield blob
        end += -end % ALIGNMENT + len(blob)


def _as_bytes(blob: Blob) -> memoryview:
    array = blob if isinstance(blob, np.ndarray) else np.asarray(memoryview(blob))
    return np.ascontiguousarray(array).reshape(-1).view("uint8").data
