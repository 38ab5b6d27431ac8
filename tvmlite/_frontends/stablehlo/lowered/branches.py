"""Turns blocks and the branches among them into ifs and loops, and converts each block once.

What has been converted is a tree of forks, whose leaves wait for blocks. A block takes the place of its leaf. If
several leaves wait for it, they first become one: an If that gives the block's arguments, and the number of the block
to go to if others wait too. In a loop, the leaves that wait for its first block become calls of the loop.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._core.trampoline import Steps, run
from tvmlite._frontends.common.building import apply, constant, rank
from tvmlite._frontends.mlir.flow import Flow
from tvmlite._frontends.mlir.syntax import (
    DTYPES,
    Block,
    Operation,
    Ranked,
    Region,
    Scalar,
    Successor,
    Type,
    Value,
    outer_values,
)
from tvmlite._frontends.stablehlo.shapes import zeros
from tvmlite._frontends.stablehlo.types import conformed, require_scalar
from tvmlite._frontends.stablehlo.view import Attributes, Conversion
from tvmlite._graph.ir.build import dtype
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.loops import computed_before
from tvmlite._graph.ir.nodes import Constant, Expr, Function, If, Let, Tuple, TupleGetItem, Var, is_operator_call
from tvmlite._graph.ir.types import TensorType, erased

# The importer's `asserted` travels along each branch, as one more argument. It is the first, and so computed first.
_ASSERTED = Value("", Scalar((), "i1"))
# A block, and what it is given: its arguments, and the values of any loop that is left for it.
_Jump = tuple[Block, dict[Value, Expr]]


@dataclass(eq=False)
class _Path:
    """A fork has a condition and two `arms`. A leaf has a `target`, and what that is `given`."""

    target: Any = None
    given: dict[Value, Expr] = field(default_factory=dict)
    condition: Any = None
    arms: Sequence["_Path"] = ()

    def tree(self) -> list["_Path"]:
        paths = [self]
        for path in paths:
            paths.extend(path.arms)
        return paths


class Branches:
    """The conversion of one region, in one call of its function."""

    def __init__(self, importer: Conversion, region: Region, values: dict[Value, Expr]) -> None:
        self._importer, self._region, self._values = importer, region, values
        self._flow = Flow(region, importer.error)
        self._waiting: dict[Block, dict[_Path, None]] = defaultdict(dict)
        ends = [block.operations[-1] for block in self._flow.order if not block.operations[-1].successors]
        if not ends:
            raise TVMValueError("no path through the function or region reaches a return")
        # A return is a branch to this block.
        self._end = Block([Value(value.name, value.type) for value in ends[0].operands], [], "the first return")

    def results(self, arguments: Sequence[Expr]) -> list[Expr]:
        root = _Path(self._region, dict(zip(self._region.arguments, arguments)) | {_ASSERTED: self._importer.asserted})
        run(self._visit(root))
        self._enter(self._only_leaf(root, self._end))
        return [self._values[value] for value in self._end.arguments]

    def _visit(self, path: _Path) -> Steps[None]:
        """Put the block that a leaf waits for in its place, and then the blocks that only it leads to."""
        block = path.target
        if block in self._flow.loops:
            yield self._loop(path)
            for following in self._flow.after[block]:
                yield self._visit(self._only_leaf(path, following))
        else:
            yield self._block(path)

    def _block(self, path: _Path) -> Steps[None]:
        block, last = path.target, path.target.operations[-1]
        self._enter(path)
        with self._importer.reads.scope():
            self._importer.convert(block, self._values)
            with self._importer.at(last):
                ways = last.successors or [Successor(self._end, last.operands)]
                jumps, conditions = [self._jump(block, way) for way in ways], self._conditions(last)
                if len(jumps) != len(conditions) + 1:
                    raise TVMValueError(f"expected {len(conditions) + 1} successors, got {len(jumps)}")
                if conditions and is_operator_call(asserted := self._importer.asserted):
                    # An assertion may guard what follows it, so it cannot wait until the end.
                    conditions[0] = apply("logical_and", asserted, conditions[0])
                # A switch lists its default first.
                self._fork(path, conditions, [*jumps[1:], jumps[0]] if last.name == "cf.switch" else jumps)
            for following in self._flow.under[block]:
                yield self._visit(self._only_leaf(path, following))

    def _enter(self, leaf: _Path) -> None:
        self._importer.asserted = leaf.given[_ASSERTED]
        for value in leaf.target.arguments:
            self._values[value] = conformed(leaf.given[value], value.type, value.name)

    def _jump(self, source: Block, way: Successor) -> _Jump:
        target, values = way.block, self._values
        if len(way.operands) != len(target.arguments):
            raise TVMValueError(f"{target.name} takes {len(target.arguments)} values, got {len(way.operands)}")
        given = {new: conformed(values[old], new.type, new.name) for new, old in zip(target.arguments, way.operands)}
        escaping = {value: values[value] for value in self._flow.escaping(source, target)}
        return target, {_ASSERTED: self._importer.asserted, **given, **escaping}

    def _conditions(self, last: Operation) -> list[Expr]:
        """Return the test for each way on from a block, but for the one that is taken if all fail."""
        if last.name not in ("cf.cond_br", "cf.switch"):
            return []
        if not last.operands:
            raise TVMValueError("there is no operand to test")
        flag = self._values[last.operands[0]]
        if last.name == "cf.cond_br":
            return [require_scalar(flag, "bool", "the condition")]
        cases = Attributes(last.attributes).get("case_values", list, "a list", [])
        if rank(flag) or "float" in dtype(flag) or not all(isinstance(case, int) for case in cases):
            raise TVMValueError("a switch compares a scalar integer with integers")
        # The cases have no sign, so -1 may be written as 255.
        return [apply("equal", flag, constant(np.uint64(case % 2**64), dtype(flag))) for case in cases]

    def _fork(self, path: _Path, conditions: Sequence[Expr], jumps: Sequence[_Jump]) -> None:
        """Make `path` take the first jump whose condition holds, or else the last."""
        leaves = []
        for condition in conditions:
            path.condition, path.arms = condition, (_Path(), _Path())
            leaves.append(path.arms[0])
            path = path.arms[1]
        for leaf, (target, given) in zip([*leaves, path], jumps):
            leaf.target, leaf.given, leaf.arms = target, given, ()
            self._waiting[target][leaf] = None

    def _only_leaf(self, root: _Path, block: Block) -> _Path:
        """Return the one leaf that waits for `block`. If there are several below `root`, join them first."""
        if len(self._waiting[block]) > 1:
            leaves = [path for path in root.tree() if not path.arms]
            shared = {key: x for key, x in leaves[0].given.items() if all(leaf.given.get(key) is x for leaf in leaves)}
            self._join(root, leaves, shared, lambda ends: _as_ifs(root, ends))
        return next(iter(self._waiting.pop(block)))

    def _join(
        self,
        path: _Path,
        leaves: Sequence[_Path],
        shared: dict[Value, Expr],
        reach: Callable[[dict[_Path, Expr]], Expr],
    ) -> dict[Value, Expr]:
        """Make `path` lead to the targets of `leaves`, to each once, and return what those are given.

        `reach` gets a tuple for each leaf, and returns the node whose value is that of the leaf which a run comes to.
        """
        targets: dict[Block, dict[Value, Expr]] = defaultdict(dict)
        for leaf in leaves:
            del self._waiting[leaf.target][leaf]
            targets[leaf.target] |= leaf.given
        slots = _slots([[key for key in given if key not in shared] for given in targets.values()])
        models = {slots[key]: x for given in targets.values() for key, x in given.items() if key in slots}
        # A path that has nothing for a slot gives an empty tensor, which costs nothing.
        filler = cache(lambda slot: zeros([0] * rank(models[slot]), dtype(models[slot])))
        numbers = {target: constant(number, "int32") for number, target in enumerate(targets)}

        def end(leaf: _Path) -> Expr:
            own = {slots[key]: x for key, x in leaf.given.items() if key in slots}
            fields = [own[slot] if slot in own else filler(slot) for slot in models]
            return Tuple([*fields, numbers[leaf.target]] if len(targets) > 1 else fields)

        joined = reach({leaf: end(leaf) for leaf in leaves})
        items = {slot: TupleGetItem(joined, position) for position, slot in enumerate(models)}
        found = shared | {key: items[slot] for key, slot in slots.items()}
        conditions = [apply("equal", TupleGetItem(joined, len(items)), n) for n in list(numbers.values())[:-1]]
        jumps = [(target, {key: found[key] for key in given}) for target, given in targets.items()]
        self._fork(path, conditions, jumps)
        return found

    def _loop(self, path: _Path) -> Steps[None]:
        header, start = path.target, path.given
        outer = [self._values[value] for value in outer_values(self._flow.loops[header])]
        params = {value: _parameter(value, start[value]) for value in (_ASSERTED, *header.arguments)}
        # The loop may update what it is given, so the reads of that come first.
        for value, param in params.items():
            outer += [self._importer.reads.add(param, part) for part in self._importer.reads.of(start[value])]
        trip, loop = _Path(header, dict(params)), Var("loop")
        yield self._block(trip)
        leaves = [leaf for leaf in trip.tree() if not leaf.arms]
        exits = [leaf for leaf in leaves if leaf.target is not header]
        if not exits:
            raise self._importer.error("no branch leaves this loop", header.operations[-1])
        shared = {}
        asserts = any(leaf.given[_ASSERTED] is not params[_ASSERTED] for leaf in leaves)
        if not asserts and not is_operator_call(start[_ASSERTED]):
            shared[_ASSERTED] = start[_ASSERTED]
            del params[_ASSERTED]
        again = {leaf: loop(*(leaf.given[value] for value in params)) for leaf in self._waiting.pop(header)}

        def reach(ends: dict[_Path, Expr]) -> Expr:
            function = Let(loop, Function(list(params.values()), _as_ifs(trip, ends | again)), loop)
            computed = [x for x in outer if not isinstance(x, Constant | Var)]
            return computed_before(computed, function(*(start[value] for value in params)))

        found = self._join(path, exits, shared, reach)
        self._values |= {value: x for value, x in found.items() if self._flow.is_made_in(value, header)}


def _slots(keys: Sequence[Sequence[Value]]) -> dict[Value, Hashable]:
    """Name a field of a tuple for each value, given those of each target. Those of one target alone share fields."""
    users, slots = Counter(key for own in keys for key in own), dict[Value, Hashable]()
    for own in keys:
        taken: Counter[Type] = Counter()
        for key in own:
            taken[key.type] += 1
            slots[key] = key if users[key] > 1 else (key.type, taken[key.type])
    return slots


def _parameter(value: Value, start: Expr) -> Var:
    kind = value.type
    if not isinstance(kind, Ranked):
        return Var("state", erased(type_of(start)))
    return Var("state", TensorType([-1 if size is None else size for size in kind.shape], DTYPES[kind.element]))


def _as_ifs(root: _Path, ends: dict[_Path, Expr]) -> Expr:
    for path in reversed(root.tree()):
        if path.arms:
            ends[path] = If(path.condition, ends[path.arms[0]], ends[path.arms[1]])
    return ends[root]
