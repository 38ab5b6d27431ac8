"""Views the memory of other libraries' arrays, through DLPack and the buffer protocol."""

cimport numpy as cnp
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.object cimport PyObject
from cpython.pycapsule cimport (
    PyCapsule_CheckExact, PyCapsule_GetName, PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_SetName,
)
from libc.stdint cimport int64_t

from tvmlite._core.run.dlpack_abi cimport (
    DL_COPIED, DL_CPU, DL_MAJOR, DL_MINOR, DL_READ_ONLY, EXCHANGE_API, LEGACY, USED_LEGACY, USED_VERSIONED, VERSIONED,
    DLManagedTensor, DLManagedTensorVersioned, DLPackExchangeAPI, DLTensor,
)
from tvmlite._core.run.storage cimport Storage

import numpy as np

from tvmlite._core.array_types import NAMES, STORED_AS, name_of, refuse_masked
from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError

cnp.import_array()


cdef enum:
    MAX_RANK = 64

DEVICE_NAMES = {2: "cuda", 3: "cuda_host", 4: "opencl", 7: "vulkan", 8: "metal", 10: "rocm", 14: "oneapi"}


cdef class Lease:
    """Memory that another library owns. Its deleter runs when the last view is gone."""

    cdef DLManagedTensor* legacy
    cdef DLManagedTensorVersioned* versioned

    def __dealloc__(self):
        if self.legacy != NULL and self.legacy.deleter != NULL:
            self.legacy.deleter(self.legacy)
        if self.versioned != NULL and self.versioned.deleter != NULL:
            self.versioned.deleter(self.versioned)


cdef check_device(device_type, device_id):
    if device_type != DL_CPU:
        name = DEVICE_NAMES.get(device_type, "unknown")
        raise TVMValueError(
            f"expected an array on the CPU, got one on device {name}({device_id}), of DLPack type {int(device_type)}"
        )


cdef Storage view_tensor(DLTensor* tensor, bint read_only, Lease lease):
    check_device(tensor.device_type, tensor.device_id)
    name = NAMES.get(tensor.code | tensor.bits << 8)
    if name is None or tensor.lanes == 0:
        raise TVMTypeError(
            f"expected a known dtype, got DLPack type code {tensor.code} with {tensor.bits} bits "
            f"and {tensor.lanes} lanes"
        )
    if not 0 <= tensor.ndim < MAX_RANK or (tensor.ndim and tensor.shape == NULL):
        raise TVMValueError(f"expected a DLPack tensor with a shape of rank below {MAX_RANK}, got rank {tensor.ndim}")
    cdef cnp.dtype stored_as = STORED_AS[name]
    cdef int64_t element_bytes = stored_as.itemsize
    cdef cnp.npy_intp shape[MAX_RANK]
    cdef cnp.npy_intp strides[MAX_RANK]
    cdef int64_t compact = 1
    cdef int axis, rank = tensor.ndim
    for axis in reversed(range(rank)):
        shape[axis] = tensor.shape[axis]
        strides[axis] = (compact if tensor.strides == NULL else tensor.strides[axis]) * element_bytes * tensor.lanes
        compact *= shape[axis]
    if tensor.data == NULL and compact != 0:
        raise TVMValueError("expected an array with memory, got one whose data pointer is null")
    if tensor.lanes > 1:
        shape[rank], strides[rank] = tensor.lanes, element_bytes
        rank += 1
    cdef char* data = NULL if tensor.data == NULL else <char*>tensor.data + tensor.byte_offset
    cdef cnp.ndarray elements
    try:
        elements = cnp.PyArray_New(cnp.ndarray, rank, shape, stored_as.type_num, strides, data, 0, 0, None)
    except ValueError as error:
        extents = tuple([tensor.shape[i] for i in range(tensor.ndim)])
        raise TVMValueError(f"expected a valid shape, got {extents}: {error}") from None
    if read_only:
        cnp.PyArray_CLEARFLAGS(elements, cnp.NPY_ARRAY_WRITEABLE)
    else:
        cnp.PyArray_ENABLEFLAGS(elements, cnp.NPY_ARRAY_WRITEABLE)
    cnp.set_array_base(elements, lease)
    return Storage(elements, name, tensor.lanes)


cdef Storage view_versioned(DLManagedTensorVersioned* managed, Lease lease):
    if managed.major != DL_MAJOR:
        raise TVMValueError(f"expected DLPack version {DL_MAJOR}.x, got version {managed.major}.{managed.minor}")
    cdef Storage storage = view_tensor(&managed.tensor, managed.flags & DL_READ_ONLY, lease)
    storage.is_copy = managed.flags & DL_COPIED != 0
    return storage


