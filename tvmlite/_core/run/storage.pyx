"""The one form that every array takes inside tvmlite, whichever library made it."""

cimport numpy as cnp
from cpython.buffer cimport PyObject_GetBuffer
from cpython.ref cimport Py_DECREF

import numpy as np

from tvmlite._core.array_types import KEYS, STORED_AS, is_in_numpy

cnp.import_array()


cdef class Storage:
    """A NumPy view of the memory, and the type of its elements, which NumPy may lack.

    The lanes of a vector type are the view's last axis.
    """

    def __init__(self, cnp.ndarray elements not None, str element_type not None, int lanes=1):
        # A view of our own, so that nobody can reshape it.
        self.elements = np.ndarray.view(elements, STORED_AS[element_type], np.ndarray)
        self.element_type = element_type
        self.lanes = lanes
        self.key = KEYS[element_type]

    def share(self, Storage other not None):
        """Become another view of the memory of `other`."""
        self.elements, self.element_type, self.lanes = other.elements, other.element_type, other.lanes
        self.key, self.came_unflagged = other.key, other.came_unflagged

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        if not is_in_numpy(self.element_type):
            raise BufferError(f"the buffer protocol has no format for {self.element_type}: use DLPack")
        placeholder = buffer.obj
        PyObject_GetBuffer(self.elements, buffer, flags)
        # NumPy wrote over the reference that Cython had put there.
        Py_DECREF(placeholder)
