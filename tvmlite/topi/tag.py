"""The tags of the library's stages."""

from tvmlite._exports import export_only
from tvmlite._ops.base.tags import *

__all__ = ["BROADCAST", "COMM_REDUCE", "COMM_REDUCE_IDX", "ELEMWISE", "INJECTIVE", "is_broadcast", "is_injective"]
export_only(__name__)
