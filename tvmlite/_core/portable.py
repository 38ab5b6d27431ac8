"""Base classes for objects that are not nodes, yet pickle with them: flat, and without naming a private module."""

from typing import Any, Self

from tvmlite._core.hooks import hook


class Portable:
    """An object that is saved as its attributes. It is restored empty and filled last, so it may be part of a cycle."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return hook("pickle_node")(self)

    def __copy__(self) -> Self:
        return hook("copy_portable")(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return hook("copy_portable")(self, memo)


class Immutable(Portable):
    """An object that never changes, so that it is its own copy, as a node is."""

    __slots__ = ()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
