"""Loads a shared library from its bytes, and unloads it with the last reference."""

import _ctypes
import ctypes
import os
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

from tvmlite._core.errors import TVMError
from tvmlite._runtime.toolchain import create_shared


class SharedLibrary:
    """Loaded code. `library[symbol]` is an address."""

    def __init__(self, image: bytes) -> None:
        # dlopen would answer a path that it has seen with the old code. A private copy also cannot change under us.
        with tempfile.NamedTemporaryFile(prefix=f"tvmlite-{os.urandom(8).hex()}-", suffix=".so") as copy:
            copy.write(image)
            copy.flush()
            try:
                self._library = ctypes.CDLL(copy.name, os.RTLD_NOW | os.RTLD_LOCAL)
            except OSError as error:
                reason = str(error).removeprefix(f"{copy.name}: ")
                raise TVMError(f"cannot load the compiled code: {reason}") from None
        # A daemon thread may still be in this code when Python exits.
        weakref.finalize(self, _ctypes.dlclose, self._library._handle).atexit = False

    def __getitem__(self, symbol: str) -> int:
        try:
            return ctypes.cast(self._library[symbol], ctypes.c_void_p).value or 0
        except AttributeError:
            raise TVMError(f"expected the library to export the kernel {symbol!r}, but it does not") from None


def compile_c(source: str, options: Sequence[str]) -> SharedLibrary:
    """Compile C text and load it."""
    with tempfile.TemporaryDirectory() as folder:
        text, library = Path(folder, "kernels.c"), Path(folder, "kernels.so")
        text.write_text(source, "utf-8")
        create_shared(library, text, options)
        return SharedLibrary(library.read_bytes())
