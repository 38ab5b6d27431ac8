"""Tells a real change of speed from noise.

Noise comes at two scales. The machine's speed drifts, so each *turn* times both commits back to back, and only their
ratio counts. A process is a little fast or slow for all its life, by the luck of its addresses, so the turns of one
*round*, which has a new process for each commit, give one observation: their median ratio. Rounds are independent,
and the sign test bounds their median with no assumption about their distribution.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import median

# A change smaller than this is not reported, however sure it is.
TOLERANCE = 0.08
# The greatest chance that the true median lies beyond either bound.
RISK = 0.005
FIRST_ROUNDS = 3
MAX_ROUNDS = 16

# The seconds of the base commit and of the new one.
Turn = tuple[float, float]


class Verdict(StrEnum):
    SAME = "same"
    SLOWER = "slower"
    FASTER = "faster"
    UNCLEAR = "unclear"


def median_bounds(values: list[float]) -> tuple[float, float]:
    """Return bounds on the median of the distribution that gave `values`. Too few values bound nothing."""
    ordered, count = sorted(values), len(values)
    # The median lies below the k-th smallest value only if fewer than k of the fair coins fell below it.
    rank, chance = 0, 1 / 2**count
    while chance <= RISK:
        rank += 1
        chance += math.comb(count, rank) / 2**count
    return (ordered[rank - 1], ordered[-rank]) if rank else (0.0, math.inf)


@dataclass
class Figure:
    """The time of one phase of one workload, in both commits."""

    workload: str
    phase: str
    rounds: list[list[Turn]] = field(default_factory=list)

    @property
    def ratios(self) -> list[float]:
        """For each round, the new time over the base time."""
        return [median(new / base for base, new in turns) for turns in self.rounds]

    @property
    def ratio(self) -> float:
        return median(self.ratios)

    @property
    def base_seconds(self) -> float:
        return median(base for turns in self.rounds for base, _ in turns)

    @property
    def new_seconds(self) -> float:
        return self.base_seconds * self.ratio

    def _differs_by(self, share: float) -> bool:
        return max(self.ratio, 1 / self.ratio) > 1 + share

    @property
    def verdict(self) -> Verdict:
        if not self._differs_by(TOLERANCE):
            return Verdict.SAME
        low, high = median_bounds(self.ratios)
        # There are dozens of figures, so a bound that only just clears 1 would be met by chance.
        if low > 1 + TOLERANCE / 4:
            return Verdict.SLOWER
        return Verdict.FASTER if 1 / high > 1 + TOLERANCE / 4 else Verdict.UNCLEAR

    @property
    def needs_more_rounds(self) -> bool:
        """Whether to go on measuring. Only a figure that looks changed, and is not yet surely so, is worth the time."""
        if not FIRST_ROUNDS <= len(self.rounds) < MAX_ROUNDS:
            return len(self.rounds) < FIRST_ROUNDS
        return self._differs_by(TOLERANCE * 0.75) and self.verdict in (Verdict.SAME, Verdict.UNCLEAR)
