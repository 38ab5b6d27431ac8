"""3×3 convolution by Winograd's minimal filtering, F(2×2, 3×3): 16 multiplications in place of 36 for each 2×2 tile.

Along each axis, with inputs d and taps g, the two outputs are m0 + m1 + m2 and m1 - m2 - m3, where
m0 = (d0 - d2) g0, m1 = (d1 + d2) (g0 + g1 + g2) / 2, m2 = (d2 - d1) (g0 - g1 + g2) / 2 and m3 = (d1 - d3) g2.
It rounds about as well as the plain sum. Larger tiles would save more, and round visibly worse.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tvmlite._core.buffer import as_shape
from tvmlite._core.expr import PrimExpr
from tvmlite._core.intrinsics import select
from tvmlite._core.operators import cast, const
from tvmlite._ops.padding import pad_to
from tvmlite._ops.registry import operator
from tvmlite._ops.shapes import Index, read, reduce_axes, stage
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
def winograd_filters(taps: Tensor) -> Tensor:
    """Return the factors of filters that are packed as (panel, 3, 3, input channel, output channel in the panel)."""

    def element(index: Index) -> PrimExpr:
        row, column, panel, *channels = index
        return _in_both_axes(_filter_term, row, column, lambda y, x: read(taps, [panel, y, x, *channels]))

    return stage([4, 4, taps.shape[0], *taps.shape[3:]], element, "filter_factors")


@operator("nn.winograd_products")
def winograd_products(
    data: Tensor, filters: Tensor, channels: int, corner: Sequence[int], size: Sequence[int]
) -> Tensor:
    """Return the 16 products of each tile of an NHWC result of `size`. `corner` is the top and left padding."""
    (batch, *_, depth), width, (down, across) = data.shape, filters.shape[-1], (-(-extent // 2) for extent in size)
    padded = pad_to(data, [0, *corner, 0], [batch, *as_shape([2 * down + 2, 2 * across + 2], "tiles"), depth], 0)

    def data_factor(index: Index) -> PrimExpr:
        n, i, row, column, j, c = index
        return _in_both_axes(_data_term, row, column, lambda y, x: read(padded, [n, 2 * i + y, 2 * j + x, c]))

    factors = stage([batch, down, 4, 4, across, depth], data_factor, "data_factors")
    (k,) = reduce_axes([depth])

    def product(index: Index) -> PrimExpr:
        *place, c = index
        return reducers.sum(read(factors, [*place, k]) * read(filters, [*place[2:4], c // width, k, c % width]), axis=k)

    return stage([batch, down, 4, 4, across, channels], product, "products")


# An operator of its own, so that layers which differ only in their epilogues share the kernel of the products.
@operator("nn.winograd_sums")
def winograd_sums(products: Tensor, size: Sequence[int]) -> Tensor:
    """Return the convolution whose `winograd_products` these are."""

    def element(index: Index) -> PrimExpr:
        n, y, x, c = index
        return _in_both_axes(_output_term, y % 2, x % 2, lambda i, j: read(products, [n, y // 2, i, j, x // 2, c]))

    return stage([products.shape[0], *size, products.shape[-1]], element, "conv2d_winograd")
