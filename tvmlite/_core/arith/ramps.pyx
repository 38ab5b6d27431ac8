"""Arithmetic on Ramp and Broadcast, which keeps a vector of indices in the form of a base and a stride."""

from tvmlite._core.arith.linear cimport FRAGILE
from tvmlite._core.ir.constants cimport bool_imm, int_imm, is_int
from tvmlite._core.ir.dtype cimport DType
from tvmlite._core.ir.node cimport (
    ADD, AND, BROADCAST, CALL, CAST, DIV, EQ, FLOOR_DIV, FLOOR_MOD, GE, GT, LE, LT, MAX, MIN, MOD, MUL, NE, OR, RAMP,
    SELECT, SUB, VAR, Kind, Node, NodeMap, make, make2,
)
from tvmlite._core.ir.operators cimport broadcast, combine

from tvmlite._core.ir.calls import LANEWISE
from tvmlite._core.ir.walk import post_order


cdef bint is_all(Node condition, bint truth) noexcept:
    """Return whether `condition` is plainly `truth` in every lane."""
    return is_int(condition.first if condition.tag == BROADCAST else condition, truth)


cdef bint is_lanewise(Node node) except -1:
    if node.tag == CALL:
        return node._payload.name[4:] in LANEWISE and node.first._type.lanes == node._type.lanes
    return ADD <= node.tag <= CAST or node.tag == SELECT


cdef Node ramp(Node base, Node stride, int lanes):
    return make2(RAMP, base._type.with_lanes(lanes), base, stride, None, 0)


cdef Node stride_of(Node vector):
    return vector.second if vector.tag == RAMP else int_imm(vector._type.element, 0)


cdef Node last_lane(Node vector):
    cdef Node steps = int_imm(vector._type.element, vector._type.lanes - 1)
    return combine(ADD, vector.first, combine(MUL, stride_of(vector), steps))


cdef Node at_both_ends(Kind kind, Node a, Node b):
    """Return the condition that an order holds in the first and the last lane, and so in all."""
    return combine(AND, combine(kind, a.first, b.first), combine(kind, last_lane(a), last_lane(b)))


cdef Node fold_vector(Node node, object holds):
    """Return a simpler form of the vector `node`, whose scalars are yet to be simplified, or None.

    `holds` tries to prove a scalar condition.
    """
    cdef Kind kind = node.tag
    cdef int lanes = node._type.lanes
    cdef Node a = node.first, b = node.second, item
    if kind == RAMP:
        return broadcast(a, lanes) if is_int(b, 0) else None
    if not is_lanewise(node):
        return None
    scalars = [item.first if item.tag == BROADCAST else item for item in node._children]
    if all([item._type.lanes == 1 for item in scalars]):
        return broadcast(make(kind, node._type.element, tuple(scalars), node._payload, 0), lanes)
    if kind == AND or kind == OR:
        for item, other in ((a, b), (b, a)):
            if is_all(item, kind == AND) or (is_all(other, kind == OR) and not item.flags & FRAGILE):
                return other
    if not (ADD <= kind <= GE and a._type.is_integer):
        return None
    if a.tag in (RAMP, BROADCAST) and b.tag in (RAMP, BROADCAST):
        return fold_affine(kind, a, b, holds)
    if kind <= MUL and b.tag == BROADCAST and is_int(b.first, kind == MUL):
        return a
    if (kind == ADD or kind == MUL) and a.tag == BROADCAST and is_int(a.first, kind == MUL):
        return b
    return None


cdef Node fold_affine(Kind kind, Node a, Node b, object holds):
    cdef int lanes = a._type.lanes
    if kind == ADD or kind == SUB:
        return ramp(combine(kind, a.first, b.first), combine(kind, stride_of(a), stride_of(b)), lanes)
    if kind == MUL:
        if a.tag == BROADCAST:
            a, b = b, a
        if b.tag == RAMP or b.flags & FRAGILE:
            return None
        return ramp(combine(MUL, a.first, b.first), combine(MUL, a.second, b.first), lanes)
    # What follows needs lanes that are in order, which data that wraps is not.
    if not a._type.is_index or (a.flags | b.flags) & FRAGILE:
        return None
    if DIV <= kind <= FLOOR_MOD:
        return fold_division(kind, a, b.first, holds) if b.tag == BROADCAST else None
    if kind == MIN or kind == MAX:
        if holds(at_both_ends(LE, a, b)):
            return a if kind == MIN else b
        if holds(at_both_ends(LE, b, a)):
            return b if kind == MIN else a
        return None
    if kind == EQ or kind == NE:
        if holds(at_both_ends(LT, a, b)) or holds(at_both_ends(GT, a, b)):
            return broadcast(bool_imm(kind == NE), lanes)
        return broadcast(bool_imm(kind == EQ), lanes) if holds(at_both_ends(EQ, a, b)) else None
    if holds(at_both_ends(opposite_order(kind), a, b)):
        return broadcast(bool_imm(False), lanes)
    return broadcast(bool_imm(True), lanes) if holds(at_both_ends(kind, a, b)) else None


cdef inline Kind opposite_order(Kind kind) noexcept:
    if kind == LT or kind == LE:
        return GE if kind == LT else GT
    return LE if kind == GT else LT


cdef Node fold_division(Kind kind, Node vector, Node divisor, object holds):
    cdef int lanes = vector._type.lanes
    cdef Node zero = int_imm(divisor._type, 0), base = vector.first, stride = vector.second
    cdef bint is_quotient = kind == DIV or kind == FLOOR_DIV
    if not holds(combine(GT, divisor, zero)):
        return None
    if (kind == DIV or kind == MOD) and not holds(at_both_ends(GE, vector, broadcast(zero, lanes))):
        return None
    cdef Node quotient = combine(FLOOR_DIV, base, divisor), rest = combine(FLOOR_MOD, base, divisor)
    if holds(combine(EQ, combine(FLOOR_MOD, stride, divisor), zero)):
        return ramp(quotient, combine(FLOOR_DIV, stride, divisor), lanes) if is_quotient else broadcast(rest, lanes)
    cdef Node rests = ramp(rest, stride, lanes), last = last_lane(rests)
    if holds(combine(AND, combine(LE, zero, last), combine(LT, last, divisor))):
        return broadcast(quotient, lanes) if is_quotient else rests
    return None


def _is_opaque(Node node):
    return node._type.lanes == 1 or not is_lanewise(node)


cdef Node any_lane(Node vector, Node lane):
    """Return the scalar in lane number `lane` of `vector`. What does not work lane by lane becomes a new variable."""
    cdef NodeMap scalars = NodeMap()
    cdef Node node, scalar
    cdef DType element
    for node in post_order(vector, _is_opaque):
        element = node._type.element
        if node._type.lanes == 1 or node.tag == BROADCAST:
            scalar = node.first if node.tag == BROADCAST else node
        elif node.tag == RAMP:
            scalar = lane if element.is_index else make2(CAST, element, lane, None, None, 0)
            scalar = combine(ADD, node.first, combine(MUL, scalar, node.second))
        elif is_lanewise(node):
            scalar = make(node.tag, element, tuple([scalars[item] for item in node._children]), node._payload, 0)
        else:
            scalar = make2(VAR, element, None, None, "lane", 0)
        scalars.put(node, scalar)
    return scalars[vector]
