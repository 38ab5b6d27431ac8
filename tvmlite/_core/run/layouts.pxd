cimport numpy as cnp

from tvmlite._core.run.binding cimport Call, Param


cdef bint has_layout(Call* call, Param* param, cnp.ndarray array) except -1
cdef cnp.ndarray copy_for(Call* call, Param* param, cnp.ndarray array)
cdef int bind_strides(Call* call, Param* param, cnp.ndarray array) except -1
cdef bint may_overlap(cnp.ndarray a, cnp.ndarray b) except -1
