"""How a stage's loops derive from its axes: extents pass down the relations, and values pass back up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import ceildiv
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index, maximum
from tvmlite._core.portable import Portable
from tvmlite._te.tensor import Operation

# Every axis counts from 0 here, whatever its domain is.
AxisValues = dict[IterVar, PrimExpr]
Origins = dict[IterVar, list[IterVar]]


@dataclass(eq=False)
class Split(Portable):
    """`parent` is `outer * extent(inner) + inner`. One of `factor` and `nparts` is given."""

    parent: IterVar
    outer: IterVar
    inner: IterVar
    factor: PrimExpr | None
    nparts: PrimExpr | None

    @property
    def _size(self) -> PrimExpr:
        return as_index(self.nparts if self.factor is None else self.factor)


@dataclass(eq=False)
class Fuse(Portable):
    """`fused` is `outer * extent(inner) + inner`."""

    outer: IterVar
    inner: IterVar
    fused: IterVar


class Merge(Fuse):
    """A fuse whose inner value is a difference, so that an address which runs across both axes needs no division.

    The analyzer then knows no range for it, and so the automatic schedule uses this only where it needs none.
    """


@dataclass(eq=False)
class Singleton(Portable):
    """`iter` is a loop of one iteration."""

    iter: IterVar


Relation = Split | Fuse | Singleton


def pass_down(relations: Iterable[Relation], extents: AxisValues, analyzer: Analyzer) -> None:
    """Add to `extents`, which has those of the root axes, the extents of all derived axes."""
    for relation in relations:
        if isinstance(relation, Singleton):
            extents[relation.iter] = as_index(1)
        elif isinstance(relation, Fuse):
            # Two negative extents are two empty loops, and must not multiply to a positive one.
            product = maximum(extents[relation.outer], 0) * maximum(extents[relation.inner], 0)
            extents[relation.fused] = analyzer.simplify(product)
        elif relation.factor is not None:
            extents[relation.outer] = analyzer.simplify(ceildiv(extents[relation.parent], relation.factor))
            extents[relation.inner] = relation.factor
        else:
            extents[relation.outer] = relation._size
            extents[relation.inner] = analyzer.simplify(ceildiv(extents[relation.parent], relation._size))


def pass_up(relations: Sequence[Relation], extents: AxisValues, values: AxisValues) -> list[IterVar]:
    """Add to `values`, which has those of some leaves, the values of the axes that they determine.

    Return the axes that were split, whose values may run past their extents.
    """
    split = []
    for relation in reversed(relations):
        if isinstance(relation, Split) and relation.outer in values and relation.inner in values:
            values[relation.parent] = values[relation.outer] * extents[relation.inner] + values[relation.inner]
            split.append(relation.parent)
        elif isinstance(relation, Fuse) and relation.fused in values:
            fused, extent = values[relation.fused], extents[relation.inner]
            values[relation.outer] = outer = fused // extent
            values[relation.inner] = fused - outer * extent if isinstance(relation, Merge) else fused % extent
    return split


def innermost_part(relations: Iterable[Relation], axis: IterVar) -> IterVar:
    """Return the loop that steps whenever `axis` does: the inner part of each split, and the result of each fuse."""
    for relation in relations:
        if isinstance(relation, Split) and relation.parent is axis:
            axis = relation.inner
        elif isinstance(relation, Fuse) and axis in (relation.outer, relation.inner):
            axis = relation.fused
    return axis


@dataclass(eq=False)
class Replacement(Portable):
    """The loops `leaves` gave way to those of `op`. `origins` has the new loops in order, and what each came from."""

    leaves: list[IterVar]
    relations: list[Relation]
    op: Operation
    origins: Origins

    def heir(self, axis: IterVar) -> IterVar | None:
        """Return the innermost new loop that came from `axis` and those around it, or None if `axis` was not here."""
        if not self.origins or innermost_part(self.relations, axis) not in self.leaves:
            return None
        depth = self._depth(axis)
        heirs = [new for new, old in self.origins.items() if all(self._depth(one) <= depth for one in old)]
        return heirs[-1] if heirs else next(iter(self.origins))

    def _depth(self, axis: IterVar) -> int:
        return self.leaves.index(innermost_part(self.relations, axis))
