"""The loop nest of one stage, over the region that its consumers need.

With i split by 4:

    for i in 0..10:                 for outer in 0..3:
        B[i] = A[i]                     for inner in 0..4:
                                            if likely(outer * 4 + inner < 10):
                                                B[outer * 4 + inner] = A[outer * 4 + inner]
"""

from collections.abc import Callable, Iterable, Sequence

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import IntImm, PrimExpr, Var
from tvmlite._core.ir.intrinsics import likely
from tvmlite._core.ir.iteration import IterVar, Range
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import as_index, is_const, maximum
from tvmlite._core.ir.stmt import NOTHING, AttrStmt, ForKind, Stmt
from tvmlite._core.ir.walk import collect, substitute, uses
from tvmlite._lower.guards import conjuncts, guarded, in_range, padding_guard
from tvmlite._lower.loops import LOOP_KINDS, MAX_COPIES, MAX_LANES, TILE_KINDS, WIDEST_VECTOR, Loop
from tvmlite._lower.nests.launch import Launch
from tvmlite._te.relations import AxisValues, pass_down, pass_up
from tvmlite._te.stage import IterVarAttr, Stage

_NO_ATTRIBUTES = IterVarAttr()
# A vector costs about one statement for each so many lanes.
_LANES_PER_COPY = 16


Wrap = Callable[[Loop, Stmt], Stmt]


def _bare(loop: Loop, stmt: Stmt) -> Stmt:
    return stmt


def attributes_of(stage: Stage, axis: IterVar) -> IterVarAttr:
    return stage.iter_var_attrs.get(axis, _NO_ATTRIBUTES)


