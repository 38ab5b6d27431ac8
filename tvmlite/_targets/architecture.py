"""A family of processors. Each has a file beside this one, and a row in `describe.py`."""

from collections.abc import Iterable, Mapping, Sequence

from tvmlite._core.errors import TVMValueError
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._targets.machine import Machine, known_features

Features = frozenset[str]


def plus(base: Features, names: str) -> Features:
    return base.union(names.split())


class Architecture:
    """This class itself stands for a family that has no file: LLVM alone knows its CPUs and their features."""

    baseline: Features = frozenset()
    # LLVM turns on what a feature needs, and turns off what needs a feature that is off.
    prerequisites: Mapping[str, Sequence[str]] = {}

    def named_cpu(self, name: str, is_native: bool) -> tuple[str, Features]:
        """Return LLVM's name and the features of the CPU that -mcpu names, which is not the host's."""
        if is_native and name != "generic":
            raise TVMValueError(f"on this architecture -mcpu is generic or {host_cpu().name}, got {name}; use -mattr")
        return name or "generic", frozenset()

    def feature_names(self, is_native: bool) -> Sequence[str] | None:
        """Return all that -mattr may name, if that is known."""
        return known_features() if is_native else None

    def turn_on(self, features: Features, feature: str) -> Features:
        return self._with_prerequisites(features | {feature})

    def turn_off(self, features: Features, feature: str) -> Features:
        if feature in self.baseline:
            raise TVMValueError(f"-mattr cannot turn off {feature}, which all code for this architecture needs")
        return frozenset(kept for kept in features if feature not in self._with_prerequisites([kept]))

    def machine(self, cpu: Cpu) -> Machine:
        return Machine(cpu, has_fma="fma" in cpu.features)

    def _with_prerequisites(self, features: Iterable[str]) -> Features:
        found = list(features)
        for feature in found:
            found.extend(needed for needed in self.prerequisites.get(feature, ()) if needed not in found)
        return frozenset(found)
