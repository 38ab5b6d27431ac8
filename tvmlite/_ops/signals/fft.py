"""The fast Fourier transform of any length, in float64.

A length whose factors are small takes one of Stockham's passes for each, which need no reordering. Any other is
Bluestein's convolution with a chirp, by two transforms whose length is a power of two.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import PrimExpr, Ramp
from tvmlite._core.ir.intrinsics import ceildiv, cos, floor, select, sin
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.loops import Cell, share_of
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.shapes import proves
from tvmlite._ops.sorting.integers import ceil_log2, held, power_of_two
from tvmlite._te.ir_builder import IRBuilder

REAL = "float64"
_LANES = 8
_RADICES = (4, 2, 3, 5, 7)
# The odd part of a length that needs no chirp divides this, which fits 63 bits.
_SMALL_FACTORS = 3**13 * 5**9 * 7**6
# Rows up to this length go side by side, one in each lane, and still fit a second-level cache.
_LONGEST_IN_LANES = 2048
# Roughly the simple steps that one element takes.
_ELEMENT_WORK = 16


class Complex(NamedTuple):
    real: PrimExpr
    imag: PrimExpr

    def plus(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def minus(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def times(self, other: "Complex") -> "Complex":
        return Complex(self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real)

    def scaled(self, factor: PrimExpr | float) -> "Complex":
        return Complex(self.real * factor, self.imag * factor)

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def turned(self) -> "Complex":
        """Return the product with -i."""
        return Complex(self.imag, -self.real)

    def where(self, condition: PrimExpr, otherwise: "Complex") -> "Complex":
        return Complex(*(select(condition, a, b) for a, b in zip(self, otherwise)))


ZERO = Complex(const(0, REAL), const(0, REAL))
# It takes a row and a place in it.
Read = Callable[[PrimExpr, PrimExpr], Complex]


def _root(step: PrimExpr, count: PrimExpr) -> Complex:
    """Return exp(-2 pi i step / count), for a step below `count`. Whole quarters of a turn are taken exactly."""
    numerator, denominator = 4 * cast(step, REAL), cast(count, REAL)
    quarters = floor(numerator * (1 / denominator) + 0.5)
    angle = (quarters * denominator - numerator) * (math.pi / 2 / denominator)
    root = Complex(cos(angle), sin(angle))
    root = root.turned().where((quarters == 1) | (quarters == 3), root)
    return root.scaled(-1).where((quarters == 2) | (quarters == 3), root)


def _butterfly(x: Sequence[Complex]) -> list[Complex]:
    """Return the transform of 2, 4 or an odd number of values."""
    count = len(x)
    if count == 2:
        return [x[0].plus(x[1]), x[0].minus(x[1])]
    if count == 4:
        (a, b), (c, d) = _butterfly(x[::2]), _butterfly(x[1::2])
        return [a.plus(c), b.plus(d.turned()), a.minus(c), b.minus(d.turned())]
    results = [x[0]] * count
    for k in range(1, count // 2 + 1):
        even, odd = x[0], ZERO
        for j in range(1, count // 2 + 1):
            angle = 2 * math.pi * (j * k % count) / count
            even = even.plus(x[j].plus(x[-j]).scaled(math.cos(angle)))
            term = x[j].minus(x[-j]).scaled(math.sin(angle)).turned()
            odd = term if j == 1 else odd.plus(term)
        results[0] = results[0].plus(x[k].plus(x[-k]))
        results[k], results[-k] = even.plus(odd), even.minus(odd)
    return results


class _Numbers:
    """Storage for complex numbers, with the parts apart. A vector of zeros follows them."""

    def __init__(self, ib: IRBuilder, name: str, count: PrimExpr) -> None:
        self._ib, self._parts = ib, [ib.allocate(REAL, (count + _LANES,), name) for _ in range(2)]
        with ib.for_range(count, count + _LANES) as i:
            self[i] = ZERO

    def __getitem__(self, place: Size) -> Complex:
        return Complex(*(part[place] for part in self._parts))

    def __setitem__(self, place: Size, value: Complex) -> None:
        for part, number in zip(self._parts, value):
            part[place] = number

    def take(self, place: Size) -> Complex:
        """Return what is at `place` now, which later stores leave alone."""
        return Complex(*(self._ib.let("part", number) for number in self[place]))


class _Rows:
    """Rows of `length` numbers that lie interleaved, in one of two halves. Each pass writes the other half."""

    def __init__(self, ib: IRBuilder, length: PrimExpr, most_rows: Size) -> None:
        self._ib, self._length, self._half = ib, length, length * most_rows + _LANES
        self.numbers, self._start = _Numbers(ib, "work", 2 * self._half), Cell(ib, "start", 0)

    def start(self) -> PrimExpr:
        return as_index(self._start.snapshot())

    def update(self, rows: Size, count: PrimExpr, change: Callable[[Complex, PrimExpr], Complex]) -> None:
        """Replace the first `count` numbers of each row with `change(number, place)`."""
        ib, start = self._ib, self.start()
        with ib.for_range(0, rows, name="row") as row, ib.for_range(0, count) as i:
            place = start + i * rows + row
            self.numbers[place] = change(self.numbers.take(place), i)

    def transform(self, rows: Size, roots: _Numbers, radices: Sequence[int]) -> None:
        ib, length = self._ib, constant(self._length)
        left, done = Cell(ib, "left", self._length), Cell(ib, "done", 1)
        for radix in radices:
            if length is None or length % radix == 0:
                with ib.while_loop((left.value > 1) & (left.value % radix == 0)):
                    left.set(left.value // radix)
                    self._pass(radix, as_index(left.snapshot()), as_index(done.snapshot()), rows, roots)
                    done.set(done.value * radix)
            while length and length % radix == 0:
                length //= radix

    def _pass(self, radix: int, left: PrimExpr, done: PrimExpr, rows: Size, roots: _Numbers) -> None:
        """Turn `done` interleaved transforms of each row into `radix` times as many, of the length `left`."""
        ib, source = self._ib, self.start()
        target, width = self._half - source, held(ib, "width", done * rows)
        with ib.for_range(0, left, name="step") as step:
            twiddles = [roots.take(k * step * done) for k in range(1, radix)]
            with ib.for_range(0, ceildiv(width, _LANES), name="vector") as vector:
                # No mask is needed. The last vector moves back, and what a lone one spills is written over next.
                first = held(ib, "first", minimum(vector * _LANES, maximum(width - _LANES, 0)))
                places = (source + (j * left + step) * width + first for j in range(radix))
                total, *others = _butterfly([self.numbers.take(Ramp(place, 1, _LANES)) for place in places])
                for k, value in enumerate([total, *map(Complex.times, others, twiddles)]):
                    self.numbers[Ramp(target + (step * radix + k) * width + first, 1, _LANES)] = value
        self._start.set(target)


class _Plan:
    """The tables that all rows share. They are transformed at the length `size`, which is greater for a chirp."""

    def __init__(self, ib: IRBuilder, length: PrimExpr) -> None:
        self._ib, self.length = ib, length
        whole = cast(maximum(length, 1), "int64")
        is_smooth = const(_SMALL_FACTORS, "int64") % (whole // (whole & -whole)) == 0
        self.size = size = held(ib, "size", select(is_smooth, length, power_of_two(ceil_log2(2 * length - 1))))
        self.is_chirped = size > length
        self.roots = _Numbers(ib, "roots", size)
        with ib.for_range(0, size) as i:
            self.roots[i] = _root(i, size)
        self.may_be_chirped = not proves(size <= length)
        if self.may_be_chirped:
            self.chirp, self.response = _Numbers(ib, "chirp", length), _Numbers(ib, "response", size)
            with ib.if_scope(self.is_chirped):
                self._fill_chirp()

    def _fill_chirp(self) -> None:
        """Store exp(-pi i j^2 / length), and the transform of its conjugate for j of both signs."""
        ib, length, size = self._ib, self.length, self.size
        squares, square = ib.allocate(REAL, (length,), "squares"), Cell(ib, "square", 0)
        with ib.for_range(0, length) as j:
            squares[j] = cast(square.value, REAL)
            square.add(2 * j + 1)
            square.add(select(square.value < 2 * length, 0, -2 * length))
        with ib.for_range(0, length) as j:
            self.chirp[j] = _root(squares[j], 2 * length)
        work = _Rows(ib, size, 1)
        with ib.for_range(0, size) as j:
            # Past the chirp's end lies a zero.
            work.numbers[j] = self.chirp[minimum(minimum(j, size - j), length)].conjugate()
        work.transform(1, self.roots, (4, 2))
        start = work.start()
        with ib.for_range(0, size) as j:
            self.response[j] = work.numbers[start + j].scaled(1 / cast(size, REAL))


def transform_rows(
    ib: IRBuilder,
    count: PrimExpr,
    length: PrimExpr,
    read: Read,
    given: PrimExpr,
    write: Callable[[PrimExpr, PrimExpr, Complex], None],
    wanted: PrimExpr,
) -> None:
    """Transform `count` rows of a positive `length`, and `write(row, frequency, value)` the first `wanted` of each.

    The first `given` numbers of a row are `read(row, time)`, and the others are zero.
    """
    plan = _Plan(ib, length)
    size = plan.size
    most_rows = held(ib, "most_rows", select(size <= _LONGEST_IN_LANES, _LANES, 1))
    with share_of(ib, held(ib, "groups", ceildiv(count, most_rows)), most_rows * size * _ELEMENT_WORK) as share:
        work = _Rows(ib, size, minimum(most_rows, count))
        with ib.for_range(*share, name="group") as group:
            first = group * most_rows
            rows = held(ib, "rows", minimum(count - first, most_rows))

            _transform_group(ib, plan, work, rows, lambda row, i: read(first + row, i), given, wanted)
            start = work.start()
            with ib.for_range(0, rows, name="row") as row, ib.for_range(0, wanted) as i:
                write(first + row, i, work.numbers[start + i * rows + row])


def _transform_group(
    ib: IRBuilder, plan: _Plan, work: _Rows, rows: PrimExpr, read: Read, given: PrimExpr, wanted: PrimExpr
) -> None:
    start = work.start()
    with ib.for_range(0, rows, name="row") as row, ib.for_range(0, given) as i:
        work.numbers[start + i * rows + row] = read(row, i)
    with ib.for_range(given * rows, plan.size * rows) as i:
        work.numbers[start + i] = ZERO
    if not plan.may_be_chirped:
        return work.transform(rows, plan.roots, _RADICES)
    # A loop keeps the code of the passes single. Its second round is an inverse transform, between conjugates.
    with ib.for_range(0, select(plan.is_chirped, 2, 1), name="round") as number:
        with ib.if_scope(plan.is_chirped & (number == 0)):
            work.update(rows, given, lambda x, i: x.times(plan.chirp[i]))
        with ib.if_scope(number == 1):
            work.update(rows, plan.size, lambda x, i: x.times(plan.response[i]).conjugate())
        work.transform(rows, plan.roots, _RADICES)
    with ib.if_scope(plan.is_chirped):
        work.update(rows, wanted, lambda x, i: x.conjugate().times(plan.chirp[i]))
