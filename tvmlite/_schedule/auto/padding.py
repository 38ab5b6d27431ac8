"""Padding that needs no copy, since each vector of its reader lies wholly inside the data or wholly outside."""

import math

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Constant, ProducerLoad
from tvmlite._core.ir.intrinsics import is_call
from tvmlite._core.ir.walk import uses
from tvmlite._schedule.auto.analysis import Context, Read, count_of, loads_of
from tvmlite._schedule.auto.readers import Readers
from tvmlite._schedule.storing import may_inline
from tvmlite._te.stage import Stage

# The copy costs more than testing each read, if an element is read at most so often. A test is a branch, or a mask
# whose place in the tile is known.
_MOST_BRANCHES, _MOST_MASKS = 4, 25


def inline_padding(context: Context) -> None:
    """Inline the padding of a window that treats each channel apart, as a depthwise convolution or a pool does."""
    padded = [stage for stage in context.schedule.stages if _pads_whole_vectors(context, stage)]
    if not padded:
        return
    readers = Readers(context)
    for stage in padded:
        (host, read), *others = readers.of[stage] or [(stage, None)]
        if others or read is None or not (host.op.is_reduction and host.op.axis):
            continue
        if read.indices[-1] is host.op.axis[-1].var:
            pays = _pays(context, host, read)
            if context.pick(stage, "inline padding", (pays, not pays)):
                stage.compute_inline()
    context.forget()


def _pads_whole_vectors(context: Context, stage: Stage) -> bool:
    op = stage.op
    if stage.is_inlined or not may_inline(stage) or not op.axis or not is_call(op.body[0], "tir.if_then_else"):
        return False
    (condition, load, value), channels = op.body[0].args, op.axis[-1]
    if not (isinstance(load, ProducerLoad) and isinstance(value, Constant)) or len(loads_of(op)) > 1:
        return False
    if (
        uses(condition, channels.var)
        or get_dtype(load.dtype).bits < 32
        or count_of([channels]) < context.lanes(load.dtype)
    ):
        return False
    source = context.expand(load)
    return source.cost == 0 and [context.constant_stride(read, channels) for read in source.reads] == [1]


def _pays(context: Context, host: Stage, read: Read) -> bool:
    lines = (context.analyzer.as_linear(index, axis.var) for index in read.indices for axis in host.op.axis)
    strides = [abs(constant(line[0]) or 1) for line in lines if line is not None]
    has_known_edges = all(constant(size) is not None for size in read.tensor.shape[1:])
    most = _MOST_MASKS if has_known_edges and context.machine.masks("uint8") else _MOST_BRANCHES
    return count_of(host.op.reduce_axis) <= most * math.prod(strides)
