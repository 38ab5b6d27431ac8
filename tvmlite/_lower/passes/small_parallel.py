"""Parallel loops that are worth threads only at some sizes."""

from tvmlite._core.ir.expr import Var
from tvmlite._core.ir.intrinsics import select
from tvmlite._core.ir.stmt import AttrStmt, For, ForKind, Stmt
from tvmlite._core.ir.walk import rewrite

# The pragma whose value says whether the parallel loop under it should use threads.
PARALLEL_IF = "parallel_if"


def gate_parallel_loops(body: Stmt) -> Stmt:
    """Make each such loop a single task, which the caller runs itself, unless its condition holds.

    pragma parallel_if = c:         parallel for task in 0..select(c, n, 1):
        parallel for i in 0..n:         for i in task..task + select(c, 1, n):
            B[i] = A[i]                     B[i] = A[i]
    """

    def gate(pragma: AttrStmt) -> Stmt | None:
        def gated(loop: For) -> Stmt | None:
            if loop.kind != ForKind.PARALLEL:
                return None
            task, is_shared = Var("task", "int64"), pragma.value
            own = For(loop.loop_var, loop.min + task, select(is_shared, 1, loop.extent), ForKind.SERIAL, loop.body)
            return For(task, 0, select(is_shared, loop.extent, 1), ForKind.PARALLEL, own)

        return rewrite(pragma.body, For, None, gated) if pragma.attr_key == f"pragma_{PARALLEL_IF}" else None

    return rewrite(body, AttrStmt, gate)
