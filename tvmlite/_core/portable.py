"""Base classes for objects that are not nodes, yet pickle as those do."""

from typing import Self

from tvmlite._core.hooks import hook
from tvmlite._core.stored_names import State, restore_state, stored_state


class Portable:
    """An object that is saved among nodes as its attributes, under the names of `stored_names.py`.

    It is restored empty and filled last, so it may be part of a cycle.
    """

    __slots__ = ()

    def __reduce__(self) -> tuple[object, ...]:
        return hook("pickle_node")(self)

    def __getstate__(self) -> dict[str, object]:
        return stored_state(self)

    def __setstate__(self, state: State) -> None:
        restore_state(self, state)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return hook("deep_copy")(self, memo)


class Immutable(Portable):
    """An object that never changes, so that it is its own copy, as a node is."""

    __slots__ = ()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self
