"""What loop IR and graphs share: modules, ranges, and structural equality."""

from tvmlite import transform
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._core.ir.iteration import Range
from tvmlite._core.ir.structural import assert_structural_equal, structural_equal, structural_hash
from tvmlite._core.pickling.pickles import restore

__all__ = [
    "GlobalVar", "IRModule", "PrimExpr", "Range", "assert_structural_equal", "restore", "structural_equal",
    "structural_hash", "transform",
]  # fmt: skip
