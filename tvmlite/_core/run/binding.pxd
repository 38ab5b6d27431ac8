# What the binder knows about one call: the parameters as declared, the arrays as passed, and the symbols so far.

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uintptr_t

from tvmlite._core.native cimport Slot
from tvmlite._core.run.scalars cimport ScalarType


cdef enum:
    NO_SYMBOL = -1
    UNBOUND = -1

# An extent or a stride, as declared.
cdef struct Size:
    int64_t value
    int symbol

cdef struct Param:
    bint is_array
    bint writes
    bint broadcast
    int key
    int element_bytes
    int lanes
    int rank  # The lanes of a vector type count as a last axis.
    Size* shape
    Size* strides  # Null means C-contiguous.
    ScalarType scalar
    int symbol
    PyObject* dtype  # Of a scalar. The signature owns it.
    PyObject* last_plain  # An owned weak reference to the last tensor found not to be negated, or null.

# An array, as passed.
cdef struct View:
    char* data
    char* end  # Meaningful only if the array is contiguous.
    const int64_t* shape
    int rank
    int key
    bint writable
    bint contiguous
    PyObject* storage  # An owned Storage, or null if the argument was read in place.

cdef struct Call:
    PyObject** args
    View* views
    Slot* slots
    Slot* sizes  # The slots of the symbols.
    int* bound_by  # For each symbol, the parameter that gave its value.
    int current  # The parameter that an error is about.
    bint writes_to_others  # Whether an output is an array of some library other than NumPy.
    int visited  # The views up to here are initialised.


cdef inline bint bind(Call* call, Size* size, int64_t value) noexcept:
    """Tell whether `value` agrees with a declared size, whose symbol takes the value if it has none."""
    if size.symbol == NO_SYMBOL:
        return size.value == value
    if call.bound_by[size.symbol] == UNBOUND:
        call.bound_by[size.symbol] = call.current
        call.sizes[size.symbol].i = value
    return call.sizes[size.symbol].i == value


cdef inline void suggest(Call* call, Size* size, int64_t value) noexcept:
    """Give a symbol the value that it keeps unless something binds it."""
    if size.symbol != NO_SYMBOL and call.bound_by[size.symbol] == UNBOUND:
        call.sizes[size.symbol].i = value


cdef inline bint is_known(Call* call, Size* size) noexcept:
    return size.symbol == NO_SYMBOL or call.bound_by[size.symbol] != UNBOUND


cdef inline int64_t value_of(Call* call, Size* size) noexcept:
    return size.value if size.symbol == NO_SYMBOL else call.sizes[size.symbol].i


cdef inline bint is_aligned(char* data, Param* param) noexcept:
    return <uintptr_t>data & (param.element_bytes - 1) == 0
