"""Knobs, their choices, and the configurations that they span."""

from tvmlite._tuning.autotvm.knobs import (
    AnnotateEntity,
    InstantiationError,
    OtherOptionEntity,
    ReorderEntity,
    SplitEntity,
    VirtualAxis,
    get_factors,
)
from tvmlite._tuning.autotvm.space import ConfigEntity, ConfigSpace, FallbackConfigEntity

__all__ = [
    "AnnotateEntity", "ConfigEntity", "ConfigSpace", "FallbackConfigEntity", "InstantiationError", "OtherOptionEntity",
    "ReorderEntity", "SplitEntity", "VirtualAxis", "get_factors",
]  # fmt: skip
