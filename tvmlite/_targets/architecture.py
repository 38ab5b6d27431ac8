"""A family of processors. Each has a file beside this one, and a row in `describe.py`."""

from tvmlite._core.errors import TVMValueError
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._targets.machine import Machine

Features = frozenset[str]


class Architecture:
    """This class itself stands for a family that has no file: LLVM alone knows its CPUs and their features."""

    def named_cpu(self, name: str, is_native: bool) -> tuple[str, Features]:
        """Return LLVM's name and the features of the CPU that -mcpu names, which is not the host's."""
        if is_native and name != "generic":
            raise TVMValueError(f"on this architecture -mcpu is generic or {host_cpu().name}, got {name}; use -mattr")
        return name or "generic", frozenset()

    def turn_on(self, features: Features, feature: str) -> Features:
        return features | {feature}

    def turn_off(self, features: Features, feature: str) -> Features:
        return features - {feature}

    def machine(self, cpu: Cpu) -> Machine:
        return Machine(cpu, has_fma="fma" in cpu.features)
