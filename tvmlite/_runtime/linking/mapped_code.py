"""Loads an object file that needs no linker, as most do, in a fraction of the time that LLVM's would take."""

import ctypes
import mmap
import os
from collections.abc import Iterable

from tvmlite._core.errors import TVMError
from tvmlite._runtime.platform import PLATFORM

_protect = ctypes.CDLL(None, use_errno=True).mprotect
_protect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class MappedCode:
    """Code in pages of its own, which are freed with the last reference. `library[symbol]` is an address."""

    def __init__(self, code: bytearray, places: dict[str, int]) -> None:
        try:
            self._pages = mmap.mmap(-1, len(code), mmap.MAP_PRIVATE)
        except OSError as error:
            raise TVMError(f"cannot load the compiled code: {error.strerror}") from None
        self._pages.write(code)
        self._start, self._places = ctypes.addressof(ctypes.c_char.from_buffer(self._pages)), places
        if _protect(self._start, len(code), mmap.PROT_READ | mmap.PROT_EXEC):
            raise TVMError(f"cannot load the compiled code: {os.strerror(ctypes.get_errno())}")

    def __getitem__(self, symbol: str) -> int:
        return self._start + self._places[symbol]


def map_object(image: bytes, symbols: Iterable[str]) -> MappedCode | None:
    """Load an object file that defines `symbols`, or return None if that takes a linker."""
    linked = PLATFORM.object_format.link_alone(image)
    if linked is None:
        return None
    code, places = linked
    return MappedCode(code, places) if all(symbol in places for symbol in symbols) else None
