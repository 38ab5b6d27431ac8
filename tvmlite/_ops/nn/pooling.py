"""The maximum or the mean over sliding, adaptive and global windows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.intrinsics import all_of, ceildiv, if_then_else, isnan, max_value, min_value, select
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import cast, const, maximum, minimum, truncdiv
from tvmlite._ops.base.arguments import as_list, as_sizes
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import choose, refuse, require
from tvmlite._ops.base.shapes import Index, flatten_index, proves, reduce_axes, replaced, simplify, stage
from tvmlite._ops.base.tags import ELEMWISE
from tvmlite._ops.nn.layouts import axes_of, permute_layout, spatial_letters
from tvmlite._ops.nn.windows import Padding, PerAxis, Window, make_windows, pad_for, spell_out_windows
from tvmlite._ops.tensor import reduce
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor

POOL_TYPES = ("max", "avg")


def _spatial_axes(data: Tensor, rank: int, layout: str) -> list[int]:
    return axes_of(spatial_letters(rank), layout, data, "data")


def _sizes(value: PerAxis, rank: int, what: str) -> list[PrimExpr]:
    sizes = as_sizes(value, what)
    require(len(sizes) in (1, rank), "{0} must be one number or {1}, got {2}", what, rank, sizes)
    return sizes * (rank // len(sizes))


def _neutral(data: Tensor, pool_type: str) -> PrimExpr:
    return reducers.least(data.dtype) if pool_type == "max" else const(0, data.dtype)


def _combine(
    data: Tensor,
    extents: dict[int, PrimExpr],
    taps: Sequence[Size],
    tap: Callable[[Index, list[IterVar]], PrimExpr],
    count: Callable[[Index], PrimExpr],
    pool_type: str,
) -> Tensor:
    """Return the maximum of `tap(index, offsets)` over the offsets within `taps`, or its sum over `count(index)`."""
    shape, loops, wide = replaced(data.shape, extents), reduce_axes(taps, "rv"), reduce.summing_dtype(data.dtype)
    if pool_type == "max":
        return stage(shape, lambda index: reducers.max(tap(index, loops), axis=loops), "pool_max", "pool_max")
    sums = stage(shape, lambda index: reducers.sum(cast(tap(index, loops), wide), axis=loops), "pool_sum", "pool_sum")

    def mean(index: Index) -> PrimExpr:
        return cast(truncdiv(sums(*index), cast(count(index), wide)), data.dtype)

    return stage(shape, mean, "pool_avg", ELEMWISE)


def _count_rounding_up(window: Window, extent: PrimExpr, empty_windows: bool) -> PrimExpr:
    """Return the number of windows if a last one may overhang the padding. One that begins past the data is empty."""
    window.require_fit(extent, overhang=window.stride - 1)
    if empty_windows:
        return window.places(extent + window.stride - 1)
    whole = window.places(extent)
    adds_one = (window.slack(extent) % window.stride != 0) & (whole * window.stride < extent + window.before)
    return simplify(select(adds_one, whole + 1, whole))


def _taps_within(window: Window, place: PrimExpr, count: PrimExpr, low: Size, high: PrimExpr) -> PrimExpr:
    """Return how many taps of the window at `place`, one of `count`, lie from `low` up to `high` in the padded axis."""
    start = place * window.stride
    first = 0 if proves(low <= 0) else maximum(ceildiv(low - start, window.dilation), 0)
    never_cut = proves(window.reach(count) <= high)
    stop = window.size if never_cut else minimum(ceildiv(high - start, window.dilation), window.size)
    return maximum(stop - first, 1)


def pool(
    data: Tensor,
    windows: dict[int, Window],
    pool_type: str,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    empty_windows: bool = False,
) -> Tensor:
    """Return the maximum or the mean over a window that slides along each of some axes.

    `empty_windows` treats those that hold no data as TVM did: `ceil_mode` keeps one, and their maximum is finite.
    """
    choose("pool_type", pool_type, POOL_TYPES)
    extents = {
        axis: _count_rounding_up(w, data.shape[axis], empty_windows) if ceil_mode else w.count(data.shape[axis])
        for axis, w in windows.items()
    }

    def with_overhang(axis: int, window: Window) -> Window:
        needed = window.reach(extents[axis]) - data.shape[axis] - window.before
        return replace(window, after=simplify(maximum(needed, window.after))) if ceil_mode else window

    filler = min_value(data.dtype) if empty_windows and pool_type == "max" else _neutral(data, pool_type)
    padded = pad_for(data, {axis: with_overhang(axis, w) for axis, w in windows.items()}, filler)

    def tap(index: Index, offsets: list[IterVar]) -> PrimExpr:
        places = {axis: window.tap(index[axis], offset) for (axis, window), offset in zip(windows.items(), offsets)}
        return padded(*replaced(index, places))

    def counted(index: Index, axis: int, window: Window) -> PrimExpr:
        end = window.before + data.shape[axis]
        low, high = (0, end + window.after) if count_include_pad else (window.before, end)
        return _taps_within(window, index[axis], extents[axis], low, high)

    def divisor(index: Index) -> PrimExpr:
        return product(counted(index, axis, window) for axis, window in windows.items())

    return _combine(data, extents, [window.size for window in windows.values()], tap, divisor, pool_type)


def sliding_windows(
    data: Tensor, rank: int, layout: str, size: PerAxis, strides: PerAxis, dilation: PerAxis, padding: Padding
) -> dict[int, Window]:
    """Return the windows that a pool's attributes describe, by axis."""
    windows = make_windows(_sizes(size, rank, "the window"), strides, dilation, padding)
    return dict(zip(_spatial_axes(data, rank, layout), windows))


