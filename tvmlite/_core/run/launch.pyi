from collections.abc import Callable, Iterable
from typing import Any, Final

class Lender:
    def owner_of(self, start: int, end: int) -> object | None: ...

class Entry:
    signature: Final[Any]
    def __init__(
        self, address: int, signature: Any, owner: object, callbacks: Iterable[Callable[[int, Lender], None]] = ()
    ) -> None: ...
