"""How to store a constant weight, so that the kernel of its layer has nothing to pack."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.walk import uses
from tvmlite._schedule.auto.analysis import Context, count_of
from tvmlite._schedule.auto.candidates import Ranking
from tvmlite._schedule.auto.decisions import Tiling
from tvmlite._schedule.auto.inlining import inline_stages
from tvmlite._schedule.auto.tile_model import Loads, Problem, ranked_tiles
from tvmlite._targets.dot_products import is_dot
from tvmlite._targets.machine import Machine
from tvmlite._te.operations import ComputeOp
from tvmlite._te.schedule import create_schedule
from tvmlite._te.tensor import Tensor

# With fewer output channels, vectors are better laid along the sum.
_FEWEST_CHANNELS = 4


class Panels(NamedTuple):
    """The weight's axes in `order`, channels first, cut into panels as wide as the `tiling` that reads them.

    Their shape then holds the layer's kernel to that width, and `tiling` is one of its candidates.
    """

    order: tuple[int, ...]
    tiling: Tiling


def weight_panels(outputs: Sequence[Tensor], weight: Tensor, machine: Machine) -> Iterator[Panels]:
    """Yield the ways to store `weight` for the layer that gives `outputs`, likeliest first, if it gains by any."""
    context = Context(create_schedule(outputs), machine)
    inline_stages(context)
    stages = [stage for stage in context.schedule.stages if isinstance(stage.op, ComputeOp) and stage.op.is_reduction]
    if len(stages) != 1:
        return
    (stage,) = stages
    op = stage.op
    if not get_dtype(weight.dtype).is_float and not is_dot(op.body[0].source[0]):
        return
    if not count_of(op.root_axes()) or count_of(op.axis[-1:]) < _FEWEST_CHANNELS:
        return
    reads = [read for read in context.summary(stage).reads if read.tensor is weight]
    if len(reads) != 1:
        return
    # The tile reads along its columns, and then along the reduction's loops.
    indices, loops = reads[0].indices, [op.axis[-1], *op.reduce_axis]
    places = [next((n for n, loop in enumerate(loops) if uses(index, loop.var)), len(loops)) for index in indices]
    order = tuple(sorted(range(weight.ndim), key=places.__getitem__))
    if places.count(0) == 1 and indices[order[0]] is op.axis[-1].var:
        for tiling in Ranking(context, stage).with_panels(weight):
            yield Panels(order, tiling)


def product_widths(rows: int, columns: int, depth: int, machine: Machine) -> Iterator[int]:
    """Yield the widths of panel, likeliest first, for a float32 matrix product whose definition needs one."""
    lanes = machine.lanes("float32")
    problem = Problem(rows, columns, depth, lanes, Loads(per_row=1, per_vector=1), row_stride_bytes=4 * depth)
    return iter(dict.fromkeys(tile.vectors * lanes for tile in ranked_tiles(problem, machine)))
