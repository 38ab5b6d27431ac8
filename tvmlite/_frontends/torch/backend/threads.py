"""The threads of compiled graphs: as many as torch has, and never at work while torch's spin."""

import ctypes
from functools import lru_cache

import torch

from tvmlite._core.run.thread_pool import OwnThreads

_SOFT_PAUSE = 1
# A build of torch without OpenMP has workers that sleep at once.
_pause_openmp = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)


@lru_cache(4)
def shared_threads(count: int) -> OwnThreads:
    """Return the pool of that size. If each graph had its own, the idle ones would spin against the next."""
    return OwnThreads(count)


def rest_torch_threads() -> None:
    """Stop OpenMP's workers, which spin for milliseconds after a loop. torch's next loop starts them again."""
    if _pause_openmp is not None:
        _pause_openmp(_SOFT_PAUSE)
