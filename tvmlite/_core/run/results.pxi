# The arrays that a run gives, and the memory behind them. A part of `vm.pyx`.

from weakref import ref


cdef enum:
    LARGEST_COPIED = 4096  # Copying a result this small is cheaper than lending its block.


@cython.final
cdef class DepotOwner:
    cdef Depot depot

    def __dealloc__(self):
        depot_close(&self.depot)


@cython.final
@cython.no_gc
cdef class Memory:
    """The base of an array whose block has left its pool."""

    cdef Block* block
    cdef DepotOwner owner

    def __dealloc__(self):
        if self.block != NULL:
            depot_put(&self.owner.depot, self.block)


cdef cnp.ndarray new_array(cnp.dtype dtype, int rank, cnp.npy_intp* shape, cnp.npy_intp* strides, void* data, base):
    """Return an array on the `data` that `base` keeps alive. Without `data` it gets memory of its own."""
    cdef int flags = 0 if data == NULL else cnp.NPY_ARRAY_WRITEABLE
    Py_INCREF(dtype)  # The array takes over a reference.
    try:
        array = PyArray_NewFromDescr(<PyTypeObject*>cnp.ndarray, dtype, rank, shape, strides, data, flags, NULL)
    except ValueError as error:
        raise TVMError(f"cannot return a tensor of shape {[shape[axis] for axis in range(rank)]}: {error}") from None
    if data != NULL:
        cnp.set_array_base(array, base)
    return array


cdef int64_t bytes_of(const Slot* tensor, cnp.dtype dtype, int rank) noexcept:
    cdef int64_t size = dtype.itemsize
    for axis in range(rank):
        size *= tensor[1 + axis].i
    return size


cdef Memory take_memory(Run* run, Slot* tensor, int64_t size, DepotOwner owner):
    cdef Memory memory = Memory.__new__(Memory)
    memory.owner, memory.block = owner, vm_take_result(run, tensor, size)
    if memory.block == NULL:
        raise MemoryError()
    return memory


cdef cnp.ndarray take_result(Run* run, Slot* tensor, cnp.dtype dtype, int rank, DepotOwner owner):
    """Return a result as an array that shares memory with nothing else."""
    cdef int64_t size = bytes_of(tensor, dtype, rank)
    cdef cnp.npy_intp* shape = <cnp.npy_intp*>(tensor + 1)
    if size > LARGEST_COPIED:
        memory = take_memory(run, tensor, size, owner)
        return new_array(dtype, rank, shape, NULL, tensor.p, memory)
    array = new_array(dtype, rank, shape, NULL, NULL, None)
    memcpy(cnp.PyArray_DATA(array), tensor.p, size)
    return array


@cython.final
@cython.no_gc
cdef class Version:
    """A cache at one length. It lives for as long as the array that the caller was given, or any view of that.

    That array's base is a twin of it, whose base is this. NumPy makes the twin the base of each view, so they can be
    counted. A version that was extended in place shares memory with the next, and both are read-only until one dies.
    """

    cdef Memory memory
    cdef int axis
    cdef int64_t capacity
    # Weak references: to the array, to the version that it was made from, and to the one that shares its memory.
    cdef object array, older, partner
    # How many references there were to the older version's array, in the call that took it.
    cdef Py_ssize_t older_holders
    cdef bint is_shared, was_writeable
    cdef object __weakref__

    def __dealloc__(self):
        partner = None if self.partner is None else self.partner()
        if partner is not None:
            (<Version>partner).stop_sharing()

    cdef bint is_on_its_way(self, cnp.ndarray array):
        """Return whether the caller passes it on as it did the older one, which it then let go."""
        if self.older is None or self.older() is not None:
            return False
        return Py_REFCNT(array) <= self.older_holders and cnp.PyArray_BASE(array).ob_refcnt == 1

    cdef void share_with(self, Version partner):
        cdef cnp.ndarray array = self.array()
        self.partner, self.is_shared, self.was_writeable = ref(partner), True, cnp.PyArray_ISWRITEABLE(array)
        cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
        cnp.PyArray_CLEARFLAGS(<cnp.ndarray>cnp.PyArray_BASE(array), cnp.NPY_ARRAY_WRITEABLE)

    cdef void stop_sharing(self) noexcept:
        array = self.array()
        self.partner, self.is_shared = None, False
        if array is not None and twin_of(array) is not None:
            cnp.PyArray_ENABLEFLAGS(twin_of(array), cnp.NPY_ARRAY_WRITEABLE)
            cnp.PyArray_ENABLEFLAGS(array, cnp.NPY_ARRAY_WRITEABLE if self.was_writeable else 0)


cdef cnp.ndarray twin_of(cnp.ndarray array):
    cdef PyObject* base = cnp.PyArray_BASE(array)
    return <cnp.ndarray>base if base != NULL and cnp.PyArray_CheckExact(<object>base) else None


cdef Version version_of(cnp.ndarray array, int axis):
    """Return the version of a cache along `axis` that `array` is, just as it was given out, or None."""
    twin = twin_of(array)
    if twin is None or cnp.PyArray_BASE(twin) == NULL or type(<object>cnp.PyArray_BASE(twin)) is not Version:
        return None
    cdef Version version = <Version>cnp.PyArray_BASE(twin)
    cdef size_t size = array.ndim * sizeof(cnp.npy_intp)
    if version.axis != axis or version.array() is not array or array.ndim != twin.ndim:
        return None
    return None if memcmp(array.shape, twin.shape, size) or memcmp(array.strides, twin.strides, size) else version


@cython.final
cdef class Growth:
    """One cache in one call: what the machine may do with the input, and then the output."""

    cdef Cache* cache
    cdef int axis
    cdef Version given
    cdef Py_ssize_t holders
    cdef bint is_claimed

    cdef void begin(self, Cache* cache, cnp.ndarray array, int axis):
        self.cache, self.axis, self.given = cache, axis, version_of(array, axis)
        if self.given is None:
            return
        self.holders = Py_REFCNT(array)
        cache.capacity, cache.wants_room = self.given.capacity, self.given.is_on_its_way(array)
        # The GIL decides between threads that branch from one version.
        self.is_claimed = cache.may_extend = cache.wants_room and not self.given.is_shared
        self.given.is_shared |= self.is_claimed

    cdef cnp.ndarray result(self, Run* run, Slot* tensor, cnp.dtype dtype, int rank, DepotOwner owner):
        """Return the filled part of `tensor`, whose extent is the capacity."""
        cdef Version version = Version.__new__(Version)
        cdef bint is_extended = self.cache.may_extend
        version.axis, version.capacity, version.older_holders = self.axis, tensor[1 + self.axis].i, self.holders
        version.older = None if self.given is None else ref(self.given)
        if is_extended:
            version.memory = self.given.memory
        else:
            version.memory = take_memory(run, tensor, bytes_of(tensor, dtype, rank), owner)
        cdef cnp.npy_intp* shape = <cnp.npy_intp*>(tensor + 1)
        whole = new_array(dtype, rank, shape, NULL, tensor.p, version)
        shape[self.axis] = self.cache.length
        twin = new_array(dtype, rank, shape, whole.strides, tensor.p, version)
        array = new_array(dtype, rank, shape, whole.strides, tensor.p, twin)
        version.array = ref(array)
        if is_extended:
            self.is_claimed = False
            self.given.share_with(version)
            version.share_with(self.given)
        return array

    cdef void end(self) noexcept:
        if self.is_claimed:
            self.given.is_shared = False
        self.given = None
