"""The paths through Ifs whose branches do not give the same ranks, or do not both fit their inputs.

A tensor of our graphs has one rank. So the nodes after such an If are converted once on each of its paths, until the
values that are still needed agree, and one If gives those. A path on which a node does not fit is an error only in a
call that takes it, and its If becomes a check.

y = If(c, Squeeze(x), x)        z = If(c, Flatten(Squeeze(x)), Flatten(x))
z = Flatten(y)
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from tvmlite._frontends.common.axes import flat
from tvmlite._frontends.common.building import apply, cast, is_same, rank, run_time_sizes
from tvmlite._frontends.common.imported import PlacedError
from tvmlite._frontends.onnx.reading import Malformed, Unsupported
from tvmlite._frontends.onnx.values import Value, in_one_form, tensors_of, with_tensors
from tvmlite._graph.ir.build import dtype, fields_of, shape
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Expr, If, Tuple

MAX_PATHS = 64
UNDECIDED = "whose rank or kind depends on the branch of an If (fixed input shapes may decide it)"


class Misfit(PlacedError):
    """A node does not fit the values that it gets on some path."""


@dataclass(frozen=True)
class Fork:
    """What some nodes give if a condition holds, and otherwise."""

    condition: Expr
    taken: "Outcome"
    other: "Outcome"


Outcome = list[Value] | Fork


def paths_of(outcome: Outcome) -> list[list[Value]]:
    return [*paths_of(outcome.taken), *paths_of(outcome.other)] if isinstance(outcome, Fork) else [outcome]


def forked(condition: Expr, taken: Callable[[], Outcome], other: Callable[[], Outcome]) -> Outcome:
    """Convert two branches. Raise only if neither fits."""
    try:
        first = taken()
    except Misfit as error:
        with suppress(Misfit):
            return _checked(other(), condition, False, error)
        raise
    try:
        return Fork(condition, first, other())
    except Misfit as error:
        return _checked(first, condition, True, error)


def on_each_path(outcome: Outcome, go_on: Callable[[list[Value]], Outcome]) -> Outcome:
    """Return what `go_on` makes of the values of each path."""
    if not isinstance(outcome, Fork):
        return go_on(outcome)
    taken, other = outcome.taken, outcome.other
    return forked(outcome.condition, lambda: on_each_path(taken, go_on), lambda: on_each_path(other, go_on))


def _checked(outcome: Outcome, condition: Expr, wanted: bool, error: Misfit) -> Outcome:
    """Return `outcome`, which fails with `error` in a call where `condition` is not as `wanted`."""
    givers: list[Expr] = []
    (truth,) = run_time_sizes(flat(cast(condition, "int64")), givers)
    assertions = [(truth == int(wanted), "these inputs take a branch that cannot work: {0}", str(error))]

    def check(x: Expr) -> Expr:
        return apply("check_shape", x, shape=[None] * rank(x), subject="", assertions=assertions)

    return on_each_path(outcome, lambda values: with_tensors(values, map(check, tensors_of(values))))


def joined(outcome: Outcome, keeps_sizes_apart: bool = False) -> Outcome:
    """Return `outcome` with an If in place of each fork whose values agree in rank.

    With `keeps_sizes_apart`, a fork stays while it has shapes that are known on each path, and would not be after.
    """
    if not isinstance(outcome, Fork):
        return outcome
    taken, other = (joined(side, keeps_sizes_apart) for side in (outcome.taken, outcome.other))
    apart = Fork(outcome.condition, taken, other)
    if len(paths_of(apart)) > MAX_PATHS:
        raise Malformed(f"Ifs whose branches give different ranks make more than {MAX_PATHS} paths at once")
    if isinstance(taken, Fork) or isinstance(other, Fork):
        return apart
    if len(taken) != len(other):
        raise Malformed(f"the branches must have as many outputs, got {len(taken)} and {len(other)}")
    try:
        pairs = list(map(in_one_form, taken, other))
    except Unsupported:
        return apart
    these, those = (tensors_of(pair[side] for pair in pairs) for side in (0, 1))
    if list(map(rank, these)) != list(map(rank, those)) or (keeps_sizes_apart and any(map(_differ, these, those))):
        return apart
    chosen = fields_of(If(outcome.condition, Tuple(these), Tuple(those)))
    return with_tensors((pair[0] for pair in pairs), iter(chosen))


def _differ(a: Expr, b: Expr) -> bool:
    """Return whether two tensors of sizes are known now, and are not the same."""
    first, second = known_values(a), known_values(b)
    if first is None or second is None or dtype(a) != "int64":
        return False
    return shape(a) != shape(b) or not all(map(is_same, first, second))


def without_forks(outcome: Outcome) -> list[Value]:
    """Return the values of an outcome at a place where each must have one rank."""
    if isinstance(values := joined(outcome), Fork):
        raise Unsupported(UNDECIDED)
    return values
