"""Loop IR: expressions, statements and buffers, and the means to build, walk and rewrite them."""

from typing import TYPE_CHECKING

from tvmlite._core.ir.buffer import Buffer, call_packed, decl_buffer
from tvmlite._core.ir.function import PrimFunc
from tvmlite._core.ir.intrinsics import *
from tvmlite._core.ir.intrinsics import all_of as all
from tvmlite._core.ir.intrinsics import any_of as any
from tvmlite._core.ir.operators import const, floordiv, floormod, truncdiv, truncmod
from tvmlite._core.ir.operators import floordiv as indexdiv
from tvmlite._core.ir.operators import floormod as indexmod
from tvmlite._core.ir.operators import truncdiv as div
from tvmlite._core.lazy import lazy_names
from tvmlite._exports import export_only
from tvmlite._te.reducers import comm_reducer, max, min, sum
from tvmlite.tir import expr, ir_builder, stmt, stmt_functor, transform
from tvmlite.tir.expr import *
from tvmlite.tir.stmt import *

__all__ = [
    "Add", "Allocate", "And", "AssertStmt", "AttrStmt", "Broadcast", "Buffer", "BufferLoad", "BufferStore", "Call",
    "Cast", "CommReducer", "Div", "EQ", "Evaluate", "FloatImm", "FloorDiv", "FloorMod", "For", "ForKind", "GE", "GT",
    "IfThenElse", "IntImm", "IterVar", "LE", "LT", "Let", "LetStmt", "Max", "Min", "Mod", "Mul", "NE", "Not", "Or",
    "PrimExpr", "PrimFunc", "ProducerLoad", "Ramp", "Reduce", "Select", "SeqStmt", "Shuffle", "SizeVar", "Stmt",
    "StringImm", "Sub", "Var", "While", "abs", "acos", "acosh", "all", "any", "asin", "asinh", "atan", "atan2", "atanh",
    "call_extern", "call_intrin", "call_llvm_intrin", "call_llvm_pure_intrin", "call_packed", "call_pure_extern",
    "ceil", "ceildiv", "clz", "comm_reducer", "const", "copysign", "cos", "cosh", "decl_buffer", "div", "erf", "exp",
    "exp10", "exp2", "expm1", "expr", "floor", "floordiv", "floormod", "fmod", "hypot", "if_then_else", "indexdiv",
    "indexmod", "infinity", "ir_builder", "isfinite", "isinf", "isnan", "likely", "log", "log10", "log1p", "log2",
    "max", "max_value", "min", "min_value", "nearbyint", "nextafter", "popcount", "power", "reinterpret", "round",
    "rsqrt", "sigmoid", "sin", "sinh", "sqrt", "stmt", "stmt_functor", "stmt_list", "stmt_seq", "sum", "tan", "tanh",
    "transform", "trunc", "truncdiv", "truncmod",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_names(__name__, {})
export_only(__name__)
