"""The vectors at the end of a stage's rows that are only padding, and that its own loops therefore skip.

A reader may compute on them, to spare its masks. They get zeros, since stale bytes may be subnormal floats, on which
some CPUs take a hundred times as long.
"""

from itertools import chain

from tvmlite._core.ir.expr import Var
from tvmlite._core.ir.intrinsics import all_of, is_call
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.stmt import NOTHING, For, ForKind, IfThenElse, Stmt
from tvmlite._core.ir.walk import collect, substitute, uses
from tvmlite._lower.guards import PADDING_GUARD, guarded, unmarked
from tvmlite._lower.nests.nest import Nest


def over_padding_vectors(nest: Nest, body: Stmt) -> Stmt:
    """Return `body` in loops over those vectors. It goes before the nest, since it may cover some elements too.

    for k in 0..8:                                  for v in 0..3:
        for v in 0..3:                                  if n <= v * 16:
            vectorized for j in 0..16:                      for k in 0..8:
                if padding_guard(v * 16 + j < n):               vectorized for j in 0..16:
                    ...                                             body
    """
    if len(nest.loops) < 2 or nest.loops[-1].kind != ForKind.VECTORIZED:
        return NOTHING
    *outer, vector = nest.loops
    variables, column = {loop.var for loop in nest.loops}, nest.roots[nest.stage.op.axis[-1].var]
    along_row, guards = variables.intersection(collect(column, Var)), list(chain(*nest.guards[1:]))
    padding = [guard for guard in guards if is_call(guard, PADDING_GUARD) and uses(guard, along_row)]
    bounds = [bound for loop in nest.loops for bound in (loop.min, loop.extent)]
    if not padding or vector.var not in along_row or any(uses(one, variables) or not is_pure(one) for one in bounds):
        return NOTHING
    is_live, ends = all_of(*map(unmarked, padding)), (vector.min, vector.min + vector.extent - 1)
    is_skipped = nest.analyzer.simplify(all_of(*(~substitute(is_live, {vector.var: end}) for end in ends)))
    if nest.analyzer.can_prove(~is_skipped):
        return NOTHING
    body = vector.around(guarded([guard for guard in guards if not any(guard is own for own in padding)], body))
    for decides in False, True:
        body = IfThenElse(is_skipped, body) if decides else body
        for loop in (loop for loop in reversed(outer) if uses(is_skipped, loop.var) == decides):
            body = For(loop.var, loop.min, loop.extent, ForKind.SERIAL, body)
    return body
