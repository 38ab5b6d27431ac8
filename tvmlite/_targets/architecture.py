"""What tvmlite knows of a family of processors. Each family has a file beside this one, and a row in `machine.py`."""

import math
from typing import NamedTuple

from tvmlite._core.errors import TVMValueError
from tvmlite._runtime.cpu import host_cpu

Features = frozenset[str]


class VectorUnit(NamedTuple):
    """A masked load or store is one instruction if its elements have `masked_bits` or more."""

    register_bytes: int
    registers: int
    has_fma: bool
    masked_bits: float = math.inf


class Architecture:
    """This class itself stands for a family that has no file: LLVM alone knows its CPUs and their features."""

    name = ""

    def named_cpu(self, name: str, is_native: bool) -> tuple[str, Features]:
        """Return LLVM's name and the features of the CPU that -mcpu names, which is not the host's."""
        if is_native and name != "generic":
            raise TVMValueError(f"on this architecture -mcpu is generic or {host_cpu().name}, got {name}; use -mattr")
        return name or "generic", frozenset()

    def turn_on(self, features: Features, feature: str) -> Features:
        return features | {feature}

    def turn_off(self, features: Features, feature: str) -> Features:
        return features - {feature}

    def vector_unit(self, features: Features) -> VectorUnit:
        return VectorUnit(16, 32, has_fma="fma" in features)
