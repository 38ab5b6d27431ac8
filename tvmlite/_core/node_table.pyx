"""Pickles of IR: a flat table whose rows are calls of one public function, `tvmlite.ir.restore`.

Each node and each `Portable` is an object of the pickle, so the pickler's own memo keeps identity and sharing, even
between values that reach it separately. The first one that the pickler meets becomes a table of all that it leads to:
the portables, empty; the nodes, children first; and the attributes of the portables. So no row leads the pickler
more than one step down, however deep the IR is. A class may list in `_caches` the attributes that need no saving.
"""

from tvmlite._core cimport node as kinds
from tvmlite._core.dtype cimport DType, get_dtype
from tvmlite._core.node cimport Kind, Node, NodeMap, Op, kinds_of, make

import copy
import copyreg
import enum
import sys
import threading
import weakref
from functools import cache
from importlib import import_module

from tvmlite._core import dtype as types
from tvmlite._core.calls import get_op
from tvmlite._core.errors import TVMValueError
from tvmlite._core.node import Record
from tvmlite._core.portable import Immutable, Portable, Singleton

cdef extern from *:
    int lowest_bit "__builtin_ctzll"(unsigned long long)

VERSION = 1
# A pickle knows a class by its name and by the public module that loads it.
cdef dict PUBLIC_MODULES = {
    "_core": "tir", "_te": "te", "_ops": "topi", "_graph": "relay", "_deploy": "relay", "_frontends": "relay",
}
cdef object current = threading.local()


cdef class Session:
    """What one pickler has been given so far. It lives as long as that pickler's memo, which holds it.

    It only saves work: where it is wrong, as when two picklers take turns, the pickler asks again.
    """

    cdef NodeMap written  # by identity, which is all that a NodeMap reads of a key; False while only listed
    cdef object __weakref__

    def __cinit__(self):
        self.written = NodeMap()

    def __reduce__(self):
        return tuple, ()


cdef class Announcement:
    """A row that says which object comes next. Only then may one be saved without its attributes."""

    cdef object item

    def __cinit__(self, item):
        self.item = item

    def __reduce__(self):
        current.announced = self.item
        return tuple, ()


cdef Session session_for(object item):
    cdef Session session = current.session() if hasattr(current, "session") else None
    # A pickler asks for an object once, so a second request comes from another pickler.
    if session is None or (session.written.find(<Node>item) != NULL and <object>session.written.find(<Node>item)):
        session = Session()
        current.session = weakref.ref(session)
    return session


cdef str public_module(object cls):
    package, _, rest = cls.__module__.partition(".")
    return PUBLIC_MODULES.get(rest.partition(".")[0]) if package == "tvmlite" else None


@cache
def class_key(cls):
    """Return what stands for a class in a pickle. A user's own subclass stands for itself."""
    module = public_module(cls)
    return cls if module is None else f"{module}.{cls.__name__}"


@cache
def find_class(key):
    if isinstance(key, type):
        return key
    module, _, name = key.partition(".")
    if module in PUBLIC_MODULES.values():
        import_module(f"tvmlite.{module}")
    candidates = [Node, Portable, tuple, enum.Enum]
    while candidates:
        cls = candidates.pop()
        if cls.__name__ == name and public_module(cls) == module:
            return cls
        candidates.extend(type.__subclasses__(cls))
    raise TVMValueError(f"the pickle holds a {key}, which this version of tvmlite does not have")


cdef tuple row(str form, tuple fields):
    return restore, (VERSION, form, *fields)


def reduce_value(value):
    """Reduce a type, an intrinsic, or one of our named tuples or enumerations."""
    if isinstance(value, DType):
        return row("dtype", (value.name, value.is_index))
    if isinstance(value, Op):
        return row("op", (value.name,))
    return row("value", (class_key(type(value)), *(value if isinstance(value, tuple) else [value.value])))


cdef tuple reduce_alone(object item):
    if isinstance(item, Singleton):
        return row("singleton", (class_key(type(item)), item.name))
    if not isinstance(item, Node):
        return row("empty", (class_key(type(item)),))
    cdef Node node = <Node>item
    return row("node", (class_key(type(node)), node._children, node._payload, node._type, node._bits))


cdef list members(object value):
    """Return the nodes and portables in a value, which may be a nest of containers."""
    cdef list found = [], stack = [value]
    cdef set seen = set()
    while stack:
        value = stack.pop()
        if isinstance(value, (Node, Portable)):
            found.append(value)
        elif isinstance(value, (tuple, list, set, frozenset, dict, enum.Enum)) and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, (tuple, enum.Enum)) and public_module(type(value)) is not None:
                copyreg.pickle(type(value), reduce_value)
            if not isinstance(value, enum.Enum):
                stack.extend([*value, *value.values()] if isinstance(value, dict) else value)
    return found


