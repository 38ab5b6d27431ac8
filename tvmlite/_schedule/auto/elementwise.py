"""Loops for a stage that is not a reduction: vectors along its last axis, and square tiles where it transposes."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import IntImm
from tvmlite._core.ir.intrinsics import ceildiv
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index, minimum
from tvmlite._schedule.auto.analysis import MATH_COST, Context, Summary, count_of, extent_of, varying
from tvmlite._schedule.auto.threads import SizedLoop, share_among_threads, sized
from tvmlite._te.stage import Stage

# A vector with a stride up to this is a few plain loads and a shuffle. A longer stride needs a gather.
NEAR_STRIDE = 4
_WIDEST_TRANSPOSE = 16
_MANY_ROWS, _FEW_READS = 16, 4
_FEWEST_LANES, _MOST_LANES = 4, 128
# The vectors in one task of a long axis.
_VECTORS_PER_TASK = 256


def vector_cycles(summary: Summary) -> int:
    """Return about how long a stage takes for one vector of elements."""
    return summary.cost // 2 + 2 * len(summary.reads) + 2


def lanes_for(lanes: int, size: int) -> int:
    """Return `lanes`, or a smaller power of two if that covers `size`."""
    return min(lanes, 1 << max(size - 1, 0).bit_length())


def pick_lanes(context: Context, stage: Stage, usual: int, columns: Sequence[IterVar]) -> int:
    """Return how many elements along `columns` run as one vector. A wider one keeps more work in flight."""
    most = min(count_of(columns), _MOST_LANES) if all(axis.dom is not None for axis in columns) else _MOST_LANES
    others = (lanes for lanes in (2 * usual, 4 * usual, usual // 2) if _FEWEST_LANES <= lanes <= most)
    return context.pick(stage, "lanes", (usual, *others))


def schedule_elementwise(context: Context, stage: Stage, fixed: int = 0) -> None:
    """Schedule all but the first `fixed` axes. If there are such, threads are left to them."""
    is_root = not fixed and stage.attach_stage is None
    summary, free = context.summary(stage), stage.op.axis[fixed:]
    axes = varying(free)
    if not axes:
        return
    stage.reorder(*(axis for axis in free if axis not in axes), *axes)
    lanes = context.lanes_of(stage)
    columns = context.columns(stage, axes)
    others = axes[: -len(columns)]
    rows = _transposed_axes(context, summary, others, axes[-1])
    lanes = lanes_for(min(lanes, _WIDEST_TRANSPOSE) if rows else lanes, count_of(columns))
    if rows and count_of(rows) < lanes:
        rows = []
    if not rows:
        # A math function is a long chain, whose steps wait for each other. A second vector fills those gaps.
        is_chain = is_root and summary.cost >= MATH_COST and len(summary.reads) <= _FEW_READS
        is_long = count_of(columns) >= 8 * lanes and not context.machine.is_portable
        lanes = pick_lanes(context, stage, 2 * lanes if is_chain and is_long else lanes, columns)
    vectors, lane = stage.split(stage.fuse(*columns), lanes)
    stage.vectorize(lane)
    cycles = as_index(vector_cycles(summary))
    length = ceildiv(extent_of(columns), lanes)
    if rows:
        outer = [axis for axis in others if axis not in rows]
        bands, row = stage.split(stage.fuse(*rows), lanes)
        stage.reorder(*outer, bands, vectors, row, lane)
        stage.unroll(row)
        loops = [*sized(outer), SizedLoop(bands, ceildiv(extent_of(rows), lanes))]
        cycles = length * (2 * lanes * cycles)
    elif count_of(others) >= _MANY_ROWS:
        loops = sized(others)
        cycles = length * cycles
        # Rows that run together share the loads of their neighbours.
        together = context.pick(stage, "rows", (1, 2, 4) if _reads_other_rows(summary, others[-1]) else (1,))
        if together > 1:
            bands, row = stage.split(others[-1], together)
            stage.reorder(bands, vectors, row, lane)
            stage.unroll(row)
            loops[-1], cycles = SizedLoop(bands, ceildiv(others[-1].dom.extent, together)), cycles * together
    else:
        # Few rows: threads must share each of them too.
        if not is_root or (isinstance(length, IntImm) and length.value <= _VECTORS_PER_TASK and not others):
            return
        tasks, _ = stage.split(vectors, _VECTORS_PER_TASK)
        loops = [*sized(others), SizedLoop(tasks, ceildiv(length, _VECTORS_PER_TASK))]
        cycles = minimum(length, _VECTORS_PER_TASK) * cycles
    if is_root:
        share_among_threads(context, stage, loops, cycles)


def _reads_other_rows(summary: Summary, row: IterVar) -> bool:
    return any(all(index is not row.var for index in read.indices) for read in summary.reads)


def _transposed_axes(context: Context, summary: Summary, others: list[IterVar], last: IterVar) -> list[IterVar]:
    """Return the axes along which a read is contiguous, if it is far from that along the vector."""
    for read in summary.reads:
        stride = context.stride(read, last)
        if stride is None or (isinstance(stride, IntImm) and abs(stride.value) <= NEAR_STRIDE):
            continue
        for axis in reversed(others):
            if context.constant_stride(read, axis) == 1:
                return context.contiguous_axes(summary, others, axis)
    return []
