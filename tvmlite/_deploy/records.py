"""The tuning logs that `with` blocks are applying, of either of TVM's tuners."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Self

from tvmlite._targets.target import Target

_applied: ContextVar[tuple["Records", ...]] = ContextVar("records", default=())


class Records:
    """Inside `with records:`, each kernel of a graph gets the choices that these records have for it."""

    def choices_for(self, key: str, target: Target) -> Mapping[str, str] | None:
        """Return the best choices for the kernel whose computation has this key, if there are any."""
        return None

    def warn_of_missing(self, names: list[str]) -> None:
        """Hear of the costly kernels that no applied log has a record for."""

    def __enter__(self) -> Self:
        _applied.set((self, *_applied.get()))
        return self

    def __exit__(self, *exception: object) -> None:
        _applied.set(_applied.get()[1:])


def applied_records() -> tuple[Records, ...]:
    """Return the records of each `with` block that this thread is in, the innermost first."""
    return _applied.get()
