"""The processor that code is made for: its instructions, its registers and its caches."""

from dataclasses import dataclass
from functools import cache, cached_property

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.dtype import DType, get_dtype
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.platform import PLATFORM
from tvmlite._targets.aarch64 import AArch64
from tvmlite._targets.architecture import Architecture, VectorUnit
from tvmlite._targets.x86 import X86

# By the ways in which a triple may start.
_ARCHITECTURES = {("x86_64",): X86(), ("aarch64", "arm64"): AArch64()}
_NO_VECTORS = VectorUnit(0, 16, has_fma=False)
_TYPICAL_CACHE_BYTES = {1: 32 << 10, 2: 512 << 10}


@dataclass(frozen=True)
class Machine:
    """What a schedule or an emitter may count on. Portable C counts on no instruction set."""

    cpu: Cpu
    is_portable: bool = False

    def has(self, feature: str) -> bool:
        return not self.is_portable and feature in self.cpu.features

    @cached_property
    def architecture(self) -> Architecture:
        return _architecture_of(self.cpu.triple)

    @property
    def is_x86(self) -> bool:
        return isinstance(self.architecture, X86)

    @cached_property
    def _vector_unit(self) -> VectorUnit:
        return _NO_VECTORS if self.is_portable else self.architecture.vector_unit(self.cpu.features)

    @cached_property
    def has_fma(self) -> bool:
        return self._vector_unit.has_fma

    @cached_property
    def vector_bytes(self) -> int:
        return self._vector_unit.register_bytes

    @property
    def vector_registers(self) -> int:
        return self._vector_unit.registers

    def lanes(self, dtype: DType | str) -> int:
        """Return how many elements of `dtype` fill a vector register."""
        return max(1, self.vector_bytes // get_dtype(dtype).element.itemsize)

    def masks(self, dtype: DType | str) -> bool:
        """Return whether a masked load or store of `dtype` is one instruction."""
        return get_dtype(dtype).bits >= self._vector_unit.masked_bits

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


def _architecture_of(triple: str) -> Architecture:
    return next((found for starts, found in _ARCHITECTURES.items() if triple.startswith(starts)), Architecture())


@cache
def known_features() -> tuple[str, ...]:
    """Return the name of every feature that a CPU of this architecture may have."""
    from tvmlite._runtime.llvm import binding

    return tuple(sorted(binding.get_host_cpu_features()))


def describe_cpu(triple: str, name: str, changes: tuple[str, ...]) -> Cpu:
    """Return the CPU that -mtriple, -mcpu and -mattr name. What they leave out is the host's."""
    host = host_cpu()
    architecture = _architecture_of(triple or host.triple)
    is_native = triple.partition("-")[0] in ("", host.architecture)
    if is_native and name in ("", "native", host.name):
        name, features = host.name, host.features
    else:
        name, features = architecture.named_cpu(name, is_native)
    for change in changes:
        feature = change.lstrip("+-")
        if is_native and feature not in known_features():
            raise TVMValueError(f"unknown feature {change!r} in -mattr: expected one of {', '.join(known_features())}")
        turn = architecture.turn_off if change.startswith("-") else architecture.turn_on
        features = turn(features, feature)
    is_host_system = is_native and (not triple or PLATFORM.name in triple)
    return Cpu(host.triple if is_host_system else triple, name, features)
