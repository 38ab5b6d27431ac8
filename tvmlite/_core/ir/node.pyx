"""The one layout that every IR node has, and the table that makes equal expressions one object.

A node is a kind, a type, children, and two fields for what is not a node. So one walk serves
expressions, statements and graphs, and the classes only give names to the children.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t, uint64_t

from tvmlite._core.ir.dtype cimport DType

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.hooks import hook

cdef extern from "Python.h":
    ctypedef object (*newfunc)(object, PyObject*, PyObject*)
    ctypedef struct TypeSlots "PyTypeObject":
        newfunc tp_new
        void* tp_vectorcall
    object PyObject_Call(object, PyObject*, PyObject*)

cdef enum:
    # Freeing nests no deeper than this before it defers.
    MAX_FREE_DEPTH = 200

cdef list CLASSES = [None] * <int>KIND_COUNT
cdef dict KINDS_OF = {}
cdef tuple NO_ARGUMENTS = ()
cdef uint64_t variables_made = 0
cdef int free_depth = 0
cdef list deferred = []

cdef size_t table_mask = 8191, table_used = 0
cdef PyObject** table = <PyObject**>PyMem_Calloc(table_mask + 1, sizeof(PyObject*))


@cython.no_gc
cdef class Node:
    """The base of expressions, statements and graph nodes. Nodes are immutable."""

    # Constructors accept a place in the user's source, and none keeps it.
    span = None

    def __dealloc__(self):
        global free_depth
        if self.key:
            forget(self)
        if free_depth >= MAX_FREE_DEPTH:
            deferred.extend([self.first, self.second, self.many, self._payload])
            return
        free_depth += 1
        self.first = self.second = self.many = self._payload = None
        if free_depth == 1:
            while deferred:
                deferred.pop()
        free_depth -= 1

    @property
    def _children(self):
        return children_of(self)

    def same_as(self, other):
        """Return whether `other` is this very node."""
        return self is other

    def __repr__(self):
        return hook("print")(self)

    def __reduce__(self):
        return hook("pickle_node")(self)

    def __copy__(self):
        return self

    def __deepcopy__(self, memo):
        return self


cdef newfunc allocate = (<TypeSlots*>Node).tp_new


@cython.no_gc
cdef class Record(Node):
    """The base of nodes that Python code defines. Records are never interned.

    Structural equality and hashing take a record apart into `_declared`, `_structure` and `_compared`.
    """

    # A variable stands for itself: `substitute` can replace it, and it matches by identity unless it is bound.
    _is_variable = False
    # One such record that is used twice differs from two equal ones.
    _is_dataflow = False

    def _assemble(self, tuple children, payload=None):
        """Set the fields. A subclass calls this once, from its constructor."""
        for item in children:
            if not isinstance(item, Node):
                raise TVMTypeError(f"{type(self).__name__} is built from IR nodes, got {type(item).__name__}")
        self.tag, self._payload = NAMED_OBJECT if self._is_variable else OBJECT, payload
        adopt(self, children)
        summarize(self)

    def _restore(self, tuple children, payload):
        """Set the fields from a pickle."""
        self._assemble(children, payload)

    def _declared(self):
        """Return the variables that this binds, which match by place."""
        return ()

    def _structure(self):
        """Return what matters besides the class and the children. The name of a variable does not."""
        return None if self._is_variable else self._payload

    def _compared(self):
        """Return what stands for the children."""
        return children_of(self)


cdef class Field:
    """A name that a class gives to a part of its nodes: `body = Child(2)`, or with its type `Child[Stmt](2)`."""

    cdef Py_ssize_t position

    def __init__(self, Py_ssize_t position):
        self.position = position

    def __set__(self, node, value):
        raise AttributeError(f"a {type(node).__name__} is immutable")

    def __delete__(self, node):
        raise AttributeError(f"a {type(node).__name__} is immutable")

    @classmethod
    def __class_getitem__(cls, item):
        return cls


cdef class Child(Field):
    """The child at a position, or None if the node has too few."""

    def __get__(self, Node node, owner):
        if node is None:
            return self
        return child(node, self.position) if self.position < node.count else None


cdef class Children(Field):
    """A list of the children from a position on."""

    def __get__(self, Node node, owner):
        return self if node is None else list(children_of(node)[self.position:])


cdef class PayloadItem(Field):
    """An item of a payload that is a tuple."""

    def __get__(self, Node node, owner):
        return self if node is None else node._payload[self.position]


@cython.final
@cython.no_gc
cdef class Op:
    """What a call calls. There is one object per name."""

    def __init__(self, str name, bint reads_memory=False, bint may_fail=False, bint has_effects=False):
        self.name, self.digest = name, text_digest(name)
        self.flags = READS_MEMORY * reads_memory | MAY_FAIL * may_fail | HAS_EFFECTS * has_effects

    def same_as(self, other):
        return self is other

    def __repr__(self):
        return f"Op({self.name})"


cdef object construct(object cls, PyObject* arguments, PyObject* keywords):
    return PyObject_Call(cls._create, arguments, keywords)


cdef int register_class(object cls, Kind kind) except -1:
    """Make `cls` the class of `kind`, and make `cls(...)` return `cls._create(...)`.

    A constructor must be able to return a node that exists, and an extension type cannot define `__new__`.
    """
    CLASSES[<int>kind] = cls
    (<TypeSlots*>cls).tp_new = construct
    (<TypeSlots*>cls).tp_vectorcall = NULL
    return 0


cdef object refuse(object cls, PyObject* arguments, PyObject* keywords):
    raise TVMTypeError(f"{cls.__name__} is only a base class: make a node of one of its subclasses")


cdef int register_abstract_class(object cls) except -1:
    """Make `cls(...)` an error. Such a node would have no kind."""
    (<TypeSlots*>cls).tp_new = refuse
    (<TypeSlots*>cls).tp_vectorcall = NULL
    return 0


cdef uint64_t kinds_of(object classes) except? 0:
    """Return the bits of the kinds that an instance of `classes`, a class or a tuple, may have."""
    cdef uint64_t bits = 0
    known = KINDS_OF.get(classes)
    if known is not None:
        return known
    for kind in range(<int>OBJECT):
        if CLASSES[kind] is not None and issubclass(CLASSES[kind], classes):
            bits |= kind_bit(<Kind><int>kind)
    for cls in classes if isinstance(classes, tuple) else (classes,):
        if issubclass(cls, Record) or cls is Node:
            bits |= kind_bit(OBJECT) | kind_bit(NAMED_OBJECT)
    KINDS_OF[classes] = bits
    return bits


cdef uint64_t text_digest(str text) except? 0:
    cdef uint64_t digest = len(text)
    cdef Py_UCS4 character
    for character in text:
        digest = mix(digest, <uint64_t>character)
    return digest


cdef inline void adopt(Node node, tuple children) noexcept:
    node.count = len(children)
    if node.count > 0:
        node.first = <Node>children[0]
    if node.count > 1:
        node.second = <Node>children[1]
    if node.count > 2:
        node.many = children


cdef inline int summarize(Node node) except -1:
    """Derive what a node knows of its subtree from its children, so that nothing descends to ask."""
    global variables_made
    cdef Node item
    cdef Py_ssize_t position
    cdef uint64_t digest = mix(node.tag + 1, node._bits)
    node.kinds = kind_bit(node.tag)
    if node.tag in (VAR, SIZE_VAR, NAMED_OBJECT):
        variables_made += 1
        node.variables = (<uint64_t>1) << (variables_made & 63)
    elif node.tag in (PRODUCER_LOAD, BUFFER_LOAD):
        node.flags = READS_MEMORY
    elif node.tag == CALL:
        node.flags = (<Op>node._payload).flags
        digest = mix(digest, (<Op>node._payload).digest)
    if node.tag in (STRING_IMM, VAR, SIZE_VAR):
        digest = mix(digest, text_digest(node._payload))
    for position in range(node.count):
        item = child(node, position)
        node.flags |= item.flags
        node.kinds |= item.kinds
        node.variables |= item.variables
        digest = mix(digest, item.digest)
    node.digest = digest
    return 0


cdef inline bint is_interned(Kind kind, object payload) noexcept:
    if kind == CALL:
        return not (<Op>payload).flags & HAS_EFFECTS
    return kind < REDUCE and kind not in (VAR, SIZE_VAR, SHUFFLE)


cdef inline uint64_t address(object thing) noexcept:
    return <uint64_t><size_t><PyObject*>thing


cdef int remember(Node node, uint64_t key) except -1:
    global table_used
    # Each step along a chain is a cache miss, so half the buckets are kept empty.
    if 2 * table_used > table_mask:
        grow_table()
    node.key, node.chain = key, table[key & table_mask]
    table[key & table_mask] = <PyObject*>node
    table_used += 1
    return 0


cdef int grow_table() except -1:
    global table, table_mask
    cdef size_t bucket, mask = 2 * table_mask + 1
    cdef PyObject* entry
    cdef PyObject** larger = <PyObject**>PyMem_Calloc(mask + 1, sizeof(PyObject*))
    if larger == NULL:
        raise MemoryError()
    for bucket in range(table_mask + 1):
        while table[bucket] != NULL:
            entry = table[bucket]
            table[bucket] = (<Node>entry).chain
            (<Node>entry).chain = larger[(<Node>entry).key & mask]
            larger[(<Node>entry).key & mask] = entry
    PyMem_Free(table)
    table, table_mask = larger, mask
    return 0


cdef void forget(Node node) noexcept:
    global table_used
    cdef PyObject** link = &table[node.key & table_mask]
    while link[0] != <PyObject*>node:
        link = &(<Node>link[0]).chain
    link[0] = node.chain
    table_used -= 1


cdef inline Node find_or_create(
    Kind kind, DType dtype, Node first, Node second, tuple many, object payload, int64_t bits
):
    cdef Node node
    cdef PyObject* entry
    cdef Py_ssize_t position, count = len(many) if many is not None else (first is not None) + (second is not None)
    cdef uint64_t near, key = 0
    if is_interned(kind, payload):
        # Operands made one after another, and consecutive constants, get neighbouring buckets, which the cache holds.
        near = (address(first) >> 7) + bits
        key = mix(mix(mix(address(dtype) + kind, address(payload)), near >> 6), address(second))
        for position in range(2, count):
            key = mix(key, address(many[position]))
        key = (key + (near & 63)) | (<uint64_t>1) << 63
        entry = table[key & table_mask]
        while entry != NULL:
            if (<Node>entry).key == key:
                node = <Node>entry
                if (
                    node.tag == kind and node._type is dtype and node._bits == bits and node._payload is payload
                    and node.count == count and node.first is first and node.second is second
                    and (many is None or same_items(node.many, many))
                ):
                    return node
            entry = (<Node>entry).chain
    node = <Node>allocate(CLASSES[<int>kind], <PyObject*>NO_ARGUMENTS, NULL)
    node.tag, node._type, node._payload, node._bits = kind, dtype, payload, bits
    node.first, node.second, node.many, node.count = first, second, many, count
    summarize(node)
    if key:
        remember(node, key)
    return node


cdef bint same_items(tuple these, tuple those) noexcept:
    cdef Py_ssize_t position
    for position in range(len(these)):
        if these[position] is not those[position]:
            return False
    return True


cdef Node make2(Kind kind, DType dtype, Node first, Node second, object payload, int64_t bits):
    return find_or_create(kind, dtype, first, second, None, payload, bits)


cdef Node make(Kind kind, DType dtype, tuple children, object payload, int64_t bits):
    cdef Py_ssize_t count = len(children)
    cdef Node first = <Node>children[0] if count > 0 else None
    cdef Node second = <Node>children[1] if count > 1 else None
    return find_or_create(kind, dtype, first, second, children if count > 2 else None, payload, bits)


cpdef tuple children_of(Node node):
    """Return the nodes that `node` is made of, in the order that node.pxd gives."""
    if node.count > 2:
        return node.many
    if node.count == 2:
        return node.first, node.second
    return (node.first,) if node.count else ()


def head_of(Node node not None):
    """Return a value that two nodes share if they differ only in their children and their types."""
    return type(node), node._payload, node._bits, node.count


cpdef Node with_children(Node node, tuple children):
    """Return `node` with other children, which must have the types of the old ones."""
    if len(children) == node.count and same_items(children, node._children):
        return node
    if node.tag < OBJECT:
        return make(node.tag, node._type, children, node._payload, node._bits)
    record = Record.__new__(type(node))
    record._assemble(children, node._payload)
    return record


def reads_memory(Node node not None):
    """Return whether `node` holds a load."""
    return (node.flags & READS_MEMORY) != 0


def may_fail(Node node not None):
    """Return whether `node` holds a run-time check inside an expression."""
    return (node.flags & MAY_FAIL) != 0


def has_effects(Node node not None):
    """Return whether `node` holds an opaque call, which must be neither merged, moved nor dropped."""
    return (node.flags & HAS_EFFECTS) != 0


def is_pure(Node node not None):
    """Return whether the value of `node` depends on its variables alone."""
    return node.flags == 0


@cython.final
cdef class NodeMap:
    """A dictionary keyed by node identity. A dict would confuse constants of equal value and different types."""

    def __dealloc__(self):
        cdef size_t slot
        if self.slots != NULL:
            for slot in range(2 * (self.mask + 1)):
                Py_XDECREF(self.slots[slot])
            PyMem_Free(self.slots)

    cdef PyObject* find(self, Node node) noexcept:
        if self.slots == NULL:
            return NULL
        return probe(self.slots, self.mask, <PyObject*>node)[1]

    cdef int put(self, Node node, object value) except -1:
        if 2 * self.used >= self.mask:
            grow_map(self)
        cdef PyObject** pair = probe(self.slots, self.mask, <PyObject*>node)
        cdef PyObject* previous = pair[1]
        if previous == NULL:
            Py_INCREF(node)
            self.used += 1
        Py_INCREF(value)
        pair[0], pair[1] = <PyObject*>node, <PyObject*>value
        Py_XDECREF(previous)
        return 0

    def get(self, Node node, default=None):
        cdef PyObject* value = self.find(node)
        return default if value == NULL else <object>value

    def __getitem__(self, Node node):
        cdef PyObject* value = self.find(node)
        if value == NULL:
            raise KeyError(type(node).__name__)
        return <object>value

    def __setitem__(self, Node node, value):
        self.put(node, value)

    def __contains__(self, Node node):
        return self.find(node) != NULL

    def __len__(self):
        return self.used

    @classmethod
    def __class_getitem__(cls, item):
        return cls


cdef inline PyObject** probe(PyObject** slots, size_t mask, PyObject* key) noexcept:
    """Return the key and value pair that holds `key`, or the empty one where it belongs."""
    cdef size_t slot = mix(0, <size_t>key) & mask
    while slots[2 * slot] != NULL and slots[2 * slot] != key:
        slot = (slot + 1) & mask
    return slots + 2 * slot


cdef int grow_map(NodeMap entries) except -1:
    cdef size_t slot, mask = 4 * entries.mask + 3 if entries.mask else 31
    cdef PyObject** pair
    cdef PyObject** slots = <PyObject**>PyMem_Calloc(2 * (mask + 1), sizeof(PyObject*))
    if slots == NULL:
        raise MemoryError()
    for slot in range(entries.mask + 1 if entries.slots != NULL else 0):
        if entries.slots[2 * slot] != NULL:
            pair = probe(slots, mask, entries.slots[2 * slot])
            pair[0], pair[1] = entries.slots[2 * slot], entries.slots[2 * slot + 1]
    PyMem_Free(entries.slots)
    entries.slots, entries.mask = slots, mask
    return 0
