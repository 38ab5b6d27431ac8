"""The processor that code is made for: its instructions, its registers and its caches."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.platform import PLATFORM
from tvmlite._targets import x86

_TYPICAL_CACHE_BYTES = {1: 32 << 10, 2: 512 << 10}


@dataclass(frozen=True)
class Machine:
    """What a schedule or an emitter may count on. Portable C counts on no instruction set."""

    cpu: Cpu
    is_portable: bool = False

    def has(self, feature: str) -> bool:
        return not self.is_portable and feature in self.cpu.features

    @cached_property
    def is_x86(self) -> bool:
        return self.cpu.triple.startswith("x86_64")

    @cached_property
    def has_fma(self) -> bool:
        return self.has("fma") or (not self.is_portable and self.cpu.triple.startswith(("aarch64", "arm64")))

    @cached_property
    def vector_bytes(self) -> int:
        return 0 if self.is_portable else 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_portable or (self.is_x86 and not self.has("avx512f")) else 32

    def lanes(self, dtype: Any) -> int:
        """Return how many elements of `dtype` fill a vector register."""
        return max(1, self.vector_bytes // get_dtype(dtype).element.itemsize)

    def masks(self, dtype: Any) -> bool:
        """Return whether a masked load or store of `dtype` is one instruction."""
        return self.has("avx" if get_dtype(dtype).bits >= 32 else "avx512bw")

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


def describe_cpu(triple: str, name: str, changes: tuple[str, ...]) -> Cpu:
    """Return the CPU that -mtriple, -mcpu and -mattr name. What they leave out is the host's."""
    host = host_cpu()
    architecture = triple.partition("-")[0]
    is_native = architecture in ("", host.triple.partition("-")[0])
    is_x86 = (triple or host.triple).startswith("x86_64")
    if is_native and name in ("", "native", host.name):
        name, features = host.name, host.features
    elif is_x86:
        name = "x86-64" if name in ("", "generic") else name
        if name not in x86.CPUS:
            raise TVMValueError(f"unknown -mcpu={name}: expected one of {', '.join(sorted(x86.CPUS))}")
        features = x86.CPUS[name]
    elif is_native and name != "generic":
        raise TVMValueError(f"on this architecture -mcpu is generic or {host.name}, got {name}; use -mattr")
    else:
        name, features = name or "generic", frozenset()
    for change in changes:
        feature = change.lstrip("+-")
        if is_native and feature not in known_features():
            raise TVMValueError(f"unknown feature {change!r} in -mattr: expected one of {', '.join(known_features())}")
        if not change.startswith("-"):
            features = x86.with_prerequisites(features | {feature}) if is_x86 else features | {feature}
        elif is_x86 and feature in x86.BASELINE:
            raise TVMValueError(f"-mattr cannot turn off {feature}, which all x86-64 code needs")
        else:
            features = x86.without(features, feature) if is_x86 else features - {feature}
    is_host_system = is_native and (not triple or PLATFORM.name in triple)
    return Cpu(host.triple if is_host_system else triple, name, features)
