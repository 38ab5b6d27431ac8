"""3×3 convolution by Winograd's minimal filtering, F(2×2, 3×3): 16 multiplications in place of 36 for each 2×2 tile.

Along each axis, with inputs d and taps g, the two outputs are m0 + m1 + m2 and m1 - m2 - m3, where
m0 = (d0 - d2) g0, m1 = (d1 + d2) (g0 + g1 + g2) / 2, m2 = (d2 - d1) (g0 - g1 + g2) / 2 and m3 = (d1 - d3) g2.

Larger tiles would save more, and round visibly worse. With this one, each input of a window meets every tap of its
filter, and the surplus cancels. What is left of it is rounding, in proportion to the largest input times the largest
tap. That is about the plain sum's error, unless an input towers over the others under a faint tap, or is infinite.
`winograd_suits` rules that out for the data, and the graph pass for the filters.
"""

from collections.abc import Callable, Sequence
from functools import reduce

from tvmlite._core.ir.buffer import as_shape
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import ceildiv, if_then_else, max_value, reinterpret, select
from tvmlite._core.ir.operators import cast, const, maximum, minimum
from tvmlite._ops.base.loops import Cell, loop_stage, share_of
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, reduce_axes, stage
from tvmlite._ops.tensor.padding import pad_to
from tvmlite._te import reducers
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# The elements along one axis of a tile.
_Line = Callable[[PrimExpr | int], PrimExpr]

# Channels are surveyed in this many interleaved groups. Magnitudes within a factor of 2⁶ are near each other.
_GROUPS, _SPREAD_BITS = 8, 6
_MANTISSA_BITS = 23
# No step overflows if the inputs, and the sum of each filter's strongest taps, are no larger than this.
LARGEST = 2.0**60


def _in_both_axes(
    transform: Callable[[PrimExpr, _Line], PrimExpr], row: PrimExpr, column: PrimExpr, at: Callable[..., PrimExpr]
) -> PrimExpr:
    return transform(row, lambda y: transform(column, lambda x: at(y, x)))


def _data_term(n: PrimExpr, d: _Line) -> PrimExpr:
    first, second = d(select(n == 3, 1, n)), d(select(n < 2, 2, 2 * n - 3))
    return first + cast(select(n == 1, 1, -1), first.dtype) * second


def _filter_term(n: PrimExpr, g: _Line) -> PrimExpr:
    middle = (g(0) + g(2) + select(n == 1, g(1), -g(1))) * const(0.5, g(0).dtype)
    return select(n == 0, g(0), select(n == 3, g(2), middle))


def _output_term(n: PrimExpr, m: _Line) -> PrimExpr:
    return m(n) + cast(1 - 2 * n, m(n).dtype) * (m(n + 1) + m(n + 2))


@operator("nn.winograd_filters")
def winograd_filters(taps: Tensor) -> Tensor:
    """Return the factors of filters that are packed as (panel, 3, 3, input channel, output channel in the panel)."""

    def element(index: Index) -> PrimExpr:
        row, column, panel, *channels = index
        return _in_both_axes(_filter_term, row, column, lambda y, x: taps(panel, y, x, *channels))

    return stage([4, 4, taps.shape[0], *taps.shape[3:]], element, "filter_factors")


