"""64-bit Arm."""

from tvmlite._runtime.cpu import Cpu
from tvmlite._targets.architecture import Architecture
from tvmlite._targets.machine import Machine


class AArch64(Architecture):
    def machine(self, cpu: Cpu) -> Machine:
        return Machine(cpu, "aarch64", has_fma=True)
