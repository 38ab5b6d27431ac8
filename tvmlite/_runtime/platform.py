"""All that tvmlite assumes of the operating system beyond POSIX. `_core/c/platform.h` does the same for the core."""

import mmap
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

from tvmlite._runtime import elf


class ObjectFormat(Protocol):
    """A module that reads and changes object files and shared libraries."""

    def is_machine_code(self, image: bytes | memoryview) -> bool: ...
    def is_shared_library(self, image: bytes | memoryview) -> bool: ...
    def is_whole(self, image: bytes) -> bool: ...
    def needed_symbols(self, image: bytes) -> list[str]: ...
    def link_alone(self, image: bytes) -> tuple[bytearray, dict[str, int]] | None: ...
    def with_private_symbols(self, image: bytes, suffix: str) -> bytes | None: ...
    def section_starting_with(self, image: memoryview, start: bytes) -> memoryview: ...


class Platform(NamedTuple):
    """An operating system."""

    name: str  # As it stands in a target's triple.
    object_format: ObjectFormat
    symbol_prefix: str  # What an object file puts before a C name.
    link_flags: tuple[str, ...]  # They make a library that calls its own functions, even if the process has namesakes.
    no_undefined_flag: str  # It makes the link of a library fail if that calls what nothing defines.
    embedding: str  # Assembly that puts a quoted {file} in a section of its own, as a hidden {symbol} with {alignment}.
    system_libraries: tuple[str, ...]  # Those that a kernel may call, and the process may not have loaded.
    stream_folders: str  # A pattern for the folders whose entries stand for open streams.
    access_list: str  # The extended attribute that holds a file's permissions beyond its mode.
    discard_advice: int  # What tells `madvise` to take private pages back at once.
    cache_bytes: Callable[[], dict[int, int]]  # The size of a core's data cache at each level that is known.
    cpu_count: Callable[[], int]  # Of those that this thread may run on.


@cache
def _linux_cache_bytes() -> dict[int, int]:
    sizes = {}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        try:
            kind, level, size = ((folder / name).read_text().strip() for name in ("type", "level", "size"))
            if kind != "Instruction":
                sizes[int(level)] = int(size.removesuffix("K")) << 10
        except (OSError, ValueError):
            continue
    return sizes


# On x86-64 this section goes last, where no size of it can put the variables out of the code's reach.
_LINUX_EMBEDDING = """\
.pushsection .lrodata, "a"
.balign {alignment}
.globl {symbol}
.hidden {symbol}
{symbol}: .incbin {file}
.popsection
"""
_LINUX = Platform(
    name="linux",
    object_format=elf,
    symbol_prefix="",
    link_flags=("-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic"),
    no_undefined_flag="-Wl,-z,defs",
    embedding=_LINUX_EMBEDDING,
    system_libraries=("libm.so.6", "libgcc_s.so.1"),
    stream_folders=r"/proc/\d+(/task/\d+)?/fd",
    access_list="system.posix_acl_access",
    discard_advice=mmap.MADV_DONTNEED,
    cache_bytes=_linux_cache_bytes,
    cpu_count=lambda: len(os.sched_getaffinity(0)),
)

# The one that this process runs on.
PLATFORM = _LINUX
