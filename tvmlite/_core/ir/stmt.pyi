from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, Final, Self

from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import Node
from tvmlite._core.ir.protocols import DTypeLike, ExprLike, StmtLike

class ForKind(IntEnum):
    SERIAL = 0
    PARALLEL = 1
    VECTORIZED = 2
    UNROLLED = 3
    THREAD_BINDING = 4

class Stmt(Node): ...

class BufferStore(Stmt):
    buffer: Final[Buffer]
    value: Final[PrimExpr]
    indices: Final[list[PrimExpr]]
    predicate: Final[PrimExpr | None]
    buffer_var: Final[Var]
    index: Final[PrimExpr]
    def __new__(
        cls,
        buffer: Buffer,
        value: ExprLike,
        indices: Iterable[ExprLike],
        predicate: ExprLike | None = None,
        span: None = None,
    ) -> Self: ...

class LetStmt(Stmt):
    var: Final[Var]
    value: Final[PrimExpr]
    body: Final[Stmt]
    def __new__(cls, var: Var, value: ExprLike, body: StmtLike, span: None = None) -> Self: ...

class For(Stmt):
    loop_var: Final[Var]
    min: Final[PrimExpr]
    extent: Final[PrimExpr]
    body: Final[Stmt]
    kind: Final[ForKind]
    for_type: Final[ForKind]
    annotations: Final[dict[str, Any]]
    thread_binding: Final[IterVar | None]
    def __new__(
        cls,
        loop_var: Var,
        min_val: ExprLike,
        extent: ExprLike,
        kind: int,
        body: StmtLike,
        thread_binding: IterVar | None = None,
        annotations: Mapping[str, object] | None = None,
        span: None = None,
    ) -> Self: ...

class While(Stmt):
    condition: Final[PrimExpr]
    body: Final[Stmt]
    def __new__(cls, condition: ExprLike, body: StmtLike, span: None = None) -> Self: ...

class IfThenElse(Stmt):
    condition: Final[PrimExpr]
    then_case: Final[Stmt]
    else_case: Final[Stmt | None]
    def __new__(
        cls, condition: ExprLike, then_case: StmtLike, else_case: StmtLike | None = None, span: None = None
    ) -> Self: ...

class Evaluate(Stmt):
    value: Final[PrimExpr]
    def __new__(cls, value: ExprLike, span: None = None) -> Self: ...

class SeqStmt(Stmt):
    seq: Final[list[Stmt]]
    def __new__(cls, seq: Iterable[StmtLike], span: None = None) -> Self: ...
    def __getitem__(self, position: int) -> Stmt: ...
    def __len__(self) -> int: ...

class AssertStmt(Stmt):
    condition: Final[PrimExpr]
    message: Final[PrimExpr]
    body: Final[Stmt]
    def __new__(cls, condition: ExprLike, message: ExprLike | str, body: StmtLike, span: None = None) -> Self: ...

class AttrStmt(Stmt):
    node: Final[Any]
    attr_key: Final[str]
    value: Final[PrimExpr]
    body: Final[Stmt]
    def __new__(cls, node: object, attr_key: str, value: ExprLike | str, body: StmtLike, span: None = None) -> Self: ...

class Allocate(Stmt):
    buffer_var: Final[Var]
    dtype: Final[str]
    scope: Final[str]
    condition: Final[PrimExpr]
    body: Final[Stmt]
    extents: Final[list[PrimExpr]]
    def __new__(
        cls,
        buffer_var: Var,
        dtype: DTypeLike,
        extents: Iterable[ExprLike],
        condition: ExprLike,
        body: StmtLike,
        annotations: None = None,
        span: None = None,
        *,
        scope: str = "global",
    ) -> Self: ...

NOTHING: Final[Stmt]

def as_stmt(value: object) -> Stmt: ...
def is_nothing(stmt: Node) -> bool: ...
def sequence(statements: Iterable[StmtLike]) -> Stmt: ...
