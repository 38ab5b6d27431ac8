"""Which stages are computed where they are read. One is stored if inlining would repeat real work."""

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import Max, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.walk import collect, uses
from tvmlite._lower.definitions.inlining import ReadSite, choose_inlined
from tvmlite._schedule.auto.analysis import Context, Read, cost_of, loads_of, own_nodes, varying
from tvmlite._schedule.auto.locality import large_bytes
from tvmlite._schedule.auto.padding import inline_padding
from tvmlite._schedule.storing import may_inline, read_whole
from tvmlite._te.operations import PlaceholderOp
from tvmlite._te.stage import Stage

# A stage of at most this many instructions is cheaper to repeat, at a few places, than to store and load.
_CHEAP, _FEW_SITES = 2, 4
# The cost of a long chain in one loop grows faster than its length when it is compiled.
_LONGEST_CHAIN = 256
_HUGE_BYTES = 1 << 20


def inline_stages(context: Context) -> None:
    """Inline each stage that is read once per element, or that costs next to nothing."""
    schedule = context.schedule
    stored = read_whole(schedule)

    def should_inline(stage: Stage, sites: list[ReadSite]) -> bool:
        if stage in stored or not may_inline(stage):
            return False
        if len(sites) > _FEW_SITES**2 or any(site.distance >= _LONGEST_CHAIN for site in sites):
            return False
        pays = _pays(stage, sites)
        # What costs nothing to inline is not worth a trial.
        is_plain = pays and len(sites) == 1 and not sites[0].host.op.is_reduction
        return is_plain or context.pick(stage, "inline", (pays, not pays))

    for stage in choose_inlined(schedule, schedule.stages, should_inline):
        stage.compute_inline()
    inline_padding(context)


def _pays(stage: Stage, sites: list[ReadSite]) -> bool:
    cost = cost_of(own_nodes(stage.op))
    repeats = list(filter(_repeats, sites))
    if cost == 0 or (len(sites) == 1 and (not repeats or _widens_panels(stage))):
        return True
    # In a reduction's loop even one instruction more is a real share.
    is_in_the_way = any(site.host.op.is_reduction and not _is_mask_of_pairs(stage, site) for site in repeats)
    return cost <= _CHEAP and len(sites) <= _FEW_SITES and not is_in_the_way


def _is_mask_of_pairs(stage: Stage, site: ReadSite) -> bool:
    """Return whether a stage is huge, and goes into the peaks of rows as attention's masks do. It would fill memory."""
    host = site.host.op
    is_along_rows = any(index is axis.var for index, axis in zip(site.indices[-1:], host.reduce_axis[-1:]))
    is_peak = isinstance(host.body[0].combiner.result[0], Max)
    return is_peak and is_along_rows and large_bytes(stage.op.output(0)) >= _HUGE_BYTES


def _widens_panels(stage: Stage) -> bool:
    """Return whether a stage reads only inputs in panels. Its reader's tiling decides whether to store a part."""
    reads = [Read(load.producer, tuple(load.indices)) for load in loads_of(stage.op)]
    are_inputs = bool(reads) and all(isinstance(read.tensor.op, PlaceholderOp) for read in reads)
    return are_inputs and any(all(read.period(axis).in_panels for read in reads) for axis in stage.op.axis)


def _repeats(site: ReadSite) -> bool:
    """Return whether the host reads one element in more than one of its iterations."""
    host = site.host.op
    by_index = [set(collect(index, Var)) for index in site.indices]
    if any(all(axis.var not in used for used in by_index) for axis in varying(host.root_axes())):
        return True
    # A sliding window adds a data axis and a reduction axis.
    data, reduced = ({axis.var for axis in varying(axes)} for axes in (host.axis, host.reduce_axis))
    windows = sum(bool(used & data) and bool(used & reduced) for used in by_index)
    return windows > 0 and not _tiles_exactly(site)


def _tiles_exactly(site: ReadSite) -> bool:
    """Return whether each index that mixes two axes steps by the whole length of the inner one."""
    analyzer, axes = Analyzer(), varying(site.host.op.root_axes())
    for index in site.indices:
        lines = [(analyzer.as_linear(index, axis.var), axis) for axis in axes if uses(index, axis.var)]
        if len(lines) > 1 and not any(
            outer is not None and analyzer.can_prove(outer[0] >= inner.dom.extent)
            for outer, other in lines
            for _, inner in lines
            if inner is not other and inner.iter_type == IterVar.CommReduce
        ):
            return False
    return True
