"""Makes the compiler independent of the thread that calls it: of the size of its stack, and of its rounding."""

from libc.stdint cimport uint64_t

from tvmlite._core.float_mode cimport STANDARD_FLOAT_MODE, set_float_mode
from tvmlite._core.native cimport call_on_spare_stack, has_room

from functools import wraps

from tvmlite._core.errors import TVMError


cdef enum:
    # LLVM recurses, and so do Python's parser and the libraries that read models.
    NEEDED_STACK_BYTES = 4 << 20


cdef class Request:
    cdef object function, args, keywords, result, error


cdef void serve(void* data) noexcept with gil:
    cdef Request request = <Request>data
    try:
        request.result = request.function(*request.args, **request.keywords)
    except BaseException as error:
        request.error = error


cdef object serve_on_spare_stack(function, tuple args, dict keywords):
    cdef Request request = Request()
    request.function, request.args, request.keywords = function, args, keywords
    if not call_on_spare_stack(serve, <void*>request):
        raise TVMError("the thread's stack is too small, and no other fits in memory")
    if request.error is not None:
        raise request.error
    return request.result


def insulated(function):
    """Return `function`, to run with plenty of stack, rounding to nearest and keeping subnormals. A decorator."""

    @wraps(function)
    def call(*args, **keywords):
        cdef uint64_t callers_mode = set_float_mode(STANDARD_FLOAT_MODE)
        try:
            if has_room(NEEDED_STACK_BYTES):
                return function(*args, **keywords)
            return serve_on_spare_stack(function, args, keywords)
        finally:
            set_float_mode(callers_mode)

    return call
