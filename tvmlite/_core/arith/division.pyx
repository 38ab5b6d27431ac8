"""Floor division and remainder on the normal form: what undoes splits and fuses.

A fused index is a number whose digits are the loop variables, and a split reads digits off again. Dividing drops the
digits that are known to be small; `settle` puts the digits of one number back together.
"""

from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport llabs

from tvmlite._core.arith.linear cimport (
    FRAGILE, MAX_TERMS, WIDENED, Congruence, Span, Sum, Term, accumulate, atoms_of, blank, constant, content, gcd,
    multiply_add, plus, same_sum, shifted, sole_term, spell, term_at, times,
)
from tvmlite._core.arith.prover cimport Prover
from tvmlite._core.ir.constants cimport floor_div, floor_mod, is_int
from tvmlite._core.ir.node cimport FLOOR_DIV, FLOOR_MOD, MIN, VAR, Kind, Node, make2

from tvmlite._core.arith.linear import TooLarge

cdef enum:
    MAX_DEPTH = 8
    # Merging (x // a + y) // b scales y by a. A larger factor might overflow where the original did not.
    MAX_MERGED_DIVISOR = 1 << 20


cdef inline bint is_shorter(Sum candidate, Sum total) noexcept:
    # Trading a single remainder for more of a quotient would only blur the bounds.
    return candidate.weight < total.weight - 1 or (candidate.weight <= total.weight and candidate.count < total.count)


cdef inline bint is_zero(Sum total) noexcept:
    return total.count == 0 and total.constant == 0


cdef inline Sum add(Sum a, Sum b):
    return b if is_zero(a) else plus(a, b, 1)


cdef bint may_have_congruence(Sum total) noexcept:
    """Return whether an atom, such as `min(x*4, y*8)`, may hide a stride that no coefficient shows."""
    cdef Py_ssize_t position
    for position in range(total.count):
        if (<Term>total.entries[position].term).kind not in (VAR, FLOOR_DIV, FLOOR_MOD):
            return True
    return False


cdef bint shares_a_term(Sum a, Sum b) noexcept:
    cdef Py_ssize_t i, j
    for i in range(a.count):
        for j in range(b.count):
            if a.entries[i].term == b.entries[j].term:
                return True
    return False


cdef Sum join_twins(Sum total):
    """The commonest case of `recombine`: the sum holds `x // d * d + x % d` for a constant d."""
    cdef Py_ssize_t i, j
    cdef Term low, high, inner
    cdef Node number
    cdef int64_t scale, divisor
    cdef Sum result
    for i in range(total.count):
        low, scale = term_at(total, i), total.entries[i].coefficient
        if low.kind == FLOOR_MOD and low.right.count == 0 and low.right.constant > 0:
            number, divisor, inner = low.node.first, low.right.constant, sole_term(low.left)
            # x // a // d is spelled x // (a * d).
            if inner is not None and inner.kind == FLOOR_DIV and inner.right.count == 0 and inner.right.constant > 0:
                number, divisor = inner.node.first, multiply_add(0, divisor, inner.right.constant)
            for j in range(total.count):
                high = term_at(total, j)
                if (
                    high.kind == FLOOR_DIV and high.node.first is number and is_int(high.node.second, divisor)
                    and total.entries[j].coefficient == multiply_add(0, scale, low.right.constant)
                ):
                    result = blank()
                    accumulate(result, total, 1)
                    accumulate(result, low.alone, -scale)
                    accumulate(result, high.alone, -total.entries[j].coefficient)
                    accumulate(result, low.left, scale)
                    return result
    return None


