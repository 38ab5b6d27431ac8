"""Tensor expressions: say what to compute with `compute`, and how with a schedule."""

from typing import TYPE_CHECKING

from tvmlite._core.ir.intrinsics import *
from tvmlite._core.ir.intrinsics import all_of as all
from tvmlite._core.ir.intrinsics import any_of as any
from tvmlite._core.ir.operators import const, floordiv, floormod, truncdiv, truncmod
from tvmlite._core.ir.operators import floordiv as indexdiv
from tvmlite._core.ir.operators import floormod as indexmod
from tvmlite._core.ir.operators import truncdiv as div
from tvmlite._core.lazy import lazy_names
from tvmlite._exports import export_only
from tvmlite._te.declare import compute, extern, placeholder, reduce_axis, scan, size_var, thread_axis, var
from tvmlite._te.layout import AXIS_SEPARATOR
from tvmlite._te.reducers import comm_reducer, max, min, sum
from tvmlite._te.schedule import Schedule, create_schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tags import tag_scope
from tvmlite._te.tensor_intrinsics import TensorIntrin, decl_tensor_intrin
from tvmlite.te import schedule, tensor
from tvmlite.te.tensor import *

__all__ = [
    "AXIS_SEPARATOR", "ComputeOp", "ExternOp", "HybridOp", "Operation", "PlaceholderOp", "ScanOp", "Schedule", "Stage",
    "Tensor", "TensorComputeOp", "TensorIntrin", "TensorSlice", "abs", "acos", "acosh", "all", "any", "asin", "asinh",
    "atan", "atanh", "auto_schedule", "ceil", "comm_reducer", "compute", "const", "cos", "cosh", "create_schedule",
    "decl_tensor_intrin", "div", "erf", "exp", "extern", "floor", "floordiv", "floormod", "fmod", "hybrid",
    "if_then_else", "indexdiv", "indexmod", "isfinite", "isinf", "isnan", "log", "log10", "log2", "max", "max_value",
    "min", "min_value", "nearbyint", "placeholder", "popcount", "power", "reduce_axis", "round", "rsqrt", "scan",
    "schedule", "sigmoid", "sin", "sinh", "size_var", "sqrt", "sum", "tag_scope", "tan", "tanh", "tensor",
    "thread_axis", "trunc", "truncdiv", "truncmod", "var",
]  # fmt: skip

if TYPE_CHECKING:
    from tvmlite._tuning.entry import auto_schedule
    from tvmlite.te import hybrid
else:
    __getattr__, __dir__ = lazy_names(__name__, {"auto_schedule": "tvmlite._tuning.entry"})
export_only(__name__)
