"""Replacing the inner loops of a stage with an intrinsic that computes the same.

With an intrinsic for 4 elements at `inner`:

    for outer in 0..3:                              for outer in 0..3:
        for inner in 0..4:                              if outer < 2:
            if likely(outer * 4 + inner < 10):              the intrinsic's code, on A and B from outer * 4
                B[outer * 4 + inner] = ...              else:
                                                            the loop over inner, as it was
"""

from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.errors import TVMError
from tvmlite._core.ir.expr import Let, PrimExpr, ProducerLoad, Reduce, Select, Var
from tvmlite._core.ir.intrinsics import all_of, is_call
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import Node, NodeMap, children_of, head_of, is_pure
from tvmlite._core.ir.operators import as_index, is_const, is_index
from tvmlite._core.ir.stmt import IfThenElse, Stmt, sequence
from tvmlite._core.ir.walk import collect, substitute, uses
from tvmlite._lower.guards import always
from tvmlite._lower.loops import intervals
from tvmlite._lower.nests.declared_buffers import Binding
from tvmlite._lower.nests.nest import Nest
from tvmlite._lower.nests.plan import KernelPlan
from tvmlite._lower.safety.bounds import BoundsChecker
from tvmlite._lower.safety.independence import serialize_dependent_loops
from tvmlite._te.operations import ComputeOp, substitute_body
from tvmlite._te.tensor import Tensor
from tvmlite._te.tensor_intrinsics import TensorIntrin


class _View(NamedTuple):
    """The part of `tensor` that stands for one of the intrinsic's tensors."""

    tensor: Tensor
    origin: list[PrimExpr]
    axes: list[int | None]


class _Mismatch(Exception):
    pass


