"""The operation that a hybrid script declares."""

from tvmlite._core.ir.iteration import IterVar
from tvmlite._te.operations import ExternOp


class HybridOp(ExternOp):
    """Tensors that a hybrid script writes. `axis` holds its loops, outermost and earliest first."""

    axis: list[IterVar]
