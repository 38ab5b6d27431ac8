"""Which part of a tensor a loop nest touches."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import as_index, maximum, minimum
from tvmlite._lower.loops import Intervals, Loop, constant, intervals

# A tile of constant size may overhang its tensor, so that its loops and strides are constants too. These bound the
# tile where the tensor is known to be smaller, and where its size is not known.
_MAX_OVERHANGING_TILE = 64
_MAX_TILE_OF_UNKNOWN_SIZE = 1024
_MAX_RESERVED = 2**16


class Access(NamedTuple):
    """A read, and the innermost loop around it. An index of None is unknown."""

    indices: Sequence[PrimExpr | None]
    loop: Loop | None


class Span(NamedTuple):
    """The indices from `min`, `extent` of them, in one dimension. `capacity` is at least `extent`."""

    min: PrimExpr
    extent: PrimExpr
    capacity: PrimExpr


def whole(shape: Sequence[PrimExpr]) -> list[Span]:
    return [Span(as_index(0), size, size) for size in shape]


def loops_inside(outer: Loop | None, access: Access) -> list[Loop] | None:
    """Return the loops between `outer` and `access`, or None if the access is not inside `outer`."""
    between, loop = [], access.loop
    while loop is not outer:
        if loop is None:
            return None
        between.append(loop)
        loop = loop.parent
    return between[::-1]


def region(
    shape: Sequence[PrimExpr], accesses: Sequence[tuple[Sequence[PrimExpr | None], list[Loop]]], analyzer: Analyzer
) -> list[Span]:
    """Return a box that holds each access, for all iterations of its loops.

    The box may overhang `shape` by part of a tile, so whoever fills it must still guard against the shape.
    """
    ranged = [(indices, intervals(loops)) for indices, loops in accesses]
    return [
        _span(size, [(indices[axis], ranges) for indices, ranges in ranged], analyzer)
        for axis, size in enumerate(shape)
    ]


def _span(size: PrimExpr, reads: list[tuple[PrimExpr | None, Intervals]], analyzer: Analyzer) -> Span:
    ends = [
        (None, None) if index is None else analyzer.interval_of(analyzer.simplify(index), ranges)
        for index, ranges in reads
    ]

    def extreme(bounds: list[Any], pick: Callable[..., PrimExpr], default: PrimExpr) -> PrimExpr:
        if not bounds or any(bound is None for bound in bounds):
            return default
        distinct = {id(bound): bound for bound in bounds}.values()
        return reduce(lambda a, b: analyzer.simplify(pick(a, b)), distinct)

    low = extreme([interval[0] for interval in ends], minimum, as_index(0))
    high = extreme([interval[1] for interval in ends], maximum, size - 1)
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
