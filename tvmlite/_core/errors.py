"""The errors that tvmlite raises. Each is a TVMError, and also the built-in type that TVM raised."""


class TVMError(RuntimeError):
    """The base of every error that tvmlite raises."""


class TVMValueError(TVMError, ValueError):
    """An argument has the right type and a wrong value."""


class TVMTypeError(TVMError, TypeError):
    """An argument has a wrong type."""


class TVMIndexError(TVMError, IndexError):
    """A position is out of range."""


class TVMAttributeError(TVMError, AttributeError):
    """A name does not exist."""


class TVMKeyError(TVMError, KeyError):
    """A key does not exist."""

    def __str__(self) -> str:
        # KeyError would show the message in quotes.
        return RuntimeError.__str__(self)
