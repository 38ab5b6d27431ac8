"""Schedules the loops of a hybrid script. Its statements may depend on one another, so each change is checked."""

from collections.abc import Sequence

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.intrinsics import likely
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index, cast
from tvmlite._core.ir.stmt import Allocate, AttrStmt, BufferStore, For, ForKind, IfThenElse, Stmt, sequence
from tvmlite._core.ir.walk import collect, rewrite, substitute, uses
from tvmlite._lower.loops import LOOP_KINDS, Loop, nested
from tvmlite._lower.nests.nest import attributes_of
from tvmlite._lower.safety.dependences import ANY_SIGN, Accesses, Dependence
from tvmlite._te.relations import Fuse, Relation, Split, pass_down, pass_up
from tvmlite._te.stage import Stage

_CONCURRENT = {ForKind.PARALLEL: "parallel", ForKind.VECTORIZED: "vectorize", ForKind.THREAD_BINDING: "bind"}


class _ScriptNest:
    """Loops with no statement between them, and what the schedule makes of them."""

    def __init__(self, stage: Stage, loops: list[For], roots: list[IterVar]) -> None:
        self.stage, self.roots = stage, roots
        self.relations: list[Relation] = []
        self.leaves: list[IterVar] = []
        self.kinds = {root: loop.kind for root, loop in zip(roots, loops)}

    def plan(self, accesses: Accesses) -> None:
        """Choose the kind of each loop, or refuse the schedule."""
        for leaf in self.leaves:
            self.kinds[leaf] = self.scheduled_kind(leaf) or self.kinds.get(leaf, ForKind.SERIAL)
        if self.keeps_order() and not set(self.kinds.values()) & set(_CONCURRENT):
            return
        for dependence in dict.fromkeys(accesses.dependences({root.var for root in self.roots})):
            for signs in self.leaf_signs(dependence):
                carrier = next(leaf for leaf in self.leaves if signs[leaf])
                self.check(dependence, carrier, signs[carrier])

    def scheduled_kind(self, leaf: IterVar) -> ForKind | None:
        return LOOP_KINDS.get(attributes_of(self.stage, leaf).iter_type)

    def keeps_order(self) -> bool:
        """Return whether loops are at most split, with the parts left in their place."""
        order = list(self.roots)
        for split in self.relations:
            if not isinstance(split, Split):
                return False
            position = order.index(split.parent)
            order[position : position + 1] = split.outer, split.inner
        return order == self.leaves

    def leaf_signs(self, dependence: Dependence) -> list[dict[IterVar, int]]:
        """Return the ways in which two dependent iterations can differ in the new loops."""
        by_variable = dict(dependence.signs)
        cases = [{axis: by_variable.get(axis.var, 0) for axis in (*self.roots, *self.stage.all_iter_vars)}]
        for relation in self.relations:
            if isinstance(relation, Fuse):
                for case in cases:
                    case[relation.fused] = case[relation.outer] or case[relation.inner]
            elif isinstance(relation, Split):
                cases = [
                    {**case, relation.outer: outer, relation.inner: inner}
                    for case in cases
                    for outer, inner in _split_signs(case[relation.parent])
                ]
        return cases

    def check(self, dependence: Dependence, carrier: IterVar, sign: int) -> None:
        name, tensor = carrier.var.name, dependence.buffer.name
        if sign < 0 and not dependence.commutes:
            raise self.stage.refusal(
                f"a reorder that puts {name!r} there could change the result: its iterations would reach an element "
                f"of {tensor!r} in another order than the script's",
                self.stage.reordered_at,
            )
        if self.kinds[carrier] in _CONCURRENT:
            if self.scheduled_kind(carrier):
                raise self.stage.refusal(
                    f"{_CONCURRENT[self.kinds[carrier]]} of {name!r} could change the result: one iteration may write "
                    f"an element of {tensor!r} that another uses",
                    self.stage.iter_var_attrs[carrier].site,
                )
            # A script means what it does as Python, so its own `parallel` and `vectorize` are only requests.
            self.kinds[carrier] = ForKind.SERIAL

    def build(self, outermost: For) -> Stmt:
        """Return the scheduled loops in place of the script's."""
        body = _chain(outermost)[len(self.roots) - 1].body
        analyzer = Analyzer()
        extents = {root: root.dom.extent for root in self.roots}
        values: dict[IterVar, PrimExpr] = {leaf: leaf.var for leaf in self.leaves}
        pass_down(self.relations, extents, analyzer)
        was_split = pass_up(self.relations, extents, values)
        # Bounds may mention the loops further out, so each root is put in terms of the leaves in turn.
        solved: dict[Var, PrimExpr] = {}
        for root in self.roots:
            if root not in self.leaves:
                solved[root.var] = substitute(root.dom.min + values[root], solved)
        for axis in was_split:
            split = next(one for one in self.relations if isinstance(one, Split) and one.parent is axis)
            if not analyzer.can_prove_equal(extents[split.outer] * extents[split.inner], extents[axis]):
                body = IfThenElse(likely(values[axis] < extents[axis]), body)
        body = substitute(body, solved)
        for position, leaf in reversed(list(enumerate(self.leaves))):
            start = substitute(leaf.dom.min, solved) if leaf in self.roots else 0
            kind = self.kinds[leaf]
            thread = self.stage.bound_threads().get(leaf, leaf) if kind == ForKind.THREAD_BINDING else None
            body = For(leaf.var, start, substitute(extents[leaf], solved), kind, body, thread)
            self.check_bounds(body, self.leaves[position:])
            body = self.with_pragmas(leaf, body)
        return body

    def check_bounds(self, loop: For, unbound: Sequence[IterVar]) -> None:
        for axis in unbound:
            if uses(loop.min, axis.var) or uses(loop.extent, axis.var):
                reason = f"the bounds of {loop.loop_var.name!r} depend on {axis.var.name!r}, which must stay outside it"
                raise self.stage.refusal(reason, self.stage.reordered_at)

    def with_pragmas(self, leaf: IterVar, body: Stmt) -> Stmt:
        attributes = attributes_of(self.stage, leaf)
        for key, value in zip(attributes.pragma_keys, attributes.pragma_values):
            body = AttrStmt(leaf, f"pragma_{key}", 1 if value is None else value, body)
        return body


