"""A kernel as loop IR."""

from collections.abc import Mapping, Sequence
from typing import Any

from tvmlite._core.buffer import Buffer
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.expr import Var
from tvmlite._core.node import Record
from tvmlite._core.stmt import Stmt, as_stmt


class PrimFunc(Record):
    """A function whose parameters are scalars and buffers. `buffer_map` gives the buffer of each handle."""

    __slots__ = ()

    def __init__(
        self,
        params: Sequence[Var | Buffer],
        body: Stmt,
        ret_type: None = None,
        buffer_map: Mapping[Var, Buffer] | None = None,
        attrs: Mapping[str, Any] | None = None,
        span: None = None,
    ) -> None:
        for param in params:
            if not isinstance(param, Var | Buffer):
                raise TVMTypeError(f"a function's parameters are variables and buffers, got {type(param).__name__}")
        arguments = [(buffer_map or {}).get(param, param) if isinstance(param, Var) else param for param in params]
        self._assemble((*arguments, as_stmt(body)), tuple((attrs or {}).items()))

    @property
    def _arguments(self) -> list[Var | Buffer]:
        return list(self._children[:-1])

    @property
    def params(self) -> list[Var]:
        return [argument.data if isinstance(argument, Buffer) else argument for argument in self._arguments]

    @property
    def buffer_map(self) -> dict[Var, Buffer]:
        return {argument.data: argument for argument in self._arguments if isinstance(argument, Buffer)}

    @property
    def body(self) -> Stmt:
        return self._children[-1]

    @property
    def attrs(self) -> dict[str, Any]:
        return dict(self._payload)

    ret_type = None

    def with_body(self, new_body: Stmt, span: None = None) -> "PrimFunc":
        """Return this function with another body."""
        return PrimFunc(self._arguments, new_body, attrs=self.attrs)

    def with_attr(self, key: str | Mapping[str, Any], value: Any = None) -> "PrimFunc":
        """Return this function with one more attribute, or with those of a dictionary."""
        added = {key: value} if isinstance(key, str) else key
        return PrimFunc(self._arguments, self.body, attrs={**self.attrs, **added})
