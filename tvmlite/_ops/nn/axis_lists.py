"""Arithmetic on shapes for models that give sizes, or even axes, as the values of tensors."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, select
from tvmlite._core.ir.operators import as_index, cast, const
from tvmlite._ops.base.registry import Size, check, operator
from tvmlite._ops.base.shapes import agree, as_int, stage
from tvmlite._ops.dynamic import entries, size_vector
from tvmlite._ops.tensor.create import vector_of
from tvmlite._te.tensor import Tensor


@operator("onnx.as_sizes", sizes=lambda values: size_vector(entries(values, "sizes")))
def as_sizes(values: Tensor, *, sizes: Sequence[Size]) -> list[Tensor]:
    """Return an empty tensor of shape (0, n) for each n in `values`. Any attribute can then use n as a size."""
    return [stage([0, size], lambda index: const(False), "T_size") for size in sizes]


@operator("onnx.spread")
def spread(values: Tensor, axes: Tensor, defaults: Tensor) -> Tensor:
    """Return the vector `defaults`, with `values` at the positions `axes`, which may count from the end."""
    agree(values.shape[0], axes.shape[0], "the numbers of values and axes")
    rank, given = as_int(defaults.shape[0], "the rank"), entries(axes, "axes")
    places = [select(axis < 0, axis + rank, axis) for axis in given]
    distinct = (a != b for number, a in enumerate(places) for b in places[:number])
    is_valid = all_of(True, *((place >= 0) & (place < rank) for place in places), *distinct)

    def element(position: PrimExpr) -> PrimExpr:
        result = defaults(position)
        for number, place in enumerate(places):
            result = select(place == position, values(number), result)
        return check(result, is_valid, "the axes {0} must be distinct, and in range for rank {1}", given, rank)

    return stage([rank], lambda index: element(*index), "T_spread")


def _unmarked_before(mask: Tensor) -> list[PrimExpr]:
    """Return for each entry of `mask` how many before it are false."""
    counts = [as_index(0)]
    for position in range(as_int(mask.shape[0], "the rank") - 1):
        counts.append(counts[-1] + select(mask(position), as_index(0), 1))
    return counts


@operator("onnx.drop_sizes")
def drop_sizes(shape: Tensor, mask: Tensor, count: int) -> Tensor:
    """Return `shape` without the `count` entries that `mask` marks."""
    sizes, places = entries(shape, "shape"), _unmarked_before(mask)

    def kept(wanted: int) -> PrimExpr:
        terms = (select(~mask(axis) & (places[axis] == wanted), size, 0) for axis, size in enumerate(sizes))
        return sum(terms, start=as_index(0))

    return vector_of([kept(wanted) for wanted in range(len(sizes) - count)], "int64", "T_drop_sizes")


@operator("onnx.insert_ones")
def insert_ones(shape: Tensor, mask: Tensor) -> Tensor:
    """Return a vector that is 1 where `mask` is true, and holds the entries of `shape` elsewhere."""
    sizes = entries(shape, "shape")

    def entry(axis: int, place: PrimExpr) -> PrimExpr:
        old = sum((select(place == number, size, 0) for number, size in enumerate(sizes)), start=as_index(0))
        return cast(select(mask(axis), 1, old), "int64")

    return vector_of([entry(*pair) for pair in enumerate(_unmarked_before(mask))], "int64", "T_insert_ones")
