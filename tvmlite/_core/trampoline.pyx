"""Recursion without the call stack, for IR that nests deeper than Python allows."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF

from collections.abc import Generator
from typing import Any, TypeVar

cdef extern from "Python.h":
    enum: PYGEN_RETURN
    int PyIter_Send(object, object, PyObject**) except -1

Steps = Generator[Any, Any, TypeVar("T")]


cdef object resume(object steps, object value, bint* is_done):
    """Send `value` to a generator, and return what it yields or returns. No StopIteration is made."""
    cdef PyObject* owned
    is_done[0] = PyIter_Send(steps, value, &owned) == PYGEN_RETURN
    outcome = <object>owned
    Py_DECREF(outcome)
    return outcome


def run(steps):
    """Drive a generator that writes a recursive call as `result = yield self.visit(child)`."""
    cdef list stack = [steps]
    cdef bint is_done
    result = None
    try:
        while stack:
            result = resume(stack[-1], result, &is_done)
            if is_done:
                stack.pop()
            else:
                stack.append(result)
                result = None
    finally:
        # After an error, the waiting callers leave their `with` blocks innermost first.
        while stack:
            stack.pop().close()
    return result