def adaptive_pool(data: Tensor, output_size: Sequence[Size], pool_type: str, layout: str) -> Tensor:
    """Return `data` pooled to `output_size`. Of m outputs, i covers floor(i * n / m) up to ceil((i + 1) * n / m)."""
    choose("pool_type", pool_type, POOL_TYPES)
    require(1 <= len(output_size) <= 3, "output_size must hold one to three sizes, got {0}", output_size)
    extents = dict(zip(_spatial_axes(data, len(output_size), layout), as_sizes(output_size, "output_size")))
    for axis in extents:
        require(data.shape[axis] > 0, "axis {0} is empty, so there is nothing to pool", axis)
    even = {axis: proves(data.shape[axis] % m == 0) for axis, m in extents.items()}

    def cover(axis: int, place: PrimExpr) -> tuple[PrimExpr, PrimExpr]:
        """Return the start and the length of the window at `place`."""
        n, m = data.shape[axis], extents[axis]
        if even[axis]:
            return (0 if isinstance(m, IntImm) and m.value == 1 else place) * (n // m), n // m
        return place * n // m, ceildiv((place + 1) * n, m) - place * n // m

    def tap(index: Index, offsets: list[IterVar]) -> PrimExpr:
        covers = {axis: (*cover(axis, index[axis]), offset) for axis, offset in zip(extents, offsets)}
        inside = all_of(*(even[axis] or offset < length for axis, (_, length, offset) in covers.items()))
        places = {axis: start + offset for axis, (start, _, offset) in covers.items()}
        return if_then_else(inside, data(*replaced(index, places)), _neutral(data, pool_type))

    def divisor(index: Index) -> PrimExpr:
        return product(cover(axis, index[axis])[1] for axis in extents)

    taps = [simplify(data.shape[axis] // m + (0 if even[axis] else 2)) for axis, m in extents.items()]
    return _combine(data, extents, taps, tap, divisor, pool_type)


def _require_same_layout(layout: str, out_layout: str) -> None:
    if out_layout not in ("", None, layout):
        raise refuse("a pool keeps the layout {0}, got out_layout={1}", layout, repr(out_layout))


def _register(pool_type: str, rank: int) -> None:
    default_layout = "NC" + spatial_letters(rank)

    @operator(f"nn.{pool_type}_pool{rank}d", permute=permute_layout, spell_out=partial(spell_out_windows, rank))
    def sliding(
        data: Tensor,
        pool_size: PerAxis = (1,) * rank,
        strides: PerAxis = (1,) * rank,
        dilation: PerAxis = (1,) * rank,
        padding: Padding = (0,) * rank,
        layout: str = default_layout,
        out_layout: str = "",
        ceil_mode: bool = False,
        count_include_pad: bool = False,
        empty_windows: bool = False,
    ) -> Tensor:
        """Return the maximum or the mean over a sliding window."""
        _require_same_layout(layout, out_layout)
        windows = sliding_windows(data, rank, layout, pool_size, strides, dilation, padding)
        return pool(data, windows, pool_type, ceil_mode, count_include_pad, empty_windows)

    @operator(f"nn.adaptive_{pool_type}_pool{rank}d", permute=permute_layout)
    def adaptive(
        data: Tensor, output_size: PerAxis | None = None, layout: str = default_layout, out_layout: str = ""
    ) -> Tensor:
        """Return the maximum or the mean over the windows that give `output_size`, by default the input's."""
        _require_same_layout(layout, out_layout)
        if output_size is None or not as_list(output_size):
            output_size = [data.shape[axis] for axis in _spatial_axes(data, rank, layout)]
        return adaptive_pool(data, _sizes(output_size, rank, "output_size"), pool_type, layout)

    @operator(f"nn.global_{pool_type}_pool{rank}d", permute=permute_layout)
    def whole(data: Tensor, layout: str = default_layout, out_layout: str = "") -> Tensor:
        """Return the maximum or the mean over the spatial axes, which keep a length of 1."""
        return adaptive(data, 1, layout, out_layout)


for _pool_type in POOL_TYPES:
    for _rank in (1, 2, 3):
        _register(_pool_type, _rank)


@operator("windows.max_indices")
def max_pool_indices(
    data: Tensor,
    pooled: Tensor,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[Size],
    column_major: bool,
) -> Tensor:
    """Return the flat position in `data` of the first element of each window that has the value in `pooled`."""
    space = data.shape[2:]
    area, nowhere = product(space), max_value("int64")
    windows = list(map(Window, kernel, strides, dilation, padding))

    def first_match(index: Index) -> PrimExpr:
        taps = reduce_axes(kernel)
        place = list(map(Window.position, windows, index[2:], taps))
        value = data(*index[:2], *place)
        found = select((value == pooled(*index)) | isnan(value), cast(flatten_index(place, space), "int64"), nowhere)
        inside = all_of(*((x >= 0) & (x < extent) for x, extent in zip(place, space)))
        return reducers.min(if_then_else(inside, found, nowhere), taps)

    in_plane = stage(pooled.shape, first_match, "T_first_maximum")

    def position(index: Index) -> PrimExpr:
        offset = in_plane(*index)
        if column_major:
            place = [offset // product(space[axis + 1 :]) % extent for axis, extent in enumerate(space)]
            offset = flatten_index(place[::-1], space[::-1])
        return cast(flatten_index(index[:2], data.shape[:2]) * area + offset, "int64")

    return stage(pooled.shape, position, "T_max_pool_indices")
