"""Lends our arrays to other libraries: in DLPack capsules, and through DLPack's C exchange API."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_Destructor, PyCapsule_New
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free

from tvmlite._core.run.dlpack cimport import_managed
from tvmlite._core.run.dlpack_abi cimport (
    DL_COPIED, DL_CPU, DL_MAJOR, DL_MINOR, DL_READ_ONLY, EXCHANGE_API, LEGACY, VERSIONED, DLManagedTensor,
    DLManagedTensorVersioned, DLPackExchangeAPI, DLTensor, SetError,
)
from tvmlite._core.run.storage cimport Storage

from tvmlite._core.array_types import NAMES, STORED_AS
from tvmlite._core.errors import TVMError
from tvmlite._core.run.staging import aligned_empty

cnp.import_array()


cdef extern from "Python.h":
    # A destructor gets an object with no references left, which Cython must not count.
    bint capsule_is "PyCapsule_IsValid"(PyObject*, const char*)
    void* capsule_content "PyCapsule_GetPointer"(PyObject*, const char*)
    bint Py_IsInitialized() nogil


class TVMBufferError(TVMError, BufferError):
    """An array cannot be exported as asked. The array API standard wants a BufferError."""


cdef void drop_export(void* managed, void* elements) noexcept nogil:
    # A consumer may call this from any thread, and even after Python has shut down.
    free(managed)
    if Py_IsInitialized():
        with gil:
            Py_XDECREF(<PyObject*>elements)


cdef void delete_legacy(DLManagedTensor* managed) noexcept nogil:
    drop_export(managed, managed.manager)


cdef void delete_versioned(DLManagedTensorVersioned* managed) noexcept nogil:
    drop_export(managed, managed.manager)


cdef void destroy_capsule(PyObject* capsule) noexcept:
    if capsule_is(capsule, LEGACY):
        delete_legacy(<DLManagedTensor*>capsule_content(capsule, LEGACY))
    elif capsule_is(capsule, VERSIONED):
        delete_versioned(<DLManagedTensorVersioned*>capsule_content(capsule, VERSIONED))


cdef DLManagedTensorVersioned* export_managed(Storage storage) except NULL:
    cdef cnp.ndarray elements = storage.elements
    cdef int axis, rank = elements.ndim - (storage.lanes > 1)
    cdef int64_t unit = cnp.PyArray_ITEMSIZE(elements) * storage.lanes
    for axis in range(rank):
        if elements.shape[axis] > 1 and elements.strides[axis] % unit:
            raise TVMBufferError(f"DLPack needs strides of whole elements, got {(<object>elements).strides} bytes")
    # One allocation holds the tensor, then its shape, then its strides.
    cdef size_t size = sizeof(DLManagedTensorVersioned) + 2 * rank * sizeof(int64_t)
    cdef DLManagedTensorVersioned* managed = <DLManagedTensorVersioned*>calloc(1, size)
    if managed == NULL:
        raise MemoryError()
    cdef int64_t* shape = <int64_t*>(managed + 1)
    for axis in range(rank):
        shape[axis], shape[rank + axis] = elements.shape[axis], elements.strides[axis] // unit
    managed.major, managed.minor = DL_MAJOR, DL_MINOR
    managed.manager, managed.deleter = <void*>elements, delete_versioned
    managed.flags = 0 if cnp.PyArray_ISWRITEABLE(elements) else DL_READ_ONLY
    managed.tensor = DLTensor(
        elements.data, DL_CPU, 0, rank, storage.key & 0xff, storage.key >> 8, storage.lanes, shape, shape + rank, 0
    )
    Py_INCREF(elements)
    return managed


def export_capsule(Storage storage not None, bint versioned, bint copied=False):
    """Return a DLPack capsule that shares the memory of `storage`."""
    if not (versioned or storage.came_unflagged or cnp.PyArray_ISWRITEABLE(storage.elements)):
        raise TVMBufferError("a read-only array needs a capsule with the read-only flag: pass max_version=(1, 0)")
    cdef DLManagedTensorVersioned* managed = export_managed(storage)
    cdef DLManagedTensor legacy
    if versioned:
        managed.flags |= DL_COPIED if copied else 0
    else:
        # The legacy structure is the smaller, so it fits before the shape.
        legacy = DLManagedTensor(managed.tensor, managed.manager, delete_legacy)
        (<DLManagedTensor*>managed)[0] = legacy
    return PyCapsule_New(managed, VERSIONED if versioned else LEGACY, <PyCapsule_Destructor>destroy_capsule)


cdef int allocate(DLTensor* like, DLManagedTensorVersioned** result, void* context, SetError fail) noexcept with gil:
    name = NAMES.get(like.code | like.bits << 8)
    if name is None or like.lanes == 0 or like.device_type != DL_CPU:
        fail(context, "ValueError", "tvmlite allocates only arrays of known types, on the CPU")
        return -1
    shape = [like.shape[axis] for axis in range(like.ndim)]
    if like.lanes > 1:
        shape.append(like.lanes)
    try:
        result[0] = export_managed(Storage(aligned_empty(shape, STORED_AS[name]), name, like.lanes))
    except (TVMError, MemoryError) as error:
        message = str(error).encode()
        fail(context, "MemoryError", message)
        return -1
    return 0


cdef int managed_from_object(PyObject* source, DLManagedTensorVersioned** result) except -1:
    result[0] = export_managed(<Storage?>source)
    return 0


cdef int managed_to_object(DLManagedTensorVersioned* managed, PyObject** result) except -1:
    array = make_array(import_managed(managed))
    Py_INCREF(array)
    result[0] = <PyObject*>array
    return 0


cdef int current_stream(int32_t device_type, int32_t device_id, void** stream) noexcept nogil:
    stream[0] = NULL
    return 0


# The optional `tensor_from_object` is left out: it cannot say that an array is read-only.
cdef DLPackExchangeAPI api = DLPackExchangeAPI(
    DL_MAJOR, DL_MINOR, NULL, allocate, managed_from_object, managed_to_object, NULL, current_stream
)
cdef object make_array = None


def exchange_capsule(from_storage):
    """Return the `__dlpack_c_exchange_api__` of our one array class, whose instances `from_storage` makes."""
    global make_array
    make_array = from_storage
    return PyCapsule_New(&api, EXCHANGE_API, NULL)
