"""The memory planner, for the virtual machine and for exported C: when each tensor lives, and where."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from heapq import heappop, heappush
from typing import NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)

# Placing the largest blocks first is tighter, but takes quadratic time.
MAX_BLOCKS_BY_SIZE = 1000


class Block(NamedTuple):
    """Bytes that must stay untouched from step `first` to step `last`, inclusive."""

    size: int
    first: int
    last: int


def lifetimes(steps: Iterable[tuple[Iterable[Key], Iterable[Key]]]) -> dict[Key, tuple[int, int]]:
    """Return the first and the last step of each thing that a step writes. A step is what it reads and writes."""
    spans: dict[Key, tuple[int, int]] = {}
    for number, (reads, writes) in enumerate(steps):
        for key in (*(key for key in reads if key in spans), *writes):
            spans[key] = spans.get(key, (number,))[0], number
    return spans


def place(blocks: Sequence[Block], alignment: int) -> tuple[list[int], int]:
    """Return an offset for each block, such that blocks that live at one time do not overlap, and the total size."""
    padded = [block._replace(size=block.size + -block.size % alignment) for block in blocks]

    def extent(offsets: list[int]) -> int:
        return max((offset + block.size for offset, block in zip(offsets, padded)), default=0)

    plans = [_in_order_of_time(padded)]
    if len(blocks) <= MAX_BLOCKS_BY_SIZE and extent(plans[0]) > _most_alive(padded):
        plans.append(_largest_first(padded))
    best = min(plans, key=extent)
    return best, extent(best)


def _most_alive(blocks: Sequence[Block]) -> int:
    """Return the size below which no plan can go."""
    alive = most = 0
    for _, change in sorted([*((b.first, b.size) for b in blocks), *((b.last + 1, -b.size) for b in blocks)]):
        alive += change
        most = max(most, alive)
    return most


def _best_fit(gaps: Iterable[tuple[int, int]], size: int) -> tuple[int, int] | None:
    return min((gap for gap in gaps if gap[1] - gap[0] >= size), key=lambda gap: gap[1] - gap[0], default=None)


def _largest_first(blocks: Sequence[Block]) -> list[int]:
    offsets: dict[int, int] = {}
    for index in sorted(range(len(blocks)), key=lambda index: -blocks[index].size):
        size, first, last = blocks[index]
        rivals = [other for other in offsets if blocks[other].first <= last and first <= blocks[other].last]
        gaps, top = [], 0
        for other in sorted(rivals, key=offsets.__getitem__):
            gaps.append((top, offsets[other]))
            top = max(top, offsets[other] + blocks[other].size)
        offsets[index] = (_best_fit(gaps, size) or (top,))[0]
    return [offsets[index] for index in range(len(blocks))]


def _in_order_of_time(blocks: Sequence[Block]) -> list[int]:
    offsets, top = [0] * len(blocks), 0
    gaps: list[tuple[int, int]] = []
    alive: list[tuple[int, int]] = []
    for index in sorted((i for i, block in enumerate(blocks) if block.size), key=lambda index: blocks[index].first):
        size, first, last = blocks[index]
        while alive and alive[0][0] < first:
            dead = heappop(alive)[1]
            _release(gaps, offsets[dead], offsets[dead] + blocks[dead].size)
        if gaps and gaps[-1][1] == top:
            top = gaps.pop()[0]
        gap = _best_fit(gaps, size)
        if gap is None:
            offsets[index], top = top, top + size
        else:
            offsets[index], position = gap[0], bisect_left(gaps, gap)
            gaps[position : position + 1] = [(gap[0] + size, gap[1])] if gap[1] - gap[0] > size else []
        heappush(alive, (last, index))
    return offsets


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    """Add a gap to a sorted list, joined with its neighbours."""
    position = bisect_left(gaps, (start, end))
    if position < len(gaps) and gaps[position][0] == end:
        end = gaps.pop(position)[1]
    if position and gaps[position - 1][1] == start:
        position -= 1
        start = gaps.pop(position)[0]
    gaps.insert(position, (start, end))
