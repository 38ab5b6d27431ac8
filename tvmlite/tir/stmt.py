"""The statement classes."""

from tvmlite._core.ir.stmt import *
from tvmlite._core.transform.stmt_functor import stmt_list, stmt_seq
from tvmlite._exports import export_only

__all__ = [
    "Allocate", "AssertStmt", "AttrStmt", "BufferStore", "Evaluate", "For", "ForKind", "IfThenElse", "LetStmt",
    "SeqStmt", "Stmt", "While", "stmt_list", "stmt_seq",
]  # fmt: skip
export_only(__name__)
