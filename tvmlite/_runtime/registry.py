"""Python functions that kernels call by name, through `tir.call_packed`."""

import ctypes
import itertools
import weakref
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from tvmlite._core.array_types import STORED_AS, split_lanes
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.storage import Storage
from tvmlite._runtime.ndarray import NDArray, array, from_dlpack
from tvmlite._runtime.signature import ArrayArg, Callback, ScalarArg

_functions: dict[str, Callable[..., Any]] = {}


class _Slot(ctypes.Union):
    _fields_ = [("p", ctypes.c_void_p), ("i", ctypes.c_int64), ("u", ctypes.c_uint64), ("f", ctypes.c_double)]


_Slots = ctypes.POINTER(_Slot)


def register_func(func_name: Any, f: Callable[..., Any] | None = None, override: bool = False) -> Any:
    """Register `f` under a name, and return it. Also a decorator, with a name or bare."""
    if callable(func_name):
        return register_func(getattr(func_name, "__name__", None), func_name, override)
    if not isinstance(func_name, str):
        raise TVMValueError(f"register_func: expected a string as the name, got {type(func_name).__name__}")
    if f is None:
        return lambda function: register_func(func_name, function, override)
    if not callable(f):
        raise TVMTypeError(f"register_func: expected a function for {func_name!r}, got {type(f).__name__}")
    if func_name in _functions and not override:
        raise TVMValueError(f"register_func: {func_name!r} is already registered. Pass override=True to replace it.")
    _functions[func_name] = f
    return f


def get_global_func(name: str, allow_missing: bool = False) -> Any:
    """Return the function registered as `name`. If there is none, raise, or with `allow_missing` return None."""
    if name not in _functions and not allow_missing:
        raise TVMValueError(f"cannot find the global function {name!r}: register it in this process with register_func")
    return _functions.get(name)


def call_from_kernel(callback: Callback, address: int) -> None:
    """Serve one `call_packed`, whose slots are at `address`."""
    function = get_global_func(callback.name)
    slots = ctypes.cast(address, _Slots)
    unread = (slots[index] for index in itertools.count())
    args = [_read_argument(declared, unread) for declared in callback.args]
    lent = [weakref.ref(arg) for arg in args if isinstance(arg, NDArray)]
    try:
        _write_result(slots[0], callback.result, function(*args))
    finally:
        # The kernel's memory is only lent. An array that the function kept, or a traceback holds, becomes a copy.
        args.clear()
        for reference in lent:
            if (kept := reference()) is not None:
                kept._share(array(kept))


def _read_argument(declared: ArrayArg | ScalarArg | str, slots: Iterator[_Slot]) -> Any:
    if isinstance(declared, str):
        return declared
    slot = next(slots)
    if isinstance(declared, ArrayArg):
        return _view(slot.u, declared.dtype, [max(next(slots).i, 0) for _ in range(declared.ndim)])
    if declared.dtype == "handle":
        return ctypes.c_void_p(slot.p)
    if declared.dtype == "bool":
        return bool(slot.i)
    if "float" in declared.dtype:
        return slot.f
    return slot.u if declared.dtype == "uint64" else slot.i


def _view(address: int, dtype: str, shape: list[int]) -> NDArray:
    element_type, lanes = split_lanes(dtype)
    extents, stored_as = (*shape, lanes) if lanes > 1 else tuple(shape), STORED_AS[element_type]
    interface = {"version": 3, "data": (address, False), "shape": extents, "typestr": stored_as.str}
    elements = (
        np.empty(extents, stored_as) if 0 in shape else np.asarray(SimpleNamespace(__array_interface__=interface))
    )
    return from_dlpack(Storage(elements, element_type, lanes))


def _write_result(slot: _Slot, dtype: str, result: Any) -> None:
    # Most calls are statements, and whatever their function happens to return is no error.
    if "float" in dtype:
        slot.f = float(result) if isinstance(result, Real) else 0.0
    else:
        slot.u = int(result) if isinstance(result, Integral | np.bool_) else 0
