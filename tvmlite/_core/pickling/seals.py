"""A pickle within a pickle, so that a checksum can cover every byte before any of them is obeyed.

A `Writer` makes parts, and a `Reader` takes them in the same order. They keep their memos, so an object that two parts
mention is one object. A user's classes and functions stay with the outer pickler, which may know ways to save them
that plain pickle does not.
"""

import io
import pickle
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from tvmlite._core.errors import TVMValueError
from tvmlite._core.stored_names import find_class, stored_name

# What `__reduce__` returns.
Reduction = tuple[Any, ...]

_Blob = bytes | bytearray | memoryview | pickle.PickleBuffer

_PROTOCOL = 5
_SMALLEST_BLOB = 4096
_CODE = (type, FunctionType, ModuleType)
_TRUSTED_PACKAGES = ("builtins", "ml_dtypes", "numpy")


class Part(NamedTuple):
    """One dump. `blobs` are its large arrays, and `checksum` continues that of the part before."""

    checksum: int
    stream: bytes
    blobs: tuple[_Blob, ...]
    code: tuple[object, ...]


class Reduced:
    """Pickles as `reduction` says."""

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction

    def __reduce__(self) -> Reduction:
        return self._reduction


def damaged(reason: str) -> TVMValueError:
    return TVMValueError(f"the pickle is altered or corrupt: {reason}")


def _checksum(start: int, chunks: Iterable[_Blob]) -> int:
    for chunk in chunks:
        start = zlib.crc32(chunk, start)
    return start


def _is_found_by_name(code: object) -> bool:
    module = getattr(code, "__module__", None) or ""
    package = module.partition(".")[0]
    return package in _TRUSTED_PACKAGES or (package == "tvmlite" and "._" not in module)


class _Pickler(pickle.Pickler):
    code: list[object]
    reducer_override: Callable[[object], Reduction]

    def persistent_id(self, obj: object) -> int | str | None:
        if not isinstance(obj, _CODE) or _is_found_by_name(obj):
            return None
        if isinstance(obj, type) and (name := stored_name(obj)):
            return name
        self.code.append(obj)
        return len(self.code) - 1


class _Unpickler(pickle.Unpickler):
    code: Sequence[object]

    def persistent_load(self, pid: int | str) -> object:
        return find_class(pid) if isinstance(pid, str) else self.code[pid]


class Writer:
    """`reduce` gives the reduction of an object, or NotImplemented to leave it to pickle."""

    def __init__(self, reduce: Callable[[object], Reduction]) -> None:
        self._file, self._checksum = io.BytesIO(), 0
        self._buffers = buffers = list[memoryview]()

        def stays_in_stream(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _SMALLEST_BLOB:
                return True
            buffers.append(buffer.raw())
            return False

        self._pickler = _Pickler(self._file, _PROTOCOL, buffer_callback=stays_in_stream)
        self._pickler.reducer_override = reduce

    def write(self, value: object, outer_protocol: int) -> Part:
        self._file.seek(0)
        self._file.truncate()
        self._buffers.clear()
        self._pickler.code = []
        self._pickler.dump(value)
        stream = self._file.getvalue()
        self._checksum = _checksum(self._checksum, [stream, *self._buffers])
        blobs = tuple(pickle.PickleBuffer(raw) if outer_protocol >= _PROTOCOL else bytes(raw) for raw in self._buffers)
        return Part(self._checksum, stream, blobs, tuple(self._pickler.code))


class Reader:
    """Takes the parts of one `Writer`, in order."""

    def __init__(self) -> None:
        self._file, self._checksum = io.BytesIO(), 0
        self._blobs: deque[_Blob] = deque()
        self._unpickler = _Unpickler(self._file, buffers=_writable(self._blobs))

    def read(self, fields: Sequence[Any]) -> object:
        """Return the value in the fields of a `Part`, which may be damaged in any way."""
        try:
            part = Part(*fields)
            is_intact = part.checksum == _checksum(self._checksum, [part.stream, *part.blobs])
        except TypeError:
            is_intact = False
        if not is_intact:
            raise damaged("its checksum does not match its contents")
        self._checksum, self._unpickler.code = part.checksum, part.code
        self._blobs += part.blobs
        self._file.seek(0)
        self._file.truncate()
        self._file.write(part.stream)
        self._file.seek(0)
        return self._unpickler.load()


def _writable(blobs: deque[_Blob]) -> Iterator[_Blob]:
    while True:
        blob = blobs.popleft()
        yield bytearray(blob) if memoryview(blob).readonly else blob
