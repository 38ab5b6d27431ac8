"""Operators that give the same elements, in the same order, another shape."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.ir.expr import IntImm, Mul, PrimExpr
from tvmlite._core.ir.intrinsics import all_of, any_of, select
from tvmlite._core.ir.operators import as_index, const, is_const
from tvmlite._ops.base.arguments import as_int, as_list, normalize_axes, normalize_axis
from tvmlite._ops.base.dynamic_forms import as_size, entries, not_huge, register_dynamic_form, size_vector
from tvmlite._ops.base.registry import Arguments, Size, operator
from tvmlite._ops.base.requirements import refuse, require
from tvmlite._ops.base.scalars import one_of, scalar_of, vector_of
from tvmlite._ops.base.shapes import Index, flatten_index, proves, simplify, stage, unflatten_index
from tvmlite._ops.tensor.sizes import drop_sizes
from tvmlite._te.tensor import Tensor

# The codes that a new shape may hold in place of sizes.
COPY, INFER, COPY_REST, MERGE, SPLIT = 0, -1, -2, -3, -4


@dataclass
class _Monomial:
    """A product of sizes: a positive number, and factors that are symbolic or zero."""

    coefficient: int
    factors: Counter[PrimExpr]

    @classmethod
    def of(cls, sizes: Iterable[Size]) -> "_Monomial":
        result, pending = cls(1, Counter()), [as_index(size) for size in sizes]
        while pending:
            size = pending.pop()
            if isinstance(size, Mul):
                pending += [size.a, size.b]
            elif isinstance(size, IntImm) and size.value > 0:
                result.coefficient *= size.value
            else:
                result.factors[size] += 1
        return result

    def without(self, other: "_Monomial") -> PrimExpr:
        """Return this product less the factors that it shares with `other`."""
        rest = list((self.factors - other.factors).elements())[::-1]
        return product([*rest, self.coefficient // math.gcd(self.coefficient, other.coefficient)])


def _inferred(old: Sequence[PrimExpr], known: Sequence[PrimExpr]) -> PrimExpr:
    """Return the size that completes `known` to the elements of `old`. Cancelling first keeps it right for 0."""
    whole, part = _Monomial.of(old), _Monomial.of(known)
    numerator, denominator = whole.without(part), part.without(whole)
    size = simplify(numerator // denominator)
    require(size * denominator == numerator, "the sizes {0} do not divide the {1} elements", known, product(old))
    return size


def _groups(old: Sequence[PrimExpr], new: Sequence[PrimExpr]) -> list[tuple[slice, slice]]:
    """Cut both shapes into as many runs of axes as possible, such that the runs hold equally many elements."""
    before = [_Monomial.of(new[:cut]) for cut in range(len(new) + 1)]
    after = [_Monomial.of(new[cut:]) for cut in range(len(new) + 1)]
    cuts = [(0, 0)]
    for here in range(1, len(old)):
        head, tail = _Monomial.of(old[:here]), _Monomial.of(old[here:])
        matches = (cut for cut in range(cuts[-1][1], len(new) + 1) if before[cut] == head or after[cut] == tail)
        if (there := next(matches, None)) is not None:
            cuts.append((here, there))
    return [(slice(a[0], b[0]), slice(a[1], b[1])) for a, b in pairwise([*cuts, (len(old), len(new))])]


def _rearranged(a: Tensor, shape: Sequence[PrimExpr], name: str) -> Tensor:
    """Return `a` in a shape that is known to hold as many elements. Axes that do not mix keep their own indices."""
    groups = _groups(a.shape, shape)

    def element(index: Index) -> PrimExpr:
        moving = [0 if is_const(extent, 1) else position for position, extent in zip(index, shape)]
        runs = (unflatten_index(flatten_index(moving[new], shape[new]), a.shape[old]) for old, new in groups)
        return a(*[position for run in runs for position in run])

    return stage(shape, element, name)


def reshape_exactly(a: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Return `a` in the shape `sizes`, none of which is a code."""
    shape = [as_index(size) for size in sizes]
    for size in shape:
        require(size >= 0, "the new shape {0} has a negative size", shape)
    if _Monomial.of(a.shape) != _Monomial.of(shape):
        count = product(a.shape)
        require(count == product(shape), "the new shape {0} does not hold {1} elements", shape, count)
    return _rearranged(a, shape, "T_reshape")


def _split_in_two(extent: PrimExpr, parts: Sequence[Size]) -> list[PrimExpr]:
    codes = [constant(part) for part in parts]
    if len(parts) != 2 or codes == [INFER, INFER]:
        raise refuse("the code -4 must be followed by two sizes, of which one may be -1; got {0}", parts)
    known = [as_index(part) for part, code in zip(parts, codes) if code != INFER]
    require(len(known) == 1 or product(known) == extent, "the size {0} does not split into {1}", extent, parts)
    return [_inferred([extent], known) if code == INFER else as_index(part) for part, code in zip(parts, codes)]


