"""The statement of a compute stage that binds GPU threads, or that runs inside one that does.

With a copy of A in "shared" at C's loop k, whose own loop is bound to the same threads:

    for k in 0..8:
        barrier
        A.shared[threadIdx.x] = A[k, threadIdx.x]
        barrier
        if threadIdx.x < n:
            C[threadIdx.x] = C[threadIdx.x] + A.shared[31 - threadIdx.x]
"""

from itertools import chain

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.buffer import decl_buffer
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.iteration import CommReducer
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.stmt import NOTHING, ForKind, Stmt, sequence
from tvmlite._core.ir.walk import collect, substitute, uses
from tvmlite._lower.guards import guarded
from tvmlite._lower.loops import Loop, iteration_number, loops_down_to, nested
from tvmlite._lower.nests.allocation import with_buffer, with_storage
from tvmlite._lower.nests.compute_stage import ComputeStage, stores
from tvmlite._lower.nests.launch import BARRIER, Launch
from tvmlite._lower.nests.plan import KernelPlan, PlacedStage
from tvmlite._lower.nests.region import Span
from tvmlite._te.call_sites import CallSite
from tvmlite._te.stage import Stage
from tvmlite._te.threads import tags_sharing


class ThreadedStage(ComputeStage):
    """What each thread does for a stage. The stage that starts a kernel also has the loops of the threads."""

    launch: Launch

    def __init__(self, plan: KernelPlan, stage: Stage, loop: Loop | None, regions: list[list[Span]]) -> None:
        self.starts_kernel = loop not in plan.launches
        self.launch = Launch() if loop is None or self.starts_kernel else plan.launches[loop]
        super().__init__(plan, stage, loop, regions, None)
        nest = self.nest
        plan.launches.update(dict.fromkeys(nest.loops[nest.first_in_launch :], self.launch))
        bound = [depth for depth, own in enumerate(nest.loops) if own.kind == ForKind.THREAD_BINDING]
        # The threads among which the stage's elements are divided, and those among which its reduction is.
        self.spread = {nest.loops[depth].var for depth in bound if depth not in nest.reduction_depths}
        self.across = [nest.loops[depth] for depth in bound if depth in nest.reduction_depths]
        self.scope = "global" if self.starts_kernel else self.buffers[0].scope()
        self.has_barrier = bool(self.across)
        for depth in bound:
            self._check_binding(depth)

    def _check_binding(self, depth: int) -> None:
        variable, attributes = self.nest.loops[depth].var, self.nest.attributes(depth)
        if self.tensorized is not None and (depth >= self.tensorized[0] or variable not in self.spread):
            reason = "tensorize takes neither a bound loop nor a reduction across threads"
        elif variable in self.spread and all(variable is not loop.var for loop in self.launch.sharing(self.scope)):
            reason = f"those threads do not have the scope {self.scope!r} in common, so each would lack the rest"
        elif any(uses(bound, variable) for span in self.regions[0] for bound in span):
            reason = 'each of those threads needs other elements. Give the stage the scope "shared".'
        else:
            return
        name = self.nest.leaves[depth].var.name
        raise self.stage.refusal(f"cannot bind {name!r} to {variable.name!r}: {reason}", attributes.site)

    def assemble(self) -> Stmt:
        nest = self.nest
        waiting = [depth for depth, loop in enumerate(nest.loops) if self._has_barrier_at(loop)]
        self.has_barrier |= bool(waiting)
        body, split = self._across_threads() if self.across else self._within_threads()
        if self.has_barrier:
            self._check_uniform(max([split if self.across else 0, *(depth + 1 for depth in waiting)]))
        body = nest.around(body, nest.first_in_launch, split, self._iteration)
        if self.starts_kernel:
            body = nest.around(self.launch.around(body), 0, nest.first_in_launch, self._iteration, self._with_rings)
        return guarded(nest.guards[0], body)

    def _within_threads(self) -> tuple[Stmt, int]:
        """Return the loops from the first reduction loop on, and the depth of that."""
        nest, writer = self.nest, self._is_writer()
        first_values, update, count = self._statements(self._results())
        split = min(nest.first_reduction, count)
        guards, data_guards = self._take_guards(count) if self.has_barrier else ([], [])
        body = nest.around(guarded([*writer, *guards], update), split, count, self._iteration)
        if first_values is not None:
            first_values = guarded([*writer, *data_guards], first_values)
            body = sequence([nest.around_data_loops(first_values, split, count), body])
        return body, split

    def _across_threads(self) -> tuple[Stmt, int]:
        """Do as `_within_threads`. Each thread leaves a partial result in shared memory, and the writer combines them.

        B[i] = sum(A[i, k], k),         B.partial[threadIdx.x] = 0
        with k.inner bound              for k.outer in 0..8:
                                            B.partial[threadIdx.x] += A[i, k.outer * 32 + threadIdx.x]
                                        barrier
                                        if threadIdx.x == 0:
                                            B[i] = 0
                                            for k.inner in 0..32:
                                                B[i] += B.partial[k.inner]
        """
        nest, combiner, count = self.nest, self.combiner, len(self.nest.loops)
        assert combiner is not None
        split = min((depth for depth in nest.reduction_depths if nest.loops[depth] not in self.across), default=count)
        self._check_combinable(combiner, split)
        threads, results = self.launch.sharing("shared"), self._results()
        size, position = [product(loop.extent for loop in threads)], [iteration_number(threads)]
        partials = [decl_buffer(size, own.dtype, f"{own.name}.partial", scope="shared") for own in self.buffers]
        for partial in partials:
            self.launch.allocate("shared", with_buffer(partial))
        own, (guards, data_guards) = [(partial, position) for partial in partials], self._take_guards(count)
        update = nest.around(guarded(guards, self._update(combiner, own)), split, count, self._iteration)
        names = (nest.leaves[nest.loops.index(loop)].var.name for loop in self.across)
        others = [Loop(Var(name, "int32"), loop.min, loop.extent) for name, loop in zip(names, self.across)]
        other = substitute(position[0], {loop.var: twin.var for loop, twin in zip(self.across, others)})
        combining = self._combination(combiner, results, [partial.vload([other]) for partial in partials])
        total = sequence([stores(results, self.init or combiner.identity_element), nested(others, combining)])
        steps = [self._before_reuse(nest.innermost(split)), stores(own, combiner.identity_element), update, BARRIER]
        return sequence([*steps, guarded([*self._is_writer(), *data_guards], total)]), split

    def _check_combinable(self, combiner: CommReducer, split: int) -> None:
        if any(loop.kind != ForKind.THREAD_BINDING for loop in self.nest.data_loops(split)):
            reason = "a reduction across threads needs its other data loops outside its unbound reduction loops"
            raise self.stage.refusal(reason, self._site_of_barrier())
        if uses(combiner, {self.nest.loops[depth].var for depth in self.nest.reduction_depths}):
            reason = "a reduction across threads needs a reducer that does not use the reduction axes"
            raise self.stage.refusal(reason, self._site_of_barrier())

    def _is_writer(self) -> list[PrimExpr]:
        """Return the conditions that pick one of the threads that would all store the same element."""
        spare = [loop.var for loop in self.launch.sharing(self.scope) if loop.var not in self.spread]
        if self.stage.store_predicate is None:
            return [variable.equal(0) for variable in spare]
        predicate = substitute(self.stage.store_predicate, self.launch.variables)
        chosen = set(collect(predicate, Var))
        if not chosen <= set(self.launch.variables.values()) - self.spread or self.analyzer.can_prove(~predicate):
            reason = f"the store predicate {predicate} must pick from threads that compute the same elements"
            raise self.stage.refusal(reason, self.stage.predicated_at)
        if not chosen <= set(spare):
            # Each thread needs a copy of its own.
            return [variable.equal(0) for variable in spare]
        return [predicate, *(variable.equal(0) for variable in spare if variable not in chosen)]

    def _take_guards(self, count: int) -> tuple[list[PrimExpr], list[PrimExpr]]:
        """Take all guards, and those on data axes, off the first `count` loops: every thread must reach a barrier."""
        taken = []
        for guards in self.nest.guards, self.nest.data_guards:
            taken.append(list(chain(*guards[: count + 1])))
            guards[: count + 1] = [[] for _ in range(count + 1)]
        return taken[0], taken[1]

    def _check_uniform(self, count: int) -> None:
        """Refuse a loop that lost the guards of its reads, or among the first `count` one that varies by thread."""
        threads = {loop.var for loop in self.launch.sharing("shared")}
        for depth, loop in enumerate(self.nest.loops):
            if any(not is_pure(bound) or (depth < count and uses(bound, threads)) for bound in (loop.min, loop.extent)):
                raise self.stage.refusal(
                    f"its threads must wait for each other, so the range of {loop.var.name!r} must not depend on data "
                    "or on the thread",
                    self._site_of_barrier(),
                )

    def _site_of_barrier(self) -> CallSite | None:
        """Return a call that makes this stage's threads wait."""
        if self.across:
            return self.nest.attributes(self.nest.loops.index(self.across[0])).site
        loop = next(filter(self._has_barrier_at, self.nest.loops))
        return self._stages_at(loop)[0].stage.placing_stage().placed_at

    def _stages_at(self, loop: Loop) -> list["ThreadedStage"]:
        """Return the stages that are computed at a loop inside the kernel, in their order."""
        stages = self.plan.attached.get(loop, []) if loop in self.plan.launches else []
        return [stage for stage in reversed(stages) if isinstance(stage, ThreadedStage)]

    def _has_barrier_at(self, loop: Loop) -> bool:
        return any(stage.has_barrier or tags_sharing(stage.scope) for stage in self._stages_at(loop))

    def _before_reuse(self, loop: Loop | None) -> Stmt:
        """Return a barrier if an earlier iteration may still be reading the common storage that this one fills."""
        inside = (around for around in loops_down_to(loop) if around in self.plan.launches)
        return BARRIER if any(around.kind != ForKind.THREAD_BINDING for around in inside) else NOTHING

    def _iteration(self, loop: Loop, body: Stmt) -> Stmt:
        if loop not in self.plan.launches:
            return super()._iteration(loop, body)
        stages = self._stages_at(loop)
        common = [stage for stage in stages if tags_sharing(stage.scope)]
        steps, unsettled = [self._before_reuse(loop) if common else NOTHING], list[ThreadedStage]()
        for stage in stages:
            if any(stage._reads(earlier) for earlier in unsettled):
                steps, unsettled = [*steps, BARRIER], []
            steps.append(stage.stmt)
            if stage in common:
                stage._allocate_in_launch()
                unsettled.append(stage)
        body = sequence([*steps, BARRIER if unsettled else NOTHING, body])
        return with_storage([stage for stage in stages if stage not in common], body)

    def _reads(self, producer: PlacedStage) -> bool:
        """Return whether this stage, or one that is computed inside it, reads `producer`."""
        demands = self.plan.demands_on(producer.stage)
        return any(one.reader is self or set(loops_down_to(one.loop)) & set(self.nest.loops) for one in demands)

    def _allocate_in_launch(self) -> None:
        for buffer in self.buffers:
            if any(uses(size, self.launch.inside) for size in buffer.shape):
                reason = f"its shape {buffer.shape} in {self.scope!r} must be the same throughout the kernel"
                raise self.stage.refusal(reason, self.stage.placing_stage().placed_at)
            self.launch.allocate(self.scope, with_buffer(buffer))
