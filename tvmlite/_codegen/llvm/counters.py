"""The counters of a loop, in the form that LLVM's strength reduction would give them. That pass is the slowest of all.

    for k in 0..256:                for k in 0..256, row in steps of 1024:
        A + k * 4, B + k * 1024         A + k * 4, B + row

No option turns the pass off for one module alone, but it passes over a loop in which it sees no counter.
"""

from typing import NamedTuple

from tvmlite._codegen.llvm.arithmetic import Arithmetic
from tvmlite._codegen.llvm.values import Value, constant, wrapped
from tvmlite._core.ir.dtype import INT64

_ADDRESS_SCALES = (1, 2, 4, 8)  # An address multiplies its index by these for free.
_MAX_COUNTERS = 6  # Each takes a register.
# A counter with such a step repeats no value in 2**52 iterations, which no loop lives to run.
_MAX_TESTED_STEP = 2**12


class _Course(NamedTuple):
    first: Value
    step: Value


class Counters:
    """The `counter` of the loop that has just been opened, and the multiples of it that its body asks for."""

    def __init__(self, arithmetic: Arithmetic, first: Value) -> None:
        self._arithmetic, self._function = arithmetic, arithmetic.function
        self._loop = self._function.region
        self._courses: dict[Value, _Course] = {}
        self._multiples: dict[tuple[Value, str], Value] = {}
        self.counter = self._add(_Course(first, constant(INT64, 1)))

    def multiple(self, value: Value, factor: Value) -> Value | None:
        """Return a counter that equals `value * factor`, if `value` is a counter and `factor` does not change."""
        course, key = self._courses.get(value), (value, factor.name)
        if course is None or not self._is_fixed(factor):
            return None
        if key not in self._multiples and len(self._courses) < _MAX_COUNTERS:
            course = _Course(self._product(course.first, factor), self._product(course.step, factor))
            if all(map(self._is_fixed, course)):
                self._multiples[key] = self._add(course)
        return self._multiples.get(key)

    def scaled(self, index: Value, scale: int) -> tuple[Value, int]:
        """Return the index and the scale by which an address gets `index * scale` most cheaply."""
        if index not in self._courses or scale in _ADDRESS_SCALES:
            return index, scale
        for free in _ADDRESS_SCALES:
            if scale % free == 0 and (known := self._multiples.get((index, str(scale // free)))):
                return known, free
        multiple = self.multiple(index, constant(INT64, wrapped(scale)))
        return (index, scale) if multiple is None else (multiple, 1)

    def advance(self, end: Value) -> tuple[list[Value], Value]:
        """End an iteration. Return the next value of each counter, and whether `counter` is still short of `end`."""
        function, following = self._function, {}
        for value, course in self._courses.items():
            # Scalar evolution does not see through a freeze, which becomes no instruction.
            hidden = function.pinned(INT64, f"freeze {value.typed}")
            following[value] = function.pinned(INT64, f"add {hidden.typed}, {course.step.name}")
        tested = self._tested()
        limit = self._product(end, self._courses[tested].step)
        return list(following.values()), self._arithmetic.compare("ne", following[tested], limit)

    def _tested(self) -> Value:
        """Return the counter to compare. If that is a multiple, the loop may need no other."""
        # A loop of absurd length, which data may ask for, must still get as far as the check that ends it.
        if not self._loop.has_check:
            for value in self._multiples.values():
                if 0 < abs(self._courses[value].step.constant or 0) <= _MAX_TESTED_STEP:
                    return value
        return self.counter

    def _add(self, course: _Course) -> Value:
        value = self._function.carry(self._loop, course.first)
        self._courses[value] = course
        return value

    def _is_fixed(self, value: Value) -> bool:
        return value.region.depth < self._loop.depth

    def _product(self, a: Value, b: Value) -> Value:
        if a.constant is not None and b.constant is not None:
            return constant(INT64, wrapped(int(a.constant * b.constant)))
        if a.constant == 0 or b.constant == 1:
            return a
        return b if a.constant == 1 else self._function.binary("mul", a, b)
