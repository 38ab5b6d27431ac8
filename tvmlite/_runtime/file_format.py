"""The format of what tvmlite stores: it ends in a seal with a version and a checksum.

The seal is one line of text, so it can follow a shared library, or be a comment after source code:

    tvmlite <kind> format <version> sha256 <digest of all that comes before the digest>

The digest is the SHA-256 of the SHA-256 digests of each 4 MiB in turn, so that several cores can check a large model.

An archive is `MAGIC`, the length of a JSON index, the index, blobs at multiples of 64 bytes, and a seal.
"""

import hashlib
import json
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tvmlite._core.errors import TVMError
from tvmlite._core.run.staging import ALIGNMENT
from tvmlite._runtime.disk import PIECE_BYTES, AnyPath, Bytes, map_pieces, path_text, read_file, write_atomically
from tvmlite._runtime.platform import PLATFORM

Blob = Bytes | np.ndarray

MAGIC = b"TVMLITE\0"
_HEAD = struct.Struct("<8sQ")
_SEAL = re.compile(rb"tvmlite ([ -~]{1,40}) format (\d{1,9}) sha256 ([0-9a-f]{64})\n\Z")
_LONGEST_SEAL = 140


def _digest(chunks: Iterable[Bytes]) -> str:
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

    def of_piece(parts: list[memoryview]) -> bytes:
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part)
        return digest.digest()

    return hashlib.sha256(b"".join(map_pieces(of_piece, pieces))).hexdigest()


def is_sealed(data: Bytes) -> bool:
    """Tell whether `data` ends in a seal, right or wrong."""
    return _SEAL.search(bytes(data[-_LONGEST_SEAL:])) is not None


@dataclass(frozen=True)
class FileFormat:
    """One kind of stored thing. `version` is the one that is written, and the latest that is read."""

    kind: str
    version: int

    def seal(self, chunks: Sequence[Bytes], comment: str = "") -> list[Bytes]:
        """Return `chunks` and their seal, which `comment` starts."""
        label = f"\n{comment}tvmlite {self.kind} format {self.version} sha256 ".encode()
        return [*chunks, label, _digest([*chunks, label]).encode(), b"\n"]

    def check_seal(self, data: Bytes, origin: str) -> None:
        """Refuse `data` unless it is whole, unaltered, of this kind, and of a version that we can read."""
        seal = _SEAL.search(bytes(data[-_LONGEST_SEAL:]))
        if seal is None:
            raise TVMError(f"{origin} is cut short (truncated) or altered: it does not end in its checksum")
        kind, version, digest = seal[1].decode(), int(seal[2]), seal[3].decode()
        if version > self.version and kind == self.kind:
            raise TVMError(
                f"{origin} is from a later version of tvmlite: expected {kind} format version {self.version} "
                f"or earlier, got version {version}"
            )
        if _digest([memoryview(data)[: -len(digest) - 1]]) != digest:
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
        end = _HEAD.size + _HEAD.unpack_from(data)[1]
        index = json.loads(bytes(data[_HEAD.size : end]))
        blobs = []
        for size in index["sizes"]:
            start = end + -end % ALIGNMENT
            end = start + size
            blobs.append(data[start:end])
        return index["header"], blobs

    def save(self, path: AnyPath, header: object, blobs: Sequence[Blob] = ()) -> None:
        """Write an archive to a file."""
        write_atomically(path, *self.chunks(header, blobs))

    def load(self, path: AnyPath) -> tuple[Any, list[memoryview]]:
        """Undo `save`. The blobs are writable, and aligned to 64 bytes."""
        return self.unpack(read_file(path), repr(path_text(path)))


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
