"""Writing out the unrolled loops."""

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import BufferLoad
from tvmlite._core.ir.node import children_of, is_pure
from tvmlite._core.ir.stmt import NOTHING, For, ForKind, IfThenElse, Stmt, sequence
from tvmlite._core.ir.walk import post_order, rewrite, substitute
from tvmlite._lower.guards import first_failure, unmarked
from tvmlite._lower.loops import MAX_COPIES
from tvmlite._lower.passes.transposes import transposed_tiles

_MAX_UNROLLED_NODES = 200_000


def unroll_loops(body: Stmt) -> Stmt:
    """Replace each unrolled loop with its iterations.

    unrolled for i in 0..2:         if 0 < n:
        if i < n:                       B[0] = A[0]
            B[i] = A[i]                 if 1 < n:
                                            B[1] = A[1]
    """

    def unroll(loop: For) -> Stmt | None:
        count = constant(loop.extent)
        if loop.kind != ForKind.UNROLLED or count is None:
            return None
        if count > MAX_COPIES or count * len(post_order(loop.body)) > _MAX_UNROLLED_NODES:
            raise TVMValueError(
                f"cannot unroll the {count} iterations of {loop.loop_var.name!r}: the limit is {MAX_COPIES} copies, "
                f"and {_MAX_UNROLLED_NODES} operations in all"
            )
        tiles = transposed_tiles(loop, count)

        def iteration(step: int) -> Stmt:
            columns = {id(tile.load): tile.column(step) for tile in tiles}
            inside = rewrite(loop.body, BufferLoad, None, lambda load: columns.get(id(load))) if tiles else loop.body
            return substitute(inside, {loop.loop_var: loop.min + step})

        steps = [iteration(step) for step in range(count)]
        result = _until_first_skipped(steps) if _skips_only_last(loop) else sequence(steps)
        for tile in tiles:
            result = tile.around(result)
        return result

    return rewrite(body, For, unroll)


def _skips_only_last(loop: For) -> bool:
    """Return whether the loop's whole body has a guard that, once it fails, fails for all later iterations."""
    body = loop.body
    if not isinstance(body, IfThenElse) or body.else_case is not None or not is_pure(body.condition):
        return False
    return first_failure(Analyzer(), unmarked(body.condition), loop.loop_var) is not None


def _until_first_skipped(steps: list[Stmt]) -> Stmt:
    """Nest guarded iterations, so that one jump skips all that are left, and each reuses what earlier ones loaded."""
    rest: Stmt = NOTHING
    for step in reversed(steps):
        condition, body = children_of(step)
        rest = IfThenElse(condition, sequence([body, rest]))
    return rest
