"""What loop IR and graphs share: modules, ranges, and structural equality."""

from tvmlite import transform
from tvmlite._core.expr import PrimExpr
from tvmlite._core.ir_module import GlobalVar, IRModule
from tvmlite._core.iteration import Range
from tvmlite._core.pickles import restore
from tvmlite._core.structural import assert_structural_equal, structural_equal, structural_hash

__all__ = [
    "GlobalVar", "IRModule", "PrimExpr", "Range", "assert_structural_equal", "restore", "structural_equal",
    "structural_hash", "transform",
]  # fmt: skip
