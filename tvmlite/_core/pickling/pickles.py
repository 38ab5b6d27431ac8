"""What a pickle of tvmlite's objects holds: calls of one public function, `tvmlite.ir.restore`, with sealed parts.

All the IR that one pickler is given goes through one `Writer`, a part for each request. So variables keep their
identity, even between values that the pickler reaches separately.
"""

import copyreg
import threading
import weakref
from functools import partial
from typing import Any, SupportsIndex

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.dtype import DType
from tvmlite._core.ir.node import Op
from tvmlite._core.pickling.node_table import ROWS_VERSION, Table, restore_row
from tvmlite._core.pickling.seals import Reader, Reduced, Reduction, Writer, damaged

VERSION = 2


def reduce_node(item: object) -> Reduction:
    """Return what `__reduce__` returns for a node or a portable."""
    sessions = _sessions.copy()
    _current.unknown_tokens = set()
    return restore, (VERSION, "last", *sessions, _Request(item, sessions))


def reduce_value(value: object, protocol: int = 4) -> Reduction:
    """Return what `__reduce_ex__` returns for a type, an intrinsic or one of our enumerations."""
    return restore, (VERSION, "value", *_new_writer().write(value, protocol))


def seal_reduction(reduction: Reduction, protocol: int = 4) -> Reduction:
    """Return a reduction that does what `reduction` does, under a version and a checksum."""
    return reduce_value(Reduced(reduction), protocol)


def _new_writer() -> Writer:
    return Writer(Table(restore).reduce)


class _Token:
    """Tells picklers apart, which `__reduce__` cannot see: a pickler reduces only what is not in its memo.

    Each request first shows the pickler the token of every session. A session takes a new token whenever its
    pickler has seen a newer one, so the newest token that a pickler knows is its own.
    """

    def __reduce__(self) -> Reduction:
        _current.unknown_tokens.add(self)
        return tuple, ()


class _Session:
    """What one pickler has been given so far. It lives as long as that pickler's memo, which holds it."""

    def __init__(self) -> None:
        self.writer, self.token = _new_writer(), _Token()
        # What the next part follows.
        self.latest: weakref.ref[_Session | _Request] = weakref.ref(self)

    def renew_token(self) -> None:
        _sessions.pop(self.token, None)
        self.token = token = _Token()
        # The callback gets the dead reference, which serves as the default of `pop`.
        _sessions[token] = weakref.ref(self, partial(_sessions.pop, token))

    def __reduce__(self) -> Reduction:
        return restore, (VERSION, "start")


# From the oldest token to the newest.
_sessions: dict[_Token, "weakref.ref[_Session]"] = {}
_current = threading.local()


class _Request:
    """Pickles as the part that holds `item`, once the pickler has seen the tokens of `sessions`."""

    def __init__(self, item: object, sessions: dict[_Token, "weakref.ref[_Session]"]) -> None:
        self._item, self._sessions = item, sessions
        self._reduction: Reduction | None = None

    def __reduce_ex__(self, protocol: SupportsIndex) -> Reduction:
        # A pickler asks twice if a function that the part mentions leads to more IR, whose part must come second.
        if self._reduction is None:
            session = self._session()
            part = session.writer.write(self._item, int(protocol))
            self._reduction = restore, (VERSION, "part", session.token, session.latest(), *part)
            session.latest = weakref.ref(self)
        return self._reduction

    def _session(self) -> _Session:
        tokens = list(self._sessions)
        known = [token for token in tokens if token not in _current.unknown_tokens]
        session = self._sessions[known[-1]]() if known else None
        if session is None or session.latest() is None:
            session = _Session()
        if session.token not in tokens[-1:]:
            session.renew_token()
        return session


class _Position:
    """A place between two parts of a pickle that is being read. `value` is what the part before it held."""

    def __init__(self, reader: Reader, value: object = None) -> None:
        self.value, self._reader = value, reader
        self._following: dict[int, _Position] = {}

    def after(self, fields: tuple[Any, ...]) -> "_Position":
        checksum = fields[0]
        if not isinstance(checksum, int) or checksum not in self._following:
            self._following[checksum] = _Position(self._reader, self._reader.read(fields))
        return self._following[checksum]


def restore(version: int, form: str, *fields: Any) -> Any:
    """Rebuild one piece of a pickle. Pickles name this function and no other; there is no need to call it."""
    if version == ROWS_VERSION:
        return restore_row(form, fields)
    if version != VERSION:
        raise TVMValueError(f"the pickle has format version {version}, but this tvmlite reads {VERSION} and earlier")
    match form, *fields:
        case "value", *part:
            return Reader().read(part)
        case ["start"]:
            return _Position(Reader())
        case "part", _, _Position() as position, checksum, *rest:
            return position.after((checksum, *rest))
        case "last", *_, _Position() as position:
            return position.value
    raise damaged(f"it has a piece of the unknown form {form!r}")


restore.__module__ = "tvmlite.ir"
copyreg.pickle(DType, reduce_value)
copyreg.pickle(Op, reduce_value)
