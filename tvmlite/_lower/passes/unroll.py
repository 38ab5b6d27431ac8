"""Writing out the unrolled loops."""

from typing import Any

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import BufferLoad
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.stmt import NOTHING, For, ForKind, IfThenElse, Stmt, sequence
from tvmlite._core.ir.walk import post_order, rewrite, substitute
from tvmlite._lower.guards import as_negative, unmarked
from tvmlite._lower.loops import MAX_COPIES, constant
from tvmlite._lower.passes.transposes import transposed_tiles

_MAX_UNROLLED_NODES = 200_000


def unroll_loops(body: Stmt) -> Stmt:
    """Replace each unrolled loop with its iterations."""

    def unroll(loop: For) -> Stmt | None:
        count = constant(loop.extent)
        if loop.kind != ForKind.UNROLLED or count is None:
            return None
        size = count * len(post_order(loop.body)) if count <= MAX_COPIES else None
        if size is None or size > _MAX_UNROLLED_NODES:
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
    gap = as_negative(unmarked(body.condition))
    line = None if gap is None else Analyzer().as_linear(gap, loop.loop_var)
    return line is not None and (constant(line[0]) or 0) > 0


def _until_first_skipped(steps: list[Any]) -> Stmt:
    """Nest guarded iterations, so that one jump skips all that are left, and each reuses what earlier ones loaded."""
    rest: Stmt = NOTHING
    for step in reversed(steps):
        rest = IfThenElse(step.condition, sequence([step.then_case, rest]))
    return rest
