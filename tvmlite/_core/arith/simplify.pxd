from libc.stdint cimport int64_t

from tvmlite._core.arith.folding cimport Folder
from tvmlite._core.arith.linear cimport Sum
from tvmlite._core.ir.node cimport Node, NodeMap


cdef class Simplifier(Folder):
    cdef Node root  # of the current walk
    cdef Py_ssize_t visits_left
    cdef bint is_measured  # `visits_left` has been granted by the size of the root
    cdef bint is_flat  # the walk ignores the conditions of branches, and so visits each node once
    cdef bint is_large  # an index was too large for `plain_index`
    cdef int nesting, steps_left  # of rules within rules, and of `plain_index`
    cdef NodeMap records  # what `updated_record` last made of each

    cdef Node simplified(self, Node expr)
    cdef object evaluate(self, Node expr)
    cdef object walk_from_root(self, Node expr)
    cdef object walk(self, Node root)
    cdef Sum try_plain_index(self, Node node)
    cdef Sum plain_index(self, Node node)
    cdef int gather(self, Sum total, Node node, int64_t scale) except -1
    cdef int charge(self) except -1
    cdef object leaf(self, Node node)
    cdef int remember(self, Node node, object value) except -1
    cdef int enter_branch(self, Node node, object condition, bint truth) except -1
    cdef object finish(self, Node node, list operands)
    cdef object fold(self, Node node, list operands)
    cdef object finish_choice(self, Node node, list operands)
    cdef Node rebuilt(self, Node node, list operands)
    cdef object rewritten(self, object value)
    cdef Node updated_record(self, Node record)
    cdef int bind_value(self, Node var, object value) except -1
    cdef Node declare(self, Node var)
    cdef Node declare_let(self, Node var, object value)
    cdef int bind_between(self, Node var, Sum first, Sum last) except -1
    cdef Sum stable_bound(self, Sum total, int sign)
