"""The kinds of knob. Each lists its choices, in TVM's order, and a choice is called an entity."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy

from tvmlite._core.arith.indices import constant
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import FloatImm, IntImm, PrimExpr
from tvmlite._core.ir.iteration import IterVar
from tvmlite._te.schedule import Schedule
from tvmlite._te.tensor import Operation, Tensor

_ANNOTATIONS = {
    "try_unroll": ("none", "unroll"),
    "try_vec": ("none", "vec"),
    "try_unroll_vec": ("none", "unroll", "vec"),
}


class InstantiationError(TVMValueError):
    """A template cannot make a schedule of its configuration."""


class VirtualAxis:
    """A loop as a knob sees it: by its `length`, which is -1 if that is unknown."""

    def __init__(self, var: "AxisLike | None") -> None:
        if not isinstance(var, VirtualAxis | IterVar | PrimExpr | Integral | None):
            raise TVMTypeError(f"a knob needs an axis or a length, got {type(var).__name__}")
        self.length: int = -1
        if isinstance(var, VirtualAxis):
            self.length = var.length
        elif isinstance(var, Integral):
            self.length = int(var)
        elif isinstance(var, IterVar):
            self.length = (var.dom and constant(var.dom.extent)) or -1
        elif var is not None:
            self.length = constant(var) or -1


AxisLike = VirtualAxis | IterVar | PrimExpr | int


class _Config(Protocol):
    def raise_error(self, msg: str) -> None: ...


class Entity:
    """One choice for a knob. A log has its `kind` and its `value`."""

    kind: ClassVar[str]

    @property
    def value(self) -> Any:
        (value,) = vars(self).values()
        return value

    def to_json(self) -> object:
        return json.loads(json.dumps(self.value, default=_as_json))

    def __repr__(self) -> str:
        return str(self.value)

    if TYPE_CHECKING:
        # Only a template knows which kind of entity a name has.
        def __getattr__(self, name: str) -> Any: ...


def _as_json(value: object) -> object:
    if isinstance(value, numpy.generic | numpy.ndarray):
        return value.tolist()
    return value.value if isinstance(value, IntImm | FloatImm) else getattr(value, "__name__", None) or str(value)


@dataclass(repr=False)
class SplitEntity(Entity):
    """The `size` of each part of a loop, outermost first. That one may be -1."""

    kind = "sp"
    size: list[int]

    def apply(self, sch: Schedule, op: Tensor | Operation, axis: IterVar) -> list[IterVar]:
        """Split a loop of `op`, and return the parts."""
        parts = [axis]
        for position in range(1, len(self.size)):
            parts[-1:] = sch[op].split(parts[-1], math.prod(self.size[position:]))
        return parts


@dataclass(repr=False)
class ReorderEntity(Entity):
    """An order of loops: `perm` has their positions."""

    kind = "re"
    perm: list[int]

    def apply(self, sch: Schedule, op: Tensor | Operation, axes: Sequence[IterVar]) -> list[IterVar]:
        """Reorder loops of `op`, and return them in their new order."""
        order = [axes[position] for position in self.perm if position < len(axes)]
        sch[op].reorder(*order)
        return order


@dataclass(repr=False)
class AnnotateEntity(Entity):
    """`anns` has "none", "unroll" or "vec" for each of some loops."""

    kind = "an"
    anns: list[str]

    def apply(
        self, sch: Schedule, op: Tensor | Operation, axes: Sequence[IterVar], axis_lens: Sequence[int] | None = None,
        max_unroll: int | None = None, vec_size: Sequence[int] | None = None, cfg: _Config | None = None,
    ) -> Sequence[IterVar]:  # fmt: skip
        """Unroll and vectorize loops of `op`. A length above `max_unroll`, or not in `vec_size`, is `cfg`'s error."""
        for position, (axis, annotation) in enumerate(zip(axes, self.anns)):
            length = VirtualAxis(axis if axis_lens is None else axis_lens[position]).length
            if annotation == "unroll":
                if max_unroll and length > max_unroll:
                    _refuse(cfg, f"a loop of {length} is too long to unroll")
                sch[op].unroll(axis)
            elif annotation == "vec":
                if vec_size and length not in vec_size:
                    _refuse(cfg, f"a loop of {length} has the wrong length for a vector")
                sch[op].vectorize(axis)
        return axes


def _refuse(config: _Config | None, reason: str) -> None:
    if config is None:
        raise InstantiationError(reason)
    config.raise_error(reason)


@dataclass(repr=False)
class OtherOptionEntity(Entity):
    """A value `val` of the template's own."""

    kind = "ot"
    val: Any


