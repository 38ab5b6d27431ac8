"""Operators that read at positions which they work out from other tensors."""

from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import select
from tvmlite._core.ir.operators import minimum
from tvmlite._ops.base.arguments import normalize_axes, require_shape
from tvmlite._ops.base.broadcast import broadcast_shapes, read_broadcast
from tvmlite._ops.base.dtypes import require_integers
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, replaced, stage
from tvmlite._ops.tensor.indexing import checked_position, from_start
from tvmlite._ops.tensor.slicing import as_position
from tvmlite._te.tensor import Tensor


@operator("adv_index")
def adv_index(inputs: Sequence[Tensor]) -> Tensor:
    """Return NumPy's data[i, j, ...] for tensors of integers, which broadcast, and may count from the end."""
    data, *indices = inputs
    require(len(indices) <= data.ndim, "there are indices for {0} axes, but only {1} axes", len(indices), data.ndim)
    for tensor in indices:
        require_integers(tensor, "indices")
    outer = broadcast_shapes(*(tensor.shape for tensor in indices))

    def coordinate(axis: int, index: Index) -> PrimExpr:
        extent = data.shape[axis]
        return checked_position(from_start(read_broadcast(indices[axis], index, outer), extent), extent, axis)

    def element(index: Index) -> PrimExpr:
        return data(*[coordinate(axis, index[: len(outer)]) for axis in range(len(indices))], *index[len(outer) :])

    return stage([*outer, *data.shape[len(indices) :]], element, "T_adv_index")


@operator("reverse_sequence")
def reverse_sequence(a: Tensor, seq_lengths: Tensor, seq_axis: int = 1, batch_axis: int = 0) -> Tensor:
    """Return `a` with the first `seq_lengths` steps of each sequence in reverse order. A length is clamped."""
    steps, batch = normalize_axes([seq_axis, batch_axis], a.ndim)
    require_integers(seq_lengths, "seq_lengths")
    require_shape(seq_lengths, [a.shape[batch]], "seq_lengths")

    def element(index: Index) -> PrimExpr:
        step, length = index[steps], minimum(as_position(seq_lengths(index[batch])), a.shape[steps])
        return a(*replaced(index, {steps: select(step < length, length - 1 - step, step)}))

    return stage(a.shape, element, "T_reverse_sequence")
