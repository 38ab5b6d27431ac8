"""The machine that a target's options describe."""

from tvmlite._core.errors import TVMValueError
from tvmlite._runtime.cpu import Cpu, host_cpu
from tvmlite._runtime.platform import PLATFORM
from tvmlite._targets.aarch64 import AArch64
from tvmlite._targets.architecture import Architecture
from tvmlite._targets.machine import Machine
from tvmlite._targets.x86 import X86

# By the first word of a triple.
_ARCHITECTURES: dict[str, Architecture] = {
    **dict.fromkeys(("x86_64", "x86_64h"), X86()),
    **dict.fromkeys(("aarch64", "arm64", "arm64e"), AArch64()),
}


def describe_machine(triple: str, name: str, changes: list[str]) -> Machine:
    """Return the machine that -mtriple, -mcpu and -mattr name. What they leave out is the host's."""
    host = host_cpu()
    family = triple.partition("-")[0] or host.architecture
    architecture, is_native = _ARCHITECTURES.get(family, Architecture()), family == host.architecture
    # LLVM also calls a host that it does not know "generic".
    if is_native and name in ("", "native", host.name) and name != "generic":
        name, features = host.name, host.features
    else:
        name, features = architecture.named_cpu(name, is_native)
    for change in changes:
        feature, known = change.lstrip("+-"), architecture.feature_names(is_native)
        if known is not None and feature not in known:
            raise TVMValueError(f"unknown feature {change!r} in -mattr: expected one of {', '.join(known)}")
        turn = architecture.turn_off if change.startswith("-") else architecture.turn_on
        features = turn(features, feature)
    is_host_system = is_native and (not triple or PLATFORM.name in triple)
    return architecture.machine(Cpu(host.triple if is_host_system else triple, name, features))
