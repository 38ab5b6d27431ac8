"""What a caller must know about a compiled kernel, as plain data that converts to JSON.

The code itself holds no name and no message: those are here.
"""

from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Symbol:
    """A size or stride that each call decides. Its first use binds it, and later uses must agree."""

    index: int


@dataclass(frozen=True)
class ArrayParam:
    """An array. Without `strides`, which count elements, the kernel gets it C-contiguous.

    With `broadcast`, any axis may have length 1, and the stride of such an axis is 0.
    """

    name: str
    dtype: str
    shape: tuple[int | Symbol, ...]
    writes: bool
    strides: tuple[int | Symbol, ...] | None = None
    broadcast: bool = False


@dataclass(frozen=True)
class ScalarParam:
    """A number, which may also bind the size symbol of index `symbol`."""

    name: str
    dtype: str
    symbol: int | None = None


@dataclass(frozen=True)
class ArrayArg:
    """A contiguous array that a kernel hands to Python: a slot for the pointer, then one for each extent."""

    dtype: str
    ndim: int


@dataclass(frozen=True)
class ScalarArg:
    """A number that a kernel hands to Python, in one slot."""

    dtype: str


@dataclass(frozen=True)
class Callback:
    """One `call_packed` in a kernel. A string argument is a constant, and takes no slot. The result goes to slot 0."""

    name: str
    args: tuple[ArrayArg | ScalarArg | str, ...]
    result: str = "int32"


@dataclass(frozen=True)
class Signature:
    """The parameters of a kernel, and the meaning of the numbers that it reports.

    Status k stands for `checks[k - 1]`, a template for `str.format`. `work` estimates the operations of one call,
    and is None if that depends on the arguments.
    """

    name: str
    params: tuple[ArrayParam | ScalarParam, ...]
    symbols: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    callbacks: tuple[Callback, ...] = ()
    work: int | None = None

    def to_json(self) -> dict[str, Any]:
        """Return this signature as dictionaries, lists, strings and numbers."""
        return _encode(self)

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Signature":
        """Undo `to_json`."""
        return _decode(data)


# Saved files hold these tags, so they stay even if a class is renamed.
_CLASSES: dict[str, type] = {
    "symbol": Symbol,
    "array": ArrayParam,
    "scalar": ScalarParam,
    "array_arg": ArrayArg,
    "scalar_arg": ScalarArg,
    "callback": Callback,
    "signature": Signature,
}
_TAGS = {cls: tag for tag, cls in _CLASSES.items()}


def _encode(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if type(value) in _TAGS:
        return {"is": _TAGS[type(value)]} | {field.name: _encode(getattr(value, field.name)) for field in fields(value)}
    return value


def _decode(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(_decode(item) for item in data)
    if isinstance(data, dict):
        return _CLASSES[data["is"]](**{name: _decode(item) for name, item in data.items() if name != "is"})
    return data