def _split_signs(sign: int) -> list[tuple[int, int]]:
    return [(0, sign), *((sign, inner) for inner in ANY_SIGN)] if sign else [(0, 0)]


def _chain(loop: For) -> list[For]:
    """Return `loop`, and each loop that is all that the one before it holds."""
    chain = [loop]
    while isinstance(chain[-1].body, For):
        chain.append(chain[-1].body)
    return chain


def _nests(stage: Stage) -> list[_ScriptNest]:
    """Cut the script's loops into nests, and give each its relations and leaves."""
    loops = {loop.loop_var: loop for loop in collect(stage.op.body, For)}
    axes = {axis.var: axis for axis in stage.op.axis}
    nests: list[_ScriptNest] = []
    nest_of: dict[IterVar, _ScriptNest] = {}
    for axis in stage.op.axis:
        if axis not in nest_of:
            chain = _chain(loops[axis.var])
            nests.append(_ScriptNest(stage, chain, [axes[loop.loop_var] for loop in chain]))
            nest_of.update(dict.fromkeys(nests[-1].roots, nests[-1]))
    if not nests:
        return []
    for relation in stage.relations:
        _assign(stage, relation, nest_of, nests[0])
    leaves = stage.leaf_iter_vars
    for leaf in leaves:
        nest_of[leaf].leaves.append(leaf)
    for leaf, expected in zip(leaves, [leaf for nest in nests for leaf in nest.leaves]):
        if leaf is not expected:
            names = f"{leaf.var.name!r} and {expected.var.name!r}"
            reason = f"cannot reorder {names}: in the script, one loop must be all that the other holds"
            raise stage.refusal(reason, stage.reordered_at)
    return nests


def _assign(stage: Stage, relation: Relation, nest_of: dict[IterVar, _ScriptNest], first: _ScriptNest) -> None:
    if isinstance(relation, Split):
        nest = nest_of[relation.outer] = nest_of[relation.inner] = nest_of[relation.parent]
    elif isinstance(relation, Fuse):
        nest = nest_of[relation.fused] = nest_of[relation.outer]
        if nest is not nest_of[relation.inner]:
            names = f"{relation.outer.var.name!r} and {relation.inner.var.name!r}"
            reason = f"cannot fuse {names}: in the script, one loop must be all that the other holds"
            raise stage.refusal(reason, stage.reordered_at)
    else:
        nest = nest_of[relation.iter] = first
    nest.relations.append(relation)


def _zeros(buffer: Buffer) -> Stmt:
    loops = [Loop(Var(f"ax{n}", size.dtype), as_index(0), size) for n, size in enumerate(buffer.shape)]
    return nested(loops, BufferStore(buffer, cast(0, buffer.dtype), [loop.var for loop in loops]))


def schedule_hybrid(stage: Stage) -> Stmt:
    """Return the body of a hybrid operation with its stage's loops.

    Its tensors start as zeros, as they do when the script runs as Python, unless it plainly fills them first.
    With i split by 2:

    for i in 0..8:                  for i in 0..8:
        B[i] += A[i]                    B[i] = 0
                                    for outer in 0..4:
                                        for inner in 0..2:
                                            B[outer * 2 + inner] += A[outer * 2 + inner]
    """
    accesses = Accesses(stage.op.body)
    nests = {nest.roots[0].var: nest for nest in _nests(stage)}
    for nest in nests.values():
        nest.plan(accesses)

    def transform(node: For | Allocate) -> Stmt | None:
        if isinstance(node, For):
            return nests[node.loop_var].build(node) if node.loop_var in nests else None
        if node.buffer_var not in accesses.by_storage or accesses.is_written_before_read(node.buffer_var):
            return None
        body = sequence([_zeros(accesses.by_storage[node.buffer_var][0].buffer), node.body])
        return Allocate(node.buffer_var, node.dtype, node.extents, node.condition, body, scope=node.scope)

    unfilled = [
        buffer
        for buffer in stage.op.output_placeholders
        if buffer.data not in accesses.by_storage or not accesses.is_written_before_read(buffer.data)
    ]
    return sequence([*map(_zeros, unfilled), rewrite(stage.op.body, (For, Allocate), transform)])