def _decode(old: Sequence[PrimExpr], newshape: Sequence[Size], allowzero: bool) -> list[PrimExpr]:
    """Return `newshape` with each code replaced by the sizes that it stands for."""
    sizes: list[PrimExpr] = []
    entries, unread, gaps = list(newshape), list(old), []

    def next_extent() -> PrimExpr:
        if not unread:
            raise refuse("the codes of the new shape {0} refer to more than {1} axes", newshape, len(old))
        return unread.pop(0)

    while entries:
        entry = entries.pop(0)
        code = constant(entry)
        if code == COPY and not allowzero:
            sizes.append(next_extent())
        elif code == COPY_REST:
            sizes, unread = sizes + unread, []
        elif code == MERGE:
            sizes.append(simplify(next_extent() * next_extent()))
        elif code == SPLIT:
            sizes, entries = sizes + _split_in_two(next_extent(), entries[:2]), entries[2:]
        else:
            if code == INFER:
                gaps.append(len(sizes))
            sizes.append(as_index(1 if code == INFER else entry))
            del unread[:1]
    require(len(gaps) <= 1, "only one size can be inferred, got the new shape {0}", newshape)
    for gap in gaps:
        sizes[gap] = _inferred(old, sizes[:gap] + sizes[gap + 1 :])
    return sizes


@operator("reshape", is_view=True)
def reshape(a: Tensor, newshape: Sequence[Size], allowzero: bool = False) -> Tensor:
    """Return the elements of `a` in the shape `newshape`.

    A constant entry may be a code: 0 copies a size (unless `allowzero`), -1 infers one, -2 copies the rest, -3 merges
    two, and -4 splits one into the next two entries.
    """
    return reshape_exactly(a, _decode(a.shape, as_list(newshape), allowzero))


