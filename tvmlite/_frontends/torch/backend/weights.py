"""Copies of weights for the compiler to pack, which can tell whether a weight still equals them.

A tensor's version misses writes through `.data`, so the bytes are compared. To spare that for a large parameter, its
storage is marked as copy-on-write with nobody to share it: torch clears the mark, and copies nothing, whenever it
hands out a pointer to write through.
"""

import ctypes
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import numpy
import torch

from tvmlite._core.run.staging import aligned_empty
from tvmlite._deploy.vm.interface import numpy_dtype

_MOST_BYTES_TO_COMPARE = 1 << 14
_memcmp = ctypes.PyDLL(None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


class Snapshot:
    """The bytes of a tensor without gaps, as they were. The caller sees to its dtype, shape and strides."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._bytes = aligned_empty([tensor.nbytes], numpy.dtype("uint8"))
        self._address, self._size = self._bytes.ctypes.data, tensor.nbytes
        ctypes.memmove(self._address, tensor.const_data_ptr(), self._size)

    def array(self, shape: list[Any], dtype: str) -> numpy.ndarray:
        """Return a view of the bytes."""
        return self._bytes.view(numpy_dtype(dtype)).reshape(shape)

    def equals(self, tensor: torch.Tensor) -> bool:
        """Tell whether `tensor` holds the same bytes at present."""
        return _memcmp(self._address, tensor.const_data_ptr(), self._size) == 0


class _MarkedSnapshot(Snapshot):
    def __init__(self, tensor: torch.Tensor) -> None:
        super().__init__(tensor)
        self._storage, self._is_stale = tensor.untyped_storage(), False

    def equals(self, tensor: torch.Tensor) -> bool:
        if self._is_stale or tensor.untyped_storage() is not self._storage:
            return False
        if torch._C._is_cow_tensor(tensor):
            return True
        # Much code asks for a pointer to write through, and only reads.
        self._is_stale = not super().equals(tensor)
        if not self._is_stale:
            _mark(tensor)
        return not self._is_stale


# A storage has one mark, so all graphs share one snapshot of it.
_MARKED: WeakValueDictionary[int, _MarkedSnapshot] = WeakValueDictionary()


def snapshot_of(tensor: torch.Tensor) -> Snapshot | None:
    """Return a snapshot, or None if each call would have to compare many bytes with it."""
    if tensor.nbytes <= _MOST_BYTES_TO_COMPARE:
        return Snapshot(tensor)
    # torch fails to resize a storage that is marked. Buffers may need that, and parameters hardly do.
    if type(tensor) is not torch.nn.Parameter or tensor.untyped_storage().nbytes() != tensor.nbytes:
        return None
    key = id(tensor.untyped_storage())
    if (known := _MARKED.get(key)) and known.equals(tensor):
        return known
    if not _mark(tensor):
        return None
    _MARKED[key] = snapshot = _MarkedSnapshot(tensor)
    return snapshot


def _mark(tensor: torch.Tensor) -> bool:
    """Mark the storage, unless another library may have a pointer to it already."""
    storage = tensor.untyped_storage()
    # DLPack holds the tensor or a view of it. The storage's two users are the tensor and `storage`.
    is_alone = tensor._use_count() == 1 and torch._C._storage_Use_Count(storage._cdata) == 2
    # What NumPy has seen cannot be resized.
    if is_alone and storage.resizable():
        # It refuses shared and mapped memory.
        with suppress(RuntimeError):
            torch._lazy_clone(tensor.detach())
            return True
    return False
