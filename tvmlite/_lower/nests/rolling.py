"""A stage whose region slides along its loop keeps what it has computed, in a ring of rows.

    for y in 0..n:                          allocate B[3, w]:
        allocate B[3, w]:                       for y in 0..n:
            for row in y..y + 3:                    for row in y..y + 3:
                B[row - y, :] = ...                     if y == 0 or row is not in y - 1..y + 2:
            C[y, :] = B[0, :] + B[2, :]                     B[row % 3, :] = ...
                                                    C[y, :] = B[y % 3, :] + B[(y + 2) % 3, :]

Each iteration leaves its whole region in the ring, so this is right however the region moves.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.stmt import ForKind
from tvmlite._core.ir.walk import substitute, uses
from tvmlite._lower.guards import first_failure, in_range, unmarked
from tvmlite._lower.loops import Loop
from tvmlite._lower.nests.nest import Nest
from tvmlite._lower.nests.region import Span

# The pragma on a loop that asks for this, for the stages that are computed at it.
ROLLING = "rolling"


class Ring(NamedTuple):
    """The dimension `axis` of a region, whose `span` moves with `loop`."""

    axis: int
    span: Span
    loop: Loop

    def is_new(self, row: PrimExpr) -> PrimExpr:
        """Return whether the iteration before did not leave `row`."""
        variable = self.loop.var
        first, extent = (substitute(bound, {variable: variable - 1}) for bound in (self.span.min, self.span.extent))
        return (variable <= self.loop.min) | ~in_range(row - first, extent)


def ring_for(box: Sequence[Span], host: Nest, loop: Loop) -> Ring | None:
    """Return the ring for a region of a stage at `loop`, if that asks for one and can have it."""
    depth = host.loops.index(loop)
    if ROLLING not in host.attributes(depth).pragma_keys or loop.kind != ForKind.SERIAL:
        return None
    moving = [axis for axis, span in enumerate(box) if any(uses(bound, loop.var) for bound in span)]
    if len(moving) != 1 or not all(is_pure(bound) for span in box for bound in (*span, loop.min)):
        return None
    span = box[moving[0]]
    if not isinstance(span.capacity, IntImm) or span.capacity.value < 2:
        return None
    # No iteration may run after one that was skipped.
    guards = [unmarked(guard) for guard in host.guards[depth + 1] if uses(guard, loop.var)]
    if not all(is_pure(guard) and first_failure(host.analyzer, guard, loop.var) is not None for guard in guards):
        return None
    return Ring(moving[0], span, loop)