cdef class Divider(Prover):
    """The operators on sums that depend on the facts in scope."""

    cdef Sum divide(self, Sum total, Sum divisor, int depth=0):
        if divisor.count == 0:
            if -1 <= divisor.constant <= 1:
                return times(total, divisor.constant)
            if divisor.constant < 0 and not total.flags & WIDENED:
                return self.divide(times(total, -1), times(divisor, -1), depth)
        if is_zero(total):
            return constant(0)
        if depth > MAX_DEPTH or not self.is_positive(divisor):
            return self.pinned(self.operation(FLOOR_DIV, total, divisor))
        cdef Sum whole = self.quotient(total, divisor), merged, ratio
        cdef Sum rest = total if is_zero(whole) else self.remainder(total, divisor, whole)
        cdef int64_t carry
        if self.find_quotient(rest, divisor, &carry):
            return shifted(whole, carry) if carry else whole
        cdef tuple digits = self.split_low_digit(rest, divisor)
        if digits is not None:
            return add(whole, self.divide(digits[0], self.quotient(divisor, digits[1]), depth + 1))
        cdef Term term = sole_term(rest)
        # x % (d * k) // d is x // d % k.
        if term is not None and term.kind == FLOOR_MOD and self.is_positive(term.right):
            ratio = self.exact_quotient(term.right, divisor)
            if ratio is not None:
                return add(whole, self.modulo(self.divide(term.left, divisor, depth + 1), ratio, depth + 1))
        cdef Py_ssize_t position
        # (x // a + y) // d is (x + y * a) // (a * d).
        for position in range(rest.count):
            term = term_at(rest, position)
            if term.kind == FLOOR_DIV and rest.entries[position].coefficient == 1 and self.is_positive(term.right):
                if term is sole_term(rest):
                    merged = term.left
                elif term.right.constant <= MAX_MERGED_DIVISOR and not rest.flags & WIDENED:
                    merged = plus(term.left, self.multiply(plus(rest, term.alone, -1), term.right), 1)
                else:
                    continue
                return add(whole, self.divide(merged, self.multiply(term.right, divisor), depth + 1))
        return add(whole, self.pinned(self.operation(FLOOR_DIV, rest, divisor)))

    cdef Sum modulo(self, Sum total, Sum divisor, int depth=0):
        if divisor.count == 0:
            if -1 <= divisor.constant <= 1:
                return constant(0)
            if divisor.constant < 0:
                if total.flags & WIDENED:
                    return self.operation(FLOOR_MOD, total, divisor).alone
                return times(self.modulo(times(total, -1), times(divisor, -1), depth), -1)
        cdef Sum high = self.quotient(total, divisor)
        cdef Sum rest = total if is_zero(high) else self.remainder(total, divisor, high)
        if is_zero(rest):
            return constant(0)
        if depth > MAX_DEPTH or not self.is_positive(divisor):
            return self.pinned(self.operation(FLOOR_MOD, rest, divisor))
        cdef int64_t carry, scale
        if self.find_quotient(rest, divisor, &carry):
            return plus(rest, divisor, -carry) if carry or rest.data is not None else rest
        cdef Congruence congruence
        if divisor.count == 0 and (self.has_congruences or may_have_congruence(rest)):
            congruence = self.congruence_of(rest)
            if congruence.modulus % divisor.constant == 0:
                return constant(floor_mod(congruence.residue, divisor.constant))
        cdef tuple digits = self.split_low_digit(rest, divisor)
        if digits is not None:
            high = self.modulo(digits[0], self.quotient(divisor, digits[1]), depth + 1)
            return plus(self.multiply(high, digits[1]), digits[2], 1)
        cdef Term term
        cdef Py_ssize_t position
        if not rest.flags & WIDENED or sole_term(rest) is not None:
            # (x % (d * k) + y) % d is (x + y) % d.
            for position in range(rest.count):
                term, scale = term_at(rest, position), rest.entries[position].coefficient
                if (
                    term.kind == FLOOR_MOD and llabs(scale) == 1 and rest.count + term.left.count <= MAX_TERMS
                    and self.is_positive(term.right) and self.exact_quotient(term.right, divisor) is not None
                ):
                    return self.modulo(self.replace(rest, term, constant(scale), term.left), divisor, depth + 1)
        return self.pinned(self.operation(FLOOR_MOD, rest, divisor))

    cdef bint find_quotient(self, Sum total, Sum divisor, int64_t* quotient) except -1:
        """Return whether `total // divisor` is a constant, and store it. `divisor` is positive."""
        cdef Span span = self.span_of(total)
        cdef Sum rest
        cdef int64_t guess = 0
        if divisor.count == 0:
            if span.lo > -INT64_MAX:
                guess = floor_div(span.lo, divisor.constant)
                if span.hi < INT64_MAX and guess == floor_div(span.hi, divisor.constant):
                    quotient[0] = guess
                    return True
            elif span.hi < INT64_MAX:
                guess = floor_div(span.hi, divisor.constant)
            if not self.has_relations:
                return False
        elif not self.prove(total):
            guess = -1
        quotient[0], rest = guess, plus(total, divisor, -guess)
        return self.is_positive(plus(divisor, rest, -1)) and self.prove(rest)

    cdef tuple split_digit(self, Sum total, Sum radix):
        """Return (high, radix, low) such that `total` is `high * radix + low` with `low` in [0, radix), or None."""
        cdef Sum high = self.quotient(total, radix), low = self.remainder(total, radix, high)
        cdef int64_t carry
        if high.count and self.find_quotient(low, radix, &carry):
            return shifted(high, carry), radix, plus(low, radix, -carry)
        return None

    cdef tuple split_low_digit(self, Sum total, Sum divisor):
        """Apply `split_digit` with the first factor of `divisor` for which it works."""
        cdef int64_t numeric = gcd(content(divisor), divisor.constant), radix, size, tried = 1
        cdef Py_ssize_t i, j
        cdef tuple digits
        cdef Term factor
        for i in range(total.count if numeric > 1 else 0):
            radix, size = numeric, llabs(total.entries[i].coefficient)
            if size == 1:
                continue
            for j in range(total.count):
                if llabs(total.entries[j].coefficient) >= size:
                    radix = gcd(radix, total.entries[j].coefficient)
            if radix != tried and radix > 1 and (radix < numeric or divisor.count):
                digits, tried = self.split_digit(total, constant(radix)), radix
                if digits is not None:
                    return digits
        if divisor.count == 1 and divisor.constant == 0 and sole_term(divisor) is not atoms_of(divisor)[0]:
            for factor in atoms_of(divisor):
                digits = self.split_digit(total, factor.alone) if self.is_positive(factor.alone) else None
                if digits is not None:
                    return digits
        return None

    cdef Sum extremum(self, Kind kind, Sum a, Sum b):
        """Return the minimum or the maximum."""
        cdef int sign = self.sign_of(plus(b, a, -1))
        if sign:
            return times(a if (sign > 0) == (kind == MIN) else b, 1)
        cdef Node first = spell(a), second = spell(b)
        cdef Node swapped = make2(kind, first._type, second, first, None, 0)
        if a.count == 0 or (b.count and self.terms.find(swapped) != NULL):
            a, b = b, a
        return self.pinned(self.operation(kind, a, b))

    cdef Sum settle(self, Sum total, int depth=0):
        """Return `total` with quotients and remainders of one number put together."""
        if total.count < 2 or total.weight == 0 or total.flags & FRAGILE or total.data is not None:
            return total
        if total.epoch == self.epoch:
            return total if total.settled is None else total.settled
        cdef Sum result = total, shorter
        try:
            for _ in range(2 * MAX_TERMS if total.count <= MAX_TERMS else 0):
                shorter = self.recombine(result, depth) if result.count > 1 and result.weight else None
                if shorter is None:
                    break
                result = shorter
        except TooLarge:
            pass  # What was reached so far stands.
        if result is not total:
            result.epoch, result.settled = self.epoch, None
        total.epoch, total.settled = self.epoch, None if result is total else result
        return result

    cdef Sum recombine(self, Sum total, int depth):
        """Return a shorter equal sum by one use of `x == x // d * d + x % d`, or None."""
        cdef Term atom
        cdef Sum slope, other, candidate = join_twins(total)
        if candidate is not None:
            return candidate
        cdef list atoms = atoms_of(total)
        for atom in atoms[::-1]:
            if atom.kind != FLOOR_MOD and atom.kind != FLOOR_DIV:
                continue
            if total.weight <= atom.weight and not shares_a_term(total, atom.left):
                continue
            if not self.is_positive(atom.right):
                continue
            slope = self.slope(total, atom)
            if atom.kind == FLOOR_MOD:
                other = self.divide(atom.left, atom.right)
                candidate = self.replace(total, atom, slope, self.remainder(atom.left, atom.right, other))
            else:
                slope = self.exact_quotient(slope, atom.right)
                if slope is None:
                    continue
                other = plus(self.remainder(atom.left, atom.right, atom.alone), self.modulo(atom.left, atom.right), -1)
                candidate = plus(total, self.multiply(slope, other), 1)
            if is_shorter(candidate, total):
                return candidate
        if depth >= 2:
            return None
        for atom in atoms:
            if atom.kind == FLOOR_MOD and total.weight > atom.weight:
                candidate = self.join_remainders(total, atom, self.slope(total, atom), atoms, depth)
                if candidate is not None:
                    return candidate
        return None

    cdef Sum join_remainders(self, Sum total, Term low, Sum slope, list atoms, int depth):
        """Turn two neighbouring digits, such as `x // 8 % 4 * 8 + x % 8`, into one: `x % 32`."""
        cdef Sum stride = self.multiply(slope, low.right), number, digits, candidate
        cdef Term high
        for high in atoms:
            if (
                high.kind == FLOOR_MOD and high is not low and high.left.weight
                and same_sum(self.slope(total, high), stride)
                and self.is_positive(low.right) and self.is_positive(high.right)
            ):
                number = plus(self.multiply(high.left, low.right), low.alone, 1)
                if self.settle(number, depth + 1) is number:
                    continue
                number = self.modulo(self.settle(number, depth + 1), self.multiply(low.right, high.right))
                digits = plus(self.multiply(high.alone, low.right), low.alone, 1)
                candidate = plus(total, self.multiply(slope, plus(number, digits, -1)), 1)
                if is_shorter(candidate, total):
                    return candidate
        return None
