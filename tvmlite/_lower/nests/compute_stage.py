"""The statement of a stage that te.compute defines."""

from itertools import chain
from typing import Any

from tvmlite._core.ir.expr import Add, Call, Mul, PrimExpr, ProducerLoad, Reduce, Var
from tvmlite._core.ir.intrinsics import all_of, is_call, likely
from tvmlite._core.ir.iteration import CommReducer, Range
from tvmlite._core.ir.node import has_effects, is_pure, may_fail
from tvmlite._core.ir.operators import as_data
from tvmlite._core.ir.stmt import BufferStore, ForKind, LetStmt, Stmt, sequence
from tvmlite._core.ir.walk import collect, substitute
from tvmlite._lower.guards import conjuncts, guarded, unmarked
from tvmlite._lower.loops import Loop, assuming, constant
from tvmlite._lower.nests.allocation import with_attached
from tvmlite._lower.nests.long_sums import with_sums_in_blocks
from tvmlite._lower.nests.nest import Nest
from tvmlite._lower.nests.plan import Reads, Realization, reads_in
from tvmlite._lower.nests.prefetch import prefetch_box, prefetch_evenly
from tvmlite._lower.nests.region import Access, Span, loops_inside, region
from tvmlite._lower.nests.tensorize import Tensorized
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Tensor

_MAX_AUTO_UNROLL = 512


