cdef object resume(object steps, object value, bint* is_done)
