"""Giving unrolled and vector loops constant extents."""

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import Var
from tvmlite._core.ir.intrinsics import ceildiv, likely
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.stmt import For, ForKind, IfThenElse, Stmt
from tvmlite._core.ir.walk import rewrite, substitute
from tvmlite._lower.loops import TILE_KINDS, WIDEST_VECTOR, serial

# A loop of unknown extent runs as one guarded tile if it is known to be no longer than this.
_MAX_GUARDED_TILE = 64


def fix_tile_sizes(body: Stmt, lanes: int) -> Stmt:
    """Give each unrolled or vector loop a constant extent, or make it serial. With one lane, no vector loop is left.

    unrolled for i in 0..min(n, 4):     unrolled for i in 0..4:
        B[i] = A[i]                         if likely(i < min(n, 4)):
                                                B[i] = A[i]

    vectorized for i in 0..n:           for outer in 0..ceildiv(n, 8):
        B[i] = A[i]                         vectorized for inner in 0..8:
                                                if likely(outer * 8 + inner < n):
                                                    B[outer * 8 + inner] = A[outer * 8 + inner]
    """

    def fix(loop: For) -> Stmt | None:
        if loop.kind not in TILE_KINDS:
            return None
        variable, count = loop.loop_var, constant(loop.extent)
        is_vector = loop.kind == ForKind.VECTORIZED
        if (is_vector and lanes == 1) or not (is_pure(loop.min) and is_pure(loop.extent)):
            return serial(loop)
        if count is not None and (not is_vector or count <= WIDEST_VECTOR):
            return None
        greatest = Analyzer().const_int_bound(loop.extent).max_value
        if greatest <= _MAX_GUARDED_TILE:
            guard = likely(variable < loop.min + loop.extent)
            return For(variable, loop.min, greatest, loop.kind, IfThenElse(guard, loop.body))
        if not is_vector:
            return serial(loop)
        outer, inner = (Var(f"{variable.name}.{part}", variable.type) for part in ("outer", "inner"))
        position = outer * lanes + inner
        inside = substitute(loop.body, {variable: loop.min + position})
        if count is None or count % lanes:
            inside = IfThenElse(likely(position < loop.extent), inside)
        return For(outer, 0, ceildiv(loop.extent, lanes), ForKind.SERIAL, For(inner, 0, lanes, loop.kind, inside))

    return rewrite(body, For, fix)