class ComputeStage(Realization):
    """Loops over a region, around stores or around the two statements of a reduction."""

    nest: Nest

    def __init__(self, stage: Stage, loop: Loop | None, regions: list[list[Span]], kernel: Any) -> None:
        super().__init__(stage, loop, regions, kernel)
        op, self.body = stage.op, kernel.definitions.body(stage)
        self.reduction = self.body[0] if isinstance(self.body[0], Reduce) else None
        domains = {axis: Range.from_min_extent(span.min, span.extent) for axis, span in zip(op.axis, regions[0])}
        if self.reduction is not None:
            domains.update((axis, resolved.dom) for axis, resolved in zip(op.reduce_axis, self.reduction.axis))
        nest = self.nest = Nest(stage, domains, loop, self.analyzer)
        nest.keep_within(op.axis, op.predicate)
        self.tensorized_at = next((n for n in range(len(nest.loops)) if nest.attributes(n).tensor_intrin), None)
        self.values = [
            nest.in_loops(value) for value in (self.body if self.reduction is None else self.reduction.source)
        ]
        self.init = [] if self.reduction is None else [nest.in_loops(value) for value in self.reduction.init]
        self.where = [] if self.reduction is None else conjuncts(nest.in_loops(self.reduction.condition))
        if self.tensorized_at is None:
            self._unroll_small_loops()
            # Conditions on indices become guards, which full tiles run without.
            while self.where and is_pure(self.where[0]) and nest.first_reduction < len(nest.loops):
                nest.guard(self.where.pop(0), likely, nest.first_reduction + 1)

    def _unroll_small_loops(self) -> None:
        for depth in range(len(self.nest.loops)):
            attributes = self.nest.attributes(depth)
            budget = dict(zip(attributes.pragma_keys, attributes.pragma_values)).get("auto_unroll_max_step")
            budget = min(int(budget or 0), _MAX_AUTO_UNROLL)
            for loop in reversed(self.nest.loops[depth:]) if budget else ():
                budget //= 1 if loop.kind == ForKind.VECTORIZED else constant(loop.extent) or budget + 1
                if budget < 1:
                    break
                loop.kind = ForKind.UNROLLED if loop.kind == ForKind.SERIAL else loop.kind

    def reads(self) -> Reads:
        nest = self.nest
        yield from reads_in([*self.values, *self.where], nest.innermost())
        for depth, loop in enumerate(nest.loops):
            yield from reads_in([loop.min, loop.extent, *nest.guards[depth]], nest.innermost(depth))
        yield from reads_in(nest.guards[-1], nest.innermost())
        if self.init:
            # The first values have loops of their own, outside the reduction's.
            inner = nest.innermost(nest.first_reduction)
            for depth in nest.data_loops(nest.first_reduction, len(nest.loops)):
                inner = Loop(nest.loops[depth].var, nest.loops[depth].min, nest.loops[depth].extent, parent=inner)
            yield from reads_in(self.init, inner)

    def assemble(self) -> Stmt:
        nest, count = self.nest, len(self.nest.loops)
        position = [nest.roots[axis.var] for axis in self.stage.op.axis]
        places = [self.place_of(output, position) for output in range(len(self.buffers))]
        if self.reduction is None:
            first_values, update = None, _stores(places, self.values)
        else:
            first_values = _stores(places, self.init or self.reduction.combiner.identity_element)
            update = self._combination(self.reduction.combiner, places)
        if self.tensorized_at is None:
            self._drop_free_guards()
        else:
            count = self.tensorized_at
            with assuming(self.analyzer):
                match = Tensorized(nest, count, nest.attributes(count).tensor_intrin, self.body, self.kernel.locate)
                first_values, update = match.statements(first_values, update)
        split = min(nest.first_reduction, count)
        body = nest.around(update, split, count, self._iteration)
        if self.reduction is not None and self.tensorized_at is None and not self.kernel.simple_mode:
            body = with_sums_in_blocks(body, nest, self.reduction, places)
        if first_values is not None:
            body = sequence([nest.around_data_loops(first_values, split, count), body])
        return guarded(nest.guards[0], nest.around(body, 0, split, self._iteration))

    def _combination(self, combiner: CommReducer, places: list[Any]) -> Stmt:
        totals = [buffer.vload(indices) for buffer, indices in places]
        # A reducer may name its operand several times, or not at all; its effects happen once.
        terms = [Var("term", value.type) if has_effects(value) else value for value in self.values]
        operands = dict(zip((*combiner.lhs, *combiner.rhs), (*totals, *terms)))
        results = [_contracted(substitute(result, operands), total) for result, total in zip(combiner.result, totals)]
        if len(results) == 1:
            update = _stores(places, results)
        else:
            # Each result reads all the old totals, so none is stored until all are known.
            names = [Var(buffer.name, result.type) for (buffer, _), result in zip(places, results)]
            update = _stores(places, names)
            for name, result in zip(reversed(names), reversed(results)):
                update = LetStmt(name, result, update)
        for term, value in zip(reversed(terms), reversed(self.values)):
            update = update if term is value else LetStmt(term, value, update)
        return guarded(self.where, update)

    def _drop_free_guards(self) -> None:
        """Compute the padding lanes of a vector too, if all their accesses have room. They then need no mask."""
        nest = self.nest
        for depth, loop in enumerate(nest.loops, 1):
            kept = [guard for guard in nest.guards[depth] if not is_call(guard, "tir.padding_guard")]
            if loop.kind != ForKind.VECTORIZED or len(kept) == len(nest.guards[depth]):
                continue
            is_plain = not any(inner.attached or not is_pure(inner.extent) for inner in nest.loops[depth - 1 :])
            if (
                is_plain
                and not self.init
                and self._loads_have_room([*nest.guards[:depth], kept, *nest.guards[depth + 1 :]])
            ):
                nest.guards[depth] = kept
                nest.data_guards[depth] = [g for g in nest.data_guards[depth] if not is_call(g, "tir.padding_guard")]

    def _loads_have_room(self, guards: list[list[PrimExpr]]) -> bool:
        nodes = [*self.values, *self.where]
        if any(may_fail(node) or has_effects(node) for node in nodes):
            return False
        with assuming(self.analyzer):
            for loop in loops_inside(None, Access((), self.nest.innermost())) or ():
                if is_pure(loop.min) and is_pure(loop.extent):
                    self.analyzer.bind_range(loop.var, loop.min, loop.extent)
            for guard in chain.from_iterable(guards):
                self.analyzer.assume(unmarked(guard))
            places = (self.kernel.locate(load.producer, load.indices) for load in collect(nodes, ProducerLoad))
            return all(
                self.analyzer.can_prove(all_of(index >= 0, index < size))
                for buffer, indices in places
                for index, size in zip(indices, buffer.shape)
            )

    def _iteration(self, loop: Loop, body: Stmt) -> Stmt:
        attributes = self.nest.attributes(self.nest.loops.index(loop))
        hints = [self._prefetch(loop, *hint) for hint in zip(attributes.prefetch_data, attributes.prefetch_offset)]
        hints += [self._stream(loop, *stream) for stream in attributes.streams]
        return with_attached(loop, sequence([*hints, body]) if hints else body)

    def _prefetch(self, loop: Loop, tensor: Tensor, distance: PrimExpr) -> Stmt:
        """Touch each cache line of `tensor` that `loop` reads `distance` iterations later."""
        stored = self.kernel.definitions.stored_as(tensor)
        inside = ((access, loops_inside(loop, access)) for _, access in self.kernel.accesses.get(stored, ()))
        accesses = [(access.indices, loops) for access, loops in inside if loops is not None]
        if not accesses or self.kernel.is_inside(stored, loop):
            return sequence([])
        box = region(stored.shape, accesses, self.analyzer)
        buffer, corner = self.kernel.locate(
            stored, [substitute(span.min, {loop.var: loop.var + distance}) for span in box]
        )
        return prefetch_box(buffer, corner, [span.extent for span in box])

    def _stream(self, loop: Loop, tensor: Tensor, lead: PrimExpr) -> Stmt:
        path = loops_inside(None, Access((), loop)) or []
        outside = len(path) - self.nest.depth_of(loop.var)
        buffer = self.kernel.argument_buffers[self.kernel.definitions.stored_as(tensor)]
        return prefetch_evenly(buffer, lead, path[:outside], path[outside:])


def _stores(places: list[Any], values: list[Any]) -> Stmt:
    return sequence([BufferStore(buffer, as_data(value), indices) for (buffer, indices), value in zip(places, values)])


def _contracted(result: PrimExpr, total: PrimExpr) -> PrimExpr:
    """Let `total + a * b` round once. A reduction's update is the only place where strict floats allow that."""
    if isinstance(result, Add) and result.a is total and isinstance(result.b, Mul) and total.type.bits >= 32:
        return Call(total.type, "tir.fma", [result.b.a, result.b.b, total]) if total.type.is_float else result
    return result