def _reshape_sizes(a: Tensor, newshape: Tensor, allowzero: bool = False) -> Tensor:
    """Return the sizes for a new shape that is a tensor, which may hold the codes 0, -1 and -3."""
    given, total = entries(newshape, "newshape"), product(a.shape)

    def extent(place: PrimExpr) -> PrimExpr:
        return sum((select(place == axis, size, 0) for axis, size in enumerate(a.shape)), start=as_index(0))

    # As in the static operator, a size taken from the input cancels, so that one of 0 does not hide the inferred size.
    place, divisor = as_index(0), as_index(1)
    rest, known, inside = list(a.shape), [], []
    for size in given:
        copies, merges = const(False) if allowzero else size == COPY, size == MERGE
        takes, following = copies | merges, place + select(merges, 2, as_index(1))
        known.append(select(takes, extent(place) * select(merges, extent(place + 1), 1), size))
        rest = [select(takes & (place <= axis) & (following > axis), 1, old) for axis, old in enumerate(rest)]
        inside.append(~takes | (following <= a.ndim))
        place = following
        divisor *= select(takes | (size == INFER), 1, size)
    sizes = [select(size == INFER, product(rest) // divisor, other) for size, other in zip(given, known)]
    gaps = sum((select(size == INFER, 1, as_index(0)) for size in given), start=as_index(0))
    fits = all_of(gaps <= 1, product(sizes) == total, *(size >= 0 for size in sizes), *inside)
    return size_vector(sizes, (fits, "the new shape {0} does not hold {1} elements", given, total), not_huge(sizes))


def _has_no_hidden_codes(arguments: Arguments) -> bool:
    """Return whether no formula in the new shape may turn out to be a code. The static form would take it as a size."""
    formulas = [size for size in as_list(arguments["newshape"]) if isinstance(size, PrimExpr)]
    return all(arguments.get("allowzero") and proves(size >= 0) for size in formulas)


register_dynamic_form("reshape", "newshape", _reshape_sizes, can_be_static=_has_no_hidden_codes, is_view=True)


@operator("contrib_reverse_reshape", is_view=True)
def reverse_reshape(data: Tensor, newshape: Sequence[Size]) -> Tensor:
    """Return what `reshape` does, with the codes of `newshape` read from the last axis to the first."""
    return reshape_exactly(data, _decode(data.shape[::-1], as_list(newshape)[::-1], allowzero=False)[::-1])


def _run_of_axes(tensor: Tensor, begin: int, end: int | None) -> slice:
    bounds = [as_int(bound, "an axis") for bound in (begin, tensor.ndim if end is None else end)]
    first, stop = (bound + tensor.ndim if bound < 0 else bound for bound in bounds)
    require(0 <= first <= stop <= tensor.ndim, "rank {0} has no axes from {1} to {2}", tensor.ndim, *bounds)
    return slice(first, stop)


@operator("reshape_like", is_view=True)
def reshape_like(
    data: Tensor,
    shape_like: Tensor,
    lhs_begin: int = 0,
    lhs_end: int | None = None,
    rhs_begin: int = 0,
    rhs_end: int | None = None,
) -> Tensor:
    """Return `data` with shape_like.shape[rhs_begin:rhs_end] in place of its own shape[lhs_begin:lhs_end]."""
    shape = list(data.shape)
    shape[_run_of_axes(data, lhs_begin, lhs_end)] = shape_like.shape[_run_of_axes(shape_like, rhs_begin, rhs_end)]
    return reshape_exactly(data, shape)


def flattened(a: Tensor) -> Tensor:
    """Return the elements of `a` as a vector."""
    return a if a.ndim == 1 else _rearranged(a, [simplify(product(a.shape))], "T_flatten")


@operator("reshape.elements", is_view=True, ignores_order=True)
def elements(data: Tensor) -> Tensor:
    """Return the elements of `data` as a vector, in no particular order."""
    return _rearranged(data, [simplify(product(data.shape))], "T_elements")


@operator("nn.batch_flatten", is_view=True)
def batch_flatten(data: Tensor) -> Tensor:
    """Return `data` as a matrix that keeps its first axis."""
    require(data.ndim > 0, "the input needs at least one axis")
    return _rearranged(data, [data.shape[0], simplify(product(data.shape[1:]))], "T_batch_flatten")


@operator("squeeze", is_view=True)
def squeeze(a: Tensor, axis: int | Sequence[int] | None = None) -> Tensor:
    """Return `a` without the given axes of length 1, or without all those whose length is the constant 1."""
    units = [position for position, extent in enumerate(a.shape) if is_const(extent, 1)]
    dropped = units if axis is None else normalize_axes(axis, a.ndim)
    for position in dropped:
        require(a.shape[position] == 1, "axis {0} must have length 1, got {1}", position, a.shape[position])
    kept = [position for position in range(a.ndim) if position not in dropped]

    def element(index: Index) -> PrimExpr:
        coordinates = dict(zip(kept, index))
        return a(*[coordinates.get(position, 0) for position in range(a.ndim)])

    return stage([a.shape[position] for position in kept], element, "T_squeeze")


def _squeezed_sizes(a: Tensor, axis: Tensor) -> Tensor:
    given = entries(axis, "axis")
    require(len(given) <= a.ndim, "there are only {0} axes to drop", a.ndim)
    marks = [any_of(False, *((one == n) | (one == n - a.ndim) for one in given)) for n in range(a.ndim)]
    units = sum((select(mark & (extent == 1), 1, 0) for mark, extent in zip(marks, a.shape)), start=as_index(0))
    kept = drop_sizes(vector_of(a.shape, "int64", "T_shape"), vector_of(marks, "bool", "T_marks"), len(given))
    return size_vector(entries(kept, "sizes"), (units == len(given), "{0} are not distinct axes of length 1", given))


@operator("dyn.squeeze", sizes=_squeezed_sizes, static_form="squeeze", is_view=True)
def dyn_squeeze(a: Tensor, axis: Tensor, *, sizes: Sequence[Size]) -> Tensor:
    """Return `squeeze` for axes that are a tensor."""
    return reshape_exactly(a, sizes)


@operator("reshape.squeeze_all")
def squeeze_all(data: Tensor) -> Tensor:
    """Return `data` without its axes of length 1. The rank is fixed now, so no symbolic size may turn out to be 1."""
    kept = [size for size in data.shape if not is_const(size, 1)]
    for size in kept:
        require(size != 1, "a Squeeze without axes would change the rank; compile with fixed shapes for this size")
    return reshape_exactly(data, kept)


@operator("expand_dims", is_view=True, scalars=("axis",))
def expand_dims(a: Tensor, axis: int, num_newaxis: int = 1) -> Tensor:
    """Return `a` with `num_newaxis` axes of length 1 put in at `axis`."""
    first, count = normalize_axis(axis, a.ndim + 1), as_int(num_newaxis, "num_newaxis")
    require(count >= 0, "num_newaxis must not be negative, got {0}", count)
    shape = [*a.shape[:first], *[as_index(1)] * count, *a.shape[first:]]
    return stage(shape, lambda index: a(*index[:first] + index[first + count :]), "T_expand_dims")


def _expanded_sizes(a: Tensor, axis: Tensor, num_newaxis: int = 1) -> Tensor:
    given, rank = as_size(scalar_of(axis, "axis"), "axis"), a.ndim + 1
    shapes = [expand_dims(a, first, num_newaxis).shape for first in range(rank)]
    sizes = [as_index(one_of(choices, given % rank, "int64")) for choices in zip(*shapes)]
    return size_vector(sizes, ((given >= -rank) & (given < rank), "axis {0} is out of range for rank {1}", given, rank))


@operator("dyn.expand_dims", sizes=_expanded_sizes, static_form="expand_dims", is_view=True)
def dyn_expand_dims(a: Tensor, axis: Tensor, num_newaxis: int = 1, *, sizes: Sequence[Size]) -> Tensor:
    """Return `expand_dims` for an axis that is a scalar tensor."""
    return reshape_exactly(a, sizes)