class Tensorized:
    """The match of an intrinsic with the loops of `nest` from `depth` inwards."""

    def __init__(self, plan: KernelPlan, nest: Nest, depth: int, intrin: TensorIntrin, body: list[PrimExpr]) -> None:
        self.nest, self.depth, self.intrin = nest, depth, intrin
        self.analyzer = nest.analyzer
        pattern, op = intrin.op, nest.stage.op
        scalars = op.intrinsic_scalars
        self.values: dict[Var, PrimExpr] = {scalar: nest.in_loops(value) for scalar, value in scalars.items()}
        self._views: dict[Tensor, _View] = {}
        self._formal_axes = {axis.var: axis.dom.min for axis in pattern.root_axes()}
        # Beside its axes, the variables of the pattern are its sizes and its scalar parameters.
        sizes = [size for tensor in (*intrin.inputs, pattern.output(0)) for size in tensor.shape]
        self._free = set(collect([*sizes, *pattern.reduce_axis, *intrin.buffers], Var)) - set(self._formal_axes)
        self._free.update(intrin.scalar_params)
        for loop in nest.loops[depth:]:
            if loop in plan.attached:
                raise self._refusal(
                    f"{plan.attached[loop][0].stage.name!r} is computed at {loop.var.name!r}, inside it"
                )

        self._units: dict[Var, PrimExpr] = {}
        self._covered = as_index(1)
        roots = {**self._pair_axes(op.axis, pattern.axis), **self._pair_axes(op.reduce_axis, pattern.reduce_axis)}
        iterations = product(loop.extent for loop in nest.loops[depth:])
        if not self.analyzer.can_prove_equal(self._covered, iterations):
            raise self._refusal(f"its {iterations} iterations are spread over a block of {self._covered} elements")
        self._match_bodies(pattern.body, substitute_body(body, roots), body)
        position = [roots[axis.var] for axis in op.axis]
        for formal, tensor in zip(pattern.all_outputs(), op.all_outputs()):
            self._match_access(formal, [axis.var for axis in pattern.axis], tensor, position)
        self.binding = self._bind(plan)

    def _refusal(self, reason: str) -> TVMError:
        return self.nest.stage.refusal(
            f"cannot tensorize {self.nest.loops[self.depth].var.name!r} with {self.intrin.name!r}: {reason}",
            self.nest.attributes(self.depth).site,
        )

    def _pair_axes(self, actual: list[IterVar], formal: list[IterVar]) -> dict[Var, PrimExpr]:
        """Return the stage's axes in terms of the intrinsic's. An axis of length 1 needs no partner."""
        ranges = intervals(self.nest.loops[self.depth :])
        roots, extents = {}, []
        for axis in actual:
            low, high = self.analyzer.interval_of(self.nest.roots[axis.var], ranges)
            if low is None or high is None:
                raise self._refusal(f"the range of {axis.var.name!r} inside it depends on data")
            roots[axis.var] = low
            extents.append(self.analyzer.simplify(high - low + 1))
        mismatch = f"its loops cover {extents} of {[axis.var.name for axis in actual]}, but the intrinsic covers "
        mismatch += str([axis.dom.extent for axis in formal])
        unpaired = list(zip(actual, extents))
        for axis in reversed(formal):
            size = substitute(axis.dom.extent, self.values)
            while unpaired and is_const(unpaired[-1][1], 1) and constant(size) not in (None, 1):
                unpaired.pop()
            root, extent = (None, as_index(1)) if is_const(size, 1) or not unpaired else unpaired.pop()
            if isinstance(size, Var) and size in self._free and size not in self.values:
                self.values[size] = extent
            elif not self.analyzer.can_prove_equal(size, extent):
                raise self._refusal(mismatch)
            if root is None or is_const(extent, 1):
                self._units[axis.var] = axis.dom.min
                continue
            roots[root.var] = roots[root.var] + (axis.var - axis.dom.min)
            self._covered = self._covered * extent
            if constant(extent):
                self.analyzer.bind_range(axis.var, axis.dom.min, extent)
        if not all(is_const(extent, 1) for _, extent in unpaired):
            raise self._refusal(mismatch)
        return roots

    def _match_bodies(self, pattern: list[PrimExpr], actual: list[PrimExpr], shown: list[PrimExpr]) -> None:
        expected = substitute_body(pattern, self.values | self._units)
        try:
            if len(expected) != len(actual) or isinstance(expected[0], Reduce) != isinstance(actual[0], Reduce):
                raise _Mismatch
            pairs = list(zip(expected, actual))
            if isinstance(expected[0], Reduce) and isinstance(actual[0], Reduce):
                pairs = self._reduction_pairs(expected[0], actual[0])
            self._unify(pairs)
        except _Mismatch:
            computed, declared = (", ".join(map(str, body)) for body in (shown, pattern))
            raise self._refusal(f"the bodies differ.\n  stage:     {computed}\n  intrinsic: {declared}") from None

    def _reduction_pairs(self, expected: Reduce, actual: Reduce) -> list[tuple[PrimExpr, PrimExpr]]:
        ours, theirs = expected.combiner, actual.combiner
        if len(ours.lhs) != len(theirs.lhs) or (expected.init and not actual.init):
            raise _Mismatch
        if any(a.type is not b.type for a, b in zip(ours.lhs, theirs.lhs)):
            raise _Mismatch
        renamed = dict(zip((*ours.lhs, *ours.rhs), (*theirs.lhs, *theirs.rhs)))
        return [
            *zip((substitute(result, renamed) for result in ours.result), theirs.result),
            *zip(ours.identity_element, theirs.identity_element),
            *zip(expected.source, actual.source),
            *zip(expected.init, actual.init),
            (expected.condition, actual.condition),
        ]

    def _unify(self, pairs: list[tuple[PrimExpr, PrimExpr]]) -> None:
        """Match expressions of the intrinsic with the stage's, learning what its tensors and scalars stand for."""
        seen: NodeMap[Node] = NodeMap()
        while pairs:
            formal, actual = pairs.pop()
            if seen.get(formal) is actual:
                continue
            seen[formal] = actual
            if formal.type.name != actual.type.name and not (is_index(formal) and is_index(actual)):
                raise _Mismatch
            if isinstance(formal, Var) and formal in self._free:
                if uses(actual, self._formal_axes) or self.values.setdefault(formal, actual) is not actual:
                    raise _Mismatch
            elif isinstance(formal, ProducerLoad) and isinstance(actual, ProducerLoad):
                self._match_access(formal.producer, formal.indices, actual.producer, actual.indices)
            elif is_pure(formal) and is_pure(actual) and self._are_equal(formal, actual):
                continue
            elif _form(formal) != _form(actual) or not children_of(formal):
                raise _Mismatch
            else:
                if isinstance(formal, Let):
                    self._free.add(formal.var)
                pairs.extend(zip(children_of(formal), children_of(actual)))

    def _are_equal(self, formal: PrimExpr, actual: PrimExpr) -> bool:
        formal = substitute(formal, self.values)
        if formal is actual or self.analyzer.simplify(formal) is self.analyzer.simplify(actual):
            return True
        return formal.type.is_integer and self.analyzer.can_prove_equal(formal, actual)

    def _match_access(self, formal: Tensor, subscript: list[PrimExpr], tensor: Tensor, indices: list[PrimExpr]) -> None:
        """Find the view of `tensor` in which `indices` is `subscript`."""
        subscript = [substitute(index, self.values | self._units) for index in subscript]
        if formal not in self._views:
            self._views[formal] = self._find_view(formal, subscript, tensor, indices)
        view = self._views[formal]
        within = dict(zip(view.axes, subscript))
        if view.tensor is not tensor or not all(
            self.analyzer.can_prove_equal(index, start + within.get(axis, 0))
            for axis, (index, start) in enumerate(zip(indices, view.origin))
        ):
            raise _Mismatch

    def _find_view(self, formal: Tensor, subscript: list[PrimExpr], tensor: Tensor, indices: list[PrimExpr]) -> _View:
        indices = [self.analyzer.simplify(index) for index in indices]
        axes: list[int | None] = []
        remaining = len(indices)
        for index, size in zip(reversed(subscript), reversed(formal.shape)):
            varies = uses(index, self._formal_axes)
            while varies and remaining and not uses(indices[remaining - 1], self._formal_axes):
                remaining -= 1
            if remaining and varies == uses(indices[remaining - 1], self._formal_axes):
                remaining -= 1
                axes.append(remaining)
            elif varies or not (is_const(index, 0) and constant(substitute(size, self.values)) in (None, 1)):
                raise _Mismatch
            else:
                axes.append(None)
        axes.reverse()
        within = dict(zip(axes, subscript))
        origin = [self.analyzer.simplify(index - within.get(axis, 0)) for axis, index in enumerate(indices)]
        if any(uses(start, self._formal_axes) for start in origin):
            raise _Mismatch
        return _View(tensor, origin, axes)

    def _bind(self, plan: KernelPlan) -> Binding:
        binding = Binding(
            f"intrinsic {self.intrin.name!r}", self.analyzer, self._refusal, self._free.__contains__, self.values
        )
        for formal, declared in zip((*self.intrin.inputs, *self.intrin.op.all_outputs()), self.intrin.buffers):
            view = self._views[formal]
            extents = [substitute(size, self.values) for size in formal.shape]
            binding.bind(declared, plan.locate(view.tensor, view.origin), view.axes, extents)
        return binding

    def _call(self, code: Stmt, depths: Sequence[int], plain: Stmt, unbound: set[Var] | None = None) -> Stmt:
        """Return `code` for full tiles, and the loops `plain` for a tile that overhangs an edge."""
        checker = BoundsChecker(self.intrin.name, self.analyzer)
        code = checker.statement(serialize_dependent_loops(substitute(code, self.binding.values)))
        call = self.binding.apply(sequence([*checker.preconditions, code]), unbound)
        guards = self.nest.guards if unbound is None else self.nest.data_guards
        ranges = intervals(self.nest.loops[self.depth :])
        tests = [always(self.analyzer, guard, ranges) for depth in depths for guard in guards[depth + 1]]
        conditions = [test for test in tests if test is not None]
        if len(conditions) < len(tests):
            raise self._refusal("its tiles cannot be shown to lie inside the tensor")
        return IfThenElse(all_of(*conditions), call, plain) if conditions else call

    def statements(self, first_values: Stmt | None, update: Stmt) -> tuple[Stmt | None, Stmt]:
        """Return what replaces a reduction's first values and the stage's own statement, each with its inner loops."""
        nest, intrin = self.nest, self.intrin
        inner = range(self.depth, len(nest.loops))
        plain = nest.around(update, self.depth, len(nest.loops))
        if first_values is None:
            if intrin.body is None:
                raise self._refusal("the intrinsic has no body")
            return None, self._call(intrin.body, inner, plain)
        plain_reset = nest.around_data_loops(first_values, self.depth)
        outer = [nest.loops[depth] for depth in nest.reduction_depths if depth < self.depth]
        has_own_start = _has_init(nest.stage.op) and not _has_init(intrin.op)
        is_guarded = sum(map(len, nest.guards)) > sum(map(len, nest.data_guards))
        runs_once = not outer or (intrin.reduce_update is None and all(is_const(loop.extent, 1) for loop in outer))
        if runs_once and intrin.body is not None and not has_own_start:
            return None, self._call(intrin.body, inner, sequence([plain_reset, plain]))
        if intrin.reduce_update is None:
            reason = f"the reduction loop {outer[0].var.name!r} is outside it" if outer else "the reduction has an init"
            raise self._refusal(f"{reason}, so the intrinsic must return (body, reset, update)")
        updating = self._call(intrin.reduce_update, inner, plain)
        if intrin.reduce_init is not None and not has_own_start:
            depths = nest.data_depths(self.depth)
            return self._call(intrin.reduce_init, depths, plain_reset, {loop.var for loop in outer}), updating
        if intrin.body is None or has_own_start or is_guarded or not all((constant(o.extent) or 0) > 0 for o in outer):
            return plain_reset, updating
        is_first = all_of(*(loop.var.equal(loop.min) for loop in outer))
        return None, IfThenElse(is_first, self._call(intrin.body, inner, sequence([plain_reset, plain])), updating)


def _has_init(op: ComputeOp) -> bool:
    first = op.body[0]
    return isinstance(first, Reduce) and bool(first.init)


def _form(node: PrimExpr) -> tuple[object, ...]:
    """Return all that tells `node` from another with the same operands. Both kinds of branch count as one."""
    if isinstance(node, Select) or is_call(node, "tir.if_then_else"):
        return (Select,)
    return head_of(node)
