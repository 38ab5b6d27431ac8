"""The tags of the library's stages."""

from tvmlite._ops.base.tags import (
    BROADCAST,
    COMM_REDUCE,
    COMM_REDUCE_IDX,
    ELEMWISE,
    INJECTIVE,
    is_broadcast,
    is_injective,
)

__all__ = [
    "BROADCAST", "COMM_REDUCE", "COMM_REDUCE_IDX", "ELEMWISE", "INJECTIVE", "is_broadcast", "is_injective",
]  # fmt: skip
