"""The processor that code is made for: its instructions, its registers and its caches."""

import math
import re
from dataclasses import dataclass
from functools import cache

from tvmlite._core.ir.dtype import DType, get_dtype
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.platform import PLATFORM

_TYPICAL_CACHE_BYTES = {1: 32 << 10, 2: 512 << 10}
_TESTED_TRIPLES = re.compile(r"(x86_64|aarch64)(-unknown|-none|-pc)?-linux(-gnu|-musl)?")


@dataclass(frozen=True)
class Machine:
    """What a schedule or an emitter may count on. Portable C counts on no instruction set."""

    cpu: Cpu
    architecture: str = ""
    vector_bytes: int = 16
    vector_registers: int = 32
    has_fma: bool = False
    multiplies_by_lane: bool = False  # A factor may be any one lane of a register.
    masked_bits: float = math.inf  # A masked access is one instruction if its elements have this many bits, or more.
    is_portable: bool = False

    def has(self, feature: str) -> bool:
        return not self.is_portable and feature in self.cpu.features

    @property
    def is_x86(self) -> bool:
        return self.architecture == "x86"

    @property
    def is_arm(self) -> bool:
        return self.architecture == "aarch64"

    @property
    def is_familiar(self) -> bool:
        """Whether LLVM is known to compile all our own instructions for it. Elsewhere it might end the process."""
        return self.cpu.triple == host_cpu().triple or _TESTED_TRIPLES.fullmatch(self.cpu.triple) is not None

    def lanes(self, dtype: DType | str) -> int:
        """Return how many elements of `dtype` fill a vector register."""
        return max(1, self.vector_bytes // get_dtype(dtype).element.itemsize)

    def masks(self, dtype: DType | str) -> bool:
        """Return whether a masked load or store of `dtype` is one instruction."""
        return get_dtype(dtype).bits >= self.masked_bits

    @property
    def l1_bytes(self) -> int:
        return self._cache_bytes(1)

    @property
    def l2_bytes(self) -> int:
        return self._cache_bytes(2)

    def _cache_bytes(self, level: int) -> int:
        # C must come out the same on every host.
        if self.is_portable or self.cpu.name != host_cpu().name:
            return _TYPICAL_CACHE_BYTES[level]
        return PLATFORM.cache_bytes().get(level) or _TYPICAL_CACHE_BYTES[level]


@cache
def known_features() -> tuple[str, ...]:
    """Return the name of every feature that a CPU of this architecture may have."""
    from tvmlite._runtime.llvm import binding

    return tuple(sorted(binding.get_host_cpu_features()))
