"""Drives the walk of `_codegen/expression_walk.py`, and remembers the LLVM values that it has found."""

from cpython.object cimport PyObject

from tvmlite._core.emit.values cimport Region, Value, constant, machine_type
from tvmlite._core.ir.constants cimport python_value
from tvmlite._core.ir.node cimport CALL, FLOAT_IMM, HAS_EFFECTS, INT_IMM, MAY_FAIL, SIZE_VAR, VAR, Node, NodeMap
from tvmlite._core.trampoline cimport resume

from tvmlite._core.errors import TVMTypeError, TVMValueError


def drive(evaluator, steps, dict method_names not None):
    """Send `steps` the value of each node that it yields, and return its result.

    `method_names` has the generator of `evaluator` for each class of node, and for each `Op` of a call.
    """
    cdef dict variables = evaluator.variables
    cdef list waiting = []
    cdef bint is_done
    cdef Node node
    remember, remembered, value = evaluator._remember, evaluator._remembered, None
    while True:
        outcome = resume(steps, value, &is_done)
        if is_done:
            if not waiting:
                return outcome
            node, steps = waiting.pop()
            value = remember(node, outcome)
            continue
        node = outcome
        if node.tag in (VAR, SIZE_VAR):
            value = value_of_variable(node, variables)
        elif node.tag in (INT_IMM, FLOAT_IMM):
            value = evaluator._constant(node)
        elif (value := remembered(node)) is None:
            waiting.append((node, steps))
            steps = getattr(evaluator, method_name(node, method_names))(node)


cdef object value_of_variable(Node var, dict variables):
    value = variables.get(var)
    if value is None:
        raise TVMValueError(f"the variable {var.name!r} is neither an argument nor defined where it is used")
    return value


cdef str method_name(Node node, dict method_names):
    name = method_names.get(node._payload if node.tag == CALL else type(node))
    if name is None:
        what = node.op.name.removeprefix("tir.") if node.tag == CALL else type(node).__name__
        raise TVMTypeError(f"a lowered function cannot hold {what} here")
    return name


cdef class KnownValues:
    """The part of an evaluator that knows the value of a node, which is a list of parts, while its region is open."""

    cdef object instructions
    # Values that depend on variables alone, and those that hold only until memory or a register changes.
    cdef NodeMap lasting, passing

    def __init__(self, instructions):
        self.instructions, self.lasting, self.passing = instructions, NodeMap(), NodeMap()

    def _constant(self, Node node not None):
        return [constant(machine_type(node._type), python_value(node))]

    def _remember(self, Node node not None, list parts not None):
        if not node.flags:
            self.lasting.put(node, (parts, deepest_region(parts)))
        elif not node.flags & HAS_EFFECTS:
            region = self.instructions.region if node.flags & MAY_FAIL else deepest_region(parts)
            self.passing.put(node, (parts, region))
        return parts

    def _remembered(self, Node node not None):
        cdef PyObject* known = (self.passing if node.flags else self.lasting).find(node)
        if known == NULL:
            return None
        parts, region = <tuple>known
        return parts if (<Region>region).is_open else None

    def _forget(self):
        self.lasting, self.passing = NodeMap(), NodeMap()

    def _forget_loads(self):
        self.passing = NodeMap()


cdef Region deepest_region(list parts):
    cdef Region region = (<Value?>parts[0]).region
    cdef Value part
    for part in parts:
        if part.region.depth > region.depth:
            region = part.region
    return region
