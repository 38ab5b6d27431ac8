"""Helpers that write control flow: loops as recursive functions, and lets and ifs as Python statements."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tvmlite._core.errors import TVMError, TVMTypeError
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Expr, Function, If, Let, Tuple, Var, as_expr
from tvmlite._graph.ir.types import Type, erased


def while_loop(cond: Callable[..., Expr], loop_vars: Sequence[Expr], loop_bodies: Callable[..., Any]) -> Expr:
    """Return a function from the start values to the tuple of final values. It runs in constant stack.

    `cond` and `loop_bodies` are called once, with a variable for each of `loop_vars`, which give the types.
    """
    params = [
        Var(item.name_hint, item.type_annotation) if isinstance(item, Var) else Var(f"arg{i}", erased(type_of(item)))
        for i, item in enumerate(loop_vars)
    ]
    condition, following = cond(*params), loop_bodies(*params)
    following = [following] if isinstance(following, Expr) and not isinstance(following, Tuple) else list(following)
    if len(following) != len(params):
        raise TVMTypeError(f"the body of a loop with {len(params)} variables returns {len(following)} values")
    return repeat_while(condition, params, following)


def repeat_while(condition: Expr, params: Sequence[Var], following: Sequence[Expr]) -> Expr:
    """Return the function that replaces its `params` with `following` for as long as `condition` holds."""
    loop = Var("while_loop")
    return Let(loop, Function(params, If(condition, loop(*following), Tuple(params))), loop)


def computed_before(values: Sequence[Expr], body: Expr) -> Expr:
    """Return `body`, with `values` computed here, even if only a loop inside it uses them."""
    for value in reversed(values):
        body = Let(Var("outer"), value, body)
    return body


@dataclass
class _Block:
    bindings: list[tuple[Var, Expr]] = field(default_factory=list)
    result: Expr | None = None
    # The condition and the true branch of an if whose else has not come yet.
    open_if: tuple[Expr, Expr] | None = None

    def finish(self) -> Expr:
        if self.result is None:
            raise TVMError("an if_scope needs an else_scope" if self.open_if else "a scope needs a value: call ret")
        result = self.result
        for variable, value in reversed(self.bindings):
            result = Let(variable, value, result)
        return result


class ScopeBuilder:
    """Builds nested lets and ifs in the order in which they read."""

    def __init__(self) -> None:
        self._blocks = [_Block()]

    def let(self, var: Var | str | tuple[str, Type], value: Expr) -> Var:
        """Bind `value` to a variable, a name, or a name and a type, and return the variable."""
        if not isinstance(var, Var):
            var = Var(var) if isinstance(var, str) else Var(*var)
        self._blocks[-1].bindings.append((var, as_expr(value)))
        return var

    def ret(self, value: Expr) -> None:
        """Give the current scope its value."""
        if self._blocks[-1].result is not None:
            raise TVMError("this scope has a value already")
        self._blocks[-1].result = as_expr(value)

    @contextmanager
    def if_scope(self, cond: Expr) -> Iterator[None]:
        """Open the branch that is taken if `cond` holds."""
        self._blocks.append(_Block())
        yield
        branch = self._blocks.pop().finish()
        self._blocks[-1].open_if = cond, branch

    @contextmanager
    def else_scope(self) -> Iterator[None]:
        """Open the other branch of the `if_scope` before."""
        opened = self._blocks[-1].open_if
        if opened is None:
            raise TVMError("an else_scope must follow an if_scope")
        self._blocks.append(_Block())
        yield
        branch = self._blocks.pop().finish()
        self._blocks[-1].open_if = None
        self.ret(If(*opened, branch))

    def type_of(self, expr: Expr) -> Type | None:
        """Return the annotation of a variable, or the type of another expression."""
        return expr.type_annotation if isinstance(expr, Var) else type_of(expr)

    def get(self) -> Expr:
        """Return the expression that has been built."""
        if len(self._blocks) != 1:
            raise TVMError("get must be called outside every if_scope and else_scope")
        return self._blocks[0].finish()
