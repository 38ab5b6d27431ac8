"""Base classes for objects that are not nodes, yet pickle as those do."""

from typing import Any, Self

from tvmlite._core.hooks import hook


class Portable:
    """An object that is saved among nodes as its attributes, and without naming a private module.

    It is restored empty and filled last, so it may be part of a cycle.
    """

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


class Sealed:
    """A plain record whose pickle has a version and a checksum."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return hook("seal_reduction")((object.__new__, (type(self),), vars(self)), protocol)
