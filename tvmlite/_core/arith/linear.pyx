"""The normal form of indices: a constant plus multiples of terms, each an atom or a product of atoms.

An atom is whatever is not a polynomial: a variable, a load, a floor division, a minimum. Terms are ranked by when
their Algebra first met them, so that no order depends on a name or an address.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t
from libc.stdlib cimport llabs, qsort
from libc.string cimport memcpy, memmove

from tvmlite._core.ir.constants cimport add_overflows, floor_div, int_imm, mul_overflows
from tvmlite._core.ir.dtype cimport DType
from tvmlite._core.ir.node cimport (
    ADD, CAST, FLOOR_DIV, FLOOR_MOD, MUL, SIZE_VAR, SUB, VAR, Kind, Node, NodeMap, kind_bit, make2, wider_type,
)

from tvmlite._core.ir import dtype as types

cdef enum:
    MAX_DEGREE = 10
    MAX_WEIGHT = 1 << 30

cdef DType INDEX = types.INDEX


class TooLarge(Exception):
    """A coefficient would pass 64 bits, or a polynomial its limits. The analyzer then leaves the expression be."""


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Sum:
    """An integer in normal form. Once it is built, its value never changes."""

    def __dealloc__(self):
        if self.entries != self.few:
            PyMem_Free(self.entries)


@cython.final
@cython.no_gc
cdef class Condition:
    """A scalar bool expression, and what it says about sums."""


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Term:
    """An atom or a product of atoms. An Algebra has one for each node."""


cdef inline Sum reserve(Py_ssize_t capacity, int64_t offset):
    cdef Sum total = Sum.__new__(Sum)
    total.constant, total.entries = offset, total.few
    if capacity > INLINE_TERMS:
        total.entries = <Entry*>PyMem_Malloc(capacity * sizeof(Entry))
        if total.entries == NULL:
            raise MemoryError()
    return total


cdef inline void append(Sum total, PyObject* term, int64_t coefficient) noexcept:
    if coefficient:
        total.entries[total.count] = Entry(term, coefficient)
        total.count += 1
        total.flags |= (<Term>term).flags
        total.weight += (<Term>term).weight


cdef int64_t multiply_add(int64_t a, int64_t b, int64_t scale) except? -1:
    cdef int64_t result
    # The least integer is left out so that every coefficient can be negated.
    if mul_overflows(b, scale, &result) or add_overflows(a, result, &result) or result == INT64_MIN:
        raise TooLarge
    return result


cdef tuple SMALL_CONSTANTS = tuple([reserve(0, value) for value in range(257)])
cdef Sum ZERO = SMALL_CONSTANTS[0]


@cython.boundscheck(False)
cdef Sum constant(int64_t value):
    return <Sum>SMALL_CONSTANTS[value] if 0 <= value < len(SMALL_CONSTANTS) else reserve(0, value)


cdef Sum blank():
    """Return a new zero, for `accumulate`."""
    return reserve(0, 0)


cdef Sum plus(Sum a, Sum b, int64_t scale):
    cdef Sum total = reserve(a.count + b.count, multiply_add(a.constant, b.constant, scale))
    cdef Py_ssize_t i = 0, j
    cdef int64_t own
    cdef PyObject* term
    for j in range(b.count):
        term, own = b.entries[j].term, 0
        while i < a.count and (<Term>a.entries[i].term).rank <= (<Term>term).rank:
            if a.entries[i].term == term:
                own = a.entries[i].coefficient
            else:
                append(total, a.entries[i].term, a.entries[i].coefficient)
            i += 1
        append(total, term, multiply_add(own, b.entries[j].coefficient, scale))
    for j in range(i, a.count):
        append(total, a.entries[j].term, a.entries[j].coefficient)
    return total


cdef int accumulate(Sum total, Sum part, int64_t scale) except -1:
    """Add `part * scale` in place to a sum that is being built from `blank`."""
    cdef Py_ssize_t i = 0, j
    cdef PyObject* term
    cdef int64_t coefficient
    total.constant = multiply_add(total.constant, part.constant, scale)
    for j in range(part.count if scale else 0):
        term = part.entries[j].term
        while i < total.count and (<Term>total.entries[i].term).rank < (<Term>term).rank:
            i += 1
        if i == total.count or total.entries[i].term != term:
            make_room(total, i)
            total.entries[i] = Entry(term, 0)
            total.weight += (<Term>term).weight
        coefficient = total.entries[i].coefficient
        total.entries[i].coefficient = multiply_add(coefficient, part.entries[j].coefficient, scale)
        if total.entries[i].coefficient == 0:
            total.count -= 1
            total.weight -= (<Term>term).weight
            memmove(total.entries + i, total.entries + i + 1, (total.count - i) * sizeof(Entry))
    total.flags |= part.flags
    return 0


cdef inline int make_room(Sum total, Py_ssize_t position) except -1:
    cdef Entry* more
    cdef Py_ssize_t i
    if total.count == MAX_TERMS:
        raise TooLarge
    if total.count == INLINE_TERMS and total.entries == total.few:
        more = <Entry*>PyMem_Malloc(MAX_TERMS * sizeof(Entry))
        if more == NULL:
            raise MemoryError()
        total.entries = <Entry*>memcpy(more, total.few, sizeof(total.few))
    for i in range(total.count, position, -1):
        total.entries[i] = total.entries[i - 1]
    total.count += 1
    return 0


cdef Sum times(Sum total, int64_t scale):
    return total if scale == 1 and total.data is None else plus(ZERO, total, scale)


cdef Sum with_data(Sum total, Node data):
    """Return the same value as that of the data expression `data`, or as an index if that is None."""
    cdef Sum copy = reserve(total.count, total.constant)
    memcpy(copy.entries, total.entries, total.count * sizeof(Entry))
    copy.count, copy.flags, copy.weight, copy.data = total.count, total.flags, total.weight, data
    return copy


cdef Sum shifted(Sum total, int64_t offset):
    cdef Sum copy = with_data(total, None)
    copy.constant = multiply_add(total.constant, offset, 1)
    return copy


cdef int64_t content(Sum total) noexcept:
    """Return the greatest common divisor of the coefficients, without the constant."""
    cdef int64_t divisor = 0
    cdef Py_ssize_t position
    for position in range(total.count):
        divisor = gcd(total.entries[position].coefficient, divisor)
        if divisor == 1:
            break
    return divisor


@cython.cdivision(True)
cdef Sum multiples(Sum total, int64_t divisor):
    """Return the quotients of the terms that the positive `divisor` divides, and of the constant rounded down."""
    cdef int64_t coefficient, offset = floor_div(total.constant, divisor) if total.constant else 0
    cdef Sum result = reserve(total.count, offset) if offset else ZERO
    cdef Py_ssize_t position
    for position in range(total.count):
        coefficient = total.entries[position].coefficient
        if llabs(coefficient) >= divisor and coefficient % divisor == 0:
            result = reserve(total.count, 0) if result is ZERO else result
            append(result, total.entries[position].term, coefficient // divisor)
    return result


cdef Sum primitive(Sum total):
    """Return the sum with the least coefficients that is at least 0 exactly when `total` is."""
    cdef int64_t divisor = content(total)
    return multiples(total, divisor) if divisor > 1 else total


cdef Sum signed_part(Sum total, int sign):
    """Return the terms whose coefficients have `sign`, made positive."""
    cdef Sum result = reserve(total.count, 0)
    cdef Py_ssize_t position
    for position in range(total.count):
        append(result, total.entries[position].term, max(total.entries[position].coefficient * sign, 0))
    return result


cdef bint same_sum(Sum a, Sum b) noexcept:
    cdef Py_ssize_t position
    if a.count != b.count or a.constant != b.constant:
        return False
    for position in range(a.count):
        if (
            a.entries[position].term != b.entries[position].term
            or a.entries[position].coefficient != b.entries[position].coefficient
        ):
            return False
    return True


cdef list atoms_of(Sum total):
    cdef list atoms = []
    cdef Term term
    cdef Py_ssize_t position
    for position in range(total.count):
        term = term_at(total, position)
        if term.factors is None:
            atoms.append(term)
    for position in range(total.count):
        term = term_at(total, position)
        if term.factors is not None:
            for factor in term.factors:
                if factor not in atoms:
                    atoms.append(factor)
    return atoms


cdef Sum expanded(Sum total):
    """Undo `Algebra.shortened`, however long the result. Return `total` if a coefficient would overflow."""
    cdef Term term
    cdef Py_ssize_t position
    for position in range(total.count):
        if term_at(total, position).kind == SUB:
            break
    else:
        return total
    if total.flags & FRAGILE:
        return total
    cdef dict by_rank = {}, coefficients = {}
    cdef list pending = [total]
    while pending:
        part = pending.pop()
        for position in range((<Sum>part).count):
            term = term_at(part, position)
            if term.rank not in by_rank:
                by_rank[term.rank], coefficients[term] = term, 0
                if term.kind == SUB:
                    pending.append(term.left)
    cdef list terms = [by_rank[rank] for rank in sorted(by_rank)]
    cdef Sum result = reserve(len(terms), 0)
    try:
        distribute(result, coefficients, total, 1)
        # An atom outranks its parts, so its coefficient is final when its turn comes.
        for term in reversed(terms):
            if term.kind == SUB:
                distribute(result, coefficients, term.left, coefficients.pop(term))
    except TooLarge:
        return total
    for term in terms:
        append(result, <PyObject*>term, coefficients.get(term, 0))
    return result


cdef int distribute(Sum result, dict coefficients, Sum part, int64_t scale) except -1:
    cdef Py_ssize_t position
    result.constant = multiply_add(result.constant, part.constant, scale)
    for position in range(part.count):
        term = term_at(part, position)
        coefficients[term] = multiply_add(coefficients[term], part.entries[position].coefficient, scale)
    return 0


cdef inline int64_t place(Term factor) noexcept:
    """Order the factors of a product so that it reads `i * n`."""
    return factor.rank + ((<int64_t>(factor.is_size + (factor.node.tag == SIZE_VAR))) << 48)


cdef inline list factors_of(Term term):
    return [term] if term.factors is None else list(term.factors)


cdef int reading_order(const void* first, const void* second) noexcept nogil:
    """Put what is added before what is subtracted, and the larger strides first."""
    cdef Entry a = (<Entry*>first)[0], b = (<Entry*>second)[0]
    if (a.coefficient < 0) != (b.coefficient < 0):
        return 1 if a.coefficient < 0 else -1
    if (<Term>a.term).degree != (<Term>b.term).degree:
        return (<Term>b.term).degree - (<Term>a.term).degree
    if a.coefficient != b.coefficient:
        return 1 if llabs(a.coefficient) < llabs(b.coefficient) else -1
    return 1 if (<Term>a.term).rank > (<Term>b.term).rank else -1


cdef inline Node join(Kind kind, Node a, Node b):
    return make2(kind, wider_type(a, b), a, b, None, 0)


cdef Node spell(Sum total):
    """Return the sum as an index expression, such as `i*8 + j - 1`."""
    if total.node is not None:
        return total.node
    if sole_term(total) is not None:
        return term_at(total, 0).node
    cdef Sum ordered = total
    if total.count > 1:
        ordered = with_data(total, None)
        qsort(ordered.entries, ordered.count, sizeof(Entry), reading_order)
    cdef Node result = None, part
    cdef int64_t coefficient, scale, offset = total.constant
    cdef Py_ssize_t position
    for position in range(ordered.count):
        part, coefficient = term_at(ordered, position).node, ordered.entries[position].coefficient
        if result is None and coefficient < 0 < offset:
            result, offset = int_imm(part._type, offset), 0
        scale = coefficient if result is None else llabs(coefficient)
        if scale != 1:
            part = join(MUL, part, int_imm(part._type, scale))
        result = part if result is None else join(ADD if coefficient > 0 else SUB, result, part)
    if result is None:
        result = int_imm(INDEX, offset)
    elif offset:
        result = join(ADD if offset > 0 else SUB, result, int_imm(result._type, llabs(offset)))
    total.node = result
    return result


cdef class Algebra:
    """Owns the terms, and does the arithmetic that makes new ones."""

    def __cinit__(self):
        self.terms = NodeMap.__new__(NodeMap)

    cdef Term atom(self, Node node):
        """Return the term of `node`. A new one is a leaf."""
        cdef PyObject* found = self.terms.find(node)
        if found != NULL:
            return <Term>found
        cdef Term term = Term.__new__(Term)
        term.node, term.kind, term.rank, term.degree = node, VAR, self.terms.used, 1
        term.is_size = node.count == 0
        term.flags = node.flags | (WIDENED if node.kinds & kind_bit(CAST) else 0)
        term.known = Knowledge(Span(0 if node.tag == SIZE_VAR else -INT64_MAX, INT64_MAX), Congruence(1, 0), 0)
        term.alone = reserve(1, 0)
        append(term.alone, <PyObject*>term, 1)
        self.terms.put(node, term)
        return term

    cdef Term declared(self, Node var):
        """Return the term of a variable that is about to be bound."""
        cdef size_t before = self.terms.used
        cdef Term term = self.atom(var)
        term.is_size &= self.terms.used == before
        return term

    cdef Term compound(self, Node node, Kind kind, Sum left, Sum right):
        """Return the atom of `node`, whose value is `kind` applied to `left` and `right`."""
        cdef size_t before = self.terms.used
        cdef Term term = self.atom(node)
        if self.terms.used > before:
            term.kind, term.left, term.right = kind, left, right
            term.weight = min(left.weight + right.weight + (kind == FLOOR_DIV or kind == FLOOR_MOD), MAX_WEIGHT)
            term.alone.weight = term.weight
        return term

    cdef Term operation(self, Kind kind, Sum left, Sum right):
        """Return the atom of a binary operator, as it stands."""
        cdef Node a = spell(left), b = spell(right)
        if right.count == 0 and b._type is not a._type:
            b = int_imm(a._type, right.constant)
        if kind == SUB:
            return self.compound(join(SUB, a, b), ADD, left, times(right, -1))
        return self.compound(join(kind, a, b), kind, left, right)

    cdef Term product(self, list factors):
        cdef Py_ssize_t i, j
        if len(factors) > MAX_DEGREE:
            raise TooLarge
        for i in range(1, len(factors)):
            for j in range(i, 0, -1):
                if place(<Term>factors[j - 1]) > place(<Term>factors[j]):
                    factors[j - 1], factors[j] = factors[j], factors[j - 1]
        cdef Node node = (<Term>factors[0]).node
        cdef int64_t weight = (<Term>factors[0]).weight
        for i in range(1, len(factors)):
            node, weight = join(MUL, node, (<Term>factors[i]).node), weight + (<Term>factors[i]).weight
        cdef size_t before = self.terms.used
        cdef Term term = self.atom(node)
        if self.terms.used > before:
            term.factors, term.degree = tuple(factors), len(factors)
            term.weight = term.alone.weight = min(weight, MAX_WEIGHT)
        return term

    cdef Sum multiply(self, Sum a, Sum b):
        if a.count == 0 and b.count == 0:
            return constant(multiply_add(0, a.constant, b.constant))
        if a.count == 0 or b.count == 0:
            return times(b, a.constant) if a.count == 0 else times(a, b.constant)
        if a.count * b.count > MAX_TERMS:
            raise TooLarge
        cdef Sum total = plus(times(a, b.constant), shifted(b, -b.constant), a.constant)
        cdef Py_ssize_t i, j
        for i in range(a.count):
            for j in range(b.count):
                term = self.product(factors_of(term_at(a, i)) + factors_of(term_at(b, j)))
                total = plus(total, term.alone, multiply_add(0, a.entries[i].coefficient, b.entries[j].coefficient))
        return total

    cdef Sum cofactor(self, Term term, Term divisor, int64_t coefficient):
        """Return `coefficient * term / divisor`, or None if that is no term."""
        if term is divisor:
            return constant(coefficient)
        if term.degree <= divisor.degree:
            return None
        cdef list rest = list(term.factors)
        for factor in factors_of(divisor):
            if factor not in rest:
                return None
            rest.remove(factor)
        return times(self.product(rest).alone, coefficient)

    cdef Sum slope(self, Sum total, Term atom):
        """Return what multiplies `atom` in `total`."""
        cdef Sum result = ZERO, part
        cdef Py_ssize_t position
        for position in range(total.count):
            part = self.cofactor(term_at(total, position), atom, total.entries[position].coefficient)
            if part is not None:
                result = part if result is ZERO else plus(result, part, 1)
        return result

    cdef Sum replace(self, Sum total, Term atom, Sum slope, Sum value):
        """Return `total` with `slope * value` in place of `slope * atom`."""
        cdef Sum change = plus(value, atom.alone, -1)
        return plus(total, self.multiply(slope, change), 1) if slope.count else plus(total, change, slope.constant)

    cdef Sum quotient(self, Sum total, Sum divisor):
        """Return the quotient of polynomial division. A constant `divisor` must be positive."""
        if divisor.count == 0:
            return multiples(total, divisor.constant)
        cdef Entry lead = divisor.entries[0]
        cdef Py_ssize_t position
        for position in range(1, divisor.count):
            if term_at(divisor, position).degree >= (<Term>lead.term).degree:
                lead = divisor.entries[position]
        cdef Sum result = ZERO, step, part
        cdef int64_t coefficient
        for _ in range(MAX_DEGREE):
            step = ZERO
            for position in range(total.count):
                coefficient = total.entries[position].coefficient
                if coefficient % lead.coefficient == 0:
                    part = self.cofactor(term_at(total, position), <Term>lead.term, coefficient // lead.coefficient)
                    if part is not None:
                        step = plus(step, part, 1)
            result = plus(result, step, 1)
            if step is ZERO or divisor.count + (divisor.constant != 0) == 1:
                break
            total = self.remainder(total, divisor, step)
        return result

    cdef Sum remainder(self, Sum total, Sum divisor, Sum quotient):
        if divisor.count == 0:
            return plus(total, quotient, -divisor.constant)
        return plus(total, self.multiply(quotient, divisor), -1)

    cdef Sum exact_quotient(self, Sum total, Sum divisor):
        """Return `total / divisor`, or None if that leaves a remainder."""
        cdef Sum quotient = self.quotient(total, divisor), rest = self.remainder(total, divisor, quotient)
        return quotient if rest.count == 0 and rest.constant == 0 else None

    cdef Sum shortened(self, Sum total):
        """Return `total`, as one atom if it has too many terms."""
        return total if total.count <= MAX_TERMS else self.compound(spell(total), SUB, total, ZERO).alone