cdef object state_of(object item):
    if isinstance(item, Singleton) or (isinstance(item, Node) and not isinstance(item, Record)):
        return None
    state = item.__getstate__()
    if not hasattr(item, "_caches") or state is None:
        return state
    return {name: value for name, value in attributes_in(state) if name not in item._caches} or None


cdef list attributes_in(object state):
    """Return the names and values in a default state, which is a dictionary, or a pair of them if there are slots."""
    return [entry for part in (state if isinstance(state, tuple) else (state,)) for entry in (part or {}).items()]


cdef tuple reduce_table(Session session, object root):
    cdef list rows = [], states = [], later = [root], stack = []
    while stack or later:
        item = stack.pop() if stack else later.pop()
        # A None on the stack says that the item below it follows all that it is built from.
        if item is None:
            item = stack.pop()
            state = state_of(item)
            if state is None:
                rows.append(item)
                continue
            session.written.put(<Node>item, True)
            rows += (Announcement(item), item, Announcement(None))
            states.append((item, state))
            later.extend(members(state))
        elif session.written.find(<Node>item) == NULL:
            session.written.put(<Node>item, False)
            stack += (item, None)
            if isinstance(item, Node):
                stack.extend(reversed(item._children))
                if item._payload is not None:
                    stack.extend(members(item._payload))
    # The root is among the rows too. The pickler, which allows for such a cycle, then asks for it alone.
    return row("table", (session, rows, states, root))


def reduce_node(item):
    """Return what `__reduce__` returns for a node or a portable."""
    if getattr(current, "announced", None) is item:
        return reduce_alone(item)
    cdef Session session = session_for(item)
    if session.written.find(<Node>item) == NULL:
        return reduce_table(session, item)
    session.written.put(<Node>item, True)
    return reduce_alone(item)


cdef int fill(object item, object state) except -1:
    if hasattr(item, "__setstate__"):
        item.__setstate__(state)
        return 0
    for name, value in attributes_in(state):
        object.__setattr__(item, name, value)
    return 0


cdef Node restore_node(object cls, tuple children, object payload, DType dtype, object bits):
    if issubclass(cls, Record):
        record = Record.__new__(cls)
        record._assemble(children, payload)
        return record
    # The kind of a class comes before those of its subclasses.
    cdef Kind kind = <Kind>lowest_bit(kinds_of(cls))
    for item in children:
        if not isinstance(item, Node):
            raise TVMValueError(f"the pickle is damaged: a {cls.__name__} has a child of type {type(item).__name__}")
    return make(kind, dtype, children, sys.intern(payload) if kind == kinds.STRING_IMM else payload, bits)


def restore(version, form, *fields):
    """Rebuild one row of a pickle. Pickles name this function and no other; there is no need to call it."""
    if version != VERSION:
        raise TVMValueError(f"the pickle holds IR of format version {version}, but this tvmlite reads {VERSION}")
    if form == "table":
        _, _, states, root = fields
        for item, state in states:
            fill(item, state)
        return root
    if form == "op":
        return get_op(fields[0])
    if form == "dtype":
        dtype = get_dtype(fields[0])
        return (types.INDEX if dtype.bits == 32 else types.INDEX64).with_lanes(dtype.lanes) if fields[1] else dtype
    cls = find_class(fields[0])
    if form == "node":
        return restore_node(cls, fields[1], fields[2], fields[3], fields[4])
    if form == "empty":
        return object.__new__(cls)
    return cls._named(fields[1]) if form == "singleton" else cls(*fields[1:])


restore.__module__ = "tvmlite.ir"
copyreg.pickle(DType, reduce_value)
copyreg.pickle(Op, reduce_value)


def copy_portable(root, memo=None):
    """Return a copy of a portable. With the `memo` of a deep copy, also copy every portable that it leads to."""
    if memo is None:
        twin = object.__new__(type(root))
        fill(twin, root.__getstate__())
        return twin
    cdef list stack = [root], states = []
    while stack:
        item = stack.pop()
        if id(item) not in memo and not isinstance(item, (Node, Immutable)):
            memo[id(item)], state = object.__new__(type(item)), item.__getstate__()
            states.append((item, state))
            stack.extend(members(state))
    for item, state in states:
        fill(memo[id(item)], copy.deepcopy(state, memo))
    return memo[id(root)]
