"""Operators that leave values as they are, and steer the compiler."""

from tvmlite._ops.base.loops import update_stage
from tvmlite._ops.base.registry import operator
from tvmlite._te.tensor import Tensor


@operator("annotation.stop_fusion", updates="data")
def stop_fusion(data: Tensor) -> Tensor:
    """Return `data`. What computes it and what reads it go into different kernels."""
    # Nothing fuses with an update, and one that writes nothing needs no copy where its input can be reused.
    return update_stage([data], [], lambda ib, inputs, outputs: None, "T_stop_fusion")[0]
