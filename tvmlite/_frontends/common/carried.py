"""What a loop carries from trip to trip. Only converting its body tells which values change, and which sizes.

A body is converted on a guess, which its results then correct. If each loop repeated that until its own guess held,
nested loops would take exponential time. So only the outermost repeats, and all the loops inside it learn at once.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from tvmlite._graph.ir.build import dtype
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.loops import computed_before, repeat_while
from tvmlite._graph.ir.nodes import Constant, Expr, TupleGetItem, Var
from tvmlite._graph.ir.types import TensorType, is_unknown

# From the values before a trip: whether to make it, and its results, of which the first are the next values.
Trip = Callable[[list[Expr]], tuple[Expr, Sequence[Expr]]]


class Carried(NamedTuple):
    """A value of a loop: before the first trip, before any trip, and after that trip."""

    start: Expr
    before: Expr
    after: Expr


@dataclass
class _Guess:
    """What is known of one loop, by the numbers of its values."""

    # JAX passes constants and sizes through a loop. They are read from outside, where more is known of them.
    passed_through: set[int] = field(default_factory=set)
    changed: set[int] = field(default_factory=set)
    changed_axes: set[tuple[int, int]] = field(default_factory=set)

    def stand_in(self, number: int, start: Expr) -> Expr:
        """Return what the body sees of a value."""
        if number in self.passed_through:
            return start
        kind = type_of(start)
        varies = [is_unknown(size) or (number, axis) in self.changed_axes for axis, size in enumerate(kind.shape)]
        return Var("state", TensorType([-1 if flag else size for flag, size in zip(varies, kind.shape)], kind.dtype))

    def learn(self, number: int, value: Carried) -> bool:
        """Correct the guess at one value, and return whether it held."""
        was_outside = number in self.passed_through
        if value.after is value.before:
            if number not in self.changed:
                self.passed_through.add(number)
            return was_outside or number in self.changed
        self.changed.add(number)
        self.passed_through.discard(number)
        sizes = enumerate(zip(type_of(value.before).shape, type_of(value.after).shape))
        axes = {(number, axis) for axis, (old, new) in sizes if old is not new and not is_unknown(old)}
        self.changed_axes |= axes
        return not axes and not was_outside


@dataclass
class _Nest:
    """An outermost loop and those inside it. Each is known by its place in the file and which visit of that it is."""

    guesses: dict[tuple[Hashable, int], _Guess] = field(default_factory=dict)
    visits: Counter[Hashable] = field(default_factory=Counter)
    all_held: bool = True


_nest: ContextVar[_Nest | None] = ContextVar("loops being converted", default=None)


class Loop(NamedTuple):
    """A converted body. `others` are its results after the next values. One that is not `is_final` will be redone."""

    condition: Expr
    values: list[Carried]
    others: list[Expr]
    is_final: bool

    def run(self, outer: Sequence[Expr], added: Sequence[Carried] = ()) -> list[Expr]:
        """Return the last of its values, and of those `added`. What it reads of `outer` is computed before it."""
        values = [*self.values, *added]
        own = [value for value in values if value.before is not value.start]
        if self.is_final:
            params = [cast(Var, value.before) for value in own]
            loop = repeat_while(self.condition, params, [value.after for value in own])
            needed = dict.fromkeys([*outer, *(value.start for value in values if value.before is value.start)])
            computed = [x for x in needed if not isinstance(x, Constant | Var)]
            results = computed_before(computed, loop(*(value.start for value in own)))
            last: list[Expr] = [TupleGetItem(results, position) for position in range(len(own))]
        else:
            last = list(map(_placeholder, own))
        finals = iter(last)
        return [value.start if value.before is value.start else next(finals) for value in values]


def _placeholder(value: Carried) -> Expr:
    """Return what stands for the last value in a conversion that will be redone."""
    if value.after is value.before:
        return value.start
    sizes = zip(type_of(value.before).shape, type_of(value.after).shape)
    return Var("last", TensorType([old if old is new else -1 for old, new in sizes], dtype(value.before)))


def convert_loop(place: Hashable, start: Sequence[Expr], trip: Trip) -> Loop:
    """Convert the loop at `place` in a file, on the tensors `start`. A size stays known unless a trip changes it."""
    nest = _nest.get()
    if nest is not None:
        return _convert_once(nest, place, start, trip)
    nest = _Nest()
    token = _nest.set(nest)
    try:
        while not (loop := _convert_once(nest, place, start, trip)).is_final:
            nest.visits.clear()
            nest.all_held = True
        return loop
    finally:
        _nest.reset(token)


def _convert_once(nest: _Nest, place: Hashable, start: Sequence[Expr], trip: Trip) -> Loop:
    nest.visits[place] += 1
    guess = nest.guesses.setdefault((place, nest.visits[place]), _Guess())
    before = [guess.stand_in(number, value) for number, value in enumerate(start)]
    condition, results = trip(before)
    values = list(map(Carried, start, before, results))
    for number, value in enumerate(values):
        nest.all_held &= guess.learn(number, value)
    return Loop(condition, values, list(results[len(start) :]), nest.all_held)
