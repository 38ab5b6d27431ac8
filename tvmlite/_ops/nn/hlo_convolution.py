"""What makes a convolution over an input that is spread out with zeros equal one that skips the gaps."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.ir.intrinsics import all_of, isnan
from tvmlite._core.ir.operators import cast
from tvmlite._ops.base.loops import Cell, update_stage
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.shapes import accumulator_dtype
from tvmlite._ops.nn.windows import spatial_letters
from tvmlite._ops.tensor.hlo_loops import at, loop_nest
from tvmlite._te.ir_builder import IRBuilder
from tvmlite._te.tensor import Tensor


@operator("hlo.skip_gaps", updates="sums")
def skip_gaps(
    sums: Tensor,
    data: Tensor,
    weight: Tensor,
    layouts: Sequence[str],
    windows: Sequence[Sequence[Size]],
    groups: int,
) -> Tensor:
    """Return `sums` with each NaN added up again over the elements of `data` alone: it may be infinity times a gap.

    `layouts` are those of the three tensors. For each spatial axis, `windows` holds the stride, the distance between
    taps, the padding in front, and the distance between elements of `data`.
    """
    of_sums, of_data, of_weight = layouts
    extents, filters = dict(zip(of_data, data.shape)), dict(zip(of_weight, weight.shape))
    letters, wide = spatial_letters(len(windows)), accumulator_dtype(sums.dtype)

    def write(ib: IRBuilder, inputs: list[Any], outputs: list[Any]) -> None:
        (values, weights), (result,) = inputs, outputs
        with loop_nest(ib, sums.shape) as index, ib.if_scope(isnan(result[at(index, sums)])):
            place, total = dict(zip(of_sums, index)), Cell(ib, "total", 0, wide)
            with loop_nest(ib, [filters[letter] for letter in ("I", *letters)]) as offsets:
                tap = dict(zip(("I", *letters), offsets), O=place["C"])
                group = place["C"] // (filters["O"] // groups)
                source, is_element = {"N": place["N"], "C": group * filters["I"] + tap["I"]}, []
                for letter, (stride, dilation, before, spacing) in zip(letters, windows):
                    spread = place[letter] * stride + tap[letter] * dilation - before
                    source[letter] = spread // spacing
                    is_element += [spread >= 0, spread % spacing == 0, source[letter] < extents[letter]]
                with ib.if_scope(all_of(*is_element)):
                    value = values[at([source[letter] for letter in of_data], data)]
                    factor = weights[at([tap[letter] for letter in of_weight], weight)]
                    total.add(cast(value, wide) * cast(factor, wide))
            result[at(index, sums)] = cast(total.value, sums.dtype)

    return update_stage([sums], [data, weight], write, "T_skip_gaps")[0]
