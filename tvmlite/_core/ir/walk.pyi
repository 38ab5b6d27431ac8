from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar, overload

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.node import Node
from tvmlite._core.ir.protocols import ExprLike
from tvmlite._core.ir.stmt import Stmt

_N = TypeVar("_N", bound=Node)
_M = TypeVar("_M", bound=Node)
_Value = TypeVar("_Value", bound=ExprLike | Node)
_Classes = type | tuple[type, ...]
# A callback gets instances of the classes that its caller names.
_Replace = Callable[[Any], Node | None]
_Stop = Callable[[Any], object]

# An expression may be replaced by one of another class, and so may a statement.
@overload
def rewrite(root: PrimExpr, classes: _Classes, after: _Replace | None, before: _Replace | None = None) -> PrimExpr: ...
@overload
def rewrite(root: Stmt, classes: _Classes, after: _Replace | None, before: _Replace | None = None) -> Stmt: ...
@overload
def rewrite(root: _N, classes: _Classes, after: _Replace | None, before: _Replace | None = None) -> _N: ...
@overload
def substitute(root: PrimExpr, values: dict[_M, _Value]) -> PrimExpr: ...
@overload
def substitute(root: _N, values: dict[_M, _Value]) -> _N: ...
@overload
def collect(root: Node | Iterable[Node], classes: type[_N], stop: _Stop | None = None) -> list[_N]: ...
@overload
def collect(root: Node | Iterable[Node], classes: tuple[type, ...], stop: _Stop | None = None) -> list[Any]: ...
def post_order(root: Node | Iterable[Node], stop: _Stop | None = None) -> list[Any]: ...
def contains(root: Node, classes: _Classes) -> bool: ...
def uses(root: Node, variables: Node | Collection[Node]) -> bool: ...
