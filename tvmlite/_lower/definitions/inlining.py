"""Where inlined stages are read, and when a chain of them must be cut.

Inlining puts a reader's index into each place where the producer names its axis. If that is several places, or several
reads, the code multiplies at each link of a chain. Storing a link starts again from plain axes.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import IntImm, PrimExpr, ProducerLoad, Var
from tvmlite._core.ir.node import NodeMap, children_of
from tvmlite._core.ir.walk import collect, post_order, substitute, uses
from tvmlite._te.operations import ComputeOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage

# The greatest `written_size` of the indices of one read.
_LARGEST_SUBSCRIPT = 128
# The most reads that one stored stage makes of a stage that the user inlined, through others.
_MOST_SITES = 100
# A chain with fewer links than this that move elements is no larger than it was written.
_FEWEST_MOVES = 3


class ReadSite(NamedTuple):
    """A read of a stage by `host`, which is stored, in terms of the axes of `host`."""

    host: Stage
    indices: tuple[PrimExpr, ...]
    # The inlined stages in between.
    distance: int


def choose_inlined(
    schedule: Schedule, stages: Sequence[Stage], should_inline: Callable[[Stage, list[ReadSite]], bool]
) -> set[Stage]:
    """Ask of each compute among `stages`, which come producers first, whether to inline it at the sites of its reads.

    Return those that are to be inlined. One whose indices have grown too large never is.
    """
    analyzer, inlined = Analyzer(), set()
    sites: dict[Stage, dict[tuple[object, ...], ReadSite]] = defaultdict(dict)
    for stage in reversed(stages):
        if not isinstance(stage.op, ComputeOp):
            continue
        axes = [axis.var for axis in stage.op.axis]
        own = list(sites.pop(stage, {}).values())
        if should_inline(stage, own) and not any(map(_is_overgrown, own)):
            inlined.add(stage)
        else:
            own = [ReadSite(stage, tuple(axes), -1)]
        for load in collect(stage.op.body, ProducerLoad):
            producer, subscript = schedule[load.producer], schedule.stored_indices(load.producer, load.indices)
            for site in own:
                values = dict(zip(axes, site.indices))
                indices = tuple(_plain(analyzer, substitute(index, values)) for index in subscript)
                sites[producer][site.host, *map(id, indices)] = ReadSite(site.host, indices, site.distance + 1)
    return inlined


def _plain(analyzer: Analyzer, index: PrimExpr) -> PrimExpr:
    return index if isinstance(index, Var) else analyzer.simplify(index)


def _is_overgrown(site: ReadSite) -> bool:
    if not site.distance or all(isinstance(index, Var | IntImm) for index in site.indices):
        return False
    return written_size(site.indices, {axis.var for axis in site.host.op.root_axes()}) > _LARGEST_SUBSCRIPT


def written_size(indices: Sequence[PrimExpr], variables: set[Var]) -> int:
    """Return the nodes of `indices`, written out as trees. A part without `variables` is computed once, so counts 1."""
    sizes: NodeMap[int] = NodeMap()
    for node in post_order(indices, lambda node: not uses(node, variables)):
        operands = children_of(node) if uses(node, variables) else ()
        sizes[node] = 1 + sum(sizes[operand] for operand in operands)
    return sum(sizes[index] for index in indices)


def cuts_in_chains(schedule: Schedule, stages: Sequence[Stage], is_inlined: Callable[[Stage], bool]) -> set[Stage]:
    """Return the inlined stages that must be stored all the same, since the code would grow without bound."""
    wanted = set(filter(is_inlined, stages))
    if len(wanted) < _FEWEST_MOVES or sum(map(_moves_elements, wanted)) < _FEWEST_MOVES:
        return set()

    def should_inline(stage: Stage, sites: list[ReadSite]) -> bool:
        return stage in wanted and sum(site.distance > 0 for site in sites) <= _MOST_SITES

    return wanted - choose_inlined(schedule, stages, should_inline)


def _moves_elements(stage: Stage) -> bool:
    """Return whether a stage computes an index, or reads one tensor at two."""
    loads = collect(stage.op.body, ProducerLoad)
    computes_index = any(not isinstance(index, Var | IntImm) for load in loads for index in load.indices)
    return computes_index or len(loads) > len(stage.op.input_tensors)
