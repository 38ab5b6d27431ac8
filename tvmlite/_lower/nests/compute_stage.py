"""The statement of a stage that te.compute defines."""

from collections.abc import Sequence
from itertools import chain

from tvmlite._core.arith.indices import assuming, constant
from tvmlite._core.ir.expr import Add, Call, Mul, PrimExpr, ProducerLoad, Reduce, Var
from tvmlite._core.ir.intrinsics import is_call, likely
from tvmlite._core.ir.iteration import CommReducer, Range
from tvmlite._core.ir.node import has_effects, is_pure, may_fail
from tvmlite._core.ir.operators import as_data, const
from tvmlite._core.ir.stmt import BufferStore, ForKind, LetStmt, Stmt, sequence
from tvmlite._core.ir.walk import collect, substitute
from tvmlite._lower.guards import PADDING_GUARD, conjuncts, guarded, in_range, unmarked
from tvmlite._lower.loops import Loop, loops_down_to
from tvmlite._lower.nests.allocation import with_attached, with_storage
from tvmlite._lower.nests.long_sums import with_sums_in_blocks
from tvmlite._lower.nests.nest import Nest
from tvmlite._lower.nests.padding import over_padding_vectors
from tvmlite._lower.nests.plan import Element, KernelPlan, PlacedStage
from tvmlite._lower.nests.prefetch import prefetches
from tvmlite._lower.nests.region import Span
from tvmlite._lower.nests.rolling import Ring
from tvmlite._lower.nests.tensorize import Tensorized
from tvmlite._te.stage import Stage

_MAX_AUTO_UNROLL = 512


