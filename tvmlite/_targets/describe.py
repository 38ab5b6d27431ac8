"""The machine that a target's options describe."""

from tvmlite._core.errors import TVMValueError
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.platform import PLATFORM
from tvmlite._targets.aarch64 import AArch64
from tvmlite._targets.architecture import Architecture
from tvmlite._targets.machine import Machine, known_features
from tvmlite._targets.x86 import X86

# By the ways in which a triple may start. The last row takes any.
_ARCHITECTURES = {("x86_64",): X86(), ("aarch64", "arm64"): AArch64(), ("",): Architecture()}


def describe_machine(triple: str, name: str, changes: list[str]) -> Machine:
    """Return the machine that -mtriple, -mcpu and -mattr name. What they leave out is the host's."""
    host = host_cpu()
    architecture = next(found for starts, found in _ARCHITECTURES.items() if (triple or host.triple).startswith(starts))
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
    return architecture.machine(Cpu(host.triple if is_host_system else triple, name, features))
