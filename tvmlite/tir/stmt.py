"""The statement classes."""

from tvmlite._core.ir.stmt import (
    Allocate,
    AssertStmt,
    AttrStmt,
    BufferStore,
    Evaluate,
    For,
    ForKind,
    IfThenElse,
    LetStmt,
    SeqStmt,
    Stmt,
    While,
)
from tvmlite._core.transform.stmt_functor import stmt_list, stmt_seq

__all__ = [
    "Allocate", "AssertStmt", "AttrStmt", "BufferStore", "Evaluate", "For", "ForKind", "IfThenElse", "LetStmt",
    "SeqStmt", "Stmt", "While", "stmt_list", "stmt_seq",
]  # fmt: skip