def entity_from_json(kind: object, value: object) -> Entity:
    match kind, value:
        case "sp", list(size) if all(isinstance(part, int) for part in size):
            return SplitEntity(size)
        case "re", list(perm) if all(isinstance(position, int) for position in perm):
            return ReorderEntity(perm)
        case "an", list(anns):
            return AnnotateEntity(anns)
        case "ot", _:
            return OtherOptionEntity(value)
    raise TVMValueError(f"a record has the value {value!r} for a knob of the kind {kind!r}")


class Knob(Sequence[Entity]):
    """The `entities` of one knob. `product` is the length of a loop that it splits."""

    def __init__(self, title: str, entities: Sequence[Entity], product: int = -1) -> None:
        self.title, self.entities, self.product = title, list(entities), product

    def __len__(self) -> int:
        return len(self.entities)

    def __getitem__(self, position: Any) -> Any:
        return self.entities[position]

    def __repr__(self) -> str:
        return f"{self.title} len={len(self)}"


def get_factors(n: int) -> list[int]:
    """Return the divisors of `n`, in ascending order."""
    small = [factor for factor in range(1, math.isqrt(n) + 1) if n % factor == 0]
    return sorted({*small, *(n // factor for factor in small)})


def _unknown_policy(policy: object, *known: str) -> TVMValueError:
    return TVMValueError(f"expected one of the policies {', '.join(map(repr, known))}, got {policy!r}")


def split_knob(
    length: int, policy: str, num_outputs: int, max_factor: float, keep: Callable[[SplitEntity], object] | None,
    no_tail: bool | None, candidate: Sequence[Sequence[int]],
) -> Knob:  # fmt: skip
    if policy == "candidate":
        sizes = [[int(part) for part in size] for size in candidate]
        if any(len(size) != num_outputs for size in sizes):
            raise TVMValueError(f"each candidate must have {num_outputs} sizes, got {sizes}")
    else:
        sizes = list(
            _sizes(length, policy, num_outputs, max_factor, policy == "factors" if no_tail is None else no_tail)
        )
    title = f"Split(policy={policy}, product={length}, num_outputs={num_outputs})"
    return Knob(title, [split for split in map(SplitEntity, sizes) if keep is None or keep(split)], length)


def _sizes(length: int, policy: str, parts: int, max_factor: float, no_tail: bool) -> Iterator[list[int]]:
    if length < 1:
        raise TVMValueError("a split needs the constant length of its loop: give that in place of the axis")
    divisors, powers = get_factors(length), [1 << shift for shift in range(length.bit_length())]
    by_policy = {"factors": divisors, "power2": powers, "verbose": sorted({*divisors, *powers})}
    if policy not in by_policy:
        raise _unknown_policy(policy, *by_policy, "candidate")
    factors, tails = [factor for factor in by_policy[policy] if factor <= max_factor], [list[int]()]
    for _ in range(parts - 1):
        longer = ([factor, *tail] for tail in tails for factor in factors)
        tails = [tail for tail in longer if (length % math.prod(tail) == 0 if no_tail else math.prod(tail) <= length)]
    return ([-1, *tail] for tail in tails)


def reorder_knob(axes: Sequence[AxisLike], policy: str, candidate: Sequence[Sequence[AxisLike]]) -> Knob:
    positions = range(len(axes))
    if policy == "identity":
        orders = [list(positions)]
    elif policy == "all":
        orders = list(map(list, permutations(positions)))
    elif policy == "candidate":
        position_of = {id(axis): position for position, axis in enumerate(axes)}
        if any(id(axis) not in position_of for order in candidate for axis in order):
            raise TVMValueError("a candidate order has an axis that is not among the knob's own")
        orders = [[position_of[id(axis)] for axis in order] for order in candidate]
    else:
        raise _unknown_policy(policy, "identity", "all", "candidate")
    return Knob(f"Reorder(policy={policy})", list(map(ReorderEntity, orders)))


def annotate_knob(count: int, policy: str) -> Knob:
    if policy not in _ANNOTATIONS:
        raise _unknown_policy(policy, *_ANNOTATIONS)
    choices = (anns for anns in product(_ANNOTATIONS[policy], repeat=count) if anns.count("vec") <= 1)
    return Knob(f"Annotate(policy={policy})", [AnnotateEntity(list(anns)) for anns in choices])


def option_knob(values: Sequence[object]) -> Knob:
    return Knob(f"OtherOption({list(values)})", list(map(OtherOptionEntity, values)))
