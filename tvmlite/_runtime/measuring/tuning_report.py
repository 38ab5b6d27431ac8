"""What tuning gained, as plain data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tvmlite._core.portable import Portable


class KernelGain(NamedTuple):
    """The trials of one kernel, and its seconds `before` and `after` them. In a model they cover all its calls."""

    name: str
    trials: int
    failed: int
    before: float
    after: float


@dataclass(frozen=True, repr=False)
class TuningReport(Portable):
    """The kernels, slowest first, and the `seconds` that tuning took. It prints as a table.

    `history` has the best total time so far, each time that it changed, after the seconds that were spent until then.
    """

    kernels: tuple[KernelGain, ...]
    seconds: float
    history: tuple[tuple[float, float], ...]

    @property
    def total(self) -> KernelGain:
        """The sums over all kernels."""
        _, *columns = zip(KernelGain("", 0, 0, 0.0, 0.0), *self.kernels)
        return KernelGain("total", *map(sum, columns))

    def __repr__(self) -> str:
        rows = [*self.kernels, self.total] if len(self.kernels) != 1 else self.kernels
        width = max(len("kernel"), *(len(row.name) for row in rows))
        lines = [f"{'kernel':<{width}} {'trials':>7} {'failed':>7} {'before (us)':>12} {'after (us)':>12} {'gain':>7}"]
        for name, trials, failed, before, after in rows:
            times = f"{before * 1e6:>12.1f} {after * 1e6:>12.1f} {before / after if after else 1:>6.2f}x"
            lines.append(f"{name:<{width}} {trials:>7} {failed:>7} {times}")
        return "\n".join([*lines, f"tuned for {self.seconds:.1f} s"])

    def to_json(self) -> object:
        return [self.kernels, self.seconds, self.history]

    @staticmethod
    def from_json(data: Any) -> "TuningReport":
        kernels, seconds, history = data
        return TuningReport(tuple(map(KernelGain._make, kernels)), seconds, tuple(map(tuple, history)))
