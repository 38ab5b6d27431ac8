"""Operators that look for values: in a sorted row, among their equals, or wherever they are true."""

from collections.abc import Callable, Sequence

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import ceildiv, select
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum, promote
from tvmlite._ops.base.arguments import require_rank, require_shape
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import require_holds
from tvmlite._ops.base.loops import Cell, loop_stage, share_of
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, stage, unflatten_index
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
# This many searches take each step together, so that none waits for its own loads.
SEARCHES = 32


def _search(
    ib: IRBuilder,
    places: BufferVar,
    count: PrimExpr,
    length: PrimExpr,
    key: Callable[[PrimExpr], PrimExpr],
    probe: Callable[[PrimExpr], PrimExpr],
    start: Callable[[PrimExpr], Size] = lambda i: 0,
    right: bool = False,
) -> None:
    """Write where each of `count` keys belongs among the `length` sorted probes from its `start` on."""
    with share_of(ib, ceildiv(count, SEARCHES), SEARCHES * SEARCH_WORK) as share, ib.for_range(*share) as block:
        first = block * SEARCHES
        keys = ib.allocate(key(first).dtype, (SEARCHES,), name="keys")
        lows = ib.allocate("int64", (SEARCHES,), name="lows")
        with ib.for_range(0, SEARCHES) as i:
            own = minimum(first + i, count - 1)
            keys[i], lows[i] = key(own), cast(start(own), "int64")
        # The number of steps depends on the length alone, so the processor predicts every branch.
        remaining = Cell(ib, "remaining", length)
        with ib.while_loop(remaining.value > 0):
            half = ib.let("half", remaining.value >> 1)
            with ib.for_range(0, SEARCHES, kind="vectorize") as i:
                found = ib.let("probe", probe(lows[i] + half))
                lows[i] += select(found <= keys[i] if right else found < keys[i], remaining.value - half, 0)
            remaining.set(half)
        with ib.for_range(0, minimum(count - first, SEARCHES)) as i:
            places[first + i] = cast(lows[i] - start(first + i), places.dtype)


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
        _search(
            ib,
            places,
            product(values.shape),
            length,
            key=lambda i: sort_key(promote(sequence[0], wanted[i])[1]),
            probe=lambda i: sort_key(promote(sequence[i], wanted[0])[0]),
            start=lambda i: i // values.shape[-1] * length if has_rows else 0,
            right=right,
        )

    return loop_stage([sorted_sequence, values], [(values.shape, out_dtype)], write, "T_searchsorted")[0]


def _distinct(data: Tensor) -> list[Tensor]:
    """Return the distinct values of a vector in order, padded, and their number."""
    (length,), (in_order,) = data.shape, ranked([data], by_value(ascending=True), 0)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values,), (distinct, number) = inputs, outputs
        # The sort is stable, so each run of equal values begins with the first to occur. The others are written over.
        found = Cell(ib, "found", 0)
        with ib.for_range(0, length) as i:
            distinct[found.value] = values[i]
            found.add((i == 0) | (sort_key(values[i]) != sort_key(values[maximum(i - 1, 0)])))
        number[0] = cast(found.value, "int32")
        with ib.for_range(as_index(found.snapshot()), length) as i:
            distinct[i] = const(0, data.dtype)

    return loop_stage([in_order], [([length], data.dtype), ([1], "int32")], write, "T_unique")


def _ranks(data: Tensor, distinct: Tensor, number: Tensor) -> Tensor:
    """Return the place of each element of a vector among its `number` distinct values."""

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values, sequence, size), (places,) = inputs, outputs
        # Every value is there, so what is above all the others is the last.
        others = size[0] - 1
        _search(ib, places, data.shape[0], others, lambda i: sort_key(values[i]), lambda i: sort_key(sequence[i]))

    return loop_stage([data, distinct, number], [(data.shape, "int32")], write, "T_unique_inverse")[0]


def _in_order_of_occurrence(ranks: Tensor) -> Tensor:
    """Return `ranks` numbered again, in the order in which each first occurs."""
    (length,) = ranks.shape

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (old,), (new,) = inputs, outputs
        numbers, found = ib.allocate("int32", (length,), name="numbers"), Cell(ib, "found", 0, "int32")
        with ib.for_range(0, length) as i:
            numbers[i] = -1
        with ib.for_range(0, length) as i:
            with ib.if_scope(numbers[old[i]] < 0):
                numbers[old[i]] = found.value
                found.add(1)
            new[i] = numbers[old[i]]

    return loop_stage([ranks], [([length], "int32")], write, "T_unique_inverse")[0]


def _per_group(groups: Tensor, update: Callable[[PrimExpr, PrimExpr], PrimExpr], name: str) -> Tensor:
    """Return an int32 for each group, which starts as 0. Its positions, the last first, `update(so_far, position)`."""
    (length,) = groups.shape

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (group_of,), (result,) = inputs, outputs
        with ib.for_range(0, length) as i:
            result[i] = 0
        with ib.for_range(0, length) as i:
            group = ib.let("group", group_of[length - 1 - i])
            result[group] = cast(update(result[group], length - 1 - i), "int32")

    return loop_stage([groups], [([length], "int32")], write, name)[0]


@operator("unique", count_results=lambda arguments: 5 if arguments["return_counts"] else 4)
def unique(data: Tensor, is_sorted: bool = True, return_counts: bool = False) -> list[Tensor]:
    """Return [unique, first_indices, inverse_indices, num_unique] for a vector, and then the counts if asked.

    The distinct values come sorted, or else in the order in which they first occur; all NaNs count as one.
    `num_unique` has shape (1,), and the others are padded with zeros to the length of `data`.
    """
    require_rank(data, 1, "data")
    require_holds("int32", data.shape[0])
    # The results are stages of their own, so a kernel computes only those that it is asked for.
    distinct, number = _distinct(data)
    ranks = _ranks(data, distinct, number)
    inverse = ranks if is_sorted else _in_order_of_occurrence(ranks)
    firsts = _per_group(inverse, lambda _, position: position, "T_unique_firsts")

    def first_value(index: Index) -> PrimExpr:
        return select(index[0] < number(0), data(firsts(*index)), const(0, data.dtype))

    results = [distinct if is_sorted else stage(data.shape, first_value, "T_unique"), firsts, inverse, number]
    if return_counts:
        results.append(_per_group(inverse, lambda count, _: count + 1, "T_unique_counts"))
    return results


def count_true(condition: Tensor) -> Tensor:
    ones = map_elements(lambda value: cast(truth(value), "int64"), condition, name="T_is_true")
    return reshape_exactly(reduce_with(reducers.sum, ones, range(condition.ndim)), [1])


@operator("argwhere", sizes=count_true)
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
