"""Named arrays in the bytes of TVM's `.params` files. All numbers are little-endian.

file     u64 magic, u64 0, u64 count, names, u64 count, arrays
name     u64 length, UTF-8
array    u64 magic, u64 0, i32 device, i32 its number, i32 rank, u8 code, u8 bits, u16 lanes, i64 sizes,
         i64 count of bytes, bytes
"""

import struct
from collections.abc import Mapping
from typing import Any

from tvmlite._core.array_types import KEYS, NAMES
from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._runtime.disk import AnyPath, read_file, write_atomically
from tvmlite._runtime.ndarray import CPU, NDArray, from_bytes, read_array

_FILE_MAGIC, _ARRAY_MAGIC = 0xF7E58D4F05049CB7, 0xDD5E40F096B4A13F
_FILE_HEAD, _ARRAY_HEAD = "<QQQ", "<QQiiIHH"
# TVM's bool is an unsigned integer of one bit.
_KEYS = KEYS | {"bool": 1 | 1 << 8}


def save_param_dict(params: Mapping[str, object]) -> bytearray:
    """Return arrays by name as bytes, in the layout that TVM reads and writes."""
    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise TVMTypeError(f"save_param_dict: expected a dictionary from names to arrays, got {params!r:.80}")
    data = bytearray(struct.pack(_FILE_HEAD, _FILE_MAGIC, 0, len(params)))
    for name in map(str.encode, params):
        data += struct.pack("<Q", len(name)) + name
    data += struct.pack("<Q", len(params))
    for values in map(read_array, params.values()):
        elements, key = values.elements, _KEYS[values.element_type]
        shape = elements.shape if values.lanes == 1 else elements.shape[:-1]
        data += struct.pack(_ARRAY_HEAD, _ARRAY_MAGIC, 0, CPU.device_type, 0, len(shape), key, values.lanes)
        data += struct.pack(f"<{len(shape) + 1}q", *shape, elements.nbytes)
        data += elements.tobytes()
    return data


def load_param_dict(param_bytes: bytes | bytearray | memoryview) -> dict[str, NDArray]:
    """Return the arrays in the bytes that `save_param_dict` or TVM wrote. The layout has no checksum."""
    if not isinstance(param_bytes, bytes | bytearray | memoryview):
        raise TVMTypeError(f"expected the bytes of save_param_dict, got {type(param_bytes).__name__}")
    try:
        return _Reader(memoryview(param_bytes).cast("B")).params()
    except (TVMError, ValueError) as error:
        raise TVMValueError(f"cannot read the parameters: {error}") from None


def save_param_dict_to_file(params: Mapping[str, object], path: AnyPath) -> None:
    """Write the bytes of `save_param_dict` to a file."""
    write_atomically(path, memoryview(save_param_dict(params)))


def load_param_dict_from_file(path: AnyPath) -> dict[str, NDArray]:
    """Return the arrays in a file of `save_param_dict`'s bytes."""
    return load_param_dict(read_file(path))


class _Reader:
    """Takes bytes from the front. No count is believed until the bytes that it promises are seen."""

    def __init__(self, data: memoryview) -> None:
        self._rest = data

    def params(self) -> dict[str, NDArray]:
        magic, _, count = self._numbers(_FILE_HEAD, "the header")
        if magic != _FILE_MAGIC:
            raise TVMValueError(f"expected them to start with the number {_FILE_MAGIC:#x}, got {magic:#x}")
        names = [self._name() for _ in range(count)]
        (array_count,) = self._numbers("<Q", "the count of arrays")
        if not count == array_count == len(set(names)):
            raise TVMValueError(
                f"they have {count} names, {len(set(names))} of them distinct, and {array_count} arrays"
            )
        params = {name: self._array(f"the array {name!r}") for name in names}
        if self._rest:
            raise TVMValueError(f"{len(self._rest)} bytes follow the last array")
        return params

    def _name(self) -> str:
        (length,) = self._numbers("<Q", "a name")
        return str(self._bytes(length, "a name"), "utf-8")

    def _array(self, what: str) -> NDArray:
        magic, _, _, _, rank, key, lanes = self._numbers(_ARRAY_HEAD, what)
        if magic != _ARRAY_MAGIC:
            raise TVMValueError(f"expected {what} to start with the number {_ARRAY_MAGIC:#x}, got {magic:#x}")
        if key not in NAMES:
            raise TVMValueError(f"{what} has the unknown type code {key & 0xFF}, of {key >> 8} bits")
        *shape, size = self._numbers(f"<{rank}qQ", what)
        return from_bytes(self._bytes(size, what), shape, f"{NAMES[key]}x{lanes}", what)

    def _numbers(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._bytes(struct.calcsize(layout), what))

    def _bytes(self, count: int, what: str) -> memoryview:
        if count > len(self._rest):
            raise TVMValueError(f"they are cut short (truncated): {what} needs {count} bytes, got {len(self._rest)}")
        taken, self._rest = self._rest[:count], self._rest[count:]
        return taken
