"""Which part of a tensor a loop nest touches."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant, extreme
from tvmlite._core.ir.expr import Add, IntImm, Max, Min, PrimExpr, Sub
from tvmlite._core.ir.operators import as_index, maximum, minimum
from tvmlite._core.ir.walk import contains
from tvmlite._lower.loops import Intervals, Loop, intervals

# A tile of constant size may overhang its tensor, so that its loops and strides are constants too. These bound the
# tile where the tensor is known to be smaller, and where its size is not known.
_MAX_OVERHANGING_TILE = 128
_MAX_TILE_OF_UNKNOWN_SIZE = 1024
_MAX_RESERVED = 2**16
_MOST_CASES = 300

# The indices of a read, of which None is unknown, and the loops over which they vary.
Sweep = tuple[Sequence[PrimExpr | None], list[Loop]]


class Span(NamedTuple):
    """The indices from `min`, `extent` of them, in one dimension. `capacity` is at least `extent`."""

    min: PrimExpr
    extent: PrimExpr
    capacity: PrimExpr


def whole(shape: Sequence[PrimExpr]) -> list[Span]:
    return [Span(as_index(0), size, size) for size in shape]


def region(shape: Sequence[PrimExpr], sweeps: Sequence[Sweep], analyzer: Analyzer) -> list[Span]:
    """Return a box that holds each read, for all iterations of its loops.

    The box may overhang `shape` by part of a tile, so whoever fills it must still guard against the shape.
    """
    ranged = [(indices, intervals(loops)) for indices, loops in sweeps]
    return [
        _span(size, [(indices[axis], ranges) for indices, ranges in ranged], analyzer)
        for axis, size in enumerate(shape)
    ]


def _span(size: PrimExpr, reads: list[tuple[PrimExpr | None, Intervals]], analyzer: Analyzer) -> Span:
    ends = [analyzer.interval_of(analyzer.simplify(index), ranges) for index, ranges in reads if index is not None]
    lows = [low for low, _ in ends if low is not None]
    highs = [high for _, high in ends if high is not None]
    low = extreme(analyzer, minimum, lows) if lows and len(lows) == len(reads) else as_index(0)
    high = extreme(analyzer, maximum, highs) if highs and len(highs) == len(reads) else size - 1
    extent = analyzer.simplify(high - low + 1)
    if contains(low, (Min, Max)) and (width := _greatest_gap(high, low, analyzer) + 1) <= _MAX_OVERHANGING_TILE:
        # A window that is clamped at the edges keeps the size that it has elsewhere.
        extent = as_index(int(width))
    tile, known_size = constant(extent), constant(size)
    limit = _MAX_TILE_OF_UNKNOWN_SIZE if known_size is None else max(known_size, _MAX_OVERHANGING_TILE)
    if tile is not None and tile <= limit:
        return Span(low, extent, as_index(max(tile, 0)))
    greatest = min(analyzer.const_int_bound(bound).max_value for bound in (extent, size))
    low = analyzer.simplify(maximum(low, 0))
    extent = analyzer.simplify(minimum(high + 1, size) - low)
    greatest = min(greatest, analyzer.const_int_bound(extent).max_value)
    return Span(low, extent, as_index(max(greatest, 0)) if greatest <= _MAX_RESERVED else extent)


def _greatest_gap(high: PrimExpr, low: PrimExpr, analyzer: Analyzer) -> float:
    """Return a bound on `high - low`, by cases on their minima and maxima. The analyzer would take each side alone."""
    known: dict[tuple[int, int], float] = {}

    def gap(a: PrimExpr, b: PrimExpr) -> float:
        if (id(a), id(b)) not in known and len(known) < _MOST_CASES:
            known[id(a), id(b)] = math.inf
            known[id(a), id(b)] = by_cases(a, b)
        return known.get((id(a), id(b)), math.inf)

    def by_cases(a: PrimExpr, b: PrimExpr) -> float:
        if isinstance(a, Add | Sub) and isinstance(a.b, IntImm):
            return gap(a.a, b) + (a.b.value if isinstance(a, Add) else -a.b.value)
        if isinstance(b, Add | Sub) and isinstance(b.b, IntImm):
            return gap(a, b.a) - (b.b.value if isinstance(b, Add) else -b.b.value)
        if isinstance(a, Max):
            return max(gap(a.a, b), gap(a.b, b))
        if isinstance(b, Min):
            return max(gap(a, b.a), gap(a, b.b))
        cases = [gap(a.a, b), gap(a.b, b)] if isinstance(a, Min) else []
        cases += [gap(a, b.a), gap(a, b.b)] if isinstance(b, Max) else []
        return min(cases) if cases else analyzer.const_int_bound(analyzer.simplify(a - b)).max_value

    return gap(high, low)
