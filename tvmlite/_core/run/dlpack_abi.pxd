# The structures of the DLPack standard, version 1.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef enum:
    DL_MAJOR = 1
    DL_MINOR = 2
    DL_CPU = 1
    DL_READ_ONLY = 1
    DL_COPIED = 2

# The names of capsules.
cdef extern from *:
    const char* LEGACY '"dltensor"'
    const char* VERSIONED '"dltensor_versioned"'
    const char* USED_LEGACY '"used_dltensor"'
    const char* USED_VERSIONED '"used_dltensor_versioned"'
    const char* EXCHANGE_API '"dlpack_exchange_api"'

cdef struct DLTensor:
    void* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides  # In elements. Null means C-contiguous.
    uint64_t byte_offset

cdef struct DLManagedTensor:
    DLTensor tensor
    void* manager
    void (*deleter)(DLManagedTensor*) noexcept nogil

cdef struct DLManagedTensorVersioned:
    uint32_t major
    uint32_t minor
    void* manager
    void (*deleter)(DLManagedTensorVersioned*) noexcept nogil
    uint64_t flags
    DLTensor tensor

ctypedef void (*SetError)(void* context, const char* kind, const char* message) noexcept nogil

cdef struct DLPackExchangeAPI:
    uint32_t major
    uint32_t minor
    DLPackExchangeAPI* older
    int (*allocate)(DLTensor* prototype, DLManagedTensorVersioned**, void* context, SetError) noexcept nogil
    int (*managed_from_object)(PyObject*, DLManagedTensorVersioned**) except -1
    int (*managed_to_object)(DLManagedTensorVersioned*, PyObject**) except -1
    int (*tensor_from_object)(PyObject*, DLTensor*) noexcept  # May be null.
    int (*current_stream)(int32_t device_type, int32_t device_id, void** stream) noexcept nogil
