"""What loop IR and graphs share: modules, ranges, structural equality, and JSON."""

from typing import TYPE_CHECKING

from tvmlite import transform
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.ir_module import GlobalVar, IRModule
from tvmlite._core.ir.iteration import Range
from tvmlite._core.ir.structural import assert_structural_equal, structural_equal, structural_hash
from tvmlite._core.lazy import lazy_names
from tvmlite._core.pickling.pickles import restore
from tvmlite.ir import instrument

__all__ = [
    "GlobalVar", "IRModule", "PrimExpr", "Range", "assert_structural_equal", "instrument", "load_json", "restore",
    "save_json", "structural_equal", "structural_hash", "transform",
]  # fmt: skip

if TYPE_CHECKING:
    from tvmlite._deploy.json_text import load_json, save_json
else:
    __getattr__, __dir__ = lazy_names(__name__, dict.fromkeys(["load_json", "save_json"], "tvmlite._deploy.json_text"))
