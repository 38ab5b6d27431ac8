"""Which part of a tensor a loop nest touches."""

from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant, extreme
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import as_index, maximum, minimum
from tvmlite._lower.loops import Intervals, Loop, intervals

# A tile of constant size may overhang its tensor, so that its loops and strides are constants too. These bound the
# tile where the tensor is known to be smaller, and where its size is not known.
_MAX_OVERHANGING_TILE = 64
_MAX_TILE_OF_UNKNOWN_SIZE = 1024
_MAX_RESERVED = 2**16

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
    tile, known_size = constant(extent), constant(size)
    limit = _MAX_TILE_OF_UNKNOWN_SIZE if known_size is None else max(known_size, _MAX_OVERHANGING_TILE)
    if tile is not None and tile <= limit:
        return Span(low, extent, as_index(max(tile, 0)))
    greatest = min(analyzer.const_int_bound(bound).max_value for bound in (extent, size))
    low = analyzer.simplify(maximum(low, 0))
    extent = analyzer.simplify(minimum(high + 1, size) - low)
    greatest = min(greatest, analyzer.const_int_bound(extent).max_value)
    return Span(low, extent, as_index(max(greatest, 0)) if greatest <= _MAX_RESERVED else extent)
