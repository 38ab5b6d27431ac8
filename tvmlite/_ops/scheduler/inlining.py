"""Which stages are computed where they are read. One is stored if inlining would repeat real work."""

from collections import defaultdict
from typing import Any, NamedTuple

from tvmlite._core.analyzer import Analyzer
from tvmlite._core.expr import PrimExpr, ProducerLoad, Var
from tvmlite._core.iteration import IterVar
from tvmlite._core.node import has_effects
from tvmlite._core.walk import collect, substitute, uses
from tvmlite._ops.scheduler.analysis import Context, cost_of, own_nodes, varying
from tvmlite._te.operations import ComputeOp
from tvmlite._te.stage import Stage

# A stage of at most this many instructions is cheaper to repeat, at a few places, than to store and load.
_CHEAP, _FEW_PLACES = 2, 4
# The cost of a long chain in one loop grows faster than its length when it is compiled.
_LONGEST_CHAIN = 256


class _Place(NamedTuple):
    """A read of a stage by `host`, which is stored, in terms of the axes of `host`."""

    host: Stage
    indices: tuple[PrimExpr, ...]
    # The inlined stages in between.
    distance: int


def inline_stages(context: Context) -> None:
    """Inline each stage that is read once per element, or that costs next to nothing."""
    schedule = context.schedule
    places: dict[Stage, dict[Any, _Place]] = defaultdict(dict)
    read_whole = set()
    for stage in reversed(schedule.stages):
        op = stage.op
        if not isinstance(op, ComputeOp):
            read_whole.update(schedule._producers(stage))
            continue
        own = list(places.pop(stage, {}).values())
        if stage not in read_whole and _should_inline(stage, own):
            stage.compute_inline()
        else:
            own = [_Place(stage, tuple(axis.var for axis in op.axis), -1)]
        for load in collect(op.body, ProducerLoad):
            for place in own:
                values = dict(zip((axis.var for axis in op.axis), place.indices))
                indices = tuple(_plain(context, substitute(index, values)) for index in load.indices)
                places[schedule[load.producer]][place.host, *map(id, indices)] = _Place(
                    place.host, indices, place.distance + 1
                )


def _plain(context: Context, index: PrimExpr) -> PrimExpr:
    return index if isinstance(index, Var) else context.analyzer.simplify(index)


def _should_inline(stage: Stage, places: list[_Place]) -> bool:
    op = stage.op
    if stage.is_output or type(op) is not ComputeOp or op._is_reduction or any(map(has_effects, op.body)):
        return False
    if len(places) > _FEW_PLACES**2 or any(place.distance >= _LONGEST_CHAIN for place in places):
        return False
    cost, repeats = cost_of(own_nodes(op)), [place for place in places if _repeats(place)]
    if cost == 0 or (len(places) == 1 and not repeats):
        return True
    # In a reduction's loop even one instruction more is a real share.
    return cost <= _CHEAP and len(places) <= _FEW_PLACES and not any(place.host.op._is_reduction for place in repeats)


def _repeats(place: _Place) -> bool:
    """Return whether the host reads one element in more than one of its iterations."""
    host = place.host.op
    by_index = [set(collect(index, Var)) for index in place.indices]
    if any(all(axis.var not in used for used in by_index) for axis in varying(host._root_axes())):
        return True
    # A sliding window adds a data axis and a reduction axis.
    data, reduced = ({axis.var for axis in varying(axes)} for axes in (host.axis, host.reduce_axis))
    windows = sum(bool(used & data) and bool(used & reduced) for used in by_index)
    return windows > 0 and not _tiles_exactly(place)


def _tiles_exactly(place: _Place) -> bool:
    """Return whether each index that mixes two axes steps by the whole length of the inner one."""
    analyzer, axes = Analyzer(), varying(place.host.op._root_axes())
    for index in place.indices:
        lines = [(analyzer._linear(index, axis.var), axis) for axis in axes if uses(index, axis.var)]
        if len(lines) > 1 and not any(
            outer is not None and analyzer.can_prove(outer[0] >= inner.dom.extent)
            for outer, other in lines
            for _, inner in lines
            if inner is not other and inner.iter_type == IterVar.CommReduce
        ):
            return False
    return True
