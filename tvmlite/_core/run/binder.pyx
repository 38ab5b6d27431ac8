"""Turns a Python call into a kernel launch: checks the arguments, solves the symbolic sizes, and fills the slots.

Contiguous arrays that do not overlap take a path that makes no Python object. Others are copied.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_Clear
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t

from tvmlite._core.native cimport Slot
from tvmlite._core.run.binding cimport NO_SYMBOL, UNBOUND, Call, Param, Size, View, bind, is_aligned, suggest, value_of
from tvmlite._core.run.dlpack cimport exchange_api, import_array
from tvmlite._core.run.dlpack_abi cimport DL_CPU, DLPackExchangeAPI, DLTensor
from tvmlite._core.run.launch cimport Entry
from tvmlite._core.run.layouts cimport bind_strides, copy_for, has_layout, may_overlap
from tvmlite._core.run.scalars cimport read_scalar, scalar_type
from tvmlite._core.run.storage cimport Storage
from tvmlite._core.run.torch_state cimport is_negated, report_write

import numpy as np

from tvmlite._core.array_types import KEYS, NAMES, STORED_AS, is_in_numpy, refuse_masked, split_lanes
from tvmlite._core.errors import TVMError, TVMTypeError, TVMValueError
from tvmlite._core.run.staging import repeats_elements

cnp.import_array()


cdef extern from "Python.h":
    ctypedef struct TypeSlots "PyTypeObject":
        Py_ssize_t tp_vectorcall_offset
        unsigned long tp_flags
    unsigned long Py_TPFLAGS_HAVE_VECTORCALL
    Py_ssize_t PyVectorcall_NARGS(size_t)
    PyObject** PySequence_Fast_ITEMS(object)

cdef enum:
    # A call with more parameters or symbols than this keeps them on the heap.
    ON_STACK = 32

# The key of each of NumPy's own types, by type number. Others have 0.
cdef int NUMPY_KEYS[32]
for name, stored_as in STORED_AS.items():
    if is_in_numpy(name):
        NUMPY_KEYS[stored_as.num] = KEYS[name]
NUMPY_KEYS[np.dtype(np.longlong).num], NUMPY_KEYS[np.dtype(np.ulonglong).num] = KEYS["int64"], KEYS["uint64"]

# The last class seen to offer DLPack's C exchange API.
cdef type exchanging_class = None
cdef DLPackExchangeAPI* exchange = NULL


cdef inline void read_numpy(cnp.ndarray array, int key, View* view) noexcept:
    cdef int flags = cnp.PyArray_FLAGS(array)
    view.data = cnp.PyArray_BYTES(array)
    view.shape = <int64_t*>cnp.PyArray_DIMS(array)
    view.rank = cnp.PyArray_NDIM(array)
    view.key = key
    view.writable = flags & cnp.NPY_ARRAY_WRITEABLE
    view.contiguous = flags & cnp.NPY_ARRAY_C_CONTIGUOUS


cdef bint read_by_exchange(source, Param* param, View* view) except -1:
    """Read a tensor of the plainest kind in place. All else, and every error, is left to `import_array`."""
    global exchanging_class, exchange
    cdef DLPackExchangeAPI* api = exchange
    if type(source) is not exchanging_class:
        api = exchange_api(type(source))
        if api == NULL or api.tensor_from_object == NULL:
            return False
        exchanging_class, exchange = type(source), api
    # This function of the API gives no read-only flag. torch has none to give, and asks about gradients instead.
    if param.writes and getattr(source, "requires_grad", None) is not False:
        return False
    if is_negated(source, &param.last_plain):
        return False
    cdef DLTensor tensor
    if api.tensor_from_object(<PyObject*>source, &tensor) != 0:
        PyErr_Clear()
        return False
    cdef int64_t count = 1
    cdef int axis
    for axis in reversed(range(tensor.ndim)):
        if tensor.strides != NULL and tensor.shape[axis] != 1 and tensor.strides[axis] != count:
            return False
        count *= tensor.shape[axis]
    if tensor.device_type != DL_CPU or tensor.lanes != 1 or tensor.data == NULL or count == 0:
        return False
    view.data = <char*>tensor.data + tensor.byte_offset
    view.shape, view.rank, view.key = tensor.shape, tensor.ndim, tensor.code | tensor.bits << 8
    view.writable = view.contiguous = True
    return True


cdef Storage storage_of(source, View* view):
    if view.storage == NULL:
        storage = import_array(source)
        Py_INCREF(storage)
        view.storage = <PyObject*>storage
    return <Storage>view.storage


cdef inline int read_array(Call* call, source, Param* param, View* view) except -1:
    cdef unsigned type_number
    if cnp.PyArray_Check(source):
        if not cnp.PyArray_CheckExact(source):
            refuse_masked(source, "the array")
        type_number = cnp.PyArray_TYPE(<cnp.ndarray>source)
        if type_number < 32 and NUMPY_KEYS[type_number] == param.key and cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>source):
            read_numpy(<cnp.ndarray>source, param.key, view)
            return 0
    elif not isinstance(source, Storage):
        call.writes_to_others |= param.writes
        if read_by_exchange(source, param, view) and view.key == param.key:
            return 0
    cdef Storage storage = storage_of(source, view)
    read_numpy(storage.elements, storage.key, view)
    view.writable = view.writable and not storage.is_copy
    return 0


cdef Size* declare_sizes(sizes, int lanes) except NULL:
    cdef Size* declared = <Size*>PyMem_Calloc(len(sizes) + 1, sizeof(Size))
    if declared == NULL:
        raise MemoryError()
    for axis, size in enumerate((*sizes, lanes)):
        declared[axis] = Size(0, size.index) if hasattr(size, "index") else Size(size, NO_SYMBOL)
    return declared


cdef int declare(Param* param, declared) except -1:
    param.is_array = hasattr(declared, "shape")
    if not param.is_array:
        param.dtype = <PyObject*>declared.dtype
        param.symbol = NO_SYMBOL if declared.symbol is None else declared.symbol
        # Sizes are exact in 64 bits, whatever type their variables report.
        param.scalar = scalar_type(declared.dtype if declared.symbol is None else "int64")
        return 0
    element, param.lanes = split_lanes(declared.dtype)
    param.key, param.element_bytes = KEYS[element], STORED_AS[element].itemsize
    param.writes, param.broadcast = declared.writes, declared.broadcast
    param.rank = len(declared.shape) + (param.lanes > 1)
    param.shape = declare_sizes(declared.shape, param.lanes)
    if declared.strides is not None:
        param.strides = declare_sizes(declared.strides, param.lanes)
    return 0


cdef class Binder:
    """A kernel as a Python callable. A subclass supplies `_link`, which returns the Entry before the first launch."""

    cdef void* vectorcall
    cdef readonly object _signature
    cdef Entry entry
    cdef Param* params
    cdef int param_count, symbol_count

    def __cinit__(self):
        self.vectorcall = <void*>vectorcall

    def __init__(self, signature):
        assert self.params == NULL, "a running call may be using the old parameters"
        self.params = <Param*>PyMem_Calloc(len(signature.params) + 1, sizeof(Param))
        if self.params == NULL:
            raise MemoryError()
        self._signature = signature
        self.param_count, self.symbol_count = len(signature.params), len(signature.symbols)
        for index, declared in enumerate(signature.params):
            declare(&self.params[index], declared)

    def __dealloc__(self):
        for index in range(self.param_count):
            PyMem_Free(self.params[index].shape)
            PyMem_Free(self.params[index].strides)
            Py_XDECREF(self.params[index].last_plain)
        PyMem_Free(self.params)

    def __call__(self, *args, **keywords):
        if keywords:
            self.refuse_keywords(keywords)
        self.call(PySequence_Fast_ITEMS(args), len(args))

    @cython.final
    cdef int call(self, PyObject** args, Py_ssize_t count) except -1:
        cdef View views[ON_STACK]
        cdef Slot slots[2 * ON_STACK]
        cdef int bound_by[ON_STACK]
        cdef Call call = Call(args, &views[0], &slots[0], &slots[0] + count, &bound_by[0], 0, False, 0)
        cdef int index
        if count != self.param_count:
            self.refuse_count(count)
        if self.entry is None:
            entry = self._link()
            # Another thread may have linked meanwhile, and be running its entry.
            self.entry = self.entry or entry
        if count > ON_STACK or self.symbol_count > ON_STACK:
            heap = bytearray(count * sizeof(View) + (count + 2 * self.symbol_count) * sizeof(Slot))
            call.views = <View*><char*>heap
            call.slots = <Slot*>(call.views + count)
            call.sizes = call.slots + count
            call.bound_by = <int*>(call.sizes + self.symbol_count)
        try:
            try:
                copies = None if self.read_arguments(&call) else self.arrange(&call)
            except TVMError as error:
                name = self._signature.params[call.current].name
                raise type(error)(f"{self._signature.name}: argument {name!r}: {error}") from error.__cause__
            if call.writes_to_others:
                self.report_writes(args)
            if self.entry.calls_python:
                self.entry.run(call.slots, self.arrays_in_use(&call, copies))
            else:
                self.entry.run(call.slots, None)
            if copies is not None:
                for original, copy, is_output in copies:
                    if is_output:
                        np.copyto(original, copy)
        finally:
            for index in range(call.visited):
                Py_XDECREF(call.views[index].storage)
        return 0

    cdef int report_writes(self, PyObject** args) except -1:
        cdef int index
        for index in range(self.param_count):
            if self.params[index].writes:
                report_write(<object>args[index])
        return 0

    cdef list arrays_in_use(self, Call* call, list copies):
        cdef list arrays = [copy for _, copy, _ in copies or ()]
        cdef int index
        for index in range(self.param_count):
            if self.params[index].is_array:
                arrays.append(storage_of(<object>call.args[index], &call.views[index]).elements)
        return arrays

    @cython.final
    cdef bint read_arguments(self, Call* call) except -1:
        """Check every argument, and tell whether the kernel can run on the slots as they now are."""
        cdef Param* param
        cdef View* view
        cdef Size size
        cdef int index
        cdef bint ready = True
        for index in range(self.symbol_count):
            call.sizes[index].i, call.bound_by[index] = 0, UNBOUND
        for index in range(self.param_count):
            param, view = &self.params[index], &call.views[index]
            view.storage, view.data, view.end = NULL, NULL, NULL
            call.current, call.visited = index, index + 1
            if param.is_array:
                read_array(call, <object>call.args[index], param, view)
                self.check_array(call, param, view)
                call.slots[index].p = view.data
                ready = ready and view.contiguous and param.strides == NULL and is_aligned(view.data, param)
            else:
                read_scalar(<object>call.args[index], &param.scalar, <str>param.dtype, &call.slots[index])
                size = Size(call.slots[index].i, param.symbol)
                if not bind(call, &size, size.value):
                    raise TVMValueError(f"expected {self.explain(call, &size)}, got {size.value}")
        return ready and not self.outputs_overlap(call.views)

    @cython.final
    cdef inline int check_array(self, Call* call, Param* param, View* view) except -1:
        if view.key != param.key or view.rank != param.rank or (param.writes and not view.writable):
            self.refuse_array(call, param, view)
        cdef int64_t size = param.element_bytes
        cdef int axis
        for axis in range(param.rank):
            if param.broadcast and view.shape[axis] == 1 and (param.lanes == 1 or axis < param.rank - 1):
                suggest(call, &param.shape[axis], 1)
            elif not bind(call, &param.shape[axis], view.shape[axis]):
                self.refuse_extent(call, param, view, axis)
            size *= view.shape[axis]
        view.end = view.data + size
        return 0

    @cython.final
    cdef inline bint outputs_overlap(self, View* views) noexcept:
        cdef int output, other
        for output in range(self.param_count):
            if self.params[output].writes:
                for other in range(self.param_count):
                    if views[other].data < views[output].end and views[output].data < views[other].end:
                        if other != output:
                            return True
        return False

    @cython.final
    cdef list arrange(self, Call* call):
        """Bind strides, and copy each array that is laid out wrongly or would be overwritten while it is read.

        Returns (original, copy, whether to copy back) for each.
        """
        cdef Param* param
        cdef cnp.ndarray array
        cdef int index
        arrays, outputs, copies = {}, {}, []
        for index in range(self.param_count):
            call.current, param = index, &self.params[index]
            if param.is_array:
                arrays[index] = storage_of(<object>call.args[index], &call.views[index]).elements
                if param.writes:
                    self.check_output(call, param, arrays[index], outputs)
                    outputs[index] = arrays[index]
        # Outputs go first: one that is copied overlaps nothing any more.
        for index in [*outputs, *[index for index in arrays if index not in outputs]]:
            call.current, param, array = index, &self.params[index], arrays[index]
            overwritten = not param.writes and any([may_overlap(array, output) for output in outputs.values()])
            if overwritten or not has_layout(call, param, array):
                array = copy_for(call, param, array)
                copies.append((arrays[index], array, param.writes))
                outputs.pop(index, None)
            if param.strides != NULL:
                bind_strides(call, param, array)
            call.slots[index].p = array.data
        return copies

    cdef int check_output(self, Call* call, Param* param, array, dict earlier) except -1:
        cdef int axis
        for axis in range(param.rank):
            if param.broadcast and array.shape[axis] == 1 and value_of(call, &param.shape[axis]) > 1:
                self.refuse_extent(call, param, &call.views[call.current], axis)
        if not cnp.PyArray_IS_C_CONTIGUOUS(array) and repeats_elements(array.shape, array.strides, array.itemsize):
            raise TVMValueError(
                "expected an output whose elements do not overlap, got a broadcast or self-overlapping view "
                f"of shape {array.shape} with byte strides {array.strides}"
            )
        for index, output in earlier.items():
            if may_overlap(array, output) and np.shares_memory(array, output):
                name = self._signature.params[index].name
                raise TVMValueError(f"expected an output with memory of its own, got one that overlaps output {name!r}")
        return 0

    cdef str explain(self, Call* call, Size* size):
        if size.symbol == NO_SYMBOL:
            return str(size.value)
        source = self._signature.params[call.bound_by[size.symbol]].name
        return f"{value_of(call, size)} ({self._signature.symbols[size.symbol]}, as argument {source!r} set it)"

    cdef str compare_shapes(self, Param* param, View* view):
        expected = [
            str(size.value) if size.symbol == NO_SYMBOL else self._signature.symbols[size.symbol]
            for size in param.shape[:param.rank]
        ]
        got = tuple([view.shape[axis] for axis in range(view.rank)])
        return f"expected shape ({', '.join(expected)}{',' if param.rank == 1 else ''}), got {got}"

    cdef int refuse_extent(self, Call* call, Param* param, View* view, int axis) except -1:
        expected = self.explain(call, &param.shape[axis])
        raise TVMValueError(
            f"{self.compare_shapes(param, view)}: axis {axis} must have length {expected}, not {view.shape[axis]}"
        )

    cdef int refuse_array(self, Call* call, Param* param, View* view) except -1:
        if view.key != param.key:
            raise TVMTypeError(f"expected dtype {self._signature.params[call.current].dtype}, got {NAMES[view.key]}")
        if view.rank != param.rank:
            raise TVMValueError(f"expected rank {param.rank}, got rank {view.rank}: {self.compare_shapes(param, view)}")
        if getattr(<object>call.args[call.current], "requires_grad", False):
            raise TVMValueError(
                "expected an output that autograd does not track, got a tensor that requires gradients "
                "(requires_grad=True): pass tensor.detach()"
            )
        if view.storage != NULL and (<Storage>view.storage).is_copy:
            raise TVMValueError("expected an output that shares its memory, got an array that lends only a copy")
        raise TVMValueError("expected a writable array for an output, got a read-only one")

    cdef int refuse_count(self, Py_ssize_t count) except -1:
        names = ", ".join([param.name for param in self._signature.params])
        expected = "1 argument" if self.param_count == 1 else f"{self.param_count} arguments"
        raise TVMTypeError(f"{self._signature.name}: expected {expected} ({names}), got {count}")

    cdef int refuse_keywords(self, names) except -1:
        raise TVMTypeError(f"{self._signature.name}: expected arguments by position, got {', '.join(names)} by name")


cdef object vectorcall(PyObject* binder, PyObject** args, size_t count, PyObject* keywords):
    if keywords != NULL and len(<tuple>keywords):
        (<Binder>binder).refuse_keywords(<tuple>keywords)
    (<Binder>binder).call(args, PyVectorcall_NARGS(count))


def fast_calls(type cls not None):
    """Let Python call a subclass of Binder without packing its arguments in a tuple. A class decorator."""
    # Cython cannot declare these slots, and before Python 3.12 a subclass would not inherit the flag.
    cdef Binder sample = Binder.__new__(cls)
    (<TypeSlots*>cls).tp_vectorcall_offset = <char*>&sample.vectorcall - <char*><PyObject*>sample
    (<TypeSlots*>cls).tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL
    return cls
