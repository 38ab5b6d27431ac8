"""Remembers the results of slow reference functions, in the process and, if asked, between runs."""

import atexit
import functools
import hashlib
import os
import pickle
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np

from tvmlite._core.errors import TVMError
from tvmlite._runtime.file_format import FileFormat

Memoized = Callable[..., Any]

FOLDER = ".pkl_memoize_py3"
RESULTS = FileFormat("memoized results", 1)

_caches: dict[str, dict[str, object]] = {}


def memoize(key: str, save_at_exit: bool = False) -> Callable[[Memoized], Memoized]:
    """Return a decorator that caches a function's results under `key`, by its arguments and captured variables.

    Those must be numbers, strings, None, or tuples and lists of them; any other call is not cached. With
    `save_at_exit`, later runs find the results in a folder of the working directory.
    """

    def decorate(function: Memoized) -> Memoized:
        results = _cache(f"{key}.{function.__name__}", save_at_exit)

        @functools.wraps(function)
        def memoized(*args: object, **kwargs: object) -> object:
            captured = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
            inputs = (captured, args, sorted(kwargs.items()))
            if not _is_plain(inputs):
                return function(*args, **kwargs)
            call = _spelled(inputs)
            if call not in results:
                results[call] = function(*args, **kwargs)
            return results[call]

        return memoized

    return decorate


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, Number | str)


def _spelled(value: object) -> str:
    """Return `repr(value)`, but exact whatever NumPy's print options are."""
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_spelled, value))}{',' if len(value) == 1 else ''})"
    return f"{value.dtype.str}:{value.tobytes().hex()}" if isinstance(value, np.generic) else repr(value)


def _cache(name: str, save_at_exit: bool) -> dict[str, object]:
    if name not in _caches:
        _caches[name] = {}
        if save_at_exit:
            path = os.path.abspath(os.path.join(FOLDER, hashlib.sha256(name.encode()).hexdigest()[:32]))
            _caches[name] = _load(path)
            atexit.register(_save, path, _caches[name])
    return _caches[name]


def _load(path: str) -> dict[str, object]:
    try:
        return pickle.loads(RESULTS.load(path)[1][0])
    except TVMError:
        # A missing or damaged cache is an empty one.
        return {}


def _save(path: str, results: dict[str, object]) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    RESULTS.save(path, None, [pickle.dumps(results)])
