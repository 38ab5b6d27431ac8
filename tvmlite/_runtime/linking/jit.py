"""Links object code into this process with LLVM's ORC. The code is freed with the last reference to its library."""

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from tvmlite._core.errors import TVMError
from tvmlite._core.insulation import insulated
from tvmlite._runtime.linking import half_floats
from tvmlite._runtime.llvm import LOCK, binding
from tvmlite._runtime.platform import PLATFORM

# A JIT remembers something of every library that it ever linked, and slows down. It lives as long as any of them.
LINKS_PER_JIT = 64
_open = cache(ctypes.CDLL)


class JitLibrary:
    """Linked code. `library[symbol]` is an address."""

    def __init__(self, builder: binding.JITLibraryBuilder, symbols: Iterable[str]) -> None:
        for symbol in symbols:
            builder.export_symbol(symbol)
        with LOCK:
            self._jit, name = _places.next()
            try:
                self._tracker = builder.link(self._jit, name)
            except RuntimeError as error:
                raise TVMError(f"cannot link the compiled code: {error}") from None

    def __getitem__(self, symbol: str) -> int:
        return self._tracker[symbol]


class _Places:
    """Hands out a JIT, and a library name that is new to it."""

    def __init__(self) -> None:
        self.jit = None
        self.links = LINKS_PER_JIT

    def next(self) -> tuple[binding.LLJIT, str]:
        if self.links == LINKS_PER_JIT:
            # JITLink keeps the sections of an object together, as the small code model needs.
            self.jit = binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
            self.links = 0
        self.links += 1
        return self.jit, f"library{self.links}"


_places = _Places()


@insulated
def link_object(code: bytes, symbols: Iterable[str]) -> JitLibrary:
    """Link an object file, and find `symbols` in it."""
    builder = binding.JITLibraryBuilder().add_object_img(code)
    for symbol in PLATFORM.object_format.needed_symbols(code):
        name = symbol.removeprefix(PLATFORM.symbol_prefix)
        builder.import_symbol(name, _address_of(name))
    return JitLibrary(builder, symbols)


def _address_of(name: str) -> int:
    if name in half_floats.SYMBOLS:
        return _half_floats()[name]
    for library in _system_libraries():
        with suppress(AttributeError):
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    if address := binding.address_of_symbol(name):
        return address
    raise TVMError(
        f"the kernel calls the external function {name!r}, which is not defined. Give its code with the import_llvm "
        "pragma, or load its library first with ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)."
    )


def _system_libraries() -> Iterator[ctypes.CDLL]:
    for name in (None, *PLATFORM.system_libraries):
        with suppress(OSError):
            yield _open(name)


def _half_floats() -> JitLibrary:
    # Under the lock, so that the one copy that kernels point to is the one that is kept.
    with LOCK:
        return _link_half_floats()


@cache
def _link_half_floats() -> JitLibrary:
    return JitLibrary(binding.JITLibraryBuilder().add_ir(half_floats.LLVM_TEXT), half_floats.SYMBOLS)
