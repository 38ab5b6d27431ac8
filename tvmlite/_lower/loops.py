"""Loops before they are statements, and arithmetic on their ranges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tvmlite._core.ir.expr import BufferLoad, Let, PrimExpr, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import children_of
from tvmlite._core.ir.operators import as_index
from tvmlite._core.ir.stmt import Allocate, BufferStore, For, ForKind, LetStmt, Stmt
from tvmlite._core.ir.walk import collect

# Beyond these, LLVM needs more than seconds.
MAX_LANES = 4096
MAX_COPIES = 4096
# A wider vector runs as a loop over vectors of the target.
WIDEST_VECTOR = 256
# The kind of loop for each mark that a schedule can put on an axis.
LOOP_KINDS = {
    IterVar.Unrolled: ForKind.UNROLLED,
    IterVar.Vectorized: ForKind.VECTORIZED,
    IterVar.Parallelized: ForKind.PARALLEL,
    IterVar.ThreadIndex: ForKind.THREAD_BINDING,
}
# The loops that become straight code. Together they are a tile.
TILE_KINDS = (ForKind.UNROLLED, ForKind.VECTORIZED)

BufferAccess = BufferLoad | BufferStore
# The first and the last value of some variables.
Intervals = dict[Var, tuple[PrimExpr, PrimExpr]]


@dataclass(eq=False)
class Loop:
    """One loop of the kernel. `parent` is the loop around it, which may be another stage's."""

    var: Var
    min: PrimExpr
    extent: PrimExpr
    kind: ForKind = ForKind.SERIAL
    parent: "Loop | None" = None
    # How many times unrolling and wide vectors repeat a statement in this loop.
    copies: int = 1

    def around(self, body: Stmt) -> Stmt:
        # The loop of a GPU thread goes around its whole kernel: see `Launch`.
        return body if self.kind == ForKind.THREAD_BINDING else For(self.var, self.min, self.extent, self.kind, body)


def nested(loops: Sequence[Loop], body: Stmt) -> Stmt:
    for loop in reversed(loops):
        body = loop.around(body)
    return body


def loops_between(outer: Loop | None, inner: Loop | None) -> list[Loop] | None:
    """Return the loops inside `outer` down to `inner` itself, or None if `inner` lies elsewhere."""
    between = []
    while inner is not outer:
        if inner is None:
            return None
        between.append(inner)
        inner = inner.parent
    return between[::-1]


def loops_down_to(inner: Loop | None) -> list[Loop]:
    return loops_between(None, inner) or []


def iteration_number(loops: Iterable[Loop]) -> PrimExpr:
    """Return how many iterations of nested loops come before the present one."""
    number = as_index(0)
    for loop in loops:
        number = number * loop.extent + (loop.var - loop.min)
    return number


def intervals(loops: Iterable[Loop | For]) -> Intervals:
    return {
        loop.var if isinstance(loop, Loop) else loop.loop_var: (loop.min, loop.min + loop.extent - 1) for loop in loops
    }


def serial(loop: For) -> For:
    return For(loop.loop_var, loop.min, loop.extent, ForKind.SERIAL, loop.body)


def declared_in(stmt: Stmt) -> set[Var]:
    """Return the variables of the loops, lets and allocations of `stmt`."""
    return {children_of(node)[0] for node in collect(stmt, (For, LetStmt, Let, Allocate))}
