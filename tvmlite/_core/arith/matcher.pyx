"""Applies the tables of rules.py. Patterns are small, so recursion on them is safe."""

cimport cython
from libc.stdint cimport INT64_MAX, uint64_t

from tvmlite._core.ir.constants cimport int_imm, is_int
from tvmlite._core.ir.dtype cimport DType
from tvmlite._core.ir.node cimport (
    ADD, AND, CALL, EQ, INT_IMM, KIND_COUNT, MAX, MIN, MUL, NE, NOT, OR, VAR, Node, child, kind_bit, make,
)
from tvmlite._core.ir.operators cimport bitwise, combine, logical_not

from tvmlite._core.ir import dtype as types

cdef DType INDEX64 = types.INDEX64
cdef list RULES_BY_KIND = None
cdef tuple CONSTANTS
cdef Node LEAST, GREATEST


@cython.final
cdef class CompiledRule:
    cdef Node pattern, result, when
    cdef bint is_for_data
    cdef uint64_t operand_kinds  # that a node needs in order to match
    cdef int commutations  # the number of operators in the pattern that commute

    def __init__(self, rule, bint is_for_data):
        self.pattern, self.result, self.when = rule
        self.is_for_data, self.commutations = is_for_data, count_commutations(self.pattern)
        self.operand_kinds = operand_kinds(self.pattern) & ~kind_bit(VAR)
        for operand in self.pattern._children:
            if is_constant(operand):
                self.operand_kinds |= kind_bit(INT_IMM)


@cython.final
cdef class Match:
    """An attempt to match a rule."""

    cdef int swaps  # a bit for each operator still to be met that commutes: whether to swap its operands
    cdef list bindings  # variable, node, variable, node...
    cdef DType dtype  # of the integers

    cdef Node lookup(self, Node variable):
        cdef Py_ssize_t position
        for position in range(0, len(self.bindings), 2):
            if self.bindings[position] is variable:
                return <Node>self.bindings[position + 1]
        return None

    cdef bint match(self, Node pattern, Node node) except -1:
        cdef Node known
        cdef Py_ssize_t position
        if pattern._type.is_bool != node._type.is_bool or pattern._type.is_integer != node._type.is_integer:
            return False
        if pattern.tag == VAR:
            known = self.lookup(pattern)
            if known is not None:
                return known is node
            if node.tag != INT_IMM and is_constant(pattern):
                return False
            if node._type.is_integer:
                if self.dtype is None:
                    self.dtype = node._type
                if self.dtype is not node._type and not (self.dtype.is_index and node._type.is_index):
                    return False
            self.bindings.append(pattern)
            self.bindings.append(node)
            return True
        if pattern.tag != node.tag or pattern._payload is not node._payload or pattern._bits != node._bits:
            return False
        cdef bint swap = False
        if commutes(pattern):
            swap, self.swaps = self.swaps & 1, self.swaps >> 1
        for position in range(pattern.count):
            if not self.match(child(pattern, position), child(node, position ^ swap)):
                return False
        return True

    cdef Node build(self, Node pattern, bint exactly):
        """Return `pattern` with its variables replaced. With `exactly`, constants become indices, which never wrap."""
        cdef Node node
        if pattern is LEAST or pattern is GREATEST:
            return int_imm(INDEX64, self.dtype.min_value if pattern is LEAST else min(self.dtype.max_value, INT64_MAX))
        if pattern.tag == INT_IMM:
            return pattern if exactly or pattern._type.is_bool else int_imm(self.dtype, pattern._bits)
        if pattern.tag == VAR:
            node = self.lookup(pattern)
            if not exactly:
                return node
            # The upper half of uint64 has no index. A variable in its place leaves the condition undecided.
            return int_imm(INDEX64, node._bits) if node._bits >= 0 or node._type.is_signed else pattern
        parts = [self.build(part, exactly) for part in pattern._children]
        if ADD <= pattern.tag <= OR:
            return combine(pattern.tag, parts[0], parts[1])
        if pattern.tag == NOT:
            return logical_not(parts[0])
        if pattern.tag == CALL:
            return bitwise(pattern._payload.name, parts[0], parts[1])
        return make(pattern.tag, (<Node>parts[1])._type, tuple(parts), None, 0)

    cdef Node apply(self, CompiledRule rule, Node node):
        cdef int swaps
        for swaps in range(1 << rule.commutations):
            self.swaps, self.dtype = swaps, None
            del self.bindings[:]
            if self.match(rule.pattern, node) and (rule.when is None or is_int(self.build(rule.when, True), 1)):
                return self.build(rule.result, False)
        return None


cdef inline bint is_constant(Node variable) noexcept:
    return variable is CONSTANTS[0] or variable is CONSTANTS[1] or variable is CONSTANTS[2]


cdef inline bint commutes(Node pattern) noexcept:
    return pattern.tag in (ADD, MUL, MIN, MAX, EQ, NE, AND, OR) or (pattern.tag == CALL and pattern.count == 2)


cdef int count_commutations(Node pattern) except -1:
    return commutes(pattern) + sum([count_commutations(part) for part in pattern._children])


cdef inline uint64_t operand_kinds(Node node) noexcept:
    cdef uint64_t kinds = 0
    cdef Py_ssize_t position
    for position in range(node.count):
        kinds |= kind_bit(child(node, position).tag)
    return kinds


cdef int load_rules() except -1:
    global RULES_BY_KIND, CONSTANTS, LEAST, GREATEST
    # Building the patterns takes a moment, which a program that only runs saved kernels should not pay.
    from tvmlite._core.arith import rules

    cdef list by_kind = [[] for _ in range(<int>KIND_COUNT)]
    CONSTANTS, LEAST, GREATEST = rules.CONSTANTS, rules.least, rules.greatest
    for table in (rules.DATA_RULES, rules.INTEGER_RULES, rules.BOOL_RULES):
        for rule in table:
            by_kind[<int>(<Node>rule.pattern).tag].append(CompiledRule(rule, table is rules.DATA_RULES))
    RULES_BY_KIND = by_kind
    return 0


cdef Node apply_rules(Node node):
    if node.count == 0 or node.first._type is None or not (node.first._type.is_integer or node.first._type.is_bool):
        return None
    if RULES_BY_KIND is None:
        load_rules()
    cdef CompiledRule rule
    cdef Match match = None
    cdef uint64_t kinds = operand_kinds(node)
    for rule in <list>RULES_BY_KIND[<int>node.tag]:
        if rule.operand_kinds & ~kinds or (rule.is_for_data and node.first._type.is_index):
            continue
        if match is None:
            match = Match.__new__(Match)
            match.bindings = []
        result = match.apply(rule, node)
        if result is not None:
            return result
    return None
