"""Giving unrolled and vector loops constant extents, and writing out the unrolled ones."""

from typing import Any

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import BufferLoad, Var
from tvmlite._core.ir.intrinsics import ceildiv, likely
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.stmt import NOTHING, For, ForKind, IfThenElse, Stmt, sequence
from tvmlite._core.ir.walk import post_order, rewrite, substitute
from tvmlite._lower.guards import as_negative, unmarked
from tvmlite._lower.loops import MAX_COPIES, WIDEST_VECTOR, constant
from tvmlite._lower.passes.transposes import transposed_tiles

# A loop of unknown extent runs as one guarded tile if it is known to be no longer than this.
_MAX_GUARDED_TILE = 64
_MAX_UNROLLED_NODES = 200_000


def fix_tile_sizes(body: Stmt, lanes: int) -> Stmt:
    """Give each unrolled or vector loop a constant extent, or make it serial. With one lane, no vector loop is left."""

    def fix(loop: For) -> Stmt | None:
        if loop.kind not in (ForKind.UNROLLED, ForKind.VECTORIZED):
            return None
        variable, is_vector, count = loop.loop_var, loop.kind == ForKind.VECTORIZED, constant(loop.extent)
        if (is_vector and lanes == 1) or not (is_pure(loop.min) and is_pure(loop.extent)):
            return For(variable, loop.min, loop.extent, ForKind.SERIAL, loop.body)
        if count is not None and (not is_vector or count <= WIDEST_VECTOR):
            return None
        greatest = Analyzer().const_int_bound(loop.extent).max_value
        if greatest <= _MAX_GUARDED_TILE:
            inside = IfThenElse(likely(variable < loop.min + loop.extent), loop.body)
            return For(variable, loop.min, greatest, loop.kind, inside)
        if not is_vector:
            return For(variable, loop.min, loop.extent, ForKind.SERIAL, loop.body)
        outer, inner = (Var(f"{variable.name}.{part}", variable.type) for part in ("outer", "inner"))
        position = outer * lanes + inner
        inside = substitute(loop.body, {variable: loop.min + position})
        if count is None or count % lanes:
            inside = IfThenElse(likely(position < loop.extent), inside)
        return For(outer, 0, ceildiv(loop.extent, lanes), ForKind.SERIAL, For(inner, 0, lanes, loop.kind, inside))

    return rewrite(body, For, fix)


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
