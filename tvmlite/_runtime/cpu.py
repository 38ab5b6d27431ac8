"""The processor that some machine code needs, and whether this one will do."""

from dataclasses import dataclass
from functools import cache

from tvmlite._runtime import arm_features
from tvmlite._runtime.platform import PLATFORM


@dataclass(frozen=True)
class Cpu:
    """`features` are the instruction sets that code may use, under LLVM's names."""

    triple: str
    name: str
    features: frozenset[str]

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0]

    def obstacle(self) -> str | None:
        """Say why this process cannot run code made for this CPU, or return None if it can."""
        host = host_cpu()
        if self.architecture != host.architecture or PLATFORM.name not in self.triple:
            return f"the code is for {self.triple}, but this CPU is {host.triple}"
        if missing := self.features - host.features:
            return f"the code is for the CPU {self.name}, but this CPU ({host.name}) lacks {', '.join(sorted(missing))}"
        return None


@cache
def host_cpu() -> Cpu:
    """Return the CPU that runs this process."""
    from tvmlite._runtime.llvm import binding

    features = frozenset(name for name, present in binding.get_host_cpu_features().items() if present)
    triple = binding.get_process_triple()
    return Cpu(triple, binding.get_host_cpu_name(), features | arm_features.host_features(triple))