class Nest:
    """A stage's loops, the value of each root axis in them, and the guards that keep those values in range.

    `guards[n]` are tested inside the first n loops, which is as early as they can be. The loops from
    `first_in_launch` on are inside the `launch` of a GPU kernel, if there is one.
    """

    def __init__(
        self, stage: Stage, domains: dict[IterVar, Range], parent: Loop | None, analyzer: Analyzer,
        launch: Launch | None = None,
    ) -> None:  # fmt: skip
        self.stage, self.domains, self.parent, self.analyzer = stage, domains, parent, analyzer
        self.leaves = stage.leaf_iter_vars
        self.loops: list[Loop] = []
        self.guards: list[list[PrimExpr]] = [[] for _ in range(len(self.leaves) + 1)]
        self.data_guards: list[list[PrimExpr]] = []
        self.roots: dict[Var, PrimExpr] = {}
        self._depths: dict[Var, int] = {}
        self.reduction_depths = [n for n, leaf in enumerate(self.leaves) if leaf.iter_type == IterVar.CommReduce]
        self.first_reduction = min(self.reduction_depths, default=len(self.leaves))
        self.launch, threads = launch, stage.bound_threads()
        is_inside = launch is not None and bool(launch.inside)
        self.first_in_launch = 0 if is_inside else min([self.first_reduction, *map(self.leaves.index, threads)])

        extents: AxisValues = {axis: domain.extent for axis, domain in domains.items()}
        pass_down(stage.relations, extents, analyzer)
        variables = {leaf: Var(leaf.var.name, leaf.var.type) for leaf in self.leaves}
        if launch is not None:
            variables.update((leaf, launch.variable(thread)) for leaf, thread in threads.items())
        # A loop over a whole reduction or scan axis runs over its own range. Every other counts from 0.
        ranged = (leaf for leaf in self.leaves if leaf.iter_type != IterVar.DataPar and leaf not in threads)
        offsets = {leaf: domains[leaf].min for leaf in ranged if leaf in domains}
        values: AxisValues = dict(variables)
        # These may run past their extents.
        ragged = [*pass_up(stage.relations, extents, values), *threads]
        for axis, domain in domains.items():
            self.roots[axis.var] = self.in_loops(values[axis] + (0 if axis in offsets else domain.min))
        for leaf, variable in variables.items():
            first = self.in_loops(offsets.get(leaf, as_index(0)))
            self._add_loop(variable, first, self.in_loops(extents[leaf]), variables.values())
        for variable, value in self.roots.items():
            self.roots[variable] = value if isinstance(value, Var) else analyzer.simplify(value)
        # A guard on a reduction axis may read its extent at an element, so those on data axes come first.
        self._reduction_guards = [values[a] < extents[a] for a in ragged if a.iter_type == IterVar.CommReduce]
        for axis in ragged:
            if axis.iter_type != IterVar.CommReduce:
                self.guard(values[axis] < extents[axis], likely)

    def in_loops(self, expr: PrimExpr) -> PrimExpr:
        """Return `expr`, which is in terms of the root axes, in terms of the loops."""
        return substitute(expr, self.roots)

    def attributes(self, depth: int) -> IterVarAttr:
        return attributes_of(self.stage, self.leaves[depth])

    def innermost(self, depth: int | None = None) -> Loop | None:
        """Return the innermost of the first `depth` loops, or of all of them; or else the loop around the nest."""
        loops = self.loops[:depth]
        return loops[-1] if loops else self.parent

    def _add_loop(self, variable: Var, first: PrimExpr, extent: PrimExpr, every: Iterable[Var]) -> None:
        if not isinstance(extent, IntImm) or not isinstance(first, IntImm):
            for later in every:
                if later not in self._depths and (uses(extent, later) or uses(first, later)):
                    raise self.stage.refusal(
                        f"the range of {variable.name!r} depends on {later.name!r}, so that loop must stay outside it",
                        self.stage.reordered_at,
                    )
            first, extent = self.analyzer.simplify(first), self.analyzer.simplify(extent)
        attributes, parent = self.attributes(len(self.loops)), self.innermost()
        if self.launch is not None and len(self.loops) >= self.first_in_launch:
            self.launch.inside.add(variable)
            extent = self._extent_in(self.launch, extent, attributes)
        kind = LOOP_KINDS.get(attributes.iter_type, ForKind.SERIAL)
        loop = Loop(variable, first, extent, kind, parent, parent.copies if parent else 1)
        self._check_size(loop, attributes)
        self.loops.append(loop)
        self._depths[variable] = len(self.loops)
        # These facts outlive the loop, and an empty range would imply anything.
        if is_pure(first) and is_pure(extent):
            at_least_one = extent if (constant(extent) or 0) > 0 else self.analyzer.simplify(maximum(extent, 1))
            self.analyzer.bind_range(variable, first, at_least_one)

    def _extent_in(self, launch: Launch, extent: PrimExpr, attributes: IterVarAttr) -> PrimExpr:
        """Return the extent of the next loop in a GPU kernel. A bound one runs over all the threads of its tag."""
        thread = attributes.bind_thread
        if thread is None:
            return extent
        count = launch.extent(thread, extent)
        if not is_pure(count) or uses(count, launch.inside):
            reason = f"its extent {count} must be known when the kernel starts"
        elif count is not extent and not self.analyzer.can_prove(extent <= count):
            reason = f"it has {extent} iterations, and there are {count} such threads. Split it first."
        else:
            return count
        name = self.leaves[len(self.loops)].var.name
        raise self.stage.refusal(f"cannot bind {name!r} to {thread.var.name!r}: {reason}", attributes.site)

    def _check_size(self, loop: Loop, attributes: IterVarAttr) -> None:
        count = constant(loop.extent)
        if count is None or loop.kind not in TILE_KINDS:
            return
        if loop.kind == ForKind.VECTORIZED and count > MAX_LANES:
            reason = f"cannot vectorize {loop.var.name!r}, which has {count} lanes: the limit is {MAX_LANES}"
            raise self.stage.refusal(f"{reason}. Split it first.", attributes.site)
        loop.copies *= max(1, count if loop.kind == ForKind.UNROLLED else min(count, WIDEST_VECTOR) // _LANES_PER_COPY)
        if loop.copies > MAX_COPIES:
            verb = "unroll" if loop.kind == ForKind.UNROLLED else "vectorize"
            reason = f"cannot {verb} {loop.var.name!r}: with the loops around it, that makes {loop.copies} copies"
            raise self.stage.refusal(f"{reason}, and the limit is {MAX_COPIES}. Split it first.", attributes.site)

    def depth_of(self, expr: PrimExpr) -> int:
        """Return how many of the loops must be open to evaluate `expr`."""
        return max((self._depths.get(variable, 0) for variable in collect(expr, Var)), default=0)

    def guard(self, condition: PrimExpr, mark: Callable[[PrimExpr], PrimExpr], least_depth: int = 0) -> None:
        """Run the nest's statements only where `condition` holds."""
        for part in conjuncts(self.analyzer.simplify(self.in_loops(condition))):
            self.guards[max(self.depth_of(part), least_depth)].append(mark(part) if is_pure(part) else part)

    def keep_within(self, axes: Sequence[IterVar], predicates: Iterable[PrimExpr | None]) -> None:
        """Guard the data `axes` against the declared shape, which a tile may overhang, then the reduction axes."""
        for axis in axes:
            domain = self.domains[axis]
            if not (is_const(domain.min, 0) and domain.extent is axis.dom.extent):
                self.guard(in_range(axis.var, axis.dom.extent), padding_guard)
        for predicate in predicates:
            if predicate is not None:
                self.guard(predicate, padding_guard)
        self.data_guards = [list(guards) for guards in self.guards]
        for condition in self._reduction_guards:
            self.guard(condition, likely, self.first_reduction + 1)

    def around(self, body: Stmt, start: int, stop: int, inside: Wrap = _bare, outside: Wrap = _bare) -> Stmt:
        """Return `body` in the loops from `start` up to `stop`, with `inside` and `outside` applied at each."""
        for depth in reversed(range(start, stop)):
            loop = self.loops[depth]
            body = guarded(self.guards[depth + 1], inside(loop, body))
            body = outside(loop, self._with_pragmas(depth, loop.around(body)))
        return body

    def data_depths(self, start: int, stop: int | None = None) -> list[int]:
        """Return the depths of the data loops from `start` up to `stop`, or to the innermost."""
        return [depth for depth in range(len(self.loops))[start:stop] if depth not in self.reduction_depths]

    def data_loops(self, start: int, stop: int | None = None) -> list[Loop]:
        return [self.loops[depth] for depth in self.data_depths(start, stop)]

    def around_data_loops(self, body: Stmt, start: int, stop: int | None = None) -> Stmt:
        """Return `body` inside just the data loops from `start` up to `stop`, as a reduction's first values need."""
        for depth in reversed(self.data_depths(start, stop)):
            body = self.loops[depth].around(guarded(self.data_guards[depth + 1], body))
        return body

    def _with_pragmas(self, depth: int, loop: Stmt) -> Stmt:
        attributes = self.attributes(depth)
        for key, value in zip(attributes.pragma_keys, attributes.pragma_values):
            if key == "debug_skip_region":
                return NOTHING
            if not key.startswith("import_"):
                loop = AttrStmt(self.leaves[depth].var.name, f"pragma_{key}", 1 if value is None else value, loop)
        return loop
