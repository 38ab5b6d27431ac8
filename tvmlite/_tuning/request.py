"""What a user asks of the tuner. This is all that a call without `tune` imports of it."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from tvmlite._core.errors import TVMTypeError, TVMValueError

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Request(NamedTuple):
    """Tune for `seconds`, on inputs like the `samples`."""

    seconds: float
    samples: Mapping[Any, object]
    executor: "Executor | None" = None


class MissingSamples(TVMValueError):
    """Tuning cannot make up some inputs."""

    @property
    def wanted(self) -> str:
        """The message, without how to pass them in Python."""
        return str(self).rpartition(". Pass samples=")[0]


def tuning_request(tune: object, samples: object, executor: Any) -> Request | None:
    """Check the arguments of `auto_schedule` and `compile`. Return None if they ask for no tuning."""
    if tune is None:
        if samples is not None or executor is not None:
            raise TVMValueError("samples and executor are for tuning: give the seconds to spend as tune=")
        return None
    if isinstance(tune, bool) or not isinstance(tune, Real):
        raise TVMTypeError(f"tune must be a number of seconds, got {tune!r}")
    if not 0 <= float(tune) < math.inf:
        raise TVMValueError(f"tune must be a finite number of seconds, 0 or more, got {tune!r}")
    if not isinstance(samples, Mapping | None):
        raise TVMTypeError(f"samples must be a dict from each input to an array, got {type(samples).__name__}")
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise TVMTypeError(f"executor must be an Executor of concurrent.futures, got {type(executor).__name__}")
    # A Dask client has futures of its own, but makes such an executor.
    executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
    return Request(float(tune), samples or {}, executor)
