"""Puts a Python number in a kernel's slot, if it fits the declared type."""

from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from libc.stdint cimport INT64_MAX, int64_t, uint64_t, uintptr_t

from tvmlite._core.native cimport Slot

import ctypes
from numbers import Real

import numpy as np

from tvmlite._core.array_types import refuse_masked
from tvmlite._core.errors import TVMTypeError, TVMValueError


cdef ScalarType scalar_type(str dtype) except *:
    if dtype == "handle":
        return ScalarType(HANDLE, 0, 0)
    if dtype == "bool":
        return ScalarType(UNSIGNED, 0, 1)
    if "float" in dtype:
        return ScalarType(REAL, 0, 0)
    limits = np.iinfo(dtype)
    return ScalarType(SIGNED if limits.min else UNSIGNED, limits.min, limits.max)


cdef object plain_number(value, str dtype):
    """Unwrap a NumPy scalar, an array of rank 0 or an IR constant."""
    number = value
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple) and not shape and hasattr(value, "__array__"):
        if isinstance(value, np.ndarray):
            refuse_masked(value, "the scalar")
        number = value.item() if hasattr(value, "item") else np.asarray(value).item()
    elif hasattr(value, "dtype") and hasattr(value, "value"):
        number = value.value
    if isinstance(number, Real):
        return number
    raise TVMTypeError(f"expected a scalar of type {dtype}, got {type(value).__name__}")


cdef int read_handle(value, Slot* slot) except -1:
    if isinstance(value, ctypes.c_void_p):
        value = value.value
    if not (value is None or PyLong_Check(value) and 0 <= value < 2**64):
        raise TVMTypeError(f"expected a handle (a ctypes.c_void_p, an address or None), got {type(value).__name__}")
    slot.p = <void*><uintptr_t>(value or 0)
    return 0


cdef int read_real(value, str dtype, Slot* slot) except -1:
    try:
        slot.f = value if PyLong_Check(value) else float(plain_number(value, dtype))
    except OverflowError:
        raise TVMValueError(f"expected a scalar of type {dtype}, got a number too large for any float") from None
    return 0


cdef int read_scalar(value, ScalarType* expected, str dtype, Slot* slot) except -1:
    if expected.kind == HANDLE:
        return read_handle(value, slot)
    if expected.kind == REAL:
        if not PyFloat_CheckExact(value):
            return read_real(value, dtype, slot)
        slot.f = PyFloat_AS_DOUBLE(value)
        return 0
    if not PyLong_Check(value):
        value = plain_number(value, dtype)
        if not PyLong_Check(value):
            raise TVMTypeError(f"expected an integer of type {dtype}, got the {type(value).__name__} {value}")
    cdef int overflow = 0
    slot.i = PyLong_AsLongLongAndOverflow(value, &overflow)
    if not overflow and slot.i >= expected.lowest and (slot.i < 0 or <uint64_t>slot.i <= expected.highest):
        return 0
    if INT64_MAX < value <= expected.highest:
        slot.i = <int64_t><uint64_t>value
        return 0
    got = value if value.bit_length() <= 256 else f"one of {value.bit_length()} bits"
    raise TVMValueError(f"expected an integer of type {dtype}, from {expected.lowest} to {expected.highest}, got {got}")