@operator("nn.winograd_products", panel_axis=2)
def winograd_products(
    data: Tensor, filters: Tensor, channels: int, corner: Sequence[int], size: Sequence[int]
) -> Tensor:
    """Return the 16 products of each tile of an NHWC result of `size`. `corner` is the top and left padding."""
    batch, *_, depth = data.shape
    down, across = (-(-extent // 2) for extent in size)
    width = filters.shape[-1]
    padded = pad_to(data, [0, *corner, 0], [batch, *as_shape([2 * down + 2, 2 * across + 2], "tiles"), depth], 0)

    def data_factor(index: Index) -> PrimExpr:
        n, i, row, column, j, c = index
        return _in_both_axes(_data_term, row, column, lambda y, x: padded(n, 2 * i + y, 2 * j + x, c))

    factors = stage([batch, down, 4, 4, across, depth], data_factor, "data_factors")
    (k,) = reduce_axes([depth])

    def element(index: Index) -> PrimExpr:
        *place, c = index
        return reducers.sum(factors(*place, k) * filters(*place[2:4], c // width, k, c % width), axis=k)

    return stage([batch, down, 4, 4, across, channels], element, "products")


# An operator of its own, so that layers which differ only in their epilogues share the kernel of the products.
@operator("nn.winograd_sums")
def winograd_sums(products: Tensor, size: Sequence[int]) -> Tensor:
    """Return the convolution whose `winograd_products` these are."""

    def element(index: Index) -> PrimExpr:
        n, y, x, c = index
        return _in_both_axes(_output_term, y % 2, x % 2, lambda i, j: products(n, y // 2, i, j, x // 2, c))

    return stage([products.shape[0], *size, products.shape[-1]], element, "conv2d_winograd")


@operator("nn.winograd_suits")
def winograd_suits(data: Tensor) -> Tensor:
    """Return whether NHWC float32 `data` has no magnitude above `LARGEST`, and none that towers over the others.

    In each row, half of the groups of channels must come near its peak. So must each pixel of that row and the next.
    """
    batch, rows, columns, depth = data.shape
    require(depth >= _GROUPS, "there must be at least {0} channels", _GROUPS)

    # As reductions, this would be tiled, and take five times as long to compile.
    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values,), (suits,) = inputs, outputs
        # For each row, the peak of its strongest pixel and that of its weakest.
        tops, lows = (ib.allocate("int32", (batch * rows,), name=name) for name in ("tops", "lows"))
        suits[0] = True
        with share_of(ib, batch * rows, columns * depth // _GROUPS) as share, ib.for_range(*share) as row:
            peaks, lows[row] = _survey_row(ib, values, row, columns, depth)
            tops[row] = top = ib.let("top", reduce(maximum, peaks))
            groups_near = sum(cast(_is_near(peak, top), "int32") for peak in peaks)
            with ib.if_scope((top > _magnitude_bits(const(LARGEST, "float32"))) | (groups_near < _GROUPS // 2)):
                suits[0] = False
        with ib.for_range(0, batch) as image, ib.for_range(0, maximum(rows - 1, 1)) as y:
            this, following = image * rows + y, image * rows + minimum(y + 1, rows - 1)
            with ib.if_scope(~_is_near(minimum(lows[this], lows[following]), maximum(tops[this], tops[following]))):
                suits[0] = False

    return loop_stage([data], [((), "bool")], write, "suits")[0]


def _survey_row(
    ib: IRBuilder, values: BufferVar, row: PrimExpr, columns: PrimExpr, depth: PrimExpr
) -> tuple[list[PrimExpr], PrimExpr]:
    """Return the peak of each group of channels in a row, and the least peak of one pixel, as `_magnitude_bits`."""
    of_row, of_pixel = (ib.allocate("int32", (_GROUPS,), name="peaks", scope="local") for _ in range(2))
    low = Cell(ib, "low", max_value("int32"), "int32")
    with ib.for_range(0, _GROUPS, kind="vectorize") as group:
        of_row[group] = 0
    with ib.for_range(0, columns) as x:
        with ib.for_range(0, _GROUPS, kind="vectorize") as group:
            of_pixel[group] = 0
        with ib.for_range(0, ceildiv(depth, _GROUPS)) as step, ib.for_range(0, _GROUPS, kind="vectorize") as group:
            # The last step overlaps the one before it, if the groups do not divide the channels.
            start = (row * columns + x) * depth + minimum(step * _GROUPS, depth - _GROUPS)
            of_pixel[group] = maximum(of_pixel[group], _magnitude_bits(values[start + group]))
        with ib.for_range(0, _GROUPS, kind="vectorize") as group:
            of_row[group] = maximum(of_row[group], of_pixel[group])
        low.set(minimum(low.value, reduce(maximum, (of_pixel[group] for group in range(_GROUPS)))))
    return [of_row[group] for group in range(_GROUPS)], low.value


def _magnitude_bits(value: PrimExpr) -> PrimExpr:
    """As integers, magnitudes keep their order, a power of two is an offset, and NaN is the greatest."""
    return reinterpret("int32", value) & 0x7FFFFFFF


def _is_near(bits: PrimExpr, top: PrimExpr) -> PrimExpr:
    return bits >= top - (_SPREAD_BITS << _MANTISSA_BITS)


@operator("nn.winograd_terms")
def winograd_terms(result: Tensor) -> Tensor:
    """Return products whose `winograd_sums` are exactly the NHWC `result`: its values at the corners, and zeros."""
    batch, rows, columns, channels = result.shape

    def element(index: Index) -> PrimExpr:
        n, i, row, column, j, c = index
        y, x = 2 * i + row // 3, 2 * j + column // 3
        is_corner = (row % 3 == 0) & (column % 3 == 0) & (y < rows) & (x < columns)
        value = result(n, y, x, c)
        return if_then_else(is_corner, select(row == column, value, -value), const(0, result.dtype))

    return stage([batch, -(-rows // 2), 4, 4, -(-columns // 2), channels], element, "terms")
