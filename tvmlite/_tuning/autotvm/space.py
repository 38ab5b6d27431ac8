"""The knobs of a template, and the configurations that they span."""

import math
import operator
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from tvmlite._core.errors import TVMIndexError, TVMKeyError, TVMValueError
from tvmlite._tuning.autotvm import knobs
from tvmlite._tuning.autotvm.knobs import AxisLike, Entity, Knob, OtherOptionEntity, SplitEntity, VirtualAxis
from tvmlite._tuning.common.measuring import checked_count


def shuffled(start: int, end: int) -> Iterator[int]:
    """Yield a range in random order, without listing it first."""
    moved: dict[int, int] = {}
    for first in range(start, end):
        pick = random.randrange(first, end)
        yield moved.get(pick, pick)
        moved[pick] = moved.pop(first, first)


class ConfigSpace:
    """The knobs that a template defines, by name in `space_map`. Meanwhile `config[name]` is each one's first choice.

    A configuration has an index, in which the first knob varies fastest.
    """

    is_fallback = False
    axis = reduce_axis = VirtualAxis

    def __init__(self) -> None:
        self.space_map: dict[str, Knob] = {}
        self._entity_map: dict[str, Entity] = {}
        self.errors: list[str] = []
        self.flop: float = 0
        self.cost: float | None = None
        self._filter: Callable[[Mapping[str, Entity]], object] | None = None
        self._length: int | None = None

    def _define(self, name: str, make: Callable[[], Knob]) -> None:
        try:
            knob = make()
        except TVMValueError as error:
            raise TVMValueError(f"knob {name!r}: {error}") from None
        if not knob:
            raise TVMValueError(f"knob {name!r} has no choices")
        self.space_map[name], self._length = knob, None
        self._entity_map.setdefault(name, knob[0])

    def define_knob(self, name: str, candidate: Iterable[object]) -> None:
        """Add a choice among values, which `config[name].val` gives."""
        self._define(name, lambda: knobs.option_knob(list(candidate)))

    def define_split(
        self, name: str, axis: AxisLike, policy: str = "factors", *, num_outputs: int | None = None,
        max_factor: float = math.inf, filter: Callable[[SplitEntity], object] | None = None,
        no_tail: bool | None = None, candidate: Sequence[Sequence[int]] = (),
    ) -> list[VirtualAxis]:  # fmt: skip
        """Add a choice of how to split a loop, and return a stand-in for each of its `num_outputs` parts.

        The inner sizes are the "factors" of its length, each "power2", both ("verbose"), or those of a "candidate".
        """
        parts = checked_count("num_outputs", len(candidate[0]) if candidate and not num_outputs else num_outputs, 1)
        length = VirtualAxis(axis).length
        self._define(name, lambda: knobs.split_knob(length, policy, parts, max_factor, filter, no_tail, candidate))
        return [VirtualAxis(None) for _ in range(parts)]

    def define_reorder(
        self, name: str, axes: Sequence[AxisLike], policy: str, *, candidate: Sequence[Sequence[AxisLike]] = ()
    ) -> list[VirtualAxis]:
        """Add a choice of the order of loops: "all" orders, the "identity", or each "candidate"."""
        self._define(name, lambda: knobs.reorder_knob(axes, policy, candidate))
        return [VirtualAxis(None) for _ in axes]

    def define_annotate(self, name: str, axes: Sequence[AxisLike], policy: str) -> list[VirtualAxis]:
        """Add a choice of what to do with each of some loops: "try_unroll", "try_vec" or "try_unroll_vec"."""
        self._define(name, lambda: knobs.annotate_knob(len(axes), policy))
        return [VirtualAxis(None) for _ in axes]

    def multi_filter(self, filter: Callable[[Mapping[str, Entity]], object]) -> None:
        """Keep only the configurations whose entities, by name, pass `filter`. The others keep their indices."""
        self._filter, self._length = filter, None

    def add_flop(self, flop: float) -> None:
        """Count arithmetic by hand, as `te.extern` needs."""
        self.flop += float(flop)

    def raise_error(self, msg: str) -> None:
        """Note that this configuration is unfit. Its trial fails."""
        self.errors.append(msg)

    def valid(self) -> bool:
        """Return whether no error was noted."""
        return not self.errors

    def __getitem__(self, name: str) -> Entity:
        if name not in self._entity_map:
            raise TVMKeyError(f"there is no knob {name!r}, only {list(self._entity_map)}")
        return self._entity_map[name]

    def __setitem__(self, name: str, entity: Entity) -> None:
        self._entity_map[name] = entity

    def __contains__(self, name: object) -> bool:
        return name in self._entity_map

    @property
    def dims(self) -> list[int]:
        """The number of choices of each knob."""
        return list(map(len, self.space_map.values()))

    @property
    def range_length(self) -> int:
        """The number of indices, with those that `multi_filter` rules out."""
        return math.prod(self.dims)

    def __len__(self) -> int:
        if self._length is None:
            self._length = self.subrange_length(0, self.range_length)
        return self._length

    def subrange_length(self, start: int, end: int) -> int:
        """Return the number of valid indices from `start` to before `end`."""
        return end - start if self._filter is None else sum(map(self.is_index_valid, range(start, end)))

    def point2knob(self, point: int) -> list[int]:
        """Return the position of each knob's choice in the configuration with the index `point`."""
        rest, positions = operator.index(point), []
        if not 0 <= rest < self.range_length:
            raise TVMIndexError(f"expected the index of a configuration, below {self.range_length}, got {point}")
        for size in self.dims:
            rest, position = divmod(rest, size)
            positions.append(position)
        return positions

    def knob2point(self, knob: Sequence[int]) -> int:
        """Undo `point2knob`."""
        dims = self.dims
        return sum(int(position) * math.prod(dims[:number]) for number, position in enumerate(knob))

    def _entities(self, index: int) -> dict[str, Entity]:
        pairs = zip(self.space_map.items(), self.point2knob(index))
        return {name: knob[position] for (name, knob), position in pairs}

    def is_index_valid(self, index: int) -> bool:
        """Return whether `multi_filter` keeps this configuration."""
        return self._filter is None or bool(self._filter(self._entities(index)))

    def get(self, index: int) -> "ConfigEntity":
        """Return a configuration."""
        if not self.is_index_valid(index):
            raise TVMIndexError(f"multi_filter rules out the configuration {index}")
        return ConfigEntity(operator.index(index), None, self._entities(index))

    def get_rand_index(self, start: int = 0, end: int | None = None, to_exclude: Collection[int] = ()) -> int:
        """Return a valid index at random."""
        for index in shuffled(start, end or self.range_length):
            if index not in to_exclude and self.is_index_valid(index):
                return index
        raise TVMIndexError("no valid configuration is left")

    def get_next_index(self, index: int, n: int = 1, start: int = 0, end: int | None = None) -> int | None:
        """Return the `n`th valid index after `index`, or before it if `n` is negative."""
        others = range(index + 1, end or self.range_length) if n > 0 else range(index - 1, start - 1, -1)
        return next(islice(filter(self.is_index_valid, others), abs(n) - 1, None), None)

    def sample_ints(self, m: int) -> list[int]:
        """Return `m` distinct valid indices at random."""
        return list(islice(filter(self.is_index_valid, shuffled(0, self.range_length)), m))

    def random_walk(self, point: int) -> int:
        """Return a valid index at random whose configuration differs from that of `point` in one knob, if one does."""
        own = self.point2knob(point)
        steps = ([*own[:n], other, *own[n + 1 :]] for n, size in enumerate(self.dims) for other in range(size))
        near = [index for index in map(self.knob2point, steps) if index != point and self.is_index_valid(index)]
        return random.choice(near) if near else self.get_rand_index(to_exclude=[point])

    def __repr__(self) -> str:
        rows = "".join(f"  {n:2d} {name}: {knob}\n" for n, (name, knob) in enumerate(self.space_map.items()))
        return f"ConfigSpace (len={self.__len__()}, range_length={self.range_length}, space_map=\n{rows})"


