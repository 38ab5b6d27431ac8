"""Walks over IR. Each is iterative, visits a shared node once, and skips subtrees that hold nothing of interest."""

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from tvmlite._core.ir.node cimport NAMED_OBJECT, Node, NodeMap, child, kinds_of, with_children

from tvmlite._core.ir.expr import Var, as_value_of


cdef class Walk:
    """A post-order walk. A subclass says which nodes to enter and what each becomes."""

    cdef NodeMap done

    def __cinit__(self):
        self.done = NodeMap()

    cdef bint skips(self, Node node) noexcept:
        """Return whether the subtree plainly stays as it is."""
        return False

    cdef object before(self, Node node):
        """Return what `node` becomes without a look at its children, or None."""
        return None

    cdef object after(self, Node node):
        return self.rebuilt(node)

    cdef Node rebuilt(self, Node node):
        cdef Py_ssize_t position
        cdef PyObject* result
        cdef list children = None
        for position in range(node.count):
            result = self.done.find(child(node, position))
            if result != NULL and <object>result is not child(node, position):
                if children is None:
                    children = list(node._children)
                children[position] = <Node?><object>result
        return node if children is None else with_children(node, tuple(children))

    cdef object run(self, Node root):
        cdef Node node, item
        cdef Py_ssize_t position
        if self.skips(root):
            return root
        # A None on the stack says that the node below it has had its children visited.
        cdef list stack = [root]
        while stack:
            node = <Node>stack.pop()
            if node is None:
                node = <Node>stack.pop()
                self.done.put(node, self.after(node))
            elif self.done.find(node) == NULL:
                result = self.before(node)
                if result is not None:
                    self.done.put(node, result)
                    continue
                stack.append(node)
                stack.append(None)
                for position in range(node.count - 1, -1, -1):
                    item = child(node, position)
                    if not self.skips(item):
                        stack.append(item)
        return <object>self.done.find(root)


cdef class ClassWalk(Walk):
    cdef object classes
    cdef uint64_t wanted

    cdef bint skips(self, Node node) noexcept:
        return not node.kinds & self.wanted


cdef class Rewrite(ClassWalk):
    cdef object on_exit, on_entry

    cdef object before(self, Node node):
        return self.on_entry(node) if self.on_entry is not None and isinstance(node, self.classes) else None

    cdef object after(self, Node node):
        node = self.rebuilt(node)
        result = self.on_exit(node) if self.on_exit is not None and isinstance(node, self.classes) else None
        return node if result is None else result


cdef class Collect(ClassWalk):
    cdef object stop
    cdef list found

    cdef object before(self, Node node):
        return self.after(node) if self.stop is not None and self.stop(node) else None

    cdef object after(self, Node node):
        if isinstance(node, self.classes):
            self.found.append(node)
        return node


cdef class VariableWalk(Walk):
    cdef uint64_t wanted

    cdef bint skips(self, Node node) noexcept:
        return not node.variables & self.wanted


cdef class Substitute(VariableWalk):
    cdef dict values

    cdef object before(self, Node node):
        if node.tag == NAMED_OBJECT:
            return self.values.get(node)
        if not isinstance(node, Var):
            return None
        value = self.values.get(node)
        return node if value is None else as_value_of(node, value)


cdef class Search(VariableWalk):
    cdef object variables
    cdef bint found

    cdef bint skips(self, Node node) noexcept:
        return self.found or not node.variables & self.wanted

    cdef object after(self, Node node):
        if (node.tag == NAMED_OBJECT or isinstance(node, Var)) and node in self.variables:
            self.found = True
        return node


cdef uint64_t filter_of(object variables) except? 0:
    cdef uint64_t bits = 0
    if len(variables) > 64:
        return ~bits
    for variable in variables:
        bits |= (<Node?>variable).variables
    return bits


def rewrite(Node root not None, classes, after, before=None):
    """Rebuild `root` from the leaves up, passing each instance of `classes` through `after`.

    `before` sees the instance first, with its old children; a result from it is final. Either keeps the node by
    returning None. A replacement for an expression must have its type.
    """
    cdef Rewrite walk = Rewrite()
    walk.classes, walk.wanted, walk.on_exit, walk.on_entry = classes, kinds_of(classes), after, before
    return walk.run(root)


def collect(root, classes, stop=None):
    """Return the instances of `classes` in a node or a list of nodes, each once, children first.

    The walk does not go below a node for which `stop` is true.
    """
    cdef Collect walk = Collect()
    walk.classes, walk.wanted, walk.stop, walk.found = classes, kinds_of(classes), stop, []
    for node in (root,) if isinstance(root, Node) else root:
        walk.run(<Node?>node)
    return walk.found


def post_order(root, stop=None):
    """Return all the nodes of `root`, as `collect` does."""
    return collect(root, Node, stop)


def contains(Node root not None, classes):
    """Return in constant time whether `root` holds an instance of `classes`, which must be the core's own."""
    return (root.kinds & kinds_of(classes)) != 0


def substitute(Node root not None, dict values not None):
    """Replace variables, all at once. Nothing is folded. Each value is converted to an index or to data as needed."""
    cdef Substitute walk = Substitute()
    walk.values, walk.wanted = values, filter_of(values)
    return walk.run(root)


def uses(Node root not None, variables):
    """Return whether `root` mentions a variable, or any in a set or dict of them."""
    cdef Search walk = Search()
    walk.variables = {variables} if isinstance(variables, Node) else variables
    walk.wanted = filter_of(walk.variables)
    walk.run(root)
    return walk.found
