"""Operators that look for values: in a sorted row, among their equals, or wherever they are true."""

from collections.abc import Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.operators import as_index, cast, const, promote
from tvmlite._ops.base.arguments import require_rank, require_shape
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import require_holds
from tvmlite._ops.base.loops import Cell, loop_stage, share_of
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import unflatten_index
from tvmlite._ops.sorting.order import by_value, sort_key
from tvmlite._ops.sorting.ranking import ranked
from tvmlite._ops.tensor.elementwise import truth
from tvmlite._ops.tensor.reduce import reduce_with
from tvmlite._ops.tensor.reshape import reshape_exactly
from tvmlite._te import reducers
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# Roughly the simple steps of one binary search.
SEARCH_WORK = 32


@operator("searchsorted")
def searchsorted(sorted_sequence: Tensor, values: Tensor, right: bool = False, out_dtype: str = "int64") -> Tensor:
    """Return where each of `values` belongs in `sorted_sequence`: before its equals, or with `right` after them.

    A sequence of higher rank holds a sorted row for each row of `values`.
    """
    require(sorted_sequence.ndim > 0, "sorted_sequence needs at least one axis")
    length, has_rows = sorted_sequence.shape[-1], sorted_sequence.ndim > 1
    require_holds(out_dtype, length)
    if has_rows:
        require_shape(values, [*sorted_sequence.shape[:-1], *(values.shape[-1:] or [as_index(1)])], "values")

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (sequence, wanted), (places,) = inputs, outputs
        with share_of(ib, product(values.shape), SEARCH_WORK) as share, ib.for_range(*share) as i:
            start = ib.let("start", i // values.shape[-1] * length if has_rows else 0)
            value, low, remaining = ib.let("value", wanted[i]), Cell(ib, "low", 0), Cell(ib, "remaining", length)
            # The number of steps depends on the length alone, so the processor predicts every branch.
            with ib.while_loop(remaining.value > 0):
                half = ib.let("half", remaining.value >> 1)
                probe, key = map(sort_key, promote(sequence[start + low.value + half], value))
                low.add(cast(probe <= key if right else probe < key, "int64") * (remaining.value - half))
                remaining.set(half)
            places[i] = cast(low.value, out_dtype)

    return loop_stage([sorted_sequence, values], [(values.shape, out_dtype)], write, "T_searchsorted")[0]


@operator("unique", count_results=lambda arguments: 5 if arguments["return_counts"] else 4)
def unique(data: Tensor, is_sorted: bool = True, return_counts: bool = False) -> list[Tensor]:
    """Return [unique, first_indices, inverse_indices, num_unique] for a vector, and then the counts if asked.

    The distinct values come sorted, or else in the order in which they first occur; all NaNs count as one.
    `num_unique` has shape (1,), and the others are padded with zeros to the length of `data`.
    """
    require_rank(data, 1, "data")
    (length,) = data.shape
    require_holds("int32", length)
    (order,) = ranked([data], by_value(ascending=True), 0, with_values=False, positions_dtype="int32")

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values, sorted_places), (distinct, firsts, inverse, number, *counts) = inputs, outputs
        # The sort is stable, so each run of equal values begins with its first occurrence, its leader.
        leader = Cell(ib, "leader", 0, "int32")
        with ib.for_range(0, length) as i:
            place = ib.let("place", sorted_places[i])
            with ib.if_scope((i == 0) | (sort_key(values[place]) != sort_key(values[leader.value]))):
                leader.set(place)
            inverse[place] = leader.value
            for padded in distinct, firsts, *counts:
                padded[i] = const(0, padded.dtype)
        found = Cell(ib, "found", 0, "int32")
        with ib.for_range(0, length) as i:
            place = ib.let("place", as_index(sorted_places[i]) if is_sorted else i)
            with ib.if_scope(inverse[place] == place):
                distinct[found.value], firsts[found.value], inverse[place] = values[place], place, found.value
                found.add(1)
            with ib.else_scope():
                inverse[place] = inverse[inverse[place]]
            for tally in counts:
                tally[inverse[place]] += 1
        number[0] = found.value

    positions = ([length], "int32")
    results = [([length], data.dtype), positions, positions, ([as_index(1)], "int32")]
    if return_counts:
        results.append(positions)
    return loop_stage([data, order], results, write, "T_unique")


def _count_true(condition: Tensor) -> Tensor:
    ones = map_elements(lambda value: cast(truth(value), "int64"), condition, name="T_is_true")
    return reshape_exactly(reduce_with(reducers.sum, ones, range(condition.ndim)), [1])


@operator("argwhere", sizes=_count_true)
def argwhere(condition: Tensor, *, sizes: Sequence[Size]) -> Tensor:
    """Return the int32 coordinates of the elements that are not zero, one row for each, in row-major order."""
    (count,), rank = sizes, condition.ndim
    for extent in condition.shape:
        require_holds("int32", extent - 1)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values,), (coordinates,) = inputs, outputs
        found = Cell(ib, "found", 0)
        with ib.for_range(0, product(condition.shape)) as i, ib.if_scope(truth(values[i]) & (found.value < count)):
            for axis, coordinate in enumerate(unflatten_index(i, condition.shape)):
                coordinates[found.value * rank + axis] = coordinate
            found.add(1)

    return loop_stage([condition], [([count, rank], "int32")], write, "T_argwhere")[0]
