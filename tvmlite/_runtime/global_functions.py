"""Python functions that kernels call by name, through `tir.call_packed`."""

import ctypes
import itertools
import math
import weakref
from collections.abc import Callable, Iterator
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from tvmlite._core.array_types import STORED_AS, split_lanes
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.hooks import hook
from tvmlite._core.run.launch import Lender
from tvmlite._core.run.storage import Storage
from tvmlite._runtime.abi import Slot
from tvmlite._runtime.ndarray import NDArray, array, as_numpy, from_dlpack
from tvmlite._runtime.signature import ArrayArg, Callback, ScalarArg

# A result that is no integer of 64 bits. It fails the check of any kernel that uses it.
_NO_INTEGER = -(2**63)

_functions: dict[str, Callable[..., object]] = {}


def register_func(func_name: object, f: Callable[..., object] | None = None, override: bool = False) -> Any:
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
    function = _functions.get(name)
    if function is None and str(name).startswith("tvm.contrib.cblas."):
        function = hook("cblas_function")(name)
    if function is None and not allow_missing:
        raise TVMValueError(f"cannot find the global function {name!r}: register it in this process with register_func")
    return function


def call_from_kernel(callback: Callback, address: int, lender: Lender) -> None:
    """Serve one `call_packed`, whose slots are at `address`."""
    function = get_global_func(callback.name)
    slots = ctypes.cast(address, ctypes.POINTER(Slot))
    unread = (slots[index] for index in itertools.count())
    loans = _Loans(lender)
    args = [_read_argument(declared, unread, loans) for declared in callback.args]
    try:
        _write_result(slots[0], callback.result, function(*args))
    finally:
        args.clear()
        loans.end()


class _Loans:
    """The arrays that one callback gets. Whatever it keeps of them stays valid.

    Memory that nothing can keep alive, such as the stack, is lent as a copy.
    """

    def __init__(self, lender: Lender) -> None:
        self._lender = lender
        self._arrays: list[weakref.ref[NDArray]] = []
        # By their addresses: the kernel's bytes, those that are lent, and what both held at first.
        self._copies: dict[tuple[int, int], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def lend(self, address: int, dtype: str, shape: list[int]) -> NDArray:
        element_type, lanes = split_lanes(dtype)
        extents = shape if lanes == 1 else [*shape, lanes]
        stored_as = STORED_AS[element_type]
        memory = self._bytes(address, address + math.prod(extents) * stored_as.itemsize)
        lent = from_dlpack(Storage(np.ndarray(extents, stored_as, memory), element_type, lanes))
        self._arrays.append(weakref.ref(lent))
        return lent

    def end(self) -> None:
        for memory, lent, before in self._copies.values():
            # Other threads may be writing to the rest.
            np.copyto(memory, lent, where=lent != before)
        self._copies.clear()
        # An array that the function kept, or a traceback holds, must not change as the kernel goes on.
        for reference in self._arrays:
            if (kept := reference()) is not None:
                kept.share(array(kept))

    def _bytes(self, start: int, end: int) -> np.ndarray:
        if start == end:
            return np.empty(0, "uint8")
        owner = self._lender.owner_of(start, end)
        interface = {"version": 3, "data": (start, False), "shape": (end - start,), "typestr": "|u1"}
        memory = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
        if owner is not None:
            return memory
        if (start, end) not in self._copies:
            before = memory.copy()
            self._copies[start, end] = memory, as_numpy(array(before)), before
        return self._copies[start, end][1]


def _read_argument(declared: ArrayArg | ScalarArg | str, slots: Iterator[Slot], loans: _Loans) -> object:
    if isinstance(declared, str):
        return declared
    slot = next(slots)
    if isinstance(declared, ArrayArg):
        return loans.lend(slot.u, declared.dtype, [max(next(slots).i, 0) for _ in range(declared.ndim)])
    if declared.dtype == "handle":
        return ctypes.c_void_p(slot.p)
    if declared.dtype == "bool":
        return bool(slot.i)
    if "float" in declared.dtype:
        return slot.f
    return slot.u if declared.dtype == "uint64" else slot.i


def _write_result(slot: Slot, dtype: str, result: Any) -> None:
    # Most calls are statements, and whatever their function happens to return is no error.
    if isinstance(result, np.ndarray | np.generic) and result.ndim == 0:
        result = result.item()
    if not isinstance(result, Real):
        result = 0
    if "float" in dtype:
        slot.f = float(result)
    else:
        slot.i = int(result) if abs(result) < 2**63 and result == int(result) else _NO_INTEGER
