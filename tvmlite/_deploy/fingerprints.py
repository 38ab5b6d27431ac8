"""SHA-256 digests of all that decides what compiling gives: values, graphs, parts of files, and tvmlite itself."""

import hashlib
import os
import struct
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.machinery import all_suffixes
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numpy

from tvmlite._core.array_types import refuse_masked
from tvmlite._core.errors import TVMError
from tvmlite._core.ir.ir_module import IRModule
from tvmlite._core.ir.node import Node
from tvmlite._runtime.disk import PIECE_BYTES, Bytes, map_pieces
from tvmlite._runtime.llvm import binding
from tvmlite._runtime.ndarray import as_numpy

# A file is hashed through a buffer that stays in the processor's cache.
_BLOCK_BYTES = 1 << 18


class NoFingerprint(TVMError):
    """No digest would cover all that a thing means."""


class FilePart(NamedTuple):
    """Bytes that are still on disk."""

    path: Path
    start: int
    size: int


def digests(contents: Sequence[Bytes | FilePart]) -> list[str]:
    """Return the digest of each, which is the same on disk and in memory. Several cores share the work."""
    pieces = list(map(_pieces, contents))
    found = iter(map_pieces(lambda piece: _digest(_blocks(piece)), [piece for own in pieces for piece in own]))
    return [_digest(islice(found, len(own))).hex() for own in pieces]


def _digest(blocks: Iterable[Bytes]) -> bytes:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.digest()


def _pieces(content: Bytes | FilePart) -> Sequence[memoryview | FilePart]:
    if isinstance(content, FilePart):
        path, start, size = content
        return [FilePart(path, start + at, min(size - at, PIECE_BYTES)) for at in range(0, size, PIECE_BYTES)]
    return [memoryview(content)[at : at + PIECE_BYTES] for at in range(0, len(content), PIECE_BYTES)]


def _blocks(piece: memoryview | FilePart) -> Iterator[Bytes]:
    if not isinstance(piece, FilePart):
        yield piece
        return
    end = piece.start + piece.size
    with open(piece.path, "rb", buffering=0) as file:
        for at in range(piece.start, end, _BLOCK_BYTES):
            yield os.pread(file.fileno(), min(end - at, _BLOCK_BYTES), at)


def fingerprint(value: object) -> str:
    """Return the digest of numbers, text, arrays and graphs, in any nest of containers. Refuse any other object."""
    contents: list[Bytes] = []
    text = repr(_plain(value, contents))
    return _digest([text.encode(), *(digest.encode() for digest in digests(contents))]).hex()


def _plain(value: object, contents: list[Bytes]) -> object:
    """Return something whose `repr` says all of `value`, but for the bulk that goes to `contents`."""
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return struct.pack("<d", value)
    if isinstance(value, list | tuple):
        return [_plain(item, contents) for item in value]
    if isinstance(value, Mapping):
        return "mapping", _plain(list(value.items()), contents)
    if isinstance(value, IRModule | Node):
        from tvmlite._graph.ir.outline import outline

        roots = [value] if isinstance(value, Node) else [*value.functions, *value.functions.values()]
        return "graph", _plain(outline(roots), contents)
    if isinstance(value, bytes):
        contents.append(value)
        return ("bytes",)
    refuse_masked(value, "an array")
    array = numpy.asarray(value) if isinstance(value, numpy.generic) else as_numpy(value)
    contents.append(numpy.ascontiguousarray(array).reshape(-1).view("uint8").data)
    return "array", array.dtype.name, array.dtype.str, array.shape


def compiler_versions() -> list[object]:
    """Return what tells this compiler from every other: its own code, and the versions of what it is built on."""
    return [_own_fingerprint(), llvmlite.__version__, binding.llvm_version_info, numpy.__version__, sys.version]


def _own_fingerprint() -> str:
    """Return the digest of tvmlite's version and code, since a working copy changes under one version.

    If a file changed while this process ran, there is no telling which of its forms was imported.
    """
    package = sys.modules["tvmlite"]
    (root,) = package.__path__
    digest = _code_digest(root)
    if any(package._IMPORTED_AT <= os.stat(path).st_ctime <= time.time() for path in _code_files(root)):
        raise NoFingerprint("tvmlite has changed since it was imported")
    return fingerprint([package.__version__, digest])


@cache
def _code_files(root: str) -> list[str]:
    suffixes, paths = tuple(all_suffixes()), list[str]()
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = set(subfolders) - {"__pycache__"}
        paths += (f"{folder}/{name}" for name in names if name.endswith(suffixes))
    return sorted(paths)


@cache
def _code_digest(root: str) -> str:
    digest = hashlib.sha256()
    for path in _code_files(root):
        with open(path, "rb", buffering=0) as file:
            code = file.read()
        digest.update(f"{path.removeprefix(root)!r} {len(code)}\n".encode())
        digest.update(code)
    return digest.hexdigest()