class ConfigEntity(ConfigSpace):
    """One configuration: the choice for each knob, and its `index`. A knob that it lacks gets its first choice."""

    def __init__(
        self, index: int, code_hash: str | None, entity_map: Mapping[str, Entity], constraints: object = None
    ) -> None:
        super().__init__()
        self.index, self.code_hash, self._entity_map = index, code_hash, dict(entity_map)

    def _define(self, name: str, make: Callable[[], Knob]) -> None:
        if name not in self:
            super()._define(name, make)

    def define_knob(self, name: str, candidate: Iterable[object]) -> None:
        values = list(candidate)
        super().define_knob(name, values)
        # A log has a list for a tuple, and a name for a function. The template gets its own value back.
        if not any(value is self[name].value for value in values):
            logged, entities = self[name].to_json(), map(OtherOptionEntity, values)
            self[name] = next((entity for entity in entities if entity.to_json() == logged), self[name])

    def to_json_dict(self) -> dict[str, Any]:
        """Return what a log holds of this configuration."""
        entities = [[name, entity.kind, entity.to_json()] for name, entity in self._entity_map.items()]
        return {"index": self.index, "code_hash": self.code_hash, "entity": entities}

    @staticmethod
    def from_json_dict(json_dict: object) -> "ConfigEntity":
        """Undo `to_json_dict`."""
        match json_dict:
            case {"index": int(index), "entity": list(rows)} if all(map(_is_row, rows)):
                entities = {name: knobs.entity_from_json(kind, value) for name, kind, value in rows}
                return ConfigEntity(index, None, entities)
        raise TVMValueError(f"expected a configuration with an index and entities, got {json_dict!r}")

    def __repr__(self) -> str:
        return f"{list(self._entity_map.items())},{self.code_hash},{self.index}"


def _is_row(row: object) -> bool:
    return isinstance(row, list | tuple) and len(row) == 3 and isinstance(row[0], str)


class FallbackConfigEntity(ConfigSpace):
    """What a template gets if no log knows its workload: the first choice of each knob, or what the template sets."""

    is_fallback = True

    def fallback_split(self, name: str, constraints: Sequence[int]) -> None:
        """Give each part of a split, from the inside out, the largest divisor within its limit. -1 is no limit."""
        if len(constraints) != len(self[name].size):
            raise TVMValueError(f"knob {name!r} has {len(self[name].size)} parts, got the limits {constraints}")
        rest, size = self.space_map[name].product, list[int]()
        for limit in reversed(constraints):
            fitting = [factor for factor in knobs.get_factors(max(rest, 0)) if limit == -1 or factor <= limit]
            if not fitting:
                raise TVMValueError(f"knob {name!r}: no split of its loop is within the limits {constraints}")
            rest, size = rest // fitting[-1], [fitting[-1], *size]
        self[name] = SplitEntity(size)

    def __repr__(self) -> str:
        return f"{list(self._entity_map.items())},None"
