from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar

_T = TypeVar("_T")
Steps: TypeAlias = Generator[Any, Any, _T]

def run(steps: Steps[_T]) -> _T: ...
