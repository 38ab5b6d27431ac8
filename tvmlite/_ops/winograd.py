"""3×3 convolution by Winograd's minimal filtering, F(2×2, 3×3): 16 multiplications in place of 36 for each 2×2 tile.

Along each axis, with inputs d and taps g, the two outputs are m0 + m1 + m2 and m1 - m2 - m3, where
m0 = (d0 - d2) g0, m1 = (d1 + d2) (g0 + g1 + g2) / 2, m2 = (d2 - d1) (g0 - g1 + g2) / 2 and m3 = (d1 - d3) g2.
It rounds about as well as the plain sum. Larger tiles would save more, and round visibly worse.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tvmlite._core.expr import PrimExpr
from tvmlite._core.intrinsics import ceildiv, if_then_else, select
from tvmlite._core.operators import cast, const
from tvmlite._ops.padding import pad_to
from tvmlite._ops.registry import operator
from tvmlite._ops.shapes import Index, read, reduce_axes, simplify, stage
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor

Line = Callable[[Any], PrimExpr]


def _in_both_axes(transform: Callable[[Any, Line], PrimExpr], row: Any, column: Any, at: Any) -> PrimExpr:
    return transform(row, lambda y: transform(column, lambda x: at(y, x)))


def _data_term(n: PrimExpr, d: Line) -> PrimExpr:
    first, second = d(select(n == 3, 1, n)), d(select(n < 2, 2, 2 * n - 3))
    return first + cast(select(n == 1, 1, -1), first.dtype) * second


def _filter_term(n: PrimExpr, g: Line) -> PrimExpr:
    middle = (g(0) + g(2) + select(n == 1, g(1), -g(1))) * const(0.5, g(0).dtype)
    return select(n == 0, g(0), select(n == 3, g(2), middle))


def _output_term(n: PrimExpr, m: Line) -> PrimExpr:
    return m(n) + cast(1 - 2 * n, m(n).dtype) * (m(n + 1) + m(n + 2))


@operator("nn.winograd_filters")
def winograd_filters(weight: Tensor, width: int) -> Tensor:
    """Return the factors that OIHW filters give, in panels of `width` output channels."""
    outputs, inputs = weight.shape[:2]

    def element(index: Index) -> PrimExpr:
        row, column, panel, channel, lane = index
        output = panel * width + lane
        factor = _in_both_axes(_filter_term, row, column, lambda y, x: read(weight, [output, channel, y, x]))
        return if_then_else(output < outputs, factor, const(0, weight.dtype))

    return stage([4, 4, ceildiv(outputs, width), inputs, width], element, "filter_factors")


@operator("nn.conv2d_winograd")
def conv2d_winograd(data: Tensor, filters: Tensor, channels: int, padding: Sequence[int]) -> Tensor:
    """Convolve NHWC data with the result of `winograd_filters`. `padding` is top, left, bottom and right."""
    (batch, *sizes, depth), width = data.shape, filters.shape[-1]
    extents = [simplify(size + before + after - 2) for size, before, after in zip(sizes, padding[:2], padding[2:])]
    down, across = (simplify(ceildiv(extent, 2)) for extent in extents)
    padded = pad_to(data, [0, *padding[:2], 0], [batch, 2 * down + 2, 2 * across + 2, depth], 0)

    def data_factor(index: Index) -> PrimExpr:
        n, i, row, column, j, c = index
        return _in_both_axes(_data_term, row, column, lambda y, x: read(padded, [n, 2 * i + y, 2 * j + x, c]))

    factors = stage([batch, down, 4, 4, across, depth], data_factor, "data_factors")
    (k,) = reduce_axes([depth])

    def product(index: Index) -> PrimExpr:
        *place, c = index
        return reducers.sum(read(factors, [*place, k]) * read(filters, [*place[2:4], c // width, k, c % width]), axis=k)

    products = stage([batch, down, 4, 4, across, channels], product, "products")

    def output(index: Index) -> PrimExpr:
        n, y, x, c = index
        return _in_both_axes(_output_term, y % 2, x % 2, lambda i, j: read(products, [n, y // 2, i, j, x // 2, c]))

    return stage([batch, *extents, channels], output, "conv2d_winograd")
