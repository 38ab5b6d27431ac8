"""Operators that turn sizes into values and values into sizes, and that check sizes."""

from collections.abc import Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.intrinsics import all_of, message, select
from tvmlite._core.ir.operators import as_index, cast, const
from tvmlite._ops.base.arguments import agree, as_int
from tvmlite._ops.base.dtypes import fits
from tvmlite._ops.base.dynamic_forms import entries, size_vector
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import check, require
from tvmlite._ops.base.scalars import vector_of
from tvmlite._ops.base.shapes import flatten_index, stage
from tvmlite._te.tensor import Tensor


def tensor_of_sizes(sizes: Sequence[Size], shape: Sequence[int], dtype: str, name: str) -> Tensor:
    """Return a tensor that holds `sizes`, in C order. Each must fit in `dtype`.

    That is a condition of the stage that stores them, and not of the operator: a graph that only makes shapes of the
    result never stores it, and has the exact sizes.
    """
    vector, template = vector_of(sizes, dtype, name), f"the size {{0}} does not fit in {dtype}; pass a wider dtype"
    for size in sizes:
        condition = fits(size, dtype)
        if isinstance(condition, IntImm):
            require(condition, template, size)
        else:
            vector.op.requirements.append((condition, message(template, size)))
    return stage(shape, lambda index: vector(flatten_index(index, shape)), name)


@operator("shape_of")
def shape_of(array: Tensor, dtype: str = "int32") -> Tensor:
    """Return the shape of `array`, as a vector."""
    return tensor_of_sizes(array.shape, [array.ndim], dtype, "T_shape")


@operator("ndarray_size")
def ndarray_size(array: Tensor, dtype: str = "int32") -> Tensor:
    """Return the number of elements of `array`, as a tensor of rank 0."""
    return tensor_of_sizes([product(array.shape)], [], dtype, "T_size")


@operator("size_tensor")
def size_tensor(values: Sequence[Size], shape: Sequence[int], dtype: str) -> Tensor:
    """Return a tensor that holds `values`, in C order."""
    return tensor_of_sizes(values, shape, dtype, "T_sizes")


@operator("check_shape", is_view=True)
def check_shape(data: Tensor, shape: Sequence[Size | None], subject: str, assertions: Sequence[tuple] = ()) -> Tensor:
    """Return `data`, which must have `shape`. None accepts any length. An assertion is the arguments of a `require`."""
    for assertion in assertions:
        require(*assertion)
    wanted = [given if size is None else size for given, size in zip(data.shape, shape)]
    for given, size in zip(data.shape, wanted):
        require(given.equal(size), "{0} must have the shape {1}", subject, wanted)
    return stage(wanted, lambda index: data(*index), "T_checked")


@operator("sizes.from_values", sizes=lambda values: size_vector(entries(values, "sizes")))
def sizes_from_values(values: Tensor, *, sizes: Sequence[Size]) -> list[Tensor]:
    """Return an empty tensor of shape (0, n) for each n in `values`. Any attribute can then use n as a size."""
    return [stage([0, size], lambda index: const(False), "T_size") for size in sizes]


@operator("sizes.spread")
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


@operator("sizes.drop")
def drop_sizes(shape: Tensor, mask: Tensor, count: int) -> Tensor:
    """Return `shape` without the `count` entries that `mask` marks."""
    sizes, places = entries(shape, "shape"), _unmarked_before(mask)

    def kept(wanted: int) -> PrimExpr:
        terms = (select(~mask(axis) & (places[axis] == wanted), size, 0) for axis, size in enumerate(sizes))
        return sum(terms, start=as_index(0))

    return vector_of([kept(wanted) for wanted in range(len(sizes) - count)], "int64", "T_drop_sizes")


@operator("sizes.insert_ones")
def insert_ones(shape: Tensor, mask: Tensor) -> Tensor:
    """Return a vector that is 1 where `mask` is true, and holds the entries of `shape` elsewhere."""
    sizes = entries(shape, "shape")

    def entry(axis: int, place: PrimExpr) -> PrimExpr:
        old = sum((select(place == number, size, 0) for number, size in enumerate(sizes)), start=as_index(0))
        return cast(select(mask(axis), 1, old), "int64")

    return vector_of([entry(*pair) for pair in enumerate(_unmarked_before(mask))], "int64", "T_insert_ones")
