"""A kernel as loop IR."""

from collections.abc import Mapping, Sequence
from typing import Any

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.expr import Var
from tvmlite._core.ir.node import Record
from tvmlite._core.ir.stmt import Stmt, as_stmt


class SupportsParameter:
    """An object that may stand for a buffer among the parameters of a `PrimFunc`."""

    def _as_parameter(self, body: Stmt) -> tuple[Buffer, Stmt]:
        """Return the buffer to take, and `body` on that buffer."""
        raise NotImplementedError


class PrimFunc(Record):
    """A function whose parameters are scalars and buffers. `buffer_map` gives the buffer of each handle."""

    # The handle that the user gave each buffer. Only `params` and `buffer_map` show it: code uses the buffer's `data`.
    __slots__ = ("_handles",)
    ret_type = None

    def __init__(
        self,
        params: Sequence[Var | Buffer | SupportsParameter],
        body: Stmt,
        ret_type: None = None,
        buffer_map: Mapping[Var, Buffer] | None = None,
        attrs: Mapping[str, object] | None = None,
        span: None = None,
    ) -> None:
        if not isinstance(params, Sequence):
            raise TVMTypeError(f"a function's parameters must be a list, got {type(params).__name__}")
        arguments: list[Var | Buffer] = []
        for param in params:
            if isinstance(param, SupportsParameter):
                param, body = param._as_parameter(as_stmt(body))
            elif isinstance(param, Var):
                param = (buffer_map or {}).get(param, param)
            elif not isinstance(param, Buffer):
                raise TVMTypeError(f"a function's parameters are variables and buffers, got {type(param).__name__}")
            arguments.append(param)
        self._assemble((*arguments, as_stmt(body)), tuple((attrs or {}).items()))
        if buffer_map:
            self._handles = {buffer: handle for handle, buffer in buffer_map.items()}

    @property
    def arguments(self) -> list[Var | Buffer]:
        return list(self._children[:-1])

    @property
    def params(self) -> list[Var]:
        handles = getattr(self, "_handles", {})
        return [handles.get(one, one.data) if isinstance(one, Buffer) else one for one in self.arguments]

    @property
    def buffer_map(self) -> dict[Var, Buffer]:
        return {handle: one for handle, one in zip(self.params, self.arguments) if isinstance(one, Buffer)}

    @property
    def body(self) -> Stmt:
        return self._children[-1]

    @property
    def attrs(self) -> dict[str, Any]:
        return dict(self._payload)

    def _declared(self) -> list[Var | Buffer]:
        return self.arguments

    def _structure(self) -> object:
        return self.attrs

    def script(self, tir_prefix: str = "T", show_meta: bool = False) -> str:
        """Return the function as text. It is for reading: nothing parses it."""
        return str(self)

    def with_body(self, new_body: Stmt, span: None = None) -> "PrimFunc":
        """Return this function with another body."""
        return self._with(new_body, self.attrs)

    def with_attr(self, key: str | Mapping[str, object], value: object = None) -> "PrimFunc":
        """Return this function with one more attribute, or with those of a dictionary."""
        added = {key: value} if isinstance(key, str) else key
        return self._with(self.body, {**self.attrs, **added})

    def _with(self, body: Stmt, attrs: Mapping[str, object]) -> "PrimFunc":
        twin = PrimFunc(self.arguments, body, attrs=attrs)
        if hasattr(self, "_handles"):
            twin._handles = self._handles
        return twin