class ComputeStage(PlacedStage):
    """Loops over a region, around stores or around the two statements of a reduction."""

    nest: Nest

    def __init__(
        self, plan: KernelPlan, stage: Stage, loop: Loop | None, regions: list[list[Span]], ring: Ring | None
    ) -> None:
        super().__init__(plan, stage, loop, regions)
        self.ring = ring
        op, self.body = stage.op, plan.definitions.body(stage)
        reduction = self.reduction = self.body[0] if isinstance(self.body[0], Reduce) else None
        domains = {axis: Range.from_min_extent(span.min, span.extent) for axis, span in zip(op.axis, regions[0])}
        if reduction is not None:
            domains.update((axis, resolved.dom) for axis, resolved in zip(op.reduce_axis, reduction.axis))
        nest = self.nest = Nest(stage, domains, loop, self.analyzer, self.launch)
        if ring is not None:
            nest.guard(ring.is_new(op.axis[ring.axis].var), lambda condition: condition)
        nest.keep_within(op.axis, [op.predicate, plan.definitions.is_read_at(stage)])
        intrinsics = ((depth, nest.attributes(depth).tensor_intrin) for depth in range(len(nest.loops)))
        self.tensorized = next(((depth, intrin) for depth, intrin in intrinsics if intrin is not None), None)
        self.values = list(map(nest.in_loops, self.body if reduction is None else reduction.source))
        self.combiner = None if reduction is None else substitute(reduction.combiner, nest.roots)
        self.init = [] if reduction is None else list(map(nest.in_loops, reduction.init))
        self.where = [] if reduction is None else conjuncts(nest.in_loops(reduction.condition))
        if self.tensorized is None:
            self._unroll_small_loops()
            # Conditions on indices become guards, which full tiles run without.
            while self.where and is_pure(self.where[0]) and nest.reduction_depths:
                nest.guard(self.where.pop(0), likely, nest.first_reduction + 1)
        self._demand_reads()

    def _unroll_small_loops(self) -> None:
        """Under the pragma auto_unroll_max_step, unroll loops from the innermost on, while their steps fit it."""
        for depth in range(len(self.nest.loops)):
            attributes = self.nest.attributes(depth)
            steps = dict(zip(attributes.pragma_keys, attributes.pragma_values)).get("auto_unroll_max_step")
            if steps is None:
                continue
            budget = min(int(steps), _MAX_AUTO_UNROLL)
            for loop in reversed(self.nest.loops[depth:]):
                if loop.kind != ForKind.VECTORIZED:
                    count = constant(loop.extent)
                    budget = budget // count if count else 0
                if budget < 1:
                    break
                if loop.kind == ForKind.SERIAL:
                    loop.kind = ForKind.UNROLLED

    def _demand_reads(self) -> None:
        nest = self.nest
        self.demand(self._terms(), nest.innermost())
        for depth, loop in enumerate(nest.loops):
            self.demand([loop.min, loop.extent, *nest.guards[depth]], nest.innermost(depth))
        self.demand(nest.guards[-1], nest.innermost())
        if self.combiner is not None:
            # The first values have loops of their own, outside the reduction's.
            inner = nest.innermost(nest.first_reduction)
            for loop in nest.data_loops(nest.first_reduction):
                inner = Loop(loop.var, loop.min, loop.extent, parent=inner)
            self.demand(self.init or self.combiner.identity_element, inner)

    def _terms(self) -> list[PrimExpr]:
        """Return all that the innermost statement evaluates."""
        return [*self.values, *self.where, *(self.combiner.result if self.combiner else ())]

    def assemble(self) -> Stmt:
        """Return the loops. A reduction first sets all the results that it has under way together.

        C[i] = sum(A[k, i], k),         for i in 0..n:
        with k reordered outside i          C[i] = 0
                                        for k in 0..8:
                                            for i in 0..n:
                                                C[i] = C[i] + A[k, i]
        """
        nest, results = self.nest, self._results()
        first_values, update, count = self._statements(results)
        if self.tensorized is None:
            self._drop_free_guards()
        split = min(nest.first_reduction, count)
        body = nest.around(update, split, count, self._iteration, self._with_rings)
        if self.reduction is not None and self.tensorized is None and not self.plan.simple_mode:
            body = with_sums_in_blocks(body, nest, self.reduction, results)
        if first_values is not None:
            body = sequence([nest.around_data_loops(first_values, split, count), body])
        body = nest.around(body, 0, split, self._iteration, self._with_rings)
        if self.reduction is None and not self.stage.is_output and all(value.type.is_float for value in self.values):
            zeros = stores(results, [const(0, value.type) for value in self.values])
            body = sequence([over_padding_vectors(nest, zeros), body])
        return guarded(nest.guards[0], body)

    def _results(self) -> list[Element]:
        position = [self.nest.roots[axis.var] for axis in self.stage.op.axis]
        return [self.element(output, position) for output in range(len(self.buffers))]

    def _statements(self, results: list[Element]) -> tuple[Stmt | None, Stmt, int]:
        """Return a reduction's first values, the innermost statement, and how many of the loops go around that."""
        if self.combiner is None:
            first_values, update = None, stores(results, self.values)
        else:
            first_values = stores(results, self.init or self.combiner.identity_element)
            update = self._update(self.combiner, results)
        if self.tensorized is None:
            return first_values, update, len(self.nest.loops)
        count, intrin = self.tensorized
        with assuming(self.analyzer):
            return *Tensorized(self.plan, self.nest, count, intrin, self.body).statements(first_values, update), count

    def _iteration(self, loop: Loop, body: Stmt) -> Stmt:
        hints = prefetches(self.plan, self.nest, loop)
        return with_attached(self.plan, loop, sequence([*hints, body]) if hints else body)

    def _with_rings(self, loop: Loop, stmt: Stmt) -> Stmt:
        return with_storage([stage for stage in self.plan.attached.get(loop, ()) if stage.ring is not None], stmt)

    def _update(self, combiner: CommReducer, elements: list[Element]) -> Stmt:
        return guarded(self.where, self._combination(combiner, elements, self.values))

    @staticmethod
    def _combination(combiner: CommReducer, elements: list[Element], values: list[PrimExpr]) -> Stmt:
        totals = [buffer.vload(indices) for buffer, indices in elements]
        # A reducer may name its operand several times, or not at all; its effects happen once.
        terms = [Var("term", value.type) if has_effects(value) else value for value in values]
        operands = dict(zip((*combiner.lhs, *combiner.rhs), (*totals, *terms)))
        results = [_contracted(substitute(result, operands), total) for result, total in zip(combiner.result, totals)]
        lets = [(term, value) for term, value in zip(terms, values) if isinstance(term, Var) and term is not value]
        stored: Sequence[PrimExpr] = results
        if len(results) > 1:
            # Each result reads all the old totals, so none is stored until all are known.
            stored = names = [Var(buffer.name, result.type) for (buffer, _), result in zip(elements, results)]
            lets += zip(names, results)
        update = stores(elements, stored)
        for name, value in reversed(lets):
            update = LetStmt(name, value, update)
        return update

    def _drop_free_guards(self) -> None:
        """Compute the padding lanes of a vector too, if all their accesses have room. They then need no mask."""
        nest = self.nest
        for depth, loop in enumerate(nest.loops, 1):
            kept = _without_padding(nest.guards[depth])
            if loop.kind != ForKind.VECTORIZED or len(kept) == len(nest.guards[depth]) or self.init:
                continue
            if any(inner in self.plan.attached or not is_pure(inner.extent) for inner in nest.loops[depth - 1 :]):
                continue
            if self._loads_have_room([*nest.guards[:depth], kept, *nest.guards[depth + 1 :]]):
                nest.guards[depth] = kept
                nest.data_guards[depth] = _without_padding(nest.data_guards[depth])

    def _loads_have_room(self, guards: list[list[PrimExpr]]) -> bool:
        nodes = [*self._terms(), *(self.combiner.identity_element if self.combiner else ())]
        if any(may_fail(node) or has_effects(node) for node in nodes):
            return False
        with assuming(self.analyzer):
            for loop in loops_down_to(self.nest.innermost()):
                if is_pure(loop.min) and is_pure(loop.extent):
                    self.analyzer.bind_range(loop.var, loop.min, loop.extent)
            for guard in chain.from_iterable(guards):
                self.analyzer.assume(unmarked(guard))
            elements = (self.plan.locate(load.producer, load.indices) for load in collect(nodes, ProducerLoad))
            return all(
                self.analyzer.can_prove(in_range(index, size))
                for buffer, indices in elements
                for index, size in zip(indices, buffer.shape)
            )


def _without_padding(guards: list[PrimExpr]) -> list[PrimExpr]:
    return [guard for guard in guards if not is_call(guard, PADDING_GUARD)]


def stores(elements: list[Element], values: Sequence[PrimExpr]) -> Stmt:
    return sequence(BufferStore(buffer, as_data(value), indices) for (buffer, indices), value in zip(elements, values))


def _contracted(result: PrimExpr, total: PrimExpr) -> PrimExpr:
    """Let `total + a * b` round once. A reduction's update is the only place where strict floats allow that."""
    has_fma = total.type.is_float and total.type.bits >= 32
    if has_fma and isinstance(result, Add) and result.a is total and isinstance(result.b, Mul):
        return Call(total.type, "tir.fma", [result.b.a, result.b.b, total])
    return result
