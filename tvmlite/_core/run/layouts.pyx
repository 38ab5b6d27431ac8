# cython: cdivision=True
"""Compares the strides of an argument with those that a kernel declares, and copies it if they differ."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from tvmlite._core.run.binding cimport Call, Param, bind, is_aligned, is_known, suggest, value_of

from tvmlite._core.errors import TVMValueError
from tvmlite._core.run.staging import copy_with_strides

cnp.import_array()


cdef bint has_layout(Call* call, Param* param, cnp.ndarray array) except -1:
    """Tell whether the kernel can use `array` where it lies."""
    if not is_aligned(array.data, param):
        return False
    if param.strides == NULL or cnp.PyArray_SIZE(array) == 0:
        return cnp.PyArray_IS_C_CONTIGUOUS(array)
    if param.lanes > 1 and array.strides[param.rank - 1] != param.element_bytes:
        return False
    cdef int64_t stride, unit = param.element_bytes * param.lanes
    cdef int axis
    for axis in range(param.rank - (param.lanes > 1)):
        stride = array.strides[axis]
        if array.shape[axis] > 1:
            if stride < 0 or stride % unit:
                return False
            if is_known(call, &param.strides[axis]) and value_of(call, &param.strides[axis]) != stride // unit:
                return False
    return True


cdef cnp.ndarray copy_for(Call* call, Param* param, cnp.ndarray array):
    strides = [None] * param.rank
    cdef int axis
    if param.strides != NULL:
        if param.lanes > 1:
            strides[param.rank - 1] = param.element_bytes
        for axis in range(param.rank - (param.lanes > 1)):
            if is_known(call, &param.strides[axis]):
                strides[axis] = <object>value_of(call, &param.strides[axis]) * param.element_bytes * param.lanes
    return copy_with_strides(array, strides)


cdef int bind_strides(Call* call, Param* param, cnp.ndarray array) except -1:
    cdef int64_t stride, compact = 1, unit = param.element_bytes * param.lanes
    cdef bint is_empty = cnp.PyArray_SIZE(array) == 0
    cdef int axis
    for axis in reversed(range(param.rank - (param.lanes > 1))):
        if is_empty or (array.shape[axis] == 1 and not param.broadcast):
            # No access uses this stride.
            suggest(call, &param.strides[axis], compact)
            compact *= array.shape[axis]
            continue
        stride = 0 if array.shape[axis] == 1 else array.strides[axis] // unit
        if not bind(call, &param.strides[axis], stride):
            raise TVMValueError(f"expected stride {value_of(call, &param.strides[axis])} on axis {axis}, got {stride}")
        compact = max(compact, stride * array.shape[axis])
    return 0


cdef bint may_overlap(cnp.ndarray a, cnp.ndarray b) except -1:
    cdef char* ends[2][2]
    cdef int64_t reach
    cdef int axis, side
    cdef cnp.ndarray array
    for side in range(2):
        array = b if side else a
        ends[side][0], ends[side][1] = array.data, array.data + cnp.PyArray_ITEMSIZE(array)
        for axis in range(array.ndim):
            if array.shape[axis] == 0:
                return False
            reach = (array.shape[axis] - 1) * array.strides[axis]
            ends[side][reach > 0] += reach
    return ends[0][0] < ends[1][1] and ends[1][0] < ends[0][1]
