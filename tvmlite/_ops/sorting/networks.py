"""Sorting networks on vectors of integers. Which keys they compare does not depend on the data, so nothing branches."""

from collections.abc import Callable, Sequence

from tvmlite._core.ir.expr import PrimExpr, Ramp, Shuffle
from tvmlite._core.ir.intrinsics import ceildiv, select
from tvmlite._core.ir.operators import maximum, minimum
from tvmlite._ops.base.registry import Size
from tvmlite._ops.sorting.integers import ceil_log2, held, power_of_two
from tvmlite._te.ir_builder import BufferVar, IRBuilder

# A pass over a tile works on this many of its lines at once, which fit in registers.
LINES = 8
# A network lists its layers. "02" leaves the lesser of lines 0 and 2 in line 0, and the greater in line 2.
_SORT = ("02 13 46 57", "04 15 26 37", "01 23 45 67", "24 35", "14 36", "12 34 56")
_MERGE = ("04 15 26 37", "02 13 46 57", "01 23 45 67")

# It returns the key in a line and a lane.
Key = Callable[[int, PrimExpr], PrimExpr]


def _exchange(ib: IRBuilder, a: PrimExpr, b: PrimExpr) -> tuple[PrimExpr, PrimExpr]:
    lesser = ib.let("lesser", minimum(a, b))
    # Few processors have an instruction for the maximum of 64-bit lanes.
    return lesser, ib.let("greater", a ^ b ^ lesser if a.type.bits == 64 else maximum(a, b))


def _apply(
    ib: IRBuilder, network: Sequence[str], tile: BufferVar, lanes: int, key: Key, targets: Sequence[Size]
) -> None:
    """Put the lines that `key` gives through `network`, into the lines `targets` of a tile.

    Vector loops, unlike vectors, stay small in firmware. But one may touch what it writes at one index only, so each
    result waits in a register of its own.
    """
    results = [ib.allocate(tile.dtype, (lanes,), name="line", scope="local") for _ in targets]
    with ib.for_range(0, lanes, name="lane", kind="vectorize") as lane:
        keys: list[PrimExpr] = [ib.let("key", key(line, lane)) for line in range(LINES)]
        for pair in " ".join(network).split():
            low, high = map(int, pair)
            keys[low], keys[high] = _exchange(ib, keys[low], keys[high])
        for result, value in zip(results, keys):
            result[lane] = value
    for result, target in zip(results, targets):
        with ib.for_range(0, lanes, name="lane", kind="vectorize") as lane:
            tile[target * lanes + lane] = result[lane]


def _reading(tile: BufferVar, lanes: int, lines: Sequence[PrimExpr]) -> Key:
    return lambda line, lane: tile[lines[line] * lanes + lane]


def sort_columns(ib: IRBuilder, tile: BufferVar, height: PrimExpr, lanes: int) -> None:
    """Sort each column of a tile of `height` lines, a multiple of LINES, by Batcher's bitonic network.

    Lines of the greatest key must follow, up to a power of two.
    """
    with ib.for_range(0, height // LINES, name="block") as block:
        lines = [block * LINES + line for line in range(LINES)]
        _apply(ib, _SORT, tile, lanes, _reading(tile, lanes, lines), lines)
    # To merge sorted blocks into ones of 2 ** level lines takes `level` layers, and a pass makes three. The last pass
    # may repeat some, which changes nothing.
    with (
        ib.for_range(4, ceil_log2(height) + 1, name="level") as level,
        ib.for_range(0, ceildiv(level, 3), name="pass") as number,
    ):
        shift = maximum(level - 3 * (number + 1), 0)
        gap = held(ib, "gap", power_of_two(shift))
        # The first layer compares the lower half of a block with the mirror image of the upper.
        is_mirrored = number == 0
        flip = held(ib, "flip", select(is_mirrored, 8 * gap - 1, 4 * gap))
        stride = held(ib, "stride", select(is_mirrored, -gap, gap))
        with ib.for_range(0, held(ib, "groups", (((height // LINES - 1) >> shift) + 1) * gap), name="group") as group:
            # A group is 8 lines, `gap` apart, in a block of 8 * gap.
            first = group + 7 * (group & -gap)
            partner = first ^ flip
            lower = [first + line * gap for line in range(4)]
            partners = [partner + line * stride for line in range(4)]
            upper = [partner + minimum(3 * stride, 0) + line * gap for line in range(4)]
            _apply(ib, _MERGE, tile, lanes, _reading(tile, lanes, lower + partners), lower + upper)


def sort_bitonic(ib: IRBuilder, key: Key, lanes: int, result: BufferVar, start: PrimExpr) -> None:
    """Write LINES lines of keys, which rise and then fall, in order from `start` on."""
    tile = ib.allocate(result.dtype, (LINES * lanes,), name="tile", scope="local")
    _apply(ib, _MERGE, tile, lanes, key, range(LINES))
    with ib.for_range(0, LINES // 2, name="pair") as pair:
        two_lines = tile[Ramp(pair * 2 * lanes, 1, 2 * lanes)]
        result[Ramp(start + pair * 2 * lanes, 1, 2 * lanes)] = _sorted_halves(ib, two_lines)


def _sorted_halves(ib: IRBuilder, keys: PrimExpr) -> PrimExpr:
    """Return a vector with each of its halves in order, by the layers of a merge that compare lanes with each other."""
    count = keys.type.lanes
    vectors, places = [keys], list(range(count))

    def pick(wanted: Sequence[int]) -> PrimExpr:
        return ib.let("keys", Shuffle(vectors, [places.index(place) for place in wanted]))

    for layer in range(2, count.bit_length()):
        gap = count >> layer
        lower = [place for place in range(count) if not place & gap]
        upper = [place + gap for place in lower]
        vectors, places = list(_exchange(ib, pick(lower), pick(upper))), lower + upper
    return pick(range(count))
