from collections.abc import Callable, Iterable
from typing import Final

class Lender:
    def owner_of(self, start: int, end: int) -> object | None: ...

class Entry:
    signature: Final[object]
    def __init__(
        self, address: int, signature: object, owner: object, callbacks: Iterable[Callable[[int, Lender], None]] = ()
    ) -> None: ...
