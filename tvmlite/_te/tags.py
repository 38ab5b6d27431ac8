"""Tags for all the operations that a block of code declares."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tvmlite._core.errors import TVMValueError

_scope: ContextVar[str | None] = ContextVar("tag_scope", default=None)


@contextmanager
def tag_scope(tag: str) -> Iterator[None]:
    """Give `tag` to every operation declared in a `with` block, or in a decorated function."""
    if _scope.get() is not None:
        raise TVMValueError(f"tag scopes do not nest: {tag!r} is inside {_scope.get()!r}")
    token = _scope.set(tag)
    try:
        yield
    finally:
        _scope.reset(token)


def current_tag(tag: str) -> str:
    """Return the tag of an operation that is declared with `tag`."""
    scope = _scope.get()
    if scope is not None and tag:
        raise TVMValueError(f"an operation inside the tag scope {scope!r} cannot have the tag {tag!r}")
    return tag if scope is None else scope