cdef Storage import_capsule(capsule):
    # A capsule that is refused stays as it was, and its own destructor frees the tensor.
    cdef Lease lease = Lease()
    cdef Storage storage
    cdef DLManagedTensorVersioned* versioned
    cdef DLManagedTensor* legacy
    if PyCapsule_IsValid(capsule, VERSIONED):
        versioned = <DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, VERSIONED)
        storage = view_versioned(versioned, lease)
        # Another thread may have taken it meanwhile.
        if PyCapsule_IsValid(capsule, VERSIONED):
            PyCapsule_SetName(capsule, USED_VERSIONED)
            lease.versioned = versioned
            return storage
    elif PyCapsule_IsValid(capsule, LEGACY):
        legacy = <DLManagedTensor*>PyCapsule_GetPointer(capsule, LEGACY)
        storage = view_tensor(&legacy.tensor, False, lease)
        if PyCapsule_IsValid(capsule, LEGACY):
            PyCapsule_SetName(capsule, USED_LEGACY)
            lease.legacy = legacy
            storage.came_unflagged = True
            return storage
    if PyCapsule_IsValid(capsule, USED_LEGACY) or PyCapsule_IsValid(capsule, USED_VERSIONED):
        raise TVMValueError("expected a fresh DLPack capsule, got one already used: each can be consumed only once")
    cdef const char* name = PyCapsule_GetName(capsule)
    raise TVMTypeError(f"expected a DLPack capsule, got a capsule named {b'' if name == NULL else name!r}")


cdef DLPackExchangeAPI* exchange_api(type cls) except? NULL:
    """Return the table of C functions that a class of tensors offers, or null."""
    capsule = getattr(cls, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, EXCHANGE_API):
        return NULL
    cdef DLPackExchangeAPI* api = <DLPackExchangeAPI*>PyCapsule_GetPointer(capsule, EXCHANGE_API)
    while api != NULL and api.major != DL_MAJOR:
        api = api.older
    return api


cdef Storage import_managed(DLManagedTensorVersioned* managed):
    """Take over a tensor, which is deleted even if it is refused."""
    cdef Lease lease = Lease()
    lease.versioned = managed
    return view_versioned(managed, lease)


cdef Storage import_by_exchange(DLPackExchangeAPI* api, source):
    cdef DLManagedTensorVersioned* managed = NULL
    api.managed_from_object(<PyObject*>source, &managed)
    return import_managed(managed)


cdef bint has_writable_buffer(source):
    try:
        return not memoryview(source).readonly
    except (BufferError, TypeError, ValueError):
        return False


cdef tuple ask_for_capsule(source):
    """Return a capsule, and whether `source` refused to share its own memory. Old producers know fewer keywords."""
    version = (DL_MAJOR, DL_MINOR)
    try:
        return source.__dlpack__(max_version=version, copy=False), False
    except TypeError:
        pass
    except (BufferError, RuntimeError, ValueError):
        return source.__dlpack__(max_version=version), True
    try:
        return source.__dlpack__(max_version=version), False
    except TypeError:
        return source.__dlpack__(), False


cdef Storage import_by_method(source):
    if hasattr(source, "__dlpack_device__"):
        device_type, device_id = source.__dlpack_device__()
        check_device(device_type, device_id)
    capsule, is_copy = ask_for_capsule(source)
    if not PyCapsule_CheckExact(capsule):
        raise TVMTypeError(f"expected __dlpack__ to return a capsule, got {type(capsule).__name__}")
    cdef Storage storage = import_capsule(capsule)
    storage.is_copy |= is_copy
    # JAX's arrays are immutable, and only their buffers say so.
    if storage.came_unflagged and PyObject_CheckBuffer(source) and not has_writable_buffer(source):
        cnp.PyArray_CLEARFLAGS(storage.elements, cnp.NPY_ARRAY_WRITEABLE)
    return storage


cdef Storage import_tensor(source):
    # DLPack drops what torch keeps beside the memory: a gradient history, and a negation or conjugation not yet done.
    cdef bint read_only = False
    if hasattr(source, "resolve_neg"):
        read_only = source.requires_grad or source.is_neg() or source.is_conj()
        if read_only:
            source = source.detach().resolve_neg().resolve_conj()
    cdef DLPackExchangeAPI* api = exchange_api(type(source))
    cdef Storage storage = import_by_method(source) if api == NULL else import_by_exchange(api, source)
    if read_only or storage.is_copy:
        cnp.PyArray_CLEARFLAGS(storage.elements, cnp.NPY_ARRAY_WRITEABLE)
    return storage


cpdef Storage import_array(source):
    """View the memory of any array, or a copy if it lends nothing else. A capsule is consumed."""
    if isinstance(source, Storage):
        return source
    if cnp.PyArray_Check(source):
        if not cnp.PyArray_CheckExact(source):
            refuse_masked(source, "the array")
        return Storage(source, name_of(source.dtype))
    if PyCapsule_CheckExact(source):
        return import_capsule(source)
    try:
        if hasattr(source, "__dlpack__") or exchange_api(type(source)) != NULL:
            return import_tensor(source)
        if isinstance(source, np.generic):
            scalar = np.array(source)
            scalar.flags.writeable = False
            return import_array(scalar)
        if PyObject_CheckBuffer(source):
            return import_array(np.asarray(memoryview(source)))
    except (TVMError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0]
        device = f" on device {source.device}" if hasattr(source, "device") else ""
        raise TVMValueError(
            f"expected a dense array on the CPU, got a {type(source).__name__}{device} that cannot be shared: {reason}"
        ) from error
    raise TVMTypeError(f"expected an array (NumPy, DLPack or the buffer protocol), got {type(source).__name__}")
