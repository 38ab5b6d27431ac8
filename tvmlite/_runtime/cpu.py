"""The processor that some machine code needs, and whether this one will do."""

from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Cpu:
    """`features` are the instruction sets that code may use, under LLVM's names."""

    triple: str
    name: str
    features: frozenset[str]

    def obstacle(self) -> str | None:
        """Say why this process cannot run code made for this CPU, or return None if it can."""
        host = host_cpu()
        if _platform(self.triple) != _platform(host.triple):
            return f"the code is for {self.triple}, but this CPU is {host.triple}"
        if missing := self.features - host.features:
            return f"the code is for the CPU {self.name}, but this CPU ({host.name}) lacks {', '.join(sorted(missing))}"
        return None


def _platform(triple: str) -> tuple[str, bool]:
    return triple.partition("-")[0], "linux" in triple


@cache
def host_cpu() -> Cpu:
    """Return the CPU that runs this process."""
    from tvmlite._runtime.llvm import binding

    features = frozenset(name for name, present in binding.get_host_cpu_features().items() if present)
    return Cpu(binding.get_process_triple(), binding.get_host_cpu_name(), features)
