cimport numpy as cnp


cdef class Storage:
    cdef readonly cnp.ndarray elements
    cdef readonly str element_type
    cdef readonly int lanes
    cdef int key
    # Whether the memory came in a capsule that had no read-only flag, and so may leave in one.
    cdef bint came_unflagged
    # Whether the array that it was imported from lent a copy, and not its own memory.
    cdef readonly bint is_copy
    cdef object __weakref__
