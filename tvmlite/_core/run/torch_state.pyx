"""What torch keeps beside a tensor's memory, and DLPack leaves out: a negation not yet done, and a count of writes.

Each question to torch costs a good part of a whole call, so it is asked only when the answer can matter.
"""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

import sys
from weakref import ref


cdef extern from "Python.h":
    """
    /* The accessors of weak references differ from one version of Python to the next, and this field does not. */
    #define tvmlite_referent(reference) (((PyWeakReference*)(reference))->wr_object)
    """
    PyObject* referent "tvmlite_referent"(PyObject* reference)

    ctypedef struct PyInterpreterState
    ctypedef struct PyThreadState

    PyInterpreterState* PyInterpreterState_Get()
    PyThreadState* PyInterpreterState_ThreadHead(PyInterpreterState*)
    PyThreadState* PyThreadState_Next(PyThreadState*)

# torch's own, once an output has been a tensor.
cdef object tensor_class = None, increment_versions = None, nodes_recorded = None
cdef bint has_graphs = False


cdef bint is_negated(source, PyObject** last_plain) except -1:
    """Tell whether the memory holds the values negated. `last_plain` owns a weak reference to one that does not."""
    if last_plain[0] != NULL and referent(last_plain[0]) == <PyObject*>source:
        return False
    if not hasattr(source, "is_neg"):
        return False
    if source.is_neg():
        return True
    reference = ref(source)
    Py_INCREF(reference)
    Py_XDECREF(last_plain[0])
    last_plain[0] = <PyObject*>reference
    return False


cdef object version_incrementer(torch):
    """Return the quickest function that this release of torch has for a tuple of tensors, or None."""
    public = getattr(torch.autograd.graph, "increment_version", None)
    if public is None:
        return None
    try:
        torch._C._increment_version(())
    except (AttributeError, TypeError):
        return lambda tensors: [public(tensor) for tensor in tensors if not tensor.is_inference()]
    return torch._C._increment_version


cdef int look_up(type cls) except -1:
    global tensor_class, increment_versions, nodes_recorded
    # Whoever holds a tensor has imported torch.
    torch = sys.modules.get("torch")
    if torch is not None and issubclass(cls, torch.Tensor):
        increment_versions = version_incrementer(torch)
        nodes_recorded = getattr(torch.autograd, "_get_sequence_nr", None)
        tensor_class = torch.Tensor
    return 0


cdef bint may_have_graphs() except -1:
    global has_graphs
    # torch counts the nodes that each thread has recorded, and tells only that thread.
    cdef bint has_other_threads = PyThreadState_Next(PyInterpreterState_ThreadHead(PyInterpreterState_Get())) != NULL
    if not (has_graphs or has_other_threads):
        has_graphs = nodes_recorded is None or nodes_recorded() != 0
    return has_graphs or has_other_threads


cdef int report_write(output) except -1:
    """Tell autograd that `output` is overwritten, so that it refuses to take a gradient from what it saved of it."""
    if tensor_class is None:
        look_up(type(output))
    if increment_versions is not None and isinstance(output, tensor_class) and may_have_graphs():
        increment_versions((output,))
    return 0
